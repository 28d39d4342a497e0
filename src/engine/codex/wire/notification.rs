//! What the server reports unasked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Item, RawItem};
use crate::engine::kit::rpc::Payload;

#[derive(Debug)]
pub struct Notification {
    pub origin: Origin,
    pub body: Body,
}

/// Sub-agents report on the same connection, each under a thread of its own.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    pub thread_id: Option<String>,
    pub turn_id: Option<String>,
}

/// Tells kinet's own hook from the user's.
pub const HOOK_MARK: &str = "kinet: rules";

#[derive(Debug)]
pub enum Body {
    Delta {
        stream: Stream,
        item: String,
        text: String,
    },
    /// Reasoning goes on in a new paragraph.
    ReasoningPart {
        item: String,
    },
    ItemStarted(Box<Item>),
    ItemCompleted(Box<Item>),
    Raw(RawItem),
    TurnStarted,
    TurnCompleted(Box<Turn>),
    ThreadClosed,
    Plan(Vec<PlanEntry>),
    TokenUsage(Box<TokenUsage>),
    Error(Box<ErrorReport>),
    Warning(String),
    McpStartup(McpStartup),
    RateLimits(RateLimits),
    Rerouted {
        model: String,
    },
    /// One of the user's hooks refused a message, for this reason.
    MessageRefused(String),
    /// Codex has started kinet's own hook, and waits for it.
    HookStarted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Text,
    Reasoning,
    ToolOutput,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delta {
    thread_id: Option<String>,
    turn_id: Option<String>,
    item_id: String,
    delta: String,
}

#[derive(Deserialize)]
struct Raw {
    #[serde(flatten)]
    origin: Origin,
    item: RawItem,
}

/// The fields of the notifications that carry just one or two.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    thread_id: Option<String>,
    turn_id: Option<String>,
    item: Option<Box<Item>>,
    item_id: Option<String>,
    turn: Option<Box<Turn>>,
    plan: Option<Vec<PlanEntry>>,
    token_usage: Option<Box<TokenUsage>>,
    rate_limits: Option<RateLimits>,
    message: Option<String>,
    summary: Option<String>,
    to_model: Option<String>,
    run: Option<HookRun>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HookRun {
    status_message: Option<String>,
    event_name: String,
    status: String,
    #[serde(default)]
    entries: Vec<HookEntry>,
}

#[derive(Deserialize)]
struct HookEntry {
    kind: String,
    text: String,
}

impl HookRun {
    fn why_refused(self) -> Option<String> {
        let is_refusal = self.event_name == "userPromptSubmit" && matches!(self.status.as_str(), "blocked" | "stopped");
        let reasons = self.entries.into_iter().filter(|entry| matches!(entry.kind.as_str(), "feedback" | "stop"));
        is_refusal.then(|| reasons.map(|entry| entry.text).collect::<Vec<_>>().join(" "))
    }
}

impl Notification {
    pub(super) fn delta(delta: Delta, stream: Stream) -> Self {
        let origin = Origin { thread_id: delta.thread_id, turn_id: delta.turn_id };
        Self { origin, body: Body::Delta { stream, item: delta.item_id, text: delta.delta } }
    }

    pub(super) fn parse(method: &str, json: &Payload) -> Option<Self> {
        let delta = |stream| Some(Self::delta(json.parse().ok()?, stream));
        let with = |body: &dyn Fn(Params) -> Option<Body>| {
            let mut params: Params = json.parse().ok()?;
            let turn_id = params.turn_id.take().or_else(|| params.turn.as_ref().map(|turn| turn.id.clone()));
            Some(Self { origin: Origin { thread_id: params.thread_id.take(), turn_id }, body: body(params)? })
        };
        match method {
            "item/agentMessage/delta" | "item/plan/delta" => delta(Stream::Text),
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => delta(Stream::Reasoning),
            "item/commandExecution/outputDelta" => delta(Stream::ToolOutput),
            "item/reasoning/summaryPartAdded" => with(&|params| Some(Body::ReasoningPart { item: params.item_id? })),
            "item/started" => with(&|params| params.item.map(Body::ItemStarted)),
            "item/completed" => with(&|params| params.item.map(Body::ItemCompleted)),
            "rawResponseItem/completed" => {
                let Raw { origin, item } = json.parse().ok()?;
                Some(Self { origin, body: Body::Raw(item) })
            }
            "turn/started" => with(&|_| Some(Body::TurnStarted)),
            "turn/completed" => with(&|params| params.turn.map(Body::TurnCompleted)),
            "turn/plan/updated" => with(&|params| params.plan.map(Body::Plan)),
            "thread/closed" => with(&|_| Some(Body::ThreadClosed)),
            "thread/tokenUsage/updated" => with(&|params| params.token_usage.map(Body::TokenUsage)),
            "account/rateLimits/updated" => with(&|params| params.rate_limits.map(Body::RateLimits)),
            "model/rerouted" => with(&|params| Some(Body::Rerouted { model: params.to_model? })),
            "warning" | "configWarning" => with(&|params| params.message.or(params.summary).map(Body::Warning)),
            "hook/started" => with(&|params| (params.run?.status_message? == HOOK_MARK).then_some(Body::HookStarted)),
            "hook/completed" => with(&|params| params.run?.why_refused().map(Body::MessageRefused)),
            "error" => with(&|_| json.parse().ok().map(Body::Error)),
            "mcpServer/startupStatus/updated" => with(&|_| json.parse().ok().map(Body::McpStartup)),
            _ => None,
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct Turn {
    pub id: String,
    #[serde(default)]
    pub status: TurnStatus,
    pub error: Option<TurnError>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TurnStatus {
    Completed,
    Interrupted,
    Failed,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorReport {
    pub error: TurnError,
    #[serde(default)]
    pub will_retry: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TurnError {
    pub message: String,
    pub codex_error_info: Option<ErrorInfo>,
    pub additional_details: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum ErrorInfo {
    Name(String),
    Http(BTreeMap<String, HttpFailure>),
    Other(serde::de::IgnoredAny),
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpFailure {
    pub http_status_code: Option<u16>,
}

#[derive(Debug, Deserialize)]
pub struct PlanEntry {
    pub step: String,
    pub status: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenUsage {
    /// Since the thread began, across resumes and forks.
    pub total: Tokens,
    /// The latest request. After a compaction it is an estimate of the conversation's size, in `total_tokens` alone.
    pub last: Tokens,
    pub model_context_window: Option<u64>,
}

/// `input_tokens` includes both cache counts.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tokens {
    pub total_tokens: u64,
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Debug, Deserialize)]
pub struct McpStartup {
    pub name: String,
    pub error: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RateLimits {
    pub primary: Option<RateWindow>,
    pub secondary: Option<RateWindow>,
    pub credits: Option<Credits>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Credits {
    pub has_credits: bool,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateWindow {
    pub used_percent: f64,
    /// Unix seconds.
    pub resets_at: Option<u64>,
}
