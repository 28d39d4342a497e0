//! The way in. It reads the settings, and wires the other modules together.

mod config;
mod index;
mod open;
mod session_builder;
mod wiring;
mod worktrees;

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

pub use self::index::IndexBuilder;
pub use self::session_builder::SessionBuilder;
use self::wiring::{Given, Wiring};
use crate::blocks::Block;
#[cfg(feature = "testing")]
use crate::engine::executable::Executable;
use crate::engine::registry::Broken;
use crate::engine::{Capabilities, Engine, Model, Readiness};
use crate::event::Access;
use crate::guidance::GuidanceFile;
use crate::process::{AGENT_VARIABLE, Confinement, Sandbox};
use crate::request::{SessionSpec, Spelling};
use crate::session::patch;
use crate::store::{History, LogReader, Route, SessionInfo, SessionRecord, StoredEvents, Totals, passage};
use crate::tool::Tool;
use crate::workspace::{Project, TrustStore};
use crate::{Error, memory};

/// The way in: it knows the engines and the stored sessions. Clones are cheap and share everything.
///
/// Its methods that are not `async` block while they read or write files.
#[derive(Debug, Clone)]
pub struct Runner {
    wiring: Arc<Wiring>,
}

/// Makes a [`Runner`]. What is given here beats the environment, which beats `config.toml`.
#[derive(Default)]
#[must_use]
pub struct RunnerBuilder(Given);

/// An engine, and whether it can run a turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct EngineStatus {
    /// The name that selects it.
    pub name: String,
    /// The name for a person.
    pub title: String,
    /// Whether a turn could run.
    pub usable: bool,
    /// What was found, if it is usable.
    #[serde(flatten)]
    pub readiness: Readiness,
    /// Why not, and the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// What it can honour and report.
    pub capabilities: Capabilities,
}

impl Runner {
    /// A runner on this process's environment and the user's settings.
    pub fn new() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// A runner with its homes, environment, keys, engines or tools given in code.
    pub fn builder() -> RunnerBuilder {
        RunnerBuilder::default()
    }

    /// Describes a session on the named engine.
    pub fn session(&self, engine: impl Into<String>) -> SessionBuilder {
        self.default_session().engine(engine)
    }

    /// Describes a session on the default engine: a resumed session's own, the configured one, or the first usable.
    pub fn default_session(&self) -> SessionBuilder {
        SessionBuilder::new(self.wiring.clone(), SessionSpec::default())
    }

    /// Describes a session by its spec. Its errors name the spec's fields.
    pub fn session_from(&self, spec: SessionSpec) -> SessionBuilder {
        SessionBuilder::new(self.wiring.clone(), spec).spelling(Spelling::Field)
    }

    /// `KINET_HOME`.
    pub fn home(&self) -> &Path {
        &self.wiring.user.home
    }

    /// The engines' names, without checking any.
    pub fn engine_names(&self) -> Vec<&str> {
        self.wiring.engines.names()
    }

    /// Reads `ENGINE` or `ENGINE:MODEL`, as a fallback is written. An engine that it does not have is an error.
    pub fn engine_and_model(&self, choice: &str) -> Result<(String, Option<String>), Error> {
        let Route { engine, model } = Route::parse(choice);
        self.wiring.engines.get(&engine).map(|_| (engine, model))
    }

    /// Checks every engine, and lists each broken manifest as one. It starts each CLI, but spends no token.
    pub async fn engines(&self) -> Vec<EngineStatus> {
        let statuses = self.wiring.engines.engines.iter().map(|engine| async {
            let (profile, checked) = (engine.profile(), engine.check().await);
            EngineStatus {
                name: profile.name.clone(),
                title: profile.title.clone(),
                usable: checked.is_ok(),
                error: checked.clone().err().map(|error| self.wiring.redactor.error(error)),
                readiness: checked.unwrap_or_default(),
                capabilities: profile.capabilities,
            }
        });
        let broken = self.wiring.engines.broken.iter().map(|Broken { name, error }| EngineStatus {
            name: name.clone(),
            title: name.clone(),
            usable: false,
            error: Some(error.clone()),
            readiness: Readiness::default(),
            capabilities: Capabilities::default(),
        });
        futures::future::join_all(statuses).await.into_iter().chain(broken).collect()
    }

    /// The program that confines commands on this machine. Where none works, commands ask, and the error names the fix.
    pub fn sandbox(&self) -> Result<PathBuf, Error> {
        Ok(Sandbox::probe(&self.wiring.user.environment, &Confinement::default())?.0)
    }

    /// The models that an engine offers.
    pub async fn models(&self, engine: &str) -> Result<Vec<Model>, Error> {
        self.wiring.engines.get(engine)?.models().await.map_err(|error| self.wiring.redactor.error(error))
    }

    /// The stored sessions, the most recently used first.
    pub fn sessions(&self) -> Result<Vec<SessionInfo>, Error> {
        self.wiring.store.list()
    }

