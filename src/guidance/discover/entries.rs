//! Listing a folder, within bounds.

use std::fs;
use std::path::{Path, PathBuf};

/// The most entries read from any one folder.
const MAX_ENTRIES: usize = 1_000;
/// Folders that hold what was fetched or built.
const GENERATED: [&str; 9] =
    ["node_modules", "target", "dist", "build", "_build", "_site", "vendor", "venv", "__pycache__"];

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
