//! The `agent` tool.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::workspace::{Context, Output, arguments};
use crate::Error;
use crate::engine::TurnIo;
use crate::engine::host_tools::CallFailure;
use crate::event::{StopReason, ToolKind};
use crate::tool::ToolSpec;

pub(super) fn spec() -> ToolSpec {
    let description = "Give a large task to a sub-agent and get its report. It sees nothing of this conversation.";
    let properties = json!({ "prompt": { "type": "string" } });
    ToolSpec::new("agent", description, arguments(properties, &["prompt"])).kind(ToolKind::Agent)
}

/// The loop, as the tool sees it.
#[async_trait]
pub(crate) trait SubAgents: Sync {
    /// Runs a new agent on `task`. Gives why it stopped, and its last words.
    async fn run(&self, task: &str, io: TurnIo) -> Result<(StopReason, String), Error>;
}

#[derive(Deserialize)]
pub(super) struct Delegate {
    pub prompt: String,
}

impl Delegate {
    pub(super) async fn run(self, context: &Context<'_>, sub_agents: &dyn SubAgents) -> Result<Output, CallFailure> {
        if self.prompt.trim().is_empty() {
            return Err("`prompt` must say what the task is.".to_owned().into());
        }
        let ended = sub_agents.run(&self.prompt, context.io.sub_agent(&context.started.id)).await;
        let (stop, text) = ended.map_err(|error| format!("The sub-agent failed: {error}"))?;
        let why = match stop {
            StopReason::EndTurn => return Ok(text.into()),
            StopReason::MaxSteps => "the turn reached its limit of steps",
            StopReason::MaxTokens => "it reached its output limit",
            _ => "it declined",
        };
        Err(format!("The sub-agent did not finish, since {why}.\n{text}").into())
    }
}
