//! Tool calls, from whichever frame names one first to its result.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::engine::claude::plan::Tasks;
use crate::engine::claude::wire::{Block, BlockKind, MessageFrame, ToolUse};
use crate::engine::claude::{calls, tunnel};
use crate::engine::kit::{HostTool, Outbox};
use crate::event::{Change, ToolCompleted, ToolStarted, ToolStatus};

#[derive(Default)]
pub(in super::super) struct ToolCalls {
    pub tasks: Tasks,
    pub hosted: Vec<HostTool>,
    /// The tool call behind each sub-agent's own id.
    pub agents: HashMap<String, String>,
    /// Whether the CLI was told to stop, so that tools which fail from now on were cancelled.
    pub is_interrupted: bool,
    /// Whether any command has gone on in the background.
    pub has_background_command: bool,
    /// The id of the main agent's latest message with a result.
    pub last_result: String,
    cwd: PathBuf,
    in_turn: HashMap<String, Call>,
}

struct Call {
    /// Taken when the call ends. The entry stays, so that the call is not started again.
    running: Option<ToolStarted>,
    agent: Option<String>,
    is_shown: bool,
    /// The status, if kinet kept it from running.
    stopped_as: Option<ToolStatus>,
    expected_change: Option<Change>,
}

impl ToolCalls {
    pub fn new(cwd: PathBuf, tasks: Tasks, hosted: Vec<HostTool>) -> Self {
        Self { cwd, tasks, hosted, ..Self::default() }
    }

    pub fn end_turn(&mut self) {
        self.in_turn.clear();
        self.is_interrupted = false;
    }

    /// Makes sure that a call has been reported as started, and gives its sub-agent. A request about a call can
    /// overtake the frame that starts it.
    pub fn show(&mut self, out: &mut Outbox, call: &ToolStarted, agent_id: Option<&str>) -> Option<String> {
        let agent = agent_id.and_then(|id| self.agents.get(id)).cloned();
        let entry = self.in_turn.entry(call.id.clone()).or_insert_with(|| Call::new(call.clone(), agent));
        let agent = entry.agent.clone();
        if !std::mem::replace(&mut entry.is_shown, true) {
            let hosted = tunnel::find(&self.hosted, &call.name);
            out.emit(
                agent.clone(),
                hosted.map_or_else(|| call.clone(), |it| it.started(call.id.clone(), call.input.clone())),
            );
        }
        agent
    }

    /// A running call of one of this MCP server's tools.
    pub fn running_on(&self, server: &str) -> Option<ToolStarted> {
        let prefix = format!("mcp__{}__", server.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"));
        self.in_turn.values().filter_map(|call| call.running.as_ref()).find(|it| it.name.starts_with(&prefix)).cloned()
    }

    pub fn has_ended(&self, id: &str) -> bool {
        self.in_turn.get(id).is_some_and(|call| call.running.is_none())
    }

    pub fn stopped(&mut self, id: &str, status: ToolStatus) {
        if let Some(call) = self.in_turn.get_mut(id) {
            call.stopped_as.get_or_insert(status);
        }
    }

    /// Notes what a call is about to change, for a result that will not say.
    pub fn expect_change(&mut self, id: &str, change: Option<Change>) {
        if let Some(call) = self.in_turn.get_mut(id) {
            call.expected_change = change;
        }
    }

    pub fn start(&mut self, out: &mut Outbox, block: Block, agent: &Option<String>) {
        let call = calls::started(&self.cwd, block.id, block.name, block.input);
        self.in_turn.entry(call.id.clone()).or_insert_with(|| Call::new(call.clone(), agent.clone()));
        if !calls::is_bookkeeping(&call.name) {
            self.show(out, &call, None);
        }
    }

    /// Takes the results in a `user` frame, and says whether they changed the plan.
    pub fn complete(&mut self, out: &mut Outbox, mut frame: MessageFrame) -> bool {
        let mut changed_plan = false;
        if frame.parent_tool_use_id.is_none() {
            self.last_result = std::mem::take(&mut frame.uuid);
        }
        for result in frame.message.content.iter().filter(|block| block.kind == BlockKind::ToolResult) {
            let Some(entry) = self.in_turn.get_mut(&result.id) else { continue };
            let Some(call) = entry.running.take() else { continue };
            let meta = frame.tool_result_meta.iter().find(|meta| meta.id == result.id);
            let is_rejected = meta.is_some_and(|meta| meta.permission_decision.decision == "reject");
            let status = match result.is_error {
                None | Some(false) => ToolStatus::Ok,
                _ if self.is_interrupted => ToolStatus::Cancelled,
                _ => entry.stopped_as.unwrap_or(if is_rejected { ToolStatus::Denied } else { ToolStatus::Failed }),
            };
            let details = std::mem::take(&mut frame.tool_use_result);
            self.has_background_command |= details.background_task_id.is_some();
            let (agent, is_shown) = (entry.agent.clone(), entry.is_shown);
            let expected_change = entry.expected_change.take().filter(|_| status == ToolStatus::Ok);
            if status == ToolStatus::Ok
                && let Some(plan) = self.tasks.apply(&call, &details)
            {
                changed_plan = true;
                out.emit(agent.clone(), plan);
            }
            if is_shown || status == ToolStatus::Denied {
                self.show(out, &call, None);
                let mut end = calls::completed(&call, status, result, details);
                if let Some(change) = expected_change {
                    end.changes = vec![change];
                }
                out.emit(agent, end);
            }
        }
        changed_plan
    }

    /// Reports a denial that a result lists, unless its call has ended.
    pub fn close_denied(&mut self, out: &mut Outbox, denial: ToolUse) {
        if self.has_ended(&denial.tool_use_id) || self.is_interrupted {
            return;
        }
        let call = calls::started(&self.cwd, denial.tool_use_id, denial.tool_name, denial.tool_input);
        let agent = self.show(out, &call, None);
        if let Some(entry) = self.in_turn.get_mut(&call.id) {
            entry.running = None;
        }
        out.emit(agent, ToolCompleted::new(call.id, ToolStatus::Denied));
    }
}

impl Call {
    fn new(call: ToolStarted, agent: Option<String>) -> Self {
        Self { running: Some(call), agent, is_shown: false, stopped_as: None, expected_change: None }
    }
}
