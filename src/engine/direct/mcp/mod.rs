//! MCP servers, whose tools join the host's.

mod server;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine as _;
use rmcp::model::{CallToolRequestParams, ContentBlock};
use serde_json::Value;

use self::server::Server;
use crate::base::error::Logged;
use crate::base::redact::Redactor;
use crate::base::text;
use crate::engine::{McpServer, Setup};
use crate::event::Notice;
use crate::tool::{Image, Tool, ToolContext, ToolResult, ToolSpec};
use crate::{Environment, Error, ErrorKind};

/// The providers refuse a longer tool name.
const MAX_NAME_CHARS: usize = 64;
/// Every request carries a server's instructions.
const MAX_INSTRUCTION_CHARS: usize = 4_000;

/// What the servers bring to a conversation. Each server ends with the last of its tools.
#[derive(Default)]
pub(super) struct Offer {
    pub tools: Vec<Arc<dyn Tool>>,
    /// Sections for the system prompt.
    pub instructions: Vec<String>,
    pub notices: Vec<Notice>,
}

struct McpTool {
    spec: ToolSpec,
    own_name: String,
    server: Arc<Server>,
    /// Knows the credentials that variables brought in, which the session has not seen.
    redactor: Arc<Redactor>,
}

/// Starts the servers together. One that fails is a warning, as it is on the CLIs.
pub(super) async fn connect(servers: &BTreeMap<String, McpServer>, setup: &Setup, environment: &Environment) -> Offer {
    let starts = servers.iter().map(|(name, settings)| start(name, settings, setup, environment));
    let mut all = Offer::default();
    for offer in futures::future::join_all(starts).await {
        all.tools.extend(offer.tools);
        all.instructions.extend(offer.instructions);
        all.notices.extend(offer.notices);
    }
    all
}

async fn start(name: &str, written: &McpServer, setup: &Setup, environment: &Environment) -> Offer {
    let (settings, unset) = variables::expand(written, environment);
    let warning = |variable| {
        let message =
            format!("The MCP server {name} uses ${{{variable}}}, which is not set. Set it, or give a default.");
        Notice::warning("mcp_variable_unset", message)
    };
    let mut offer = Offer { notices: unset.into_iter().map(warning).collect(), ..Offer::default() };
    let known = written.secrets();
    let redactor = Arc::new(Redactor::default().knowing(settings.secrets().iter().filter(|it| !known.contains(it))));
    let server = Arc::new(Server::new(settings, setup.cwd.clone(), setup.bounds.without_keys(environment)));
    let (mut listed, instructions) = match server.introduce().await {
        Ok(introduction) => introduction,
        Err(mut why) => {
            redactor.text(&mut why);
            let fix = if written.url.is_some() { "its `url` and `headers`" } else { "that its command runs by itself" };
            let message = format!("The MCP server {name} is left out: {why}. Check {fix}.");
            offer.notices.push(Notice::warning("mcp_server_failed", message));
            return offer;
        }
    };
    if let Some(text) = instructions.as_deref().map(str::trim).filter(|text| !text.is_empty()) {
        let text = text::cut_middle(text, MAX_INSTRUCTION_CHARS).unwrap_or_else(|| text.to_owned());
        offer.instructions.push(format!("# What the MCP server {name} says of its tools\n\n{text}"));
    }
    // The same order on every start, so that the provider's cache holds.
    listed.sort_by(|a, b| a.name.cmp(&b.name));
    listed.dedup_by(|a, b| a.name == b.name);
    for tool in listed {
        let schema = Value::Object((*tool.input_schema).clone());
        let spec = ToolSpec::new(offered_name(name, &tool.name), tool.description.unwrap_or_default(), schema);
        let only_reads = tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true);
        let spec = if only_reads { spec.read_only() } else { spec.needs_approval() };
        let (server, redactor) = (server.clone(), redactor.clone());
        offer.tools.push(Arc::new(McpTool { spec, own_name: tool.name.into_owned(), server, redactor }));
    }
    offer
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
        let failed = |problem: String| self.redactor.error(Error::new(ErrorKind::Other, problem));
        let mut request = CallToolRequestParams::new(self.own_name.clone());
        request.arguments = input.as_object().cloned();
        let answer = self.server.call(request).await.map_err(|why| failed(format!("The MCP server failed: {why}.")))?;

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
        let mut text = texts.join("\n");
        self.redactor.text(&mut text);
        if answer.is_error == Some(true) { Err(failed(text)) } else { Ok(ToolResult { images, ..text.into() }) }
    }
}
