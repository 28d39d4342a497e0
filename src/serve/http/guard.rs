//! Who may talk to the server: the token, the `Host` and the `Origin`.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{self, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::failure::Failure;
use super::limits::Settings;
use super::state::State;

const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const ALWAYS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];
const PREFLIGHT: [(HeaderName, &str); 2] = [
    (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, DELETE"),
    (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type, last-event-id"),
];

/// Another site can point its own name at this address, but cannot pass for an address.
fn knows_host(settings: &Settings, host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let (name, own) = (authority.host(), settings.address.ip());
    let is_ours = |address: IpAddr| address.is_loopback() || address == own || own.is_unspecified();
    name.trim_matches(['[', ']']).parse().is_ok_and(is_ours)
        || settings.hosts.iter().map(String::as_str).chain(["localhost"]).any(|known| known.eq_ignore_ascii_case(name))
}

fn has_token(request: &Request, token: &str) -> bool {
    let authorization = text(request.headers(), header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let bearer = authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token);
    // An EventSource cannot set a header.
    let is_stream = request.method() == Method::GET && request.uri().path().ends_with("/events");
    let query = request.uri().query().filter(|_| is_stream).unwrap_or_default();
    let given = bearer.or_else(|| query.split('&').find_map(|pair| pair.strip_prefix("token=")));
    // Digests are compared, so that the time it takes says nothing about the token.
    given.is_some_and(|given| Sha256::digest(given.trim()) == Sha256::digest(token))
}

async fn admit(state: &State, request: Request, next: Next, is_guest: bool) -> Result<Response, Failure> {
    let host = text(request.headers(), header::HOST).unwrap_or_default();
    if !knows_host(&state.settings, host) {
        return Err(Failure::forbidden("this server does not answer to that Host. See --allow-host."));
    }
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, authority)| authority == host);
    let origin = request.headers().get(header::ORIGIN);
    if !is_guest && origin.is_some_and(|origin| !origin.to_str().is_ok_and(is_own)) {
        return Err(Failure::forbidden("pages from that Origin may not call this server. See --allow-origin."));
    }
    if is_guest && request.method() == Method::OPTIONS {
        return Ok((StatusCode::NO_CONTENT, PREFLIGHT).into_response());
    }
    if request.uri().path().starts_with("/v1") && !has_token(&request, &state.token) {
        let message =
            "the token is missing or wrong. Send the one that the server printed, as `Authorization: Bearer`.";
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return Ok((challenge, Failure::new(StatusCode::UNAUTHORIZED, message)).into_response());
    }
    Ok(next.run(request).await)
}

pub(super) async fn check(state: extract::State<Arc<State>>, request: Request, next: Next) -> Response {
    let is_allowed = |origin: &&HeaderValue| state.settings.origins.iter().any(|allowed| allowed == *origin);
    let guest = request.headers().get(header::ORIGIN).filter(is_allowed).cloned();
    let mut response = (ALWAYS, admit(&state, request, next, guest.is_some()).await).into_response();
    response.headers_mut().extend(guest.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    response
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
