//! The frames that Claude Code writes.
//!
//! Every field has a default, and one whose shape varies is read leniently, so a surprise costs only that field.

mod control;
mod lenient;
mod rate_limit;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) use self::control::*;
use self::lenient::{lenient, without_surprises};
use self::rate_limit::RateLimit;
use crate::process::parse_frame;

/// One line of output.
pub(super) enum Frame {
    /// A raw event of the model's stream, with the sub-agent that it belongs to.
    Stream(StreamEvent, Option<String>),
    Abandoned(Abandoned),
    Assistant(Box<MessageFrame>),
    User(Box<MessageFrame>),
    System(Box<System>),
    Result(Box<TurnResult>),
    Lifecycle(Lifecycle),
    RateLimit(RateLimit),
    Request(Box<ControlRequest>),
    Response(Box<ControlResponse>),
    /// The request with this id needs no answer any more.
    Withdrawn(String),
}

/// What is read of every line. It is all that a delta needs, so the commonest frame is parsed once.
#[derive(Deserialize)]
struct Head {
    #[serde(rename = "type")]
    kind: String,
    event: Option<StreamEvent>,
    parent_tool_use_id: Option<String>,
    abandoned_blocks: Option<Abandoned>,
}

impl Frame {
    /// `None` for a line that is not a frame, or is one of no interest.
    pub fn parse(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Responding {
            response: Box<ControlResponse>,
        }
        #[derive(Deserialize)]
        struct Limited {
            rate_limit_info: RateLimit,
        }
        fn whole<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
            let log = |cause: &serde_json::Error| tracing::debug!(cause = ?cause.classify(), "passed over a line");
            parse_frame(line).inspect_err(log).ok()
        }

        let head: Head = whole(line)?;
        Some(match head.kind.as_str() {
            "stream_event" => match head.abandoned_blocks {
                Some(abandoned) => Self::Abandoned(abandoned),
                None => Self::Stream(head.event?, head.parent_tool_use_id),
            },
            "assistant" => Self::Assistant(without_surprises(line)?),
            "user" => Self::User(without_surprises(line)?),
            "system" => Self::System(without_surprises(line)?),
            "result" => Self::Result(without_surprises(line)?),
            "command_lifecycle" => Self::Lifecycle(whole(line)?),
            "rate_limit_event" => Self::RateLimit(whole::<Limited>(line)?.rate_limit_info),
            "control_request" => Self::Request(whole(line)?),
            "control_response" => Self::Response(whole::<Responding>(line)?.response),
            "control_cancel_request" => Self::Withdrawn(whole::<ControlRequest>(line)?.request_id),
            kind => {
                tracing::debug!(kind, "passed over an unknown frame");
                return None;
            }
        })
    }
}

/// Reads content that is either a list of blocks or a bare string.
fn blocks<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Block>, D::Error> {
    let raw = Box::<RawValue>::deserialize(input)?;
    let json = raw.get().as_bytes();
    Ok(match json.first() {
        Some(b'"') => {
            vec![Block { kind: BlockKind::Text, text: parse_frame(json).unwrap_or_default(), ..Block::default() }]
        }
        _ => parse_frame(json).unwrap_or_default(),
    })
}

