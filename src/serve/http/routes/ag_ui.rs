//! An AG-UI run: a turn, or the part of one up to or after an approval.

use axum::http::StatusCode;
use futures::{StreamExt, stream};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::serve::ag_ui::{Frame, RunInput, Translator};
use crate::serve::http::call::{Call, EventStream};
use crate::serve::http::failure::Failure;
use crate::serve::http::state::State;
use crate::serve::hub::{Follower, Outcome};
use crate::tool::Image;
use crate::{Access, ErrorKind, Op, Prompt, SessionHandle, SessionInfo, SessionSpec};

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
    /// No wider than the server's. By default `workspace`, or the server's if that is narrower.
    access: Option<Access>,
}

/// A run in progress. A client stops one by hanging up, which cancels its turn.
struct Run {
    follower: Follower,
    translator: Translator,
    handle: Option<SessionHandle>,
    /// Cancels the turn, running or queued, if this run started it.
    own_turn: Option<CancellationToken>,
}

pub(super) async fn run(
    Call { state, query, body: input, .. }: Call<Choices, RunInput>,
) -> Result<EventStream, Failure> {
    let id = session_id(&input.thread_id);
    let (after, request_id, own_turn) = match input.resume.as_deref() {
        Some([_, ..]) => (resume(&state, &state.session(&id)?, &input)?, None, None),
        _ => {
            let (prompt, request_id) = (prompt(&input)?, uuid::Uuid::new_v4().to_string());
            let info = match state.runner().session_info(&id) {
                Err(error) if error.kind == ErrorKind::SessionNotFound => {
                    let Choices { cwd, engine, model, access } = query;
                    state
                        .create(SessionSpec {
                            id: Some(id.clone()),
                            cwd,
                            engine,
                            model,
                            access,
                            ..SessionSpec::default()
                        })
                        .await?
                }
                _ => state.session(&id)?,
            };
            let turn = start(&state, &info, prompt.request_id(&request_id)).await?;
            (info.last_seq, Some(request_id), turn)
        }
    };
    let follower = state.hub.follow(&id, after).await?;
    let (translator, opening) = Translator::start(&input, request_id);
    let run = Run { follower, translator, handle: state.hub.handle(&id), own_turn };
    let chunks = stream::unfold(run, |mut run| async move { Some((framed(run.next().await?), run)) });
    Ok(EventStream::new(stream::iter([framed(opening)]).chain(chunks)))
}

/// The session's id comes from the thread's, so a thread goes on after a restart with nothing else stored.
fn session_id(thread: &str) -> String {
    let hashed = || uuid::Uuid::from_slice(&Sha256::digest(thread)[..16]).unwrap_or_default();
    uuid::Uuid::parse_str(thread).unwrap_or_else(|_| hashed()).to_string()
}

fn prompt(input: &RunInput) -> Result<Prompt, Failure> {
    let (text, images) = input.prompt().map_err(Failure::invalid)?;
    images
        .into_iter()
        .try_fold(Prompt::new(text), |prompt, base64| Ok(prompt.image(Image::from_base64("image", base64)?)))
}

async fn start(state: &State, info: &SessionInfo, prompt: Prompt) -> Result<Option<CancellationToken>, Failure> {
    // The client has moved on from an interrupt, and nobody else would ever answer it.
    if let Some(handle) = state.hub.handle(&info.id).filter(|handle| !handle.waiting_approvals().is_empty()) {
        handle.cancel();
    }
    Ok(if let Outcome::Turn(cancel) = state.apply(info, Op::Prompt(prompt)).await? { Some(cancel) } else { None })
}

/// Answers the interrupts, and gives the `seq` at which the last run stopped.
fn resume(state: &State, info: &SessionInfo, input: &RunInput) -> Result<u64, Failure> {
    let mut after = 0;
    for entry in input.resume.iter().flatten() {
        let (seq, approval, answer) = entry.read().map_err(Failure::invalid)?;
        if seq > info.last_seq {
            return Err(Failure::new(StatusCode::CONFLICT, "that interrupt is not from this thread"));
        }
        // If someone else has answered, or the turn has ended, the events that follow say so.
        let _ = state.hub.handle(&info.id).map(|handle| handle.answer(approval, answer));
        after = after.max(seq);
    }
    Ok(after)
}

impl Run {
    async fn next(&mut self) -> Option<Vec<Frame>> {
        if self.translator.is_over() {
            return None;
        }
        let Some(lines) = self.follower.next().await else { return Some(self.translator.lose()) };
        let waiting = self.handle.as_ref().map(SessionHandle::waiting_approvals).unwrap_or_default();
        let events = lines.iter().filter_map(|(_, line)| serde_json::from_str(line).ok());
        Some(events.flat_map(|event| self.translator.take(event, &waiting)).collect())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.translator.is_over() {
            return;
        }
        if let Some(turn) = &self.own_turn {
            return turn.cancel();
        }
        // What the client did not wait for may hold the end of its turn, and then the running one is another's.
        while let Ok(lines @ [_, ..]) = self.follower.read().as_deref() {
            let events = lines.iter().filter_map(|(_, line)| serde_json::from_str(line).ok());
            events.for_each(|event| drop(self.translator.take(event, &[])));
        }
        if let Some(handle) = self.handle.as_ref().filter(|_| self.translator.is_in_turn()) {
            handle.cancel();
        }
    }
}

fn framed(frames: Vec<Frame>) -> String {
    frames.iter().map(|frame| format!("data: {}\n\n", serde_json::json!(frame))).collect()
}
