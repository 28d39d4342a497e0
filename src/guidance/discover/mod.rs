//! Finding a project's guidance.

mod extensions;
mod map;
mod native;
mod rules;
mod settings;
mod skill_arguments;

use std::fs;
use std::path::{Path, PathBuf};

pub use self::extensions::{Definition, Plugin};
pub(crate) use self::extensions::{Extensions, Kind};
pub use self::map::Doc;
pub(crate) use self::map::ProjectMap;
pub(crate) use self::native::NativeLoading;
pub(crate) use self::rules::below;
#[cfg(feature = "testing")]
pub(crate) use self::rules::budget::LIST_IS_FULL;
pub(crate) use self::rules::budget::MAIN_LIST;
#[cfg(any(test, fuzzing))]
pub(crate) use self::rules::markdown::check_properties;
pub(crate) use self::rules::{NATIVE_REASON, NEVER_APPLIES, assemble, holds_rules};
pub(crate) use self::settings::{ContextSettings, Discovery};
use crate::Environment;
use crate::blocks::Blocks;
use crate::event::Notice;
use crate::workspace::Project;

/// The most entries read from any one folder.
const MAX_ENTRIES: usize = 1_000;
/// Folders that hold what was fetched or built.
const GENERATED: [&str; 9] =
    ["node_modules", "target", "dist", "build", "_build", "_site", "vendor", "venv", "__pycache__"];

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

/// A folder's files and its subfolders, each in name order, without hidden or generated ones. A link counts as a file.
fn entries(folder: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_ENTRIES) {
        let name = entry.file_name();
        match (name.to_str(), entry.file_type().is_ok_and(|kind| kind.is_dir())) {
            (Some(name), _) if name.starts_with('.') || name.contains(char::is_control) => {}
            (Some(name), true) if !GENERATED.contains(&name) => folders.push(entry.path()),
            (Some(_), false) => files.push(entry.path()),
            _ => {}
        }
    }
    files.sort();
    folders.sort();
    (files, folders)
}
