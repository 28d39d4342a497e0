//! One turn, from `turn_started` to `turn_ended`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::bracket::Stage;
use super::fallback::Routes;
use super::grammar::Grammar;
use super::handle::Control;
use super::limits::{Limits, sleep_for, sleep_until};
use super::link::{Attempt, Link, Ready};
use super::missed::holds_running_turn;
use super::recorder::Outlet;
use super::state::SessionState;
use super::supervise::{Caller, Ending, Stop, Supervisor, without_panic};
use super::{compact, learn, schema};
use crate::Error;
use crate::base::error::Logged;
use crate::base::{off_runtime, text};
use crate::engine::{Engine, Finish, TurnInput, TurnIo};
use crate::event::{
    Change, ContextInjected, EngineSwitched, Notice, Outcome, SCHEMA_VERSION, StopReason, TurnEnded, TurnStarted,
};
use crate::guidance::Briefing;
use crate::request::Prompt;
use crate::store::Route;

/// The prompt for a conversation that has the turn's own, and goes on with another model.
const GO_ON: &str = "Your work on my last request was cut off. Go on with it, and repeat no call that has run.";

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
    routes: Routes,
    stage: Stage,
    /// The files that earlier attempts have touched.
    touched: Vec<PathBuf>,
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
            schema: schema.as_ref().or(state.spec.schema.as_ref()).filter(|_| !job.prompt.compacts).cloned(),
        };
        let (limits, stage) = (Limits::of(&state.spec), Stage::Waiting(state.record.engines.clone()));
        state.record.select(job.prompt.engine.clone(), job.prompt.model.clone());
        let (routes, grammar) = (Routes::of(state, &job.prompt), Grammar::default());
        Self {
            state,
            link,
            job,
            input,
            grammar,
            limits,
            began: Instant::now(),
            found: None,
            routes,
            stage,
            touched: Vec::new(),
        }
    }

    pub(super) async fn run(mut self, warned: &mut HashSet<String>) {
        self.start();
        let began_at = self.state.recorder.last_seq;
        let mut result = self.attempt(warned, None).await;
        while let Err(Stop::Failed(error)) = &result
            && self.fall_back(error).await
        {
            result = self.attempt(warned, Some(began_at)).await;
        }
        self.grammar.close_all(&mut self.state.recorder);
        if self.job.prompt.compacts {
            result = async { compact::start_afresh(self.state, self.link, &self.grammar, result?).await }.await;
        } else if self.state.spec.learn == Some(true) && result.is_ok() {
            self.state.recorder.flush().or_log("log a turn");
            self.job.outlet.offer(&mut self.state.recorder);
            let learning = learn::learn(self.state, &mut self.grammar, &self.routes.current);
            self.job.cancel.run_until_cancelled(learning).await;
        }
        let changes = self.look_back().await;
        self.state.retire(&mut self.job.controls);

        let saved = self.state.save().await.map_err(Stop::from);
        let end = TurnEnded { changes, ..self.conclude(result.and_then(|finish| saved.map(|()| finish))) };
        tracing::debug!(outcome = ?end.outcome, error = ?end.error.as_ref().map(|error| error.kind), "the turn ended");
        let engine = &self.routes.current.engine;
        if let Some(error) = &end.error {
            self.state.services.engines.check_again_after(error, engine).await;
        }
        self.state.recorder.end_turn(end);
        self.state.handle.set_unlogged(self.state.recorder.log.unwritten());
        self.state.files.sync(engine).await.or_log("put an ended turn on the disk");
        self.job.outlet.finish(&mut self.state.recorder);
    }

    fn start(&mut self) {
        let SessionState { record, recorder, requests, services, notices, .. } = &mut *self.state;
        let prompt = &self.job.prompt;
        if record.title.is_empty() {
            let mut prompt = self.input.prompt.clone();
            recorder.redactor.text(&mut prompt);
            record.title = text::summary(&prompt, 80);
        }
        let engine = &self.routes.current.engine;
        let start = TurnStarted {
            schema: SCHEMA_VERSION,
            engine: engine.clone(),
            cwd: services.guide.project.cwd.clone(),
            access: record.access,
            prompt: self.input.prompt.clone(),
            attachments: self.input.images.iter().map(|image| image.name().to_owned()).collect(),
            request_id: prompt.request_id.clone(),
            forked_from: record.parent.as_ref().filter(|_| recorder.last_turn == 0).map(|parent| parent.id.clone()),
        };
        recorder.record(None, start);
        if let Some(id) = &prompt.request_id {
            requests.note_start(id, recorder.last_seq);
        }
        let stands_in =
            |chosen: &Route| format!("{} stands in until {chosen} is likely to be back.", self.routes.current);
        notices.extend(self.routes.passed_over.as_ref().map(|chosen| Notice::info("on_fallback", stands_in(chosen))));
        tracing::debug!(session = record.id, turn = recorder.last_turn, engine, "a turn began");
    }

    /// Says whether the turn goes on with a fallback.
    async fn fall_back(&mut self, error: &Error) -> bool {
        if self.job.cancel.is_cancelled() {
            return false;
        }
        let Some(Route { engine: from, .. }) = self.routes.fall_back(self.state, error, self.grammar.model.clone())
        else {
            return false;
        };
        self.state.services.engines.check_again_after(error, &from).await;
        self.grammar.hand_over(&mut self.state.recorder);
        if holds_running_turn(self.state, &from) {
            self.state.record.engine_mut(&from).left_at.get_or_insert(self.state.recorder.last_seq);
        }
        let (Route { engine: to, model }, error) =
            (self.routes.current.clone(), self.state.services.for_caller(error.clone()));
        self.state.recorder.record(None, EngineSwitched { from, to, model, error });
        true
    }

    async fn attempt(&mut self, warned: &mut HashSet<String>, takes_over_from: Option<u64>) -> Result<Finish, Stop> {
        self.state.recorder.flush()?;
        self.job.outlet.offer(&mut self.state.recorder);
        self.job.refusal.take().map_or(Ok(()), Err)?;
        let (limits, cancel) = (self.limits, self.job.cancel.clone());
        let deadline = limits.time.and_then(|time| self.began.checked_add(time));
        let engine = self.state.services.engines.get(&self.routes.current.engine)?;
        let Ready { mut open, mut plan, delivery, has_prompt } = tokio::select! {
            biased;
            () = cancel.cancelled() => return Err(Stop::Cancelled),
            () = sleep_until(deadline) => return Err(limits.out_of_time().into()),
            () = sleep_for(Some(limits.silence)) => return Err(limits.went_silent().into()),
            prepared = without_panic(self.prepare(&*engine, warned, takes_over_from)) => prepared??,
        };
        let profile = engine.profile();
        let channel = delivery.detour.unwrap_or(&profile.channel).to_owned();
        self.state.recorder.record(None, ContextInjected { channel, pieces: delivery.pieces });
        self.state.notices.extend(delivery.notices);
        self.state.record_notices();
        self.state.recorder.flush()?;

        let mut input = self.input.clone();
        if has_prompt {
            (input.prompt, input.images) = (GO_ON.to_owned(), Vec::new());
        }
        let (io, session_io) = TurnIo::new(self.state.spec.raw == Some(true));
        let (work, receipt) = (open.conversation.turn(input, io), plan.receipt);
        let caller = Caller { cancel: &cancel, controls: &mut self.job.controls, outlet: &self.job.outlet, deadline };
        let supervisor = Supervisor::new(self.state, profile, &mut plan, &mut self.grammar, session_io);
        let Ending { result, is_sound } = supervisor.watch(work, caller).await;
        self.touched.extend(plan.touched);
        let saved = self.state.record.engine_mut(&profile.name);
        saved.left_at.take_if(|_| saved.ledger.newest >= receipt);
        // One that would not stop, or that panicked, is dropped with its processes. The next turn resumes it.
        self.link.0 = is_sound.then_some(open);
        result
    }

    /// The checkpoint is taken while the engine starts.
    async fn prepare(
        &mut self,
        engine: &dyn Engine,
        warned: &mut HashSet<String>,
        takes_over_from: Option<u64>,
    ) -> Result<Ready, Error> {
        let bracket = self.state.bracket();
        let Stage::Waiting(engines) = &self.stage else { return self.get_ready(engine, warned, takes_over_from).await };
        let engines = engines.clone();
        let checkpoint = async { Ok(off_runtime(move || bracket.open(engines)).await) };
        let (before, ready) = tokio::try_join!(checkpoint, self.get_ready(engine, warned, takes_over_from))?;
        self.stage = Stage::Begun(before);
        Ok(ready)
    }

    async fn get_ready(
        &mut self,
        engine: &dyn Engine,
        warned: &mut HashSet<String>,
        takes_over_from: Option<u64>,
    ) -> Result<Ready, Error> {
        let (guide, to, prompt) =
            (self.state.services.guide.clone(), engine.profile().recipient(), self.job.prompt.clone());
        let held = self.state.record.engine_mut(&to.engine).ledger.clone();
        let touched = self.touched.clone();
        let gather = move || {
            let mut briefing = guide.brief(&to, &prompt, &held)?;
            let touched = guide.touch(&mut briefing, &to.loads, touched);
            briefing.named.extend(touched);
            Ok::<_, Error>((Arc::new(briefing), guide.memory.proposal_count()))
        };
        let (briefing, _) = self.found.insert(off_runtime(gather).await?);
        let before = std::mem::replace(warned, briefing.notices.iter().map(|notice| notice.message.clone()).collect());
        self.state.notices.extend(briefing.notices.iter().filter(|notice| !before.contains(&notice.message)).cloned());
        let attempt = Attempt { model: self.routes.current.model.as_ref(), input: Some(&self.input), takes_over_from };
        self.link.prepare(self.state, engine, briefing, attempt).await
    }

    /// Gives what the turn did to the files, and says what it did to the guidance and to memory.
    async fn look_back(&mut self) -> Option<Vec<Change>> {
        let (bracket, stage) = (self.state.bracket(), std::mem::replace(&mut self.stage, Stage::Begun(None)));
        let is_stored = !self.state.spec.is_ephemeral();
        let closing = OptionFuture::from(is_stored.then(|| off_runtime(move || bracket.close(stage))));
        let (guide, engine) =
            (self.state.services.guide.clone(), self.state.services.engines.get(&self.routes.current.engine));
        let to = engine.ok().filter(|_| !self.job.cancel.is_cancelled()).map(|engine| engine.profile().recipient());
        let look = move |(briefing, proposals): (Arc<Briefing>, usize)| {
            let proposed = Some(guide.memory.proposal_count()).filter(|now| *now > proposals).map(|now| {
                let waiting = if now == 1 { "1 proposal waits".to_owned() } else { format!("{now} proposals wait") };
                Notice::info("memory_proposed", format!("{waiting} for you: `kinet memory review`."))
            });
            [to.and_then(|to| guide.changes_since(&briefing, &to)), proposed]
        };
        let looking = OptionFuture::from(self.found.take().map(|found| off_runtime(move || look(found))));
        let (closed, noticed) = tokio::join!(closing, looking);
        let (changes, notices) = closed.unwrap_or_default();
        self.state.notices.extend(noticed.into_iter().flatten().flatten().chain(notices));
        changes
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
