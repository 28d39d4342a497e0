//! How an engine takes guidance, and what it says became of it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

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

/// Names one turn's [`Blocks`](super::Blocks), and the message that their head went into. Later ones are greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Receipt(pub(crate) u32);

/// What became of guidance that an engine was given.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Happened {
    /// The conversation holds the text, and the prompt that came with it.
    Accepted(Receipt),
    /// The conversation does not hold it after all.
    Rejected(Receipt),
    /// The main agent's history was cut down.
    Compacted(Survivors),
    /// The conversation is gone, and starts again from nothing.
    Lost,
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
