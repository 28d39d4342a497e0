//! Where the working directory sits in a larger repository.

use std::path::{Path, PathBuf};

use crate::blocks::{Block, Piece};
use crate::guidance::discover::entries::entries;
use crate::workspace::Project;

const MAX_PARTS: usize = 40;
/// Folders that only group the parts inside them.
const GROUPS: [&str; 7] = ["apps", "crates", "libs", "modules", "packages", "plugins", "services"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Layout {
    /// The working directory from the root, unless it is the root.
    pub part: Option<String>,
    /// The folders beside it and beside each of its parents, the nearest first.
    pub other_parts: Vec<String>,
    left_out: usize,
}

impl Layout {
    pub(super) fn of(project: &Project) -> Self {
        let above = project.folders().into_iter().rev().skip(1);
        let siblings = above.flat_map(|folder| entries(folder).1).filter(|sibling| !project.cwd.starts_with(sibling));
        let mut other_parts: Vec<_> = siblings.flat_map(members).map(|part| project.label(&part)).collect();
        let left_out = other_parts.len().saturating_sub(MAX_PARTS);
        other_parts.truncate(MAX_PARTS);
        Self { part: (project.cwd != project.root).then(|| project.label(&project.cwd)), other_parts, left_out }
    }

    /// Whether a task that spans the repository would be better started at its root.
    pub(crate) fn suggests_root(&self) -> bool {
        !self.other_parts.is_empty()
    }

    pub(super) fn piece(&self, project: &Project) -> Option<Piece> {
        let part = self.part.as_ref().filter(|_| self.suggests_root())?;
        let up = "../".repeat(Path::new(part).iter().count());
        let mut parts: String = self.other_parts.iter().map(|part| format!("- {part}/\n")).collect();
        if self.left_out > 0 {
            parts += &format!("- and {} more\n", self.left_out);
        }
        let body = format!(
            "You are working in {part}/, one part of a larger repository whose root is {} ({up}). Its other parts, \
             from the root:\n\n{parts}\nYou may read and change them when the task reaches them. When a task spans the \
             whole repository, suggest that the user open its root.",
            project.root.display()
        );
        Some(Piece::new(Block::Context, "layout", "Repository layout", &body))
    }
}

fn members(folder: PathBuf) -> Vec<PathBuf> {
    let inside = if GROUPS.iter().any(|group| folder.ends_with(group)) { entries(&folder).1 } else { Vec::new() };
    if inside.is_empty() { vec![folder] } else { inside }
}
