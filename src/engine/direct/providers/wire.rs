//! What each API's module provides.

use super::exchange::{Delta, Request};
use super::target::Target;
use crate::Error;
use crate::engine::direct::entry::{Object, Part};
use crate::event::{StopReason, Usage};

/// Marks the end of a prefix for Anthropic to cache.
#[derive(serde::Serialize, Clone, Copy)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum CacheControl {
    Ephemeral,
}

/// One API's shape of requests and replies.
pub(super) struct Wire {
    /// What follows the base URL.
    pub path: &'static str,
    /// Whether it streams lines of JSON in place of server-sent events.
    pub streams_lines: bool,
    pub encode: fn(&Target, &Request<'_>) -> serde_json::Result<Vec<u8>>,
    pub decoder: fn() -> Box<dyn Decoder>,
}

/// Puts the parts of a [`Reply`] together from a response's payloads, with no I/O.
pub(super) trait Decoder: Send {
    fn take(&mut self, payload: &[u8], progress: &mut Progress) -> Result<Vec<Delta>, Error>;
    /// Adds to the answer in `block`, for a payload that repeats one which was [only text](Progress::was_only_text).
    fn extend_answer(&mut self, block: usize, more: &str);
    fn into_parts(self: Box<Self>) -> Vec<Part>;
}

/// What a response has said so far, beside its parts.
#[derive(Default)]
pub(super) struct Progress {
    pub stop: Option<StopReason>,
    /// Whether the model refused, whatever reason it then gives for stopping.
    pub is_refusal: bool,
    pub explanation: Option<String>,
    pub usage: Option<Usage>,
    /// Whether the stream has said that nothing follows.
    pub is_done: bool,
    /// Whether the last payload did nothing but add to an answer.
    pub was_only_text: bool,
}

/// Adds to a text field of a provider's own block.
pub(super) fn append_text(fields: &mut Object, name: &str, more: &str) {
    match fields.get_mut(name) {
        Some(serde_json::Value::String(text)) => text.push_str(more),
        _ => drop(fields.insert(name.to_owned(), more.into())),
    }
}
