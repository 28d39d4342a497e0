//! The `plan` tool.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::action::{Action, Context, Failure, Output, arguments};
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

#[async_trait]
impl Action for SetPlan {
    fn has_tool_events(&self) -> bool {
        false
    }

    async fn run(self: Box<Self>, context: &Context<'_>) -> Result<Output, Failure> {
        if self.steps.iter().any(|step| step.status == PlanStatus::Unknown) {
            return Err("Each `status` must be pending, in_progress or completed.".to_owned().into());
        }
        context.io.emit(AgentEvent::PlanUpdated(Plan::new(self.steps))).await;
        Ok("The plan is updated.".to_owned().into())
    }
}
