//! MCP servers over stdio, whose tools join the host's.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine as _;
use rmcp::model::{CallToolRequestParams, ContentBlock};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::Value;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::base::error::Logged;
use crate::base::text;
use crate::engine::McpServer;
use crate::event::Notice;
use crate::process::Tree;
use crate::tool::{Image, Tool, ToolContext, ToolResult, ToolSpec};
use crate::{Environment, Error, ErrorKind};

const START_TIME: Duration = Duration::from_secs(30);
const CALL_TIME: Duration = Duration::from_secs(600);
/// Both APIs refuse a longer tool name.
const MAX_NAME_CHARS: usize = 64;

/// A running server. It ends with the last of its tools.
struct Connection {
    client: RunningService<RoleClient, ()>,
    _tree: Tree,
    _child: Child,
}

struct McpTool {
    spec: ToolSpec,
    own_name: String,
    connection: Arc<Connection>,
}

/// Starts the servers together. One that fails is a warning, as it is on the CLIs.
pub(super) async fn connect(
    servers: &BTreeMap<String, McpServer>,
    cwd: &Path,
    environment: &Environment,
) -> (Vec<Arc<dyn Tool>>, Vec<Notice>) {
    let starts = servers.iter().map(|(name, server)| timeout(START_TIME, start(name, server, cwd, environment)));
    let (mut tools, mut notices) = (Vec::new(), Vec::new());
    for (name, started) in servers.keys().zip(futures::future::join_all(starts).await) {
        match started.unwrap_or_else(|_| Err(format!("it did not answer in {} s", START_TIME.as_secs()))) {
            Ok(more) => tools.extend(more),
            Err(why) => {
                let message =
                    format!("The MCP server {name} is left out: {why}. Check that its command runs by itself.");
                notices.push(Notice::warning("mcp_server_failed", message));
            }
        }
    }
    (tools, notices)
}

async fn start(
    name: &str,
    server: &McpServer,
    cwd: &Path,
    environment: &Environment,
) -> Result<Vec<Arc<dyn Tool>>, String> {
    let program = server.command.as_ref().ok_or("Direct connects over stdio only")?;
    let mut command = Command::new(program);
    command.args(&server.args).current_dir(cwd).env_clear().envs(environment.iter()).envs(&server.env);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut child, tree) =
        Tree::spawn(&mut command, &[], &[]).map_err(|cause| format!("{program} cannot start ({cause})"))?;
    let pipes = child.stdout.take().zip(child.stdin.take()).ok_or("it has no pipes")?;
    let client = ().serve(pipes).await.map_err(|cause| cause.to_string())?;
    let mut listed = client.list_all_tools().await.map_err(|cause| cause.to_string())?;
    // The same order on every start, so that the provider's cache holds.
    listed.sort_by(|a, b| a.name.cmp(&b.name));
    listed.dedup_by(|a, b| a.name == b.name);
    let connection = Arc::new(Connection { client, _tree: tree, _child: child });
    let adopt = |tool: rmcp::model::Tool| -> Arc<dyn Tool> {
        let schema = Value::Object((*tool.input_schema).clone());
        let spec = ToolSpec::new(offered_name(name, &tool.name), tool.description.unwrap_or_default(), schema);
        let only_reads = tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true);
        let spec = if only_reads { spec.read_only() } else { spec.needs_approval() };
        Arc::new(McpTool { spec, own_name: tool.name.into_owned(), connection: connection.clone() })
    };
    Ok(listed.into_iter().map(adopt).collect())
}

/// `mcp__SERVER__TOOL`. A name that has to be altered gets a hash, so that two cannot become one.
fn offered_name(server: &str, tool: &str) -> String {
    let name = format!("mcp__{server}__{tool}");
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if plain == name && name.len() <= MAX_NAME_CHARS {
        return name;
    }
    format!("{}_{}", text::head(&plain, MAX_NAME_CHARS - 9), text::head(&text::fingerprint(&name), 8))
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    async fn call(&self, input: Value, _: &ToolContext) -> Result<ToolResult, Error> {
        let failed = |problem: String| Error::new(ErrorKind::Other, problem);
        let mut request = CallToolRequestParams::new(self.own_name.clone());
        request.arguments = input.as_object().cloned();
        let answer = timeout(CALL_TIME, self.connection.client.call_tool(request)).await;
        let answer =
            answer.map_err(|_| failed(format!("The MCP server did not answer in {} s.", CALL_TIME.as_secs())))?;
        let answer = answer.map_err(|cause| failed(format!("The MCP server failed: {cause}")).caused_by(cause))?;

        let (mut texts, mut images) = (Vec::new(), Vec::new());
        for block in answer.content {
            match block {
                ContentBlock::Text(block) => texts.push(block.text),
                ContentBlock::Image(block) => {
                    let bytes = base64::engine::general_purpose::STANDARD.decode(block.data).unwrap_or_default();
                    match Image::from_bytes("the result", &bytes) {
                        Ok(image) => images.push(image),
                        Err(error) => texts.push(format!("[{error}]")),
                    }
                }
                ContentBlock::Audio(_) => texts.push("[audio, left out]".to_owned()),
                other => texts.extend(serde_json::to_string(&other).or_log("write an MCP result")),
            }
        }
        texts.extend(answer.structured_content.filter(|_| texts.is_empty()).map(|content| content.to_string()));
        match answer.is_error {
            Some(true) => Err(failed(texts.join("\n"))),
            _ => Ok(ToolResult { images, ..texts.join("\n").into() }),
        }
    }
}
