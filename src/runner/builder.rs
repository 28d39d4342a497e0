use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::config::Config;
use super::store::Store;
use super::trust::TrustStore;
use super::{Inner, Runner};
use crate::base::redact::Redactor;
use crate::engine::executable::{Executable, command_variable};
use crate::engine::manifest::Manifest;
use crate::engine::provider_settings::DirectSettings;
use crate::engine::registry::Catalog;
use crate::engine::{Engine, McpServer, registry};
use crate::tool::Tool;
use crate::{Environment, Error};

/// Makes a [`Runner`]. What is given here beats the environment, which beats `config.toml`.
#[derive(Default)]
#[must_use]
pub struct RunnerBuilder {
    isolated_home: Option<PathBuf>,
    user_home: Option<PathBuf>,
    home: Option<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    keys: BTreeMap<String, String>,
    commands: BTreeMap<String, Vec<OsString>>,
    engines: Vec<Arc<dyn Engine>>,
    tools: Vec<Arc<dyn Tool>>,
}

impl RunnerBuilder {
    /// Reads nothing from this process or from the user's home, so tests can run in parallel.
    ///
    /// `home` becomes `HOME` and the default working directory, and `KINET_HOME` is `.kinet` inside it. There are no
    /// variables, not even `PATH`, but those given to [`env`](Self::env).
    pub fn isolated(mut self, home: impl Into<PathBuf>) -> Self {
        self.isolated_home = Some(home.into());
        self
    }

