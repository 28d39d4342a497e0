//! The loop that runs one turn on a process.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::outbox::{Action, Outbox};
use super::stencil::Stencil;
use super::texts::Voice;
use crate::Error;
use crate::base::error::Logged;
use crate::blocks::Blocks;
use crate::engine::host_tools::STOPPING;
use crate::engine::{Finish, TurnIo};
use crate::event::{AgentEvent, Answer, Steered};
use crate::process::{Output, Process};

/// How long a process gets to wind down after a cancel. The session allows a second.
const CANCEL_TIME: Duration = Duration::from_millis(700);
/// How long it gets when the protocol stopped the turn, and so nobody is in a hurry.
const STOP_TIME: Duration = Duration::from_secs(5);
/// The most output whose deltas are reported together.
const RUN_BYTES: usize = 64 << 10;

/// One turn, in the language of a process that writes lines. It touches neither the process nor the session: it is told
/// what happens, and leaves what is to be done in its [`Outbox`].
pub trait Protocol: Send {
    /// Its outbox, which is emptied before the first line is read and after each call that follows.
    fn outbox(&mut self) -> &mut Outbox;

    /// Takes a line of output. Write it as an `async fn`. Nothing else happens while it waits, so it must not for long.
    fn take_line(&mut self, line: &[u8]) -> impl Future<Output = ()> + Send;

    /// The turn's outcome, once the process is ready for another.
    fn outcome(&mut self) -> Option<Result<Finish, Error>>;

    /// What is known of the outcome, if the process exits or fails to wind down in time.
    fn outcome_so_far(&mut self) -> Option<Result<Finish, Error>> {
        None
    }

    /// Tells the process to stop, after a cancel or [`Outbox::stop`]. Approvals and host calls are over by then.
    fn interrupt(&mut self) {}

    /// Takes the answer to [`Outbox::ask`].
    fn answered(&mut self, _key: &str, _answer: Answer) {}

    /// Takes the answer to [`Outbox::ask_for_late_pieces`].
    fn take_late_pieces(&mut self, _blocks: Blocks) {}

    /// Whether [`steer`](Self::steer) could deliver a message now.
    fn can_steer(&self) -> bool {
        false
    }

    /// Sends a message that the caller gave in mid-turn.
    fn steer(&mut self, _text: &str) {}

    /// A short cut for streaming. After a line that gave only a delta of the text `id`, this takes the `more` of each line
    /// that differs from it only in its text. Keep it, if you keep texts, and give `true` to have it reported. Otherwise
    /// the line comes to [`take_line`](Self::take_line).
    fn extend_text(&mut self, _id: &str, _voice: Voice, _more: &str) -> bool {
        false
    }
}

/// How a turn ended, and in what shape it left the process.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ending {
    /// What to return from [`Conversation::turn`](crate::engine::Conversation::turn).
    pub outcome: Result<Finish, Error>,
    /// Whether the process is known to be waiting for a prompt. If not, [`retire`](super::WarmProcess::retire) it.
    pub is_settled: bool,
}

/// What a task of the turn's comes back with.
enum Finished {
    Approval(String, Answer),
    HostCall(Vec<u8>),
}

/// The lines that would add to the same text as the last one did.
struct Repeats {
    stencil: Stencil,
    agent: Option<String>,
    id: String,
    voice: Voice,
}

impl Repeats {
    /// There are none unless a delta is all that `line` has left in the `outbox`.
    fn of(line: &[u8], outbox: &Outbox) -> Option<Self> {
        let (agent, delta, voice) = match &outbox.actions[..] {
            [(agent, Action::Emit(AgentEvent::TextDelta(delta)))] => (agent, delta, Voice::Text),
            [(agent, Action::Emit(AgentEvent::ReasoningDelta(delta)))] => (agent, delta, Voice::Reasoning),
            _ => return None,
        };
        Some(Self { stencil: Stencil::cut(line, &delta.text)?, agent: agent.clone(), id: delta.id.clone(), voice })
    }
}

