//! A request to a model and its reply, in no API's shape.

use crate::engine::direct::entry::{Entry, Part};
use crate::engine::kit::Voice;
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
