use serde::Deserialize;

use super::prompt::Prompt;
use super::spec::SessionSpec;
use crate::event::Answer;

/// Something for an open session to do.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Op {
    /// Start a turn, or queue it.
    Prompt(Prompt),
    /// Send a message into the running turn.
    Steer(Steer),
    /// Cancel the running turn.
    Cancel,
    /// Answer an approval.
    Answer(Reply),
    /// Change the engine, the model, the effort, the three blocks, the limits or the schema, from the next prompt on.
    Configure(Box<SessionSpec>),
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
pub struct Reply {
    /// That event's `id`.
    pub id: String,
    /// What was decided.
    #[serde(flatten)]
    pub answer: Answer,
}
