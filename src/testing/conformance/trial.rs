//! One run of a case: its rig, its session, and the comparisons that the cases share.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;

use crate::base::text;
use crate::event::{GrammarError, Outcome, ToolCompleted, ToolStarted, TurnEnded, check_grammar};
use crate::testing::{Rig, Scenario, Target};
use crate::{Access, AgentEvent, Error, Event, Session, SessionBuilder};

const SHOWN_CHARS: usize = 600;
/// Long enough for a real CLI on a loaded machine.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(180);

pub(super) type Checked = Result<(), Problem>;

/// What was wrong in a [`Failure`](super::Failure).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The rig could not be made, or the session did not open.
    #[error("cannot start: {0}")]
    Setup(#[from] Error),
    /// The events break the grammar.
    #[error("bad grammar at {0}")]
    Grammar(#[from] GrammarError),
    /// An event, a file or the model's input is not as it should be.
    #[error("{what}: expected {expected}, found {found}")]
    #[non_exhaustive]
    Mismatch {
        /// What was compared.
        what: String,
        /// What it should be.
        expected: String,
        /// What it is.
        found: String,
    },
    /// The case did not finish.
    #[error("not finished after {} s", TIME_LIMIT.as_secs())]
    TimedOut,
}

pub(super) struct Trial {
    target: Target,
    session: Option<Session>,
    /// Kept until the session has closed.
    rig: Option<Arc<Rig>>,
    events: Vec<Event>,
}

/// The events of one turn.
pub(super) struct Played {
    pub events: Vec<Event>,
    pub ended: TurnEnded,
}

impl Trial {
    pub fn new(target: Target) -> Self {
        Self { target, session: None, rig: None, events: Vec::new() }
    }

    pub async fn rig(&mut self, scenario: Scenario) -> Result<Arc<Rig>, Problem> {
        let rig = Rig::new(self.target.clone(), scenario).await?;
        Ok(Arc::clone(self.rig.insert(Arc::new(rig))))
    }

    pub async fn open(&mut self, session: SessionBuilder) -> Checked {
        self.session = Some(session.open().await?);
        Ok(())
    }

    /// Makes the rig and opens a session in which no tool call needs approval.
    pub async fn start(&mut self, scenario: Scenario) -> Result<Arc<Rig>, Problem> {
        let rig = self.rig(scenario).await?;
        self.open(rig.session().access(Access::Full)).await?;
        Ok(rig)
    }

    /// Runs a turn and checks the grammar of the session so far.
    pub async fn turn(&mut self, prompt: &str) -> Result<Played, Problem> {
        let first = self.events.len();
        let mut turn = present("the session", self.session.as_ref())?.turn(prompt);
        while let Some(event) = turn.next().await {
            self.events.push(event);
        }
        check_grammar(&self.events)?;
        let events = self.events[first..].to_vec();
        let ended = events.iter().find_map(|event| match &event.body {
            AgentEvent::TurnEnded(ended) => Some(ended.clone()),
            _ => None,
        });
        Ok(Played { ended: present("the end of the turn", ended)?, events })
    }

    /// Runs a turn that must complete with `answer`.
    pub async fn answered(&mut self, prompt: &str, answer: &str) -> Result<Played, Problem> {
        let played = self.turn(prompt).await?;
        same("the outcome and error", (Outcome::Completed, &None), (played.ended.outcome, &played.ended.error))?;
        same("the answer", Some(answer), played.ended.text.as_deref())?;
        Ok(played)
    }

    /// Closes the session, and gives its events.
    pub async fn close(&mut self) -> Vec<Event> {
        if let Some(session) = self.session.take() {
            session.close().await;
        }
        std::mem::take(&mut self.events)
    }
}

impl Played {
    /// What `pick` takes from the main agent's events.
    pub fn pick<'a, T>(&'a self, pick: impl Fn(&'a AgentEvent) -> Option<T>) -> Vec<T> {
        self.events.iter().filter(|event| event.agent.is_none()).filter_map(|event| pick(&event.body)).collect()
    }

    pub fn texts(&self) -> Vec<&str> {
        self.pick(|event| match event {
            AgentEvent::TextCompleted(whole) => Some(whole.text.as_str()),
            _ => None,
        })
    }

    pub fn tools_started(&self) -> Vec<&ToolStarted> {
        self.pick(|event| match event {
            AgentEvent::ToolStarted(tool) => Some(tool),
            _ => None,
        })
    }

    pub fn tools_completed(&self) -> Vec<&ToolCompleted> {
        self.pick(|event| match event {
            AgentEvent::ToolCompleted(tool) => Some(tool),
            _ => None,
        })
    }

    pub fn last_tool(&self) -> Result<&ToolCompleted, Problem> {
        present("a completed tool call", self.tools_completed().pop())
    }
}

pub(super) fn same<T: PartialEq + Debug>(what: &str, expected: T, found: T) -> Checked {
    if expected == found { Ok(()) } else { Err(mismatch(what, &format!("{expected:?}"), &found)) }
}

pub(super) fn present<T>(what: &str, found: Option<T>) -> Result<T, Problem> {
    found.ok_or_else(|| mismatch(what, "one", &None::<()>))
}

pub(super) fn occurs(times: usize, needle: &str, place: &str, text: &str) -> Checked {
    same(&format!("copies of {:?} in {place}", shorten(needle)), times, text.matches(needle).count())
}

pub(super) fn contains(what: &str, needle: &str, found: Option<&str>) -> Checked {
    let holds = found.is_some_and(|text| text.contains(needle));
    if holds { Ok(()) } else { Err(mismatch(what, &format!("text with {needle:?}"), &found)) }
}

fn mismatch(what: &str, expected: &str, found: &impl Debug) -> Problem {
    Problem::Mismatch { what: what.to_owned(), expected: shorten(expected), found: shorten(&format!("{found:?}")) }
}

fn shorten(long: &str) -> String {
    text::cut_middle(long, SHOWN_CHARS).unwrap_or_else(|| long.to_owned())
}
