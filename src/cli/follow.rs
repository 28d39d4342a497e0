//! Following one turn to its end, with the person at the terminal in the loop.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;

use futures::{FutureExt, StreamExt};
use kinet::event::{ApprovalRequested, DecidedBy, Outcome};
use kinet::{AgentEvent, ErrorKind, Event, Session, SessionHandle, Turn};

use super::input::command_name;
use super::output::{hint, or_log, show};
use super::render::{Human, JsonLines, Renderer};
use super::status::Status;
use super::terminal::Terminal;

/// What a turn's events say about the exit status.
#[derive(Default)]
struct Verdict {
    reached_engine: bool,
    denied_by_user: u32,
    status: Option<Status>,
}

impl Verdict {
    fn note(&mut self, event: &Event) {
        match &event.body {
            AgentEvent::TurnStarted(_) => *self = Self::default(),
            AgentEvent::ContextInjected(_) => self.reached_engine = true,
            AgentEvent::ApprovalResolved(resolved)
                if resolved.by == DecidedBy::User && !resolved.answer.is_allowed() =>
            {
                self.denied_by_user += 1;
            }
            AgentEvent::TurnEnded(end) => {
                self.status = Some(match (&end.error, end.outcome) {
                    (Some(error), _) if !self.reached_engine => Status::before_turn(error.kind),
                    (Some(error), _) if error.kind == ErrorKind::Timeout => Status::TimedOut,
                    (Some(_), _) => Status::Failed,
                    (None, Outcome::Cancelled) => Status::Cancelled,
                    (None, _) if end.denied > self.denied_by_user => Status::Denied,
                    (None, _) => Status::Completed,
                });
            }
            _ => {}
        }
    }
}

pub struct Follower<'a> {
    renderer: Box<dyn Renderer>,
    handle: SessionHandle,
    terminal: Option<&'a Terminal>,
    /// Whether a line typed during the turn steers it.
    pub steerable: bool,
    verdict: Verdict,
    /// Lines that wait for the next prompt: commands, and messages that came too late to steer the turn.
    pub unsent: VecDeque<String>,
}

impl<'a> Follower<'a> {
    pub fn new(renderer: Box<dyn Renderer>, handle: SessionHandle, terminal: Option<&'a Terminal>) -> Self {
        Self { renderer, handle, terminal, steerable: false, verdict: Verdict::default(), unsent: VecDeque::new() }
    }

    /// For a session that is under way, shown to a person or as JSON lines.
    pub fn live(session: &Session, is_json: bool, terminal: Option<&'a Terminal>) -> Self {
        let renderer: Box<dyn Renderer> =
            if is_json { Box::new(JsonLines::default()) } else { Box::new(Human::live(session.is_stored())) };
        Self::new(renderer, session.handle(), terminal)
    }

    /// The exit status for the last turn.
    pub fn status(&self, denied_ok: bool) -> Status {
        self.verdict.status.filter(|status| !(denied_ok && *status == Status::Denied)).unwrap_or(Status::Completed)
    }

    pub async fn follow(&mut self, mut turn: Turn) -> io::Result<()> {
        let mut waiting: VecDeque<ApprovalRequested> = VecDeque::new();
        // Events that came while the person was being asked.
        let mut held = VecDeque::new();
        let mut steers = Vec::new();
        let mut keyboard = self.terminal.filter(|_| self.steerable);
        loop {
            // Output is flushed, and the person asked, only when no event is ready: the policy's answer may be next.
            let ready = held.pop_front().map(Some).or_else(|| tokio::task::unconstrained(turn.next()).now_or_never());
            let event = match (ready, self.terminal.zip(waiting.front())) {
                (Some(event), _) => event,
                (None, Some((terminal, request))) => {
                    let is_moot =
                        |event: &AgentEvent| matches!(event, AgentEvent::ApprovalResolved(r) if r.id == request.id);
                    if let Some(answer) = self.ask(terminal.approve(request), &mut turn, &mut held, is_moot).await? {
                        or_log(self.handle.answer(&request.id, answer), "answer an approval");
                    }
                    waiting.pop_front();
                    continue;
                }
                (None, None) => {
                    self.renderer.flush()?;
                    tokio::select! {
                        event = turn.next() => event,
                        Some((terminal, line)) = async { Some((keyboard?, keyboard?.line().await)) } => {
                            keyboard = keyboard.filter(|_| line.is_some());
                            match self.steering_text(terminal, line, &mut turn, &mut held).await? {
                                Some(text) if command_name(&text).is_some() => {
                                    self.renderer.make_way()?;
                                    hint("That command waits for the end of the turn.");
                                    self.unsent.push_back(text);
                                }
                                Some(text) => steers.push((self.handle.steer(&text), text)),
                                None => {}
                            }
                            continue;
                        }
                    }
                }
            };
            let Some(event) = event else { break };
            match &event.body {
                AgentEvent::ApprovalRequested(request) => waiting.push_back(request.clone()),
                AgentEvent::ApprovalResolved(resolved) => waiting.retain(|request| request.id != resolved.id),
                _ => {}
            }
            self.verdict.note(&event);
            self.renderer.render(&event)?;
        }
        for (taken, text) in steers {
            self.unsent.extend(taken.await.is_err().then_some(text));
        }
        self.renderer.flush()
    }

    /// Enter alone holds the output still, so that the message can be typed in peace.
    async fn steering_text(
        &mut self,
        terminal: &Terminal,
        line: Option<String>,
        turn: &mut Turn,
        held: &mut VecDeque<Event>,
    ) -> io::Result<Option<String>> {
        if line.as_deref() != Some("") {
            return Ok(line);
        }
        let is_cancelled =
            |event: &AgentEvent| matches!(event, AgentEvent::TurnEnded(e) if e.outcome == Outcome::Cancelled);
        let typed = self.ask(terminal.ask("Tell the agent:"), turn, held, is_cancelled).await?;
        Ok(typed.flatten().filter(|text| !text.is_empty()))
    }

    /// Waits for the person with the output held back, unless an event makes the question moot.
    async fn ask<T>(
        &mut self,
        question: impl Future<Output = T>,
        turn: &mut Turn,
        held: &mut VecDeque<Event>,
        is_moot: impl Fn(&AgentEvent) -> bool,
    ) -> io::Result<Option<T>> {
        self.renderer.make_way()?;
        let mut question = pin!(question);
        loop {
            tokio::select! {
                answer = &mut question => return Ok(Some(answer)),
                Some(event) = turn.next() => {
                    let moot = is_moot(&event.body);
                    held.push_back(event);
                    if moot {
                        show("\n");
                        return Ok(None);
                    }
                }
            }
        }
    }
}
