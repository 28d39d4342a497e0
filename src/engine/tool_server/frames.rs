//! The frames of an MCP server with the host's tools.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::kit::HostTool;
use crate::engine::kit::rpc::Empty;
use crate::tool::ToolResult;

pub(crate) const SERVER: &str = "host";
const MCP_VERSION: &str = "2025-11-25";

/// The parameters of any request from the CLI's MCP client.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Params {
    pub protocol_version: Option<String>,
    pub name: String,
    pub arguments: serde_json::Map<String, Value>,
    #[serde(rename = "_meta")]
    pub meta: Meta,
}

#[derive(Default, Deserialize)]
pub(crate) struct Meta {
    #[serde(rename = "claudecode/toolUseId")]
    pub tool_use_id: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub(crate) enum Reply {
    Greeting {
        protocol_version: String,
        capabilities: Offer,
        server_info: ServerInfo,
        #[serde(skip_serializing_if = "String::is_empty")]
        instructions: String,
    },
    Listing {
        tools: Vec<Listed>,
    },
    Called {
        content: Vec<Content>,
        is_error: bool,
    },
    Done {},
}

/// An object with a single field.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Offer {
    Tools(Empty),
    ReadOnlyHint(bool),
    /// Without it the model has to search for a tool before it can call it.
    #[serde(rename = "anthropic/alwaysLoad")]
    AlwaysLoad(bool),
}

#[derive(Serialize)]
pub(crate) struct ServerInfo {
    name: &'static str,
    version: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Listed {
    name: String,
    description: String,
    input_schema: Value,
    annotations: Offer,
    #[serde(rename = "_meta")]
    meta: Offer,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Content {
    Text { text: String },
    Image { data: String, mime_type: &'static str },
}

pub(crate) fn greeting(version: Option<String>, instructions: String) -> Reply {
    Reply::Greeting {
        protocol_version: version.unwrap_or_else(|| MCP_VERSION.to_owned()),
        capabilities: Offer::Tools(Empty {}),
        server_info: ServerInfo { name: SERVER, version: env!("CARGO_PKG_VERSION") },
        instructions,
    }
}

pub(crate) fn listing(tools: &[HostTool]) -> Reply {
    let listed = tools.iter().map(|tool| tool.spec.clone()).map(|spec| Listed {
        name: spec.name,
        description: spec.description,
        input_schema: spec.input_schema,
        annotations: Offer::ReadOnlyHint(spec.read_only),
        meta: Offer::AlwaysLoad(true),
    });
    Reply::Listing { tools: listed.collect() }
}

pub(crate) fn called(result: Result<ToolResult, String>) -> Reply {
    let is_error = result.is_err();
    let ToolResult { text, images, .. } = result.unwrap_or_else(ToolResult::from);
    let images = images.iter().map(|it| Content::Image { data: it.base64().to_owned(), mime_type: it.media_type() });
    Reply::Called { content: [Content::Text { text }].into_iter().chain(images).collect(), is_error }
}
