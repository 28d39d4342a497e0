use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::globs::Globs;

/// One source of guidance, with its text.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// What it is and what becomes of it. Its `source` is unique among the pieces of a turn.
    pub report: PieceReport,
    /// The text as the model should see it, heading first. A native piece has it too, in case the engine turns out
    /// not to load the file.
    pub text: String,
    /// When the model should have it.
    pub when: When,
    /// Where its text goes with this turn, if anywhere.
    pub place: Option<Place>,
    /// The file that it came from.
    pub path: Option<PathBuf>,
    /// Whether the engine has to be kept from loading it too, as it would do only after some reads and no edits.
    pub(crate) is_taken_over: bool,
}

/// What became of a [`Piece`].
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PieceReport {
    /// A path from the repository root, or `~/…`, or a label such as `docs-map`.
    pub source: String,
    /// The block that it belongs to.
    pub block: Block,
    /// Whether and how it reaches the model.
    pub status: PieceStatus,
    /// Its size in characters, without the heading.
    pub chars: usize,
    /// How many of those kinet sent with this turn.
    pub sent_chars: usize,
    /// Why, for every status but `injected`.
    pub reason: Option<String>,
    /// The patterns of a conditional rule, as written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub globs: Vec<String>,
    /// The description of a conditional rule, as written.
    pub description: Option<String>,
}

/// The three kinds of guidance, in the order of delivery.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Block {
    /// Instructions to follow.
    Rules,
    /// Facts about the project.
    Context,
    /// What earlier sessions learnt, as reference to be checked.
    Memory,
    /// A block from a later version.
    #[serde(other)]
    Unknown,
}

/// Whether and how a piece reaches the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PieceStatus {
    /// kinet sends it whole.
    Injected,
    /// kinet sends part of it.
    Cut,
    /// The engine loads it by itself.
    Native,
    /// It is named, for the agent to read later.
    Listed,
    /// The engine already has it.
    Unchanged,
    /// Another piece has the same text.
    Duplicate,
    /// It is not used.
    Skipped,
    /// A status from a later version.
    #[serde(other)]
    Unknown,
}

/// When the model should have a piece.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum When {
    /// In every request.
    Always,
    /// Once a matching file has come up.
    OnMatch(Globs),
    /// When the agent finds that its description fits, and reads it.
    Described,
    /// When a prompt is about it. This is a memory, where not all memories fit the budget.
    Recalled {
        /// Whether this turn's prompt is.
        is_relevant: bool,
    },
    /// With this turn only.
    ThisTurn,
    /// For the turn that invoked it. This is a skill.
    Invoked,
    /// When the engine loads it by itself.
    Native,
    /// Not at all.
    Never,
}

/// Where an engine puts a piece's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// Outside the history, as in a system prompt.
    Standing,
    /// At the head of this turn's message.
    Head,
}

impl Piece {
    /// A piece that always applies, sent whole under a Markdown heading.
    pub fn new(block: Block, source: impl Into<String>, heading: &str, body: &str) -> Self {
        let chars = body.chars().count();
        let report = PieceReport {
            source: source.into(),
            block,
            status: PieceStatus::Injected,
            chars,
            sent_chars: chars,
            reason: None,
            globs: Vec::new(),
            description: None,
        };
        let text = format!("# {heading}\n\n{body}");
        Self { report, text, when: When::Always, place: Some(Place::Standing), path: None, is_taken_over: false }
    }

    /// The same piece, to be given at another time.
    #[must_use]
    pub fn when(self, when: When) -> Self {
        Self { when, ..self }
    }

    /// Whether the engine has to place its text.
    pub(crate) fn is_sent(&self) -> bool {
        self.place.is_some()
    }

    /// Keeps it from being sent before `when`, and says why.
    pub(crate) fn defer(&mut self, when: When, reason: impl Into<String>) {
        let status = match when {
            When::Native => PieceStatus::Native,
            When::OnMatch(_) | When::Described => PieceStatus::Listed,
            _ => PieceStatus::Skipped,
        };
        self.report.withhold(status, reason);
        (self.when, self.place) = (when, None);
    }
}

impl PieceReport {
    /// Records that kinet sends none of it, and why.
    pub(crate) fn withhold(&mut self, status: PieceStatus, reason: impl Into<String>) {
        self.status = status;
        self.sent_chars = 0;
        self.reason = Some(reason.into());
    }

    /// Records that kinet sends only part of it, and why.
    pub(crate) fn mark_cut(&mut self, sent_chars: usize, reason: String) {
        (self.status, self.sent_chars, self.reason) = (PieceStatus::Cut, sent_chars, Some(reason));
    }

    /// Records that kinet sends all of it.
    pub(crate) fn inject(&mut self) {
        self.status = PieceStatus::Injected;
        self.sent_chars = self.chars;
        self.reason = None;
    }

    /// Records that the engine still has it from an earlier turn.
    pub(crate) fn mark_unchanged(&mut self) {
        let reason = match (self.status, &self.reason) {
            (PieceStatus::Cut, Some(cut)) => format!("the engine already has it, {cut}"),
            _ => "the engine already has it".to_owned(),
        };
        self.withhold(PieceStatus::Unchanged, reason);
    }
}
