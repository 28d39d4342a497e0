//! The caller's side of a turn, and the batches in which its events arrive.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::event::{AgentEvent, Event, TurnEnded};
use crate::{Error, ErrorKind};

/// One turn's events. A slow reader slows the engine, and dropping the stream cancels the turn.
#[derive(Debug)]
#[must_use = "dropping a turn cancels it"]
pub struct Turn {
    // First, so that the turn is cancelled before its reader is seen to be gone.
    cancel: DropGuard,
    batches: mpsc::Receiver<Batch>,
    batch: Batch,
}

impl Turn {
    pub(super) fn new(batches: mpsc::Receiver<Batch>, cancel: CancellationToken) -> Self {
        Self { batches, batch: Batch::default(), cancel: cancel.drop_guard() }
    }

    /// Cancels this turn, running or queued. The stream goes on to its `turn_ended`.
    pub fn cancel(&self) {
        self.cancel.token().cancel();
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
            let Some(batch) = ready!(self.batches.poll_recv(context)) else { return Poll::Ready(None) };
            self.batch = batch;
        }
    }
}

/// A run of deltas travels as one string. Its events are made on the reader's thread, which halves the cost of a flood:
/// memory that one thread allocates and another frees is slow.
#[derive(Debug, Default)]
pub(super) struct Batch {
    parcels: VecDeque<Parcel>,
    events: usize,
}

/// An event, and the deltas that follow it and differ only in their text and their number.
#[derive(Debug)]
struct Parcel {
    next: Event,
    texts: String,
    start: usize,
    ends: std::vec::IntoIter<usize>,
}

impl Batch {
    pub(super) fn len(&self) -> usize {
        self.events
    }

    pub(super) fn push(&mut self, event: Event) {
        self.push_run(event, String::new(), Vec::new());
    }

    /// Adds `first`, and then a delta like it for each part of `texts` that `ends` marks.
    pub(super) fn push_run(&mut self, first: Event, texts: String, ends: Vec<usize>) {
        self.events += 1 + ends.len();
        self.parcels.push_back(Parcel { next: first, texts, start: 0, ends: ends.into_iter() });
    }

    /// Takes back the last event, which must not be part of a run.
    pub(super) fn pop(&mut self) -> Option<Event> {
        self.events = self.events.saturating_sub(1);
        self.parcels.pop_back().map(|parcel| parcel.next)
    }

    #[inline]
    pub(super) fn take_first(&mut self) -> Option<Event> {
        let parcel = self.parcels.front_mut()?;
        self.events -= 1;
        let Some(end) = parcel.ends.next() else { return self.parcels.pop_front().map(|parcel| parcel.next) };
        let event = parcel.next.clone();
        advance(&mut parcel.next, &parcel.texts[std::mem::replace(&mut parcel.start, end)..end]);
        Some(event)
    }
}

/// Turns a delta into the one after it.
pub(super) fn advance(event: &mut Event, text: &str) {
    if let AgentEvent::TextDelta(delta) | AgentEvent::ReasoningDelta(delta) = &mut event.body {
        text.clone_into(&mut delta.text);
        event.seq = event.seq.map(|seq| seq + 1);
    }
}
