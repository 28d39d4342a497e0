//! The caller's side of a session.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::applied::Applied;
use super::compact;
use super::errand::{Errand, ErrandJob};
use super::handle::{QueuedPrompt, SessionHandle};
use super::recorder::Outlet;
use super::requests::Requests;
use super::schema;
use super::services::Services;
use super::state::SessionState;
use super::stream::Turn;
use super::task::{Job, Task};
use super::turn::TurnJob;
use crate::base::error::Logged;
use crate::base::{lock, off_runtime, text};
use crate::engine::Capabilities;
use crate::event::{Access, Notice, Restored, Reverted};
use crate::guidance::ContextReport;
use crate::guidance::discover::Definition;
use crate::request::{Cancel, Checked, Op, OpResult, Prompt, Redo, SessionSpec, Undo, check_size};
use crate::store::{EngineRecord, OpenSession};
use crate::{Error, ErrorKind};

/// A conversation, on one engine after another. Dropping it cancels its turns and ends its processes.
#[derive(derive_more::Debug)]
#[debug("Session {{ id: {id:?}, cwd: {:?}, .. }}", self.cwd())]
pub struct Session {
    id: String,
    opened_at: u64,
    services: Arc<Services>,
    handle: SessionHandle,
    requests: Arc<Requests>,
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
}

