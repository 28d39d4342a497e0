//! The conversation so far, in a form that belongs to no provider.

mod repair;
mod store;

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::redact::Redactor;
use crate::blocks::{Receipt, Survivors};
use crate::tool::Image;
use crate::{Error, ErrorKind};
use store::{HistoryFile, Record};

pub(super) type Object = Map<String, Value>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Entry {
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
        /// That of the guidance at its head.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        receipt: Option<Receipt>,
    },
    Assistant {
        /// The provider that wrote it, which alone gets its [`Part::Native`] and [`Call::native`] back.
        origin: String,
        parts: Vec<Part>,
    },
    Result(CallResult),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part {
    Text {
        text: String,
    },
    Call(Call),
    /// What a provider wants back exactly as it came, such as signed thinking.
    Native {
        fields: Object,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be JSON.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub native: Object,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct CallResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Entry {
    pub(super) fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new(), receipt: None }
    }
}

impl Call {
    /// The arguments as an object. None at all count as an empty one.
    pub(super) fn input(&self) -> Result<Object, serde_json::Error> {
        match self.arguments.trim() {
            "" | "null" => Ok(Object::new()),
            arguments => crate::process::parse_frame(arguments.as_bytes()),
        }
    }
}

impl Part {
    fn call(&self) -> Option<&Call> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }
}

/// The entries as they happened, whole or not. [`to_send`](Self::to_send) makes them valid.
pub(super) struct History {
    entries: Vec<Entry>,
    store: Option<HistoryFile>,
    redactor: Arc<Redactor>,
    /// Where the running turn's prompt is.
    turn_start: usize,
}

impl History {
    /// A history that is not on disk yet. It goes into `folder` with its next entry.
    pub(super) fn start(folder: Option<&Path>, entries: Vec<Entry>) -> Self {
        Self { entries, store: folder.map(HistoryFile::new), redactor: Arc::default(), turn_start: 0 }
    }

    pub(super) fn load(folder: Option<&Path>) -> Result<Self, Error> {
        let elsewhere = || Error::new(ErrorKind::SessionNotFound, "Direct's history is not part of this session");
        let (store, records) = HistoryFile::load(folder.ok_or_else(elsewhere)?)?;
        let mut history = Self { entries: Vec::new(), store: Some(store), redactor: Arc::default(), turn_start: 0 };
        records.into_iter().for_each(|record| history.apply(record));
        Ok(history)
    }

    /// Keeps secrets out of what is stored. The entries in memory stay whole, for the model.
    pub(super) fn redacting(self, redactor: Arc<Redactor>) -> Self {
        Self { redactor, ..self }
    }

    pub(super) fn is_stored(&self) -> bool {
        self.store.is_some()
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) fn add_user(&mut self, text: String) -> Result<(), Error> {
        self.record(Record::Add(Entry::user(text)))
    }

    pub(super) fn add_prompt(&mut self, text: String, images: Vec<Image>, receipt: Receipt) -> Result<(), Error> {
        self.record(Record::Add(Entry::User { text, images, receipt: Some(receipt) }))
    }

    /// Returns the reply's calls, each with an id of its own.
    pub(super) fn add_reply(&mut self, origin: String, mut parts: Vec<Part>) -> Result<Vec<Call>, Error> {
        repair::give_unique_ids(&self.entries, &mut parts);
        let calls = parts.iter().filter_map(Part::call).cloned().collect();
        if !parts.is_empty() {
            self.record(Record::Add(Entry::Assistant { origin, parts }))?;
        }
        Ok(calls)
    }

    pub(super) fn add_result(&mut self, result: CallResult) -> Result<(), Error> {
        self.record(Record::Add(Entry::Result(result)))
    }

    /// Marks the next entry as the prompt of a new turn.
    pub(super) fn begin_turn(&mut self) {
        self.turn_start = self.entries.len();
    }

    pub(super) fn turn_start(&self) -> usize {
        self.turn_start
    }

    /// Whether an entry outlasts any compaction: the user's messages and the rules of the running turn do.
    pub(super) fn is_pinned(&self, index: usize) -> bool {
        index >= self.turn_start && matches!(self.entries.get(index), Some(Entry::User { .. }))
    }

    /// The messages that a compaction at `cut` keeps.
    pub(super) fn survivors(&self, cut: usize) -> Survivors {
        let receipt = |entry: &Entry| if let Entry::User { receipt, .. } = entry { *receipt } else { None };
        let mut kept = self.entries.iter().skip(cut.min(self.turn_start));
        kept.find_map(receipt).map_or_else(Survivors::none, Survivors::since)
    }

    /// Puts `summary` in the place of the entries before `cut` that are not pinned.
    pub(super) fn compact(&mut self, summary: String, cut: usize) -> Result<(), Error> {
        self.record(Record::Compact { summary, turn_start: self.turn_start, cut })
    }

    pub(super) fn withdraw_last(&mut self) -> Result<(), Error> {
        self.record(Record::WithdrawLast)
    }

    pub(super) fn forget_native(&mut self) -> Result<(), Error> {
        self.record(Record::ForgetNative)
    }

    /// The messages of a request to the provider `recipient`, with `memory` at the head of the first.
    pub(super) fn to_send(&self, memory: &str, recipient: &str) -> Vec<Entry> {
        let memory = (!memory.is_empty()).then(|| Entry::user(memory));
        repair::make_valid(memory.into_iter().chain(self.entries.iter().cloned()), recipient)
    }

    fn record(&mut self, record: Record) -> Result<(), Error> {
        if let Some(store) = &mut self.store {
            store.append(&self.entries, &record, &self.redactor)?;
        }
        self.apply(record);
        Ok(())
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Add(entry) => self.entries.push(entry),
            Record::WithdrawLast => drop(self.entries.pop()),
            Record::ForgetNative => self.entries.iter_mut().for_each(repair::drop_native),
            Record::Compact { summary, turn_start, cut } => {
                self.turn_start = turn_start;
                let stays: Vec<_> =
                    (0..self.entries.len()).map(|index| index >= cut || self.is_pinned(index)).collect();
                let kept = self.entries.drain(..).zip(stays).filter_map(|(entry, stays)| stays.then_some(entry));
                self.entries = [Entry::user(summary)].into_iter().chain(kept).collect();
                self.entries.iter_mut().for_each(repair::drop_signed_thinking);
                self.turn_start = turn_start.saturating_sub(cut).saturating_add(1);
            }
        }
    }
}
