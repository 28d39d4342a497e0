//! Sessions, their turns and their events.

use std::sync::Arc;

use axum::response::NoContent;
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::{Call, EventStream, Json, Nothing};
use super::failure::Failure;
use super::project::Detail;
use super::state::State;
use crate::event::Decision;
use crate::request::{Cancel, Diff, OpResult, Reply, Steer};
use crate::serve::hub::Outcome;
use crate::serve::off_runtime;
use crate::{ContextReport, Error, ErrorKind, Op, Prompt, SessionInfo, SessionSpec};

pub(super) async fn create(call: Call<Nothing, SessionSpec>) -> Result<Json<SessionInfo, 201>, Failure> {
    call.state.create(call.body).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RemoveQuery {
    /// Also removes one whose worktree has changes that were never applied.
    force: Option<bool>,
}

pub(super) async fn remove(Call { state, id, query, .. }: Call<RemoveQuery>) -> Result<NoContent, Failure> {
    Ok(state.hub.remove(state.session(&id).await?.id, query.force == Some(true)).await.map(|()| NoContent)?)
}

/// Changes, as `git apply` takes them in the project's root.
#[derive(Serialize, JsonSchema)]
pub(super) struct Patch {
    patch: String,
}

pub(super) async fn diff(Call { state, id, query, .. }: Call<Diff>) -> Result<Json<Patch>, Failure> {
    let id = state.session(&id).await?.id;
    off_runtime(move || Ok(Json(Patch { patch: state.runner.diff(&id, query.turn)? }))).await
}

pub(super) async fn context(Call { state, id, query, .. }: Call<Detail>) -> Result<Json<ContextReport>, Failure> {
    let info = state.session(&id).await?;
    off_runtime(move || Ok(query.of(state.resume(&info)?.engine(info.engine).context_report()?))).await
}

async fn perform(state: &Arc<State>, id: &str, mut op: Op) -> Result<OpResult, Failure> {
    match &op {
        Op::Undo(_) | Op::Redo(_) | Op::Apply {} => state.require_writes()?,
        Op::Answer(reply) if reply.answer.decision == Decision::Unknown => {
            return Err(Failure::invalid("the decision must be allow, allow_session or deny"));
        }
        _ => {}
    }
    let (info, request_id) = (state.session(id).await?, op.identify());
    let mut result = match state.apply(&info, op).await? {
        Outcome::Turn(_) => OpResult::default(),
        Outcome::Other(applied) => applied.split().1.await?,
    };
    result.request_id = request_id;
    Ok(result)
}

pub(super) async fn apply(call: Call<Nothing, Op>) -> Result<Json<OpResult>, Failure> {
    perform(&call.state, &call.id, call.body).await.map(Json)
}

/// The turn is running or queued. Whatever becomes of it is in the events.
#[derive(Serialize, JsonSchema)]
pub(super) struct TurnAccepted {
    /// The `request_id` of its `turn_started`. One is made if the prompt has none.
    request_id: String,
}

pub(super) async fn start_turn(call: Call<Nothing, Prompt>) -> Result<Json<TurnAccepted, 202>, Failure> {
    let done = perform(&call.state, &call.id, Op::Prompt(call.body)).await?;
    Ok(Json(TurnAccepted { request_id: done.request_id.unwrap_or_default() }))
}

pub(super) async fn answer(call: Call<Nothing, Reply>) -> Result<NoContent, Failure> {
    perform(&call.state, &call.id, Op::Answer(call.body)).await.map(|_| NoContent)
}

pub(super) async fn steer(call: Call<Nothing, Steer>) -> Result<NoContent, Failure> {
    perform(&call.state, &call.id, Op::Steer(call.body)).await.map(|_| NoContent)
}

/// What a cancel did.
#[derive(Serialize, JsonSchema)]
pub(super) struct Cancellation {
    /// Whether this server was running a turn of the session.
    cancelled: bool,
}

pub(super) async fn cancel(call: Call) -> Result<Json<Cancellation>, Failure> {
    let done = perform(&call.state, &call.id, Op::Cancel(Cancel::default())).await?;
    Ok(Json(Cancellation { cancelled: done.cancelled == Some(true) }))
}

/// Which queued prompt to take back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Withdrawal {
    request_id: String,
}

pub(super) async fn withdraw(Call { state, id, body, .. }: Call<Nothing, Withdrawal>) -> Result<NoContent, Failure> {
    let late = "that prompt is no longer queued. If its turn has begun, cancel the turn.";
    let is_withdrawn = state.hub.withdraw(&state.session(&id).await?.id, &body.request_id);
    is_withdrawn.then_some(NoContent).ok_or_else(|| Error::new(ErrorKind::Conflict, late).into())
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct EventQuery {
    /// The last `seq` that the client has. `Last-Event-ID` beats it.
    after: Option<u64>,
    /// With `false`, the stream ends where the log does.
    follow: Option<bool>,
}

pub(super) async fn events(Call { state, id, headers, query, .. }: Call<EventQuery>) -> Result<EventStream, Failure> {
    let last_id = headers.get("last-event-id").filter(|value| !value.is_empty()).map(|value| {
        let seq = value.to_str().ok().and_then(|text| text.parse().ok());
        seq.ok_or_else(|| Failure::invalid("Last-Event-ID must be the `seq` of an event"))
    });
    let after = last_id.transpose()?.or(query.after).unwrap_or(0);
    let follower = state.hub.follow(&state.session(&id).await?.id, after).await?;
    let follows = query.follow != Some(false);
    let chunks = stream::unfold(follower, move |mut follower| async move {
        let lines = if follows { follower.next().await } else { follower.read().await.filter(|read| !read.is_empty()) };
        Some((lines?.iter().map(|(seq, line)| format!("id: {seq}\ndata: {line}\n\n")).collect(), follower))
    });
    // Something goes out at once, so that the client knows that it is connected.
    Ok(EventStream(stream::iter(["retry: 1000\n\n".to_owned()]).chain(chunks).boxed()))
}
