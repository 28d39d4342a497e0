//! The sessions that a server has open, and the readers of their logs.
//!
//! A turn's events are drained as they come, and every client reads the log at its own pace. So no client can stall a
//! turn, and none needs a buffer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{lock, off_runtime};
use crate::request::Spelling;
use crate::{Applied, Error, ErrorKind, Op, Runner, Session, SessionBuilder, SessionHandle, SessionInfo, StoredEvents};

const MAX_QUEUED_TURNS: usize = 64;
const BATCH_BYTES: usize = 64 << 10;
/// How often a reader looks for events that another process has logged.
const POLL_TIME: Duration = Duration::from_millis(500);
/// How many of those looks pass before a quiet stream shows that it is alive.
const QUIET_POLLS: u32 = 30;

pub(super) struct Hub {
    runner: Runner,
    /// The server's own, which an agent may come across.
    token: String,
    max_open: usize,
    open: Mutex<HashMap<String, Open>>,
    /// Held while a session opens or closes, since only one of it can be open at a time.
    door: tokio::sync::Mutex<()>,
    bells: Mutex<HashMap<String, watch::Sender<()>>>,
    closed: CancellationToken,
}

struct Open {
    session: Session,
    used: Instant,
    /// Each turn that has not ended holds a clone.
    turns: Arc<()>,
}

pub(super) enum Outcome {
    /// A turn is running or queued, and this cancels it.
    Turn(CancellationToken),
    Other(Applied),
}

impl Hub {
    pub(super) fn new(runner: Runner, token: String, max_open: usize) -> Arc<Self> {
        let (open, door, bells, closed) = Default::default();
        Arc::new(Self { runner, token, max_open, open, door, bells, closed })
    }

    /// Applies `op` to a session. One that is not open here is opened with what `builder` gives, if `op` needs that.
    pub(super) async fn apply<E: From<Error>>(
        self: &Arc<Self>,
        id: &str,
        op: Op,
        builder: impl Future<Output = Result<SessionBuilder, E>>,
    ) -> Result<Outcome, E> {
        if let Some(open) = lock(&self.open).get_mut(id) {
            return Ok(self.submit(open, op)?);
        }
        match op {
            Op::Cancel(_) => return Ok(Outcome::Other(Applied::Cancelled(false))),
            Op::Steer(_) | Op::Answer(_) | Op::ToolResult(_) => {
                return Err(Error::new(ErrorKind::Conflict, "this server is running no turn of that session").into());
            }
            _ => {}
        }
        let builder = builder.await?;
        let _door = self.door.lock().await;
        if !self.is_open(id) {
            self.make_room().await?;
            let session = self.open(builder.expect_request_ids(true)).await?;
            lock(&self.open).insert(id.to_owned(), Open { session, used: Instant::now(), turns: Arc::default() });
        }
        Ok(lock(&self.open).get_mut(id).map_or_else(|| Err(shutting_down()), |open| self.submit(open, op))?)
    }

    /// Opens a session whose engine starts with its first turn.
    pub(super) async fn open(&self, builder: SessionBuilder) -> Result<Session, Error> {
        builder.redact(&self.token).spelling(Spelling::Field).lazy(true).open().await
    }