    /// The same, but each is read only when it is asked for, so the first few of many come at once.
    pub fn recent_sessions(&self) -> Result<impl Iterator<Item = SessionInfo> + '_, Error> {
        self.wiring.store.recent()
    }

    /// Looks for each word of `query`, in any case, in a session's title, folder, prompts and answers. If all are there,
    /// it gives a passage with one of them, which is empty if the title and the folder have them all.
    pub fn search_session(&self, session: &SessionInfo, query: &str) -> Result<Option<String>, Error> {
        passage(&self.log(&session.id)?, session, query)
    }

    /// One stored session. Here and elsewhere, the start of an id will do if only one session has it.
    pub fn session_info(&self, id: &str) -> Result<SessionInfo, Error> {
        self.wiring.store.info(&self.wiring.store.resolve(id)?)
    }

    /// The latest session of `cwd`, or else of its repository, that has taken a prompt.
    pub fn latest_session(&self, cwd: impl AsRef<Path>) -> Result<SessionInfo, Error> {
        self.wiring.store.info(&self.wiring.store.latest(&self.wiring.project(Some(cwd.as_ref()))?)?.id)
    }

    /// The fields that a stored session was given to [last](SessionBuilder::lasting), without secrets. An opening takes
    /// over the guidance and the limits by itself. Grants and tools are for the host to give again, if it sees fit.
    pub fn lasting_spec(&self, id: &str) -> Result<SessionSpec, Error> {
        self.record(id)?.lasting_spec()
    }

    /// A stored session's events, from `from_seq` to the end of its log. It takes no lock and starts no engine.
    pub fn events(&self, id: &str, from_seq: u64) -> Result<StoredEvents, Error> {
        self.log(id)?.forwards(from_seq)
    }

    /// A stored session's last turns, or those before the `seq` `before`: at most `turns`, and fewer if they are long.
    pub fn history(&self, id: &str, before: Option<u64>, turns: usize) -> Result<History, Error> {
        History::read(&self.log(id)?, before, turns)
    }

    /// What a stored session has used, up to the `seq` `until` or else in all.
    pub fn totals(&self, id: &str, until: Option<u64>) -> Result<Totals, Error> {
        Totals::read(&self.log(id)?, until)
    }

    /// A patch for `git apply` in the project's root: what one turn changed, or else the whole session. It takes no lock.
    pub fn diff(&self, id: &str, turn: Option<u32>) -> Result<String, Error> {
        let record = self.record(id)?;
        patch(&mut self.wiring.checkpoints(&record)?, &record, &self.wiring.store.marks(&record.id), turn)
    }

    /// Deletes a stored session that nobody has open, with its checkpoints and its worktree. One whose worktree has
    /// changes that were never applied is refused. What a CLI stored of it in its own folder stays.
    pub fn remove_session(&self, id: &str) -> Result<(), Error> {
        self.remove(id, false)
    }

    /// The same, even if changes in its worktree are lost.
    pub fn discard_session(&self, id: &str) -> Result<(), Error> {
        self.remove(id, true)
    }

    /// Trusts the hooks, MCP servers and settings that apply in `cwd`, until they change. Gives their paths.
    pub fn trust(&self, cwd: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let (project, paths) = self.repository_settings(cwd.as_ref())?;
        TrustStore::new(self.home(), &project).remember(&paths).map(|()| paths)
    }

    /// Undoes [`trust`](Self::trust). Gives the paths that were trusted.
    pub fn revoke_trust(&self, cwd: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let (project, paths) = self.repository_settings(cwd.as_ref())?;
        TrustStore::new(self.home(), &project).forget(paths)
    }

    /// The memory and knowledge of the project that holds `cwd`. A change through it counts as the user's own, unless
    /// this process runs in an engine's shell.
    pub fn memory(&self, cwd: impl AsRef<Path>) -> Result<memory::Store, Error> {
        let project = self.wiring.project(Some(cwd.as_ref()))?;
        let store = self.wiring.memory(&project, &self.wiring.settings_in(&project)?, true);
        let is_agents = self.wiring.user.environment.get(AGENT_VARIABLE).is_some();
        Ok(if is_agents { store.for_agent(Access::Workspace) } else { store })
    }

    /// Describes a refresh of the index of the repository that holds `cwd`.
    pub fn index(&self, cwd: impl AsRef<Path>) -> IndexBuilder {
        IndexBuilder::new(self.wiring.clone(), cwd.as_ref())
    }

    /// Reads the folder's `KINET.md` for [`Block::Rules`], or its `KINET-CONTEXT.md` for [`Block::Context`].
    pub fn guidance_file(&self, cwd: impl AsRef<Path>, block: Block) -> Result<GuidanceFile, Error> {
        let project = self.wiring.project(Some(cwd.as_ref()))?;
        GuidanceFile::read(&project, &self.wiring.settings_in(&project)?, block)
    }

    /// Replaces that file's text, and keeps its line ends and BOM. If the file is no longer at `revision`, nothing is
    /// written and the error is [`Conflict`](crate::ErrorKind::Conflict). A file that is not valid text is refused.
    pub fn save_guidance_file(
        &self,
        cwd: impl AsRef<Path>,
        block: Block,
        text: &str,
        revision: &str,
    ) -> Result<GuidanceFile, Error> {
        let project = self.wiring.project(Some(cwd.as_ref()))?;
        GuidanceFile::save(&project, &self.wiring.settings_in(&project)?, block, text, revision)
    }

    fn log(&self, id: &str) -> Result<LogReader, Error> {
        self.wiring.store.reader(&self.wiring.store.resolve(id)?)
    }

    fn record(&self, id: &str) -> Result<SessionRecord, Error> {
        self.wiring.store.record(&self.wiring.store.resolve(id)?)
    }

    fn remove(&self, id: &str, discards_work: bool) -> Result<(), Error> {
        let store = &self.wiring.store;
        store.remove(&store.resolve(id)?, |record| worktrees::release(&self.wiring, record, discards_work))
    }

    fn repository_settings(&self, cwd: &Path) -> Result<(Project, Vec<PathBuf>), Error> {
        let (project, environment) = (self.wiring.project(Some(cwd))?, &self.wiring.user.environment);
        let engines = self.wiring.engines.engines.iter();
        let mut paths: Vec<_> =
            engines.flat_map(|engine| engine.profile().loads.settings_in(&project, environment)).collect();
        paths.sort();
        paths.dedup();
        Ok((project, paths))
    }
}

