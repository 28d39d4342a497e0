//! Starting the server and opening its thread.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::dynamic_tools;
use super::failure;
use super::history::Retention;
use super::policy::{self, Loopholes};
use super::rpc::{Connection, RequestId};
use super::wire::{Config, ConfigRead, Initialized, Login, ThreadOpened};
use crate::engine::Setup;
use crate::engine::executable::Executable;
use crate::event::{Access, EngineReady};
use crate::process::Process;
use crate::{Environment, Error, ErrorKind};

/// The first requests, sent and not yet answered.
pub(super) struct Handshake {
    initialize: RequestId,
    account: RequestId,
    config: RequestId,
}

/// What a server says of itself.
pub(super) struct Server {
    pub version: Option<String>,
    pub config: Config,
    home: Option<PathBuf>,
    login: Login,
}

/// Which thread to open.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    New,
    Resume(&'a str),
    Fork(&'a str),
}

/// A server with its thread open.
pub(super) struct Launch {
    pub connection: Connection,
    pub thread: String,
    pub ready: EngineReady,
    /// The instruction files that Codex loaded, with links resolved.
    pub instruction_files: Vec<PathBuf>,
    /// The settings for `turn/start`. They hold for later turns too, and each costs Codex time, so they are dropped once a
    /// turn has taken them.
    pub turn_params: Value,
    pub retention: Retention,
}

pub(super) fn connect(executable: &Executable, cwd: &Path, flags: &[String]) -> Result<(Connection, Handshake), Error> {
    let mut command = executable.command(cwd)?;
    command.args(flags);
    let mut connection = Connection::new(Process::spawn(command, Vec::new())?);
    let initialize = connection.request(
        "initialize",
        json!({
            "clientInfo": { "name": "kinet", "version": env!("CARGO_PKG_VERSION") },
            // Ending a cancelled turn's commands is experimental. The turn's diff repeats every change so far.
            "capabilities": { "experimentalApi": true, "optOutNotificationMethods": ["turn/diff/updated"] },
        }),
    );
    connection.notify("initialized");
    let account = connection.request("account/read", json!({}));
    let config = connection.request("config/read", json!({ "cwd": cwd.to_string_lossy() }));
    Ok((connection, Handshake { initialize, account, config }))
}

impl Handshake {
    pub async fn finish(self, connection: &mut Connection) -> Result<Server, Error> {
        let initialized: Initialized =
            connection.reply(self.initialize).await?.parse().map_err(|refusal| failure::refused(&refusal))?;
        let version = initialized.user_agent.split_once('/').and_then(|(_, rest)| rest.split_whitespace().next());
        // A turn can run without either of these, and says for itself what is wrong.
        let login = connection.reply(self.account).await?.parse().unwrap_or_default();
        let ConfigRead { config } = connection.reply(self.config).await?.parse().unwrap_or_default();
        Ok(Server { version: version.map(str::to_owned), config, home: initialized.codex_home, login })
    }
}

impl Server {
    /// Where the credentials come from. Codex itself would only find out that there are none by retrying.
    pub fn auth(&self, environment: &Environment) -> Result<Option<String>, Error> {
        if let Some(variable) = self.config.custom_provider().and_then(|provider| provider.env_key.as_ref()) {
            let message = format!("Codex's provider takes its key from {variable}, which is not set. Set {variable}.");
            return match environment.get_os(variable) {
                Some(_) => Ok(Some(variable.clone())),
                None => Err(Error::new(ErrorKind::Auth, message)),
            };
        }
        match self.login.account.as_ref().map(|account| account.kind.as_str()) {
            Some("chatgpt") => Ok(Some("ChatGPT login".to_owned())),
            Some("apiKey") => Ok(Some("stored API key".to_owned())),
            Some(other) => Ok(Some(other.to_owned())),
            None if self.login.requires_openai_auth => Err(Error::new(
                ErrorKind::Auth,
                "Codex is not logged in. Run `codex login`, or pipe an API key to `codex login --with-api-key`.",
            )),
            None => Ok(None),
        }
    }
}

pub(super) async fn launch(executable: &Executable, setup: &Setup, start: Start<'_>) -> Result<Launch, Error> {
    let (mut connection, handshake) = connect(executable, &setup.cwd, &policy::trust_flags(setup))?;
    // Only read-only access has to know the user's settings first. Otherwise the thread opens while they are read.
    let (server, loopholes, opening) = if setup.access == Access::ReadOnly {
        let server = handshake.finish(&mut connection).await?;
        let loopholes = Loopholes::find(&server.config, server.home.as_deref(), &setup.cwd);
        let opening = open_thread(&mut connection, setup, &loopholes, start)?;
        (server, loopholes, opening)
    } else {
        let opening = open_thread(&mut connection, setup, &Loopholes::default(), start)?;
        (handshake.finish(&mut connection).await?, Loopholes::default(), opening)
    };
    let auth = server.auth(&executable.environment)?;
    let opened: ThreadOpened =
        connection.reply(opening).await?.parse().map_err(|refusal| failure::refused(&refusal))?;

    let thread = opened.thread.id;
    let mut turn_params = policy::turn_params(setup, &loopholes, &opened.sandbox);
    turn_params["summary"] = server.config.model_reasoning_summary.as_deref().unwrap_or("auto").into();
    let files = opened.instruction_sources.into_iter().flatten();
    Ok(Launch {
        connection,
        retention: Retention::of(&server.config, opened.model_provider.as_deref()),
        ready: EngineReady { version: server.version, model: opened.model, engine_session: Some(thread.clone()), auth },
        instruction_files: files.map(|path| path.canonicalize().unwrap_or(path)).collect(),
        turn_params,
        thread,
    })
}

fn open_thread(
    connection: &mut Connection,
    setup: &Setup,
    loopholes: &Loopholes,
    start: Start<'_>,
) -> Result<RequestId, Error> {
    let mut params = policy::thread_params(setup, loopholes)?;
    // A new thread takes the process's folder. Naming it would put it on the user's trust list.
    if let Start::Resume(thread) | Start::Fork(thread) = start {
        params["threadId"] = thread.into();
        params["cwd"] = setup.cwd.to_string_lossy().into();
        params["excludeTurns"] = true.into();
    }
    if let (Start::New, Some(specs)) = (&start, dynamic_tools::specs(setup)) {
        params["dynamicTools"] = specs;
    }
    if setup.state_dir.is_none() {
        params["ephemeral"] = true.into();
    }
    let method = match start {
        Start::New => "thread/start",
        Start::Resume(_) => "thread/resume",
        Start::Fork(_) => "thread/fork",
    };
    Ok(connection.request(method, params))
}
