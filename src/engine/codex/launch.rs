//! Starting the server and opening its thread.

use std::path::{Path, PathBuf};

use super::dynamic_tools;
use super::history::Retention;
use super::policy::{self, TurnSettings, WriteExemptions};
use super::rpc::Connection;
use super::send::{Call, StoredThread};
use super::wire::{Config, ConfigRead, Initialized, Login, ThreadOpened};
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::engine::Setup;
use crate::engine::executable::Executable;
use crate::engine::kit::rpc::{self, Id, Peer};
use crate::engine::kit::{Process, ScratchFiles};
use crate::event::{Access, EngineReady};
use crate::{Environment, Error, ErrorKind};

/// The first requests, sent and not yet answered.
pub(super) struct Handshake {
    initialize: Id,
    account: Id,
    config: Id,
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

/// The thread that a server has open.
pub(super) struct OpenThread {
    pub id: String,
    pub ready: EngineReady,
    /// The instruction files that Codex loaded, with links resolved.
    pub instruction_files: Vec<PathBuf>,
    /// The settings for `turn/start`. They hold for later turns too, and each costs Codex time, so they are dropped once a
    /// turn has taken them.
    pub turn_settings: Option<TurnSettings>,
    pub retention: Retention,
}

pub(super) async fn connect<T>(
    executable: &Executable,
    cwd: &Path,
    flags: &[String],
) -> Result<(Connection<T>, Handshake), Error> {
    let mut command = executable.command(cwd).await?;
    command.args(flags);
    let mut connection =
        Connection { process: Process::spawn(command, ScratchFiles::default())?, peer: Peer::default() };
    let initialize = connection.request(Call::initialize());
    connection.process.send(&rpc::notification(Call::Initialized));
    let account = connection.request(Call::ReadAccount {});
    let config = connection.request(Call::ReadConfig { cwd: cwd.to_string_lossy().into_owned() });
    Ok((connection, Handshake { initialize, account, config }))
}

impl Handshake {
    pub async fn finish<T>(self, connection: &mut Connection<T>) -> Result<Server, Error> {
        let initialized: Initialized = connection.reply(&self.initialize).await??;
        let version = initialized.user_agent.split_once('/').and_then(|(_, rest)| rest.split_whitespace().next());
        // A turn can run without either of these, and says for itself what is wrong.
        let login = connection.reply(&self.account).await?.or_log("read Codex's login").unwrap_or_default();
        let config = connection.reply(&self.config).await?;
        // The refusal may quote the config, and so a key.
        let ConfigRead { config } = config.map_err(|_| "it refused").or_log("read Codex's config").unwrap_or_default();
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

pub(super) async fn launch<T>(
    executable: &Executable,
    setup: &Setup,
    start: Start<'_>,
) -> Result<(Connection<T>, OpenThread), Error> {
    let (mut connection, handshake) = connect(executable, &setup.cwd, &policy::trust_flags(setup)).await?;
    // Only read-only access has to know the user's settings first. Otherwise the thread opens while they are read.
    let (server, exemptions, opening) = if setup.access == Access::ReadOnly {
        let (server, cwd) = (handshake.finish(&mut connection).await?, setup.cwd.clone());
        let find = move || (WriteExemptions::find(&server.config, server.home.as_deref(), &cwd), server);
        let (exemptions, server) = off_runtime(find).await;
        let opening = connection.request(open_thread(setup, &exemptions, start)?);
        (server, exemptions, opening)
    } else {
        let opening = connection.request(open_thread(setup, &WriteExemptions::default(), start)?);
        (handshake.finish(&mut connection).await?, WriteExemptions::default(), opening)
    };
    let auth = server.auth(&executable.environment)?;
    let opened: ThreadOpened = connection.reply(&opening).await??;

    let id = opened.thread.id;
    let files = opened.instruction_sources.into_iter().flatten();
    let thread = OpenThread {
        retention: Retention::of(&server.config, opened.model_provider.as_deref()),
        turn_settings: Some(policy::turn_settings(setup, &exemptions, &server.config, &opened.sandbox)),
        ready: EngineReady { version: server.version, model: opened.model, engine_session: Some(id.clone()), auth },
        instruction_files: off_runtime(|| files.map(|path| path.canonicalize().unwrap_or(path)).collect()).await,
        id,
    };
    Ok((connection, thread))
}

fn open_thread(setup: &Setup, exemptions: &WriteExemptions, start: Start<'_>) -> Result<Call, Error> {
    let settings = policy::thread_settings(setup, exemptions)?;
    let cwd = setup.cwd.to_string_lossy().into_owned();
    let stored =
        |thread: &str, settings| StoredThread { thread_id: thread.to_owned(), cwd, exclude_turns: true, settings };
    Ok(match start {
        Start::New => Call::StartThread { settings, dynamic_tools: dynamic_tools::specs(setup) },
        Start::Resume(thread) => Call::ResumeThread(stored(thread, settings)),
        Start::Fork(thread) => Call::ForkThread(stored(thread, settings)),
    })
}
