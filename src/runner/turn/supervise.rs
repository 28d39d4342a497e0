//! Watching an engine at work: its reports, the caller's controls, the reader's pace and the clocks.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use super::tidy::Tidier;
use super::{Stop, policy, sleep_until};
use crate::engine::io::{Report, RunnerIo};
use crate::engine::{Finish, Profile};
use crate::event::{AgentEvent, Answer, ApprovalRequested, ApprovalResolved, ContextInjected, DecidedBy, Decision};
use crate::guidance::discover::Guidance;
use crate::runner::actor::Actor;
use crate::runner::handle::Control;
use crate::runner::recorder::Outlet;
use crate::{Approve, Error, ErrorKind};

/// How long an engine has to stop by itself.
const STOP_TIME: Duration = Duration::from_secs(1);
/// The most reports taken at once, and the most events kept for a reader who is behind.
const BATCH: usize = 256;

pub(super) struct Supervisor<'a> {
    pub actor: &'a mut Actor,
    pub profile: &'a Profile,
    pub guidance: &'a Guidance,
    pub tidier: &'a mut Tidier,
    pub io: RunnerIo,
    pub waiting: Vec<Waiting>,
    /// Why the turn is being stopped, and when the engine's time to stop runs out.
    pub stop: Option<(Stop, Instant)>,
}

/// An approval that the caller has yet to answer.
pub(super) struct Waiting {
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

impl Supervisor<'_> {
    /// Gives the engine's result, or `None` if it would not stop; and why it was stopped, if it was.
    pub(super) async fn watch(
        mut self,
        work: impl Future<Output = Result<Finish, Error>>,
        caller: Caller<'_>,
    ) -> (Option<Result<Finish, Error>>, Option<Stop>) {
        let limits = self.actor.shared.options.limits;
        let mut work = pin!(work);
        let mut cancelled = pin!(caller.cancel.cancelled());
        let mut out_of_time = pin!(sleep_until(caller.deadline));
        let mut tick = tokio::time::interval((limits.silence / 8).clamp(Duration::from_millis(1), STOP_TIME));
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_heard = Instant::now();
        let mut reports = Vec::new();
        let result = loop {
            let backlog = self.actor.recorder.undelivered.len();
            let running = self.stop.is_none();
            tokio::select! {
                biased;
                () = &mut cancelled, if running => self.halt(Stop::Cancelled),
                () = &mut out_of_time, if running => self.halt(Stop::Failed(limits.out_of_time())),
                () = sleep_until(self.stop.as_ref().map(|(_, by)| *by)) => break None,
                Ok(room) = caller.outlet.batches.reserve(), if backlog > 0 => {
                    room.send(self.actor.recorder.take_undelivered());
                }
                Some(control) = caller.controls.recv() => self.control(control),
                // An engine that is stopping must not wait for a reader who may never come back.
                1.. = self.io.reports.recv_many(&mut reports, BATCH), if backlog < BATCH || !running => {
                    self.io.note_activity();
                    reports.drain(..).for_each(|report| self.report(report));
                }
                result = &mut work => break Some(result),
                _ = tick.tick(), if running => {
                    if self.io.take_activity() || backlog > 0 || self.tidier.has_running_tool() {
                        last_heard = Instant::now();
                    } else if last_heard.elapsed() >= limits.silence {
                        self.halt(Stop::Failed(limits.went_silent()));
                    }
                }
            }
            if let Err(error) = self.actor.recorder.flush() {
                self.halt(Stop::Failed(error));
            }
        };
        let stop = self.stop.as_ref().map(|(stop, _)| stop.clone());
        self.io.reports.close();
        while let Ok(report) = self.io.reports.try_recv() {
            self.report(report);
        }
        self.halt(Stop::Cancelled);
        (result, stop)
    }

    fn halt(&mut self, why: Stop) {
        self.stop.get_or_insert((why, Instant::now() + STOP_TIME));
        self.io.cancel.cancel();
        self.withdraw(|_| true);
    }

