//! Direct: kinet's own tool loop over a model's HTTP API.

mod agent;
mod compaction;
mod conversation;
mod entry;
mod guidance;
mod history;
mod http;
mod mcp;
mod providers;
mod step;
mod tools;

use std::collections::BTreeMap;

use async_trait::async_trait;

use self::conversation::DirectConversation;
use self::providers::Providers;
use self::tools::Toolbox;
use super::manifest::Manifest;
use super::provider_settings::DirectSettings;
use super::{Conversation, Engine, McpServer, Model, Profile, Readiness, Setup};
use crate::base::off_runtime;
use crate::blocks::paragraphs;
use crate::process::Sandbox;
use crate::{Environment, Error, ErrorKind};
#[cfg(any(test, fuzzing))]
pub(crate) use providers::properties;

pub(crate) struct DirectEngine {
    profile: Profile,
    environment: Environment,
    catalog: Providers,
    mcp_servers: BTreeMap<String, McpServer>,
}

impl DirectEngine {
    pub(crate) fn new(manifest: &Manifest, environment: Environment, settings: DirectSettings) -> Self {
        let mcp_servers = settings.mcp_servers.clone();
        Self { profile: manifest.profile(), catalog: Providers::new(&environment, settings), environment, mcp_servers }
    }
}

#[async_trait]
impl Engine for DirectEngine {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn open(&self, mut setup: Setup) -> Result<Box<dyn Conversation>, Error> {
        let selected = self.catalog.select(setup.model.as_deref())?;
        if setup.max_cost.is_some() {
            selected.require_known_cost()?;
        }
        let client = providers::connect(selected, &self.environment, setup.effort.clone()).await;
        if let Some((name, _)) = setup.mcp_servers.iter().find(|(_, server)| server.transport.as_deref() == Some("sse"))
        {
            let message = format!("Direct connects to MCP servers over stdio and HTTP. Give {name} the type `http`.");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let servers = self.mcp_servers.clone().into_iter().chain(setup.mcp_servers.clone()).collect();
        let mcp = mcp::connect(&servers, &setup, &self.environment).await;
        setup.tools.extend(mcp.tools);
        let environment = setup.bounds.without_keys(&self.environment);
        let tools = Toolbox::new(&setup, environment.clone());
        let bounds = setup.bounds.clone();
        let has_sandbox = off_runtime(move || Sandbox::locate(&environment, &bounds.confinement).is_ok()).await;
        let base_prompt = paragraphs([guidance::base_prompt(&setup, has_sandbox)].into_iter().chain(mcp.instructions));
        Ok(Box::new(DirectConversation::open(setup, client, tools, base_prompt, mcp.notices).await?))
    }

    async fn check(&self) -> Result<Readiness, Error> {
        Ok(Readiness { auth: Some(self.catalog.select(None)?.auth()), ..Readiness::default() })
    }

    async fn models(&self) -> Result<Vec<Model>, Error> {
        Ok(providers::models(&self.catalog, &self.environment).await)
    }
}
