//! The control channel: what the CLI asks of kinet, and its answers to kinet's requests.

use serde::Deserialize;
use serde_json::Value;

use super::lenient::lenient;
use crate::engine::form::Form;

/// A tool call, as permission requests, hooks and lists of denials name it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ToolUse {
    pub tool_use_id: String,
    pub tool_name: String,
    pub tool_input: Value,
    pub agent_id: Option<String>,
    /// In the hook after a failure, the output of the call.
    pub error: Option<String>,
}

#[derive(Deserialize)]
pub struct ControlRequest {
    pub request_id: String,
    #[serde(default, deserialize_with = "lenient")]
    pub request: Request,
}

#[derive(Default, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum Request {
    CanUseTool(Permission),
    HookCallback {
        #[serde(default)]
        callback_id: String,
        input: ToolUse,
    },
    Elicitation(Elicitation),
    McpMessage {
        message: Value,
    },
    #[default]
    #[serde(other)]
    Unsupported,
}

/// An MCP server's question to the user: a form, or a page to visit.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Elicitation {
    pub mcp_server_name: String,
    pub message: String,
    pub url: Option<String>,
    pub requested_schema: Form,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Permission {
    pub tool_use_id: String,
    pub tool_name: String,
    pub input: Value,
    pub agent_id: Option<String>,
    pub blocked_path: Option<String>,
    pub decision_reason: Option<String>,
    pub decision_reason_type: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ControlResponse {
    pub request_id: String,
    pub error: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub response: Reply,
}

/// The fields that kinet uses from the answers to `initialize` and `get_usage`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub claude_code_version: Option<String>,
    #[serde(deserialize_with = "lenient")]
    pub models: Vec<OfferedModel>,
    #[serde(deserialize_with = "lenient")]
    pub account: Account,
    #[serde(deserialize_with = "lenient")]
    pub session: Option<SessionCost>,
}

#[derive(Deserialize)]
pub struct SessionCost {
    pub total_cost_usd: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfferedModel {
    pub value: String,
    pub display_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    token_source: Option<String>,
    api_key_source: Option<String>,
    api_provider: Option<String>,
    subscription_type: Option<String>,
}

impl Account {
    /// Where the credentials come from, as far as the CLI says.
    pub fn source(&self) -> Option<String> {
        let provider = self.api_provider.iter().filter(|provider| *provider != "firstParty");
        let sources = provider.chain(&self.api_key_source).chain(&self.token_source).chain(&self.subscription_type);
        sources.into_iter().find(|source| *source != "none").cloned()
    }

    pub fn is_subscription(&self) -> bool {
        self.subscription_type.is_some()
    }

    pub fn is_logged_out(&self) -> bool {
        self.token_source.is_some() && self.source().is_none()
    }
}
