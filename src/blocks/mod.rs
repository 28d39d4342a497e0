//! The guidance that an engine is handed: rules, context and memory, as a list of pieces, and what became of it.
//!
//! ```
//! use kinet::blocks::{Block, Blocks, Piece};
//!
//! let mut blocks = Blocks::default();
//! blocks.push(Piece::new(Block::Memory, "notes", "Notes", "The shop sells tea."));
//! blocks.push(Piece::new(Block::Rules, "house-rules", "House rules", "Prices are in cents."));
//! assert_eq!(blocks.report()[0].source, "house-rules");
//! assert!(blocks.text().contains("The shop sells tea."));
//! ```

mod globs;
mod piece;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use globs::Globs;
pub(crate) use globs::parse_glob;
pub use piece::{Block, Piece, PieceReport, PieceStatus, Place, When};

/// Every piece of guidance for one turn, in the order of delivery: rules, context, memory.
///
/// It also holds the pieces that are not sent, so the report and the injection cannot disagree.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Blocks {
    pub(crate) pieces: Vec<Piece>,
    /// Memory as it stood when the conversation began, on a channel that is fixed at launch.
    pub(crate) opening_memory: String,
    pub(crate) receipt: Receipt,
}

impl Blocks {
    /// Adds a piece at the end of its block.
    pub fn push(&mut self, piece: Piece) {
        let end_of_block = self.pieces.partition_point(|other| other.report.block <= piece.report.block);
        self.pieces.insert(end_of_block, piece);
    }

    /// All pieces, sent or not.
    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// The text that goes outside the history, as in a system prompt.
    pub fn standing(&self) -> String {
        paragraphs([&self.text_of(|piece| piece.place == Some(Place::Standing)), &self.opening_memory])
    }

    /// The text that heads this turn's message.
    pub fn head(&self) -> String {
        self.text_of(|piece| piece.place == Some(Place::Head))
    }

    /// The standing text and the head together, for an engine that has one place for both.
    pub fn text(&self) -> String {
        paragraphs([&self.text_of(|_| true), &self.opening_memory])
    }

    /// The text of the pieces that are to be sent and that `wanted` picks, with a blank line between them.
    pub fn text_of(&self, wanted: impl Fn(&Piece) -> bool) -> String {
        paragraphs(self.pieces.iter().filter(|piece| piece.is_sent() && wanted(piece)).map(|piece| &piece.text))
    }

    /// What becomes of each piece.
    pub fn report(&self) -> Vec<PieceReport> {
        self.pieces.iter().map(|piece| piece.report.clone()).collect()
    }

    /// What names these blocks when the engine says what [happened](Happened) to them.
    pub fn receipt(&self) -> Receipt {
        self.receipt
    }
}

impl FromIterator<Piece> for Blocks {
    fn from_iter<I: IntoIterator<Item = Piece>>(pieces: I) -> Self {
        let mut blocks = Self::default();
        blocks.extend(pieces);
        blocks
    }
}

impl Extend<Piece> for Blocks {
    fn extend<I: IntoIterator<Item = Piece>>(&mut self, pieces: I) {
        pieces.into_iter().for_each(|piece| self.push(piece));
    }
}

/// Joins the parts that are not empty with a blank line.
pub(crate) fn paragraphs(parts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let parts: Vec<_> = parts.into_iter().collect();
    parts.iter().map(AsRef::as_ref).filter(|part| !part.is_empty()).collect::<Vec<&str>>().join("\n\n")
}

/// What an engine can do with text that it was given in an earlier turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channel {
    /// It places the standing text anew in every request, so that text can change freely.
    #[default]
    RebuiltEachRequest,
    /// A change of the standing text costs a relaunch. New memory is not worth one, and heads a message instead.
    FixedAtLaunch,
    /// It has no place for standing text. Everything heads a message, and stays in the history.
    AppendOnly,
}

/// Names one turn's [`Blocks`], and the message that their head went into. Later ones are greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Receipt(pub(crate) u32);

/// What became of guidance that an engine was given.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Happened {
    /// The conversation holds the text, and the prompt that came with it.
    Accepted(Receipt),
    /// The text is on its way, and the model has yet to read it. It is not offered again, and edits still wait for it.
    Queued(Receipt),
    /// The conversation does not hold it after all.
    Rejected(Receipt),
    /// The main agent's history was cut down.
    Compacted(Survivors),
    /// The conversation is gone, and starts again from nothing.
    Lost,
    /// A sub-agent begins with the main agent's history. Otherwise it has only the standing text.
    Inherited,
}

/// The messages that a compaction kept word for word.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survivors {
    pub(crate) oldest: Receipt,
    /// The bytes that the oldest has lost.
    pub(crate) cut: Range<usize>,
}

impl Survivors {
    /// No message is known to have survived.
    pub fn none() -> Self {
        Self::since(Receipt(u32::MAX))
    }

    /// The message of `oldest`, and all after it.
    pub fn since(oldest: Receipt) -> Self {
        Self { oldest, cut: 0..0 }
    }

    /// The same, except that these bytes were cut from the oldest message, which began with its head.
    #[must_use]
    pub fn without_bytes(self, cut: Range<usize>) -> Self {
        Self { cut, ..self }
    }

    /// Whether these bytes of a message are still there.
    pub(crate) fn include(&self, message: Receipt, bytes: &Range<usize>) -> bool {
        let is_cut = !self.cut.is_empty() && bytes.start < self.cut.end && self.cut.start < bytes.end;
        message > self.oldest || (message == self.oldest && !is_cut)
    }
}
