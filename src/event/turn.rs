//! The events that frame a turn and account for it.

use std::ops::AddAssign;
use std::path::PathBuf;

use serde::de::value::StrDeserializer;
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::skip_serializing_none;

use super::tool::Change;
use crate::Error;
use crate::blocks::PieceReport;

/// What the agent may do. The levels are ordered from narrow to wide.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Access {
    /// Read, search, and run commands in a sandbox that cannot write. No approval can raise it.
    ReadOnly,
    /// Also edit inside the workspace, and run commands that a sandbox confines to it. The rest needs approval.
    #[default]
    Workspace,
    /// Everything, unasked.
    Full,
}

impl Access {
    /// Its name in flags and events.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Workspace => "workspace",
            Self::Full => "full",
        }
    }
}

/// The first event of a turn.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TurnStarted {
    /// The version of the event format.
    pub schema: u32,
    /// The engine's name.
    pub engine: String,
    /// The working directory.
    #[serde(serialize_with = "super::lossy_path")]
    pub cwd: PathBuf,
    /// What the agent may do.
    #[serde(deserialize_with = "reported_access")]
    pub access: Access,
    /// The caller's prompt, without injected text.
    pub prompt: String,
    /// The names of the attached images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
    /// The caller's own id for this turn.
    pub request_id: Option<String>,
    /// On the first turn of a fork, the session that it came from.
    pub forked_from: Option<String>,
}

/// A level from a later version reads as the widest, since nothing less can be promised. Only a report is read this
/// way: in a request, an unknown level is refused.
fn reported_access<'de, D: Deserializer<'de>>(input: D) -> Result<Access, D::Error> {
    let name = String::deserialize(input)?;
    Ok(Access::deserialize(StrDeserializer::<D::Error>::new(&name)).unwrap_or(Access::Full))
}

/// What guidance a turn was given.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ContextInjected {
    /// How it travels: `system_prompt`, `append_system_prompt` or `prompt_prefix` on the built-in engines.
    pub channel: String,
    /// What became of each piece.
    pub pieces: Vec<PieceReport>,
}

/// The engine is up.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct EngineReady {
    /// The engine's version.
    pub version: Option<String>,
    /// The model that it uses.
    pub model: Option<String>,
    /// The engine's own id for the conversation.
    pub engine_session: Option<String>,
    /// Where its credentials come from, such as a variable's name. Never a secret.
    pub auth: Option<String>,
}

/// Tokens and cost. The four token counts are disjoint, and what the engine does not report is `None`.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input_tokens: Option<u64>,
    /// Input read from the cache.
    pub cache_read_tokens: Option<u64>,
    /// Input written to the cache.
    pub cache_write_tokens: Option<u64>,
    /// Output, reasoning included.
    pub output_tokens: Option<u64>,
    /// Cost in US dollars.
    pub cost_usd: Option<f64>,
    /// The model in use. A level, not an increment.
    pub model: Option<String>,
    /// The conversation's size. A level.
    pub context_tokens: Option<u64>,
    /// The most that the model can hold. A level.
    pub context_window: Option<u64>,
}

impl Usage {
    /// The sum of the four token counts.
    pub fn total_tokens(&self) -> u64 {
        let counts = [self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, self.output_tokens];
        counts.into_iter().flatten().fold(0, u64::saturating_add)
    }

    /// Adds what an `agent` used. The levels stay those of the main one.
    pub(crate) fn count(&mut self, later: &Self, agent: Option<&str>) {
        match agent {
            Some(_) => *self += &Self { model: None, context_tokens: None, context_window: None, ..*later },
            None => *self += later,
        }
    }
}

/// Adds the increments and takes the later levels.
impl AddAssign<&Usage> for Usage {
    fn add_assign(&mut self, later: &Usage) {
        let add = |sum: &mut Option<u64>, more: Option<u64>| {
            *sum = more.map(|more| more.saturating_add(sum.unwrap_or(0))).or(*sum);
        };
        add(&mut self.input_tokens, later.input_tokens);
        add(&mut self.cache_read_tokens, later.cache_read_tokens);
        add(&mut self.cache_write_tokens, later.cache_write_tokens);
        add(&mut self.output_tokens, later.output_tokens);
        self.cost_usd = later.cost_usd.map(|more| more + self.cost_usd.unwrap_or(0.0)).or(self.cost_usd);
        self.model = later.model.clone().or(self.model.take());
        self.context_tokens = later.context_tokens.or(self.context_tokens);
        self.context_window = later.context_window.or(self.context_window);
    }
}

/// The last event of a turn.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TurnEnded {
    /// How it ended.
    pub outcome: Outcome,
    /// Why the model stopped.
    pub stop_reason: Option<StopReason>,
    /// The final answer.
    pub text: Option<String>,
    /// The structured answer, checked against the turn's schema.
    pub output: Option<serde_json::Value>,
    /// The turn's net effect on the workspace, whatever made it. Absent if the turn has no checkpoint.
    pub changes: Option<Vec<Change>>,
    /// The sum of this turn's `usage` events.
    pub usage: Option<Usage>,
    /// How many tool calls were denied. A lower bound, since an engine may not show them all.
    #[serde(default)]
    pub denied: u32,
    /// How long the turn took.
    #[serde(default)]
    pub duration_ms: u64,
    /// Why it failed.
    pub error: Option<Error>,
}

/// How a turn ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The agent finished.
    #[default]
    Completed,
    /// The caller stopped it.
    Cancelled,
    /// See the `error`.
    Failed,
    /// An outcome from a later version.
    #[serde(other)]
    Unknown,
}

/// Why the model stopped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// It had finished.
    #[default]
    EndTurn,
    /// It reached its output limit.
    MaxTokens,
    /// The turn reached its limit of model requests.
    MaxSteps,
    /// It declined.
    Refusal,
    /// A reason from a later version.
    #[serde(other)]
    Unknown,
}
