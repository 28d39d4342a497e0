//! The protocol's methods.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::choices::Choices;
use super::client::{Client, failure, invalid};
use super::thread::{Abilities, Thread};
use crate::engine::McpServer;
use crate::engine::kit::rpc::{self, Failure, Id, Message, Payload};
use crate::serve::lock;
use crate::{Runner, Session, SessionBuilder};

pub(super) struct Agent {
    pub client: Client,
    /// The connection is over.
    pub ending: CancellationToken,
    runner: Runner,
    template: SessionBuilder,
    choices: Choices,
    abilities: Mutex<Abilities>,
    threads: Mutex<HashMap<acp::SessionId, Arc<Thread>>>,
}

/// What `session/new`, `session/load` and `session/resume` share. The protocol's own types skip a malformed server or
/// folder in silence.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    session_id: Option<acp::SessionId>,
    cwd: PathBuf,
    additional_directories: Option<Vec<PathBuf>>,
    mcp_servers: Option<Vec<acp::McpServer>>,
    system_prompt: Option<Value>,
}

impl Agent {
    pub(super) fn new(runner: Runner, template: SessionBuilder, client: Client) -> Self {
        let (ending, abilities, threads) = Default::default();
        Self { client, ending, choices: Choices::new(runner.clone()), runner, template, abilities, threads }
    }

    pub(super) async fn take(&self, message: Message) {
        match message {
            Message::Request(id, method, params) => self.call(id, &method, &params).await,
            Message::Notification(method, params) if method == "session/cancel" => {
                let thread = parse(&params).and_then(|cancel: acp::CancelNotification| self.thread(&cancel.session_id));
                thread.iter().for_each(|thread| thread.cancel());
            }
            Message::Notification(method, _) => tracing::debug!(method, "passed over an unknown notification"),
            Message::Response(id, outcome) => self.client.deliver(&id, outcome),
            Message::Invalid(id, failure) => self.client.send(rpc::refusal(id, failure)).await,
        }
    }

    pub(super) async fn close_all(&self) {
        let threads = std::mem::take(&mut *lock(&self.threads));
        futures::future::join_all(threads.values().map(|thread| thread.close())).await;
    }

    async fn call(&self, id: Id, method: &str, params: &Payload) {
        let client = &self.client;
        match method {
            "initialize" => client.respond(id, parse(params).map(|request| self.initialize(&request))).await,
            "session/new" | "session/load" | "session/resume" => match self.open(method, params).await {
                Ok((thread, choices)) => {
                    if method == "session/new" {
                        let opened = acp::NewSessionResponse::new(thread.id.clone()).config_options(choices);
                        client.respond(id, Ok(opened)).await;
                    } else {
                        client.respond(id, Ok(acp::LoadSessionResponse::new().config_options(choices))).await;
                    }
                    // Only now does the client know the session.
                    thread.announce_commands(client).await;
                }
                Err(error) => client.send(rpc::refusal(id, error)).await,
            },
            "session/list" => client.respond(id, parse(params).and_then(|request| self.list(request))).await,
            "session/prompt" => client.respond(id, self.prompt(params).await).await,
            "session/set_config_option" => client.respond(id, self.configure(params).await).await,
            "session/close" => client.respond(id, self.close_on_request(params).await).await,
            _ => client.send(rpc::refusal(id, Failure::no_method(method))).await,
        }
    }

    async fn prompt(&self, params: &Payload) -> Result<acp::PromptResponse, acp::Error> {
        let request: acp::PromptRequest = parse(params)?;
        self.thread(&request.session_id)?.prompt(request.prompt, &self.client).await.map(acp::PromptResponse::new)
    }

    async fn configure(&self, params: &Payload) -> Result<acp::SetSessionConfigOptionResponse, acp::Error> {
        let request: acp::SetSessionConfigOptionRequest = parse(params)?;
        let thread = self.thread(&request.session_id)?;
        thread.with_session(|session| Choices::set(session, &request))??;
        self.choices.of(&thread).await.map(acp::SetSessionConfigOptionResponse::new)
    }

    async fn close_on_request(&self, params: &Payload) -> Result<acp::CloseSessionResponse, acp::Error> {
        let request: acp::CloseSessionRequest = parse(params)?;
        self.thread(&request.session_id)?;
        self.close(&request.session_id).await;
        Ok(acp::CloseSessionResponse::new())
    }