/// What `verify` and the conformance suite need.
#[cfg(feature = "testing")]
impl Runner {
    pub(crate) fn engine(&self, name: &str) -> Result<Arc<dyn Engine>, Error> {
        self.wiring.engines.get(name)
    }

    /// How each engine that has a manifest is started.
    pub(crate) fn executables(&self) -> &[Executable] {
        &self.wiring.executables
    }

    /// `error` without the keys that this runner knows.
    pub(crate) fn redacted(&self, error: Error) -> Error {
        self.wiring.redactor.error(error)
    }

    pub(crate) fn environment(&self) -> &crate::Environment {
        &self.wiring.user.environment
    }

    /// This runner with `executable` as its only engine, and with no provider, key or tool of the user's.
    pub(crate) fn with_only(&self, executable: Executable) -> Self {
        use crate::engine::{registry, roster::Roster};
        let engines = registry::engine(executable, &Default::default()).into_iter().collect();
        let configured_models = self.wiring.engines.configured_models.clone();
        let mut wiring = (*self.wiring).clone();
        (wiring.engines, wiring.tools) =
            (Arc::new(Roster { engines, configured_models, ..Roster::default() }), Vec::new());
        Self { wiring: Arc::new(wiring) }
    }
}

impl RunnerBuilder {
    /// Reads nothing from this process or from the user's home, so tests can run in parallel.
    ///
    /// `home` becomes `HOME` and the default working directory, and `KINET_HOME` is `.kinet` inside it. There are no
    /// variables, not even `PATH`, but those given to [`env`](Self::env).
    pub fn isolated(mut self, home: impl Into<PathBuf>) -> Self {
        self.0.isolated_home = Some(home.into());
        self
    }

    /// Sets `KINET_HOME`.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.home = Some(folder.into());
        self
    }

    /// Sets a variable, for kinet and for the engines.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.0.variables.push((name.into(), value.into()));
        self
    }

    /// Sets several variables.
    pub fn envs(self, variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        variables.into_iter().fold(self, |builder, (name, value)| builder.env(name, value))
    }

    /// Gives Direct the key of a provider, such as `anthropic`. No CLI and no command ever sees it.
    pub fn key(mut self, provider: impl Into<String>, key: impl Into<String>) -> Self {
        self.0.keys.insert(provider.into(), key.into());
        self
    }

    /// Replaces an engine's executable: the program, then any arguments.
    pub fn engine_command(
        mut self,
        engine: impl Into<String>,
        argv: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        self.0.commands.insert(engine.into(), argv.into_iter().map(Into::into).collect());
        self
    }

    /// Adds an engine, in place of any other of the same name.
    pub fn engine(mut self, engine: impl Engine + 'static) -> Self {
        self.0.engines.push(Arc::new(engine));
        self
    }

    /// Offers a tool to the model in every session.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.0.tools.push(Arc::new(tool));
        self
    }

    /// Reads the settings and makes the runner. It starts no process and writes nothing.
    pub fn build(self) -> Result<Runner, Error> {
        Ok(Runner { wiring: Arc::new(self.0.wire()?) })
    }
}

/// Leaves out the variables and the keys.
impl fmt::Debug for RunnerBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = formatter.debug_struct("RunnerBuilder");
        builder.field("isolated_home", &self.0.isolated_home).field("home", &self.0.home).finish_non_exhaustive()
    }
}
