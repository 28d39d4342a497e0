//! Texts that have begun to stream and have not ended.

use std::borrow::Borrow;

use crate::event::{AgentEvent, Retracted, Text};

/// Whether a text is the model's answer or its reasoning.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Voice {
    /// The answer.
    Text,
    /// The reasoning.
    Reasoning,
}

impl Voice {
    /// The event for more of a text.
    pub fn delta(self, more: Text) -> AgentEvent {
        if self == Self::Text { AgentEvent::TextDelta(more) } else { AgentEvent::ReasoningDelta(more) }
    }

    /// The event for the whole of one.
    pub fn completed(self, whole: Text) -> AgentEvent {
        if self == Self::Text { AgentEvent::TextCompleted(whole) } else { AgentEvent::ReasoningCompleted(whole) }
    }
}

/// The open texts, oldest first. `K` is what their source knows them by, and `X` is whatever else you keep with each.
#[derive(Debug)]
pub struct OpenTexts<K, X = ()>(Vec<OpenText<K, X>>);

/// One of the [`OpenTexts`].
#[derive(Debug)]
#[non_exhaustive]
pub struct OpenText<K, X = ()> {
    /// What its source knows it by. Texts of different voices may share a key.
    pub key: K,
    /// Answer or reasoning.
    pub voice: Voice,
    /// The id that its events carry.
    pub id: String,
    /// All that was [pushed](Self::push).
    pub so_far: String,
    /// Yours.
    pub extra: X,
}

impl<K, X> Default for OpenTexts<K, X> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K, X> OpenTexts<K, X> {
    /// The text with this key and voice. If there is none, it is opened with the id and the extra that `begin` gives.
    pub fn get_or_open<Q>(&mut self, key: &Q, voice: Voice, begin: impl FnOnce() -> (String, X)) -> &mut OpenText<K, X>
    where
        K: Borrow<Q>,
        Q: PartialEq + ToOwned<Owned = K> + ?Sized,
    {
        // Few are open at once, and the last is nearly always the one sought.
        let index =
            self.0.iter().rposition(|text| text.voice == voice && text.key.borrow() == key).unwrap_or_else(|| {
                let (id, extra) = begin();
                self.0.push(OpenText { key: key.to_owned(), voice, id, so_far: String::new(), extra });
                self.0.len() - 1
            });
        &mut self.0[index]
    }

    /// Adds to the text with this `id`, and says whether it is open. It serves [`Protocol::extend_text`](super::Protocol::extend_text).
    pub fn extend(&mut self, id: &str, voice: Voice, more: &str) -> bool {
        let open = self.0.iter_mut().rfind(|text| text.voice == voice && text.id == id);
        open.map(|text| text.so_far.push_str(more)).is_some()
    }

    /// Removes the oldest text that `is_it` picks.
    pub fn close_first(&mut self, is_it: impl Fn(&OpenText<K, X>) -> bool) -> Option<OpenText<K, X>> {
        self.0.extract_if(.., |text| is_it(text)).next()
    }

    /// Removes each text that `is_one` picks.
    pub fn close_where(&mut self, is_one: impl Fn(&OpenText<K, X>) -> bool) -> Vec<OpenText<K, X>> {
        self.0.extract_if(.., |text| is_one(text)).collect()
    }

    /// Removes them all.
    pub fn close_all(&mut self) -> Vec<OpenText<K, X>> {
        std::mem::take(&mut self.0)
    }
}

impl<K, X> std::ops::Deref for OpenTexts<K, X> {
    type Target = [OpenText<K, X>];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, X> OpenText<K, X> {
    /// Adds to it, and gives the event that says so.
    pub fn push(&mut self, more: String) -> AgentEvent {
        self.so_far.push_str(&more);
        self.voice.delta(Text::new(&self.id, more))
    }

    /// The event that ends it as far as it got.
    pub fn completed(&self) -> AgentEvent {
        self.voice.completed(Text::new(&self.id, &self.so_far))
    }

    /// The event that voids it.
    pub fn retracted(&self) -> AgentEvent {
        Retracted::new(&self.id).into()
    }
}
