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
mod attempts;
mod grammar;
mod quota;
mod tool;
mod turn;

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

pub use approval::{Answer, ApprovalRequested, ApprovalResolved, DecidedBy, Decision, Question};
pub use attempts::{EngineSwitched, Restored, Reverted};
pub use grammar::{GrammarError, check_grammar};
pub use quota::Quota;
pub use tool::{Change, ChangeKind, ToolCompleted, ToolKind, ToolRequested, ToolStarted, ToolStatus};
pub use turn::{Access, ContextInjected, EngineReady, Outcome, StopReason, TurnEnded, TurnStarted, Usage};

/// The version of the event format, as `turn_started` states it.
pub(crate) const SCHEMA_VERSION: u32 = 1;

/// A path that is not UTF-8 must not cost an event its place in the stream.
fn lossy_path<S: serde::Serializer>(path: &std::path::Path, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(&path.to_string_lossy())
}

/// Something that happened in a turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, derive_more::From)]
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
    /// The turn goes on with another engine or model.
    EngineSwitched(EngineSwitched),
    /// More of a text.
    #[from(skip)]
    TextDelta(Text),
    /// A whole text, which replaces its deltas.
    #[from(skip)]
    TextCompleted(Text),
    /// More of the model's reasoning.
    #[from(skip)]
    ReasoningDelta(Text),
    /// A whole block of reasoning, which replaces its deltas.
    #[from(skip)]
    ReasoningCompleted(Text),
    /// A retry made a text void. This closes it.
    Retracted(Retracted),
    /// The engine took a message in mid-turn.
    Steered(Steered),
    /// A tool call began.
    ToolStarted(ToolStarted),
    /// A call of one of the caller's own tools waits for its result.
    ToolRequested(ToolRequested),
    /// Live output of a tool call.
    #[from(skip)]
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
    /// The account's allowance has changed.
    Quota(Quota),
    /// The conversation was shortened to fit the model.
    Compacted(Compacted),
    /// Something to know that does not end the turn.
    Notice(Notice),
    /// The engine's own frame, on request. It is never logged.
    Raw(Raw),
    /// The last event of every turn.
    TurnEnded(TurnEnded),
    /// Turns were undone or redone. This comes between turns.
    Reverted(Reverted),
    /// An event from a later version.
    #[serde(other)]
    Unknown,
}

/// Text under an id.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Text {
    /// The text, reasoning block or tool call that it belongs to.
    #[new(into)]
    pub id: String,
    /// The characters.
    #[new(into)]
    pub text: String,
}

/// See [`AgentEvent::Retracted`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Retracted {
    /// The text or reasoning block that is void.
    #[new(into)]
    pub id: String,
}

/// See [`AgentEvent::Steered`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Steered {
    /// The message.
    #[new(into)]
    pub text: String,
}

/// See [`AgentEvent::PlanUpdated`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Plan {
    /// The steps, in order.
    #[new(into_iter = "PlanStep")]
    pub steps: Vec<PlanStep>,
}

/// One step of a [`Plan`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct PlanStep {
    /// What is to be done.
    #[new(into)]
    pub text: String,
    /// How far it is.
    pub status: PlanStatus,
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
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Compacted {
    /// The conversation's size before.
    pub before_tokens: Option<u64>,
    /// Its size after.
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
    pub(crate) fn from_line(line: &[u8]) -> Self {
        Self { frame: serde_json::from_slice(line).unwrap_or_else(|_| String::from_utf8_lossy(line).into()) }
    }
}

/// The present, as events state it.
pub(crate) fn unix_millis() -> u64 {
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    u64::try_from(since_epoch.as_millis()).unwrap_or(u64::MAX)
}

/// An [`AgentEvent`] with its place in a session. It serializes to one flat JSON object.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub body: AgentEvent,
    /// Its number, from 1 and gapless through the session. Only `raw` events have none.
    pub seq: Option<u64>,
    /// The session's id.
    pub session: String,
    /// The turn, from 1. An event between turns has none.
    pub turn: Option<u32>,
    /// Unix time in milliseconds.
    pub time: u64,
    /// For a sub-agent's event, the id of the tool call that started the sub-agent.
    pub agent: Option<String>,
}

impl Event {
    /// Appends the event to `buffer` as one line of JSON, the form that `--json` prints and that the log holds.
    pub fn write_line(&self, buffer: &mut Vec<u8>) {
        // Nearly every event is such a delta, and serde's flattening would take several times as long.
        let Self {
            body: AgentEvent::TextDelta(Text { id, text }),
            seq: Some(seq),
            session,
            turn: Some(turn),
            time,
            agent: None,
        } = self
        else {
            return write_json_line(self, buffer);
        };
        let start = buffer.len();
        let is_plain =
            text_field(buffer, r#"{"type":"text_delta","id":"#, id) & text_field(buffer, r#","text":"#, text);
        field(buffer, r#","seq":"#, seq);
        let is_plain = is_plain & text_field(buffer, r#","session":"#, session);
        field(buffer, r#","turn":"#, turn);
        field(buffer, r#","time":"#, time);
        buffer.push(b'}');
        if is_plain { buffer.push(b'\n') } else { end_line(buffer, start) }
    }
}

#[inline(always)]
fn field(buffer: &mut Vec<u8>, name: &str, value: &impl Serialize) {
    buffer.extend_from_slice(name.as_bytes());
    // A string or a number, written to memory, cannot fail.
    let _ = serde_json::to_writer(buffer, value);
}

/// Says whether the text needed no escaping.
#[inline(always)]
fn text_field(buffer: &mut Vec<u8>, name: &str, text: &str) -> bool {
    // With no early exit, the compiler checks many bytes at a time.
    let is_plain = text
        .bytes()
        .fold(true, |plain, byte| plain & (byte >= 0x20) & (byte != b'"') & (byte != b'\\') & (byte != 0xc2));
    if is_plain {
        buffer.extend_from_slice(name.as_bytes());
        buffer.push(b'"');
        buffer.extend_from_slice(text.as_bytes());
        buffer.push(b'"');
    } else {
        field(buffer, name, &text);
    }
    is_plain
}

/// Appends one line of JSON that is safe to show in a terminal: the C1 controls, which JSON allows bare, are escaped.
/// A value that cannot be serialized adds nothing.
pub fn write_json_line(value: &impl Serialize, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    match serde_json::to_writer(&mut *buffer, value) {
        Ok(()) => end_line(buffer, start),
        Err(error) => {
            tracing::warn!("cannot write a line of JSON: {error}");
            buffer.truncate(start);
        }
    }
}

fn end_line(buffer: &mut Vec<u8>, start: usize) {
    if memchr::memchr(0xc2, &buffer[start..]).is_some() {
        let line = buffer.split_off(start);
        for character in String::from_utf8_lossy(&line).chars() {
            match character {
                '\u{80}'..='\u{9f}' => buffer.extend(format!("\\u{:04x}", u32::from(character)).bytes()),
                _ => buffer.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
    }
    buffer.push(b'\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deltas_line_is_the_one_that_serde_would_write() {
        for text in ["plain 語", "a\"b", "\\", "\n", "\u{1b}", "\u{9b}", "©"] {
            let body = AgentEvent::TextDelta(Text::new("text-1-1", text));
            let event = Event { body, seq: Some(7), session: "s".into(), turn: Some(2), time: u64::MAX, agent: None };
            let (mut short, mut full) = (Vec::new(), Vec::new());
            event.write_line(&mut short);
            write_json_line(&event, &mut full);
            assert_eq!(String::from_utf8(short), String::from_utf8(full));
        }
    }
}
