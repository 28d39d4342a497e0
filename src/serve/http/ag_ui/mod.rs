//! An AG-UI run: a turn, or the part of one up to or after an approval or a call of the client's own tools.

mod frame;
mod input;
mod translate;

use std::sync::Arc;

use axum::http::StatusCode;
use futures::{StreamExt, stream};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio_util::sync::DropGuard;

use self::frame::Frame;
use self::input::RunInput;
use self::translate::Translator;
use super::api::{Call, EventStream};
use super::failure::Failure;
use super::state::State;
use crate::event::Notice;
use crate::serve::hub::{Follower, Outcome};
use crate::serve::off_runtime;
use crate::{Access, AgentEvent, ErrorKind, Event, Op, Prompt, SessionInfo, SessionSpec};

/// What the query may choose of a new thread's session.
#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub(super) struct Choices {
    /// The working directory: absolute, or from the first root.
    cwd: Option<std::path::PathBuf>,
    /// The engine.
    engine: Option<String>,
    /// The model.
    model: Option<String>,
    /// How hard it thinks.
    effort: Option<String>,
    /// No wider than the server's. By default `workspace`, or the server's if that is narrower.
    access: Option<Access>,
}

/// A run in progress. A client stops one by hanging up, which cancels its turn.
struct Run {
    state: Arc<State>,
    info: SessionInfo,
    follower: Follower,
    translator: Translator,
    /// Cancels the turn, running or queued, if this run started it.
    own_turn: Option<DropGuard>,
    /// Otherwise, the `seq` of the interrupt at which it took the turn up.
    resumed_at: Option<u64>,
}

pub(super) async fn run(call: Call<Choices, RunInput>) -> Result<EventStream, Failure> {
    let Call { state, query: Choices { cwd, engine, model, effort, access }, body: input, .. } = call;
    let id = session_id(&input.thread_id);
    let mut ignored_tools = None;
    let goes_on = input.resume.iter().flatten().next().is_some() || !input.tool_results().is_empty();
    let (info, request_id, own_turn, resumed_at) = if goes_on {
        let info = state.session(&id).await?;
        let seq = resume(&state, &info, &input).await?;
        (info, None, None, Some(seq))
    } else {
        let (prompt, request_id) = (input.prompt()?, uuid::Uuid::new_v4().to_string());
        let spec = SessionSpec { id: Some(id.clone()), cwd, engine, model, effort, access, ..SessionSpec::default() };
        let info = match state.hub.info(&id).await {
            Err(error) if error.kind == ErrorKind::SessionNotFound => state.create(spec).await?,
            _ => state.session(&id).await?,
        };
        ignored_tools = offer_tools(&state, &info, &input).await?;
        let turn = start(&state, &info, prompt.request_id(&request_id)).await?;
        (info, Some(request_id), turn, None)
    };
    let follower = state.hub.follow(&id, resumed_at.unwrap_or(info.last_seq)).await?;
    let (translator, opening) = Translator::start(&input, request_id, ignored_tools);
    let run = Run { state, info, follower, translator, own_turn, resumed_at };
    let chunks = stream::unfold(run, |mut run| async move { Some((run.next().await?, run)) });
    Ok(EventStream(stream::iter([opening]).chain(chunks).map(framed).boxed()))
}

/// The session's id comes from the thread's, so a thread goes on after a restart with nothing else stored.
fn session_id(thread: &str) -> String {
    let hashed = || uuid::Uuid::from_slice(&Sha256::digest(thread)[..16]).unwrap_or_default();
    uuid::Uuid::parse_str(thread).unwrap_or_else(|_| hashed()).to_string()
}

/// Each run names the client's tools anew. An engine that takes none is still of use, so that gives only a notice.
async fn offer_tools(state: &Arc<State>, info: &SessionInfo, input: &RunInput) -> Result<Option<Notice>, Failure> {
    let change = SessionSpec { tools: Some(input.tools()), ..SessionSpec::default() };
    match state.apply(info, Op::Configure(change.into())).await {
        Err(failure) if failure.error.kind == ErrorKind::Unsupported => {
            Ok(Some(Notice::warning("tools_ignored", failure.error.message)))
        }
        offered => offered.map(|_| None),
    }
}

async fn start(state: &Arc<State>, info: &SessionInfo, prompt: Prompt) -> Result<Option<DropGuard>, Failure> {
    // The client has moved on from an interrupt, and nobody else would ever answer it.
    let handle = state.hub.handle(&info.id);
    if !handle.waiting_approvals().is_empty() || !handle.waiting_calls().is_empty() {
        handle.cancel();
    }
    let outcome = state.apply(info, Op::Prompt(prompt)).await?;
    Ok(if let Outcome::Turn(cancel) = outcome { Some(cancel.drop_guard()) } else { None })
}

/// Answers the interrupts and the calls, and gives the `seq` at which the last run stopped.
async fn resume(state: &Arc<State>, info: &SessionInfo, input: &RunInput) -> Result<u64, Failure> {
    let mut after = 0;
    for entry in input.resume.iter().flatten() {
        let (seq, reply) = entry.read().map_err(Failure::invalid)?;
        if seq > info.last_seq {
            return Err(Failure::new(StatusCode::CONFLICT, "that interrupt is not from this thread"));
        }
        // If someone else has answered, or the turn has ended, the events that follow say so.
        if state.apply(info, Op::Answer(reply)).await.is_err() {
            tracing::debug!(seq, "an interrupt was resumed too late");
        }
        after = after.max(seq);
    }
    let handle = state.hub.handle(&info.id);
    let waiting = handle.waiting_calls();
    for reply in input.tool_results() {
        if let Some(seq) = waiting.get(&reply.id) {
            handle.tool_result(reply)?;
            after = after.max(*seq);
        }
    }
    let too_late = || Failure::new(StatusCode::CONFLICT, "no call waits for that result. Send a user's message.");
    Some(after).filter(|after| *after > 0).ok_or_else(too_late)
}

impl Run {
    async fn next(&mut self) -> Option<Vec<Frame>> {
        if self.translator.is_over() {
            return None;
        }
        let Some(lines) = self.follower.next().await else { return Some(self.translator.lose()) };
        let handle = self.state.hub.handle(&self.info.id);
        let waiting: Vec<_> =
            handle.waiting_approvals().into_iter().chain(handle.waiting_calls().into_keys()).collect();
        let events = lines.iter().filter_map(|(_, line)| serde_json::from_str(line).ok());
        Some(events.flat_map(|event| self.translator.take(event, &waiting)).collect())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.translator.is_over() {
            self.own_turn.take().map(DropGuard::disarm);
        } else if let (Some(seq), Ok(runtime)) = (self.resumed_at, Handle::try_current()) {
            runtime.spawn(abandon(self.state.clone(), self.info.clone(), seq));
        }
    }
}

/// Cancels the turn that was running at `seq`. If the log holds its end, the running one is another's.
async fn abandon(state: Arc<State>, info: SessionInfo, seq: u64) {
    let (runner, id) = (state.runner.clone(), info.id.clone());
    let is_end = |event: Event| matches!(event.body, AgentEvent::TurnEnded(_));
    match off_runtime(move || runner.events(&id, seq).map(|events| events.map_while(Result::ok).any(is_end))).await {
        Ok(true) => {}
        Ok(false) => drop(state.hub.handle(&info.id).cancel()),
        Err(error) => tracing::warn!("cannot tell whether an abandoned turn is over: {error}"),
    }
}

fn framed(frames: Vec<Frame>) -> String {
    frames.iter().map(|frame| format!("data: {}\n\n", serde_json::json!(frame))).collect()
}
