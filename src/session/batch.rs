//! Events on their way to the reader.
//!
//! A run of deltas travels as one string. Its events are made on the reader's thread, which halves the cost of a flood:
//! memory that one thread allocates and another frees is slow.

use std::collections::VecDeque;

use crate::event::{AgentEvent, Event};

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
    if let (AgentEvent::TextDelta(delta) | AgentEvent::ReasoningDelta(delta), Some(seq)) =
        (&mut event.body, &mut event.seq)
    {
        text.clone_into(&mut delta.text);
        *seq += 1;
    }
}
