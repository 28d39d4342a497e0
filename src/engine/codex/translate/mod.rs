//! From Codex's notifications to events. No I/O happens here.

mod allowance;
#[cfg(test)]
mod tests;
mod threads;
mod tool_calls;
mod tools;
mod usage;

use std::collections::BTreeSet;

pub(super) use tools::started;
pub(super) use usage::Reading;

use super::failure;
use super::wire::{
    Body, ErrorReport, Item, ItemKind, Notification, Origin, ServerRequest, Stream, TokenUsage, Turn, TurnStatus,
};
use crate::engine::kit::Voice;
use crate::engine::{Finish, Setup};
use crate::event::{
    AgentEvent, Answer, ApprovalRequested, Compacted, Notice, Plan, PlanStatus, PlanStep, StopReason, Text,
};
use crate::{Error, ErrorKind};
use allowance::Allowance;
use threads::Threads;
use tool_calls::ToolCalls;

const PARAGRAPH: &str = "\n\n";
/// A sub-agent can be heard just before the call that names it returns. Past this many frames it is a stranger.
const MAX_UNCLAIMED: usize = 10_000;
/// Warnings that would come with every launch or every compaction, and that ask for nothing.
const NOISE: [&str; 4] = [
    "could not find bubblewrap",
    "Long threads and multiple compactions",
    "session-flags:",
    "features enabled: exec_permission_approvals.",
];
const UNTRUSTED: &str = "Project-local config, hooks, and exec policies are disabled";

/// What a notification says of the main thread, beyond its events.
pub(super) enum Signal {
    /// The thread now holds the oldest message that was on its way.
    MessageTaken,
    /// The user's hook refused that message, for this reason.
    MessageRefused(String),
    CompactionStarted,
}

/// Follows one server process through its turns.
pub(super) struct Translator {
    pub threads: Threads,
    pub calls: ToolCalls,
    model: Option<String>,
    max_steps: Option<u32>,
    project_files: bool,
    warned: BTreeSet<String>,
    allowance: Allowance,
    progress: Progress,
}

/// What is known of the turn that kinet is running.
#[derive(Debug, Default)]
struct Progress {
    result: Option<Result<StopReason, Error>>,
    /// Whether kinet ended the turn, so that nothing more of the model's is shown.
    stopped: bool,
    /// Codex's own turns. A message that comes as one ends starts another.
    finished_turns: Vec<String>,
    steps: u32,
    step_called_a_tool: bool,
    retries: u32,
    /// The result, if Codex's turn completes as though all were well.
    failure: Option<Error>,
    /// What came from threads that no call has named yet.
    unclaimed: Vec<Notification>,
}

impl Translator {
    pub fn new(thread: &str, model: Option<String>, setup: &Setup, saved: Option<Reading>) -> Self {
        Self {
            threads: Threads::new(thread, saved),
            calls: ToolCalls::new(setup),
            model,
            max_steps: setup.max_steps,
            project_files: setup.project_files,
            warned: BTreeSet::new(),
            allowance: Allowance::default(),
            progress: Progress::default(),
        }
    }

    /// Forgets the turn before.
    pub fn reset(&mut self) {
        self.progress = Progress::default();
        self.threads.reset();
        self.calls.reset();
    }

    /// Whether the turn has its result and must be interrupted.
    pub fn is_stopped(&self) -> bool {
        self.progress.stopped
    }

    /// Whether the main thread and every sub-agent have finished.
    pub fn is_settled(&self) -> bool {
        self.progress.result.is_some() && self.threads.by_id.values().all(|it| it.turn.is_none() && it.call.is_none())
    }

    /// The turn's result, if it has one.
    pub fn finish(&mut self) -> Option<Result<Finish, Error>> {
        let result = self.progress.result.take()?;
        let text = self.threads.get(&self.threads.main.clone()).last_text.take();
        Some(result.map(|stop_reason| Finish { text, ..stop_reason.into() }))
    }

    pub fn fail_when_complete(&mut self, error: Error) {
        self.progress.failure.get_or_insert(error);
    }

