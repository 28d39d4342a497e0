//! Where each piece of guidance goes in a request.

use crate::blocks::{Blocks, Ledger, Piece, Scope, paragraphs};
use crate::engine::{Setup, TurnInput, schema};
use crate::event::Access;
use crate::process::Sandbox;

const BASE_PROMPT: &str = include_str!("../../../engines/direct-prompt.md");

/// One turn's guidance, sorted by where it goes.
pub(super) struct Guidance {
    pub system: String,
    /// Heads the first user message, so that a change of memory leaves the cached system prompt alone.
    pub memory: String,
    /// The standing pieces that all this holds.
    pub ledger: Ledger,
    for_this_turn: String,
}

impl Guidance {
    pub(super) fn new(base_prompt: &str, blocks: &Blocks, ledger: Ledger) -> Self {
        let skill = blocks.text_of(|piece| piece.scope == Scope::Skill);
        Self {
            system: paragraphs([base_prompt, &skill, &blocks.text_of(Piece::is_instruction)]),
            memory: blocks.text_of(|piece| piece.scope == Scope::Standing && !piece.is_instruction()),
            ledger,
            for_this_turn: blocks.text_of(|piece| piece.scope == Scope::Turn),
        }
    }

    /// The turn's message as the history keeps it.
    pub(super) fn message(&self, input: &TurnInput) -> String {
        let format = input.schema.as_ref().map(schema::in_words).unwrap_or_default();
        paragraphs([&*self.for_this_turn, &format, &input.prompt])
    }
}

pub(super) fn base_prompt(setup: &Setup) -> String {
    let access = match setup.access {
        Access::ReadOnly if Sandbox::is_available() => {
            "read-only. You can read, search and run commands, but neither you nor a command can write anything."
        }
        Access::ReadOnly => "read-only. You can read and search; edits and commands will be denied.",
        Access::Workspace if Sandbox::is_available() => {
            "you can edit files inside the project; other edits need approval. Commands run in a sandbox that can \
             write only to the project and $TMPDIR. For one that must write elsewhere, set `outside_sandbox`, which \
             needs approval."
        }
        Access::Workspace => "you can edit files inside the project. Other edits, and commands, need approval.",
        Access::Full => "full.",
    };
    BASE_PROMPT.trim_end().replace("{access}", access).replace("{cwd}", &setup.cwd.to_string_lossy())
}
