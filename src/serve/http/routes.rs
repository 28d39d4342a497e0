//! Every route.

use std::sync::Arc;

use axum::Router;
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use super::api::{self, Api, Call, Json, blocking};
use super::failure::Failure;
use super::state::State;
use super::{ag_ui, browse, project, sessions};
use crate::serve::console;

#[rustfmt::skip]
pub(super) fn api() -> Api {
    let [get, post, put, delete] = [Method::GET, Method::POST, Method::PUT, Method::DELETE]
        .map(|method| move |path: &'static str| (method.clone(), path));
    Api::default()
        .route(get("/v1/server"), ("getServer", "What the server was started with"), project::server)
        .route(get("/v1/engines"), ("listEngines", "Check each engine; this starts the CLIs"), project::engines)
        .route(get("/v1/engines/{name}/models"), ("listModels", "An engine's models"), project::models)
        .route(get("/v1/projects"), ("listProjects", "The folders to offer"), blocking(project::projects))
        .route(get("/v1/context"), ("getContext", "What a new session would be given, and why"), blocking(project::context))
        .route(get("/v1/guidance/{block}"), ("readGuidance", "Read `rules` (KINET.md) or `context` (KINET-CONTEXT.md)"), blocking(project::read_guidance))
        .route(put("/v1/guidance/{block}"), ("saveGuidance", "Save it, unless it has changed on disk"), blocking(project::save_guidance))
        .route(get("/v1/sessions"), ("listSessions", "The sessions under the roots, the latest first"), blocking(browse::list))
        .route(post("/v1/sessions"), ("createSession", "Make a session, or go on with a stored one"), sessions::create)
        .route(get("/v1/sessions/{id}"), ("getSession", "One session"), browse::show)
        .route(delete("/v1/sessions/{id}"), ("removeSession", "Cancel its turns and delete it"), sessions::remove)
        .route(post("/v1/sessions/{id}/ops"), ("applyOp", "Apply any op"), sessions::apply)
        .route(post("/v1/sessions/{id}/turns"), ("startTurn", "Start a turn, or queue it"), sessions::start_turn)
        .route(post("/v1/sessions/{id}/answer"), ("answer", "Answer an approval"), sessions::answer)
        .route(post("/v1/sessions/{id}/steer"), ("steer", "Send a message into the running turn"), sessions::steer)
        .route(post("/v1/sessions/{id}/cancel"), ("cancel", "Cancel the running turn"), sessions::cancel)
        .route(post("/v1/sessions/{id}/withdraw"), ("withdraw", "Take back a queued prompt, which then gets no turn"), sessions::withdraw)
        .route(get("/v1/sessions/{id}/history"), ("getHistory", "The last turns, or those before a `seq`"), browse::history)
        .route(get("/v1/sessions/{id}/totals"), ("getTotals", "The tokens, cost and allowance that it has used"), browse::totals)
        .route(get("/v1/sessions/{id}/events"), ("followEvents", "The log, then what follows. Each `data` is an Event, and its `id` the `seq`; `Last-Event-ID` resumes"), sessions::events)
        .route(get("/v1/sessions/{id}/diff"), ("getDiff", "What one turn changed, or else the whole session"), sessions::diff)
        .route(get("/v1/sessions/{id}/context"), ("getSessionContext", "The guidance for its folder and engine"), sessions::context)
        .route(get("/v1/memories"), ("listMemories", "Project and personal memories"), blocking(project::memories))
        .route(get("/v1/memories/search"), ("searchMemory", "Search memories and items"), blocking(project::search))
        .route(get("/v1/items"), ("listItems", "Knowledge items"), blocking(project::items))
        .route(get("/v1/items/{slug}/artifact"), ("readArtifact", "An artifact's text"), blocking(project::artifact))
        .route(post("/v1/edits"), ("applyEdit", "Change memory or knowledge, as the user"), blocking(project::apply))
        .route(get("/v1/proposals"), ("listProposals", "What agents have proposed under the roots"), blocking(project::proposals))
        .route(post("/v1/proposals/{id}/accept"), ("acceptProposal", "Make the proposed change"), blocking(project::accept))
        .route(post("/v1/proposals/{id}/reject"), ("rejectProposal", "Drop the proposal"), blocking(project::reject))
        .route(post("/v1/ag-ui"), ("runAgUi", "One AG-UI run. The query applies when the thread is new"), ag_ui::run)
        .route(get("/v1/openapi.json"), ("getOpenApi", "This document"), blocking(document))
        .route(get("/v1/events.schema.json"), ("getEventSchema", "The JSON Schema of an event"), blocking(event_schema))
}

pub(super) fn router() -> Router<Arc<State>> {
    api().router.fallback(fallback).method_not_allowed_fallback(async || {
        Failure::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method. See /v1/openapi.json.")
    })
}

/// The console's files need no token: they are the same for everyone.
async fn fallback(method: Method, uri: Uri) -> Response {
    match console::asset(uri.path()).filter(|_| method == Method::GET || method == Method::HEAD) {
        Some((media_type, body)) => ([(header::CONTENT_TYPE, media_type)], body).into_response(),
        None => Failure::new(StatusCode::NOT_FOUND, "there is no such route. See /v1/openapi.json.").into_response(),
    }
}

fn document(_: Call) -> Result<Json<Value>, Failure> {
    Ok(Json(api().document()))
}

fn event_schema(_: Call) -> Result<Json<Value>, Failure> {
    Ok(Json(api::event_schema()))
}