    /// The approval to ask for, with the sub-agent that asks. `None` if the request is left over from an earlier turn.
    pub fn ask(&mut self, request: &ServerRequest, fallback_id: String) -> Option<(Option<String>, ApprovalRequested)> {
        let thread = request.origin.thread_id.clone().unwrap_or_else(|| self.threads.main.clone());
        let turn = request.origin.turn_id.as_deref();
        if self.progress.stopped || (thread == self.threads.main && turn.is_some() && turn != self.threads.main_turn())
        {
            return None;
        }
        Some((self.threads.agent_of(&thread), self.calls.ask(&mut self.threads, &thread, request, fallback_id)))
    }

    pub fn answered(&mut self, tool_id: &str, answer: &Answer) {
        self.calls.answered(&mut self.threads, tool_id, answer);
    }

    pub fn take(&mut self, Notification { origin, body }: Notification) -> Option<Signal> {
        let Origin { thread_id, turn_id } = origin;
        let id = thread_id.unwrap_or_else(|| self.threads.main.clone());
        let is_main = id == self.threads.main;
        let Some(thread) = self.threads.by_id.get_mut(&id) else {
            if self.progress.unclaimed.len() < MAX_UNCLAIMED {
                self.progress.unclaimed.push(Notification { origin: Origin { thread_id: Some(id), turn_id }, body });
            }
            return None;
        };
        // A resume replays the last usage, and a command may outlive its turn.
        let is_stale = turn_id.is_some() && turn_id != thread.turn;
        if let Body::ItemCompleted(item) = &body {
            self.calls.live_commands.remove(&item.id);
        }
        match body {
            Body::TurnStarted => self.turn_started(&id, turn_id),
            Body::TokenUsage(report) if is_stale => drop(thread.meter.advance(&report)),
            _ if is_stale => {}
            Body::HookStarted => {}
            Body::Delta { stream, item, text } => self.delta(&id, stream, item, text),
            Body::ReasoningPart { item } => {
                if thread.texts.iter().any(|open| open.key == item) {
                    self.delta(&id, Stream::Reasoning, item, PARAGRAPH.to_owned());
                }
            }
            Body::ItemStarted(item) => return self.item_started(&id, &item).filter(|_| is_main),
            Body::ItemCompleted(item) => return self.item_completed(&id, *item).filter(|_| is_main),
            Body::Raw(item) => self.calls.take_raw(&mut self.threads, &id, item),
            Body::MessageRefused(reason) => return is_main.then_some(Signal::MessageRefused(reason)),
            Body::TokenUsage(report) => self.usage(&id, &report),
            Body::Plan(entries) => {
                let steps = entries.into_iter().map(|entry| PlanStep::new(entry.step, plan_status(&entry.status)));
                self.threads.emit(&id, Plan::new(steps));
            }
            Body::Error(report) => self.error(&id, &report),
            Body::TurnCompleted(turn) if is_main => self.turn_completed(*turn),
            Body::TurnCompleted(turn) => self.threads.agent_turn_completed(&id, *turn),
            Body::ThreadClosed => self.threads.agent_gone(&id, None),
            Body::Warning(message) => self.warning(message),
            Body::McpStartup(startup) => {
                if let Some(error) = startup.error {
                    self.warn_once(
                        "mcp_server_failed",
                        format!("the MCP server `{}` did not start: {error}", startup.name),
                    );
                }
            }
            Body::RateLimits(limits) => {
                self.allowance.take(limits).into_iter().for_each(|quota| self.threads.out.emit(None, quota));
            }
            Body::Rerouted { model } => {
                self.warn_once("model_fallback", format!("Codex answered with {model} instead"))
            }
        }
        None
    }

    fn delta(&mut self, id: &str, stream: Stream, item: String, text: String) {
        match stream {
            _ if text.is_empty() || self.progress.stopped => {}
            Stream::Text => self.threads.delta(id, Voice::Text, &item, text),
            Stream::Reasoning => self.threads.delta(id, Voice::Reasoning, &item, text),
            Stream::ToolOutput => self.threads.emit(id, AgentEvent::ToolOutput(Text { id: item, text })),
        }
    }

