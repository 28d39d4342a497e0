//! What an AG-UI client sends.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::Prompt;
use crate::event::{Answer, Decision};
use crate::request::{CallerTool, Reply, ToolReply};
use crate::serve::http::failure::Failure;
use crate::tool::{Image, ToolSpec};

/// AG-UI's `RunAgentInput`. The session holds the history, so only the messages at the end are read.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "AgUiRunInput")]
pub(in crate::serve::http) struct RunInput {
    pub thread_id: String,
    pub run_id: String,
    #[schemars(with = "Vec<Value>")]
    messages: Vec<Message>,
    #[serde(default)]
    #[schemars(with = "Vec<Value>")]
    tools: Vec<ClientTool>,
    #[serde(default)]
    #[schemars(with = "Vec<Value>")]
    context: Vec<Context>,
    #[schemars(with = "Option<Vec<Value>>")]
    pub(super) resume: Option<Vec<Resume>>,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message {
    User {
        content: Content,
    },
    #[serde(rename_all = "camelCase")]
    Tool {
        tool_call_id: String,
        content: Value,
        error: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part {
    Text {
        text: String,
    },
    Image {
        source: Source,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source {
    Data {
        value: String,
    },
    #[serde(other)]
    Other,
}

/// It is `Serialize` only so that the schema can show the default.
#[derive(Deserialize, serde::Serialize)]
struct Context {
    description: String,
    value: String,
}

#[derive(Deserialize, serde::Serialize)]
struct ClientTool {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Option<serde_json::Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resume {
    interrupt_id: String,
    status: Status,
    payload: Option<Payload>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Status {
    Resolved,
    Cancelled,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "{\"approved\": true or false}, or an answer with a `decision`")]
enum Payload {
    Answer(Answer),
    Approval { approved: bool },
}

impl RunInput {
    /// The client's tools. They run in the client, where the session's access level has nothing to guard.
    pub(super) fn tools(&self) -> Vec<CallerTool> {
        let offer = |tool: &ClientTool| {
            let mut schema = tool.parameters.clone().unwrap_or_default();
            schema.entry("type").or_insert("object".into());
            ToolSpec::new(&tool.name, &tool.description, schema.into()).read_only().into()
        };
        self.tools.iter().map(offer).collect()
    }

    /// The results of tools that stand at the end of the messages.
    pub(super) fn tool_results(&self) -> Vec<ToolReply> {
        let reply = |message: &Message| {
            let Message::Tool { tool_call_id, content, error } = message else { return None };
            let output = error.clone().map_or_else(|| content.clone(), Value::String);
            Some(ToolReply { id: tool_call_id.clone(), output, failed: error.is_some() })
        };
        self.messages.iter().rev().map_while(reply).collect()
    }

    /// The user's last messages, after the run's context.
    pub(super) fn prompt(&self) -> Result<Prompt, Failure> {
        let start = self.messages.iter().rposition(|it| !matches!(it, Message::User { .. })).map_or(0, |at| at + 1);
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        for message in &self.messages[start..] {
            let parts = match message {
                Message::User { content: Content::Parts(parts) } => parts.as_slice(),
                Message::User { content: Content::Text(text) } => &[Part::Text { text: text.clone() }],
                _ => &[],
            };
            for part in parts {
                match part {
                    Part::Text { text } => texts.push(text.clone()),
                    Part::Image { source: Source::Data { value } } => images.push(Image::from_base64("image", value)?),
                    _ => return Err(Failure::invalid("a message can hold only text, and images given as data")),
                }
            }
        }
        if texts.iter().all(|text| text.trim().is_empty()) {
            let message = "a run needs a user's message with text at the end of `messages`, or an entry in `resume`";
            return Err(Failure::invalid(message));
        }
        let context = self.context.iter().map(|entry| format!("{}:\n{}", entry.description, entry.value));
        Ok(images.into_iter().fold(Prompt::new(context.chain(texts).collect::<Vec<_>>().join("\n\n")), Prompt::image))
    }
}

/// An interrupt's id says where in the log its run stopped, so the server need not remember.
pub(super) fn interrupt_id(seq: u64, approval: &str) -> String {
    format!("{seq}:{approval}")
}

impl Resume {
    /// The `seq` of the approval, and the reply to it. Nothing but a clear yes allows.
    pub(super) fn read(&self) -> Result<(u64, Reply), &'static str> {
        let parts = self.interrupt_id.split_once(':').and_then(|(seq, id)| Some((seq.parse().ok()?, id)));
        let (seq, approval) = parts.ok_or("that interruptId is not one of this server's")?;
        let answer = match &self.payload {
            _ if self.status == Status::Cancelled => Decision::Deny.into(),
            Some(Payload::Answer(answer)) if answer.decision != Decision::Unknown => answer.clone(),
            Some(Payload::Approval { approved: true }) => Decision::Allow.into(),
            Some(Payload::Approval { approved: false }) => Decision::Deny.into(),
            _ => return Err("a resolved interrupt needs a payload: {\"approved\": true}, or a `decision`"),
        };
        Ok((seq, Reply { id: approval.to_owned(), answer }))
    }
}
