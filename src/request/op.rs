use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::prompt::Prompt;
use super::spec::SessionSpec;
use crate::event::{Answer, Restored, Reverted};

/// Something for an open session to do.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Op {
    /// Start a turn, or queue it.
    Prompt(Prompt),
    /// Send a message into the running turn.
    Steer(Steer),
    /// Cancel a turn.
    Cancel(Cancel),
    /// Answer an approval.
    Answer(Reply),
    /// Give the result of one of the caller's own tools.
    ToolResult(ToolReply),
    /// Change the fields that may change between turns, from the next prompt on.
    Configure(Box<SessionSpec>),
    /// Take turns back: their changes, and the model's memory of them.
    Undo(Undo),
    /// Take the last undo back.
    Redo(Redo),
    /// Give the changes as a patch.
    Diff(Diff),
    /// Bring the changes in the session's worktree to the checkout.
    Apply {},
    /// Run a command, such as the project's tests, under the session's access level.
    Check(Check),
}

/// A message for the running turn.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema), schemars(rename = "NewSteer"))]
#[serde(deny_unknown_fields)]
pub struct Steer {
    /// It reaches the model verbatim.
    pub text: String,
}

/// The answer to an `approval_requested` event.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema), schemars(rename = "NewAnswer"))]
#[serde(deny_unknown_fields)]
pub struct Reply {
    /// That event's `id`.
    pub id: String,
    /// What was decided.
    #[serde(flatten)]
    pub answer: Answer,
}

/// Which turn to cancel.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    /// That of a turn which is running or queued. By default, the running turn is meant.
    pub request_id: Option<String>,
}

/// The answer to a `tool_requested` event.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct ToolReply {
    /// That event's `id`.
    pub id: String,
    /// Text for the model. Any other value is given to it as JSON.
    pub output: Value,
    /// Whether the call failed, so that the output says why.
    #[serde(default)]
    pub failed: bool,
}

/// Which turns to take back.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Undo {
    /// The first of them. By default, only the last turn that still counts.
    pub turn: Option<u32>,
    /// Only say what would change.
    pub dry_run: bool,
}

/// How to take an undo back.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Redo {
    /// Only say what would change.
    pub dry_run: bool,
}

/// Which changes to give.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// Those of this turn alone. By default, those of the whole session.
    pub turn: Option<u32>,
}

/// A command that judges the work.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// A line for the shell, which runs in the working directory.
    pub command: String,
}

/// How a check went.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Checked {
    /// Whether the command exited with 0.
    pub passed: bool,
    /// The end of what it printed.
    pub output: String,
}

/// What an op did, as a program in another process is told. Whatever becomes of a turn is in the events.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct OpResult {
    /// For a prompt, the `request_id` of its `turn_started`. One is made if the prompt has none.
    pub request_id: Option<String>,
    /// For a cancel, whether there was such a turn to cancel.
    pub cancelled: Option<bool>,
    /// For an undo or a redo, what it did or would do.
    pub reverted: Option<Reverted>,
    /// For a diff, a patch that `git apply` takes in the project's root.
    pub patch: Option<String>,
    /// For an apply, what it did to the checkout.
    pub applied: Option<Restored>,
    /// For a check, how it went.
    pub checked: Option<Checked>,
}

impl Op {
    /// Gives a prompt a `request_id` if it has none, so that its turn can be told among the events. Gives that id.
    pub fn identify(&mut self) -> Option<String> {
        let Self::Prompt(prompt) = self else { return None };
        Some(prompt.request_id.get_or_insert_with(|| uuid::Uuid::new_v4().to_string()).clone())
    }
}
