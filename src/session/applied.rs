//! What the caller gets back for an op.

use futures::future::{self, BoxFuture, FutureExt, TryFutureExt};

use super::handle::Steering;
use super::stream::Turn;
use crate::Error;
use crate::request::OpResult;

/// What an [`Op`](crate::Op) gave.
#[derive(derive_more::Debug)]
#[non_exhaustive]
#[must_use = "dropping a turn cancels it"]
pub enum Applied {
    /// The turn that a prompt started or queued.
    Turn(Turn),
    /// The prompt's `request_id` has had its turn, so nothing was started. This gives that turn's events once more.
    Repeated(Turn),
    /// A steering message is on its way.
    Steering(Steering),
    /// Whether there was a turn to cancel.
    Cancelled(bool),
    /// The op waits behind the queued turns. These are its events and its result.
    Pending(Turn, #[debug(skip)] BoxFuture<'static, Result<OpResult, Error>>),
    /// It is done.
    Done,
}

impl Applied {
    /// The events that the op gives, and its result, which may take a while.
    pub fn split(self) -> (Option<Turn>, BoxFuture<'static, Result<OpResult, Error>>) {
        let at_once = |cancelled| future::ok(OpResult { cancelled, ..OpResult::default() }).boxed();
        match self {
            Self::Turn(turn) | Self::Repeated(turn) => (Some(turn), at_once(None)),
            Self::Steering(taken) => (None, taken.map_ok(|()| OpResult::default()).boxed()),
            Self::Cancelled(cancelled) => (None, at_once(Some(cancelled))),
            Self::Pending(events, result) => (Some(events), result),
            Self::Done => (None, at_once(None)),
        }
    }
}
