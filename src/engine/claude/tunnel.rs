//! The host's tools, served to Claude Code as an MCP server whose messages travel inside the control protocol.

use serde::Serialize;

use crate::engine::kit::HostTool;
use crate::engine::tool_server::frames::{Reply, greeting, listing};

const PREFIX: &str = "mcp__host__";

/// The answers to the CLI's first questions, sent ahead to save it the round trips. A CLI that wants another version of
/// MCP asks as usual.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Handshake {
    initialize_result: Reply,
    tools_list_result: Reply,
}

/// What the CLI calls a host tool.
pub(super) fn full_name(name: &str) -> String {
    format!("{PREFIX}{name}")
}

pub(super) fn find<'a>(tools: &'a [HostTool], full_name: &str) -> Option<&'a HostTool> {
    HostTool::find(tools, full_name.strip_prefix(PREFIX)?)
}

pub(super) fn handshake(tools: &[HostTool]) -> Option<Handshake> {
    (!tools.is_empty())
        .then(|| Handshake { initialize_result: greeting(None, String::new()), tools_list_result: listing(tools) })
}
