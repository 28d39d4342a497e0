//! Watching an engine at work: its reports, the caller's controls, the reader's pace and the clocks.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::grammar::Grammar;
use super::handle::Control;
use super::limits::{Limits, sleep_until};
use super::plan::Plan;
use super::policy;
use super::recorder::Outlet;
use super::state::SessionState;
use crate::blocks::{Blocks, Happened, Receipt, Survivors};
use crate::engine::io::{Report, SessionIo};
use crate::engine::kit::Voice;
use crate::engine::{Finish, Profile};
use crate::event::{
    Access, AgentEvent, Answer, ApprovalRequested, ApprovalResolved, ContextInjected, DecidedBy, Decision, ToolKind,
};
use crate::guidance::touched;
use crate::request::Approve;
use crate::{Error, ErrorKind};

/// How long an engine has to stop by itself.
const STOP_TIME: Duration = Duration::from_secs(1);
/// The most reports taken at once, and the most events kept for a reader who is behind.
const BATCH: usize = 256;

/// Why a turn did not complete.
#[derive(Debug, Clone)]
pub(super) enum Stop {
    Cancelled,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Ending {
    pub result: Result<Finish, Stop>,
    /// Whether the engine returned by itself, and so can take another turn.
    pub is_sound: bool,
}

pub(super) struct Supervisor<'a> {
    state: &'a mut SessionState,
    profile: &'a Profile,
    plan: &'a mut Plan,
    grammar: &'a mut Grammar,
    io: SessionIo,
    limits: Limits,
    waiting: Vec<Waiting>,
    /// Why the turn is being stopped, and when the engine's time to stop runs out.
    stop: Option<(Stop, Instant)>,
    /// Whether the engine has said anything of what became of its guidance.
    has_noted: bool,
    /// Whether it has said what survives the compaction that it is about to report.
    has_named_survivors: bool,
}

/// An approval that the caller has yet to answer.
struct Waiting {
    request: ApprovalRequested,
    agent: Option<String>,
    reply: oneshot::Sender<Answer>,
}

/// What reaches a running turn from the caller's side.
pub(super) struct Caller<'a> {
    pub cancel: &'a CancellationToken,
    pub controls: &'a mut mpsc::UnboundedReceiver<Control>,
    pub outlet: &'a Outlet,
    pub deadline: Option<Instant>,
}

impl<'a> Supervisor<'a> {
    pub(super) fn new(
        state: &'a mut SessionState,
        profile: &'a Profile,
        plan: &'a mut Plan,
        grammar: &'a mut Grammar,
        io: SessionIo,
    ) -> Self {
        let (limits, (waiting, stop, has_noted, has_named_survivors)) = (Limits::of(&state.spec), Default::default());
        Self { state, profile, plan, grammar, io, limits, waiting, stop, has_noted, has_named_survivors }
    }

    pub(super) async fn watch(
        mut self,
        work: impl Future<Output = Result<Finish, Error>>,
        caller: Caller<'_>,
    ) -> Ending {
        let limits = self.limits;
        let mut work = pin!(without_panic(work));
        let mut cancelled = pin!(caller.cancel.cancelled());
        let mut out_of_time = pin!(sleep_until(caller.deadline));
        let mut tick = tokio::time::interval((limits.silence / 8).clamp(Duration::from_millis(1), STOP_TIME));
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_heard = Instant::now();
        let mut reports = Vec::new();
        let result = loop {
            let backlog = self.state.recorder.undelivered.len();
            let running = self.stop.is_none();
            tokio::select! {
                biased;
                () = &mut cancelled, if running => self.halt(Stop::Cancelled),
                () = &mut out_of_time, if running => self.halt(Stop::Failed(limits.out_of_time())),
                () = sleep_until(self.stop.as_ref().map(|(_, by)| *by)) => break None,
                Ok(room) = caller.outlet.batches.reserve(), if backlog > 0 => {
                    room.send(self.state.recorder.take_undelivered());
                }
                Some(control) = caller.controls.recv() => {
                    // A cancel that was sent first may have come since it was last looked for.
                    if caller.cancel.is_cancelled() {
                        self.halt(Stop::Cancelled);
                    }
                    self.control(control).await;
                }
                // An engine that is stopping must not wait for a reader who may never come back.
                1.. = self.io.reports.recv_many(&mut reports, BATCH), if backlog < BATCH || !running => {
                    self.io.note_activity();
                    for report in reports.drain(..) {
                        self.report(report).await;
                    }
                }
                result = &mut work => break Some(result),
                _ = tick.tick(), if running => {
                    if self.io.take_activity() || backlog > 0 || self.grammar.has_running_tool() {
                        last_heard = Instant::now();
                    } else if last_heard.elapsed() >= limits.silence {
                        self.halt(Stop::Failed(limits.went_silent()));
                    }
                }
            }
            if let Err(error) = self.state.recorder.flush() {
                self.halt(Stop::Failed(error));
            }
        };
        let stop = self.stop.as_ref().map(|(stop, _)| stop.clone());
        self.io.reports.close();
        self.take_ready_reports().await;
        self.halt(Stop::Cancelled);
        let is_sound = matches!(result, Some(Ok(_)));
        let result = match (stop, result) {
            (Some(stop), _) => Err(stop),
            (None, None) => Err(Stop::Cancelled),
            (None, Some(result)) => result.and_then(|returned| returned).map_err(Stop::Failed),
        };
        if result.is_ok() {
            self.assume_accepted(self.plan.receipt);
        }
        Ending { result, is_sound }
    }

