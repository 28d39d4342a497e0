//! What a `result` frame means.

use super::wire::TurnResult;
use crate::engine::{Finish, prompt_hook};
use crate::event::StopReason;
use crate::{Error, ErrorKind};

pub(super) const LOGIN_FIX: &str = "Run `claude auth login`, or set ANTHROPIC_API_KEY to a valid key.";

/// What earlier frames said about a failure.
#[derive(Default)]
pub(super) struct Clues {
    /// The CLI's name for the last API failure.
    pub api_error: Option<String>,
    /// When a used-up allowance returns, in Unix milliseconds.
    pub resets_at: Option<u64>,
    /// Why the user's hook refused the prompt.
    pub refusal: Option<String>,
}

/// A result can say `success` and still be an error, and some errors are only reasons to stop.
pub(super) fn outcome(result: TurnResult, clues: &Clues) -> Result<Finish, Error> {
    if let Some(reason) = &clues.refusal {
        return Err(prompt_hook::refused_prompt(reason));
    }
    let api_error = clues.api_error.as_deref().unwrap_or_default();
    let stop_reason = match (result.subtype.as_str(), result.stop_reason.as_str()) {
        ("error_max_turns", _) => StopReason::MaxSteps,
        (_, "refusal") => StopReason::Refusal,
        (_, "max_tokens") if !result.is_error => StopReason::MaxTokens,
        _ if result.is_error && api_error == "max_output_tokens" => StopReason::MaxTokens,
        (subtype, _) if result.is_error || subtype.starts_with("error") => return Err(failure(&result, clues)),
        _ => StopReason::EndTurn,
    };
    Ok(Finish { stop_reason, text: None, output: result.structured_output })
}

fn failure(result: &TurnResult, clues: &Clues) -> Error {
    use ErrorKind as Kind;

    let said = if result.errors.is_empty() { result.result.clone() } else { result.errors.join("; ") };
    let api_error = clues.api_error.as_deref().unwrap_or_default();
    let is_lost = result.startup_failure_reason == "resume_target_not_found"
        || ["No conversation", "No message found"].iter().any(|start| said.starts_with(start));
    let (kind, fix) = match (api_error, result.api_error_status) {
        _ if is_lost => (Kind::SessionNotFound, "Start a new session."),
        _ if result.subtype == "error_max_budget_usd" => {
            (Kind::LimitReached, "Raise `.max_cost()`, or continue the session.")
        }
        _ if result.subtype == "error_max_structured_output_retries" => {
            (Kind::OutputSchema, "Simplify the schema, or say in the prompt what it needs.")
        }
        (_, status) if status == Some(413) || result.terminal_reason == "prompt_too_long" => {
            (Kind::InputTooLarge, "Shorten the prompt or the guidance, or start a new session.")
        }
        ("oauth_org_not_allowed", _) => (
            Kind::Auth,
            "Your organisation does not allow this login. Ask its administrator, or set ANTHROPIC_API_KEY.",
        ),
        ("account_on_hold", _) => {
            (Kind::Auth, "The account is on hold, which a new login will not lift. See to it at Anthropic.")
        }
        ("verification_required", _) => {
            (Kind::Auth, "The account has to be verified. Do that at Anthropic, and then try again.")
        }
        ("cloud_credential_error", _) => (
            Kind::Auth,
            "The credentials for the cloud provider did not load. Renew them, as with `aws sso login`, \
             `gcloud auth application-default login` or `az login`.",
        ),
        ("billing_error", _) | (_, Some(402)) => (Kind::Quota, "Add credit to the account, or use another engine."),
        ("authentication_failed", _) | (_, Some(401 | 403)) => (Kind::Auth, LOGIN_FIX),
        ("rate_limit", _) if clues.resets_at.is_some() => {
            (Kind::Quota, "Wait until the allowance returns, or use another engine.")
        }
        ("rate_limit", _) | (_, Some(429)) => (Kind::RateLimited, "Wait a little and try again."),
        ("model_not_found", _) | (_, Some(404)) => (Kind::InvalidRequest, "Choose another model."),
        ("overloaded", _) | (_, Some(500..)) => (Kind::Overloaded, "Try again later, or choose another model."),
        ("invalid_request", _) | (_, Some(400..)) => (Kind::InvalidRequest, "Check the model and the input."),
        ("server_error" | "unknown", None) if said.to_lowercase().contains("overloaded") => {
            (Kind::Overloaded, "Try again later, or choose another model.")
        }
        ("server_error" | "unknown", None) => (Kind::Network, "Check the connection and ANTHROPIC_BASE_URL."),
        _ => (Kind::Other, "Check that `claude` works by itself in this folder."),
    };
    let said = if said.is_empty() { &result.subtype } else { &said };
    let mut error = Error::new(kind, format!("Claude Code failed: {}. {fix}", said.trim().trim_end_matches('.')));
    error.retry_at = clues.resets_at.filter(|_| kind == Kind::Quota);
    error
}
