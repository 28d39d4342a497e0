//! The routes by which a program in another process scripts the model and reads what it received.

use std::sync::Mutex;

use axum::Json;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::{Api, Message, ModelRequest, Purpose};
use super::script::Script;
use crate::base::lock;

#[derive(Deserialize)]
pub(super) struct Which {
    /// Adds the side requests to those of the conversation.
    #[serde(default)]
    all: bool,
}

/// A request without its headers, in which a client may have sent a real key.
#[derive(Serialize)]
pub(super) struct Received {
    api: Api,
    path: String,
    model: String,
    purpose: Purpose,
    agent: Option<String>,
    text: String,
    system: String,
    messages: Vec<Message>,
    tools: Vec<String>,
    body: Value,
}

pub(super) fn requests(script: &Mutex<Script>, which: &Which) -> Json<Vec<Received>> {
    let show = |request: &ModelRequest| {
        let (text, system, messages, tools) =
            (request.text(), request.system(), request.messages().to_vec(), request.tools());
        let ModelRequest { api, path, model, purpose, agent, body, .. } = request.clone();
        Received { api, path, model, purpose, agent, text, system, messages, tools, body }
    };
    Json(lock(script).requests.iter().filter(|it| which.all || it.purpose == Purpose::Conversation).map(show).collect())
}

pub(super) fn push(script: &Mutex<Script>, text: &str) -> Result<StatusCode, (StatusCode, String)> {
    let scenario = text.trim_start_matches('\u{feff}').parse();
    lock(script).push(&scenario.map_err(|error: crate::Error| (StatusCode::BAD_REQUEST, error.message))?);
    Ok(StatusCode::NO_CONTENT)
}
