//! The one stream that every engine emits.
//!
//! A turn starts with one [`AgentEvent::TurnStarted`] and ends with one [`AgentEvent::TurnEnded`], and whatever opens
//! in between is closed. [`check_grammar`] checks that.
//!
//! ```
//! use kinet::{AgentEvent, Event};
//!
//! let line = r#"{"type":"text_delta","id":"1","text":"Hello","seq":4,"session":"s","turn":1,"time":0}"#;
//! let event: Event = serde_json::from_str(line)?;
//! assert!(matches!(event.body, AgentEvent::TextDelta(delta) if delta.text == "Hello"));
//! # Ok::<(), serde_json::Error>(())
//! ```

mod approval;
mod grammar;
mod numbered;
mod tool;
mod turn;

use serde::{Deserialize, Serialize};

pub use approval::{Answer, ApprovalRequested, ApprovalResolved, DecidedBy, Decision, Question};
pub use grammar::{GrammarError, check_grammar};
pub use numbered::{Event, write_json_line};
pub use tool::{Change, ChangeKind, ToolCompleted, ToolKind, ToolStarted, ToolStatus};
pub use turn::{Access, ContextInjected, EngineReady, Outcome, StopReason, TurnEnded, TurnStarted, Usage};

/// The version of the event format, as `turn_started` states it.
pub const SCHEMA_VERSION: u32 = 1;

/// A path that is not UTF-8 must not cost an event its place in the stream.
fn lossy_path<S: serde::Serializer>(path: &std::path::Path, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&path.to_string_lossy())
}

/// Something that happened in a turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentEvent {
    /// The first event of every turn.
    TurnStarted(TurnStarted),
    /// What guidance the turn was given.
    ContextInjected(ContextInjected),
    /// The engine is up.
    EngineReady(EngineReady),
    /// More of a text.
    TextDelta(Text),
    /// A whole text, which replaces its deltas.
    TextCompleted(Text),
    /// More of the model's reasoning.
    ReasoningDelta(Text),
    /// A whole block of reasoning, which replaces its deltas.
    ReasoningCompleted(Text),
    /// A retry made a text void. This closes it.
    Retracted(Retracted),
    /// The engine took a message in mid-turn.
    Steered(Steered),
    /// A tool call began.
    ToolStarted(ToolStarted),
    /// Live output of a tool call.
    ToolOutput(Text),
    /// A tool call ended.
    ToolCompleted(ToolCompleted),
    /// The agent waits for permission or for answers.
    ApprovalRequested(ApprovalRequested),
    /// That wait ended.
    ApprovalResolved(ApprovalResolved),
    /// The agent's whole plan, as it now stands.
    PlanUpdated(Plan),
    /// Tokens and cost since the last such event.
    Usage(Usage),
    /// The conversation was shortened to fit the model.
    Compacted(Compacted),
    /// Something to know that does not end the turn.
    Notice(Notice),
    /// The engine's own frame, on request. It is never logged.
    Raw(Raw),
    /// The last event of every turn.
    TurnEnded(TurnEnded),
    /// An event from a later version.
    #[serde(other)]
    Unknown,
}

/// Text under an id.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Text {
    /// The text, reasoning block or tool call that it belongs to.
    pub id: String,
    /// The characters.
    pub text: String,
}

impl Text {
    /// Text under `id`.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { id: id.into(), text: text.into() }
    }
}

/// See [`AgentEvent::Retracted`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Retracted {
    /// The text or reasoning block that is void.
    pub id: String,
}

impl Retracted {
    /// Voids the text under `id`.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into() }
    }
}

/// See [`AgentEvent::Steered`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Steered {
    /// The message.
    pub text: String,
}

impl Steered {
    /// The engine took `text`.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into() }
    }
}

/// See [`AgentEvent::PlanUpdated`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Plan {
    /// The steps, in order.
    pub steps: Vec<PlanStep>,
}

impl Plan {
    /// A plan of these steps.
    pub fn new(steps: impl IntoIterator<Item = PlanStep>) -> Self {
        Self { steps: steps.into_iter().collect() }
    }
}

/// One step of a [`Plan`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PlanStep {
    /// What is to be done.
    pub text: String,
    /// How far it is.
    pub status: PlanStatus,
}

impl PlanStep {
    /// A step.
    pub fn new(text: impl Into<String>, status: PlanStatus) -> Self {
        Self { text: text.into(), status }
    }
}

/// How far a [`PlanStep`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PlanStatus {
    /// Not begun.
    Pending,
    /// Under way.
    InProgress,
    /// Done.
    Completed,
    /// A status from a later version.
    #[serde(other)]
    Unknown,
}

/// See [`AgentEvent::Compacted`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Compacted {
    /// The conversation's size before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before_tokens: Option<u64>,
    /// Its size after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_tokens: Option<u64>,
}

/// See [`AgentEvent::Notice`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Notice {
    /// How much it matters.
    pub level: NoticeLevel,
    /// A stable name for its cause, such as `retry`.
    pub code: String,
    /// The notice in words.
    pub message: String,
}

impl Notice {
    /// A notice that needs no action.
    pub fn info(code: &str, message: impl Into<String>) -> Self {
        Self { level: NoticeLevel::Info, code: code.to_owned(), message: message.into() }
    }

    /// A notice that the user should see.
    pub fn warning(code: &str, message: impl Into<String>) -> Self {
        Self { level: NoticeLevel::Warning, ..Self::info(code, message) }
    }
}

/// How much a [`Notice`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoticeLevel {
    /// It needs no action.
    Info,
    /// The user should see it.
    Warning,
    /// A level from a later version.
    #[serde(other)]
    Unknown,
}

/// See [`AgentEvent::Raw`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Raw {
    /// The engine's line: its JSON value, or a string if it was not JSON.
    pub frame: serde_json::Value,
}

impl Raw {
    /// Wraps one line of an engine's output.
    pub fn from_line(line: &[u8]) -> Self {
        Self { frame: serde_json::from_slice(line).unwrap_or_else(|_| String::from_utf8_lossy(line).into()) }
    }
}

macro_rules! into_agent_event {
    ($($payload:ident => $variant:ident),* $(,)?) => {$(
        impl From<$payload> for AgentEvent {
            fn from(payload: $payload) -> Self {
                Self::$variant(payload)
            }
        }
    )*};
}

into_agent_event! {
    TurnStarted => TurnStarted, ContextInjected => ContextInjected, EngineReady => EngineReady,
    Retracted => Retracted, Steered => Steered, ToolStarted => ToolStarted, ToolCompleted => ToolCompleted,
    ApprovalRequested => ApprovalRequested, ApprovalResolved => ApprovalResolved, Plan => PlanUpdated,
    Usage => Usage, Compacted => Compacted, Notice => Notice, Raw => Raw, TurnEnded => TurnEnded,
}

/// The present, as events state it.
pub(crate) fn unix_millis() -> u64 {
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    u64::try_from(since_epoch.as_millis()).unwrap_or(u64::MAX)
}
