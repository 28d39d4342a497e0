//! The caller's side of a session.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures::future::{self, BoxFuture, FutureExt, TryFutureExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::handle::{SessionHandle, Steering};
use super::recorder::Outlet;
use super::schema;
use super::services::Services;
use super::state::SessionState;
use super::stream::Turn;
use super::task::{Job, Task};
use super::turn::TurnJob;
use crate::Error;
use crate::base::error::Logged;
use crate::base::{lock, off_runtime, text};
use crate::engine::Capabilities;
use crate::event::{Access, Notice};
use crate::guidance::ContextReport;
use crate::request::{Cancel, Op, OpResult, Prompt, SessionSpec, check_size};
use crate::store::{EngineRecord, OpenSession};

/// A conversation, on one engine after another. Dropping it cancels its turns and ends its processes.
#[derive(derive_more::Debug)]
#[debug("Session {{ id: {id:?}, cwd: {:?}, .. }}", self.cwd())]
pub struct Session {
    id: String,
    opened_at: u64,
    services: Arc<Services>,
    handle: SessionHandle,
    next: Mutex<NextTurn>,
    jobs: mpsc::UnboundedSender<Job>,
    task: JoinHandle<()>,
    closing: DropGuard,
}

/// What will hold once the jobs that are queued are done.
struct NextTurn {
    engine: String,
    /// The model that was chosen for each engine.
    models: BTreeMap<String, String>,
    spec: SessionSpec,
    /// Each `request_id` that has had its turn, as the log spells it.
    requests: HashSet<String>,
}

/// What an [`Op`] gave.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "dropping a turn cancels it"]
pub enum Applied {
    /// The turn that a prompt started or queued.
    Turn(Turn),
    /// The prompt's `request_id` has had its turn, so nothing was started. This gives that turn's events once more.
    Repeated(Turn),
    /// A steering message is on its way.
    Steering(Steering),
    /// Whether there was a turn to cancel.
    Cancelled(bool),
    /// It is done.
    Done,
}

impl Applied {
    /// The events that the op gives, and its result, which may take a while.
    pub fn split(self) -> (Option<Turn>, BoxFuture<'static, Result<OpResult, Error>>) {
        let at_once = |cancelled| future::ok(OpResult { cancelled, ..OpResult::default() }).boxed();
        match self {
            Self::Turn(turn) | Self::Repeated(turn) => (Some(turn), at_once(None)),
            Self::Steering(taken) => (None, taken.map_ok(|()| OpResult::default()).boxed()),
            Self::Cancelled(cancelled) => (None, at_once(Some(cancelled))),
            Self::Done => (None, at_once(None)),
        }
    }
}

impl Session {
    pub(crate) async fn start(services: Services, spec: SessionSpec, stored: OpenSession) -> Result<Self, Error> {
        let services = Arc::new(services);
        let given = services.clone();
        let take_up = move || Ok((stored.log.reader().requests()?, SessionState::take_up(given, spec, stored)?));
        let (requests, state) = off_runtime::<Result<_, Error>>(take_up).await?;
        let task = Task::start(state).await.map_err(|error| services.for_caller(error))?;
        let SessionState { record, spec, handle, recorder, .. } = &task.state;
        let chosen = |(name, engine): (&String, &EngineRecord)| Some((name.clone(), engine.model.clone()?));
        let models = record.engines.iter().filter_map(chosen).collect();
        let ((jobs, queue), closing) = (mpsc::unbounded_channel(), CancellationToken::new());
        Ok(Self {
            id: record.id.clone(),
            opened_at: recorder.last_seq,
            next: Mutex::new(NextTurn {
                engine: record.engine.clone(),
                models,
                spec: spec.clone(),
                requests: requests.into_keys().collect(),
            }),
            handle: handle.clone(),
            task: tokio::spawn(task.run(queue, closing.clone())),
            services,
            jobs,
            closing: closing.drop_guard(),
        })
    }