    fn submit(self: &Arc<Self>, open: &mut Open, op: Op) -> Result<Outcome, Error> {
        if matches!(op, Op::Prompt(_)) && Arc::strong_count(&open.turns) > MAX_QUEUED_TURNS {
            let message = format!("{MAX_QUEUED_TURNS} turns are queued in this session. Wait for some to end.");
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        open.used = Instant::now();
        let mut batches = match open.session.apply(op)? {
            Applied::Turn(turn) => turn.ready_chunks(1024),
            Applied::Pending(events, result) => {
                let (hub, id) = (self.clone(), open.session.id().to_owned());
                return Ok(Outcome::Other(Applied::Pending(events, result.inspect(move |_| hub.ring(&id)).boxed())));
            }
            other => return Ok(Outcome::Other(other)),
        };
        let (hub, id, place) = (self.clone(), open.session.id().to_owned(), open.turns.clone());
        let cancel = CancellationToken::new();
        let cancelled = cancel.clone();
        tokio::spawn(async move {
            while let Some(Some(_)) = cancelled.run_until_cancelled(batches.next()).await {
                hub.ring(&id);
            }
            batches.get_ref().cancel();
            while batches.next().await.is_some() {
                hub.ring(&id);
            }
            drop(place);
        });
        Ok(Outcome::Turn(cancel))
    }

    async fn make_room(&self) -> Result<(), Error> {
        if self.closed.is_cancelled() {
            return Err(shutting_down());
        }
        let oldest = {
            let mut open = lock(&self.open);
            if open.len() < self.max_open {
                return Ok(());
            }
            let idle = open.iter().filter(|(_, open)| !open.session.handle().is_busy());
            let oldest = idle.min_by_key(|(_, open)| open.used).map(|(id, _)| id.clone());
            oldest.and_then(|id| open.remove(&id))
        };
        let message = format!("{} sessions are running. Wait for one, or raise --max-live.", self.max_open);
        let oldest = oldest.ok_or_else(|| Error::new(ErrorKind::LimitReached, message))?;
        oldest.session.close().await;
        Ok(())
    }

    /// The handle of a session. That of one which is not open here reaches nothing.
    pub(super) fn handle(&self, id: &str) -> SessionHandle {
        lock(&self.open).get(id).map(|open| open.session.handle()).unwrap_or_default()
    }

    pub(super) fn withdraw(&self, id: &str, request_id: &str) -> bool {
        lock(&self.open).get(id).is_some_and(|open| open.session.withdraw(request_id))
    }

    fn is_open(&self, id: &str) -> bool {
        lock(&self.open).contains_key(id)
    }

    /// Closes the sessions that have had no turn for `idle`, which also frees them for other processes.
    pub(super) async fn close_idle(&self, idle: Duration) {
        lock(&self.bells).retain(|_, bell| !bell.is_closed());
        self.close(|_, open| {
            if open.session.handle().is_busy() {
                open.used = Instant::now();
            }
            open.used.elapsed() >= idle && !open.session.handle().is_busy()
        })
        .await;
    }

    pub(super) async fn close_if_idle(&self, id: &str) {
        self.close(|open_id, open| open_id == id && !open.session.handle().is_busy()).await;
    }

    pub(super) async fn remove(&self, id: String, discards_work: bool) -> Result<(), Error> {
        self.close(|open_id, _| *open_id == id).await;
        let runner = self.runner.clone();
        off_runtime(move || if discards_work { runner.discard_session(&id) } else { runner.remove_session(&id) }).await
    }

    pub(super) async fn info(&self, id: &str) -> Result<SessionInfo, Error> {
        let (runner, id) = (self.runner.clone(), id.to_owned());
        off_runtime(move || runner.session_info(&id)).await
    }

    /// Cancels every turn, and then lets the readers finish.
    pub(super) async fn shut_down(&self) {
        // The door stays shut until `closed` says so, or a session could open in between.
        let _door = self.door.lock().await;
        self.close_within_door(|_, _| true).await;
        self.closed.cancel();
    }

    async fn close(&self, pick: impl FnMut(&String, &mut Open) -> bool) {
        let _door = self.door.lock().await;
        self.close_within_door(pick).await;
    }

    async fn close_within_door(&self, pick: impl FnMut(&String, &mut Open) -> bool) {
        let closing: Vec<_> = lock(&self.open).extract_if(pick).map(|(_, open)| open.session.close()).collect();
        futures::future::join_all(closing).await;
    }

    /// Ends, as `interrupted`, a turn whose process died. Opening the session does that, and fails if it is in use.
    pub(super) async fn mend(&self, id: &str) -> Result<(), Error> {
        if self.is_open(id) || !self.info(id).await?.in_turn {
            return Ok(());
        }
        let _door = self.door.lock().await;
        if !self.is_open(id) {
            match self.runner.default_session().resume(id).lazy(true).open().await {
                Ok(session) => session.close().await,
                Err(error) => tracing::debug!(kind = ?error.kind, "left a turn open"),
            }
            self.ring(id);
        }
        Ok(())
    }

    pub(super) async fn follow(self: &Arc<Self>, id: &str, after: u64) -> Result<Follower, Error> {
        let bell = lock(&self.bells).entry(id.to_owned()).or_default().subscribe();
        self.mend(id).await?;
        let (runner, owned_id) = (self.runner.clone(), id.to_owned());
        let events = off_runtime(move || runner.events(&owned_id, after.saturating_add(1))).await?;
        Ok(Follower { hub: self.clone(), id: id.to_owned(), events: Arc::new(events.into()), after, bell })
    }

    fn ring(&self, id: &str) {
        if let Some(bell) = lock(&self.bells).get(id) {
            bell.send_replace(());
        }
    }
}

fn shutting_down() -> Error {
    Error::new(ErrorKind::Interrupted, "the server is shutting down")
}

/// One client's place in a session's log.
pub(super) struct Follower {
    hub: Arc<Hub>,
    id: String,
    events: Arc<Mutex<StoredEvents>>,
    /// The last `seq` that the client has.
    after: u64,
    bell: watch::Receiver<()>,
}

impl Follower {
    /// The `seq` and the line of each event that can be read now, up to a batch. `None` if the log fails.
    pub(super) async fn read(&mut self) -> Option<Vec<(u64, String)>> {
        let (events, after) = (self.events.clone(), self.after);
        let batch = move || {
            let (mut lines, mut bytes) = (Vec::new(), 0);
            while bytes < BATCH_BYTES
                && let Some((seq, line)) = lock(&events).next_line().transpose()?
            {
                if seq > after {
                    bytes += line.len();
                    lines.push((seq, line));
                }
            }
            Ok(lines)
        };
        let read = off_runtime(batch).await;
        let lines = read.inspect_err(|error: &Error| tracing::warn!("cannot follow a session: {error}")).ok()?;
        let lines = if lines.is_empty() { self.unlogged() } else { lines };
        self.after = lines.last().map_or(after, |(seq, _)| *seq);
        Some(lines)
    }

    /// The events that come next, if a full disk has kept them from the log.
    fn unlogged(&self) -> Vec<(u64, String)> {
        let next = self
            .hub
            .handle(&self.id)
            .unlogged_events()
            .into_iter()
            .skip_while(|event| event.seq != self.after.checked_add(1));
        next.filter_map(|event| Some((event.seq?, serde_json::to_string(&event).ok()?))).collect()
    }

    /// Waits for events. It gives none after a quiet while, and `None` once the session or the server is gone.
    pub(super) async fn next(&mut self) -> Option<Vec<(u64, String)>> {
        for _ in 0..QUIET_POLLS {
            let is_last_look = self.hub.closed.is_cancelled();
            let lines = self.read().await?;
            if !lines.is_empty() || is_last_look {
                return Some(lines).filter(|lines| !lines.is_empty());
            }
            let rung = tokio::time::timeout(POLL_TIME, self.bell.changed());
            self.hub.closed.run_until_cancelled(rung).await;
        }
        let mended = self.hub.mend(&self.id).await;
        mended.inspect_err(|error| tracing::debug!("stopped following a session: {error}")).ok().map(|()| Vec::new())
    }
}