    fn report(&mut self, report: Report) {
        match report {
            Report::Event { agent, event } => {
                if let AgentEvent::ToolCompleted(end) = &event
                    && let Some(id) = self.tidier.running_tool(&end.id).map(str::to_owned)
                {
                    self.withdraw(|request| request.tool_id == id);
                }
                if let Some(saved) = self.actor.record.engines.get_mut(&self.profile.name) {
                    saved.glob_rules.note_event(&event, self.guidance, &self.actor.shared.guide.project);
                    if agent.is_none() && matches!(event, AgentEvent::Compacted(_)) {
                        saved.memory.forget_history();
                    }
                }
                self.tidier.take(&mut self.actor.recorder, agent, event);
                // A turn that has given its answer is not failed for what the answer cost.
                if self.tidier.expects_another_request
                    && let Some(error) =
                        self.tidier.usage.as_ref().and_then(|u| self.actor.shared.options.limits.spent(u))
                {
                    self.halt(Stop::Failed(error));
                }
            }
            Report::Deltas { id, texts, taken } => {
                self.tidier.deltas(&mut self.actor.recorder, None, &id, texts, false);
                let _ = taken.send(());
            }
            Report::Ask { agent, request, reply } => self.ask(agent, request, reply),
            Report::LatePieces(reply) => {
                let late = self.actor.record.engine_mut(&self.profile.name).glob_rules.take_due(self.guidance);
                if !late.pieces().is_empty() {
                    let channel = self.profile.channel.clone();
                    self.actor.recorder.record(None, ContextInjected { channel, pieces: late.report() });
                }
                let _ = reply.send(late);
            }
            Report::State { mut state, saved } => {
                self.actor.recorder.redactor.value(&mut state);
                self.actor.record.engine_mut(&self.profile.name).state = Some(state);
                if let Err(error) = self.actor.mark_turn_seen(&self.profile.name) {
                    self.halt(Stop::Failed(error));
                }
                let _ = saved.send(());
            }
        }
    }

    fn ask(&mut self, agent: Option<String>, mut request: ApprovalRequested, reply: oneshot::Sender<Answer>) {
        let agent = self.tidier.adopt(&mut self.actor.recorder, agent, &mut request);
        self.actor.recorder.record(agent.clone(), request.clone());
        self.decide(Waiting { request, agent, reply });
    }

    fn decide(&mut self, waiting: Waiting) {
        let Actor { record, shared, .. } = &*self.actor;
        let approve = match shared.options.approve {
            Approve::Ask if !shared.handle.is_answering() => Approve::Deny,
            approve => approve,
        };
        let out_of_bounds = policy::out_of_bounds(&shared.options.approvable, &waiting.request);
        match out_of_bounds.or_else(|| policy::decide(record.access, approve, &record.allowed, &waiting.request)) {
            _ if self.stop.is_some() => self.resolve(waiting, Decision::Deny.into(), DecidedBy::Cancel),
            Some(answer) => self.resolve(waiting, answer, DecidedBy::Policy),
            None => {
                shared.handle.await_answer(&waiting.request.id);
                self.waiting.push(waiting);
            }
        }
    }

    fn control(&mut self, control: Control) {
        match control {
            Control::Answer { id, answer } => {
                let Some(index) = self.waiting.iter().position(|waiting| waiting.request.id == id) else { return };
                let waiting = self.waiting.remove(index);
                if answer.decision == Decision::AllowSession && waiting.request.questions.is_empty() {
                    self.actor.record.allowed.insert(policy::sameness(&waiting.request));
                }
                self.resolve(waiting, answer, DecidedBy::User);
            }
            Control::Steer { steer, .. } if self.profile.capabilities.steer => drop(self.io.steers.send(steer)),
            Control::Steer { refused, .. } => {
                let message = format!("{} cannot be steered. Send the message as a prompt.", self.profile.title);
                let _ = refused.send(Error::new(ErrorKind::Unsupported, message));
            }
            Control::StopAnswering => std::mem::take(&mut self.waiting).into_iter().for_each(|one| self.decide(one)),
            Control::Notice(notice) => self.actor.recorder.record(None, notice),
        }
    }

    /// Resolves the waiting approvals that nobody needs an answer to any more.
    fn withdraw(&mut self, is_moot: impl Fn(&ApprovalRequested) -> bool) {
        for waiting in self.waiting.extract_if(.., |waiting| is_moot(&waiting.request)).collect::<Vec<_>>() {
            self.resolve(waiting, Decision::Deny.into(), DecidedBy::Cancel);
        }
    }

    fn resolve(&mut self, Waiting { request, agent, reply }: Waiting, answer: Answer, by: DecidedBy) {
        self.actor.shared.handle.stop_awaiting(&request.id);
        if !answer.is_allowed() && by != DecidedBy::Cancel {
            self.tidier.mark_denied(&request.tool_id);
        }
        self.actor.recorder.record(agent, ApprovalResolved { id: request.id, answer: answer.clone(), by });
        let _ = reply.send(answer);
    }
}
