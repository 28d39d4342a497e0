use std::collections::{HashMap, HashSet, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use serde::Serialize;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::base::lock;
use crate::engine::io::Steer;
use crate::event::{Answer, Decision, Event, Notice, ToolRequested};
use crate::request::{ToolReply, check_size};
use crate::tool::ToolResult;
use crate::{Error, ErrorKind};

/// Reaches a session's running turn from any task. It does not keep the session open.
#[derive(Debug, Clone, Default)]
pub struct SessionHandle {
    state: Arc<Mutex<State>>,
    turn_retired: Arc<Notify>,
}

#[derive(Debug, Default)]
struct State {
    /// The running turn, then the queued ones.
    turns: VecDeque<TurnControls>,
    /// The approvals that wait for the caller.
    awaited: HashSet<String>,
    /// The calls of the caller's own tools that wait for it, each with the `seq` of its request.
    calls: HashMap<String, (u64, ToolOutcome)>,
    stopped_answering: bool,
    unlogged: Vec<Event>,
}

type ToolOutcome = oneshot::Sender<Result<ToolResult, Error>>;

#[derive(Debug)]
struct TurnControls {
    request_id: Option<String>,
    cancel: CancellationToken,
    sender: mpsc::UnboundedSender<Control>,
    prompt: Option<QueuedPrompt>,
}

/// A prompt that waits for its turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct QueuedPrompt {
    /// The id that withdraws it.
    pub request_id: String,
    /// Its text.
    pub text: String,
    /// Whether a person typed it. A program may be waiting for the turn of any other, so cancel that one instead.
    pub typed: bool,
    /// The names of its images.
    pub attachments: Vec<String>,
}

#[derive(Debug)]
pub(super) enum Control {
    Answer { id: String, answer: Answer },
    Steer(Steer),
    RequestTool(ToolRequested, ToolOutcome),
    Notice(Notice),
    StopAnswering,
}

/// Resolves once the engine has taken a steering message, or no longer can.
#[derive(Debug)]
#[must_use = "only this says whether the engine took the message"]
pub struct Steering(oneshot::Receiver<Result<(), Error>>);

impl Future for Steering {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let untaken = |_| Err(too_late("no turn was running to take the message. Send it as a prompt."));
        Pin::new(&mut self.0).poll(context).map(|taken| taken.unwrap_or_else(untaken))
    }
}

impl Control {
    pub(super) fn into_notice(self) -> Option<Notice> {
        if let Self::Notice(notice) = self { Some(notice) } else { None }
    }
}

impl SessionHandle {
    /// Answers an `approval_requested` event. A late or repeated answer is an error that changes nothing.
    pub fn answer(&self, id: &str, answer: impl Into<Answer>) -> Result<(), Error> {
        let answer = answer.into();
        if answer.decision == Decision::Unknown {
            return Err(Error::invalid("the decision must be allow, allow_session or deny"));
        }
        let mut state = lock(&self.state);
        match state.awaited.take(id) {
            Some(id) if state.send(Control::Answer { id: id.clone(), answer }).is_ok() => Ok(()),
            _ => Err(too_late(format!("no approval {id:?} is waiting; it may be resolved already"))),
        }
    }

    /// Answers a `tool_requested` event. A late or repeated result is an error that changes nothing.
    pub fn tool_result(&self, ToolReply { id, output, failed }: ToolReply) -> Result<(), Error> {
        let text = output.as_str().map_or_else(|| output.to_string(), str::to_owned);
        // The call must end even so, or the turn would wait for ever.
        let result = check_size(&text).and_then(|()| match failed {
            true => Err(Error::new(ErrorKind::Other, text)),
            false => Ok(text.into()),
        });
        let taken = lock(&self.state).calls.remove(&id).and_then(|(_, outcome)| outcome.send(result).ok());
        taken.ok_or_else(|| too_late(format!("no call {id:?} waits for a result; it may have ended already")))
    }

    /// Sends a message into the running turn, and waits until the engine takes it. On an error the engine has not
    /// seen it, so it can be sent as the next prompt.
    pub fn steer(&self, text: impl Into<String>) -> Steering {
        let text = text.into();
        let checked = match text.trim() {
            "" => Err(Error::invalid("the message is empty. Say what the agent should do.")),
            _ => check_size(&text),
        };
        let (taken, was_taken) = oneshot::channel();
        match checked {
            Ok(()) => drop(lock(&self.state).send(Control::Steer(Steer { text, taken }))),
            Err(error) => drop(taken.send(Err(error))),
        }
        Steering(was_taken)
    }

    /// Cancels the running turn, and says whether there was one. Queued turns go on.
    pub fn cancel(&self) -> bool {
        lock(&self.state).turns.front().map(|turn| turn.cancel.cancel()).is_some()
    }

