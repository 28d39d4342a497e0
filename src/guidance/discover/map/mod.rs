//! What kinet works out about a project by looking at it: where its docs are, and what its parts are.

mod docs;
mod layout;
mod outline;

pub use docs::Doc;
pub(crate) use layout::Layout;

use super::ContextSettings;
use super::settings::Discovery;
use crate::blocks::Piece;
use crate::workspace::Project;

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
