//! A recorded request, and one view of it for all three APIs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::wire::{Body, Message, OfferedTool, Role};

/// How Claude Code and Codex ask for the summary that replaces a long history.
const COMPACTION_PROMPTS: [&str; 3] = [
    "Your task is to create a detailed summary of the conversation",
    "Your task is to create a detailed summary of this conversation",
    "You are performing a CONTEXT CHECKPOINT COMPACTION",
];

/// How Direct asks for it.
const DIRECT_COMPACTION_PROMPT: &str = "Write the notes that will replace this transcript";
const BYTES_PER_TOKEN: usize = 4;

/// The API that a request came in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// OpenAI chat completions.
    ChatCompletions,
}

/// What a request is for. Only [`Purpose::Conversation`] uses up a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// A step of the agent or of a sub-agent.
    Conversation,
    /// A summary to replace the history.
    Compaction,
    /// A count of tokens.
    TokenCount,
    /// A one-token check that the model exists.
    ModelCheck,
    /// A title for the session.
    Title,
}

/// A request that the scripted model received.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelRequest {
    /// The API that it came in.
    pub api: Api,
    /// Its path, without the query.
    pub path: String,
    /// Its headers, by lower-case name.
    pub headers: BTreeMap<String, String>,
    /// Its body.
    pub body: Value,
    /// The model that it names.
    pub model: String,
    /// What it is for.
    pub purpose: Purpose,
    /// The CLI's id for the sub-agent that sent it, if one did.
    pub agent: Option<String>,
    /// Its size, at four bytes of its body to a token.
    pub tokens: u64,
    pub(super) streaming: bool,
    pub(super) wants_usage_chunk: bool,
    pub(super) offered: Vec<OfferedTool>,
    messages: Vec<Message>,
}

impl ModelRequest {
    pub(super) fn parse(
        api: Api,
        path: &str,
        headers: BTreeMap<String, String>,
        bytes: &[u8],
    ) -> Result<Self, serde_json::Error> {
        let body: Value = serde_json::from_slice(bytes)?;
        let typed = Body::deserialize(&body)?;
        let messages = typed.messages();
        Ok(Self {
            api,
            path: path.to_owned(),
            purpose: purpose(path, &typed, &body, &messages),
            agent: agent(&headers).cloned(),
            tokens: bytes.len().div_ceil(BYTES_PER_TOKEN) as u64,
            streaming: typed.stream.unwrap_or(false),
            wants_usage_chunk: typed.stream_options.as_ref().is_some_and(|options| options.include_usage),
            offered: typed.tools(),
            model: typed.model,
            headers,
            body,
            messages,
        })
    }

    /// Everything that the model reads, in order, starting with the system prompt.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The text of the messages in one role.
    pub fn text_of(&self, role: Role) -> String {
        join(self.messages.iter().filter(|message| message.role == role))
    }

    /// The system prompt, with any system and developer messages.
    pub fn system(&self) -> String {
        self.text_of(Role::System)
    }

    /// The text of all messages. Tool definitions are left out.
    pub fn text(&self) -> String {
        join(self.messages.iter())
    }

    /// How often `needle` occurs in [`text`](Self::text).
    pub fn count(&self, needle: &str) -> usize {
        self.text().matches(needle).count()
    }

    /// The names of the tools on offer, without their namespaces.
    pub fn tools(&self) -> Vec<String> {
        self.offered.iter().map(|tool| tool.name.clone()).collect()
    }
}

fn join<'a>(messages: impl Iterator<Item = &'a Message>) -> String {
    messages.map(|message| message.text.as_str()).collect::<Vec<_>>().join("\n")
}

fn purpose(path: &str, typed: &Body, body: &Value, messages: &[Message]) -> Purpose {
    let asks_for_summary = messages
        .iter()
        .rfind(|message| message.role != Role::System)
        .is_some_and(|last| last.role == Role::User && COMPACTION_PROMPTS.iter().any(|ask| last.text.contains(ask)));
    if path.ends_with("/count_tokens") {
        Purpose::TokenCount
    } else if typed.max_tokens == Some(1) {
        Purpose::ModelCheck
    } else if asks_for_summary || is_directs_summary(messages) {
        Purpose::Compaction
    } else if body.pointer("/output_config/format/schema/properties/title").is_some() && typed.tools().is_empty() {
        Purpose::Title
    } else {
        Purpose::Conversation
    }
}

pub(super) fn is_directs_summary(messages: &[Message]) -> bool {
    let last_line = messages.last().filter(|last| last.role == Role::User).and_then(|last| last.text.lines().last());
    last_line.is_some_and(|line| line.starts_with(DIRECT_COMPACTION_PROMPT))
}

fn agent(headers: &BTreeMap<String, String>) -> Option<&String> {
    let codex_child = headers.get("thread-id").filter(|_| headers.contains_key("x-codex-parent-thread-id"));
    headers.get("x-claude-code-agent-id").or(codex_child)
}
