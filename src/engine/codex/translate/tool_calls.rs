//! Tool calls from their start to their end, and the approvals that they wait for.

use std::path::PathBuf;

use super::super::approval;
use super::super::wire::{Item, ItemKind, ServerRequest, Subject};
use super::threads::Threads;
use super::tools;
use crate::engine::Setup;
use crate::engine::kit::HostTool;
use crate::event::{Answer, ApprovalRequested, Change, ToolCompleted, ToolStarted, ToolStatus};

/// How Codex turns down an MCP call that needs an approval which the access level rules out.
const NEEDS_APPROVAL: &str = "approval policy is never";

pub(in super::super) struct ToolCalls {
    pub hosted: Vec<HostTool>,
    cwd: PathBuf,
    open: Vec<OpenTool>,
}

struct OpenTool {
    thread: String,
    started: ToolStarted,
    changes: Vec<Change>,
    denied: bool,
    /// Codex shows no item for it, so its answer ends it.
    is_stand_in: bool,
}

impl ToolCalls {
    pub(super) fn new(setup: &Setup) -> Self {
        Self { hosted: HostTool::all(setup), cwd: setup.cwd.clone(), open: Vec::new() }
    }

    pub(super) fn reset(&mut self) {
        self.open.clear();
    }

    pub(super) fn start(&mut self, threads: &mut Threads, thread: &str, item: &Item) {
        if self.position(&item.id).is_none()
            && let Some(mut started) = tools::started(item, &self.cwd)
        {
            started.kind = HostTool::find(&self.hosted, &started.name).map_or(started.kind, |tool| tool.spec.kind);
            threads.emit(thread, started.clone());
            let (thread, changes) = (thread.to_owned(), tools::changes(item, &self.cwd));
            self.open.push(OpenTool { thread, started, changes, denied: false, is_stand_in: false });
        }
    }

    pub(super) fn complete(&mut self, threads: &mut Threads, thread: &str, item: Item, is_stopped: bool) {
        self.start(threads, thread, &item);
        let Some(open) = self.position(&item.id).map(|index| self.open.remove(index)) else { return };
        let is_mcp = matches!(item.kind, ItemKind::McpToolCall(_));
        let mut done = tools::completed(item, &self.cwd);
        let was_refused = is_mcp && done.output.as_ref().is_some_and(|output| output.contains(NEEDS_APPROVAL));
        if done.status == ToolStatus::Failed && (open.denied || was_refused) {
            done.status = ToolStatus::Denied;
        } else if done.status != ToolStatus::Ok && is_stopped {
            (done.status, done.exit_code) = (ToolStatus::Cancelled, None);
        }
        threads.emit(thread, done);
    }

    /// Ties a request for approval to the call that waits for it.
    pub(super) fn ask(
        &mut self,
        threads: &mut Threads,
        thread: &str,
        request: &ServerRequest,
        fallback_id: String,
    ) -> ApprovalRequested {
        let waits = |open: &OpenTool| match &request.subject {
            // An elicitation names only its server.
            Subject::Elicitation(form) => {
                open.thread == thread && open.started.name.starts_with(&format!("mcp__{}__", form.server_name))
            }
            _ => request.item_id.as_ref() == Some(&open.started.id),
        };
        let index = self.open.iter().rposition(waits).unwrap_or_else(|| {
            let started = approval::stand_in(request, request.item_id.clone().unwrap_or(fallback_id));
            threads.emit(thread, started.clone());
            let (thread, changes) = (thread.to_owned(), Vec::new());
            self.open.push(OpenTool { thread, started, changes, denied: false, is_stand_in: true });
            self.open.len() - 1
        });
        let open = &self.open[index];
        let mut approval = ApprovalRequested { changes: open.changes.clone(), ..ApprovalRequested::new(&open.started) };
        approval::describe(request, &mut approval);
        approval
    }

    pub(super) fn answered(&mut self, threads: &mut Threads, tool_id: &str, answer: &Answer) {
        let Some(index) = self.position(tool_id) else { return };
        self.open[index].denied |= !answer.is_allowed();
        if self.open[index].is_stand_in {
            let open = self.open.remove(index);
            let status = if open.denied { ToolStatus::Denied } else { ToolStatus::Ok };
            threads.emit(&open.thread, ToolCompleted::new(tool_id, status));
        }
    }

    fn position(&self, tool_id: &str) -> Option<usize> {
        self.open.iter().position(|open| open.started.id == tool_id)
    }
}
