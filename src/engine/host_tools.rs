//! Calling the host's tools, the same way on every engine.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;

use super::{Setup, TurnIo};
use crate::event::{Access, ApprovalRequested, ToolCompleted, ToolStarted, ToolStatus};
use crate::tool::{Tool, ToolContext, ToolResult, ToolSpec};
use crate::workspace::LEAVES_SANDBOX;

/// The tool with which an agent whose commands kinet confines asks to run one outside the sandbox.
pub(super) const LEAVE_SANDBOX: &str = "run_outside_sandbox";

/// What the model is told of a call that a stop has overtaken.
pub(super) const STOPPING: &str = "The turn is stopping.";

/// A host tool, bound to a session.
#[derive(Debug, Clone)]
pub struct HostTool {
    /// What to tell the model of it.
    pub spec: ToolSpec,
    tool: Arc<dyn Tool>,
    context: ToolContext,
}

/// Why a call gave no result, in words for the model.
pub(crate) struct CallFailure {
    pub status: ToolStatus,
    pub message: String,
}

impl CallFailure {
    pub(crate) fn denied(why: &str) -> Self {
        Self { status: ToolStatus::Denied, message: format!("The call was denied and did not run. {why}") }
    }
}

impl From<String> for CallFailure {
    fn from(message: String) -> Self {
        Self { status: ToolStatus::Failed, message }
    }
}

impl HostTool {
    /// Each of the tools in `setup`.
    pub fn all(setup: &Setup) -> Vec<Self> {
        let context = ToolContext { cwd: setup.cwd.clone(), access: setup.access, ..ToolContext::default() };
        let bind = |tool: &Arc<dyn Tool>| Self { spec: tool.spec(), tool: tool.clone(), context: context.clone() };
        setup.tools.iter().map(bind).collect()
    }

    /// The one called `name`.
    pub fn find<'a>(tools: &'a [Self], name: &str) -> Option<&'a Self> {
        tools.iter().find(|tool| tool.spec.name == name)
    }

    /// The start of a call, under the tool's own name whatever a CLI calls it.
    pub(crate) fn started(&self, id: String, input: Value) -> ToolStarted {
        let line = input.get("line").and_then(Value::as_str).filter(|_| self.spec.name == LEAVE_SANDBOX);
        let call =
            line.into_iter().fold(ToolStarted::new(id, &self.spec.name, self.spec.kind), ToolStarted::with_command);
        ToolStarted { input, ..call }
    }

    /// Runs a call that a CLI asked for, and reports its end, of which the CLI would tell less. The runner keeps the
    /// first start and the first end of a call. The error is in words for the model.
    pub(crate) async fn call_and_report(self, id: String, input: Value, io: TurnIo) -> Result<ToolResult, String> {
        let started = self.started(id, input);
        io.emit(started.clone()).await;
        let (status, result) = match self.call(&started, &io).await {
            Ok(result) => (ToolStatus::Ok, result),
            Err(CallFailure { status, message }) => (status, message.into()),
        };
        let (output, changes) = (Some(result.text.clone()), result.changes.clone());
        io.emit(ToolCompleted { output, changes, ..ToolCompleted::new(started.id, status) }).await;
        if status == ToolStatus::Ok { Ok(result) } else { Err(result.text) }
    }

    /// Runs the call that `started` announced, after approval if it needs any.
    pub(crate) async fn call(&self, started: &ToolStarted, io: &TurnIo) -> Result<ToolResult, CallFailure> {
        let needs_approval = match self.context.access {
            Access::ReadOnly => !self.spec.read_only || self.spec.needs_approval,
            Access::Workspace => self.spec.needs_approval,
            Access::Full => false,
        };
        if needs_approval {
            let reason = started.command.as_ref().map(|_| LEAVES_SANDBOX.to_owned());
            let answer = io.ask(ApprovalRequested { reason, ..ApprovalRequested::new(started) }).await.await;
            if !answer.is_allowed() {
                return Err(CallFailure::denied(&answer.message.unwrap_or_default()));
            }
        }
        let context = ToolContext { call_id: started.id.clone(), ..self.context.clone() };
        match AssertUnwindSafe(self.tool.call(started.input.clone(), &context)).catch_unwind().await {
            Ok(result) => Ok(result.map_err(|error| error.message)?),
            Err(_) => Err(format!("The tool {} panicked, which is a bug in it.", self.spec.name).into()),
        }
    }
}
