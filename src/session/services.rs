//! What a session is given when it opens, and that stays the same until it closes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::handle::SessionHandle;
use super::keeping::Keeping;
use super::relay::Relay;
use crate::base::redact::Redactor;
use crate::engine::Profile;
use crate::engine::roster::Roster;
use crate::event::Access;
use crate::guidance::{Guide, own_tools};
use crate::request::{CallerTool, Prompt, SessionSpec, Spelling};
use crate::store::{Route, SessionStore};
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Bounds, Grants, Protected};
use crate::{Environment, Error, ErrorKind};

/// The choices of the program that hosts a session, as against those of whoever asked for it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Hosting {
    /// If there are any, no change to a file outside them can be approved.
    pub approvable: Vec<PathBuf>,
    pub redactor: Arc<Redactor>,
    pub is_lazy: bool,
    pub expects_request_ids: bool,
    /// Whether later openings take over the spec's guidance and limits.
    pub spec_lasts: bool,
    pub close_idle_engine_after: Option<Duration>,
    pub spelling: Spelling,
}

pub(crate) struct Services {
    pub engines: Arc<Roster>,
    /// The engine that the session was opened on.
    pub first_engine: String,
    pub host_tools: Vec<Arc<dyn Tool>>,
    pub store: SessionStore,
    pub guide: Arc<Guide>,
    pub access: Access,
    pub protected: Arc<Protected>,
    pub environment: Environment,
    pub keeping: Keeping,
    pub hosting: Hosting,
}

impl Services {
    /// The caller's tools, the host's, and then kinet's own. One of the others replaces kinet's of the same name.
    pub(super) fn tools(
        &self,
        profile: &Profile,
        callers: &[CallerTool],
        handle: &SessionHandle,
    ) -> Vec<Arc<dyn Tool>> {
        let relay = |tool: &CallerTool| Arc::new(Relay { spec: tool.into(), handle: handle.clone() }) as Arc<dyn Tool>;
        let mut tools: Vec<_> = callers.iter().map(relay).chain(self.host_tools.clone()).collect();
        if profile.capabilities.host_tools && self.guide.discovers {
            let mut own = own_tools(&self.guide, profile.recipient(), self.access);
            own.retain(|own| tools.iter().all(|tool| tool.spec().name != own.spec().name));
            tools.extend(own);
        }
        tools
    }

    /// It blocks.
    pub(super) fn bounds(&self, grants: Grants) -> Arc<Bounds> {
        Arc::new(Bounds::survey(&self.guide.project, &self.protected, grants))
    }

    /// The spec's arguments were written for one CLI, and would mean something else to the next after a switch.
    pub(super) fn arguments_for<'a>(&self, engine: &str, spec: &'a SessionSpec) -> &'a [String] {
        spec.engine_args.as_deref().filter(|_| engine == self.first_engine).unwrap_or_default()
    }

    /// The fallbacks that the spec names, or else those of the config.
    pub(super) fn fallbacks(&self, spec: &SessionSpec) -> Vec<Route> {
        spec.fallback
            .as_ref()
            .unwrap_or(&self.engines.configured_fallback)
            .iter()
            .map(|text| Route::parse(text))
            .collect()
    }

    /// Refuses a spec that its engine, or a fallback that it names, could not honour. The config's fallbacks are meant
    /// for every session, so they only have to exist.
    pub(crate) fn check_spec(&self, engine: &str, spec: &SessionSpec, model: Option<&String>) -> Result<(), Error> {
        let wanting = |model: Option<&String>| model.into_iter().fold(Prompt::default(), Prompt::model);
        self.check_support(engine, spec, &wanting(model))?;
        self.fallbacks(spec).iter().try_for_each(|Route { engine, model }| {
            let checked = match spec.fallback {
                Some(_) => self.check_support(engine, spec, &wanting(model.as_ref())),
                None => self.engines.get(engine).map(drop),
            };
            checked.map_err(|error| Error::new(error.kind, format!("the fallback {engine} cannot be used: {error}")))
        })
    }

    /// Refuses, by its name, an option that `engine` cannot honour.
    pub(super) fn check_support(&self, engine: &str, spec: &SessionSpec, prompt: &Prompt) -> Result<(), Error> {
        let callers_tools = spec.tools.as_deref().unwrap_or_default();
        ToolSpec::check_all(
            callers_tools.iter().map(ToolSpec::from).chain(self.host_tools.iter().map(|it| it.spec())),
        )?;
        let has_arguments = !self.arguments_for(engine, spec).is_empty();
        let engine = self.engines.get(engine)?;
        let Profile { title, capabilities: can, counts_late, .. } = engine.profile();
        let options = [
            ("`.model()`", prompt.model.is_some(), can.models),
            ("`.effort()`", spec.effort_for(prompt.effort.as_deref()).is_some(), can.effort),
            ("`.engine_arg()`", has_arguments, can.engine_args),
            ("`.access()` read-only", self.access == Access::ReadOnly, can.read_only),
            ("`.image()`", prompt.images().next().is_some(), can.images),
            ("`.schema()`", prompt.schema.is_some() || spec.schema.is_some(), can.structured_output),
            ("`.mcp_server()`", spec.mcp_servers.iter().flatten().next().is_some(), can.mcp_servers),
            ("host tools", !self.host_tools.is_empty(), can.host_tools),
            ("`tools`", !callers_tools.is_empty(), can.host_tools),
            ("`.max_steps()`", spec.max_steps.is_some(), can.max_steps),
            ("`.max_tokens()`", spec.max_tokens.is_some(), can.usage && !counts_late),
            ("`.max_cost()`", spec.max_cost.is_some(), can.cost),
        ];
        options.iter().find(|(_, wanted, possible)| *wanted && !possible).map_or(Ok(()), |(option, ..)| {
            let message = format!("{title} cannot honour {option}. Leave it out, or use another engine.");
            Err(Error::new(ErrorKind::Unsupported, message))
        })
    }

    /// An error as the caller should see it.
    pub(crate) fn for_caller(&self, error: Error) -> Error {
        self.hosting.redactor.error(self.hosting.spelling.error(error))
    }
}
