//! Text and reasoning, from the first delta to the `assistant` frame that makes them final.

use std::collections::HashMap;

use crate::engine::kit::{OpenText, OpenTexts, Outbox, Voice};
use crate::event::{Retracted, Text};

/// A block's agent, and its index in that agent's message.
type Place = (Option<String>, u32);

#[derive(Default)]
pub(in super::super) struct Texts {
    /// The API message that each agent is streaming.
    pub streaming: HashMap<Option<String>, String>,
    /// Each with the id of its API message.
    open: OpenTexts<Place, String>,
    held: Option<Held>,
    begun: u64,
}

/// The main agent's latest text, which is whole but not yet reported so. A refusal later in the same reply makes it
/// void, and only an open text can be retracted.
struct Held {
    frame: String,
    voice: Voice,
    whole: Text,
}

impl Texts {
    pub fn end_turn(&mut self) {
        *self = Self { begun: self.begun, ..Self::default() };
    }

    pub fn delta(&mut self, out: &mut Outbox, place: Place, voice: Voice, text: String) {
        if !text.is_empty() {
            self.release(out);
            let begin = || (new_id(&mut self.begun), self.streaming.get(&place.0).cloned().unwrap_or_default());
            let id = self.open.get_or_open(&place, voice, begin).id.clone();
            out.emit(place.0, voice.delta(Text { id, text }));
        }
    }

    /// `frame` is the id of the `assistant` frame that holds the text.
    pub fn complete(&mut self, out: &mut Outbox, agent: &Option<String>, frame: &str, voice: Voice, text: String) {
        self.release(out);
        let id = match self.open.close_first(|open| open.voice == voice && open.key.0 == *agent) {
            Some(open) if agent.is_none() && !frame.is_empty() => {
                self.held = Some(Held { frame: frame.to_owned(), voice, whole: Text { id: open.id, text } });
                return;
            }
            Some(open) => open.id,
            None if text.is_empty() => return,
            None => new_id(&mut self.begun),
        };
        out.emit(agent.clone(), voice.completed(Text { id, text }));
    }

    /// Completes the text that was held, since something other than a refusal has followed it.
    pub fn release(&mut self, out: &mut Outbox) {
        if let Some(Held { voice, whole, .. }) = self.held.take() {
            out.emit(None, voice.completed(whole));
        }
    }

    /// Retracts the text that was held, if it is in one of these frames.
    pub fn supersede(&mut self, out: &mut Outbox, frames: &[String]) {
        if let Some(held) = self.held.take_if(|held| frames.contains(&held.frame)) {
            out.emit(None, Retracted::new(held.whole.id));
        }
    }

    /// `is_void` is given each open text's place and API message.
    pub fn retract(&mut self, out: &mut Outbox, is_void: impl Fn(&Place, &str) -> bool) {
        for void in self.open.close_where(|OpenText { key, extra, .. }| is_void(key, extra)) {
            out.emit(void.key.0.clone(), void.retracted());
        }
    }
}

fn new_id(begun: &mut u64) -> String {
    *begun += 1;
    format!("text-{begun}")
}
