//! Turns Claude Code's frames into events. It does no I/O, so recorded transcripts test it.

mod progress;
#[cfg(test)]
mod tests;
mod texts;
mod tool_calls;

use std::path::PathBuf;

use self::progress::Progress;
use self::texts::Texts;
use self::tool_calls::ToolCalls;
use super::meter::Meter;
use super::outcome::{Clues, LOGIN_FIX, outcome};
use super::plan::Tasks;
use super::send::{self, GREETING_ID};
use super::wire::{
    Account, BlockKind, ControlRequest, ControlResponse, Frame, Message, MessageFrame, StreamEvent, StreamKind, System,
    SystemKind, Tokens, TurnResult,
};
use crate::engine::kit::{HostTool, Outbox, Voice};
use crate::engine::{Finish, TurnInput, prompt_hook};
use crate::event::{Compacted, EngineReady, Notice, Quota, ToolStatus};
use crate::{Error, ErrorKind};

/// The model that the CLI names on messages of its own making.
const SYNTHETIC_MODEL: &str = "<synthetic>";
/// A refreshed login can cure a rejection, but not after this many tries, whatever limit the CLI was given.
const MAX_AUTH_RETRIES: u32 = 3;

/// What a frame means beyond its events.
pub(super) enum Signal {
    /// The conversation with this id holds the prompt.
    PromptTaken(String),
    /// The main agent's history was compacted, but for the messages with these ids.
    Compacted(Vec<String>),
    PlanChanged,
    Request(Box<ControlRequest>),
    /// The request with this id needs no answer any more.
    Withdrawn(String),
}

/// Follows one process through its turns.
#[derive(Default)]
pub(super) struct Translator {
    pub out: Outbox,
    pub texts: Texts,
    pub calls: ToolCalls,
    /// Why the turn was stopped, and why the process is not to be trusted with another.
    pub fatal: Option<Error>,
    /// Whether the CLI says that it confines commands.
    pub has_sandbox: bool,
    /// The version that its greeting states.
    pub version: Option<String>,
    /// The id of the main agent's latest message.
    pub last_message: Option<String>,
    meter: Meter,
    quota: Quota,
    is_greeted: bool,
    account: Account,
    turn: Turn,
}

#[derive(Default)]
struct Turn {
    is_ready: bool,
    /// Whether the model has begun to answer, so that what a hook refuses from now on is a steer.
    is_answering: bool,
    clues: Clues,
    progress: Progress,
}

impl Translator {
    pub fn new(cwd: PathBuf, tasks: Tasks, hosted: Vec<HostTool>, resumed: bool) -> Self {
        Self { calls: ToolCalls::new(cwd, tasks, hosted), meter: Meter::new(resumed), ..Self::default() }
    }

    /// Takes one line of output. What is not understood is passed over.
    pub fn take(&mut self, line: &[u8]) -> Option<Signal> {
        let frame = Frame::parse(line)?;
        self.settle_held_text(&frame);
        if let Frame::Assistant(message) | Frame::User(message) = &frame
            && message.parent_tool_use_id.is_none()
        {
            self.last_message = Some(message.uuid.clone()).filter(|id| !id.is_empty());
        }
        match frame {
            Frame::Stream(event, agent) => self.stream(event, agent),
            Frame::Abandoned(void) => self.texts.retract(&mut self.out, |(_, index), message| {
                message == void.api_message_id && *index >= void.from_block_index
            }),
            Frame::Assistant(frame) => self.assistant(*frame),
            Frame::User(frame) => return self.calls.complete(&mut self.out, *frame).then_some(Signal::PlanChanged),
            Frame::System(system) => return self.system(*system),
            Frame::Result(result) => self.result(*result),
            Frame::Lifecycle(message) => self.turn.progress.lifecycle(&message),
            Frame::RateLimit(limit) => {
                let quota = limit.quota();
                self.turn.clues.resets_at = quota.resets_at.filter(|_| limit.is_used_up());
                if std::mem::replace(&mut self.quota, quota) != quota {
                    self.out.emit(None, quota);
                }
            }
            Frame::Request(request) => return Some(Signal::Request(request)),
            Frame::Response(response) => self.control_response(*response),
            Frame::Withdrawn(id) => return Some(Signal::Withdrawn(id)),
        }
        None
    }

    /// Whether the CLI has answered `initialize`, which it does only once it has found the conversation.
    pub fn is_greeted(&self) -> bool {
        self.is_greeted
    }

    /// Sends the turn's prompt under `id`, after `head`.
    pub fn prompt(&mut self, id: String, head: &str, input: &TurnInput) {
        self.out.send(&send::user(&id, head, &input.images, &input.prompt));
        self.turn.progress.begin(id);
    }

    /// Sends a message in mid-turn, under `id`.
    pub fn steer(&mut self, id: String, text: &str) {
        self.out.send(&send::user(&id, "", &[], text));
        self.turn.progress.expect(id);
    }

    pub fn interrupt(&mut self) {
        self.out.send(&send::interrupt());
        self.calls.is_interrupted = true;
    }

