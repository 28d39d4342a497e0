//! What each tool implements, and what a call can reach.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::scratch::Scratch;
use super::workspace::Workspace;
use crate::Environment;
use crate::engine::TurnIo;
pub(super) use crate::engine::host_tools::CallFailure as Failure;
use crate::event::{Access, ApprovalRequested, Change, ToolStarted};
use crate::tool::{Image, ToolSpec};

/// One call of a tool: its parsed arguments, and what to do with them.
#[async_trait]
pub(super) trait Action: Send + Sync {
    /// Adds what a person needs to see: the command or the paths.
    fn describe(&self, started: ToolStarted, _: &Workspace) -> ToolStarted {
        started
    }

    /// False for a call that reports itself with an event of its own.
    fn has_tool_events(&self) -> bool {
        true
    }

    async fn run(self: Box<Self>, context: &Context<'_>) -> Result<Output, Failure>;
}

pub(super) type Parser = Box<dyn Fn(Value) -> serde_json::Result<Box<dyn Action>> + Send + Sync>;

/// A tool whose arguments deserialize into `A`.
pub(super) fn tool<A: Action + DeserializeOwned + 'static>(spec: ToolSpec) -> (ToolSpec, Parser) {
    (spec, Box::new(|input| Ok(Box::new(serde_json::from_value::<A>(input)?))))
}

pub(super) fn arguments(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required })
}

/// What a call that ran gives back.
#[derive(Default)]
pub(super) struct Output {
    pub text: String,
    /// Last lines for the model alone.
    pub remarks: Vec<String>,
    pub images: Vec<Image>,
    pub failed: bool,
    pub truncated: bool,
    pub exit_code: Option<i32>,
    pub changes: Vec<Change>,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// What a running call can reach.
pub(super) struct Context<'a> {
    pub workspace: &'a Workspace,
    pub environment: &'a Environment,
    pub scratch: &'a Scratch,
    pub started: &'a ToolStarted,
    pub io: &'a TurnIo,
}

impl Context<'_> {
    /// Gets permission for something that the `workspace` level does not allow unasked.
    pub(super) async fn approve(&self, reason: &str, changes: &[Change]) -> Result<(), Failure> {
        let access = self.workspace.access;
        if access == Access::Full {
            return Ok(());
        }
        let reason = if access == Access::ReadOnly { "the session is read-only" } else { reason };
        let (asked, changes) = (ApprovalRequested::new(self.started), changes.to_vec());
        let answer = self.io.ask(ApprovalRequested { reason: Some(reason.to_owned()), changes, ..asked }).await.await;
        if answer.is_allowed() && access != Access::ReadOnly {
            return Ok(());
        }
        let why = answer.message.unwrap_or_else(|| format!("It needed approval because {reason}."));
        Err(Failure::Denied(format!("The call was denied and did not run. {why}")))
    }
}

/// Runs file work off the async threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, Failure> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(|cause| format!("The tool broke down: {cause}"))??)
}
