//! Talking to a model's API. There is one module for each wire API, whichever vendor serves it.

mod anthropic;
mod catalog;
mod client;
mod discovery;
mod failure;
mod lessons;
mod models;
mod ollama;
mod openai;
mod presets;
#[cfg(any(test, fuzzing))]
pub(crate) mod properties;
mod recovery;
mod response;
mod responses;
mod target;
#[cfg(test)]
mod tests;
mod tool_schema;

pub(super) use catalog::Providers;
pub(super) use client::Client;
pub(super) use discovery::{connect, models};
pub(super) use failure::{explain, rejects_old_thinking};
pub(super) use recovery::recover;

use self::target::Target;
use super::entry::{Entry, Object, Part};
use crate::Error;
use crate::engine::kit::Voice;
use crate::engine::provider_settings::ProviderApi;
use crate::event::{StopReason, Usage};
use crate::tool::{Image, ToolSpec};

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
    /// Why the model refused, where the provider says.
    pub explanation: Option<String>,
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
struct Wire {
    /// Marks its replies in stored histories.
    name: &'static str,
    /// What follows the base URL.
    path: &'static str,
    /// Whether it streams lines of JSON in place of server-sent events.
    streams_lines: bool,
    encode: fn(&Target, &Request<'_>) -> serde_json::Result<Vec<u8>>,
    decoder: fn() -> Box<dyn Decoder>,
}

fn wire(api: ProviderApi) -> &'static Wire {
    match api {
        ProviderApi::Anthropic => &anthropic::MESSAGES,
        ProviderApi::OpenAi => &openai::CHAT_COMPLETIONS,
        ProviderApi::Responses => &responses::RESPONSES,
        ProviderApi::Ollama => &ollama::OLLAMA,
    }
}

/// Puts the parts of a [`Reply`] together from a response's payloads, with no I/O.
trait Decoder: Send {
    fn take(&mut self, payload: &[u8], progress: &mut Progress) -> Result<Vec<Delta>, Error>;
    fn into_parts(self: Box<Self>) -> Vec<Part>;
}

/// What a response has said so far, beside its parts.
#[derive(Default)]
struct Progress {
    stop: Option<StopReason>,
    /// Whether the model refused, whatever reason it then gives for stopping.
    is_refusal: bool,
    explanation: Option<String>,
    usage: Option<Usage>,
    /// Whether the stream has said that nothing follows.
    is_done: bool,
}

/// Adds to a text field of a provider's own block.
fn append_text(fields: &mut Object, name: &str, more: &str) {
    match fields.get_mut(name) {
        Some(serde_json::Value::String(text)) => text.push_str(more),
        _ => drop(fields.insert(name.to_owned(), more.into())),
    }
}
