//! What the server asks of kinet.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Origin;
use crate::engine::form::Form;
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
    /// What a command would get beyond its sandbox, in words.
    pub grants: Vec<String>,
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
    additional_permissions: Option<Map<String, Value>>,
    network_approval_context: Option<Host>,
    grant_root: Option<String>,
}

#[derive(Deserialize)]
struct Host {
    host: String,
}

#[derive(Deserialize)]
struct PathGrants {
    entries: Vec<PathGrant>,
}

#[derive(Deserialize)]
struct PathGrant {
    access: String,
    path: Value,
}

/// One part of a request for more permissions. One of an unknown shape is shown as it came, so that none is left out.
fn grants((kind, wanted): (String, Value)) -> Vec<String> {
    let words = |PathGrant { access, path }| {
        format!("{access} {}", path.get("path").and_then(Value::as_str).map_or_else(|| path.to_string(), str::to_owned))
    };
    match (kind.as_str(), PathGrants::deserialize(&wanted)) {
        _ if wanted.is_null() => Vec::new(),
        ("network", _) if wanted == serde_json::json!({ "enabled": true }) => vec!["use the network".to_owned()],
        ("fileSystem", Ok(paths)) => paths.entries.into_iter().map(words).collect(),
        _ => vec![format!("{kind} {wanted}")],
    }
}

impl ServerRequest {
    pub(super) fn parse(method: &str, json: &Payload) -> Option<Self> {
        let params: Params = json.parse().ok()?;
        let wanted = params.permissions.as_ref().and_then(Value::as_object).cloned();
        let mut grants: Vec<_> =
            params.additional_permissions.or(wanted).into_iter().flatten().flat_map(grants).collect();
        grants.extend(params.network_approval_context.map(|Host { host }| format!("connect to {host}")));
        grants.extend(params.grant_root.map(|root| format!("write {root}")));
        let subject = match method {
            "item/commandExecution/requestApproval" => Subject::Command(params.command),
            "item/fileChange/requestApproval" => Subject::FileChange,
            "item/permissions/requestApproval" => Subject::Permissions(params.permissions?),
            "item/tool/requestUserInput" => Subject::Questions(params.questions?),
            "mcpServer/elicitation/request" => Subject::Elicitation(json.parse().ok()?),
            _ => return None,
        };
        let origin = Origin { thread_id: params.thread_id, turn_id: params.turn_id };
        Some(Self { origin, item_id: params.item_id, reason: params.reason, grants, subject })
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