    fn item_started(&mut self, id: &str, item: &Item) -> Option<Signal> {
        match &item.kind {
            ItemKind::UserMessage | ItemKind::Other => {}
            ItemKind::ContextCompaction => {
                let thread = self.threads.get(id);
                thread.compacting = Some(thread.meter.context_tokens());
                return Some(Signal::CompactionStarted);
            }
            ItemKind::SubAgentActivity { kind, agent_thread_id, agent_path } => {
                self.threads.agent_activity(id, &item.id, kind, agent_thread_id, agent_path.as_deref());
            }
            kind => {
                if id == self.threads.main {
                    self.stop_if_out_of_steps();
                    let is_text = matches!(kind, ItemKind::AgentMessage { .. } | ItemKind::Reasoning { .. });
                    self.progress.step_called_a_tool |= !is_text;
                }
                match kind {
                    ItemKind::CollabAgentToolCall(call) => self.threads.agent_call_started(id, &item.id, call),
                    // Its query is known only at the end.
                    ItemKind::WebSearch { .. } => {}
                    _ => self.calls.start(&mut self.threads, id, item),
                }
            }
        }
        self.take_claimed();
        None
    }

    fn item_completed(&mut self, id: &str, item: Item) -> Option<Signal> {
        let is_stopped = self.progress.stopped;
        match item.kind {
            ItemKind::UserMessage => {
                // A message in mid-turn cuts the stream, and the text that it cut never completes.
                for open in self.threads.get(id).texts.close_all().into_iter().filter(|_| !is_stopped) {
                    self.threads.complete_text(id, open.voice, Text::new(open.id, open.so_far));
                }
                return Some(Signal::MessageTaken);
            }
            ItemKind::AgentMessage { .. } | ItemKind::Reasoning { .. } if is_stopped => {}
            ItemKind::AgentMessage { text } => self.threads.complete_text(id, Voice::Text, Text::new(item.id, text)),
            ItemKind::Reasoning { summary, content } => {
                let parts = summary.filter(|parts| !parts.is_empty()).or(content).unwrap_or_default();
                self.threads.complete_text(id, Voice::Reasoning, Text::new(item.id, parts.join(PARAGRAPH)));
            }
            ItemKind::ContextCompaction => {
                let thread = self.threads.get(id);
                let (before_tokens, now) = (thread.compacting.take().flatten(), thread.meter.context_tokens());
                self.threads.emit(id, Compacted { before_tokens, after_tokens: now.filter(|_| now != before_tokens) });
            }
            ItemKind::CollabAgentToolCall(call) => {
                self.threads.agent_call_completed(id, &item.id, &call);
                self.take_claimed();
                self.threads.end_agents_of(call);
            }
            _ => self.calls.complete(&mut self.threads, id, item, is_stopped),
        }
        None
    }

    /// Takes what was held back from the threads that a call has now named.
    fn take_claimed(&mut self) {
        let is_claimed = |held: &mut Notification| {
            held.origin.thread_id.as_ref().is_some_and(|id| self.threads.by_id.contains_key(id))
        };
        for notification in self.progress.unclaimed.extract_if(.., is_claimed).collect::<Vec<_>>() {
            self.take(notification);
        }
    }

    /// Codex took a message, and will run it as this turn. That may be said before or after the turn's own frames.
    pub fn turn_accepted(&mut self, turn_id: String) {
        if !self.progress.finished_turns.contains(&turn_id) {
            self.turn_started(&self.threads.main.clone(), Some(turn_id));
        }
    }

    fn turn_started(&mut self, id: &str, turn_id: Option<String>) {
        if id != self.threads.main {
            self.threads.agent_woke(id);
        } else if !self.progress.stopped {
            self.progress.result = None;
        }
        self.threads.get(id).turn = turn_id;
    }

