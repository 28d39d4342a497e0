//! The protocol's methods.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::client::{Client, Result, failure, invalid};
use super::thread::Thread;
use crate::engine::kit::rpc::{self, Failure, Id, Message, Payload};
use crate::engine::{McpServer, Model};
use crate::serve::{lock, off_runtime};
use crate::{Op, Runner, SessionBuilder, SessionSpec};

/// A session opens without the list of models rather than wait longer for it.
const LISTING_TIME: Duration = Duration::from_secs(3);
/// Stands for the model or the effort of an engine that does not say which one it uses.
const UNNAMED: &str = "(default)";
/// The levels that most models know. Any other is offered once `--effort` has named it.
const EFFORTS: [&str; 4] = ["low", "medium", "high", "xhigh"];
const LOGIN_METHOD: &str = "engine-login";
/// A client shows this in place of the error, so it has to hold the fix.
const LOGIN_ADVICE: &str = "In a terminal, run `claude auth login` or `codex login`, and then choose this. For a key \
                            such as ANTHROPIC_API_KEY, set it in the agent's environment and restart the agent. \
                            `kinet doctor` says what is missing.";

pub(super) struct Agent {
    pub client: Client,
    /// The connection is over.
    pub ending: CancellationToken,
    runner: Runner,
    template: SessionBuilder,
    models: Mutex<HashMap<String, Vec<Model>>>,
    abilities: Mutex<acp::ClientCapabilities>,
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
        let (ending, models, abilities, threads) = Default::default();
        Self { client, ending, runner, template, models, abilities, threads }
    }

    pub(super) async fn take(&self, message: Message) {
        match message {
            Message::Request(id, method, params) => self.call(id, &method, &params).await,
            Message::Notification(method, params) if method == "session/cancel" => {
                let thread = parse(&params).and_then(|cancel: acp::CancelNotification| self.thread(&cancel.session_id));
                thread.map_or_else(
                    |_| tracing::debug!("passed over a cancel for no open session"),
                    |thread| thread.cancel(),
                );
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
            "initialize" => client.respond(id, parse(params).map(|request| self.initialize(request))).await,
            "authenticate" => client.respond(id, self.authenticate(params).await).await,
            "session/new" | "session/load" | "session/resume" => match self.open(method, params).await {
                Ok((thread, choices)) => {
                    let commands = thread.clone().commands().await;
                    if method == "session/new" {
                        let opened = acp::NewSessionResponse::new(thread.id.clone()).config_options(choices);
                        client.respond(id, Ok(opened)).await;
                    } else {
                        client.respond(id, Ok(acp::LoadSessionResponse::new().config_options(choices))).await;
                    }
                    // Only now does the client know the session.
                    if let Some(update) = commands {
                        client.update(&thread.id, update).await;
                    }
                }
                Err(error) => client.send(rpc::refusal(id, error)).await,
            },
            "session/list" => client.respond(id, self.list(params).await).await,
            "session/prompt" => client.respond(id, self.prompt(params).await).await,
            "session/set_config_option" => client.respond(id, self.configure(params).await).await,
            "session/close" => client.respond(id, self.close_on_request(params).await).await,
            _ => client.send(rpc::refusal(id, Failure::no_method(method))).await,
        }
    }

    /// kinet holds no credentials, so this only checks that the engine has some by now.
    async fn authenticate(&self, params: &Payload) -> Result<acp::AuthenticateResponse> {
        let request: acp::AuthenticateRequest = parse(params)?;
        if &*request.method_id.0 != LOGIN_METHOD {
            return Err(invalid(format!("there is no method {:?}. Choose {LOGIN_METHOD}.", request.method_id.0)));
        }
        self.template.check_engine().await.map(|()| acp::AuthenticateResponse::new()).map_err(failure)
    }

    async fn prompt(&self, params: &Payload) -> Result<acp::PromptResponse> {
        let request: acp::PromptRequest = parse(params)?;
        self.thread(&request.session_id)?.prompt(request.prompt, &self.client).await.map(acp::PromptResponse::new)
    }

    async fn configure(&self, params: &Payload) -> Result<acp::SetSessionConfigOptionResponse> {
        let request: acp::SetSessionConfigOptionRequest = parse(params)?;
        let thread = self.thread(&request.session_id)?;
        let acp::SessionConfigOptionValue::ValueId { value } = &request.value else {
            return Err(invalid("the value must be the name of an engine, a model or an effort"));
        };
        let (session, mut change) = (thread.session().await?, SessionSpec::default());
        match (&*request.config_id.0, &*value.0) {
            ("engine", name) => change.engine = Some(name.to_owned()),
            ("model", UNNAMED) if session.model().is_none() => {}
            ("model", name) => change.model = Some(name.to_owned()),
            ("effort", level) => change.effort = Some(if level == UNNAMED { "" } else { level }.to_owned()),
            (other, _) => {
                return Err(invalid(format!("there is no option {other:?}. Choose from engine, model, effort.")));
            }
        }
        session.apply(Op::Configure(change.into())).map(drop).map_err(failure)?;
        // A close that waits for this guard would hold up the next one.
        drop(session);
        self.choices(&thread).await.map(acp::SetSessionConfigOptionResponse::new)
    }

    /// The engine, the model and the effort, as config options.
    async fn choices(&self, thread: &Thread) -> Result<Vec<acp::SessionConfigOption>> {
        let (engine, model, effort, can) =
            thread.session().await.map(|it| (it.engine(), it.model(), it.effort(), it.capabilities()))?;
        let option = |id: &str, title: &str| acp::SessionConfigSelectOption::new(id.to_owned(), title);
        let engines: Vec<_> = self.runner.engine_names().into_iter().map(|name| option(name, name)).collect();
        let models = self.models(&engine).await;
        let mut choices = vec![acp::SessionConfigOption::select("engine", "Engine", engine, engines)];
        if model.is_some() || !models.is_empty() {
            let default = models.iter().find(|model| model.is_default).map_or(UNNAMED, |model| &model.id);
            let current = model.unwrap_or_else(|| default.to_owned());
            let unlisted = models.iter().all(|model| model.id != current).then(|| option(&current, &current));
            let listed = models.iter().map(|model| option(&model.id, &model.title));
            let options: Vec<_> = unlisted.into_iter().chain(listed).collect();
            let choice = acp::SessionConfigOption::select("model", "Model", current, options);
            choices.push(choice.category(acp::SessionConfigOptionCategory::Model));
        }
        if can.effort {
            let unlisted = effort.as_deref().filter(|level| !EFFORTS.contains(level));
            let levels: Vec<_> =
                [UNNAMED].into_iter().chain(EFFORTS).chain(unlisted).map(|it| option(it, it)).collect();
            let current = effort.unwrap_or_else(|| UNNAMED.to_owned());
            let choice = acp::SessionConfigOption::select("effort", "Effort", current, levels);
            choices.push(choice.category(acp::SessionConfigOptionCategory::ThoughtLevel));
        }
        Ok(choices)
    }

    async fn models(&self, engine: &str) -> Vec<Model> {
        if let Some(known) = lock(&self.models).get(engine) {
            return known.clone();
        }
        let Ok(Ok(models)) = tokio::time::timeout(LISTING_TIME, self.runner.models(engine)).await else {
            tracing::warn!(engine, "cannot list the models");
            return Vec::new();
        };
        lock(&self.models).insert(engine.to_owned(), models.clone());
        models
    }

    async fn close_on_request(&self, params: &Payload) -> Result<acp::CloseSessionResponse> {
        let request: acp::CloseSessionRequest = parse(params)?;
        self.thread(&request.session_id)?;
        self.close(&request.session_id).await;
        Ok(acp::CloseSessionResponse::new())
    }

    fn initialize(&self, request: acp::InitializeRequest) -> acp::InitializeResponse {
        *lock(&self.abilities) = request.client_capabilities;
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .resume(acp::SessionResumeCapabilities::new())
            .close(acp::SessionCloseCapabilities::new())
            .additional_directories(acp::SessionAdditionalDirectoriesCapabilities::new());
        let capabilities = acp::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(acp::PromptCapabilities::new().image(true).audio(true).embedded_context(true))
            .mcp_capabilities(acp::McpCapabilities::new().http(true))
            .session_capabilities(sessions);
        let login = acp::AuthMethodAgent::new(LOGIN_METHOD, "Use the engine's login or key").description(LOGIN_ADVICE);
        acp::InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .auth_methods(vec![acp::AuthMethod::Agent(login)])
            .agent_info(acp::Implementation::new("kinet", env!("CARGO_PKG_VERSION")))
    }

    async fn open(&self, method: &str, params: &Payload) -> Result<(Arc<Thread>, Vec<acp::SessionConfigOption>)> {
        let opening: Opening = parse(params)?;
        let builder = self.describe(&opening)?;
        let thread = match opening.session_id {
            _ if method == "session/new" => self.start(builder, None).await?,
            None => return Err(invalid(format!("{method} needs a sessionId"))),
            Some(id) => {
                self.close(&id).await;
                // Lazy, so that the history can be read even if its engine no longer starts.
                let thread = self.start(builder.resume(id.to_string()).lazy(true), Some(id)).await?;
                let (runner, stored) = (self.runner.clone(), thread.session().await?.id().to_owned());
                let events = off_runtime(move || runner.events(&stored, 1)).await.map_err(failure)?;
                thread.catch_up(events, (method == "session/load").then_some(&self.client)).await?;
                thread
            }
        };
        let choices = self.choices(&thread).await?;
        lock(&self.threads).insert(thread.id.clone(), thread.clone());
        Ok((thread, choices))
    }

    fn describe(&self, opening: &Opening) -> Result<SessionBuilder> {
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

    /// The thread goes by the `id` that the client used, or else by the session's.
    async fn start(&self, builder: SessionBuilder, id: Option<acp::SessionId>) -> Result<Arc<Thread>> {
        let opened = self.ending.run_until_cancelled(Box::pin(builder.open())).await;
        let session = opened.ok_or_else(acp::Error::request_cancelled)?.map_err(failure)?;
        let id = id.unwrap_or_else(|| session.id().to_owned().into());
        Ok(Arc::new(Thread::new(id, session, &lock(&self.abilities), self.ending.child_token())))
    }

    async fn list(&self, params: &Payload) -> Result<acp::ListSessionsResponse> {
        let (request, runner): (acp::ListSessionsRequest, _) = (parse(params)?, self.runner.clone());
        let read = move || (request.cwd.map(|cwd| cwd.canonicalize().unwrap_or(cwd)), runner.sessions());
        let (cwd, sessions) = off_runtime(read).await;
        let mut sessions = sessions.map_err(failure)?;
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

    fn thread(&self, id: &acp::SessionId) -> Result<Arc<Thread>> {
        lock(&self.threads).get(id).cloned().ok_or_else(|| Thread::not_open(id))
    }
}

fn parse<T: DeserializeOwned>(params: &Payload) -> Result<T> {
    params.parse().map_err(|cause| invalid(format!("the params do not fit the method: {cause}")))
}

fn mcp_servers(servers: &[acp::McpServer]) -> Result<BTreeMap<String, McpServer>> {
    let mut named = BTreeMap::new();
    for server in servers {
        let (name, server) = match server {
            acp::McpServer::Stdio(given) => {
                let env = given.env.iter().map(|variable| (variable.name.clone(), variable.value.clone())).collect();
                (&given.name, McpServer { env, ..McpServer::stdio(given.command.to_string_lossy(), &given.args) })
            }
            acp::McpServer::Http(given) => {
                let headers = given.headers.iter().map(|header| (header.name.clone(), header.value.clone())).collect();
                let (transport, url) = (Some("http".to_owned()), Some(given.url.clone()));
                (&given.name, McpServer { transport, url, headers, ..McpServer::default() })
            }
            _ => return Err(invalid("kinet takes MCP servers on stdio or HTTP. Use that server's `http` address.")),
        };
        // A client's names are for people, and an engine's become part of its tools' names.
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        while named.contains_key(&name) {
            name.push('_');
        }
        named.insert(name, server);
    }
    Ok(named)
}