    /// The turn's outcome, once it is over. The translator is then ready for the next.
    pub fn finish(&mut self) -> Option<Result<Finish, Error>> {
        let outcome = self.turn.progress.take_outcome()?;
        self.turn = Turn::default();
        self.texts.end_turn();
        self.calls.end_turn();
        Some(outcome)
    }

    fn abort(&mut self, kind: ErrorKind, message: String) {
        self.fatal = Some(Error::new(kind, message));
        self.out.stop();
    }

    fn settle_held_text(&mut self, frame: &Frame) {
        match frame {
            Frame::Assistant(frame) => self.texts.supersede(&mut self.out, &frame.supersedes),
            Frame::System(system) if matches!(system.subtype, SystemKind::Other) => return,
            Frame::System(system) => self.texts.supersede(&mut self.out, &system.retracted_message_uuids),
            // The reply is still coming, and may yet be refused.
            Frame::Stream(StreamEvent { kind: StreamKind::ContentBlockDelta | StreamKind::Other, .. }, _)
            | Frame::Lifecycle(_)
            | Frame::RateLimit(_)
            | Frame::Response(_) => return,
            _ => {}
        }
        self.texts.release(&mut self.out);
    }

    fn stream(&mut self, event: StreamEvent, agent: Option<String>) {
        match event.kind {
            StreamKind::ContentBlockDelta => match (event.delta.text, event.delta.thinking) {
                (Some(text), _) => self.texts.delta(&mut self.out, (agent, event.index), Voice::Text, text),
                (_, Some(text)) => self.texts.delta(&mut self.out, (agent, event.index), Voice::Reasoning, text),
                _ => {}
            },
            StreamKind::MessageStart => {
                let Some(message) = event.message else { return };
                self.texts.retract(&mut self.out, |(owner, _), _| *owner == agent);
                self.count_so_far(&message, &agent);
                self.texts.streaming.insert(agent, message.id);
            }
            StreamKind::MessageDelta => {
                if event.delta.stop_reason.is_some_and(|reason| reason != "end_turn") {
                    self.ask_cost();
                }
                if let (Some(id), Some(tokens)) = (self.texts.streaming.get(&agent).cloned(), event.usage) {
                    self.count(&id, *tokens, &agent);
                }
            }
            StreamKind::Other => {}
        }
    }

    fn assistant(&mut self, frame: MessageFrame) {
        let MessageFrame { uuid, message, parent_tool_use_id: agent, .. } = frame;
        if frame.is_api_error_message || message.model.as_deref() == Some(SYNTHETIC_MODEL) {
            if agent.is_none() {
                self.turn.clues.api_error = frame.error;
            }
            return;
        }
        self.turn.is_answering = true;
        // A request that is repeated without streaming gives no other sign that the streamed text is void.
        self.texts.retract(&mut self.out, |(owner, _), id| *owner == agent && !id.is_empty() && id != message.id);
        self.count_so_far(&message, &agent);
        if agent.is_some() {
            self.ask_cost();
        }
        for block in message.content {
            match block.kind {
                BlockKind::Text => self.texts.complete(&mut self.out, &agent, &uuid, Voice::Text, block.text),
                BlockKind::Thinking => self.texts.complete(&mut self.out, &agent, &uuid, Voice::Reasoning, block.text),
                BlockKind::ToolUse => self.calls.start(&mut self.out, block, &agent),
                BlockKind::ToolResult | BlockKind::Other => {}
            }
        }
    }

    /// Until a message has a stop reason, its count of output is a placeholder.
    fn count_so_far(&mut self, message: &Message, agent: &Option<String>) {
        if let Some(tokens) = message.usage {
            let output_tokens = tokens.output_tokens.filter(|_| message.stop_reason.is_some());
            self.count(&message.id, Tokens { output_tokens, ..tokens }, agent);
        }
    }

    fn count(&mut self, message: &str, tokens: Tokens, agent: &Option<String>) {
        if let Some(usage) = self.meter.message(message, tokens, agent.is_none()) {
            self.out.emit(agent.clone(), usage);
        }
    }

    /// Keeps the cost current through a long turn, for the sake of a limit on it. Under a subscription the question
    /// would make the CLI call its provider.
    fn ask_cost(&mut self) {
        if !self.account.is_subscription() {
            self.out.send(&send::get_usage());
        }
    }

    fn control_response(&mut self, response: ControlResponse) {
        if let Some(usage) = response.response.session.and_then(|cost| self.meter.running_cost(cost.total_cost_usd)) {
            self.out.emit(None, usage);
        }
        if response.request_id != GREETING_ID {
            return;
        }
        self.is_greeted = true;
        (self.account, self.version) = (response.response.account, response.response.claude_code_version);
        // Without it there is no hook, and the access level would not hold.
        if let Some(error) = response.error {
            let message = format!("Claude Code refused to initialize: {error}. Update it with `claude update`.");
            self.abort(ErrorKind::Unsupported, message);
        }
    }

