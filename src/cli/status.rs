//! The exit status.

use std::io;

use kinet::ErrorKind;
use kinet::request::Spelling;

use super::output::print_error;

/// The command's exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Completed = 0,
    Failed = 1,
    Usage = 2,
    Denied = 3,
    TimedOut = 124,
    Cancelled = 130,
    Terminated = 143,
}

/// A mistake in how the command was called.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

impl Status {
    pub fn of_check(has_passed: bool) -> Self {
        if has_passed { Self::Completed } else { Self::Failed }
    }

    /// The status for an error that came before any model was asked.
    pub fn before_turn(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::InvalidRequest | ErrorKind::Unsupported => Self::Usage,
            ErrorKind::Timeout => Self::TimedOut,
            _ => Self::Failed,
        }
    }

    /// Prints an error that ended the command.
    pub fn report(error: &anyhow::Error) -> Self {
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return Self::Cancelled;
        }
        // The library's messages already say what their sources do.
        let shown = error.chain().position(|cause| cause.is::<kinet::Error>()).map_or(usize::MAX, |last| last + 1);
        let causes: Vec<_> = error.chain().take(shown).map(ToString::to_string).collect();
        print_error(&Spelling::Flag.text(&causes.join(": ")));
        match error.downcast_ref::<kinet::Error>() {
            Some(error) => Self::before_turn(error.kind),
            None if error.is::<UsageError>() => Self::Usage,
            None => Self::Failed,
        }
    }
}
