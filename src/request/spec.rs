use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::caller_tool::CallerTool;
use super::command_pattern::is_simple_command;
use super::mcp_server::McpServer;
use crate::Error;
use crate::event::Access;
use crate::tool::ToolSpec;

/// The fields that each turn reads anew.
const PER_TURN: [&str; 12] = [
    "effort",
    "fallback",
    "rules",
    "context",
    "memory",
    "schema",
    "learn",
    "timeout",
    "idle_timeout",
    "max_steps",
    "max_tokens",
    "max_cost",
];

/// Everything that a caller can choose of a session. Each field is named for its flag, and may be left out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema), schemars(rename = "NewSession"))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SessionSpec {
    /// By default a resumed session's own, the configured one, or the first usable.
    pub engine: Option<String>,
    /// Direct's is `PROVIDER/NAME`.
    pub model: Option<String>,
    /// How hard the model thinks, such as `low` or `high`. An empty string stands for the engine's default.
    pub effort: Option<String>,
    /// Where a turn goes on when its engine is out of quota, overloaded or logged out: each `ENGINE` or `ENGINE:MODEL`.
    pub fallback: Option<Vec<String>>,
    /// More arguments for the CLI of the engine that the session opens on.
    pub engine_args: Option<Vec<String>>,
    /// The working directory. By default a resumed session's own.
    pub cwd: Option<PathBuf>,
    /// More folders for the workspace.
    pub add_dirs: Option<Vec<PathBuf>>,
    /// Gives a new session a git worktree of its own, which starts from the checkout as it is.
    pub worktree: Option<bool>,
    /// With `false`, no checkpoints are taken, so that turns have no `changes` and cannot be undone.
    pub checkpoints: Option<bool>,
    /// What the agent may do unasked. By default a resumed session's own level, or else `workspace`.
    pub access: Option<Access>,
    /// What happens when it wants more.
    pub approve: Option<Approve>,
    /// Lets commands in the sandbox use the network.
    pub network: Option<bool>,
    /// Standing approvals, each for the simple commands that match a pattern such as `cargo fetch*`.
    pub allow_commands: Option<Vec<String>>,
    /// Lets the repository's hooks, MCP servers and settings load.
    pub trust: Option<bool>,
    /// Text for the rules: one string or several.
    #[serde(default, deserialize_with = "texts")]
    #[cfg_attr(feature = "serve", schemars(with = "Option<Texts>", skip_serializing_if = "Option::is_none"))]
    pub rules: Option<Vec<String>>,
    /// Text for the context: one string or several.
    #[serde(default, deserialize_with = "texts")]
    #[cfg_attr(feature = "serve", schemars(with = "Option<Texts>", skip_serializing_if = "Option::is_none"))]
    pub context: Option<Vec<String>>,
    /// Text for the memory: one string or several.
    #[serde(default, deserialize_with = "texts")]
    #[cfg_attr(feature = "serve", schemars(with = "Option<Texts>", skip_serializing_if = "Option::is_none"))]
    pub memory: Option<Vec<String>>,
    /// With `false`, only that text is sent, and the engine loads none of the project's files either.
    pub discovery: Option<bool>,
    /// The seconds that each turn may take.
    pub timeout: Option<f64>,
    /// The seconds that the engine may stay silent: 600 by default.
    pub idle_timeout: Option<f64>,
    /// The model requests of each turn.
    pub max_steps: Option<u32>,
    /// The tokens of each turn, input and output together.
    pub max_tokens: Option<u64>,
    /// The cost of each turn, in US dollars.
    pub max_cost: Option<f64>,
    /// A JSON Schema that every answer must fit.
    pub schema: Option<Value>,
    /// MCP servers to connect to, by name.
    pub mcp_servers: Option<BTreeMap<String, McpServer>>,
    /// The caller's own tools.
    pub tools: Option<Vec<CallerTool>>,
    /// Adds the engine's own frames to the stream.
    pub raw: Option<bool>,
    /// Spends one more model call after each turn, to propose facts worth keeping.
    pub learn: Option<bool>,
    /// The name in a list of sessions. By default the start of the first prompt.
    pub title: Option<String>,
    /// A name that the attempts at one task share, so that the console shows them side by side.
    pub comparison: Option<String>,
    /// The id for a new session: up to 64 letters, digits and `-`.
    pub id: Option<String>,
    /// The id of a stored session to go on with.
    pub session: Option<String>,
    /// Goes on with the working directory's latest session, or else with its repository's.
    #[serde(rename = "continue")]
    pub latest: Option<bool>,
    /// Leaves the earlier session as it is, and goes on in a new one.
    pub fork: Option<Fork>,
    /// Stores nothing.
    pub ephemeral: Option<bool>,
}

/// What happens when the agent wants more than its access level allows unasked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approve {
    /// Refuse.
    #[default]
    Deny,
    /// Agree, unless the session is read-only.
    Allow,
    /// Wait for the caller's answer.
    Ask,
}

