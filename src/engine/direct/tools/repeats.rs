//! Noticing an agent that goes round in circles.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::base::text::fingerprint;
use crate::engine::direct::entry::Call;
use crate::{Error, ErrorKind};

/// How often the same call gives the same result before the model is told.
const TIMES_UNTIL_WARNING: u32 = 5;
const MOST_WARNED_STEPS: u32 = 5;

/// One agent's calls in one turn. Any new call or new result counts as progress, and starts the count again.
#[derive(Default)]
pub(crate) struct Repeats {
    known: HashSet<String>,
    times_since_progress: HashMap<String, u32>,
    is_warned: bool,
    warned_steps: u32,
}

impl Repeats {
    /// Gives a warning for the model, if one is due.
    pub(super) fn note(&mut self, call: &Call, result: &str) -> Option<String> {
        let arguments = call.input().map_or_else(|_| call.arguments.clone(), |input| Value::from(input).to_string());
        let key = fingerprint([&call.name, &arguments, result].join("\0"));
        if self.known.insert(key.clone()) {
            *self = Self { known: std::mem::take(&mut self.known), ..Self::default() };
        }
        let times = *self.times_since_progress.entry(key).and_modify(|times| *times += 1).or_insert(1);
        (times >= TIMES_UNTIL_WARNING).then(|| {
            self.is_warned = true;
            format!("this call has given this same result {times} times; do something else, or you will be stopped")
        })
    }

    /// Fails once the model has gone on despite the warnings.
    pub(crate) fn end_step(&mut self) -> Result<(), Error> {
        self.warned_steps += u32::from(std::mem::take(&mut self.is_warned));
        let message = "the model kept making the same calls with the same results, though it was told so. Continue \
                       with other directions, or use another model.";
        if self.warned_steps < MOST_WARNED_STEPS { Ok(()) } else { Err(Error::new(ErrorKind::LimitReached, message)) }
    }
}