    fn halt(&mut self, why: Stop) {
        self.stop.get_or_insert((why, Instant::now() + STOP_TIME));
        self.io.cancel.cancel();
        self.withdraw(|_| true);
    }

    async fn take_ready_reports(&mut self) {
        while let Ok(report) = self.io.reports.try_recv() {
            self.report(report).await;
        }
    }

    async fn report(&mut self, report: Report) {
        match report {
            Report::Event { agent, event } => self.event(agent, event).await,
            Report::Deltas { agent, id, is_reasoning, texts, taken } => {
                let agent = self.grammar.agent_id(&mut self.state.recorder, agent);
                let voice = if is_reasoning { Voice::Reasoning } else { Voice::Text };
                self.grammar.deltas(&mut self.state.recorder, agent, &id, texts, voice);
                let _ = taken.send(());
            }
            Report::Ask { agent, request, reply } => self.ask(agent, request, reply),
            Report::Holds { agent, call, reply } => {
                let paths = touched::by_call(&call, &self.state.services.guide.project);
                let lacks_rules = self.plan.touch(self.state, agent.as_deref(), paths).await;
                let could_land = call.kind == ToolKind::Edit && self.state.record.access != Access::ReadOnly;
                let _ = reply.send(lacks_rules && could_land);
            }
            Report::LatePieces { agent, reply } => drop(reply.send(self.late_pieces(agent))),
            Report::Happened { agent: Some(agent), what, .. } => self.plan.note(self.state, Some(&agent), what),
            Report::Happened { agent: None, what, saved } => {
                tracing::debug!(?what, "the engine said what became of its guidance");
                self.has_named_survivors |= matches!(what, Happened::Compacted(_));
                self.has_noted |= matches!(what, Happened::Accepted(_) | Happened::Rejected(_));
                self.plan.note(self.state, None, what);
                self.save(saved).await;
            }
            Report::State { state, saved } => {
                let engine = self.state.record.engine_mut(&self.profile.name);
                (engine.state, engine.is_parents, engine.is_behind) = (Some(state), false, false);
                self.save(saved).await;
            }
        }
    }

    async fn event(&mut self, agent: Option<String>, mut event: AgentEvent) {
        if let AgentEvent::Notice(notice) = &mut event {
            notice.message = self.state.services.hosting.spelling.text(&notice.message);
        }
        if let AgentEvent::ToolCompleted(end) = &event
            && let Some(id) = self.grammar.running_tool(&end.id).map(str::to_owned)
        {
            self.withdraw(|request| request.tool_id == id);
        }
        let paths = touched::by_event(&event, &self.state.services.guide.project);
        self.plan.touch(self.state, agent.as_deref(), paths).await;
        if matches!(event, AgentEvent::Compacted(_))
            && (agent.is_some() || !std::mem::take(&mut self.has_named_survivors))
        {
            self.assume_accepted(self.plan.receipt);
            self.plan.note(self.state, agent.as_deref(), Happened::Compacted(Survivors::none()));
        }
        self.grammar.take(&mut self.state.recorder, agent, event);
        // A turn that has given its answer is not failed for what the answer cost.
        if self.grammar.expects_another_request
            && let Some(error) = self.grammar.usage.as_ref().and_then(|usage| self.limits.spent(usage))
        {
            self.halt(Stop::Failed(error));
        }
    }

    /// An engine that says nothing of its guidance is taken to have used it, once it shows that its turn ran.
    fn assume_accepted(&mut self, receipt: Receipt) {
        if !self.has_noted {
            self.plan.note(self.state, None, Happened::Accepted(receipt));
        }
    }

