//! Drives one turn: reads frames, answers requests, steers and interrupts.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use super::plain_delta;
use bytes::Bytes;
use futures::FutureExt;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::access::{self, Screening, Verdict};
use super::state::State;
use super::translate::{Effect, Translator};
use super::wire::{ControlRequest, Permission, Request, ToolUse};
use super::{approval, calls, send, tunnel};
use crate::Error;
use crate::blocks::Ledger;
use crate::engine::host_tools::HostTool;
use crate::engine::{Finish, PendingAnswer, Setup, TurnInput, TurnIo};
use crate::event::{AgentEvent, Answer, ToolKind, ToolStarted};
use crate::process::{Output, Process};

/// How long the CLI gets to act on an interrupt. The runner allows a second.
const INTERRUPT_TIME: Duration = Duration::from_millis(700);
/// The most output whose deltas are reported together.
const RUN_BYTES: usize = 64 << 10;
/// How many lines from before the first turn are kept for `raw` events.
const MAX_EARLY_LINES: usize = 64;

/// A running CLI.
pub(super) struct Live {
    pub process: Process,
    /// Whether it has taken a prompt.
    pub is_warm: bool,
    translator: Translator,
    early_lines: Vec<Bytes>,
    tools: Vec<HostTool>,
    /// Whether the CLI has yet to ask for the list of those tools.
    owes_tools: bool,
}

impl Live {
    pub fn new(process: Process, translator: Translator, tools: Vec<HostTool>) -> Self {
        Self { owes_tools: !tools.is_empty(), tools, process, translator, is_warm: false, early_lines: Vec::new() }
    }

    pub fn send_prompt(&mut self, head: &str, input: &TurnInput) {
        let id = send::new_id();
        self.process.send(&send::user(&id, head, &input.images, &input.prompt));
        self.translator.prompted(id);
    }

    /// Waits until the CLI has loaded its conversation, or has failed to. Safe to cancel.
    pub async fn wait_for_greeting(&mut self) -> Result<(), Error> {
        while !self.translator.is_greeted() {
            self.read_early().await?;
        }
        Ok(())
    }

    /// Answers the CLI if it asks for the host's tools. Left until the first turn, its request could time out.
    pub async fn hand_over_tools(&mut self) -> Result<(), Error> {
        while self.owes_tools {
            self.read_early().await?;
        }
        Ok(())
    }

    async fn read_early(&mut self) -> Result<(), Error> {
        match self.process.next().await {
            Output::Line(line) => {
                self.translator.take(&line);
                self.early_lines.push(line);
                self.early_lines.truncate(MAX_EARLY_LINES);
            }
            Output::Skipped(_) => {}
            Output::Exited(error) => return Err(error),
        }
        let mut effects = Vec::new();
        self.translator.swap_effects(&mut effects);
        effects.retain(|effect| {
            let Effect::Answer(asked) = effect else { return true };
            let Request::McpMessage { message } = &asked.request else { return true };
            self.answer_tunnel(&asked.request_id, message);
            false
        });
        self.translator.swap_effects(&mut effects);
        self.translator.finish().transpose().map(drop)
    }

    fn answer_tunnel(&mut self, request_id: &str, message: &tunnel::Message) {
        self.owes_tools &= message.method != "tools/list";
        self.process.send(&send::tunnelled(request_id, tunnel::answer(&self.tools, message)));
    }
}

/// How a turn ended, and in what shape it left the process.
pub(super) struct Ending {
    pub outcome: Result<Finish, Error>,
    /// Whether the CLI is known to be waiting for a prompt.
    pub is_settled: bool,
}

/// A permission request that waits for the user.
struct Asked {
    request_id: String,
    call: ToolStarted,
    answer: PendingAnswer,
}

pub(super) struct Driver<'a> {
    live: &'a mut Live,
    setup: &'a Setup,
    state: &'a mut State,
    /// What the model will know of memory once it has the prompt.
    known: Ledger,
    io: &'a TurnIo,
    asked: Vec<Asked>,
    /// The calls of host tools. Each gives the frame that answers it.
    calls: JoinSet<Value>,
    effects: Vec<Effect>,
    /// Why the turn has to be stopped.
    fatal: Option<Error>,
}

impl<'a> Driver<'a> {
    pub fn new(live: &'a mut Live, setup: &'a Setup, state: &'a mut State, known: Ledger, io: &'a TurnIo) -> Self {
        Self {
            live,
            setup,
            state,
            known,
            io,
            asked: Vec::new(),
            calls: JoinSet::new(),
            effects: Vec::new(),
            fatal: None,
        }
    }

