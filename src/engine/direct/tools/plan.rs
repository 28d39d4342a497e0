//! The `plan` tool.

use serde::Deserialize;
use serde_json::json;

use super::workspace::{Context, Output, arguments};
use crate::engine::host_tools::CallFailure;
use crate::event::{AgentEvent, Plan, PlanStatus, PlanStep};
use crate::tool::ToolSpec;

pub(super) fn spec() -> ToolSpec {
    let status = json!({ "type": "string", "enum": ["pending", "in_progress", "completed"] });
    let step = arguments(json!({ "text": { "type": "string" }, "status": status }), &["text", "status"]);
    let description = "Show the user your plan for a task of several steps. Send all the steps each time one changes.";
    ToolSpec::new("plan", description, arguments(json!({ "steps": { "type": "array", "items": step } }), &["steps"]))
}

#[derive(Deserialize)]
pub(super) struct SetPlan {
    steps: Vec<PlanStep>,
}

impl SetPlan {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        if self.steps.iter().any(|step| step.status == PlanStatus::Unknown) {
            return Err("Each `status` must be pending, in_progress or completed.".to_owned().into());
        }
        context.io.emit(AgentEvent::PlanUpdated(Plan::new(self.steps))).await;
        Ok("The plan is updated.".to_owned().into())
    }
}
