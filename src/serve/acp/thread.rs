//! One open session, and its turns.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use agent_client_protocol_schema::v1 as acp;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::{RwLock, RwLockReadGuard};
use tokio_util::sync::CancellationToken;

use super::approval::Asking;
use super::client::{Client, Result, failure, refusal};
use super::content;
use super::updates::Updates;
use crate::event::{Outcome, StopReason, TurnEnded};
use crate::request::Reply;
use crate::serve::{lock, off_runtime};
use crate::{AgentEvent, Applied, Op, Session, StoredEvents, Turn};

const REPLAY_BATCH: usize = 64;

pub(super) struct Thread {
    pub id: acp::SessionId,
    /// Whether the client can show a form.
    forms: bool,
    session: RwLock<Option<Session>>,
    /// Held through a turn, so that prompts queue.
    updates: tokio::sync::Mutex<Updates>,
    closing: CancellationToken,
    /// Stops the prompts that have come so far.
    interrupt: Mutex<CancellationToken>,
    /// Holds the attachments that are neither text nor images.
    attachments: Arc<Mutex<Option<tempfile::TempDir>>>,
}

impl Thread {
    pub(super) fn new(
        id: acp::SessionId,
        session: Session,
        offered: &acp::ClientCapabilities,
        closing: CancellationToken,
    ) -> Self {
        let forms = offered.elicitation.as_ref().is_some_and(|elicitation| elicitation.form.is_some());
        let notices = offered.session.as_ref().is_some_and(|session| session.notices.is_some());
        let (updates, interrupt) = (Updates::new(notices).into(), closing.child_token().into());
        Self { id, forms, session: Some(session).into(), updates, closing, interrupt, attachments: Arc::default() }
    }

    pub(super) fn not_open(id: &acp::SessionId) -> acp::Error {
        refusal(acp::ErrorCode::ResourceNotFound, format!("the session {:?} is not open. Load it first.", id.0))
    }