    pub async fn run(mut self) -> Ending {
        let io = self.io;
        for line in std::mem::take(&mut self.live.early_lines) {
            io.raw(&line).await;
        }
        let mut cancelled = pin!(io.cancelled());
        let mut steer = pin!(io.next_steer());
        while self.fatal.is_none() {
            tokio::select! {
                biased;
                () = &mut cancelled => break,
                (asked, answer) = next_answer(&mut self.asked) => self.reply(&asked, &answer),
                Some(Ok(frame)) = self.calls.join_next() => self.live.process.send(&frame),
                text = &mut steer => {
                    steer.set(io.next_steer());
                    self.steer(text).await;
                }
                output = self.live.process.next() => {
                    if let Some(output) = self.pass_on_deltas(output).await
                        && let Some(ending) = self.take(output).await
                    {
                        return ending;
                    }
                }
            }
        }
        self.interrupt().await
    }

    async fn interrupt(mut self) -> Ending {
        self.calls.abort_all();
        self.live.translator.interrupted();
        self.live.process.send(&send::interrupt());
        let settle = async {
            loop {
                let output = self.live.process.next().await;
                if let Some(ending) = self.take(output).await {
                    return ending.is_settled;
                }
            }
        };
        let is_settled = timeout(INTERRUPT_TIME, settle).await.unwrap_or(false);
        // After a failure of kinet's finding, the process is not to be trusted with another turn.
        let is_settled = is_settled && self.fatal.is_none();
        Ending { outcome: self.fatal.map_or_else(|| Ok(Finish::default()), Err), is_settled }
    }

    async fn steer(&mut self, text: String) {
        let id = send::new_id();
        self.live.process.send(&send::user(&id, "", &[], &text));
        self.live.translator.steered(id, text);
        self.apply_effects().await;
    }

    /// Reports, as one run, the deltas of the open answer that are ready now. Gives the output that ended the run.
    async fn pass_on_deltas(&mut self, first: Output) -> Option<Output> {
        let Live { translator, process, .. } = &mut *self.live;
        let Some((id, index)) = translator.open_answer().filter(|_| !self.io.wants_raw()) else { return Some(first) };
        let (mut texts, mut bytes, mut next) = (Vec::new(), 0, Some(first));
        while let Some(Output::Line(line)) = &next
            && let Some((_, text)) = plain_delta::read(line).filter(|(found, _)| *found == index)
        {
            bytes += line.len();
            texts.push(text);
            next = if bytes < RUN_BYTES { process.buffered().or_else(|| process.next().now_or_never()) } else { None };
        }
        self.io.emit_deltas(id, texts).await;
        next
    }

    /// Deals with the process's next output. Gives the ending if the turn is over.
    async fn take(&mut self, output: Output) -> Option<Ending> {
        match output {
            Output::Line(line) => {
                self.io.raw(&line).await;
                self.live.translator.take(&line);
            }
            Output::Skipped(notice) => self.io.emit(notice).await,
            Output::Exited(error) => {
                return Some(Ending { outcome: Err(error), is_settled: false });
            }
        }
        self.apply_effects().await;
        let outcome = self.live.translator.finish()?;
        Some(Ending { outcome, is_settled: true })
    }

    async fn apply_effects(&mut self) {
        let mut effects = std::mem::take(&mut self.effects);
        self.live.translator.swap_effects(&mut effects);
        for effect in effects.drain(..) {
            match effect {
                Effect::Emit(agent, event) => {
                    self.remember(&event).await;
                    self.emit(agent, event).await;
                }
                Effect::PromptTaken(session) => {
                    self.live.is_warm = true;
                    self.state.session = Some(session);
                    self.state.known = std::mem::take(&mut self.known);
                    self.save().await;
                }
                Effect::Answer(request) => Box::pin(self.answer(*request)).await,
                Effect::Withdraw(id) => self.asked.retain(|asked| asked.request_id != id),
                Effect::AskCost => self.live.process.send(&send::get_usage()),
                Effect::Abort(error) => self.fatal = Some(error),
            }
        }
        self.effects = effects;
    }

    async fn emit(&mut self, agent: Option<String>, mut event: AgentEvent) {
        if let AgentEvent::ToolStarted(call) = &mut event
            && let Some(tool) = tunnel::find(&self.live.tools, &call.name)
        {
            *call = tool.started(std::mem::take(&mut call.id), call.input.take());
        }
        match agent {
            Some(agent) => self.io.sub_agent(agent).emit(event).await,
            None => self.io.emit(event).await,
        }
    }

