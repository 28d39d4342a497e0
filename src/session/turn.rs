//! One turn, from `turn_started` to `turn_ended`.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::grammar::Grammar;
use super::handle::Control;
use super::limits::{Limits, sleep_for, sleep_until};
use super::link::{Link, Ready};
use super::recorder::Outlet;
use super::state::SessionState;
use super::supervise::{Caller, Ending, Stop, Supervisor, without_panic};
use super::{learn, schema};
use crate::Error;
use crate::base::error::Logged;
use crate::base::{off_runtime, text};
use crate::engine::{Engine, Finish, TurnInput, TurnIo};
use crate::event::{ContextInjected, Notice, Outcome, SCHEMA_VERSION, StopReason, TurnEnded, TurnStarted};
use crate::guidance::Briefing;
use crate::request::Prompt;

pub(super) struct TurnJob {
    /// It names the engine, and any model that was chosen for that.
    pub prompt: Prompt,
    /// Why the turn cannot run at all.
    pub refusal: Option<Error>,
    pub cancel: CancellationToken,
    pub controls: mpsc::UnboundedReceiver<Control>,
    pub outlet: Outlet,
}

pub(super) struct RunningTurn<'a> {
    state: &'a mut SessionState,
    link: &'a mut Link,
    job: TurnJob,
    input: TurnInput,
    grammar: Grammar,
    limits: Limits,
    began: Instant,
    /// The pieces that the turn began with, and the number of proposals that waited then.
    found: Option<(Arc<Briefing>, usize)>,
}

impl<'a> RunningTurn<'a> {
    pub(super) fn new(state: &'a mut SessionState, link: &'a mut Link, job: TurnJob) -> Self {
        let Prompt { text, skill, schema, .. } = &job.prompt;
        let input = TurnInput {
            prompt: skill
                .as_ref()
                .filter(|_| text.trim().is_empty())
                .map_or_else(|| text.clone(), |name| format!("/{name}")),
            images: job.prompt.images().cloned().collect(),
            effort: job.prompt.effort.clone(),
            schema: schema.as_ref().or(state.spec.schema.as_ref()).cloned(),
        };
        let limits = Limits::of(&state.spec);
        Self { state, link, job, input, grammar: Grammar::default(), limits, began: Instant::now(), found: None }
    }

    pub(super) async fn run(mut self, warned: &mut HashSet<String>) {
        self.start();
        let result = self.attempt(warned).await;
        self.grammar.close_all(&mut self.state.recorder);
        if self.state.spec.learn == Some(true) && result.is_ok() {
            self.state.recorder.flush().or_log("log a turn");
            self.job.outlet.offer(&mut self.state.recorder);
            self.job.cancel.run_until_cancelled(learn::learn(self.state, &mut self.grammar)).await;
        }
        self.look_back().await;

        self.state.handle.retire_turn();
        let controls = std::iter::from_fn(|| self.job.controls.try_recv().ok());
        self.state.notices.extend(controls.filter_map(Control::into_notice));
        self.state.record_notices();

        let saved = self.state.save().await.map_err(Stop::from);
        let end = self.conclude(result.and_then(|finish| saved.map(|()| finish)));
        tracing::debug!(outcome = ?end.outcome, error = ?end.error.as_ref().map(|error| error.kind), "the turn ended");
        if let Some(error) = &end.error {
            self.state.services.engines.check_again_after(error, &self.state.record.engine).await;
        }
        self.state.recorder.end_turn(end);
        self.state.handle.set_unlogged(self.state.recorder.log.unwritten());
        self.state.files.sync(&self.state.record.engine).await.or_log("put an ended turn on the disk");
        self.job.outlet.finish(&mut self.state.recorder);
    }

    fn start(&mut self) {
        let (SessionState { record, recorder, .. }, prompt) = (&mut *self.state, &self.job.prompt);
        if record.title.is_empty() {
            let mut prompt = self.input.prompt.clone();
            recorder.redactor.text(&mut prompt);
            record.title = text::summary(&prompt, 80);
        }
        record.select(prompt.engine.clone(), prompt.model.clone());
        let start = TurnStarted {
            schema: SCHEMA_VERSION,
            engine: record.engine.clone(),
            cwd: record.cwd.clone(),
            access: record.access,
            prompt: self.input.prompt.clone(),
            attachments: self.input.images.iter().map(|image| image.name().to_owned()).collect(),
            request_id: prompt.request_id.clone(),
            forked_from: record.parent.as_ref().filter(|_| recorder.last_turn == 0).map(|parent| parent.id.clone()),
        };
        recorder.record(None, start);
        tracing::debug!(session = record.id, turn = recorder.last_turn, engine = record.engine, "a turn began");
    }

