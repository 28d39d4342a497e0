use futures::StreamExt;
use serde::Serialize;

use crate::blocks::PieceStatus;
use crate::event::{ContextInjected, Notice};
use crate::testing::attempts::AccessCheck;
use crate::{AgentEvent, Error, Session};

/// What reached the model on each engine.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether every engine passed. One that is not installed counts only if it was asked for.
    pub passed: bool,
    /// The engines that were tried.
    pub engines: Vec<EngineCheck>,
}

/// One engine's part of a [`Report`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EngineCheck {
    /// The name that selects it.
    pub engine: String,
    /// The name for a person.
    pub title: String,
    /// The version that ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// How it went.
    pub outcome: EngineOutcome,
    /// Why there was no request to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// Every piece, in the order of delivery.
    pub pieces: Vec<PieceCheck>,
    /// What came up during the turn, such as settings that are not trusted.
    pub notices: Vec<Notice>,
    /// The steps of a whole session, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepCheck>,
    /// Every attempt under every setting, when it is the access table that was tried.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub access: Vec<AccessCheck>,
}

impl EngineCheck {
    /// Notes what a turn says of the engine, and gives what kinet says that it sent.
    pub(super) async fn take_turn(
        &mut self,
        session: &Session,
        prompt: &str,
    ) -> Result<Option<ContextInjected>, Error> {
        let mut turn = session.turn(prompt);
        let mut injected = None;
        while let Some(event) = turn.next().await {
            match event.body {
                AgentEvent::ContextInjected(report) => injected = Some(report),
                AgentEvent::EngineReady(ready) => self.version = ready.version,
                AgentEvent::Notice(notice) => self.notices.push(notice),
                AgentEvent::TurnEnded(ended) => ended.error.map_or(Ok(()), Err)?,
                _ => {}
            }
        }
        Ok(injected)
    }

    pub(super) fn is_right(&self) -> bool {
        let mut verdicts =
            self.pieces.iter().map(|piece| piece.verdict).chain(self.steps.iter().map(|step| step.verdict));
        verdicts.all(|verdict| verdict == Verdict::Ok) && self.access.iter().all(|check| check.finding.held())
    }
}

/// How an engine's check went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EngineOutcome {
    /// Every piece arrived as it should.
    Passed,
    /// A piece did not, or the turn could not run.
    Failed,
    /// Its CLI was not found.
    NotInstalled,
}

/// What the request held of one piece.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PieceCheck {
    /// The piece's source, as `context_injected` states it.
    pub source: String,
    /// What kinet says becomes of it.
    pub status: PieceStatus,
    /// How many times its text is in the request. A duplicate shares the count of its original.
    pub copies: usize,
    /// The way that each copy came: the engine's channel for kinet's text, or `native`.
    pub channels: Vec<String>,
    /// Whether that agrees with the status.
    pub verdict: Verdict,
}

/// Whether the model had each rule once at one point of a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StepCheck {
    /// What had just happened, such as `a resume`.
    pub step: &'static str,
    /// Whether it had.
    pub verdict: Verdict,
}

/// Whether a piece arrived as its status says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It did.
    Ok,
    /// Its text is absent or incomplete, or it is listed and its name is absent.
    Missing,
    /// Its text came more than once.
    Doubled,
    /// It is listed or skipped, and yet its text came.
    Unexpected,
}
