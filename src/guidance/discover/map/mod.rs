//! What kinet works out about a project by looking at it: where its docs are, and what its parts are.

mod docs;
mod layout;
mod outline;

pub use docs::Doc;
pub(crate) use layout::Layout;

use std::fs;
use std::path::{Path, PathBuf};

use super::settings::Discovery;
use super::{ContextSettings, Project};
use crate::blocks::Piece;

/// The most entries read from any one folder.
const MAX_ENTRIES: usize = 1_000;
/// Folders that hold what was fetched or built.
const GENERATED: [&str; 9] =
    ["node_modules", "target", "dist", "build", "_build", "_site", "vendor", "venv", "__pycache__"];

/// It is fixed when a session opens, so that an agent's own work does not change its system prompt.
#[derive(Debug, Clone, Default)]
pub(crate) struct ProjectMap {
    pub layout: Layout,
    pub docs: Vec<Doc>,
    pub pieces: Vec<Piece>,
}

impl ProjectMap {
    pub(crate) fn survey(project: &Project, settings: &ContextSettings) -> Self {
        let layout = Layout::of(project);
        if settings.discovery() == Discovery::Minimal {
            return Self { layout, ..Self::default() };
        }
        let (docs, docs_piece) = if settings.docs() { docs::map(project) } else { Default::default() };
        Self { pieces: layout.piece(project).into_iter().chain(docs_piece).collect(), layout, docs }
    }
}

/// A folder's files and its subfolders, each in name order, without hidden or generated ones. A link counts as a file.
pub(super) fn entries(folder: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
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
