//! Reading the many shapes of a provider's error, and what to do about it: a fix to name, or something to leave out.

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Request;
use super::catalog::Target;
use crate::base::text;
use crate::engine::direct::entry::{CallResult, Entry};
use crate::event::Notice;
use crate::process::parse_frame;
use crate::tool::Image;
use crate::{Error, ErrorKind};

const MAX_MESSAGE_CHARS: usize = 600;
const TOO_LARGE: [&str; 7] = [
    "context_length_exceeded",
    "request_too_large",
    "exceed_context_size",
    "prompt is too long",
    "maximum context length",
    "exceeds the context window",
    "exceeds the available context",
];
const NO_QUOTA: [&str; 4] = ["insufficient_quota", "billing_error", "credit balance", "insufficient balance"];
const ABOUT_IMAGES: [&str; 3] = ["image", "multimodal", "vision"];
const ABOUT_SCHEMAS: [&str; 5] = ["schema", "response_format", "output_config", "output format", "grammar"];
const MAX_CAUSE_CHARS: usize = 300;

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
pub(crate) fn rejects_old_thinking(error: &Error) -> bool {
    error.kind == ErrorKind::InvalidRequest && error.message.contains("Invalid `signature` in `thinking` block")
}

fn classify(http_status: Option<StatusCode>, details: Details) -> Error {
    let Details { message, kind, code } = details;
    let message = message.or_else(|| kind.clone()).unwrap_or_else(|| "an error with no message".to_owned());
    let words = format!("{} {code} {message}", kind.unwrap_or_default()).to_lowercase();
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
        (ErrorKind::Quota, ..) => "Add credit to the account, or use another provider.".to_owned(),
        (ErrorKind::RateLimited | ErrorKind::Overloaded, ..) => "Try again later, or use another model.".to_owned(),
        (ErrorKind::InputTooLarge, ..) => "Send less, start a new session, or use a larger model.".to_owned(),
        (ErrorKind::Network, ..) => format!("Check that {address} is up and can be reached."),
        (ErrorKind::InvalidRequest, ..) if error.message.contains("reasoning_effort") => {
            format!("Set reasoning_effort under [providers.{}].", provider.name)
        }
        (ErrorKind::InvalidRequest, ..) => format!("Check the model's name and the base URL, {address}."),
        _ => String::new(),
    };
    let cause = provider.redact(error.message);
    let cause = text::head(&cause, MAX_MESSAGE_CHARS).trim_end_matches(['.', ':', ' ', '\n']);
    error.message = format!("{}: {cause}. {fix}", target.id()).trim_end().to_owned();
    error
}

/// What requests leave out because the provider cannot take it.
///
/// An image stays in the history, so one that a model rejects would otherwise fail every later turn.
pub(crate) struct Omissions {
    no_images: AtomicBool,
    no_strict_schema: AtomicBool,
}

impl Omissions {
    pub(super) fn new(target: &Target) -> Self {
        let is_strict = target.provider.settings.strict_schemas == Some(true);
        Self { no_images: false.into(), no_strict_schema: (!is_strict).into() }
    }

    /// Gives up what `error` complains of, if `request` had it. Each thing is given up once.
    pub(crate) fn add(&self, target: &Target, error: &Error, request: &Request<'_>) -> Option<Notice> {
        let words = error.message.to_lowercase().replace(&target.model.to_lowercase(), "");
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        // llama-server turns an image down with status 500.
        if error.kind != ErrorKind::InvalidRequest && !words.contains("not supported") {
            return None;
        }
        let (model, cause) =
            (target.id(), text::summary(&target.provider.redact(error.message.clone()), MAX_CAUSE_CHARS));
        if says(&ABOUT_IMAGES) && request.images().next().is_some() && !self.no_images.swap(true, Relaxed) {
            let message = format!("{model} rejected an image, so it goes on without seeing any ({cause})");
            return Some(Notice::warning("images_dropped", message));
        }
        if says(&ABOUT_SCHEMAS) && request.schema.is_some() && !self.no_strict_schema.swap(true, Relaxed) {
            let message = format!("{model} cannot enforce the schema, so only the prompt asks for it ({cause})");
            return Some(Notice::info("schema_not_enforced", message));
        }
        None
    }

    /// The messages and the schema of `request`, without what was given up.
    pub(super) fn apply<'a>(&self, request: &Request<'a>) -> (Cow<'a, [Entry]>, Option<&'a Value>) {
        let mut messages = Cow::Borrowed(request.messages);
        if self.no_images.load(Relaxed) {
            messages.to_mut().iter_mut().for_each(replace_images_with_notes);
        }
        (messages, request.schema.filter(|_| !self.no_strict_schema.load(Relaxed)))
    }
}

fn replace_images_with_notes(entry: &mut Entry) {
    if let Entry::User { text, images, .. } | Entry::Result(CallResult { text, images, .. }) = entry {
        let note = |image: Image| format!("\n\n[The image {} could not be shown to you.]", image.name());
        text.extend(images.drain(..).map(note));
    }
}