/// Which session to branch off.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "`fork` takes a session's id, true or false")]
pub enum Fork {
    /// The one with this id.
    Of(String),
    /// With `true`, the one that `session` or `continue` picks.
    Resumed(bool),
}

#[derive(Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "`rules`, `context` and `memory` take a string or a list of strings")]
enum Texts {
    One(String),
    Many(Vec<String>),
}

fn texts<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Option::deserialize(input)?.map(|texts| match texts {
        Texts::One(text) => vec![text],
        Texts::Many(texts) => texts,
    }))
}

/// Which levels there are depends on the model, so only the form is checked.
pub(super) fn check_effort(level: Option<&str>) -> Result<(), Error> {
    match level.filter(|level| !level.bytes().all(|byte| byte.is_ascii_lowercase())) {
        Some(level) => Err(Error::invalid(format!("`.effort()` takes a word such as low or high, not {level:?}."))),
        None => Ok(()),
    }
}

impl SessionSpec {
    /// The names of the fields that are set.
    pub fn fields(&self) -> BTreeSet<String> {
        self.to_json().into_iter().map(|(name, _)| name).collect()
    }

    /// This spec, with what it leaves out taken from `weaker`.
    pub(crate) fn over(&self, weaker: &Self) -> Result<Self, Error> {
        // A limit that is not a number would be lost on the way through JSON.
        self.check()?;
        Self::from_json(weaker.to_json().into_iter().chain(self.to_json()))
    }

    /// The fields that any later opening may take over. None of them lets the agent do more, or needs this caller.
    pub(crate) fn harmless_part(&self) -> Result<Self, Error> {
        let is_harmless = |(name, _): &(String, Value)| {
            ["discovery", "checkpoints"].contains(&name.as_str()) || PER_TURN.contains(&name.as_str())
        };
        Self::from_json(self.to_json().into_iter().filter(is_harmless))
    }

    /// A field that is set, and that cannot change while a session is open.
    pub(crate) fn unchangeable_field(&self) -> Option<String> {
        let may_change = |name: &str| ["engine", "model", "tools", "title"].contains(&name) || PER_TURN.contains(&name);
        self.fields().into_iter().find(|name| !may_change(name))
    }

    /// The fields that are set.
    pub(crate) fn to_json(&self) -> Map<String, Value> {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(self) else { return Map::new() };
        fields.retain(|_, value| !value.is_null());
        fields
    }

    pub(crate) fn from_json(fields: impl Iterator<Item = (String, Value)>) -> Result<Self, Error> {
        serde_json::from_value(fields.collect()).map_err(|cause| Error::invalid(cause.to_string()).caused_by(cause))
    }

    /// The effort that a turn gets if it asks for `own`, unless that is the engine's default.
    pub(crate) fn effort_for<'a>(&'a self, own: Option<&'a str>) -> Option<&'a str> {
        own.or(self.effort.as_deref()).filter(|level| !level.is_empty())
    }

    pub(crate) fn is_ephemeral(&self) -> bool {
        self.ephemeral == Some(true)
    }

    /// Refuses what is wrong whatever the engine and the folder.
    pub fn check(&self) -> Result<(), Error> {
        check_effort(self.effort.as_deref())?;
        let is_useless = |limit: Option<f64>| limit.is_some_and(|limit| !(limit > 0.0 && limit.is_finite()));
        let limits = [
            ("timeout", is_useless(self.timeout)),
            ("idle_timeout", is_useless(self.idle_timeout)),
            ("max_steps", self.max_steps == Some(0)),
            ("max_tokens", self.max_tokens == Some(0)),
            ("max_cost", is_useless(self.max_cost)),
        ];
        if let Some((limit, _)) = limits.iter().find(|(_, is_useless)| *is_useless) {
            return Err(Error::invalid(format!("`.{limit}()` must be more than 0. Leave it out for no limit.")));
        }
        let mut folders = self.cwd.iter().chain(self.add_dirs.iter().flatten());
        if let Some(folder) = folders.find(|folder| folder.to_str().is_none()) {
            return Err(Error::invalid(format!("{} has a name that is not UTF-8. Rename it.", folder.display())));
        }
        if self.learn == Some(true) && self.is_ephemeral() {
            return Err(Error::invalid(
                "`.learn()` stores proposals, and `.ephemeral()` stores nothing. Leave one out.",
            ));
        }
        if self.worktree == Some(true) && self.is_ephemeral() {
            return Err(Error::invalid(
                "`.worktree()` is kept with its session, and `.ephemeral()` keeps nothing. Leave one out.",
            ));
        }
        if let Some(pattern) = self.allow_commands.iter().flatten().find(|pattern| !is_simple_command(pattern)) {
            let fix = "Give one for each command, such as 'cargo fetch*', with no operator, redirection or `$`.";
            return Err(Error::invalid(format!("`.allow_command()` {pattern:?} could never match. {fix}")));
        }
        ToolSpec::check_all(self.tools.iter().flatten().map(ToolSpec::from))?;
        self.mcp_servers.iter().flatten().try_for_each(|(name, server)| server.check(name))
    }
}
