//! Tool calls from their start to their end, and the approvals that they wait for.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::super::approval;
use super::super::wire::{Item, ItemKind, RawItem, ServerRequest, Subject};
use super::threads::Threads;
use super::tools;
use crate::engine::Setup;
use crate::engine::kit::HostTool;
use crate::event::{Access, Answer, ApprovalRequested, Change, ToolCompleted, ToolStarted, ToolStatus};
use crate::workspace::Bounds;

/// How Codex turns down an MCP call that needs an approval which the access level rules out.
const NEEDS_APPROVAL: &str = "approval policy is never";

pub(in super::super) struct ToolCalls {
    pub hosted: Vec<HostTool>,
    /// The commands that have not ended, of this turn or of an earlier one.
    pub live_commands: HashSet<String>,
    cwd: PathBuf,
    bounds: Arc<Bounds>,
    open: Vec<OpenTool>,
    /// The calls that the model has made, and that Codex has shown no item for so far.
    unshown: HashMap<String, ToolStarted>,
}

struct OpenTool {
    thread: String,
    started: ToolStarted,
    changes: Vec<Change>,
    /// `None` unless it asked.
    is_allowed: Option<bool>,
    /// Codex shows no item for it, so its answer ends it.
    is_stand_in: bool,
}

impl ToolCalls {
    pub(super) fn new(setup: &Setup) -> Self {
        let (live_commands, open, unshown) = Default::default();
        Self {
            hosted: HostTool::all(setup),
            live_commands,
            cwd: setup.cwd.clone(),
            bounds: setup.bounds.clone(),
            open,
            unshown,
        }
    }

    pub(super) fn reset(&mut self) {
        self.open.clear();
        self.unshown.clear();
    }

    /// Reports a command that the sandbox stopped at once, or a patch that was refused, of which Codex tells only the model.
    pub(super) fn take_raw(&mut self, threads: &mut Threads, thread: &str, item: RawItem) {
        match item {
            RawItem::FunctionCall { call_id, name, arguments } => {
                let started = tools::asked_for(&call_id, &name, &arguments, &self.cwd)
                    .filter(|_| self.position(&call_id).is_none());
                self.unshown.extend(started.map(|started| (call_id, started)));
            }
            RawItem::FunctionCallOutput { call_id, output } => {
                if let Some((started, done)) = self.unshown.remove(&call_id).zip(tools::stopped(&call_id, &output)) {
                    threads.emit(thread, started);
                    self.end(threads, thread, done, true);
                }
            }
        }
    }

    fn end(&self, threads: &mut Threads, thread: &str, done: ToolCompleted, was_confined: bool) {
        let has_failed =
            was_confined && self.bounds.access != Access::Full && done.exit_code.is_some_and(|code| code != 0);
        let notice = done.output.as_ref().filter(|_| has_failed).and_then(|output| self.bounds.explain(output));
        notice.into_iter().for_each(|notice| threads.emit(thread, notice));
        threads.emit(thread, done);
    }

    pub(super) fn start(&mut self, threads: &mut Threads, thread: &str, item: &Item) {
        self.unshown.remove(&item.id);
        self.live_commands.extend(matches!(item.kind, ItemKind::CommandExecution(_)).then(|| item.id.clone()));
        if self.position(&item.id).is_none()
            && let Some(mut started) = tools::started(item, &self.cwd)
        {
            started.kind = HostTool::find(&self.hosted, &started.name).map_or(started.kind, |tool| tool.spec.kind);
            threads.emit(thread, started.clone());
            let (thread, changes) = (thread.to_owned(), tools::changes(item, &self.cwd));
            self.open.push(OpenTool { thread, started, changes, is_allowed: None, is_stand_in: false });
        }
    }

    pub(super) fn complete(&mut self, threads: &mut Threads, thread: &str, item: Item, is_stopped: bool) {
        self.start(threads, thread, &item);
        self.live_commands.remove(&item.id);
        let Some(open) = self.position(&item.id).map(|index| self.open.remove(index)) else { return };
        let is_mcp = matches!(item.kind, ItemKind::McpToolCall(_));
        let mut done = tools::completed(item, &self.cwd);
        let was_refused = is_mcp && done.output.as_ref().is_some_and(|output| output.contains(NEEDS_APPROVAL));
        if done.status == ToolStatus::Failed && (open.is_allowed == Some(false) || was_refused) {
            done.status = ToolStatus::Denied;
        } else if done.status != ToolStatus::Ok && is_stopped {
            (done.status, done.exit_code) = (ToolStatus::Cancelled, None);
        }
        self.end(threads, thread, done, open.is_allowed.is_none());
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
            self.open.push(OpenTool { thread, started, changes, is_allowed: None, is_stand_in: true });
            self.open.len() - 1
        });
        let open = &self.open[index];
        let mut approval = ApprovalRequested { changes: open.changes.clone(), ..ApprovalRequested::new(&open.started) };
        approval::describe(request, &mut approval);
        approval
    }

    pub(super) fn answered(&mut self, threads: &mut Threads, tool_id: &str, answer: &Answer) {
        let Some(index) = self.position(tool_id) else { return };
        *self.open[index].is_allowed.get_or_insert(true) &= answer.is_allowed();
        if self.open[index].is_stand_in {
            let open = self.open.remove(index);
            let status = if answer.is_allowed() { ToolStatus::Ok } else { ToolStatus::Denied };
            threads.emit(&open.thread, ToolCompleted::new(tool_id, status));
        }
    }

    fn position(&self, tool_id: &str) -> Option<usize> {
        self.open.iter().position(|open| open.started.id == tool_id)
    }
}
