//! How a case can end.

use std::time::Duration;

use crate::Error;
use crate::event::GrammarError;

/// Long enough for a real CLI on a loaded machine.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(180);

/// The result of a [`Case`](super::Case) that did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The engine got it right.
    Passed,
    /// The engine does not claim the capability that the case needs.
    NotClaimed,
}

/// What was wrong in a [`Failure`](super::Failure).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The rig could not be made, or the session did not open.
    #[error("cannot start: {0}")]
    Setup(#[from] Error),
    /// The events break the grammar.
    #[error("bad grammar at {0}")]
    Grammar(#[from] GrammarError),
    /// An event, a file or the model's input is not as it should be.
    #[error("{what}: expected {expected}, found {found}")]
    #[non_exhaustive]
    Mismatch {
        /// What was compared.
        what: String,
        /// What it should be.
        expected: String,
        /// What it is.
        found: String,
    },
    /// The case did not finish.
    #[error("not finished after {} s", TIME_LIMIT.as_secs())]
    TimedOut,
}
