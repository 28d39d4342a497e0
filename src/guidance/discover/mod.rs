//! Finding a project's guidance.

mod extensions;
mod glob_rules;
mod map;
mod minimal;
mod native;
mod project;
mod rules;
mod settings;

pub use extensions::{Definition, Plugin};
pub(crate) use extensions::{Extensions, Kind};
pub(crate) use glob_rules::GlobRules;
pub use map::Doc;
pub(crate) use map::ProjectMap;
pub(crate) use native::NativeLoading;
pub(crate) use project::Project;
#[cfg(feature = "testing")]
pub(crate) use rules::listing::LIST_IS_FULL;
#[cfg(any(test, fuzzing))]
pub(crate) use rules::properties;
pub(crate) use settings::ContextSettings;

use std::path::Path;

use crate::Environment;
use crate::blocks::Blocks;
use crate::event::Notice;

/// Whose guidance to assemble, and for which engine.
pub(crate) struct Request<'a> {
    pub project: &'a Project,
    pub settings: &'a ContextSettings,
    pub loads: &'a NativeLoading,
    /// Whether the repository's hooks and settings are being kept off.
    pub trust_withheld: bool,
    pub environment: &'a Environment,
    pub kinet_home: &'a Path,
}

/// The pieces, and the warnings about files that could not be used.
#[derive(Debug, Default)]
pub(crate) struct Guidance {
    pub blocks: Blocks,
    pub notices: Vec<Notice>,
    pub glob_rules: GlobRules,
}

/// Reads the guidance files as they now stand.
pub(crate) fn assemble(request: &Request<'_>) -> Guidance {
    match request.settings.discovery() {
        settings::Discovery::All => rules::assemble(request),
        settings::Discovery::Minimal => minimal::assemble(request),
    }
}
