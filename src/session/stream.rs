//! The caller's side of a turn.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::batch::Batch;
use super::recorder::Outlet;
use crate::event::{AgentEvent, Event, TurnEnded};
use crate::{Error, ErrorKind};

/// One turn's events. A slow reader slows the engine, and dropping the stream cancels the turn.
#[derive(Debug)]
#[must_use = "dropping a turn cancels it"]
pub struct Turn {
    batches: mpsc::Receiver<Batch>,
    batch: Batch,
    cancel: CancellationToken,
}

impl Turn {
    pub(super) fn new(cancel: CancellationToken) -> (Outlet, Self) {
        let (outlet, batches) = Outlet::new();
        (outlet, Self { batches, batch: Batch::default(), cancel })
    }

    /// Cancels this turn, running or queued. The stream goes on to its `turn_ended`.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Reads past the remaining events to the end. A failed turn gives its error; a cancelled one is `Ok`, and
    /// its `outcome` says so.
    pub async fn finish(mut self) -> Result<TurnEnded, Error> {
        while let Some(event) = self.next().await {
            if let AgentEvent::TurnEnded(end) = event.body {
                return end.error.clone().map_or(Ok(end), Err);
            }
        }
        Err(Error::new(ErrorKind::Other, "the stream holds no end of a turn; it may have been read already"))
    }
}

impl Stream for Turn {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        loop {
            if let Some(event) = self.batch.take_first() {
                return Poll::Ready(Some(event));
            }
            match ready!(self.batches.poll_recv(context)) {
                Some(batch) => self.batch = batch,
                None => return Poll::Ready(None),
            }
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.cancel();
    }
}