    fn late_pieces(&mut self, agent: Option<String>) -> Blocks {
        self.assume_accepted(self.plan.receipt);
        let late = self.plan.more(self.state, agent.as_deref());
        if !late.pieces().is_empty() {
            if !self.has_noted {
                self.plan.note(self.state, agent.as_deref(), Happened::Accepted(late.receipt()));
            }
            let agent = self.grammar.agent_id(&mut self.state.recorder, agent);
            let channel = self.profile.channel.clone();
            self.state.recorder.record(agent, ContextInjected { channel, pieces: late.report() });
        }
        late
    }

    async fn save(&mut self, saved: oneshot::Sender<()>) {
        if let Err(error) = self.state.save().await {
            self.halt(Stop::Failed(error));
        }
        let _ = saved.send(());
    }

    fn ask(&mut self, agent: Option<String>, mut request: ApprovalRequested, reply: oneshot::Sender<Answer>) {
        let agent = self.grammar.adopt(&mut self.state.recorder, agent, &mut request);
        let verdict = self.verdict(&request);
        request.settled = verdict.is_some();
        self.state.recorder.record(agent.clone(), request.clone());
        self.decide(Waiting { request, agent, reply }, verdict);
    }

    fn decide(&mut self, waiting: Waiting, verdict: Option<(Answer, DecidedBy)>) {
        match verdict {
            Some((answer, by)) => self.resolve(waiting, answer, by),
            None => {
                self.state.handle.await_answer(&waiting.request.id);
                self.waiting.push(waiting);
            }
        }
    }

    /// The answer, unless the caller is to give it.
    fn verdict(&self, request: &ApprovalRequested) -> Option<(Answer, DecidedBy)> {
        if self.stop.is_some() {
            return Some((Decision::Deny.into(), DecidedBy::Cancel));
        }
        let SessionState { record, services, spec, handle, .. } = &*self.state;
        let approve = match spec.approve.unwrap_or_default() {
            Approve::Ask if !handle.is_answering() => Approve::Deny,
            approve => approve,
        };
        let patterns = spec.allow_commands.as_deref().unwrap_or_default();
        let answer = policy::out_of_bounds(&services.hosting.approvable, request)
            .or_else(|| policy::decide(record.access, approve, patterns, &record.allowed, request));
        answer.map(|answer| (answer, DecidedBy::Policy))
    }

    async fn control(&mut self, control: Control) {
        match control {
            Control::Answer { id, answer } => {
                let Some(index) = self.waiting.iter().position(|waiting| waiting.request.id == id) else { return };
                let waiting = self.waiting.remove(index);
                if answer.decision == Decision::AllowSession && waiting.request.questions.is_empty() {
                    self.state.record.allowed.insert(policy::grant_key(&waiting.request));
                }
                self.resolve(waiting, answer, DecidedBy::User);
            }
            Control::Steer(steer) if self.profile.capabilities.steer => drop(self.io.steers.send(steer)),
            Control::Steer(steer) => {
                let message = format!("{} cannot be steered. Send the message as a prompt.", self.profile.title);
                let _ = steer.taken.send(Err(Error::new(ErrorKind::Unsupported, message)));
            }
            Control::RequestTool(request, outcome) => {
                // The start of the call came by the other channel.
                self.take_ready_reports().await;
                let id = self.grammar.request_tool(&mut self.state.recorder, request);
                self.state.handle.await_result(id, self.state.recorder.last_seq, outcome);
            }
            Control::StopAnswering => {
                for waiting in std::mem::take(&mut self.waiting) {
                    let verdict = self.verdict(&waiting.request);
                    self.decide(waiting, verdict);
                }
            }
            Control::Notice(notice) => self.state.recorder.record(None, notice),
        }
    }

    /// Resolves the waiting approvals that nobody needs an answer to any more.
    fn withdraw(&mut self, is_moot: impl Fn(&ApprovalRequested) -> bool) {
        for waiting in self.waiting.extract_if(.., |waiting| is_moot(&waiting.request)).collect::<Vec<_>>() {
            self.resolve(waiting, Decision::Deny.into(), DecidedBy::Cancel);
        }
    }

    fn resolve(&mut self, Waiting { request, agent, reply }: Waiting, answer: Answer, by: DecidedBy) {
        self.state.handle.stop_awaiting(&request.id);
        if !answer.is_allowed() && by != DecidedBy::Cancel {
            self.grammar.mark_denied(&request.tool_id);
        }
        self.state.recorder.record(agent, ApprovalResolved { id: request.id, answer: answer.clone(), by });
        let _ = reply.send(answer);
    }
}

/// An engine may be anyone's code, and its panic must still end the turn properly.
pub(super) async fn without_panic<T>(work: impl Future<Output = T>) -> Result<T, Error> {
    let panicked = |_| Error::new(ErrorKind::Other, "the engine panicked, which is a bug in it");
    AssertUnwindSafe(work).catch_unwind().await.map_err(panicked)
}
