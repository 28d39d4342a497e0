//! Starting the server and opening its thread.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dynamic_tools;
use super::history::Retention;
use super::hook::Hook;
use super::policy::{self, Own, Profile, ThreadSettings, TurnSettings};
use super::rpc::Connection;
use super::send::{Call, SandboxKind, StoredThread};
use super::wire::{Config, ConfigRead, Executed, Initialized, Login, ThreadOpened};
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::engine::Setup;
use crate::engine::executable::Executable;
use crate::engine::kit::rpc::{self, Id, Peer};
use crate::engine::kit::{Process, ScratchFiles};
use crate::event::{Access, EngineReady, Notice};
use crate::process::{Placeholders, Sandbox};
use crate::{Environment, Error, ErrorKind};

const RULES_ARE_OFF: &str = "The repository's .codex folder is off, since a rule in .codex/rules could let a command \
                             leave the sandbox. Remove those rules and use `.allow_command()`.";

const HOOKS_ARE_OFF: &str = "Codex's settings turn hooks off, so an edit cannot wait for its folder's rules, and a \
                             sub-agent may have none. Set `features.hooks = true` in its config.toml.";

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
    login: Login,
}

/// Which thread to open.
#[derive(Clone, Copy)]
pub(super) enum Start<'a> {
    New,
    Resume(&'a str),
    /// With the last turn to keep, unless that is its last.
    Fork(&'a str, Option<&'a str>),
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
    /// For the first turn.
    pub notices: Vec<Notice>,
    /// `None` if Codex will not run it.
    pub hook: Option<Hook>,
    _profile: Option<Profile>,
}

pub(super) async fn connect<T>(
    executable: &Executable,
    cwd: &Path,
    flags: &[String],
    scratch: ScratchFiles,
    guarded: &[PathBuf],
) -> Result<(Connection<T>, Handshake), Error> {
    let mut command = executable.command(cwd).await?;
    command.args(flags);
    let mut connection =
        Connection { process: Process::spawn_guarding(command, scratch, guarded)?, peer: Peer::default() };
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
        Ok(Server { version: version.map(str::to_owned), config, login })
    }
}

impl Server {
    /// The reasoning summaries to ask for. OpenAI fails such a request under the key of an organisation that is not
    /// verified, so only a ChatGPT login gets them unasked.
    fn summary(&self) -> Option<String> {
        let is_chatgpt = self.login.account.as_ref().is_some_and(|account| account.kind == "chatgpt");
        let is_safe = is_chatgpt && self.config.custom_provider().is_none();
        self.config.model_reasoning_summary.clone().or_else(|| is_safe.then(|| "auto".to_owned()))
    }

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
    let given = Arc::new((setup.clone(), executable.environment.clone()));
    let [for_rules, for_probe] = [given.clone(), given.clone()];
    let has_rules = off_runtime(move || policy::has_repository_rules(&for_rules.0, &for_rules.1)).await;
    let ((hook, folder), mut scratch) = (Hook::new().await?, ScratchFiles::default());
    scratch.folder = Some(folder);
    let flags = [policy::trust_flags(setup, has_rules), hook.flags(), setup.engine_args.clone()].concat();
    let guarded = policy::guarded(setup);
    let (mut connection, handshake) = connect(executable, &setup.cwd, &flags, scratch, &guarded).await?;
    let listing = connection.request(Call::ListHooks {});
    let mut notices = Vec::from_iter(has_rules.then(|| Notice::warning("untrusted", RULES_ARE_OFF)));
    let (mut profile, is_confined) = (None, setup.access != Access::Full);
    let probe = move || is_confined.then(|| Sandbox::probe(&for_probe.1, &for_probe.0.bounds.confinement).err());
    let missing = off_runtime(probe).await.flatten();
    let server = handshake.finish(&mut connection).await?;
    executable.manifest.check_version(server.version.as_deref())?;
    let trusted_hooks = hook.trust(connection.reply(&listing).await?.or_log("list Codex's hooks").unwrap_or_default());
    let has_hook = !trusted_hooks.is_empty();
    notices.extend((!has_hook).then(|| Notice::warning("hooks_off", HOOKS_ARE_OFF)));
    if is_confined {
        // Codex brings a bubblewrap of its own, which may work where the system has none.
        let missing = if missing.is_some() && !has_sandbox(&mut connection).await? { missing } else { None };
        let has_sandbox = missing.is_none();
        if let Some(error) = missing.as_ref().filter(|_| setup.access == Access::ReadOnly) {
            return Err(Error::new(ErrorKind::Unsupported, format!("Codex cannot be held to read-only, as {error}")));
        }
        notices
            .extend(missing.map(|error| Notice::warning("no_sandbox", format!("Commands need approval, as {error}"))));
        let hidden = hook.folder.clone();
        profile = Some(off_runtime(move || Profile::new(&given.0, &given.1, hidden, has_sandbox)).await?);
    }
    let own = Own { trusted_hooks, lifts_limit: executable.manifest.loads.limit.is_none() };
    let settings = policy::thread_settings(setup, profile.as_ref(), own, &server.config)?;
    // Codex reads the instruction files in its sandbox, and would trip over placeholders of its own making.
    let placeholders = off_runtime(move || Placeholders::hold(&guarded)).await;
    let opening = connection.request(open_thread(setup, settings, start));
    let auth = server.auth(&executable.environment)?;
    let opened: ThreadOpened = connection.reply(&opening).await??;
    off_runtime(move || drop(placeholders)).await;

    let id = opened.thread.id;
    let files = opened.instruction_sources.into_iter().flatten();
    let thread = OpenThread {
        retention: Retention::of(&server.config, opened.model_provider.as_deref()),
        turn_settings: Some(policy::turn_settings(setup, profile.as_ref(), server.summary())),
        ready: EngineReady { version: server.version, model: opened.model, engine_session: Some(id.clone()), auth },
        instruction_files: off_runtime(|| files.map(|path| path.canonicalize().unwrap_or(path)).collect()).await,
        id,
        notices,
        hook: has_hook.then_some(hook),
        _profile: profile,
    };
    Ok((connection, thread))
}

async fn has_sandbox<T>(connection: &mut Connection<T>) -> Result<bool, Error> {
    let trial =
        connection.request(Call::Execute { command: ["/bin/sh", "-c", ":"], sandbox_policy: SandboxKind::ReadOnly });
    Ok(connection.reply(&trial).await?.is_ok_and(|Executed { exit_code }| exit_code == 0))
}

fn open_thread(setup: &Setup, settings: ThreadSettings, start: Start<'_>) -> Call {
    let cwd = setup.cwd.to_string_lossy().into_owned();
    let stored = |thread: &str, settings| StoredThread {
        thread_id: thread.to_owned(),
        cwd,
        exclude_turns: true,
        last_turn_id: None,
        settings,
    };
    match start {
        Start::New => Call::StartThread { settings, dynamic_tools: dynamic_tools::specs(setup) },
        Start::Resume(thread) => Call::ResumeThread(stored(thread, settings)),
        Start::Fork(thread, until) => {
            Call::ForkThread(StoredThread { last_turn_id: until.map(str::to_owned), ..stored(thread, settings) })
        }
    }
}