    pub(super) async fn session(&self) -> Result<RwLockReadGuard<'_, Session>> {
        RwLockReadGuard::try_map(self.session.read().await, Option::as_ref).map_err(|_| Self::not_open(&self.id))
    }

    pub(super) fn cancel(&self) {
        std::mem::replace(&mut *lock(&self.interrupt), self.closing.child_token()).cancel();
    }

    pub(super) async fn close(&self) {
        self.closing.cancel();
        let _no_turn_runs = self.updates.lock().await;
        if let Some(session) = self.session.write().await.take() {
            session.close().await;
        }
    }

    /// Reads the log for the usage so far, and replays it if there is an audience.
    pub(super) async fn catch_up(&self, mut events: StoredEvents, audience: Option<&Client>) -> Result<()> {
        let mut updates = self.updates.lock().await;
        loop {
            let batch: Vec<_>;
            (batch, events) = off_runtime(move || (events.by_ref().take(REPLAY_BATCH).collect(), events)).await;
            if batch.is_empty() {
                return Ok(());
            }
            for event in batch {
                if let (Some(update), Some(client)) = (updates.replayed(event.map_err(failure)?), audience) {
                    client.update(&self.id, update).await;
                }
            }
        }
    }

    /// The update that lists the skills and commands, if there are any.
    pub(super) async fn commands(self: Arc<Self>) -> Option<acp::SessionUpdate> {
        let skills = off_runtime(move || self.session.blocking_read().as_ref().map(Session::skills)).await?;
        let commands: Vec<_> = skills
            .into_iter()
            .map(|found| acp::AvailableCommand::new(found.name, found.description.unwrap_or(found.source)))
            .collect();
        let update = Some(commands).filter(|commands| !commands.is_empty()).map(acp::AvailableCommandsUpdate::new);
        update.map(acp::SessionUpdate::AvailableCommandsUpdate)
    }

    pub(super) async fn prompt(&self, blocks: Vec<acp::ContentBlock>, client: &Client) -> Result<acp::StopReason> {
        let interrupt = lock(&self.interrupt).child_token();
        let mut updates = self.updates.lock().await;
        if interrupt.is_cancelled() {
            return Ok(acp::StopReason::Cancelled);
        }
        let session = self.session().await?;
        let attachments = self.attachments.clone();
        let folder = move || match &mut *lock(&attachments) {
            Some(folder) => Ok(folder.path().to_owned()),
            none => {
                let mut private = tempfile::Builder::new();
                private.prefix("kinet-attached-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
                Ok(none.insert(private.tempdir()?).path().to_owned())
            }
        };
        let prompt = off_runtime(move || content::prompt(blocks, folder)).await?;
        let end = match session.apply(Op::Prompt(prompt)).map_err(failure)? {
            Applied::Turn(turn) => self.follow(turn, &session, &mut updates, client, &interrupt).await,
            _ => None,
        };
        match end {
            // The protocol wants this answer to a cancel, whatever else became of the turn.
            _ if interrupt.is_cancelled() => Ok(acp::StopReason::Cancelled),
            Some(end) => stop_reason(end),
            None => Err(refusal(acp::ErrorCode::InternalError, "the session ended during the turn. Load it again.")),
        }
    }

    async fn follow(
        &self,
        mut turn: Turn,
        session: &Session,
        updates: &mut Updates,
        client: &Client,
        interrupt: &CancellationToken,
    ) -> Option<TurnEnded> {
        let mut asks = FuturesUnordered::new();
        // Dropping one withdraws its request.
        let mut open_approvals = HashMap::new();
        let (handle, mut end, mut is_cancelled) = (session.handle(), None, false);
        loop {
            let event = tokio::select! {
                biased;
                () = interrupt.cancelled(), if !is_cancelled => {
                    is_cancelled = true;
                    turn.cancel();
                    continue;
                }
                Some(()) = asks.next() => continue,
                event = turn.next() => event,
            };
            let Some(event) = event else { break };
            match &event.body {
                AgentEvent::ApprovalRequested(request) if handle.waiting_approvals().contains(&request.id) => {
                    let resolved = CancellationToken::new();
                    open_approvals.insert(request.id.clone(), resolved.clone().drop_guard());
                    let (request, forms) = (request.clone(), self.forms);
                    let asking = Asking { client, session: &self.id, request, forms, resolved };
                    asks.push(async move {
                        let Some(answer) = asking.ask().await else { return interrupt.cancel() };
                        if session.apply(Op::Answer(Reply { id: asking.request.id, answer })).is_err() {
                            tracing::debug!("an approval was resolved before the client answered");
                        }
                    });
                }
                AgentEvent::ApprovalResolved(resolved) => drop(open_approvals.remove(&resolved.id)),
                AgentEvent::TurnEnded(ended) => end = Some(ended.clone()),
                _ => {}
            }
            if let Some(update) = updates.live(event) {
                // An ask that waits for room in the outbox must go on being polled, or it would keep that room.
                let mut sending = std::pin::pin!(client.update(&self.id, update));
                loop {
                    tokio::select! {
                        biased;
                        () = &mut sending => break,
                        Some(()) = asks.next() => {}
                    }
                }
            }
        }
        drop(open_approvals);
        asks.count().await;
        end
    }
}

fn stop_reason(end: TurnEnded) -> Result<acp::StopReason> {
    match (end.outcome, end.stop_reason, end.error) {
        (Outcome::Cancelled, ..) => Ok(acp::StopReason::Cancelled),
        (_, Some(StopReason::MaxSteps), _) => Ok(acp::StopReason::MaxTurnRequests),
        (_, Some(StopReason::MaxTokens), _) => Ok(acp::StopReason::MaxTokens),
        (_, Some(StopReason::Refusal), _) => Ok(acp::StopReason::Refusal),
        (.., Some(error)) => Err(failure(error)),
        _ => Ok(acp::StopReason::EndTurn),
    }
}
