//! One open session, and its turns.

use std::collections::HashMap;
use std::sync::Mutex;

use agent_client_protocol_schema::v1 as acp;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;

use super::approval::Asking;
use super::client::{Client, failure, refusal};
use super::prompt;
use super::updates::Updates;
use crate::event::{Outcome, StopReason, TurnEnded};
use crate::serve::lock;
use crate::{AgentEvent, Session, SessionHandle, StoredEvents, Turn};

/// The optional parts of the protocol that the client has.
#[derive(Clone, Copy, Default)]
pub(super) struct Abilities {
    pub forms: bool,
    pub notices: bool,
}

pub(super) struct Thread {
    pub id: acp::SessionId,
    abilities: Abilities,
    session: Mutex<Option<Session>>,
    /// Held through a turn, so that prompts queue.
    updates: tokio::sync::Mutex<Updates>,
    closing: CancellationToken,
    /// Stops the prompts that have come so far.
    interrupt: Mutex<CancellationToken>,
}

impl Thread {
    pub(super) fn new(id: acp::SessionId, session: Session, abilities: Abilities, closing: CancellationToken) -> Self {
        let (updates, interrupt) = (Updates::new(abilities.notices).into(), closing.child_token().into());
        Self { id, abilities, session: Some(session).into(), updates, closing, interrupt }
    }

    pub(super) fn not_open(id: &acp::SessionId) -> acp::Error {
        refusal(acp::ErrorCode::ResourceNotFound, format!("the session {:?} is not open. Load it first.", id.0))
    }

    pub(super) fn with_session<T>(&self, action: impl FnOnce(&Session) -> T) -> Result<T, acp::Error> {
        lock(&self.session).as_ref().map(action).ok_or_else(|| Self::not_open(&self.id))
    }

    pub(super) fn cancel(&self) {
        std::mem::replace(&mut *lock(&self.interrupt), self.closing.child_token()).cancel();
    }

    pub(super) async fn close(&self) {
        self.closing.cancel();
        let _no_turn_runs = self.updates.lock().await;
        let session = lock(&self.session).take();
        if let Some(session) = session {
            session.close().await;
        }
    }

    /// Reads the log for the usage so far, and replays it if there is an audience.
    pub(super) async fn catch_up(&self, events: StoredEvents, audience: Option<&Client>) -> Result<(), acp::Error> {
        let mut updates = self.updates.lock().await;
        for event in events {
            if let (Some(update), Some(client)) = (updates.replayed(event.map_err(failure)?), audience) {
                client.update(&self.id, update).await;
            }
        }
        Ok(())
    }

    pub(super) async fn announce_commands(&self, client: &Client) {
        let Ok(Ok(report)) = self.with_session(Session::context_report) else { return };
        let definitions = report.skills.into_iter().chain(report.commands);
        let commands: Vec<_> = definitions
            .map(|found| acp::AvailableCommand::new(found.name, found.description.unwrap_or(found.source)))
            .collect();
        if !commands.is_empty() {
            let update = acp::SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(commands));
            client.update(&self.id, update).await;
        }
    }

    pub(super) async fn prompt(
        &self,
        blocks: Vec<acp::ContentBlock>,
        client: &Client,
    ) -> Result<acp::StopReason, acp::Error> {
        let interrupt = lock(&self.interrupt).child_token();
        let mut updates = self.updates.lock().await;
        if interrupt.is_cancelled() {
            return Ok(acp::StopReason::Cancelled);
        }
        let (turn, handle) = self.with_session(|session| {
            prompt::from_blocks(session, blocks).map(|prompt| (session.turn(prompt), session.handle()))
        })??;
        let end = self.follow(turn, &handle, &mut updates, client, &interrupt).await;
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
        handle: &SessionHandle,
        updates: &mut Updates,
        client: &Client,
        interrupt: &CancellationToken,
    ) -> Option<TurnEnded> {
        let mut asks = FuturesUnordered::new();
        // Dropping one withdraws its request.
        let mut open_approvals = HashMap::new();
        let (mut end, mut is_cancelled) = (None, false);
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
                    let (request, forms) = (request.clone(), self.abilities.forms);
                    let asking = Asking { client, session: &self.id, request, forms, resolved };
                    asks.push(async move {
                        match asking.ask().await {
                            Some(answer) => drop(handle.answer(&asking.request.id, answer)),
                            None => interrupt.cancel(),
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

fn stop_reason(end: TurnEnded) -> Result<acp::StopReason, acp::Error> {
    match (end.outcome, end.stop_reason, end.error) {
        (Outcome::Cancelled, ..) => Ok(acp::StopReason::Cancelled),
        (_, Some(StopReason::MaxSteps), _) => Ok(acp::StopReason::MaxTurnRequests),
        (_, Some(StopReason::MaxTokens), _) => Ok(acp::StopReason::MaxTokens),
        (_, Some(StopReason::Refusal), _) => Ok(acp::StopReason::Refusal),
        (.., Some(error)) => Err(failure(error)),
        _ => Ok(acp::StopReason::EndTurn),
    }
}
