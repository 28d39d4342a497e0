//! A model server on loopback that plays a scenario and records what it is asked.

mod answer;
mod anthropic;
mod calls;
mod chat;
mod connect;
mod control;
mod gemini;
mod gemini_request;
mod request;
mod responses;
mod script;
mod server;
mod strictness;

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::sync::DropGuard;

pub use request::{Api, Message, ModelRequest, Purpose, Role};

use super::{Cli, Scenario};
use crate::base::lock;
use crate::{Error, ErrorKind};
pub(super) use server::CHAT_ONLY;
use server::Shared;

/// Plays a [`Scenario`] on loopback as Anthropic Messages, OpenAI Responses, chat completions and Gemini. It stops
/// when dropped.
///
/// Each [`Call`](super::Call) goes out under the name that the client's own tool has, so one scenario drives
/// every engine alike. Any key and any model name are accepted. A request that the named model's real API
/// is known to reject is rejected here too.
#[derive(Debug)]
pub struct ScriptedModel {
    url: String,
    shared: Arc<Shared>,
    _stop: DropGuard,
}

impl ScriptedModel {
    /// The dummy key that the kit gives to clients.
    pub const KEY: &str = "scripted-model-key";

    /// Starts serving on a free port.
    pub async fn start(scenario: Scenario) -> Result<Self, Error> {
        let cannot_listen = |cause: std::io::Error| {
            Error::new(ErrorKind::Network, format!("the scripted model cannot listen on loopback: {cause}"))
                .caused_by(cause)
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(cannot_listen)?;
        let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
        let shared = Arc::new(Shared::default());
        lock(&shared.script).push(&scenario);
        tokio::spawn(server::serve(listener, Arc::clone(&shared)));
        Ok(Self { url, _stop: shared.stopped.clone().drop_guard(), shared })
    }

    /// Where it listens, such as `http://127.0.0.1:4000`. OpenAI clients need `/v1` after it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Appends replies. One that is repeating stops doing so.
    pub fn push(&self, scenario: Scenario) {
        lock(&self.shared.script).push(&scenario);
    }

    /// Acts from now on as a model that holds `tokens`.
    ///
    /// A request with more [`tokens`](ModelRequest::tokens) is refused in its API's words, and uses up no reply. Any
    /// other has its size reported as its input usage.
    pub fn set_window(&self, tokens: u64) {
        lock(&self.shared.script).window = Some(tokens);
    }

    /// Appends replies for the next requests for a summary, which otherwise get a fixed one.
    pub fn push_summaries(&self, scenario: Scenario) {
        lock(&self.shared.script).summaries.extend(scenario.replies().iter().cloned());
    }

    /// The requests of the conversation so far, those of sub-agents included.
    pub fn requests(&self) -> Vec<ModelRequest> {
        lock(&self.shared.script)
            .requests
            .iter()
            .filter(|request| request.purpose == Purpose::Conversation)
            .cloned()
            .collect()
    }

    /// Every request so far, with side requests such as token counts and compaction summaries.
    pub fn all_requests(&self) -> Vec<ModelRequest> {
        lock(&self.shared.script).requests.clone()
    }

    /// Points a real CLI at this model, with a dummy key and its other traffic off.
    ///
    /// Writes the CLI's settings into `home`, which must be a scratch folder, and returns the environment variables to
    /// start it with. Add only `PATH` to them.
    pub fn connect(&self, cli: Cli, home: &Path) -> Result<Vec<(String, String)>, Error> {
        connect::connect(&self.url, Self::KEY, cli, home)
    }
}
