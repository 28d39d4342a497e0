//! What it takes to resume a conversation, and what guidance it holds.

use serde::{Deserialize, Serialize};

use super::plan::Tasks;
use crate::blocks::{Block, Blocks, Ledger, Piece, PieceReport, PieceStatus, Scope, paragraphs};
use crate::engine::kit::SavedState;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct State {
    /// The CLI's id, once the conversation has taken a prompt.
    pub session: Option<String>,
    /// Memory as it stood when the conversation began. It stays in the system prompt, whose cache then holds.
    opening_memory: String,
    /// The pieces in `opening_memory`.
    opening: Ledger,
    /// The memory that the model knows: the opening, and the changes in its history.
    pub known: Ledger,
    #[serde(default)]
    pub tasks: Tasks,
}

/// The guidance that heads one turn's message.
#[derive(Default)]
pub(super) struct Head {
    pub text: String,
    /// What the model knows once it has the text.
    pub known: Ledger,
}

fn is_memory(piece: &Piece) -> bool {
    piece.scope == Scope::Standing && piece.report.block == Block::Memory
}

impl SavedState for State {
    const ENGINE: &str = "Claude Code";
    const VERSION: u64 = 1;
}

impl State {
    /// A conversation that has yet to take a prompt.
    pub fn new(blocks: &Blocks) -> Self {
        let memory = Ledger::default().update(blocks, is_memory);
        Self {
            session: None,
            opening_memory: memory.text,
            opening: memory.ledger.clone(),
            known: memory.ledger,
            tasks: Tasks::default(),
        }
    }

    /// The text for the system prompt.
    pub fn guidance(&self, blocks: &Blocks) -> String {
        paragraphs([&blocks.text_of(Piece::is_instruction), &self.opening_memory])
    }

    /// A compaction keeps the system prompt, and drops what headed earlier messages.
    pub fn forget_history(&mut self) {
        self.known = self.opening.clone();
    }

    /// The next turn's head, and what becomes of each piece. `is_warm` says that the process has had a turn.
    pub fn deliver(&self, blocks: &Blocks, is_warm: bool) -> (Head, Vec<PieceReport>) {
        let changes = self.known.update(blocks, is_memory);
        let against_opening = self.opening.update(blocks, is_memory).report;
        let mut report = changes.report;
        for ((piece, row), opening_row) in blocks.pieces().iter().zip(&mut report).zip(against_opening) {
            if is_warm && piece.is_sent() && piece.is_instruction() {
                row.mark_unchanged();
            } else if !is_warm && opening_row.status == PieceStatus::Unchanged {
                row.clone_from(&piece.report);
            }
        }
        let text = paragraphs([changes.text, blocks.text_of(|piece| piece.scope != Scope::Standing)]);
        (Head { text, known: changes.ledger }, report)
    }
}
