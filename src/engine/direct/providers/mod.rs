//! Talking to a model's API. There is one module for each wire API, whichever vendor serves it.

mod anthropic;
mod catalog;
mod client;
mod failure;
mod headers;
mod listing;
mod omissions;
mod openai;
#[cfg(any(test, fuzzing))]
pub(crate) mod properties;
mod sse;
#[cfg(test)]
mod tests;

pub(super) use catalog::Providers;
pub(super) use client::Client;
pub(super) use failure::rejects_old_thinking;
pub(super) use listing::models;

use super::history::{Entry, Object, Part};
use crate::Error;
pub(crate) use crate::engine::kit::Voice;
use crate::event::{StopReason, Usage};
use crate::tool::{Image, ToolSpec};
use catalog::Target;

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Entry],
    pub tools: &'a [ToolSpec],
    /// What the final answer must fit, for a provider that can enforce it. The prompt says it too.
    pub schema: Option<&'a serde_json::Value>,
}

impl Request<'_> {
    pub(crate) fn images(&self) -> impl Iterator<Item = &Image> {
        self.messages.iter().flat_map(|entry| match entry {
            Entry::User { images, .. } => images.as_slice(),
            Entry::Result(result) => &result.images,
            Entry::Assistant { .. } => &[],
        })
    }
}

/// The model's whole answer to one request.
#[derive(Debug, PartialEq)]
pub(crate) struct Reply {
    pub parts: Vec<Part>,
    pub stop: StopReason,
    pub usage: Option<Usage>,
}

impl Reply {
    fn new(mut parts: Vec<Part>, stop: StopReason, usage: Option<Usage>) -> Self {
        // A call from a reply that was cut short may be half written, even if it parses.
        parts.retain(|part| stop == StopReason::EndTurn || !matches!(part, Part::Call(_)));
        Self { parts, stop, usage }
    }
}

/// More of one of a reply's texts.
#[derive(Debug, PartialEq)]
pub(crate) struct Delta {
    /// Tells apart the texts of one reply.
    pub block: usize,
    pub voice: Voice,
    pub text: String,
}

/// Marks the end of a prefix for Anthropic to cache.
#[derive(serde::Serialize, Clone, Copy)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CacheControl {
    Ephemeral,
}

/// One API's shape of requests and replies.
trait Wire: Send + Sync {
    /// What follows the base URL.
    fn path(&self) -> &'static str;
    /// What follows the base URL to list the models.
    fn models_path(&self) -> &'static str;
    /// The headers that every request needs, given the key.
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)>;
    fn encode(&self, target: &Target, request: &Request<'_>) -> serde_json::Result<Vec<u8>>;
    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Builds a [`Reply`] from a response's payloads, with no I/O.
trait Decoder: Send {
    fn take(&mut self, payload: &[u8]) -> Result<Vec<Delta>, Error>;
    /// Whether the stream has said that nothing follows.
    fn is_done(&self) -> bool;
    /// Whether the model has said why it stopped.
    fn has_stopped(&self) -> bool;
    fn into_reply(self: Box<Self>) -> Reply;
}

/// Adds to a text field of a provider's own block.
fn append_text(fields: &mut Object, name: &str, more: &str) {
    match fields.get_mut(name) {
        Some(serde_json::Value::String(text)) => text.push_str(more),
        _ => drop(fields.insert(name.to_owned(), more.into())),
    }
}
