//! Reading the many shapes of a provider's error, and naming the fix.

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::target::Target;
use crate::base::text;
use crate::engine::provider_settings::ProviderApi;
use crate::process::parse_frame;
use crate::{Error, ErrorKind};

const MAX_MESSAGE_CHARS: usize = 600;
const TOO_LARGE: [&str; 9] = [
    "context_length_exceeded",
    "exceeds the maximum number of tokens",
    "exceeds the context length",
    "request_too_large",
    "exceed_context_size",
    "prompt is too long",
    "maximum context length",
    "exceeds the context window",
    "exceeds the available context",
];
const NO_QUOTA: [&str; 7] = [
    "insufficient_quota",
    "billing_error",
    "credit balance",
    "insufficient balance",
    "spend_limit",
    "spend limit",
    "api usage limits",
];

/// An error as a string, as an object, inside another object's `error`, or first in a list.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub(super) enum WireError {
    Text(String),
    List(Vec<WireError>),
    Wrapped { error: Box<WireError> },
    Object(Details),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Details {
    #[serde(alias = "detail")]
    message: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    /// A word, or an HTTP status.
    code: Value,
    /// Where Anthropic puts its finer code.
    details: Value,
}

impl WireError {
    fn details(self) -> Details {
        match self {
            Self::Text(message) => Details { message: Some(message), ..Details::default() },
            Self::List(errors) => errors.into_iter().next().map(Self::details).unwrap_or_default(),
            Self::Wrapped { error } => error.details(),
            Self::Object(details) => details,
        }
    }

    /// The failure that this is when it arrives inside a stream.
    pub(super) fn into_error(self) -> Error {
        classify(None, self.details())
    }
}

/// Parses a payload. One that is not a JSON object, such as a keep-alive word, gives `None`.
pub(super) fn parse_payload<T: DeserializeOwned>(payload: &[u8]) -> Result<Option<T>, Error> {
    if !payload.trim_ascii_start().starts_with(b"{") {
        return Ok(None);
    }
    parse_frame(payload).map(Some).map_err(|cause| {
        Error::new(ErrorKind::Network, format!("the stream held a broken frame ({cause})")).caused_by(cause)
    })
}

pub(super) fn of_body(status: Option<StatusCode>, body: &[u8]) -> Error {
    let mut details = parse_frame(body).map(WireError::details).unwrap_or_default();
    details.message.get_or_insert_with(|| without_markup(&String::from_utf8_lossy(body)));
    classify(status, details)
}

/// A successful response that is neither a stream nor an answer.
pub(super) fn of_stray_body(body: &[u8]) -> Error {
    match of_body(None, body) {
        Error { kind: ErrorKind::Other, message, .. } => Error::invalid(format!("not a model's answer: {message}")),
        error => error,
    }
}

/// Anthropic binds thinking to everything before it, so it rejects old thinking once the rules or memory change.
/// OpenAI binds it to the account.
pub(crate) fn rejects_old_thinking(error: &Error) -> bool {
    let phrases = ["Invalid `signature` in `thinking` block", "could not be verified", "Items are not persisted"];
    error.kind == ErrorKind::InvalidRequest && phrases.iter().any(|phrase| error.message.contains(phrase))
}

fn classify(http_status: Option<StatusCode>, details: Details) -> Error {
    let Details { message, kind, code, details } = details;
    let message = message.or_else(|| kind.clone()).unwrap_or_else(|| "an error with no message".to_owned());
    let words = format!("{} {code} {details} {message}", kind.unwrap_or_default()).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let kind = match http_status.map(|status| status.as_u16().into()).or(code.as_u64()) {
        _ if says(&NO_QUOTA) => ErrorKind::Quota,
        _ if says(&TOO_LARGE) => ErrorKind::InputTooLarge,
        Some(401 | 403) => ErrorKind::Auth,
        Some(402) => ErrorKind::Quota,
        Some(408) => ErrorKind::Network,
        Some(413) => ErrorKind::InputTooLarge,
        Some(429) => ErrorKind::RateLimited,
        Some(409 | 500..=599) => ErrorKind::Overloaded,
        Some(300..=499) => ErrorKind::InvalidRequest,
        _ if says(&["authentication_error", "permission_error", "invalid_api_key"]) => ErrorKind::Auth,
        _ if says(&["rate_limit"]) => ErrorKind::RateLimited,
        _ if says(&["overloaded", "api_error", "server_error", "timeout_error"]) => ErrorKind::Overloaded,
        _ if says(&["invalid_request", "not_found"]) => ErrorKind::InvalidRequest,
        _ => ErrorKind::Other,
    };
    match http_status {
        Some(status) => Error::new(kind, format!("HTTP {}: {message}", status.as_u16())),
        None => Error::new(kind, message),
    }
}

/// The words of an HTML page, as a gateway sends when the server behind it is down.
fn without_markup(body: &str) -> String {
    if !body.trim_start().starts_with('<') {
        return body.trim().to_owned();
    }
    let between_tags = body.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
    between_tags.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// Adds the provider's name and the fix to a failure.
pub(crate) fn explain(mut error: Error, target: &Target) -> Error {
    let provider = &target.provider;
    let address = format!("{}{}", target.base_url.origin().ascii_serialization(), target.base_url.path());
    let address = format!("{} ({})", address.trim_end_matches('/'), provider.base_url_source);
    let fix = match (error.kind, &provider.key, &provider.settings.key_env) {
        (ErrorKind::Auth, Some(key), _) => format!("Check {}.", key.source),
        (ErrorKind::Auth, None, Some(variable)) => format!("Set {variable}."),
        (ErrorKind::Auth, None, None) => format!("Set key_env under [providers.{}].", provider.name),
        (ErrorKind::Quota, ..) => "Add credit or raise the account's limit, or use another provider.".to_owned(),
        (ErrorKind::RateLimited | ErrorKind::Overloaded, ..) => "Try again later, or use another model.".to_owned(),
        (ErrorKind::InputTooLarge, ..) => "Send less, start a new session, or use a larger model.".to_owned(),
        (ErrorKind::Network, ..) if error.retryable => format!("Check that {address} is up and can be reached."),
        (ErrorKind::InvalidRequest, ..)
            if target.api() == ProviderApi::OpenAi && error.message.contains("/responses") =>
        {
            format!("Set api = \"responses\" under [providers.{}], at a server that has that route.", provider.name)
        }
        (ErrorKind::InvalidRequest, ..) if error.message.contains("effort") => {
            format!("Choose another effort, with `.effort()` or reasoning_effort under [providers.{}].", provider.name)
        }
        (ErrorKind::InvalidRequest, ..) => format!("Check the model's name and the base URL, {address}."),
        _ => String::new(),
    };
    let cause = provider.redact(error.message);
    let cause = text::head(&cause, MAX_MESSAGE_CHARS).trim_end_matches(['.', ':', ' ', '\n']);
    error.message = format!("{}: {cause}. {fix}", target.id()).trim_end().to_owned();
    error
}