    fn system(&mut self, system: System) -> Option<Signal> {
        // The `content` of this frame repeats the whole prompt.
        if let Some(refusal) = system.prompt_submit_outcome.as_ref().filter(|outcome| outcome.is_blocked()) {
            if self.turn.is_answering {
                self.out.emit(None, prompt_hook::refused_steer(&refusal.reason));
            } else {
                self.turn.clues.refusal = Some(refusal.reason.clone());
            }
            return None;
        }
        match system.subtype {
            SystemKind::Init => return self.init(system),
            SystemKind::ApiRetry => self.retry(&system),
            SystemKind::PermissionDenied => {
                self.calls.stopped(&system.tool_use_id.unwrap_or_default(), ToolStatus::Denied)
            }
            SystemKind::Informational if !system.content.is_empty() => {
                let notice = if system.level == "warning" { Notice::warning } else { Notice::info };
                self.out.emit(None, notice("engine", system.content));
            }
            SystemKind::ModelFallback => {
                let message = format!("{} is unavailable; using {}", system.original_model, system.fallback_model);
                self.meter.set_main_model(Some(system.fallback_model));
                self.out.emit(None, Notice::warning("model_fallback", message));
            }
            SystemKind::ModelRefusalFallback => self.refusal_fallback(system),
            SystemKind::CompactBoundary => {
                let what = system.compact_metadata;
                let sizes = Compacted { before_tokens: what.pre_tokens, after_tokens: what.post_tokens };
                self.out.emit(system.parent_tool_use_id.clone(), sizes);
                return system.parent_tool_use_id.is_none().then_some(Signal::Compacted(what.preserved_messages.uuids));
            }
            SystemKind::SessionStateChanged => self.turn.progress.set_idle(system.state == "idle"),
            SystemKind::TaskStarted => {
                self.turn.progress.task_started(system.is_backgrounded);
                self.calls.agents.extend(system.tool_use_id.map(|call| (system.task_id, call)));
            }
            SystemKind::Informational | SystemKind::Other => {}
        }
        None
    }

    fn refusal_fallback(&mut self, system: System) {
        let System { original_model: refused, fallback_model: next, .. } = system;
        let why = system.api_refusal_category.map(|category| format!(" ({category})")).unwrap_or_default();
        let what = if system.scope == "local" {
            format!("a sub-agent's request{why}, so {next} answers it")
        } else {
            self.texts.retract(&mut self.out, |(agent, _), _| agent.is_none());
            self.meter.set_main_model(Some(next.clone()));
            format!("the request{why}, so the session goes on with {next}")
        };
        self.out.emit(None, Notice::warning("model_fallback", format!("the safeguards of {refused} stopped {what}")));
    }

    /// `init` comes again with each round of a turn.
    fn init(&mut self, init: System) -> Option<Signal> {
        self.has_sandbox = init.sandbox_enabled;
        if std::mem::replace(&mut self.turn.is_ready, true) {
            return None;
        }
        let taken = init.session_id.clone().map(Signal::PromptTaken);
        self.meter.set_main_model(init.model.clone());
        if !self.meter.knows_total_cost() {
            self.ask_cost();
        }
        let auth = init.api_key_source.filter(|source| source != "none").or_else(|| self.account.source());
        let ready =
            EngineReady { version: init.claude_code_version, model: init.model, engine_session: init.session_id, auth };
        self.out.emit(None, ready);
        for server in init.mcp_servers.iter().filter(|server| server.status == "failed") {
            let message = format!("the MCP server {} did not start; check its command or its URL", server.name);
            self.out.emit(None, Notice::warning("mcp_server_failed", message));
        }
        taken
    }

    fn retry(&mut self, retry: &System) {
        let System { attempt, max_retries, error, .. } = retry;
        if error == "authentication_failed" && *attempt > MAX_AUTH_RETRIES {
            let message = format!("The provider keeps rejecting Claude Code's credentials. {LOGIN_FIX}");
            return self.abort(ErrorKind::Auth, message);
        }
        let cause = match (retry.error_status, error.as_str()) {
            (Some(status), _) => format!("HTTP {status}"),
            (None, "unknown" | "server_error" | "") => "no connection, or a broken one".to_owned(),
            (None, error) => error.replace('_', " "),
        };
        let seconds = retry.retry_delay_ms / 1000.0;
        let message = format!("the request failed ({cause}); retry {attempt} of {max_retries} in {seconds:.1} s");
        self.out.emit(None, Notice::warning("retry", message));
    }

    fn result(&mut self, mut result: TurnResult) {
        for denial in std::mem::take(&mut result.permission_denials) {
            self.calls.close_denied(&mut self.out, denial);
        }
        if let Some(usage) = self.meter.result(&result) {
            self.out.emit(None, usage);
        }
        if let Some(ending) = result.prompt_ending.take().filter(|it| it.is_blocked() && !self.turn.is_answering) {
            self.turn.clues.refusal.get_or_insert(ending.reason);
        }
        let answered = std::mem::take(&mut result.user_message_uuids);
        let is_unprompted = result.origin.as_ref().is_some_and(|origin| origin.kind != "human") && answered.is_empty();
        let outcome = outcome(result, &std::mem::take(&mut self.turn.clues));
        self.turn.progress.result(outcome, &answered, is_unprompted);
    }
}
