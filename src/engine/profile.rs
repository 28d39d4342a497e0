use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::blocks::Channel;
use crate::guidance::Recipient;
use crate::guidance::discover::NativeLoading;

/// What an engine is called and what it can do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The name that selects it.
    pub name: String,
    /// The name for a person.
    pub title: String,
    /// How guidance reaches it, as `context_injected` states it.
    pub channel: String,
    /// What that channel can do with earlier text.
    pub channel_kind: Channel,
    /// What it can honour. The session refuses the rest by name.
    pub capabilities: Capabilities,
    /// Whether a conversation remembers its earlier turns. If not, every turn's guidance is whole, with a handoff.
    pub keeps_history: bool,
    /// The files that it loads by itself.
    pub(crate) loads: NativeLoading,
    /// Whether it reports tokens only when a turn is over, which is too late for a limit.
    pub(crate) counts_late: bool,
}

impl Profile {
    /// An engine that has no optional capability and loads no file by itself.
    pub fn new(name: impl Into<String>, channel: impl Into<String>) -> Self {
        let name = name.into();
        let (channel_kind, capabilities, loads) = Default::default();
        Self {
            title: name.clone(),
            name,
            channel: channel.into(),
            channel_kind,
            capabilities,
            keeps_history: true,
            loads,
            counts_late: false,
        }
    }

    pub(crate) fn recipient(&self) -> Recipient {
        Recipient { engine: self.name.clone(), channel: self.channel.clone(), loads: self.loads.clone() }
    }
}

/// What an engine can honour and report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Capabilities {
    /// It can be told which model to use.
    pub models: bool,
    /// It can be told how hard the model should think.
    pub effort: bool,
    /// It takes more arguments for its CLI.
    pub engine_args: bool,
    /// It can be held to read-only access.
    pub read_only: bool,
    /// It holds the whole access table, for commands and file tools alike.
    pub sandbox: bool,
    /// Its file tools reach outside the workspace and into `.git`, where the access level allows that.
    pub reaches_outside: bool,
    /// It takes a message in mid-turn.
    pub steer: bool,
    /// It takes images.
    pub images: bool,
    /// It can be asked for an answer that fits a schema.
    pub structured_output: bool,
    /// It connects to MCP servers.
    pub mcp_servers: bool,
    /// It can call the host's tools.
    pub host_tools: bool,
    /// It stops after a given number of model requests.
    pub max_steps: bool,
    /// It reports tokens.
    pub usage: bool,
    /// It reports cost.
    pub cost: bool,
    /// It reports plans.
    pub plans: bool,
    /// It runs sub-agents.
    pub sub_agents: bool,
    /// It can go back to the end of an earlier turn. Without this, an undo has its conversation retold from the log.
    pub rewind: bool,
}

/// What a check found out about a usable engine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Readiness {
    /// Its executable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    /// Its version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Where its credentials come from. Never a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<String>,
    /// What it lacks though it is usable, and the fix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

/// A model that an engine offers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Model {
    /// The name that selects it.
    pub id: String,
    /// The name for a person.
    pub title: String,
    /// Whether the engine uses it when no model is named.
    pub is_default: bool,
}
