//! An engine's line to the session during a turn.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use serde_json::Value;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::blocks::{Blocks, Happened};
use crate::event::{AgentEvent, Answer, ApprovalRequested, Decision, Raw, ToolStarted};

/// How far an engine may run ahead of the session.
const BACKLOG: usize = 256;

/// An engine's line to the session during one turn. Clones share it.
#[derive(Debug, Clone)]
pub struct TurnIo {
    reports: mpsc::Sender<Report>,
    steers: Arc<Mutex<mpsc::UnboundedReceiver<Steer>>>,
    cancel: CancellationToken,
    activity: Arc<AtomicBool>,
    raw: bool,
    agent: Option<String>,
}

/// The session's end of a [`TurnIo`].
pub(crate) struct SessionIo {
    pub reports: mpsc::Receiver<Report>,
    pub steers: mpsc::UnboundedSender<Steer>,
    pub cancel: CancellationToken,
    activity: Arc<AtomicBool>,
}

impl SessionIo {
    pub(crate) fn note_activity(&self) {
        self.activity.store(true, Ordering::Relaxed);
    }

    /// Whether the engine gave any sign of life since the last call.
    pub(crate) fn take_activity(&self) -> bool {
        self.activity.swap(false, Ordering::Relaxed)
    }
}

#[derive(Debug)]
pub(crate) enum Report {
    Event { agent: Option<String>, event: AgentEvent },
    Deltas { agent: Option<String>, id: String, is_reasoning: bool, texts: Vec<String>, taken: oneshot::Sender<()> },
    Ask { agent: Option<String>, request: ApprovalRequested, reply: oneshot::Sender<Answer> },
    Holds { agent: Option<String>, call: Box<ToolStarted>, reply: oneshot::Sender<bool> },
    LatePieces { agent: Option<String>, reply: oneshot::Sender<Blocks> },
    Happened { agent: Option<String>, what: Happened, saved: oneshot::Sender<()> },
    State { state: Value, saved: oneshot::Sender<()> },
}

#[derive(Debug)]
pub(crate) struct Steer {
    pub text: String,
    /// Tells the caller that the engine has it. Dropped unsent if the turn ends first.
    pub taken: oneshot::Sender<Result<(), crate::Error>>,
}

impl Steer {
    fn take(self) -> String {
        let _ = self.taken.send(Ok(()));
        self.text
    }
}

impl TurnIo {
    /// What to tell the model of an edit that is [held](Self::holds).
    pub const HELD: &str = "This edit was not made. Rules apply to its files, and you have them now. Make the edit \
                            again, changed if they call for that.";

    pub(crate) fn new(raw: bool) -> (Self, SessionIo) {
        let (report_sender, reports) = mpsc::channel(BACKLOG);
        let (steers, steer_receiver) = mpsc::unbounded_channel();
        let cancel = CancellationToken::new();
        let activity = Arc::<AtomicBool>::default();
        let io = Self {
            activity: activity.clone(),
            reports: report_sender,
            steers: Arc::new(Mutex::new(steer_receiver)),
            cancel: cancel.clone(),
            raw,
            agent: None,
        };
        (io, SessionIo { reports, steers, cancel, activity })
    }

    /// The same line, with everything marked as coming from the sub-agent that the tool call `tool_id` started.
    pub fn sub_agent(&self, tool_id: impl Into<String>) -> Self {
        Self { agent: Some(tool_id.into()), ..self.clone() }
    }

    /// This line for the main agent, and [`sub_agent`](Self::sub_agent) for another.
    pub(crate) fn of(&self, agent: Option<String>) -> Self {
        Self { agent, ..self.clone() }
    }

    /// Reports an event, and waits if the reader is behind. The events that frame a turn, and those of approvals, are
    /// the session's own and are ignored here.
    pub async fn emit(&self, event: impl Into<AgentEvent>) {
        self.send(Report::Event { agent: self.agent.clone(), event: event.into() }).await;
    }