    fn turn_completed(&mut self, turn: Turn) {
        self.threads.get(&self.threads.main.clone()).turn = None;
        self.progress.finished_turns.push(turn.id);
        if self.progress.stopped {
            return;
        }
        let error = turn.error.unwrap_or_default();
        match (turn.status, failure::stop_reason(&error)) {
            (TurnStatus::Completed, _) => {
                self.progress.result = Some(self.progress.failure.take().map_or(Ok(StopReason::EndTurn), Err))
            }
            (_, Some(stop_reason)) => self.progress.result = Some(Ok(stop_reason)),
            (TurnStatus::Interrupted, _) => {
                self.stop(Err(Error::new(ErrorKind::Other, "Codex interrupted the turn. Send the prompt again.")));
            }
            (TurnStatus::Failed | TurnStatus::Other, _) => self.stop(Err(failure::failed(&error))),
        }
    }

    /// Ends the turn with `result`, unless it was stopped already.
    pub fn stop(&mut self, mut result: Result<StopReason, Error>) {
        if std::mem::replace(&mut self.progress.stopped, true) {
            return;
        }
        if let Err(error @ Error { kind: ErrorKind::Quota | ErrorKind::RateLimited, .. }) = &mut result {
            error.retry_at = self.allowance.returns_at();
        }
        self.progress.result = Some(result);
        self.threads.out.stop();
    }

    /// A final error comes again with the turn's end, so only retries matter here.
    fn error(&mut self, id: &str, ErrorReport { error, will_retry }: &ErrorReport) {
        if !will_retry || self.progress.stopped {
            return;
        }
        if id == self.threads.main {
            self.progress.retries += 1;
            if let Some(stop_reason) = failure::stop_reason(error) {
                return self.stop(Ok(stop_reason));
            }
            if !failure::is_worth_retrying(error, self.progress.retries) {
                return self.stop(Err(failure::failed(error)));
            }
        }
        for void in self.threads.get(id).texts.close_all() {
            self.threads.emit(id, void.retracted());
        }
        self.threads.emit(id, Notice::warning("retry", format!("Codex is retrying: {}", failure::describe(error))));
    }

    fn usage(&mut self, id: &str, report: &TokenUsage) {
        let thread = self.threads.get(id);
        let is_compacting = thread.compacting.is_some();
        let Some(mut usage) = thread.meter.advance(report) else { return };
        if id != self.threads.main {
            (usage.context_tokens, usage.context_window) = (None, None);
            return self.threads.emit(id, usage);
        }
        usage.model.clone_from(&self.model);
        self.threads.emit(id, usage);
        self.progress.retries = 0;
        if !is_compacting {
            // Codex reports a request once its tools have run, just before it makes the next.
            self.stop_if_out_of_steps();
            self.progress.steps += 1;
            if std::mem::take(&mut self.progress.step_called_a_tool) {
                self.stop_if_out_of_steps();
            }
        }
    }

    /// Call it on any sign of another model request.
    fn stop_if_out_of_steps(&mut self) {
        if self.max_steps.is_some_and(|max_steps| self.progress.steps >= max_steps) {
            self.stop(Ok(StopReason::MaxSteps));
        }
    }

    fn warning(&mut self, message: String) {
        if message.starts_with(UNTRUSTED) {
            if self.project_files {
                let message = "Codex does not trust this repository, so the config, hooks and rules in its .codex \
                               folder are off. Pass `.trust()` to load them.";
                self.warn_once("untrusted", message.to_owned());
            }
        } else if !NOISE.iter().any(|noise| message.contains(noise)) {
            self.warn_once("engine", message);
        }
    }

    fn warn_once(&mut self, code: &str, message: String) {
        if self.warned.insert(message.clone()) {
            self.threads.out.emit(None, Notice::warning(code, message));
        }
    }
}

fn plan_status(status: &str) -> PlanStatus {
    match status {
        "completed" => PlanStatus::Completed,
        "inProgress" | "in_progress" => PlanStatus::InProgress,
        _ => PlanStatus::Pending,
    }
}
