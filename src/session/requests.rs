//! The `request_id`s that a session has seen.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::Error;
use crate::base::lock;
use crate::base::redact::Redactor;
use crate::event::{AgentEvent, Event};
use crate::store::LogReader;

/// Each id as the log spells it, with the `seq` at which its turn started. One that is queued has none.
type Starts = HashMap<String, Option<u64>>;

pub(super) struct Requests {
    log: LogReader,
    redactor: Arc<Redactor>,
    /// Read on first need, since that takes the whole log and many callers give no id.
    starts: Mutex<Option<Starts>>,
}

impl Requests {
    pub(super) fn new(log: LogReader, redactor: Arc<Redactor>) -> Self {
        Self { log, redactor, starts: Mutex::default() }
    }

    /// It blocks, the first time.
    pub(super) fn load(&self) -> Result<(), Error> {
        let mut starts = lock(&self.starts);
        if starts.is_none() {
            *starts = Some(self.log.requests()?.into_iter().map(|(id, seq)| (id, Some(seq))).collect());
        }
        Ok(())
    }

    /// Takes `id` for a turn, and says whether it was free. It [loads](Self::load) the ids.
    pub(super) fn claim(&self, id: &str) -> Result<bool, Error> {
        self.load()?;
        Ok(self.with(id, |starts, id| !starts.contains_key(&id) && starts.insert(id, None).is_none()))
    }

    /// Frees the id of a prompt that gets no turn.
    pub(super) fn release(&self, id: &str) {
        self.with(id, |starts, id| starts.remove(&id));
    }

    pub(super) fn note_start(&self, id: &str, seq: u64) {
        self.with(id, |starts, id| starts.insert(id, Some(seq)));
    }

    /// The events of its turn. It blocks.
    pub(super) fn turn_of(&self, id: &str) -> Result<Vec<Event>, Error> {
        let Some(start) = self.with(id, |starts, id| *starts.get(&id)?) else { return Ok(Vec::new()) };
        let mut turn = Vec::new();
        for event in self.log.clone().forwards(start)? {
            turn.push(event?);
            if let Some(Event { body: AgentEvent::TurnEnded(_), .. }) = turn.last() {
                break;
            }
        }
        Ok(turn)
    }

    fn with<T: Default>(&self, id: &str, work: impl FnOnce(&mut Starts, String) -> T) -> T {
        let mut id = id.to_owned();
        self.redactor.text(&mut id);
        lock(&self.starts).as_mut().map(|starts| work(starts, id)).unwrap_or_default()
    }
}
