//! The AG-UI events that kinet sends.

use serde::Serialize;
use serde_json::Value;

use crate::ErrorKind;
use crate::event::Usage;

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "SCREAMING_SNAKE_CASE", rename_all_fields = "camelCase")]
pub(super) enum Frame {
    RunStarted { thread_id: String, run_id: String, protocol_version: &'static str },
    RunFinished(Finished),
    RunError { message: String, code: ErrorKind },
    TextMessageStart { message_id: String, role: &'static str },
    TextMessageContent { message_id: String, delta: String },
    TextMessageEnd { message_id: String },
    ReasoningStart { message_id: String },
    ReasoningMessageStart { message_id: String, role: &'static str },
    ReasoningMessageContent { message_id: String, delta: String },
    ReasoningMessageEnd { message_id: String },
    ReasoningEnd { message_id: String },
    ToolCallStart { tool_call_id: String, tool_call_name: String },
    ToolCallArgs { tool_call_id: String, delta: String },
    ToolCallEnd { tool_call_id: String },
    ToolCallResult { message_id: String, tool_call_id: String, content: String },
    Custom { name: String, value: Value },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Finished {
    pub thread_id: String,
    pub run_id: String,
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub usage: Vec<TokenUsage>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Outcome {
    Success,
    Cancelled,
    Interrupt { interrupts: Vec<Interrupt> },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Interrupt {
    pub id: String,
    pub reason: &'static str,
    pub message: String,
    pub tool_call_id: String,
    pub response_schema: Value,
    pub metadata: Value,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TokenUsage {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    /// Unlike kinet's, this count includes the cached tokens.
    input_tokens: u64,
    output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cached_input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_write_input_tokens: Option<u64>,
}

impl TokenUsage {
    pub(super) fn of(usage: &Usage) -> Option<Self> {
        let output_tokens = usage.output_tokens?;
        Some(Self {
            model: usage.model.clone(),
            input_tokens: usage.total_tokens() - output_tokens,
            output_tokens,
            cached_input_tokens: usage.cache_read_tokens,
            cache_write_input_tokens: usage.cache_write_tokens,
        })
    }
}