    /// Cancels the turn with this `request_id`, running or queued, and says whether there was one.
    pub fn cancel_request(&self, request_id: &str) -> bool {
        let is_meant = |turn: &&TurnControls| turn.request_id.as_deref() == Some(request_id);
        lock(&self.state).turns.iter().find(is_meant).map(|turn| turn.cancel.cancel()).is_some()
    }

    /// The prompts with a `request_id` that wait behind the running turn, the next first.
    pub fn queued(&self) -> Vec<QueuedPrompt> {
        let state = lock(&self.state);
        state.turns.iter().skip(1).filter(|turn| !turn.cancel.is_cancelled()).flat_map(|it| it.prompt.clone()).collect()
    }

    /// The id of each call that waits for a result, with the `seq` of its `tool_requested`.
    pub fn waiting_calls(&self) -> HashMap<String, u64> {
        lock(&self.state).calls.iter().map(|(id, (seq, _))| (id.clone(), *seq)).collect()
    }

    /// The ids of the approvals that wait for an answer.
    pub fn waiting_approvals(&self) -> Vec<String> {
        lock(&self.state).awaited.iter().cloned().collect()
    }

    /// Whether a turn is running or queued.
    pub fn is_busy(&self) -> bool {
        !lock(&self.state).turns.is_empty()
    }

    /// Waits until no turn is running or queued. Someone must be reading their events.
    pub async fn idle(&self) {
        loop {
            let retired = self.turn_retired.notified();
            if !self.is_busy() {
                return;
            }
            retired.await;
        }
    }

    /// Says that nobody will answer any more. Approvals that wait, and all later ones, are denied by policy, and
    /// calls of the caller's own tools fail.
    pub fn stop_answering(&self) {
        let mut state = lock(&self.state);
        state.stopped_answering = true;
        state.calls.clear();
        let _ = state.send(Control::StopAnswering);
    }

    /// The last turn's events that the log could not take, as on a full disk. They are written with the next turn, or
    /// when the session closes. Until then, whoever follows the log needs them to see that the turn has ended.
    pub fn unlogged_events(&self) -> Vec<Event> {
        lock(&self.state).unlogged.clone()
    }

    pub(super) fn set_unlogged(&self, events: Vec<Event>) {
        lock(&self.state).unlogged = events;
    }

    pub(super) fn is_answering(&self) -> bool {
        !lock(&self.state).stopped_answering
    }

    pub(super) fn enqueue(
        &self,
        request_id: Option<String>,
        prompt: Option<QueuedPrompt>,
        cancel: CancellationToken,
    ) -> mpsc::UnboundedReceiver<Control> {
        let (sender, controls) = mpsc::unbounded_channel();
        lock(&self.state).turns.push_back(TurnControls { request_id, cancel, sender, prompt });
        controls
    }

    /// Drops a turn that has not begun. That closes its controls, by which the session's task knows to pass it over.
    pub(super) fn dequeue(&self, request_id: &str) -> bool {
        let mut state = lock(&self.state);
        let is_meant = |turn: &TurnControls| turn.prompt.as_ref().is_some_and(|it| it.request_id == request_id);
        let place = state.turns.iter().position(is_meant).filter(|place| *place > 0);
        place.and_then(|place| state.turns.remove(place)).is_some()
    }

    /// From here on nothing more reaches the running turn.
    pub(super) fn retire_turn(&self) {
        let mut state = lock(&self.state);
        state.turns.pop_front();
        state.awaited.clear();
        state.calls.clear();
        self.turn_retired.notify_waiters();
    }

    pub(super) fn await_answer(&self, id: &str) {
        lock(&self.state).awaited.insert(id.to_owned());
    }

    pub(super) fn stop_awaiting(&self, id: &str) {
        lock(&self.state).awaited.remove(id);
    }

    pub(super) fn request_tool(&self, request: ToolRequested) -> oneshot::Receiver<Result<ToolResult, Error>> {
        let (outcome, result) = oneshot::channel();
        let _ = lock(&self.state).send(Control::RequestTool(request, outcome));
        result
    }

    pub(super) fn await_result(&self, id: String, seq: u64, outcome: ToolOutcome) {
        let mut state = lock(&self.state);
        if !state.stopped_answering {
            state.calls.insert(id, (seq, outcome));
        }
    }

    /// Gives the notice back if no turn is running.
    pub(super) fn add_to_turn(&self, notice: Notice) -> Option<Notice> {
        lock(&self.state).send(Control::Notice(notice)).err()?.into_notice()
    }
}

impl State {
    fn send(&self, control: Control) -> Result<(), Box<Control>> {
        let Some(turn) = self.turns.front() else { return Err(control.into()) };
        turn.sender.send(control).map_err(|unsent| unsent.0.into())
    }
}

fn too_late(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Conflict, message)
}
