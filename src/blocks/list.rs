use super::channel::Receipt;
use super::piece::{Piece, PieceReport, Place};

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

    /// What names these blocks when the engine says what [happened](super::Happened) to them.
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
    let mut text = String::new();
    for part in parts {
        if !text.is_empty() && !part.as_ref().is_empty() {
            text.push_str("\n\n");
        }
        text.push_str(part.as_ref());
    }
    text
}
