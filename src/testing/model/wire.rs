//! Request bodies. The three APIs use different fields for the same things, so one lenient set of types reads them all.

use serde::Deserialize;
use serde_json::Value;

/// Where a [`Message`] comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Where it comes from.
    pub role: Role,
    /// Its text parts, joined by newlines.
    pub text: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Body {
    pub model: String,
    pub stream: Option<bool>,
    pub stream_options: Option<StreamOptions>,
    pub max_tokens: Option<u64>,
    system: Option<Content>,
    instructions: Option<Content>,
    #[serde(alias = "input")]
    messages: Option<History>,
    tools: Option<Vec<Tool>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct StreamOptions {
    pub include_usage: bool,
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

/// A message, a part of one, or an item of the Responses API.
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
    tools: Option<Vec<Tool>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Tool {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
    function: Option<Box<Tool>>,
    tools: Option<Vec<Tool>>,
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
    pub fn messages(&self) -> Vec<Message> {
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

    pub fn tools(&self) -> Vec<OfferedTool> {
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
}

impl Tool {
    fn offered(&self, namespace: Option<&str>) -> Vec<OfferedTool> {
        if let Some(tools) = &self.tools {
            return tools.iter().flat_map(|tool| tool.offered(self.name.as_deref())).collect();
        }
        if let Some(function) = &self.function {
            return function.offered(namespace);
        }
        // A provider's built-in tool has only a type.
        let name = self.name.clone().or_else(|| self.kind.clone()).unwrap_or_default();
        let freeform = self.kind.as_deref() == Some("custom");
        vec![OfferedTool { namespace: namespace.map(str::to_owned), name, freeform }]
    }
}
