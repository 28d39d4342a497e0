//! Codex's errors as kinet's, each with its fix.

use serde::de::DeserializeOwned;

use super::wire::{ErrorInfo, TurnError};
use crate::engine::kit::rpc::{Failure, Payload};
use crate::event::StopReason;
use crate::{Error, ErrorKind};

/// The most retries of one request, whatever Codex is set to.
const MAX_RETRIES: u32 = 10;
/// Codex has already tried several times for each retry that it reports, so a host that is down gets fewer.
const MAX_CONNECT_RETRIES: u32 = 2;

/// The result in a reply, or why the server turned the request down.
pub(super) fn read_reply<T: DeserializeOwned>(reply: Result<Payload, Failure>) -> Result<T, Error> {
    let result = reply.map_err(|failure| refused(&failure.message))?.parse();
    result.map_err(|cause| refused(&format!("its reply is not one that kinet can read ({cause})")).caused_by(cause))
}

fn refused(said: &str) -> Error {
    let (kind, fix) =
        if mentions(said, &["no rollout found", "invalid session id", "invalid thread id", "thread not found"]) {
            (ErrorKind::SessionNotFound, "Start a new session.")
        } else if mentions(said, &["active writer"]) {
            (ErrorKind::SessionBusy, "Close the other program that has this conversation open.")
        } else if mentions(said, &["exceeds the maximum length"]) {
            (ErrorKind::InputTooLarge, "Shorten the prompt, or put the text in a file for the agent to read.")
        } else {
            (ErrorKind::InvalidRequest, "Check Codex's config.toml, and that Codex is up to date.")
        };
    Error::new(kind, format!("Codex refused the request: {}. {fix}", said.trim_end_matches('.')))
}

/// Codex fails a turn whose answer was cut short. To kinet that is a reason to stop.
pub(super) fn stop_reason(error: &TurnError) -> Option<StopReason> {
    let said = describe(error);
    if mentions(&said, &["reason: max_output_tokens"]) {
        Some(StopReason::MaxTokens)
    } else if mentions(&said, &["reason: content_filter"]) || name(error).contains("Policy") {
        Some(StopReason::Refusal)
    } else {
        None
    }
}

/// The failure of a turn.
pub(super) fn failed(error: &TurnError) -> Error {
    let kind = kind(error);
    let fix = match kind {
        ErrorKind::Auth => "Run `codex login`, or check the key that Codex's provider is set to use.",
        ErrorKind::RateLimited => "Wait a little and try again.",
        ErrorKind::Quota => "Add credit, or wait for the allowance to reset.",
        ErrorKind::Overloaded => "Try again later, or choose another model.",
        ErrorKind::Network => "Check the connection, and the provider's address in Codex's config.toml.",
        ErrorKind::InputTooLarge => "Shorten the prompt or the guidance, or start a new session.",
        ErrorKind::InvalidRequest => "Check the model's name and the options.",
        ErrorKind::LimitReached => "Raise the limit in Codex's config.toml, or start a new session.",
        _ => "Check that `codex` works by itself.",
    };
    Error::new(kind, format!("Codex failed: {}. {fix}", describe(error).trim_end_matches('.')))
}

/// Whether to let Codex make its `attempt`th retry in a row.
pub(super) fn is_worth_retrying(error: &TurnError, attempt: u32) -> bool {
    match kind(error) {
        ErrorKind::Auth | ErrorKind::Quota => false,
        ErrorKind::Network if mentions(&describe(error), &["connection failed"]) => attempt <= MAX_CONNECT_RETRIES,
        _ => attempt <= MAX_RETRIES,
    }
}

/// The cause in Codex's words. A retry's message is only a count, and its cause is in the details.
pub(super) fn describe(error: &TurnError) -> String {
    match (error.message.trim(), error.additional_details.as_deref().map(str::trim)) {
        ("", None) => "it gave no reason".to_owned(),
        (message, None) => message.to_owned(),
        (message, Some(details)) if message.starts_with("Reconnecting") => details.to_owned(),
        (message, Some(details)) => format!("{message} ({details})"),
    }
}

fn kind(error: &TurnError) -> ErrorKind {
    let said = describe(error);
    match (name(error), status(error, &said)) {
        ("unauthorized", _) | (_, Some(401 | 403)) => ErrorKind::Auth,
        ("contextWindowExceeded", _) | (_, Some(413)) => ErrorKind::InputTooLarge,
        ("usageLimitExceeded", _) | (_, Some(402)) => ErrorKind::Quota,
        (name, _) if name.ends_with("SpendLimitExceeded") => ErrorKind::Quota,
        ("rateLimitExceeded", _) | (_, Some(429)) => ErrorKind::RateLimited,
        ("serverOverloaded" | "internalServerError" | "flexUnavailable" | "policyCapacityUnavailable", _)
        | (_, Some(500..)) => ErrorKind::Overloaded,
        ("badRequest" | "modelNotFound", _) | (_, Some(400..)) => ErrorKind::InvalidRequest,
        ("sessionBudgetExceeded" | "tooManyDenials", _) => ErrorKind::LimitReached,
        _ if mentions(&said, &["missing environment variable"]) => ErrorKind::Auth,
        _ if mentions(&said, &["invalid_request_error"]) => ErrorKind::InvalidRequest,
        _ if matches!(error.codex_error_info, Some(ErrorInfo::Http(_))) => ErrorKind::Network,
        _ if mentions(&said, &["stream disconnected", "connection failed", "error sending request"]) => {
            ErrorKind::Network
        }
        _ => ErrorKind::Other,
    }
}

fn name(error: &TurnError) -> &str {
    match &error.codex_error_info {
        Some(ErrorInfo::Name(name)) => name,
        _ => "",
    }
}

fn status(error: &TurnError, said: &str) -> Option<u16> {
    let stated = match &error.codex_error_info {
        Some(ErrorInfo::Http(failures)) => failures.values().find_map(|failure| failure.http_status_code),
        _ => None,
    };
    stated.or_else(|| said.split_once("unexpected status ")?.1.get(..3)?.parse().ok())
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn failures_have_the_kind_of_their_cause() {
        let cases = [
            (json!("other"), "Missing environment variable: `KEY`.", ErrorKind::Auth),
            (json!({ "httpConnectionFailed": { "httpStatusCode": 401 } }), "no", ErrorKind::Auth),
            (json!({ "responseTooManyFailedAttempts": { "httpStatusCode": 429 } }), "no", ErrorKind::RateLimited),
            (json!({ "responseStreamDisconnected": { "httpStatusCode": null } }), "no", ErrorKind::Network),
            (json!("usageLimitExceeded"), "no", ErrorKind::Quota),
            (json!("internalServerError"), "no", ErrorKind::Overloaded),
            (json!("contextWindowExceeded"), "no", ErrorKind::InputTooLarge),
            (json!("other"), "unexpected status 404 Not Found", ErrorKind::InvalidRequest),
            (json!("other"), "stream disconnected before completion", ErrorKind::Network),
            (json!([7]), "something new", ErrorKind::Other),
        ];
        for (info, message, expected) in cases {
            let error = serde_json::from_value(json!({ "message": message, "codexErrorInfo": info })).unwrap();
            assert_eq!(failed(&error).kind, expected, "{info} {message}");
        }
    }
}
