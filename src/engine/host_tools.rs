//! Calling the host's tools, the same way on every engine.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;

use super::{Setup, TurnIo};
use crate::event::{Access, ApprovalRequested, ToolCompleted, ToolStarted, ToolStatus};
use crate::tool::{Tool, ToolContext, ToolResult, ToolSpec};

/// A host tool, bound to a session.
#[derive(Debug, Clone)]
pub struct HostTool {
    /// What to tell the model of it.
    pub spec: ToolSpec,
    tool: Arc<dyn Tool>,
    context: ToolContext,
}

/// Why a call gave no result, in words for the model.
pub(crate) enum CallFailure {
    Failed(String),
    Denied(String),
}

impl From<String> for CallFailure {
    fn from(message: String) -> Self {
        Self::Failed(message)
    }
}

impl HostTool {
    /// Each of the tools in `setup`.
    pub fn all(setup: &Setup) -> Vec<Self> {
        let context = ToolContext { cwd: setup.cwd.clone(), access: setup.access };
        setup
            .tools
            .iter()
            .map(|tool| Self { spec: tool.spec(), tool: tool.clone(), context: context.clone() })
            .collect()
    }

    /// The one called `name`.
    pub fn find<'a>(tools: &'a [Self], name: &str) -> Option<&'a Self> {
        tools.iter().find(|tool| tool.spec.name == name)
    }

    /// The start of a call, under the tool's own name whatever a CLI calls it.
    pub fn started(&self, id: String, input: Value) -> ToolStarted {
        ToolStarted { input, ..ToolStarted::new(id, &self.spec.name, self.spec.kind) }
    }

    /// Runs a call that a CLI asked for, and reports its end, of which the CLI would tell less. The runner keeps the
    /// first start and the first end of a call. The error is in words for the model.
    pub(crate) async fn call_and_report(self, id: String, input: Value, io: TurnIo) -> Result<ToolResult, String> {
        let started = self.started(id, input.clone());
        io.emit(started.clone()).await;
        let (status, result) = match self.call(input, &started, &io).await {
            Ok(result) => (ToolStatus::Ok, result),
            Err(CallFailure::Failed(message)) => (ToolStatus::Failed, message.into()),
            Err(CallFailure::Denied(message)) => (ToolStatus::Denied, message.into()),
        };
        let (output, changes) = (Some(result.text.clone()), result.changes.clone());
        io.emit(ToolCompleted { output, changes, ..ToolCompleted::new(started.id, status) }).await;
        if status == ToolStatus::Ok { Ok(result) } else { Err(result.text) }
    }

    /// Runs the call that `started` announced, after approval if it needs any.
    pub(crate) async fn call(
        &self,
        input: Value,
        started: &ToolStarted,
        io: &TurnIo,
    ) -> Result<ToolResult, CallFailure> {
        let needs_approval = match self.context.access {
            Access::ReadOnly => !self.spec.read_only || self.spec.needs_approval,
            Access::Workspace => self.spec.needs_approval,
            Access::Full => false,
        };
        if needs_approval {
            let answer = io.ask(ApprovalRequested::new(started)).await.await;
            if !answer.is_allowed() {
                let why = answer.message.unwrap_or_default();
                return Err(CallFailure::Denied(format!("The call was denied and did not run. {why}")));
            }
        }
        match AssertUnwindSafe(self.tool.call(input, &self.context)).catch_unwind().await {
            Ok(result) => Ok(result.map_err(|error| error.message)?),
            Err(_) => Err(format!("The tool {} panicked, which is a bug in it.", self.spec.name).into()),
        }
    }
}