    /// Reports several deltas of one text. It waits until they are taken, so runs cannot pile up.
    pub(crate) async fn emit_deltas(&self, id: &str, is_reasoning: bool, texts: Vec<String>) {
        if !texts.is_empty() {
            let (taken, was_taken) = oneshot::channel();
            self.send(Report::Deltas { agent: self.agent.clone(), id: id.to_owned(), is_reasoning, texts, taken })
                .await;
            let _ = was_taken.await;
        }
    }

    pub(crate) fn wants_raw(&self) -> bool {
        self.raw
    }

    /// Reports one line of the engine's own protocol, if the caller asked for those. Either way it shows that the
    /// engine has not gone silent.
    pub async fn raw(&self, line: &[u8]) {
        self.activity.store(true, Ordering::Relaxed);
        if self.raw {
            self.emit(Raw::from_line(line)).await;
        }
    }

    /// Stores what it takes to resume this conversation; it comes back as [`Setup::state`](super::Setup::state).
    ///
    /// Call it as soon as there is a conversation to resume, and again whenever the state changes.
    pub async fn save(&self, state: Value) {
        let (saved, stored) = oneshot::channel();
        self.send(Report::State { state, saved }).await;
        let _ = stored.await;
    }

    /// Says what became of the guidance, so that each piece is sent once. If an engine says nothing, a turn that
    /// completes counts as accepted, and a [`Compacted`](crate::event::Compacted) event as leaving no survivors.
    pub async fn note(&self, what: Happened) {
        let (saved, stored) = oneshot::channel();
        self.send(Report::Happened { agent: self.agent.clone(), what, saved }).await;
        let _ = stored.await;
    }

    /// Asks for approval of a tool call that has started. The session applies the policy, and remembers what was
    /// allowed for the session, so the engine need only allow or deny this one call.
    pub async fn ask(&self, request: ApprovalRequested) -> PendingAnswer {
        let (reply, answer) = oneshot::channel();
        self.send(Report::Ask { agent: self.agent.clone(), request, reply }).await;
        PendingAnswer(answer)
    }

    /// Whether a call is an edit that must not run, since the model has yet to read a rule for its files. Complete it as
    /// [`Held`](crate::event::ToolStatus::Held), and give the model the [late pieces](Self::late_pieces).
    pub async fn holds(&self, call: &ToolStarted) -> bool {
        let (reply, holds) = oneshot::channel();
        self.send(Report::Holds { agent: self.agent.clone(), call: Box::new(call.clone()), reply }).await;
        holds.await.unwrap_or(false)
    }

    /// The pieces that have come up in this turn, or that a compaction has taken, for an engine that can add a message
    /// between two model requests. What is not [accepted](Self::note) heads the next turn.
    pub async fn late_pieces(&self) -> Blocks {
        let (reply, pieces) = oneshot::channel();
        self.send(Report::LatePieces { agent: self.agent.clone(), reply }).await;
        pieces.await.unwrap_or_default()
    }

    /// Waits until the turn is to stop.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    /// Whether the turn is to stop.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Waits for a message that the caller sent in mid-turn. The engine that takes one must deliver it in this turn,
    /// and emit [`Steered`](crate::event::Steered). Safe to use in `select!`.
    pub async fn next_steer(&self) -> String {
        let steer = self.steers.lock().await.recv().await;
        match steer {
            Some(steer) => steer.take(),
            None => std::future::pending().await,
        }
    }

    /// Like [`next_steer`](Self::next_steer), without waiting.
    #[cfg(feature = "direct")]
    pub(crate) fn try_steer(&self) -> Option<String> {
        self.steers.try_lock().ok()?.try_recv().ok().map(Steer::take)
    }

    async fn send(&self, report: Report) {
        // With the session gone the turn is over, and `cancelled` says so.
        let _ = self.reports.send(report).await;
    }
}

/// The answer to [`TurnIo::ask`]. It is a denial if the call or the turn ends first.
#[derive(Debug)]
#[must_use = "the tool call must wait for the answer"]
pub struct PendingAnswer(oneshot::Receiver<Answer>);

impl Future for PendingAnswer {
    type Output = Answer;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Answer> {
        Pin::new(&mut self.0).poll(context).map(|answer| answer.unwrap_or_else(|_| Decision::Deny.into()))
    }
}
