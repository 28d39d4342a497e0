//! Numbering events, logging them, and passing them to their reader.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::stream::{Batch, Turn, advance};
use crate::Error;
use crate::base::redact::Redactor;
use crate::event::{AgentEvent, Event, Outcome, TurnEnded, unix_millis};
use crate::store::EventLog;

/// How many batches may wait for the reader.
const BATCHES: usize = 4;

pub(super) struct Recorder {
    session: String,
    pub log: EventLog,
    pub redactor: Arc<Redactor>,
    pub last_seq: u64,
    pub last_turn: u32,
    in_turn: bool,
    /// Recorded, and not yet with the reader.
    pub undelivered: Batch,
}

impl Recorder {
    pub(super) fn new(session: String, log: EventLog, redactor: Arc<Redactor>) -> Self {
        Self { session, log, redactor, last_seq: 0, last_turn: 0, in_turn: false, undelivered: Batch::default() }
    }

    /// Takes up the numbering where a log left off.
    pub(super) fn go_on_from(&mut self, last_seq: u64, last_turn: u32, in_turn: bool) {
        (self.last_seq, self.last_turn, self.in_turn) = (last_seq, last_turn, in_turn);
    }

    pub(super) fn record(&mut self, agent: Option<String>, body: impl Into<AgentEvent>) {
        let mut body = body.into();
        match body {
            // Streams are redacted as they are assembled, since a key may span two deltas.
            AgentEvent::TextDelta(_) | AgentEvent::ReasoningDelta(_) | AgentEvent::ToolOutput(_) => {}
            AgentEvent::TextCompleted(_) | AgentEvent::ReasoningCompleted(_) => {}
            _ => self.redactor.strings(&mut body),
        }
        if let AgentEvent::TurnStarted(_) = body {
            self.go_on_from(self.last_seq, self.last_turn + 1, true);
        }
        let is_logged = !matches!(body, AgentEvent::Raw(_));
        self.last_seq += u64::from(is_logged);
        let event = self.event(is_logged.then_some(self.last_seq), agent, body);
        if is_logged {
            self.log.append(&event);
        }
        self.undelivered.push(event);
    }

    /// Records the delta `first`, and then one like it for each of `more`. They are redacted already.
    pub(super) fn record_run(&mut self, agent: Option<String>, first: AgentEvent, more: impl Iterator<Item = String>) {
        let first = self.event(Some(self.last_seq + 1), agent, first);
        self.log.append(&first);
        let (mut texts, mut ends, mut latest) = (String::new(), Vec::new(), None);
        for text in more {
            let event = latest.get_or_insert_with(|| first.clone());
            advance(event, &text);
            self.log.append(event);
            texts.push_str(&text);
            ends.push(texts.len());
        }
        self.last_seq += 1 + ends.len() as u64;
        self.undelivered.push_run(first, texts, ends);
    }

    fn event(&self, seq: Option<u64>, agent: Option<String>, body: AgentEvent) -> Event {
        let time = unix_millis();
        Event { seq, session: self.session.clone(), turn: self.in_turn.then_some(self.last_turn), time, agent, body }
    }

    /// Records the end of the turn, as a failure if the log cannot take it.
    pub(super) fn end_turn(&mut self, end: TurnEnded) {
        let has_failed = end.error.is_some();
        self.record(None, end);
        if let Err(error) = self.log.flush()
            && !has_failed
            && let Some(Event { body: AgentEvent::TurnEnded(end), .. }) = self.undelivered.pop()
        {
            self.log.take_back_last();
            self.last_seq -= 1;
            self.record(None, TurnEnded { outcome: Outcome::Failed, error: Some(error), ..end });
        }
        self.in_turn = false;
    }

    pub(super) fn flush(&mut self) -> Result<(), Error> {
        self.log.flush()
    }

    pub(super) fn take_undelivered(&mut self) -> Batch {
        std::mem::take(&mut self.undelivered)
    }
}

/// The sending end of a [`Turn`].
#[derive(Debug)]
pub(super) struct Outlet {
    pub batches: mpsc::Sender<Batch>,
    /// Room kept for the last batch, so that a reader who has stalled cannot keep a turn from ending.
    last: Option<mpsc::OwnedPermit<Batch>>,
}

impl Outlet {
    pub(super) fn new(cancel: CancellationToken) -> (Self, Turn) {
        let (batches, receiver) = mpsc::channel(BATCHES + 1);
        (Self { last: batches.clone().try_reserve_owned().ok(), batches }, Turn::new(receiver, cancel))
    }

    /// Delivers what is recorded if the reader has room for it.
    pub(super) fn offer(&self, recorder: &mut Recorder) {
        if recorder.undelivered.len() > 0
            && let Ok(room) = self.batches.try_reserve()
        {
            room.send(recorder.take_undelivered());
        }
    }

    pub(super) fn finish(self, recorder: &mut Recorder) {
        let batch = recorder.take_undelivered();
        if let Some(room) = self.last {
            room.send(batch);
        }
    }
}