    /// The id that resumes it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The `seq` of the last event from before this opening, or 0.
    pub fn opened_at(&self) -> u64 {
        self.opened_at
    }

    /// The working directory.
    pub fn cwd(&self) -> &Path {
        &self.services.guide.project.cwd
    }

    /// What the agent may do.
    pub fn access(&self) -> Access {
        self.services.access
    }

    /// Whether it can be resumed once it is closed, as any can that is not ephemeral.
    pub fn is_stored(&self) -> bool {
        !lock(&self.next).spec.is_ephemeral()
    }

    /// The engine that the next turn uses.
    pub fn engine(&self) -> String {
        lock(&self.next).engine.clone()
    }

    /// The model that the next turn uses, unless that is the engine's own default.
    pub fn model(&self) -> Option<String> {
        let next = lock(&self.next);
        next.models.get(&next.engine).cloned()
    }

    /// The effort that the next turn uses, unless that is the engine's own default.
    pub fn effort(&self) -> Option<String> {
        lock(&self.next).spec.effort_for(None).map(str::to_owned)
    }

    /// What the next turn's engine can honour and report.
    pub fn capabilities(&self) -> Capabilities {
        self.services.engines.get(&self.engine()).map(|engine| engine.profile().capabilities).unwrap_or_default()
    }

    /// A handle to answer, steer and cancel from any task.
    pub fn handle(&self) -> SessionHandle {
        self.handle.clone()
    }

    /// The guidance as it now stands, for the engine that the next turn uses. It blocks while it reads the files.
    pub fn context_report(&self) -> Result<ContextReport, Error> {
        let Services { guide, engines, hosting, .. } = &*self.services;
        ContextReport::of(guide, &engines.get(&self.engine())?.profile().recipient(), hosting.spelling)
    }

    /// The prompt for what a person typed: a leading `/name` invokes that skill or command, if there is one.
    pub fn typed_prompt(&self, text: &str) -> Prompt {
        let mut prompt = Prompt::new(text);
        prompt.typed = true;
        prompt
    }

    /// Does what `op` says. The methods below, and those of the [handle](Self::handle), each do one kind.
    pub fn apply(&self, op: Op) -> Result<Applied, Error> {
        Ok(match op {
            Op::Prompt(prompt) => self.submit(prompt).map_or_else(Applied::Repeated, Applied::Turn),
            Op::Steer(steer) => Applied::Steering(self.handle.steer(steer.text)),
            Op::Cancel(Cancel { request_id: None }) => Applied::Cancelled(self.handle.cancel()),
            Op::Cancel(Cancel { request_id: Some(id) }) => Applied::Cancelled(self.handle.cancel_request(&id)),
            Op::ToolResult(reply) => self.handle.tool_result(reply).map(|()| Applied::Done)?,
            Op::Answer(reply) => self.handle.answer(&reply.id, reply.answer).map(|()| Applied::Done)?,
            Op::Configure(change) => self.configure(*change).map(|()| Applied::Done)?,
        })
    }

    /// Changes the engine, the model, the effort, the three blocks, the limits, the schema, the caller's tools or the
    /// title, for the turns that are started from now on. All but the tools also hold when the session is resumed.
    pub fn configure(&self, change: SessionSpec) -> Result<(), Error> {
        let mut next = lock(&self.next);
        let whole = self.changed_spec(&next, &change).map_err(|error| self.services.for_caller(error))?;
        next.select(change.engine.as_ref(), change.model.as_ref());
        next.spec = whole.clone();
        let _ = self.jobs.send(Job::Configure(Box::new([change, whole])));
        Ok(())
    }

    /// Switches engine, from the next turn on. The new one is told what it missed.
    pub fn set_engine(&self, name: &str) -> Result<(), Error> {
        self.configure(SessionSpec { engine: Some(name.to_owned()), ..SessionSpec::default() })
    }

    /// Switches the engine's model, from the next turn on.
    pub fn set_model(&self, name: &str) -> Result<(), Error> {
        self.configure(SessionSpec { model: Some(name.to_owned()), ..SessionSpec::default() })
    }