    /// Saves what a later process needs to know of an event.
    async fn remember(&mut self, event: &AgentEvent) {
        match event {
            AgentEvent::Compacted(_) => self.state.forget_history(),
            AgentEvent::PlanUpdated(_) => self.state.tasks.clone_from(&self.live.translator.tasks),
            _ => return,
        }
        self.save().await;
    }

    async fn save(&mut self) {
        self.io.save(self.state.to_value()).await;
    }

    async fn answer(&mut self, ControlRequest { request_id, request }: ControlRequest) {
        match request {
            Request::HookCallback { input } => self.screen(&request_id, input),
            Request::CanUseTool(permission) => self.permit(request_id, permission).await,
            Request::McpMessage { message } => self.serve(request_id, message).await,
            Request::Unsupported => self.live.process.send(&send::unsupported(&request_id)),
        }
    }

    async fn serve(&mut self, request_id: String, message: tunnel::Message) {
        let called = HostTool::find(&self.live.tools, &message.params.name).filter(|_| message.method == "tools/call");
        let Some(tool) = called.cloned() else { return self.live.answer_tunnel(&request_id, &message) };
        let tunnel::Params { name, arguments, meta, .. } = message.params;
        let id = meta.tool_use_id.unwrap_or_else(send::new_id);
        let call = calls::started(&self.setup.cwd, id, tunnel::full_name(&name), arguments.into());
        let agent = self.live.translator.show(&call, None);
        self.apply_effects().await;
        let io = agent.map_or_else(|| self.io.clone(), |agent| self.io.sub_agent(agent));
        self.calls.spawn(async move {
            let result = tool.serve(call.id, call.input, io).await;
            send::tunnelled(&request_id, tunnel::call_result(&message.id, result))
        });
    }

    /// A host tool applies the access level itself, when it is called.
    fn is_hosted(&self, call: &ToolStarted) -> bool {
        tunnel::find(&self.live.tools, &call.name).is_some()
    }

    fn screen(&mut self, request_id: &str, tool: ToolUse) {
        let call = calls::started(&self.setup.cwd, tool.tool_use_id, tool.tool_name, tool.tool_input);
        if self.is_hosted(&call) {
            return self.live.process.send(&send::hook_pass(request_id));
        }
        let translator = &mut self.live.translator;
        if call.kind == ToolKind::Edit && translator.show(&call, tool.agent_id.as_deref()).is_some() {
            translator.expect_change(&call.id, approval::proposed_change(&call));
        }
        self.live.process.send(&match access::screen(self.setup, &call) {
            Screening::Pass => send::hook_pass(request_id),
            Screening::Ask(reason) => send::hook_decision(request_id, "ask", reason),
            Screening::Deny(reason) => {
                translator.denied(&call.id);
                send::hook_decision(request_id, "deny", reason)
            }
        });
    }

    async fn permit(&mut self, request_id: String, mut permission: Permission) {
        let (id, name) = (permission.tool_use_id.clone(), permission.tool_name.clone());
        let call = calls::started(&self.setup.cwd, id, name, permission.input.take());
        let verdict =
            if self.is_hosted(&call) { Verdict::Allow } else { access::judge(self.setup.access, &call, &permission) };
        match verdict {
            Verdict::Allow => self.live.process.send(&send::allow(&request_id, &call.input)),
            Verdict::Deny(reason) => {
                self.live.translator.denied(&call.id);
                self.live.process.send(&send::deny(&request_id, reason));
            }
            Verdict::Ask => {
                let agent = self.live.translator.show(&call, permission.agent_id.as_deref());
                self.apply_effects().await;
                let io = agent.map_or_else(|| self.io.clone(), |agent| self.io.sub_agent(agent));
                let answer = io.ask(approval::request(&call, &permission)).await;
                self.asked.push(Asked { request_id, call, answer });
            }
        }
    }

    fn reply(&mut self, asked: &Asked, answer: &Answer) {
        if !answer.is_allowed() {
            self.live.translator.denied(&asked.call.id);
        }
        self.live.process.send(&approval::reply(&asked.request_id, &asked.call, answer));
    }
}

/// Waits for the first request to be answered, and removes it.
async fn next_answer(waiting: &mut Vec<Asked>) -> (Asked, Answer) {
    poll_fn(|context| {
        for index in 0..waiting.len() {
            if let Poll::Ready(answer) = Pin::new(&mut waiting[index].answer).poll(context) {
                return Poll::Ready((waiting.remove(index), answer));
            }
        }
        Poll::Pending
    })
    .await
}