impl Session {
    pub(crate) async fn start(services: Services, spec: SessionSpec, stored: OpenSession) -> Result<Self, Error> {
        let services = Arc::new(services);
        let given = services.clone();
        let state = off_runtime(move || SessionState::take_up(given, spec, stored)).await?;
        let task = Task::start(state).await.map_err(|error| services.for_caller(error))?;
        let SessionState { record, spec, handle, recorder, requests, .. } = &task.state;
        let chosen = |(name, engine): (&String, &EngineRecord)| Some((name.clone(), engine.model.clone()?));
        let models = record.engines.iter().filter_map(chosen).collect();
        let ((jobs, queue), closing) = (mpsc::unbounded_channel(), CancellationToken::new());
        Ok(Self {
            id: record.id.clone(),
            opened_at: recorder.last_seq,
            next: Mutex::new(NextTurn { engine: record.engine.clone(), models, spec: spec.clone() }),
            requests: requests.clone(),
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

    /// The working directory, which is in its worktree if it has one.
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

    /// The skills and commands that a prompt can invoke. It blocks while it reads their files.
    pub fn skills(&self) -> Vec<Definition> {
        self.services.guide.skills()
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
            Op::Undo(undo) => self.queue(Errand::Undo(undo)),
            Op::Redo(redo) => self.queue(Errand::Redo(redo)),
            Op::Diff(diff) => self.queue(Errand::Diff(diff.turn)),
            Op::Apply {} => self.queue(Errand::Apply),
            Op::Check(check) => self.queue(Errand::Check(check.command)),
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

    /// Starts a turn in which the model sums up the conversation, with most care for `focus` if that is not empty. If
    /// it completes, the event `compacted` comes, and every engine goes on from that summary alone, with its guidance
    /// sent anew. An undo of the turn brings the conversation back.
    pub fn compact(&self, focus: &str) -> Turn {
        self.turn(compact::prompt(focus))
    }

    /// The error is the earlier turn of a prompt that is repeated.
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
        let is_new = prompt.request_id.as_deref().map_or(Ok(true), |id| self.requests.claim(id));
        if let (Ok(false), Some(id)) = (&is_new, &prompt.request_id) {
            let (outlet, earlier) = Outlet::new(CancellationToken::new());
            let _ = self.jobs.send(Job::Replay(id.clone(), outlet));
            return Err(earlier);
        }
        let engine = prompt.engine.as_ref().unwrap_or(&next.engine);
        let refusal =
            is_sound.and(is_new).and_then(|_| self.services.support().check_turn(engine, &next.spec, &prompt)).err();
        if refusal.is_none() {
            next.select(prompt.engine.as_ref(), prompt.model.as_ref());
        }
        (prompt.engine, prompt.model) = (Some(next.engine.clone()), next.models.get(&next.engine).cloned());
        let cancel = self.closing.token().child_token();
        let (outlet, turn) = Outlet::new(cancel.clone());
        let controls = self.handle.enqueue(prompt.request_id.clone(), self.as_queued(&prompt), cancel.clone());
        let _ = self.jobs.send(Job::Turn(Box::new(TurnJob { prompt, refusal, cancel, controls, outlet })));
        Ok(turn)
    }

    fn as_queued(&self, prompt: &Prompt) -> Option<QueuedPrompt> {
        let (mut request_id, mut text) = (prompt.request_id.clone()?, prompt.text.clone());
        self.services.hosting.redactor.text(&mut request_id);
        self.services.hosting.redactor.text(&mut text);
        let attachments = prompt.images().map(|image| image.name().to_owned()).collect();
        Some(QueuedPrompt { request_id, text, typed: prompt.typed, attachments })
    }

    /// Takes back a [queued](SessionHandle::queued) prompt, and says whether it still waited. Unlike a cancelled one it
    /// gets no turn, so its stream is empty and no model hears of it. An engine or a model that it named stays chosen.
    pub fn withdraw(&self, request_id: &str) -> bool {
        let _in_order = lock(&self.next);
        let was_waiting = self.handle.dequeue(request_id);
        if was_waiting {
            self.requests.release(request_id);
        }
        was_waiting
    }

    /// Takes back the last turn, or every turn from `turn` on: its changes, and the model's memory of it. If a later
    /// edit would be lost, nothing changes and the error is [`Conflict`](ErrorKind::Conflict). This and the next four
    /// wait for the queued turns, whose events someone must be reading.
    pub async fn undo(&self, turn: Option<u32>) -> Result<Reverted, Error> {
        Ok(self.result_of(Errand::Undo(Undo { turn, dry_run: false })).await?.reverted.unwrap_or_default())
    }

    /// Takes the last undo back.
    pub async fn redo(&self) -> Result<Reverted, Error> {
        Ok(self.result_of(Errand::Redo(Redo::default())).await?.reverted.unwrap_or_default())
    }

    /// A patch for `git apply` in the project's root: what one turn changed, or else the whole session.
    pub async fn diff(&self, turn: Option<u32>) -> Result<String, Error> {
        Ok(self.result_of(Errand::Diff(turn)).await?.patch.unwrap_or_default())
    }

    /// Brings the changes in the session's worktree to the checkout. On a conflict nothing changes.
    pub async fn apply_worktree(&self) -> Result<Restored, Error> {
        Ok(self.result_of(Errand::Apply).await?.applied.unwrap_or_default())
    }

    /// Runs a shell command in the working directory, with no more access than the agent has.
    pub async fn check(&self, command: impl Into<String>) -> Result<Checked, Error> {
        Ok(self.result_of(Errand::Check(command.into())).await?.checked.unwrap_or_default())
    }

    async fn result_of(&self, errand: Errand) -> Result<OpResult, Error> {
        self.queue(errand).split().1.await
    }

    fn queue(&self, errand: Errand) -> Applied {
        let ((outlet, events), (result, outcome)) = (Outlet::new(CancellationToken::new()), oneshot::channel());
        let (_in_order, cancel) = (lock(&self.next), self.closing.token().child_token());
        let controls = self.handle.enqueue(None, None, cancel.clone());
        let _ = self.jobs.send(Job::Errand(ErrandJob { errand, cancel, controls, outlet, result }));
        let closed = |_| Err(Error::new(ErrorKind::Interrupted, "the session has closed"));
        Applied::Pending(events, outcome.map(move |outcome| outcome.unwrap_or_else(closed)).boxed())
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
        let engine = change.engine.as_ref().unwrap_or(&next.engine);
        self.services.support().check_spec(engine, &whole, change.model.as_ref()).map(|()| whole)
    }
}

impl NextTurn {
    fn select(&mut self, engine: Option<&String>, model: Option<&String>) {
        self.engine = engine.unwrap_or(&self.engine).clone();
        self.models.extend(model.map(|model| (self.engine.clone(), model.clone())));
    }
}
