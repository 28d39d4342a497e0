//! Finding sessions, and reading long ones a page at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::{Call, Json};
use super::failure::Failure;
use super::state::State;
use crate::serve::off_runtime;
use crate::{History, QueuedPrompt, SessionInfo, Totals};

const PAGE_TURNS: usize = 10;

/// A stored session, and what it waits for in this server.
#[derive(Serialize, JsonSchema)]
pub(super) struct SessionStatus {
    #[serde(flatten)]
    info: SessionInfo,
    /// Whether its turn waits for an approval or an answer.
    needs_answer: bool,
    /// The prompts that wait for their turns, the next first.
    queued: Vec<QueuedPrompt>,
    /// In a search, a passage with one of the words. There is none if the title and the folder have them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    passage: Option<String>,
}

impl SessionStatus {
    fn of(state: &State, info: SessionInfo) -> Self {
        let handle = state.hub.handle(&info.id);
        Self { info, needs_answer: !handle.waiting_approvals().is_empty(), queued: handle.queued(), passage: None }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListQuery {
    /// The most to give. By default, all.
    limit: Option<usize>,
    /// Words, in any order and case, that must each be in the title, the folder, a prompt or an answer.
    query: Option<String>,
    /// Only the attempts of this comparison.
    comparison: Option<String>,
}

pub(super) fn list(Call { state, query, .. }: Call<ListQuery>) -> Result<Json<Vec<SessionStatus>>, Failure> {
    let ListQuery { limit, query, comparison } = query;
    let sessions: Box<dyn Iterator<Item = SessionInfo>> = match limit {
        Some(_) => Box::new(state.runner.recent_sessions()?),
        None => Box::new(state.runner.sessions()?.into_iter()),
    };
    let is_wanted = |info: &SessionInfo| {
        state.settings.serves(&info.cwd) && (comparison.is_none() || info.comparison == comparison)
    };
    let found = sessions.filter(is_wanted).filter_map(|info| {
        let passage = query.as_ref().map_or(Ok(Some(String::new())), |words| state.runner.search_session(&info, words));
        // One log that cannot be read does not hide the others.
        let passage = passage.inspect_err(|error| tracing::warn!("cannot search a session: {error}")).ok()??;
        Some(SessionStatus { passage: Some(passage).filter(|it| !it.is_empty()), ..SessionStatus::of(&state, info) })
    });
    Ok(Json(found.take(limit.unwrap_or(usize::MAX)).collect()))
}

pub(super) async fn show(Call { state, id, .. }: Call) -> Result<Json<SessionStatus>, Failure> {
    state.hub.mend(&state.session(&id).await?.id).await?;
    Ok(Json(SessionStatus::of(&state, state.session(&id).await?)))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct HistoryQuery {
    /// The first `seq` that the client has. By default the page ends where the log does.
    before: Option<u64>,
    /// The most turns to give: 10 by default. A page of long turns has fewer, but never none.
    turns: Option<usize>,
}

pub(super) async fn history(Call { state, id, query, .. }: Call<HistoryQuery>) -> Result<Json<History>, Failure> {
    let id = state.session(&id).await?.id;
    off_runtime(move || Ok(Json(state.runner.history(&id, query.before, query.turns.unwrap_or(PAGE_TURNS))?))).await
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct TotalsQuery {
    /// The last `seq` to count. By default, the end of the log.
    until: Option<u64>,
}

pub(super) async fn totals(Call { state, id, query, .. }: Call<TotalsQuery>) -> Result<Json<Totals>, Failure> {
    let id = state.session(&id).await?.id;
    off_runtime(move || Ok(Json(state.runner.totals(&id, query.until)?))).await
}
