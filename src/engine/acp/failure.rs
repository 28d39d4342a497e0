//! An agent's errors as kinet's, each with its fix.

use serde::Deserialize;

use super::wire::Details;
use crate::engine::kit::rpc::Failure;
use crate::engine::manifest::Manifest;
use crate::{Error, ErrorKind};

const AUTH_REQUIRED: i64 = -32000;
/// The protocol has no kinds, so they are told by the provider's words or status. The first that fits decides.
#[rustfmt::skip]
const SIGNS: [(ErrorKind, &[i64], &[&str], &str); 7] = [
    (ErrorKind::InputTooLarge, &[413], &["too long", "too large", "context length", "maximum number of tokens"],
        "Shorten the prompt or the guidance, or start a new session."),
    (ErrorKind::Quota, &[402], &["credit balance", "insufficient_quota", "current quota", "daily quota"],
        "Add credit, or wait for the allowance to reset."),
    (ErrorKind::Auth, &[AUTH_REQUIRED, 401, 403], &["api key", "api-key", "unauthorized", "401 "],
        "Log in with the agent's own command."),
    (ErrorKind::RateLimited, &[429], &["rate limit", "rate_limit", "too many requests", "429 "],
        "Wait a little and try again."),
    (ErrorKind::Network, &[], &["fetch failed", "terminated", "connection", "cannot connect", "econn", "enotfound"],
        "Check the connection, and the provider's address."),
    (ErrorKind::Overloaded, &[500, 502, 503, 504, 529], &["overloaded", "unavailable", "server_error", "server error"],
        "Try again later, or choose another model."),
    (ErrorKind::InvalidRequest, &[400, 404, -32602], &[], "Check the model's name and the options."),
];

pub(super) fn failed(manifest: &Manifest, Failure { code, message, data }: &Failure) -> Error {
    let Details { kind, details } = Details::deserialize(data).unwrap_or_default();
    let said = format!("{message} {details}");
    let lower = said.to_lowercase();
    let found = SIGNS.iter().find(|(known, codes, words, _)| {
        kind.map_or_else(|| codes.contains(code) || words.iter().any(|it| lower.contains(it)), |kind| kind == *known)
    });
    let (kind, fix) = found.map_or((ErrorKind::Other, "Check that it works by itself."), |sign| (sign.0, sign.3));
    let fix = manifest.acp.login.as_deref().filter(|_| kind == ErrorKind::Auth).unwrap_or(fix);
    Error::new(kind, format!("{} failed: {}. {fix}", manifest.title(), said.trim_end_matches(['.', ' '])))
}
