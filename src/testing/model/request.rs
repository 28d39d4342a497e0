//! A recorded request, and one view of it for every API.
//!
//! They use different fields for the same things, so one lenient set of types reads them all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How the CLIs ask for the summary that replaces a long history.
const COMPACTION_PROMPTS: [&str; 5] = [
    "<state_snapshot>",
    "anchored summary",
    "Your task is to create a detailed summary of the conversation",
    "Your task is to create a detailed summary of this conversation",
    "You are performing a CONTEXT CHECKPOINT COMPACTION",
];

/// How Direct asks for it.
const DIRECT_COMPACTION_PROMPT: &str = "Write the notes that will replace this transcript";
/// What stands before the name of one of Direct's sub-agents, in its task.
const DIRECT_SUB_AGENT: &str = "You are sub-agent ";
const BYTES_PER_TOKEN: usize = 4;

/// The API that a request came in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Api {
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// OpenAI chat completions.
    ChatCompletions,
    /// Google Gemini.
    Gemini,
}

/// What a request is for. Only [`Purpose::Conversation`] uses up a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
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
    /// The engine's id for the sub-agent that sent it, if one did.
    pub agent: Option<String>,
    /// Its size, at four bytes of its body to a token.
    pub tokens: u64,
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
        let reworded = (api == Api::Gemini).then(|| super::gemini_request::as_messages(path, &body));
        let typed = Body::deserialize(reworded.as_ref().unwrap_or(&body))?;
        let messages = typed.messages();
        let codex_child = headers.get("thread-id").filter(|_| headers.contains_key("x-codex-parent-thread-id"));
        Ok(Self {
            api,
            path: path.to_owned(),
            purpose: purpose(path, &typed, &body, &messages),
            agent: headers.get("x-claude-code-agent-id").or(codex_child).cloned().or_else(|| directs_agent(&messages)),
            tokens: bytes.len().div_ceil(BYTES_PER_TOKEN) as u64,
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
    if path.ends_with("/count_tokens") || path.ends_with(":countTokens") {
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

fn directs_agent(messages: &[Message]) -> Option<String> {
    let first = messages.iter().find(|message| message.role == Role::User)?;
    let rest = first.text.lines().find_map(|line| line.strip_prefix(DIRECT_SUB_AGENT))?;
    Some(rest.split_once('.')?.0.to_owned())
}

pub(super) fn is_directs_summary(messages: &[Message]) -> bool {
    let last_line = messages.last().filter(|last| last.role == Role::User).and_then(|last| last.text.lines().last());
    last_line.is_some_and(|line| line.starts_with(DIRECT_COMPACTION_PROMPT))
}

/// Where a [`Message`] comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The system prompt, or a system or developer message.
    System,
    /// The user, or the engine in the user's place.
    User,
    /// The model's earlier text.
    Assistant,
    /// The model's earlier reasoning.
    Reasoning,
    /// The model's earlier tool call: its name, a space, and its input.
    ToolCall,
    /// What a tool returned.
    ToolResult,
}

/// A run of text in a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// Where it comes from.
    pub role: Role,
    /// Its text parts, joined by newlines.
    pub text: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Body {
    model: String,
    max_tokens: Option<u64>,
    system: Option<Content>,
    instructions: Option<Content>,
    #[serde(alias = "input")]
    messages: Option<History>,
    tools: Option<Vec<Item>>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum History {
    Prompt(String),
    Items(Vec<Item>),
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Items(Vec<Item>),
    Other(Value),
}

/// A message, a part of one, an item of the Responses API, or a tool on offer.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Item {
    #[serde(rename = "type")]
    kind: String,
    role: Option<String>,
    #[serde(alias = "thinking")]
    text: Option<String>,
    #[serde(alias = "output")]
    content: Option<Content>,
    summary: Option<Content>,
    reasoning_content: Option<String>,
    name: Option<String>,
    #[serde(alias = "arguments")]
    input: Option<Value>,
    tool_calls: Option<Vec<Item>>,
    function: Option<Box<Item>>,
    tools: Option<Vec<Item>>,
}

/// A tool that a request offers.
#[derive(Debug, Clone)]
pub(super) struct OfferedTool {
    pub namespace: Option<String>,
    pub name: String,
    /// Whether it takes plain text in place of JSON arguments.
    pub freeform: bool,
}

impl Body {
    fn messages(&self) -> Vec<Message> {
        let mut messages = Vec::new();
        for content in [&self.instructions, &self.system].into_iter().flatten() {
            messages.append(&mut content.messages(Role::System));
        }
        match &self.messages {
            Some(History::Prompt(text)) => messages.push(Message { role: Role::User, text: text.clone() }),
            Some(History::Items(items)) => messages.extend(items.iter().flat_map(|item| item.messages(Role::User))),
            None => {}
        }
        messages
    }

    fn tools(&self) -> Vec<OfferedTool> {
        // Codex's newer models get their tools as an item of the history.
        let items = match &self.messages {
            Some(History::Items(items)) => items.as_slice(),
            _ => &[],
        };
        let lists = self.tools.iter().chain(items.iter().filter_map(|item| item.tools.as_ref()));
        lists.flatten().flat_map(|tool| tool.offered(None)).collect()
    }
}

impl Content {
    /// Adjacent text parts become one message.
    fn messages(&self, role: Role) -> Vec<Message> {
        let items = match self {
            Self::Text(text) => return vec![Message { role, text: text.clone() }],
            Self::Other(value) => return vec![Message { role, text: value.to_string() }],
            Self::Items(items) => items,
        };
        let mut messages: Vec<Message> = Vec::new();
        for part in items.iter().flat_map(|item| item.messages(role)) {
            match messages.last_mut() {
                Some(last) if last.role == role && part.role == role => last.text.extend(["\n", &part.text]),
                _ => messages.push(part),
            }
        }
        messages
    }
}

impl Item {
    fn role(&self) -> Option<Role> {
        match self.role.as_deref().unwrap_or(&self.kind) {
            "system" | "developer" => Some(Role::System),
            "user" => Some(Role::User),
            "assistant" => Some(Role::Assistant),
            "thinking" | "reasoning" => Some(Role::Reasoning),
            "tool" | "tool_result" | "function_call_output" | "custom_tool_call_output" => Some(Role::ToolResult),
            _ => None,
        }
    }

    fn messages(&self, outer: Role) -> Vec<Message> {
        let role = self.role().unwrap_or(outer);
        let mut messages = Vec::new();
        messages.extend(self.reasoning_content.clone().map(|text| Message { role: Role::Reasoning, text }));
        messages.extend(self.text.clone().map(|text| Message { role, text }));
        messages.extend([&self.summary, &self.content].into_iter().flatten().flat_map(|parts| parts.messages(role)));
        if let (Some(name), Some(input)) = (&self.name, &self.input) {
            let input = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
            messages.push(Message { role: Role::ToolCall, text: format!("{name} {input}") });
        }
        let calls = self.tool_calls.iter().flatten().filter_map(|call| call.function.as_deref());
        messages.extend(calls.flat_map(|call| call.messages(role)));
        messages
    }

    fn offered(&self, namespace: Option<&str>) -> Vec<OfferedTool> {
        if let Some(tools) = &self.tools {
            return tools.iter().flat_map(|tool| tool.offered(self.name.as_deref())).collect();
        }
        if let Some(function) = &self.function {
            return function.offered(namespace);
        }
        // A provider's built-in tool has only a type.
        let name = self.name.as_ref().unwrap_or(&self.kind).clone();
        vec![OfferedTool { namespace: namespace.map(str::to_owned), name, freeform: self.kind == "custom" }]
    }
}
