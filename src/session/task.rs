//! The task that owns a session and does its jobs one by one.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::errand::ErrandJob;
use super::fallback::Routes;
use super::limits::sleep_for;
use super::link::{Attempt, Link};
use super::recorder::Outlet;
use super::revert;
use super::state::SessionState;
use super::turn::{RunningTurn, TurnJob};
use crate::Error;
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::event::Notice;
use crate::request::{Prompt, SessionSpec};
use crate::store::Route;

pub(super) enum Job {
    Turn(Box<TurnJob>),
    Errand(ErrandJob),
    /// The fields that changed, and the whole spec as it now stands.
    Configure(Box<[SessionSpec; 2]>),
    Notice(Notice, Outlet),
    /// Gives the events of the turn that had this `request_id` once more.
    Replay(String, Outlet),
    CloseEngine,
}

pub(super) struct Task {
    link: Link,
    /// The warnings about guidance that the last turn gave, which need no repeating.
    warned: HashSet<String>,
    // Last, so that the session's lock is held until the engine is gone.
    pub state: SessionState,
}

impl Task {
    /// Stores the session and, unless it is lazy, starts its engine.
    pub(super) async fn start(state: SessionState) -> Result<Self, Error> {
        let mut task = Self { link: Link::default(), warned: HashSet::new(), state };
        if task.state.files.is_new {
            task.state.save().await?;
        }
        revert::catch_up(&mut task.state).await;
        if task.state.services.hosting.is_lazy {
            return Ok(task);
        }
        let routes = Routes::of(&mut task.state, &Prompt::default());
        if let Err(error) = task.start_engine(&routes.current).await {
            task.state.services.engines.check_again_after(&error, &routes.current.engine).await;
            // The first turn meets the same failure, and tells of it as it goes on elsewhere.
            routes.has_way_out(&error).then_some(()).ok_or(error)?;
        }
        // A project's first checkpoint reads every file, which is best done while the caller thinks of a prompt.
        let keeping = task.state.services.keeping.clone();
        tokio::task::spawn_blocking(move || keeping.take());
        Ok(task)
    }

    async fn start_engine(&mut self, Route { engine, model }: &Route) -> Result<(), Error> {
        let Self { state, link, .. } = self;
        let (engine, guide) = (state.services.engines.get(engine)?, state.services.guide.clone());
        let to = engine.profile().recipient();
        let held = state.record.engine_mut(&to.engine).ledger.clone();
        let briefing = Arc::new(off_runtime(move || guide.brief(&to, &Prompt::default(), &held)).await?);
        let attempt = Attempt { model: model.as_ref(), input: None, takes_over_from: None };
        link.0 = Some(link.prepare(state, &*engine, &briefing, attempt).await?.open);
        Ok(())
    }

    pub(super) async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Job>, closing: CancellationToken) {
        let Self { link, warned, state } = &mut self;
        loop {
            let idle_limit = state.services.hosting.close_idle_engine_after.filter(|_| link.0.is_some());
            // Jobs come first: a turn that was queued before the close still gets its start and its end.
            let job = tokio::select! {
                biased;
                Some(job) = queue.recv() => job,
                () = closing.cancelled() => break,
                () = sleep_for(idle_limit) => Job::CloseEngine,
            };
            match job {
                // It was withdrawn. What it chose stays chosen, as the caller's side has it.
                Job::Turn(job) if job.controls.is_closed() => state.record.select(job.prompt.engine, job.prompt.model),
                Job::Turn(job) => {
                    revert::catch_up(state).await;
                    RunningTurn::new(state, link, *job).run(warned).await;
                }
                Job::Errand(job) => job.run(state, link).await,
                Job::Configure(specs) => configure(state, *specs).await,
                Job::Notice(notice, outlet) => {
                    state.recorder.record(None, notice);
                    // What cannot be written now stays queued, and the next turn reports the failure.
                    state.recorder.flush().or_log("log a notice");
                    outlet.finish(&mut state.recorder);
                }
                Job::Replay(request_id, outlet) => replay(state, request_id, outlet).await,
                Job::CloseEngine => link.close().await,
            }
        }
        link.close().await;
        state.recorder.flush().or_log("write a session's last events");
        // A session that took no turn still keeps the model and the access that it was opened with.
        state.save().await.or_log("save a session as it closes");
    }
}

async fn configure(state: &mut SessionState, [change, whole]: [SessionSpec; 2]) {
    state.record.store_spec(&change, true);
    // Whoever names an engine wants it tried.
    state.record.outages.retain(|(route, _)| Some(&route.engine) != change.engine.as_ref());
    state.record.select(change.engine, change.model);
    state.record.title = change.title.unwrap_or(std::mem::take(&mut state.record.title));
    state.services.guide.reconfigure(&whole);
    state.spec = whole;
    state.save().await.or_log("save a session's new settings");
}

async fn replay(state: &mut SessionState, request_id: String, outlet: Outlet) {
    let requests = state.requests.clone();
    let events = off_runtime(move || requests.turn_of(&request_id)).await.or_log("read an earlier turn");
    events.into_iter().flatten().for_each(|event| state.recorder.undelivered.push(event));
    outlet.finish(&mut state.recorder);
}