    /// Starts a turn, or queues it behind those that have not ended. A prompt that cannot be honoured gives a turn
    /// that fails at once. One whose `request_id` has had its turn starts nothing, and gives that turn's events again.
    pub fn turn(&self, prompt: impl Into<Prompt>) -> Turn {
        self.submit(prompt.into()).unwrap_or_else(|earlier| earlier)
    }

    /// The error is the earlier turn of a prompt that is repeated.
    #[expect(clippy::result_large_err, reason = "both sides are a turn")]
    fn submit(&self, mut prompt: Prompt) -> Result<Turn, Turn> {
        // Only the start of one that is too large is logged.
        let fits = check_size(&prompt.text).inspect_err(|_| {
            self.services.hosting.redactor.text(&mut prompt.text);
            prompt.text = text::summary(&prompt.text, 200);
        });
        let is_sound =
            fits.and_then(|()| prompt.check()).and_then(|()| prompt.schema.iter().try_for_each(schema::check));
        // Held until the job is sent, so that turns run in the order in which the handle lists them.
        let mut next = lock(&self.next);
        if let Some(mut id) = prompt.request_id.clone() {
            self.services.hosting.redactor.text(&mut id);
            if let Some(id) = next.requests.replace(id) {
                let (outlet, earlier) = Outlet::new(CancellationToken::new());
                let _ = self.jobs.send(Job::Replay(id, outlet));
                return Err(earlier);
            }
        }
        let engine = prompt.engine.as_ref().unwrap_or(&next.engine);
        let refusal = is_sound.and_then(|()| self.services.check_support(engine, &next.spec, &prompt)).err();
        if refusal.is_none() {
            next.select(prompt.engine.as_ref(), prompt.model.as_ref());
        }
        (prompt.engine, prompt.model) = (Some(next.engine.clone()), next.models.get(&next.engine).cloned());
        let cancel = self.closing.token().child_token();
        let (outlet, turn) = Outlet::new(cancel.clone());
        let controls = self.handle.enqueue(prompt.request_id.clone(), cancel.clone());
        let _ = self.jobs.send(Job::Turn(Box::new(TurnJob { prompt, refusal, cancel, controls, outlet })));
        Ok(turn)
    }

    /// Adds a notice of the caller's own to the session's log. During a turn it comes in that turn's stream, and the
    /// stream given here is empty.
    pub fn notify(&self, notice: Notice) -> Turn {
        let (outlet, stream) = Outlet::new(CancellationToken::new());
        if let Some(notice) = self.handle.add_to_turn(notice) {
            let _ = self.jobs.send(Job::Notice(notice, outlet));
        }
        stream
    }

    /// Ends the engine's process once the queued turns are over. The next turn resumes it.
    pub fn close_engine(&self) {
        let _ = self.jobs.send(Job::CloseEngine);
    }

    /// Cancels any turn that has not ended, and waits until the engine's processes are gone.
    pub async fn close(self) {
        self.closing.token().cancel();
        self.task.await.or_log("close a session");
    }

    fn changed_spec(&self, next: &NextTurn, change: &SessionSpec) -> Result<SessionSpec, Error> {
        if let Some(field) = change.unchangeable_field() {
            let message = format!("`{field}` cannot change while a session is open. Open the session again with it.");
            return Err(Error::invalid(message));
        }
        let whole = change.over(&next.spec)?;
        whole.check()?;
        change.schema.iter().try_for_each(schema::check)?;
        let wanted = change.model.iter().fold(Prompt::default(), Prompt::model);
        self.services.check_support(change.engine.as_ref().unwrap_or(&next.engine), &whole, &wanted).map(|()| whole)
    }
}

impl NextTurn {
    fn select(&mut self, engine: Option<&String>, model: Option<&String>) {
        self.engine = engine.unwrap_or(&self.engine).clone();
        self.models.extend(model.map(|model| (self.engine.clone(), model.clone())));
    }
}
