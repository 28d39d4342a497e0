//! Where guidance, engines and storage meet.

mod actor;
mod batch;
mod builder;
mod config;
mod default_engine;
mod glob_rules;
mod guidance;
mod guidance_file;
mod handle;
mod handoff;
mod index;
mod live;
mod memory;
mod options;
mod prompt;
mod recorder;
#[cfg(feature = "testing")]
mod rehearsal;
mod report;
mod schema;
mod session;
mod store;
mod tools;
mod trust;
mod turn;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

pub use builder::RunnerBuilder;
pub use guidance_file::GuidanceFile;
pub use handle::SessionHandle;
pub use index::IndexBuilder;
pub use options::{Approve, SessionBuilder};
pub use prompt::Prompt;
pub use report::ContextReport;
pub use session::{Session, Turn};
pub use store::{SessionInfo, StoredEvents};
#[cfg(any(test, fuzzing))]
pub(crate) use turn::properties::tidied;

use self::config::Config;
use self::store::Store;
use self::trust::TrustStore;
use crate::base::redact::Redactor;
use crate::engine::registry::Broken;
use crate::engine::{Capabilities, Engine, Model, Readiness};
use crate::guidance::discover::Project;
use crate::tool::Tool;
use crate::{Environment, Error, ErrorKind};

/// The way in: it knows the engines and the stored sessions. Clones are cheap and share everything.
#[derive(Clone)]
pub struct Runner {
    inner: Arc<Inner>,
}

struct Inner {
    environment: Environment,
    home: PathBuf,
    /// The working directory of a session that names none.
    default_cwd: PathBuf,
    config: Config,
    /// In the order in which a default is sought.
    engines: Vec<Arc<dyn Engine>>,
    broken: Vec<Broken>,
    #[cfg(feature = "testing")]
    executables: Vec<crate::engine::executable::Executable>,
    tools: Vec<Arc<dyn Tool>>,
    store: Store,
    trust: TrustStore,
    redactor: Arc<Redactor>,
    /// Whether its sessions must write nothing in the project or in `KINET_HOME`.
    inert: bool,
}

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
        SessionBuilder::new(self.clone())
    }

    /// `KINET_HOME`.
    pub fn home(&self) -> &Path {
        &self.inner.home
    }

    /// The engines' names, without checking any.
    pub fn engine_names(&self) -> Vec<&str> {
        self.inner.engines.iter().map(|engine| engine.profile().name.as_str()).collect()
    }

    /// Checks every engine, and lists each broken manifest as one. It starts each CLI, but spends no token.
    pub async fn engines(&self) -> Vec<EngineStatus> {
        let statuses = self.inner.engines.iter().map(|engine| async {
            let (profile, checked) = (engine.profile(), engine.check().await);
            EngineStatus {
                name: profile.name.clone(),
                title: profile.title.clone(),
                usable: checked.is_ok(),
                error: checked.clone().err().map(|error| self.inner.redactor.error(error)),
                readiness: checked.unwrap_or_default(),
                capabilities: profile.capabilities,
            }
        });
        let broken = self.inner.broken.iter().map(|Broken { name, error }| EngineStatus {
            name: name.clone(),
            title: name.clone(),
            usable: false,
            error: Some(error.clone()),
            readiness: Readiness::default(),
            capabilities: Capabilities::default(),
        });
        futures::future::join_all(statuses).await.into_iter().chain(broken).collect()
    }

    /// The models that an engine offers.
    pub async fn models(&self, engine: &str) -> Result<Vec<Model>, Error> {
        self.engine(engine)?.models().await.map_err(|error| self.inner.redactor.error(error))
    }

    /// The stored sessions, the most recently used first.
    pub fn sessions(&self) -> Result<Vec<SessionInfo>, Error> {
        self.inner.store.list()
    }

    /// One stored session. Here and elsewhere, the start of an id will do if only one session has it.
    pub fn session_info(&self, id: &str) -> Result<SessionInfo, Error> {
        self.inner.store.info(&self.inner.store.resolve(id)?)
    }

    /// A stored session's events, from `from_seq` to the end of its log. It takes no lock and starts no engine.
    pub fn events(&self, id: &str, from_seq: u64) -> Result<StoredEvents, Error> {
        self.inner.store.events(&self.inner.store.resolve(id)?, from_seq)
    }

    /// Deletes a stored session that nobody has open. What a CLI stored of it in its own folder stays.
    pub fn remove_session(&self, id: &str) -> Result<(), Error> {
        self.inner.store.remove(&self.inner.store.resolve(id)?)
    }

    /// Trusts the hooks, MCP servers and settings that apply in `cwd`, until they change. Gives their paths.
    pub fn trust(&self, cwd: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let paths = self.repository_settings(cwd.as_ref())?;
        self.inner.trust.remember(&paths)?;
        Ok(paths)
    }

    /// Undoes [`trust`](Self::trust). Gives the paths that were trusted.
    pub fn revoke_trust(&self, cwd: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        self.inner.trust.forget(self.repository_settings(cwd.as_ref())?)
    }

    fn repository_settings(&self, cwd: &Path) -> Result<Vec<PathBuf>, Error> {
        let project = self.project(Some(cwd))?;
        let found =
            |engine: &Arc<dyn Engine>| trust::settings_in(&project, &engine.profile().loads, &self.inner.environment);
        let mut paths: Vec<_> = self.inner.engines.iter().flat_map(found).collect();
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    fn project(&self, cwd: Option<&Path>) -> Result<Project, Error> {
        Project::locate(cwd.unwrap_or(&self.inner.default_cwd))
    }

    pub(crate) fn engine(&self, name: &str) -> Result<Arc<dyn Engine>, Error> {
        if let Some(broken) = self.inner.broken.iter().find(|broken| broken.name == name) {
            return Err(broken.error.clone());
        }
        let found = self.inner.engines.iter().find(|engine| engine.profile().name == name);
        found.cloned().ok_or_else(|| match name {
            "direct" => Error::new(ErrorKind::Unsupported, "the Direct engine needs kinet's `direct` Cargo feature"),
            _ => {
                Error::invalid(format!("there is no engine {name:?}. Choose from {}.", self.engine_names().join(", ")))
            }
        })
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut runner = formatter.debug_struct("Runner");
        runner.field("home", &self.inner.home).field("engines", &self.engine_names()).finish_non_exhaustive()
    }
}
