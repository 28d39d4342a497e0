//! The frames that kinet writes to Claude Code.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::tunnel::Handshake;
use crate::engine::tool_server::frames::SERVER;
use crate::tool::Image;

/// The id of the `initialize` request.
pub(super) const GREETING_ID: &str = "initialize";
/// The CLI goes on without a hook that times out, so a reader who has paused must not cause that.
const HOOK_TIMEOUT_SECONDS: u32 = 7 * 24 * 3600;
const BEFORE_CALL: &str = "PreToolUse";
const AFTER_FAILURE: &str = "PostToolUseFailure";
const AFTER_STEP: &str = "PostToolBatch";
/// The callbacks between a step's tools and the next request. Each can add only so much text.
pub(super) const STEP_CALLBACKS: [&str; 5] = ["step-1", "step-2", "step-3", "step-4", "step-5"];

/// `R` is the body of a response.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Frame<'a, R = ()> {
    /// `client_composed` keeps the CLI from acting on a leading `/` or on an `@path`.
    User {
        message: Message<'a>,
        uuid: &'a str,
        client_composed: bool,
    },
    ControlRequest {
        request_id: String,
        request: Request,
    },
    ControlResponse {
        response: Response<R>,
    },
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content")]
pub(super) enum Message<'a> {
    #[serde(rename = "user")]
    Plain(&'a str),
    #[serde(rename = "user")]
    Blocks(Vec<Block<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block<'a> {
    Text { text: &'a str },
    Image { source: ImageSource<'a> },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
pub(super) struct ImageSource<'a> {
    media_type: &'a str,
    data: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(super) enum Request {
    #[serde(rename_all = "camelCase")]
    Initialize {
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        hooks: BTreeMap<&'static str, [Hook; 1]>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        sdk_mcp_servers: Vec<&'static str>,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        sdk_mcp_server_manifests: BTreeMap<&'static str, Handshake>,
    },
    Interrupt {
        cancel_queued: bool,
    },
    GetUsage {
        skip_behaviors: bool,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Hook {
    matcher: String,
    hook_callback_ids: &'static [&'static str],
    timeout: u32,
}

#[derive(Serialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(super) enum Response<R> {
    Success { request_id: String, response: R },
    Error { request_id: String, error: &'static str },
}

/// The answer to a permission request. It carries no permission update, which the CLI would write into the repository.
#[derive(Serialize)]
#[serde(tag = "behavior", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(super) enum Behavior {
    Allow { updated_input: Value },
    Deny { message: String },
}

/// The answer to a hook that has something to say.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HookAnswer {
    hook_specific_output: HookOutput,
}

#[derive(Serialize)]
#[serde(tag = "hookEventName", rename_all_fields = "camelCase")]
enum HookOutput {
    PreToolUse { permission_decision: Ruling, permission_decision_reason: String },
    PostToolUseFailure { additional_context: String },
    PostToolBatch { additional_context: String },
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ruling {
    Ask,
    Deny,
}

#[derive(Serialize)]
struct Tunnelled<M> {
    mcp_response: M,
}

/// Opens the control channel. Calls of the tools that `screened` matches come to kinet before any permission rule, and
/// so does each command that has failed, and the end of each step.
pub(super) fn initialize(screened: Option<String>, tunnel: Option<Handshake>) -> impl Serialize {
    let hook = |matcher: &str, hook_callback_ids| {
        [Hook { matcher: matcher.to_owned(), hook_callback_ids, timeout: HOOK_TIMEOUT_SECONDS }]
    };
    let hooks = screened.map(|tools| {
        let access = &["access"][..];
        [
            (BEFORE_CALL, hook(&tools, access)),
            (AFTER_FAILURE, hook("Bash", access)),
            (AFTER_STEP, hook("*", &STEP_CALLBACKS)),
        ]
    });
    let body = Request::Initialize {
        hooks: hooks.into_iter().flatten().collect(),
        sdk_mcp_servers: tunnel.iter().map(|_| SERVER).collect(),
        sdk_mcp_server_manifests: tunnel.into_iter().map(|handshake| (SERVER, handshake)).collect(),
    };
    request(GREETING_ID.to_owned(), body)
}

/// Stops the turn, and drops any message that still waits for it.
pub(super) fn interrupt() -> impl Serialize {
    request(new_id(), Request::Interrupt { cancel_queued: true })
}

/// Asks what the conversation has cost so far, which no frame says before the result.
pub(super) fn get_usage() -> impl Serialize {
    request(new_id(), Request::GetUsage { skip_behaviors: true })
}

pub(super) fn user<'a>(id: &'a str, head: &'a str, images: &'a [Image], prompt: &'a str) -> Frame<'a> {
    let text = |text: &'a str| (!text.is_empty()).then_some(Block::Text { text });
    let image = |image: &'a Image| Block::Image {
        source: ImageSource { media_type: image.media_type(), data: image.base64() },
    };
    let message = match (head, images) {
        ("", []) => Message::Plain(prompt),
        _ => Message::Blocks(text(head).into_iter().chain(images.iter().map(image)).chain(text(prompt)).collect()),
    };
    Frame::User { message, uuid: id, client_composed: true }
}

pub(super) fn hook_ruling(request_id: String, permission_decision: Ruling, reason: String) -> impl Serialize {
    let hook_specific_output = HookOutput::PreToolUse { permission_decision, permission_decision_reason: reason };
    success(request_id, HookAnswer { hook_specific_output })
}

/// Adds words for the model to the result of a call that failed.
pub(super) fn hook_remark(request_id: String, additional_context: String) -> impl Serialize {
    success(request_id, HookAnswer { hook_specific_output: HookOutput::PostToolUseFailure { additional_context } })
}

/// Adds text to the next request.
pub(super) fn hook_addition(request_id: String, additional_context: String) -> impl Serialize {
    success(request_id, HookAnswer { hook_specific_output: HookOutput::PostToolBatch { additional_context } })
}

pub(super) fn tunnelled(request_id: String, mcp_response: impl Serialize) -> impl Serialize {
    success(request_id, Tunnelled { mcp_response })
}

pub(super) fn success(request_id: String, response: impl Serialize) -> impl Serialize {
    Frame::ControlResponse { response: Response::Success { request_id, response } }
}

pub(super) fn unsupported(request_id: String) -> Frame<'static> {
    Frame::ControlResponse { response: Response::Error { request_id, error: "kinet does not take this request" } }
}

pub(super) fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn request(request_id: String, request: Request) -> Frame<'static> {
    Frame::ControlRequest { request_id, request }
}