/// Runs a turn, whose prompt is in the protocol's outbox, until the protocol gives its outcome.
///
/// After a cancel the process has 0.7 s to wind down, and the commands that it started in this turn are then killed.
pub async fn drive(process: &mut Process, protocol: &mut impl Protocol, io: &TurnIo) -> Ending {
    let began = Instant::now();
    let mut tasks = JoinSet::new();
    let (mut is_cancelled, mut is_stopping) = (false, false);
    let mut cancelled = pin!(io.cancelled());
    let mut steer = pin!(io.next_steer());
    let mut out_of_time = pin!(sleep(STOP_TIME));
    let mut repeats = None;
    let cut_short = |outcome| Ending { outcome, is_settled: false };
    let ending = loop {
        if (protocol.outbox().must_stop || is_cancelled) && !std::mem::replace(&mut is_stopping, true) {
            out_of_time.set(sleep(if is_cancelled { CANCEL_TIME } else { STOP_TIME }));
            tasks.abort_all();
            protocol.interrupt();
        }
        let outcome = protocol.outcome();
        carry_out(protocol.outbox(), process, io, &mut tasks, is_stopping).await;
        if let Some(outcome) = outcome {
            break Ending { outcome, is_settled: true };
        }
        if std::mem::take(&mut protocol.outbox().wants_late_pieces) && !is_stopping {
            protocol.take_late_pieces(io.late_pieces().await);
            continue;
        }
        tokio::select! {
            biased;
            () = &mut cancelled, if !is_cancelled => {
                is_cancelled = true;
                out_of_time.set(sleep(CANCEL_TIME));
            }
            () = &mut out_of_time, if is_stopping => {
                tracing::debug!("the process did not wind down in time");
                break cut_short(protocol.outcome_so_far().unwrap_or_else(|| Ok(Finish::default())));
            }
            Some(finished) = tasks.join_next(), if !is_stopping => match finished.or_log("finish a call") {
                Some(Finished::Approval(key, answer)) => protocol.answered(&key, answer),
                Some(Finished::HostCall(line)) => process.send_bytes(line),
                None => {}
            },
            text = &mut steer, if !is_stopping && protocol.can_steer() => {
                steer.set(io.next_steer());
                protocol.steer(&text);
                protocol.outbox().emit(None, Steered::new(text));
            }
            output = process.next() => match pass_on_repeats(output, repeats.as_ref(), process, protocol, io).await {
                Some(Output::Line(line)) => {
                    io.raw(&line).await;
                    protocol.take_line(&line).await;
                    repeats = Repeats::of(&line, protocol.outbox()).filter(|_| !io.wants_raw());
                }
                Some(Output::Skipped(notice)) => io.emit(notice).await,
                Some(Output::Exited(error)) => break cut_short(protocol.outcome_so_far().unwrap_or(Err(error))),
                None => {}
            },
        }
    };
    if io.is_cancelled() {
        process.kill_commands_since(began).await;
    }
    ending
}

/// Empties the outbox. A turn that is stopping starts no task.
async fn carry_out(
    outbox: &mut Outbox,
    process: &mut Process,
    io: &TurnIo,
    tasks: &mut JoinSet<Finished>,
    stops: bool,
) {
    outbox.must_stop = false;
    outbox.send_frames(process);
    if let Some(state) = outbox.state.take() {
        io.save(state).await;
    }
    for what in outbox.notes.drain(..) {
        io.note(what).await;
    }
    for (agent, action) in outbox.actions.drain(..) {
        let sub_agent = agent.map(|agent| io.sub_agent(agent));
        let io = sub_agent.as_ref().unwrap_or(io);
        match action {
            Action::Emit(event) => io.emit(event).await,
            Action::Ask { key, request } if !stops => {
                let answer = io.ask(request).await;
                tasks.spawn(async { Finished::Approval(key, answer.await) });
            }
            Action::Call { tool, id, input, respond } if !stops => {
                tasks.spawn(
                    tool.call_and_report(id, input, io.clone()).map(|result| Finished::HostCall(respond(result))),
                );
            }
            Action::Call { respond, .. } => process.send_bytes(respond(Err(STOPPING.to_owned()))),
            Action::Ask { .. } => {}
        }
    }
}

/// Reports, as one run, the `repeats` that are ready now. Gives the output that ended the run.
async fn pass_on_repeats(
    first: Output,
    repeats: Option<&Repeats>,
    process: &mut Process,
    protocol: &mut impl Protocol,
    io: &TurnIo,
) -> Option<Output> {
    let Some(Repeats { stencil, agent, id, voice }) = repeats else { return Some(first) };
    let (mut texts, mut bytes, mut next) = (Vec::new(), 0, Some(first));
    while let Some(Output::Line(line)) = &next
        && let Some(text) = stencil.read(line).filter(|text| protocol.extend_text(id, *voice, text))
    {
        bytes += line.len();
        texts.push(text);
        next = if bytes < RUN_BYTES { process.buffered().or_else(|| process.next().now_or_never()) } else { None };
    }
    let sub_agent = agent.clone().map(|agent| io.sub_agent(agent));
    sub_agent.as_ref().unwrap_or(io).emit_deltas(id, *voice == Voice::Reasoning, texts).await;
    next
}
