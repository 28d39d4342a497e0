//! What the server asks of kinet.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::Origin;
use crate::engine::kit::rpc::Payload;

/// A call of one of the host's tools.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub thread_id: String,
    pub call_id: String,
    pub tool: String,
    #[serde(default)]
    pub arguments: Value,
}

#[derive(Debug)]
pub struct ServerRequest {
    pub origin: Origin,
    pub item_id: Option<String>,
    pub reason: Option<String>,
    pub subject: Subject,
}

#[derive(Debug)]
pub enum Subject {
    Command(Option<String>),
    /// The diff came with the item.
    FileChange,
    /// A wider sandbox, described in the shape that grants it.
    Permissions(Value),
    Questions(Vec<UserQuestion>),
    Elicitation(Box<Elicitation>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    thread_id: Option<String>,
    turn_id: Option<String>,
    item_id: Option<String>,
    reason: Option<String>,
    command: Option<String>,
    permissions: Option<Value>,
    questions: Option<Vec<UserQuestion>>,
}

impl ServerRequest {
    pub(super) fn parse(method: &str, json: &Payload) -> Option<Self> {
        let params: Params = json.parse().ok()?;
        let subject = match method {
            "item/commandExecution/requestApproval" => Subject::Command(params.command),
            "item/fileChange/requestApproval" => Subject::FileChange,
            "item/permissions/requestApproval" => Subject::Permissions(params.permissions?),
            "item/tool/requestUserInput" => Subject::Questions(params.questions?),
            "mcpServer/elicitation/request" => Subject::Elicitation(json.parse().ok()?),
            _ => return None,
        };
        let origin = Origin { thread_id: params.thread_id, turn_id: params.turn_id };
        Some(Self { origin, item_id: params.item_id, reason: params.reason, subject })
    }
}

#[derive(Debug, Deserialize)]
pub struct UserQuestion {
    pub id: String,
    pub question: String,
    pub options: Option<Vec<Choice>>,
}

#[derive(Debug, Deserialize)]
pub struct Choice {
    pub label: String,
}

/// Leave to call an MCP tool, or a form from its server.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Elicitation {
    pub server_name: String,
    #[serde(alias = "description")]
    pub message: Option<String>,
    pub url: Option<String>,
    pub requested_schema: Option<Form>,
}

#[derive(Debug, Deserialize)]
pub struct Form {
    #[serde(default)]
    pub properties: BTreeMap<String, Field>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Field {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: Option<String>,
    pub description: Option<String>,
    #[serde(rename = "enum")]
    pub values: Vec<String>,
    #[serde(rename = "oneOf", alias = "anyOf")]
    pub titled_values: Vec<TitledValue>,
    pub items: Option<Box<Field>>,
}

#[derive(Debug, Deserialize)]
pub struct TitledValue {
    #[serde(rename = "const")]
    pub value: String,
}