    async fn attempt(&mut self, warned: &mut HashSet<String>) -> Result<Finish, Stop> {
        self.state.recorder.flush()?;
        self.job.outlet.offer(&mut self.state.recorder);
        self.job.refusal.take().map_or(Ok(()), Err)?;
        let (limits, cancel) = (self.limits, self.job.cancel.clone());
        let deadline = limits.time.and_then(|time| self.began.checked_add(time));
        let engine = self.state.services.engines.get(&self.state.record.engine)?;
        let Ready { mut open, mut plan, delivery } = tokio::select! {
            biased;
            () = cancel.cancelled() => return Err(Stop::Cancelled),
            () = sleep_until(deadline) => return Err(limits.out_of_time().into()),
            () = sleep_for(Some(limits.silence)) => return Err(limits.went_silent().into()),
            prepared = without_panic(self.prepare(&*engine, warned)) => prepared??,
        };
        let profile = engine.profile();
        self.state.recorder.record(None, ContextInjected { channel: profile.channel.clone(), pieces: delivery.pieces });
        self.state.notices.extend(delivery.notices);
        self.state.record_notices();
        self.state.recorder.flush()?;

        let (io, session_io) = TurnIo::new(self.state.spec.raw == Some(true));
        let work = open.conversation.turn(self.input.clone(), io);
        let caller = Caller { cancel: &cancel, controls: &mut self.job.controls, outlet: &self.job.outlet, deadline };
        let supervisor = Supervisor::new(self.state, profile, &mut plan, &mut self.grammar, session_io);
        let Ending { result, is_sound } = supervisor.watch(work, caller).await;
        // One that would not stop, or that panicked, is dropped with its processes. The next turn resumes it.
        self.link.0 = is_sound.then_some(open);
        result
    }

    async fn prepare(&mut self, engine: &dyn Engine, warned: &mut HashSet<String>) -> Result<Ready, Error> {
        let (guide, to, prompt) =
            (self.state.services.guide.clone(), engine.profile().recipient(), self.job.prompt.clone());
        let held = self.state.record.engine_mut(&to.engine).ledger.clone();
        let gather = move || guide.brief(&to, &prompt, &held).map(|it| (Arc::new(it), guide.memory.proposal_count()));
        let (briefing, _) = self.found.insert(off_runtime(gather).await?);
        let before = std::mem::replace(warned, briefing.notices.iter().map(|notice| notice.message.clone()).collect());
        self.state.notices.extend(briefing.notices.iter().filter(|notice| !before.contains(&notice.message)).cloned());
        self.link.prepare(self.state, engine, briefing, Some(&self.input)).await
    }

    /// Says what the turn did to the guidance and to memory.
    async fn look_back(&mut self) {
        let Some((briefing, proposals)) = self.found.take() else { return };
        let (guide, engine) =
            (self.state.services.guide.clone(), self.state.services.engines.get(&self.state.record.engine));
        let to = engine.ok().filter(|_| !self.job.cancel.is_cancelled()).map(|engine| engine.profile().recipient());
        let look = move || {
            let proposed = Some(guide.memory.proposal_count()).filter(|now| *now > proposals).map(|now| {
                let waiting = if now == 1 { "1 proposal waits".to_owned() } else { format!("{now} proposals wait") };
                Notice::info("memory_proposed", format!("{waiting} for you: `kinet memory review`."))
            });
            [to.and_then(|to| guide.changes_since(&briefing, &to)), proposed]
        };
        self.state.notices.extend(off_runtime(look).await.into_iter().flatten());
    }

    fn conclude(&mut self, result: Result<Finish, Stop>) -> TurnEnded {
        let Grammar { last_text: text, usage, denied, .. } = std::mem::take(&mut self.grammar);
        let duration_ms = u64::try_from(self.began.elapsed().as_millis()).unwrap_or(u64::MAX);
        let mut end = TurnEnded { text, usage, denied, duration_ms, ..TurnEnded::default() };
        let result = result.and_then(|finish| {
            end.stop_reason = Some(finish.stop_reason);
            end.text = finish.text.filter(|text| !text.is_empty()).or(end.text.take());
            if finish.stop_reason == StopReason::MaxSteps {
                return Err(self.limits.out_of_steps().into());
            }
            if let Some(schema) = &self.input.schema {
                end.output = Some(schema::validated(schema, finish.output, end.text.as_deref())?);
            }
            Ok(())
        });
        (end.outcome, end.error) = match result {
            Ok(()) => (Outcome::Completed, None),
            Err(Stop::Cancelled) => (Outcome::Cancelled, None),
            Err(Stop::Failed(error)) => (Outcome::Failed, Some(self.state.services.for_caller(error))),
        };
        end
    }
}