    fn initialize(&self, request: &acp::InitializeRequest) -> acp::InitializeResponse {
        let offered = &request.client_capabilities;
        *lock(&self.abilities) = Abilities {
            forms: offered.elicitation.as_ref().is_some_and(|elicitation| elicitation.form.is_some()),
            notices: offered.session.as_ref().is_some_and(|session| session.notices.is_some()),
        };
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .resume(acp::SessionResumeCapabilities::new())
            .close(acp::SessionCloseCapabilities::new())
            .additional_directories(acp::SessionAdditionalDirectoriesCapabilities::new());
        let capabilities = acp::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
            .session_capabilities(sessions);
        acp::InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(acp::Implementation::new("kinet", env!("CARGO_PKG_VERSION")))
    }

    async fn open(
        &self,
        method: &str,
        params: &Payload,
    ) -> Result<(Arc<Thread>, Vec<acp::SessionConfigOption>), acp::Error> {
        let opening: Opening = parse(params)?;
        let builder = self.describe(&opening)?;
        let thread = if method == "session/new" {
            let session = self.start(builder).await?;
            self.thread_for(session.id().to_owned().into(), session)
        } else {
            let id = opening.session_id.ok_or_else(|| invalid(format!("{method} needs a sessionId")))?;
            self.close(&id).await;
            // Lazy, so that the history can be read even if its engine no longer starts.
            let session = self.start(builder.resume(id.to_string()).lazy(true)).await?;
            let events = self.runner.events(session.id(), 1).map_err(failure)?;
            let thread = self.thread_for(id, session);
            thread.catch_up(events, (method == "session/load").then_some(&self.client)).await?;
            thread
        };
        let choices = self.choices.of(&thread).await?;
        lock(&self.threads).insert(thread.id.clone(), thread.clone());
        Ok((thread, choices))
    }

    fn describe(&self, opening: &Opening) -> Result<SessionBuilder, acp::Error> {
        if opening.system_prompt.is_some() {
            return Err(invalid("kinet takes no systemPrompt. Start it with --rules, or write KINET.md."));
        }
        let folders = opening.additional_directories.iter().flatten();
        if let Some(folder) = folders.clone().chain([&opening.cwd]).find(|folder| !folder.is_absolute()) {
            return Err(invalid(format!("the folder {folder:?} must be an absolute path")));
        }
        let builder = folders.fold(self.template.clone().cwd(&opening.cwd), SessionBuilder::add_dir);
        let servers = mcp_servers(opening.mcp_servers.as_deref().unwrap_or_default())?;
        Ok(servers.into_iter().fold(builder, |builder, (name, server)| builder.mcp_server(name, server)))
    }

    async fn start(&self, builder: SessionBuilder) -> Result<Session, acp::Error> {
        let opened = self.ending.run_until_cancelled(Box::pin(builder.open())).await;
        opened.ok_or_else(acp::Error::request_cancelled)?.map_err(failure)
    }

    fn thread_for(&self, id: acp::SessionId, session: Session) -> Arc<Thread> {
        Arc::new(Thread::new(id, session, *lock(&self.abilities), self.ending.child_token()))
    }

    fn list(&self, request: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse, acp::Error> {
        let cwd = request.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd));
        let mut sessions = self.runner.sessions().map_err(failure)?;
        sessions.retain(|info| {
            info.turns > 0 && info.cwd.to_str().is_some() && cwd.as_ref().is_none_or(|cwd| *cwd == info.cwd)
        });
        let listed = sessions.into_iter().map(|info| {
            let updated = info.updated.try_into().ok().and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
            acp::SessionInfo::new(info.id, info.cwd).title(info.title).updated_at(updated.map(|time| time.to_string()))
        });
        Ok(acp::ListSessionsResponse::new(listed.collect()))
    }

    async fn close(&self, id: &acp::SessionId) {
        let thread = lock(&self.threads).remove(id);
        if let Some(thread) = thread {
            thread.close().await;
        }
    }

    fn thread(&self, id: &acp::SessionId) -> Result<Arc<Thread>, acp::Error> {
        lock(&self.threads).get(id).cloned().ok_or_else(|| Thread::not_open(id))
    }
}

fn parse<T: DeserializeOwned>(params: &Payload) -> Result<T, acp::Error> {
    params.parse().map_err(|cause| invalid(format!("the params do not fit the method: {cause}")))
}

fn mcp_servers(servers: &[acp::McpServer]) -> Result<BTreeMap<String, McpServer>, acp::Error> {
    let mut named = BTreeMap::new();
    for server in servers {
        let acp::McpServer::Stdio(given) = server else {
            return Err(invalid("kinet takes only MCP servers on stdio from a client. Leave the remote one out."));
        };
        let mut server = McpServer::stdio(given.command.to_string_lossy(), &given.args);
        server.env = given.env.iter().map(|variable| (variable.name.clone(), variable.value.clone())).collect();
        // A client's names are for people, and an engine's become part of its tools' names.
        let mut name = given.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        while named.contains_key(&name) {
            name.push('_');
        }
        named.insert(name, server);
    }
    Ok(named)
}
