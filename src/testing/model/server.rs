//! The HTTP side of the scripted model.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::answer::{Beat, Encoding, Ending, Failure};
use super::anthropic::Messages;
use super::chat::ChatCompletions;
use super::control;
use super::gemini::Gemini;
use super::request::{Api, ModelRequest, Purpose};
use super::responses::Responses;
use super::script::Script;
use crate::base::error::Logged;
use crate::base::lock;

/// Under this path the model is a server with chat completions alone.
pub(crate) const CHAT_ONLY: &str = "/chat-only";
const MAX_BODY_BYTES: usize = 256 << 20;
/// Lets the frames before a disconnect reach the client; the server discards what it has not flushed.
const FLUSH_TIME: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(super) struct Shared {
    pub script: Mutex<Script>,
    pub stopped: CancellationToken,
}

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let stopped = shared.stopped.clone().cancelled_owned();
    let route = |api| post(move |State(shared), uri, headers, body| handle(api, shared, uri, headers, body));
    let router = Router::new()
        .route("/v1/messages", route(Api::Messages))
        .route("/v1/messages/count_tokens", route(Api::Messages))
        .route("/v1/responses", route(Api::Responses))
        .route("/v1/chat/completions", route(Api::ChatCompletions))
        .route("/v1beta/models/{call}", route(Api::Gemini))
        .nest(CHAT_ONLY, Router::new().route("/v1/chat/completions", route(Api::ChatCompletions)))
        .route("/requests", get(async |State::<Arc<Shared>>(it), Query(which)| control::requests(&it.script, &which)))
        .route("/scenario", post(async |State::<Arc<Shared>>(it), text: String| control::push(&it.script, &text)))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(shared);
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true).or_log("set TCP_NODELAY"));
    axum::serve(listener, router).with_graceful_shutdown(stopped).await.or_log("serve the scripted model");
}

async fn handle(api: Api, shared: Arc<Shared>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let encoding: &dyn Encoding = match api {
        Api::Messages => &Messages,
        Api::Responses => &Responses,
        Api::ChatCompletions => &ChatCompletions,
        Api::Gemini => &Gemini,
    };
    let headers =
        headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_ref()).into()));
    let request = match ModelRequest::parse(api, uri.path(), headers.collect(), &body) {
        Ok(request) => request,
        Err(cause) => {
            let message = format!("the scripted model cannot read this request: {cause}");
            return refuse(encoding, &Failure { status: 400, message, code: None, retry_after: None });
        }
    };
    let streaming = request.body["stream"] == true || request.path.ends_with(":streamGenerateContent");
    let (purpose, tokens) = (request.purpose, request.tokens);
    let answer = lock(&shared.script).answer(request);
    if purpose == Purpose::TokenCount {
        let field = if api == Api::Gemini { "totalTokens" } else { "input_tokens" };
        return Json(json!({ field: tokens })).into_response();
    }
    let fails_at_once = answer.blocks.is_empty() && matches!(answer.ending, Ending::Failure(_));
    if streaming && !fails_at_once {
        return play(answer.beats(encoding), "text/event-stream", &shared);
    }
    shared.stopped.run_until_cancelled(pause(answer.total_pause())).await;
    match &answer.ending {
        Ending::Failure(failure) => refuse(encoding, failure),
        Ending::Disconnect => play(vec![Beat::Disconnect], "application/json", &shared),
        _ => Json(encoding.whole(&answer)).into_response(),
    }
}

fn refuse(encoding: &dyn Encoding, failure: &Failure) -> Response {
    let status = StatusCode::from_u16(failure.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response = (status, Json(encoding.error(failure))).into_response();
    if let Some(seconds) = failure.retry_after {
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
    }
    response
}

fn play(beats: Vec<Beat>, content_type: &'static str, shared: &Shared) -> Response {
    let frames = stream::iter(beats).filter_map(|beat| async {
        match beat {
            Beat::Send(frame) => return Some(Ok(frame)),
            Beat::Pause(duration) => pause(duration).await,
            Beat::Disconnect => {
                sleep(FLUSH_TIME).await;
                return Some(Err(io::Error::from(io::ErrorKind::ConnectionAborted)));
            }
        }
        None
    });
    let body = Body::from_stream(frames.take_until(shared.stopped.clone().cancelled_owned()));
    ([(CONTENT_TYPE, content_type)], body).into_response()
}

/// A timer waits for its next tick even when it is given no time.
async fn pause(duration: Duration) {
    if !duration.is_zero() {
        sleep(duration).await;
    }
}
