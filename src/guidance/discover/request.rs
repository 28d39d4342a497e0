//! What discovery is asked, and what it gives back.

use std::path::Path;

use super::{ContextSettings, NativeLoading};
use crate::Environment;
use crate::blocks::Blocks;
use crate::event::Notice;
use crate::workspace::Project;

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
}
