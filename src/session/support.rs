//! Whether an engine can honour what a session asks of it.

use std::sync::Arc;

use crate::engine::Profile;
use crate::engine::roster::Roster;
use crate::event::Access;
use crate::request::{Prompt, SessionSpec};
use crate::store::Route;
use crate::tool::{Tool, ToolSpec};
use crate::{Error, ErrorKind};

/// What that depends on, besides the spec. All of it is known before anything is stored.
pub(crate) struct Support<'a> {
    pub engines: &'a Roster,
    /// The engine that the session opens on.
    pub first_engine: &'a str,
    pub host_tools: &'a [Arc<dyn Tool>],
    pub access: Access,
}

impl Support<'_> {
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
        self.check_turn(engine, spec, &wanting(model))?;
        self.fallbacks(spec).iter().try_for_each(|Route { engine, model }| {
            let checked = match spec.fallback {
                Some(_) => self.check_turn(engine, spec, &wanting(model.as_ref())),
                None => self.engines.get(engine).map(drop),
            };
            checked.map_err(|error| Error::new(error.kind, format!("the fallback {engine} cannot be used: {error}")))
        })
    }

    /// Refuses, by its name, an option that `engine` cannot honour.
    pub(super) fn check_turn(&self, engine: &str, spec: &SessionSpec, prompt: &Prompt) -> Result<(), Error> {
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
}
