//! Reading the settings, and putting together what all of a runner's sessions share.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::config::Config;
use crate::base::redact::Redactor;
use crate::engine::executable::{Executable, command_variable};
use crate::engine::manifest::Manifest;
use crate::engine::provider_settings::{DirectSettings, ProviderSettings};
use crate::engine::registry::Manifests;
use crate::engine::roster::Roster;
use crate::engine::{Engine, registry};
use crate::guidance::discover::ContextSettings;
use crate::guidance::{Guide, UserSide};
use crate::memory::{self, Places, project_name};
use crate::request::{McpServer, SessionSpec};
use crate::store::{SessionRecord, SessionStore};
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Checkpoints, Project, Protected, Scope};
use crate::{Environment, Error};

#[derive(Clone)]
pub(super) struct Wiring {
    pub user: Arc<UserSide>,
    /// The working directory of a session that names none.
    default_cwd: PathBuf,
    config: Arc<Config>,
    pub engines: Arc<Roster>,
    #[cfg(feature = "testing")]
    pub executables: Vec<Executable>,
    pub tools: Vec<Arc<dyn Tool>>,
    pub store: SessionStore,
    pub redactor: Arc<Redactor>,
    pub protected: Arc<Protected>,
}

impl Wiring {
    pub(super) fn project(&self, cwd: Option<&Path>) -> Result<Project, Error> {
        Project::locate(cwd.unwrap_or(&self.default_cwd), &self.user.home)
    }

    pub(super) fn settings_in(&self, project: &Project) -> Result<ContextSettings, Error> {
        self.config.context_in(project, &self.user.home)
    }

    /// Without discovery, no settings count.
    pub(super) fn settings_for(&self, project: &Project, spec: &SessionSpec) -> Result<ContextSettings, Error> {
        if spec.discovery == Some(false) { Ok(ContextSettings::default()) } else { self.settings_in(project) }
    }

    pub(super) fn guide(&self, project: Project, spec: &SessionSpec) -> Result<Guide, Error> {
        let settings = self.settings_for(&project, spec)?;
        let memory = self.memory(&project, &settings, !spec.is_ephemeral());
        Ok(Guide::new(project, settings, memory, self.user.clone(), spec))
    }

    pub(super) fn checkpoints(&self, record: &SessionRecord) -> Result<Checkpoints, Error> {
        let UserSide { environment, home: kinet_home } = &*self.user;
        let filed_as = record.timeline.filed_as.as_ref().unwrap_or(&record.filed_as);
        Checkpoints::new(
            &Scope { kinet_home, filed_as, session: &record.id, root: record.working_root() },
            environment,
            &self.protected,
        )
    }

    pub(super) fn memory(&self, project: &Project, settings: &ContextSettings, caches: bool) -> memory::Store {
        let UserSide { environment, home } = &*self.user;
        let (knowledge, redactor) = (&self.config.knowledge, self.redactor.clone());
        let resolve = |path: &Path| home.join(environment.expand_home(path));
        memory::Store::new(Places {
            home: home.clone(),
            user_home: environment.home().map(Into::into),
            root: project.root.clone(),
            opened_in: project.clone(),
            project: project_name(&settings.project().map_or_else(|| project.name(), str::to_owned)),
            knowledge: resolve(knowledge.store.as_deref().unwrap_or("knowledge".as_ref())),
            reference_base: knowledge.base.as_deref().map(resolve),
            delivers_project: settings.knowledge(),
            budget: settings.max_memory_chars(),
            caches,
            holds_known_key: Arc::new(move |text| redactor.finds_secret(text)),
        })
    }
}

/// What a program gave in code. It beats the environment, which beats `config.toml`.
#[derive(Default)]
pub(super) struct Given {
    pub isolated_home: Option<PathBuf>,
    pub home: Option<PathBuf>,
    pub variables: Vec<(OsString, OsString)>,
    pub keys: BTreeMap<String, String>,
    pub commands: BTreeMap<String, Vec<OsString>>,
    pub engines: Vec<Arc<dyn Engine>>,
    pub tools: Vec<Arc<dyn Tool>>,
}

impl Given {
    pub(super) fn wire(self) -> Result<Wiring, Error> {
        ToolSpec::check_all(self.tools.iter().map(|tool| tool.spec()))?;
        let environment = self.environment();
        let home = self.kinet_home(&environment)?;
        let described = Manifests::load(&home)?;
        let custom_names = self.engines.iter().map(|engine| engine.profile().name.clone());
        let names: Vec<String> = described.names().cloned().chain(custom_names).collect();
        let config = Config::load(&home, &names)?;
        if let Some(name) = self.commands.keys().find(|name| described.names().all(|known| known != *name)) {
            return Err(Error::invalid(format!("there is no engine {name:?} whose command could be replaced")));
        }

        let direct = DirectSettings {
            default_model: config.engine_settings("direct").and_then(|settings| settings.model.clone()),
            providers: config.providers.clone(),
            keys: self.keys.clone(),
            mcp_servers: config.mcp_servers.clone(),
        };
        let Manifests { manifests, mut broken } = described;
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
        // A user's manifests and the ACP agents come last, so that adding one never changes a default that works.
        engines.sort_by_key(|engine| {
            let known = executables.iter().find(|known| known.manifest.name == engine.profile().name);
            known.map(|known| (known.manifest.gives_way(), known.manifest.is_users)).unwrap_or_default()
        });

        let redactor = Redactor::default()
            .knowing(self.keys.values())
            .knowing(executables.iter().flat_map(Executable::secrets))
            .knowing(config.providers.values().flat_map(|provider| provider.secrets(&environment)))
            .knowing(config.mcp_servers.values().flat_map(McpServer::secrets));
        let key_variables: Vec<_> = config.providers.values().flat_map(ProviderSettings::key_variables).collect();
        let keys: Vec<_> = self.keys.values().map(String::as_str).collect();
        let protected = Arc::new(Protected::new(&environment, &home, &config.access.hide, &key_variables, &keys));
        let model = |name: String| Some((name.clone(), config.engine_settings(&name)?.model.clone()?));
        let (configured_engine, configured_models) =
            (config.engine.clone(), names.into_iter().filter_map(model).collect());
        let configured_fallback = config.fallback.clone();
        let marks = Some(home.join("cache/usable"));
        Ok(Wiring {
            default_cwd: self.isolated_home.unwrap_or_else(|| ".".into()),
            store: SessionStore::new(&home),
            user: Arc::new(UserSide { environment, home }),
            config: Arc::new(config),
            engines: Arc::new(Roster {
                engines,
                broken,
                configured_engine,
                configured_fallback,
                configured_models,
                marks,
            }),
            #[cfg(feature = "testing")]
            executables,
            tools: self.tools,
            redactor: Arc::new(redactor),
            protected,
        })
    }

    fn environment(&self) -> Environment {
        let mut environment =
            if self.isolated_home.is_some() { Environment::default() } else { Environment::from_process() };
        if let Some(home) = &self.isolated_home {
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
impl std::fmt::Debug for Wiring {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut runner = formatter.debug_struct("Runner");
        runner.field("home", &self.user.home).field("engines", &self.engines.names()).finish_non_exhaustive()
    }
}