#[derive(Deserialize)]
pub(super) struct StreamEvent {
    #[serde(rename = "type")]
    pub kind: StreamKind,
    #[serde(default)]
    pub index: u32,
    #[serde(default)]
    pub delta: Delta,
    pub message: Option<Box<Message>>,
    pub usage: Option<Box<Tokens>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StreamKind {
    MessageStart,
    ContentBlockDelta,
    MessageDelta,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
pub(super) struct Delta {
    pub text: Option<String>,
    pub thinking: Option<String>,
    pub stop_reason: Option<String>,
}

/// The blocks of a broken stream that the conversation does not keep.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Abandoned {
    pub api_message_id: String,
    pub from_block_index: u32,
}

/// An `assistant` or a `user` frame.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct MessageFrame {
    pub uuid: String,
    pub message: Message,
    pub parent_tool_use_id: Option<String>,
    /// The kind of API failure. With it, the text is the CLI's own and not the model's.
    pub error: Option<String>,
    pub is_api_error_message: bool,
    /// The earlier frames that this one makes void.
    pub supersedes: Vec<String>,
    pub tool_use_result: ToolDetails,
    pub tool_result_meta: Vec<ToolMeta>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub id: String,
    pub model: Option<String>,
    #[serde(deserialize_with = "blocks")]
    pub content: Vec<Block>,
    #[serde(deserialize_with = "lenient")]
    pub usage: Option<Tokens>,
    pub stop_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Block {
    #[serde(rename = "type")]
    pub kind: BlockKind,
    #[serde(alias = "thinking")]
    pub text: String,
    #[serde(alias = "tool_use_id")]
    pub id: String,
    pub name: String,
    pub input: Value,
    #[serde(deserialize_with = "blocks")]
    pub content: Vec<Block>,
    pub is_error: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum BlockKind {
    Text,
    Thinking,
    ToolUse,
    ToolResult,
    #[default]
    #[serde(other)]
    Other,
}

/// The text blocks among `blocks`, a line each.
pub(super) fn text_of(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter(|block| block.kind == BlockKind::Text);
    texts.map(|block| block.text.as_str()).collect::<Vec<_>>().join("\n")
}

/// The fields that kinet uses from the structured results of all tools. A sub-agent's results have none.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ToolDetails {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub structured_patch: Vec<Hunk>,
    /// A new file's text, or a sub-agent's report.
    #[serde(deserialize_with = "blocks")]
    pub content: Vec<Block>,
    pub stdout: Option<String>,
    pub persisted_output_path: Option<String>,
    /// Present when a command exited with a status that is neither zero nor a failure, as `grep` does.
    pub return_code_interpretation: Option<String>,
    pub background_task_id: Option<String>,
    pub task: Option<CreatedTask>,
    pub success: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hunk {
    pub old_start: u64,
    pub old_lines: u64,
    pub new_start: u64,
    pub new_lines: u64,
    pub lines: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct CreatedTask {
    pub id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ToolMeta {
    pub id: String,
    pub permission_decision: PermissionDecision,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct PermissionDecision {
    pub decision: String,
}

/// Token counts, as the API spells them or as a result's table by model does.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Tokens {
    #[serde(alias = "inputTokens")]
    pub input_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    pub cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    pub cache_creation_input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    pub output_tokens: Option<u64>,
    #[serde(rename = "costUSD")]
    pub cost_usd: Option<f64>,
    #[serde(rename = "contextWindow")]
    pub context_window: Option<u64>,
}

/// The fields that kinet uses from all `system` frames.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct System {
    pub subtype: SystemKind,
    pub session_id: Option<String>,
    pub model: Option<String>,
    pub claude_code_version: Option<String>,
    #[serde(rename = "apiKeySource")]
    pub api_key_source: Option<String>,
    pub mcp_servers: Vec<McpStatus>,
    pub sandbox_enabled: bool,
    pub attempt: u32,
    pub max_retries: u32,
    pub retry_delay_ms: f64,
    pub error_status: Option<u16>,
    pub error: String,
    pub state: String,
    pub task_id: String,
    pub tool_use_id: Option<String>,
    pub is_backgrounded: bool,
    pub content: String,
    pub level: String,
    pub original_model: String,
    pub fallback_model: String,
    /// `local` if only one reply, of a sub-agent, comes from the fallback model.
    pub scope: String,
    pub api_refusal_category: Option<String>,
    pub retracted_message_uuids: Vec<String>,
    pub compact_metadata: CompactMetadata,
    pub parent_tool_use_id: Option<String>,
    pub prompt_submit_outcome: Option<PromptFate>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SystemKind {
    Init,
    ApiRetry,
    PermissionDenied,
    Informational,
    ModelFallback,
    ModelRefusalFallback,
    CompactBoundary,
    SessionStateChanged,
    TaskStarted,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(super) struct McpStatus {
    pub name: String,
    pub status: String,
}

#[derive(Default, Deserialize)]
pub(super) struct CompactMetadata {
    pub pre_tokens: Option<u64>,
    pub post_tokens: Option<u64>,
    #[serde(default, deserialize_with = "lenient")]
    pub preserved_messages: PreservedMessages,
}

#[derive(Default, Deserialize)]
pub(super) struct PreservedMessages {
    pub uuids: Vec<String>,
}

/// A `result` frame.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TurnResult {
    pub subtype: String,
    pub is_error: bool,
    pub result: String,
    pub errors: Vec<String>,
    pub stop_reason: String,
    pub terminal_reason: String,
    pub startup_failure_reason: String,
    pub api_error_status: Option<u16>,
    pub structured_output: Option<Value>,
    pub permission_denials: Vec<ToolUse>,
    pub user_message_uuids: Vec<String>,
    /// Set when something other than a prompt started this round, such as a background task's end.
    pub origin: Option<Origin>,
    /// This round's tokens, of the main agent only.
    pub usage: Option<Tokens>,
    /// A running total, over resumes and forks too.
    pub total_cost_usd: Option<f64>,
    pub model_usage_since_last_result: Option<BTreeMap<String, Tokens>>,
    pub prompt_ending: Option<PromptFate>,
}

#[derive(Deserialize)]
pub(super) struct PromptFate {
    kind: String,
    #[serde(default)]
    pub reason: String,
}

impl PromptFate {
    pub fn is_blocked(&self) -> bool {
        self.kind == "blocked_by_hook"
    }
}

#[derive(Deserialize)]
pub(super) struct Origin {
    pub kind: String,
}

#[derive(Deserialize)]
pub(super) struct Lifecycle {
    pub command_uuid: String,
    pub state: String,
}