    /// Sets `KINET_HOME`.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// Sets `HOME`, for kinet and for the engines.
    pub fn user_home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.user_home = Some(folder.into());
        self
    }

    /// Sets a variable, for kinet and for the engines.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Sets several variables.
    pub fn envs(self, variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        variables.into_iter().fold(self, |builder, (name, value)| builder.env(name, value))
    }

    /// Gives Direct the key of a provider, such as `anthropic`. No CLI and no command ever sees it.
    pub fn key(mut self, provider: impl Into<String>, key: impl Into<String>) -> Self {
        self.keys.insert(provider.into(), key.into());
        self
    }

    /// Replaces an engine's executable: the program, then any arguments.
    pub fn engine_command(
        mut self,
        engine: impl Into<String>,
        argv: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        self.commands.insert(engine.into(), argv.into_iter().map(Into::into).collect());
        self
    }

    /// Adds an engine, in place of any other of the same name.
    pub fn engine(mut self, engine: impl Engine + 'static) -> Self {
        self.engines.push(Arc::new(engine));
        self
    }

    /// Offers a tool to the model in every session.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Reads the settings and makes the runner. It starts no process and writes nothing.
    pub fn build(self) -> Result<Runner, Error> {
        self.check_tools()?;
        let environment = self.environment();
        let home = self.kinet_home(&environment)?;
        let catalog = Catalog::load(&home)?;
        let custom_names = self.engines.iter().map(|engine| engine.profile().name.clone());
        let names: Vec<String> = catalog.names().cloned().chain(custom_names).collect();
        let config = Config::load(&home, &names)?;
        if let Some(name) = self.commands.keys().find(|name| catalog.names().all(|known| known != *name)) {
            return Err(Error::invalid(format!("there is no engine {name:?} whose command could be replaced")));
        }

        let direct = DirectSettings {
            default_model: config.engine_settings("direct").and_then(|settings| settings.model.clone()),
            providers: config.providers.clone(),
            keys: self.keys.clone(),
            mcp_servers: config.mcp_servers.clone(),
        };
        let Catalog { manifests, mut broken } = catalog;
        let executables = manifests.into_iter().map(|manifest| self.executable(manifest, &environment, &config));
        let mut executables = executables.collect::<Result<Vec<_>, _>>()?;
        let mut engines: Vec<_> =
            executables.iter().filter_map(|executable| registry::engine(executable.clone(), &direct)).collect();
        for custom in self.engines {
            engines.retain(|engine| engine.profile().name != custom.profile().name);
            broken.retain(|broken| broken.name != custom.profile().name);
            executables.retain(|known| !known.manifest.is_users || known.manifest.name != custom.profile().name);
            engines.push(custom);
        }
        // A user's manifests come last, so that adding one never changes a default that works.
        engines.sort_by_key(|engine| {
            executables.iter().any(|known| known.manifest.is_users && known.manifest.name == engine.profile().name)
        });

        let redactor = Redactor::default()
            .knowing(self.keys.values())
            .knowing(executables.iter().flat_map(Executable::secrets))
            .knowing(config.providers.values().flat_map(|provider| provider.secrets(&environment)))
            .knowing(config.mcp_servers.values().flat_map(McpServer::secrets));
        let inner = Inner {
            default_cwd: self.isolated_home.unwrap_or_else(|| ".".into()),
            store: Store::new(&home),
            trust: TrustStore::new(&home),
            redactor: Arc::new(redactor),
            tools: self.tools,
            environment,
            home,
            config,
            engines,
            broken,
            #[cfg(feature = "testing")]
            executables,
            inert: false,
        };
        Ok(Runner { inner: Arc::new(inner) })
    }

    fn check_tools(&self) -> Result<(), Error> {
        let mut names = BTreeSet::new();
        for spec in self.tools.iter().map(|tool| tool.spec()) {
            spec.check()?;
            if let Some(name) = names.replace(spec.name) {
                return Err(Error::invalid(format!("two tools are called {name}. Rename one.")));
            }
        }
        Ok(())
    }

    fn environment(&self) -> Environment {
        let mut environment =
            if self.isolated_home.is_some() { Environment::default() } else { Environment::from_process() };
        if let Some(home) = self.user_home.as_ref().or(self.isolated_home.as_ref()) {
            environment.set("HOME", home);
        }
        for (name, value) in &self.variables {
            environment.set(name, value);
        }
        environment
    }

    fn kinet_home(&self, environment: &Environment) -> Result<PathBuf, Error> {
        let from_variable = environment.get_os("KINET_HOME").map(|home| environment.expand_home(home.as_ref()));
        let home = self.home.clone().or(from_variable).or_else(|| Some(environment.home()?.join(".kinet")));
        let home = home.ok_or_else(|| Error::invalid("neither KINET_HOME nor HOME is set. Set one to a folder."))?;
        std::path::absolute(&home).map_err(|cause| Error::storage("find", &home, &cause))
    }

    fn executable(
        &self,
        mut manifest: Manifest,
        environment: &Environment,
        config: &Config,
    ) -> Result<Executable, Error> {
        let settings = config.engine_settings(&manifest.name);
        if let Some(limit) = settings.and_then(|settings| settings.inline_limit) {
            manifest.injection.inline_limit = limit;
        }
        let variable = command_variable(&manifest.name);
        let (origin, line) = match (environment.get(&variable), settings.and_then(|settings| settings.command.as_ref()))
        {
            (Some(line), _) => (variable, line),
            (None, Some(line)) => (format!("the command under [engines.{}]", manifest.name), line.as_str()),
            (None, None) => (format!("the command of the engine {}", manifest.name), manifest.command.as_str()),
        };
        let argv = match self.commands.get(&manifest.name) {
            Some(argv) => argv.clone(),
            None => shell_words::split(line)
                .map_err(|cause| Error::invalid(format!("{origin} has a {cause}. Quote it as a shell would.")))?
                .into_iter()
                .map(Into::into)
                .collect(),
        };
        let mut environment = environment.clone();
        for (name, value) in &manifest.own_env {
            if environment.get_os(name).is_none() {
                environment.set(name, value);
            }
        }
        Ok(Executable { manifest, argv, environment, search_system: self.isolated_home.is_none() })
    }
}

/// Leaves out the variables and the keys.
impl fmt::Debug for RunnerBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = formatter.debug_struct("RunnerBuilder");
        builder.field("isolated_home", &self.isolated_home).field("home", &self.home).finish_non_exhaustive()
    }
}
