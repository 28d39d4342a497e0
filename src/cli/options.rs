//! The options that `run` and `chat` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use kinet::engine::McpServer;
use kinet::tool::Image;
use kinet::{Access, Approve, Runner, SessionBuilder};

use super::input;
use super::status::UsageError;

#[derive(Args)]
pub struct SessionOptions {
    /// direct, claude, codex or an engine of your own [default: the session's, the config's, else the first usable]
    #[arg(short, long, value_name = "NAME")]
    engine: Option<String>,
    /// The model. Direct's is PROVIDER/NAME, such as anthropic/claude-sonnet-4-5
    #[arg(short, long)]
    model: Option<String>,
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Add a folder to the workspace
    #[arg(long, value_name = "DIR")]
    add_dir: Vec<PathBuf>,
    /// Attach an image to the first prompt
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// Require an answer that fits this JSON Schema
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Connect to the MCP servers in this file: {"mcpServers": {…}}
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    /// After each turn, spend one more model call to propose facts worth keeping
    #[arg(long)]
    learn: bool,
    /// Print events as JSON lines
    #[arg(long)]
    pub json: bool,
    /// Add the engine's own frames to those events
    #[arg(long, requires = "json")]
    raw: bool,
    #[command(flatten, next_help_heading = "Session")]
    history: History,
    #[command(flatten, next_help_heading = "Guidance")]
    guidance: GuidanceOptions,
    #[command(flatten, next_help_heading = "Access")]
    pub permissions: Permissions,
    #[command(flatten, next_help_heading = "Limits on each turn")]
    limits: Limits,
}

#[derive(Args)]
struct History {
    /// Go on with a stored session
    #[arg(long, value_name = "ID", conflicts_with = "latest")]
    session: Option<String>,
    /// Go on with this folder's latest session, else this repository's
    #[arg(long = "continue")]
    latest: bool,
    /// Leave that session as it is, and go on in a new one
    #[arg(long)]
    fork: bool,
    /// Store nothing
    #[arg(long)]
    ephemeral: bool,
}

#[derive(Args)]
pub struct GuidanceOptions {
    /// Add to the rules
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    rules: Vec<String>,
    /// Add a file to the rules
    #[arg(long, value_name = "FILE")]
    rules_file: Vec<PathBuf>,
    /// Add to the context
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    context: Vec<String>,
    /// Add a file to the context
    #[arg(long, value_name = "FILE")]
    context_file: Vec<PathBuf>,
    /// Add to the memory
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    memory: Vec<String>,
    /// Add a file to the memory
    #[arg(long, value_name = "FILE")]
    memory_file: Vec<PathBuf>,
    /// Send only those, and stop the engine from loading the project's files too
    #[arg(long)]
    no_discovery: bool,
    /// Let the repository's hooks, MCP servers and settings load
    #[arg(long)]
    trust: bool,
}

#[derive(Args)]
pub struct Permissions {
    /// What the agent may do unasked [default: the session's, else workspace]
    #[arg(long, value_name = "LEVEL")]
    access: Option<AccessLevel>,
    /// What happens when it wants more [default: ask where someone can answer, else deny]
    #[arg(long, value_name = "POLICY")]
    approve: Option<Policy>,
    /// Exit with 0, not 3, when the policy denied something
    #[arg(long)]
    pub denied_ok: bool,
}

#[derive(Args)]
struct Limits {
    /// Seconds in all
    #[arg(long, value_name = "S", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Seconds of silence from the engine [default: 600]
    #[arg(long, value_name = "S", value_parser = seconds)]
    idle_timeout: Option<Duration>,
    /// Model requests
    #[arg(long, value_name = "N")]
    max_steps: Option<u32>,
    /// Tokens, input and output together
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// US dollars, where the engine reports cost
    #[arg(long, value_name = "USD")]
    max_cost: Option<f64>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum AccessLevel {
    ReadOnly,
    Workspace,
    Full,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Policy {
    Ask,
    Deny,
    Allow,
}

impl From<AccessLevel> for Access {
    fn from(level: AccessLevel) -> Self {
        match level {
            AccessLevel::ReadOnly => Self::ReadOnly,
            AccessLevel::Workspace => Self::Workspace,
            AccessLevel::Full => Self::Full,
        }
    }
}

impl From<Policy> for Approve {
    fn from(policy: Policy) -> Self {
        match policy {
            Policy::Ask => Self::Ask,
            Policy::Deny => Self::Deny,
            Policy::Allow => Self::Allow,
        }
    }
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("give a number of seconds, such as 90 or 0.5")
}

/// Applies `set` for each of `values`, which may be an `Option`.
fn each<T>(
    session: SessionBuilder,
    values: impl IntoIterator<Item = T>,
    set: impl Fn(SessionBuilder, T) -> SessionBuilder,
) -> SessionBuilder {
    values.into_iter().fold(session, set)
}

impl SessionOptions {
    /// The session that the options describe. `can_answer` says whether anyone could answer an approval.
    pub fn session(&self, runner: &Runner, can_answer: bool) -> Result<SessionBuilder> {
        let mut session = self.guidance.apply(runner.default_session())?.raw(self.raw).learn(self.learn);
        session = each(session, &self.engine, SessionBuilder::engine);
        session = each(session, &self.model, SessionBuilder::model);
        session = each(session, &self.cwd, SessionBuilder::cwd);
        session = each(session, &self.add_dir, SessionBuilder::add_dir);
        if let Some(path) = &self.schema {
            session = session.schema(input::json_file(path, "--schema")?);
        }
        for path in &self.mcp_config {
            let servers = McpServer::from_json(&input::text_file(path, "--mcp-config")?)
                .with_context(|| path.display().to_string())?;
            session = each(session, servers, |session, (name, server)| session.mcp_server(name, server));
        }

        let History { session: id, latest, fork, ephemeral } = &self.history;
        session = each(session, id, SessionBuilder::resume).fork(*fork).ephemeral(*ephemeral);
        session = if *latest { session.resume_latest() } else { session };

        session = each(session, self.permissions.access.map(Access::from), SessionBuilder::access);
        session = session.approve(self.permissions.policy(can_answer)?);

        session = each(session, self.limits.timeout, SessionBuilder::timeout);
        session = each(session, self.limits.idle_timeout, SessionBuilder::idle_timeout);
        session = each(session, self.limits.max_steps, SessionBuilder::max_steps);
        session = each(session, self.limits.max_tokens, SessionBuilder::max_tokens);
        Ok(each(session, self.limits.max_cost, SessionBuilder::max_cost))
    }

    pub fn images(&self) -> Result<Vec<Image>, kinet::Error> {
        self.image.iter().map(Image::load).collect()
    }

    pub fn is_stored(&self) -> bool {
        !self.history.ephemeral
    }
}

impl GuidanceOptions {
    pub fn apply(&self, session: SessionBuilder) -> Result<SessionBuilder, UsageError> {
        let texts = |files: &[PathBuf], option: &str, inline: &[String]| {
            let from_files = files.iter().map(|path| Ok(input::guidance_file(path, option)?.trim_end().to_owned()));
            from_files.chain(inline.iter().cloned().map(Ok)).collect::<Result<Vec<_>, UsageError>>()
        };
        let mut session = session.discovery(!self.no_discovery).trust(self.trust);
        session = each(session, texts(&self.rules_file, "--rules-file", &self.rules)?, SessionBuilder::rules);
        session = each(session, texts(&self.context_file, "--context-file", &self.context)?, SessionBuilder::context);
        Ok(each(session, texts(&self.memory_file, "--memory-file", &self.memory)?, SessionBuilder::memory))
    }
}

impl Permissions {
    fn policy(&self, can_answer: bool) -> Result<Approve, UsageError> {
        match self.approve {
            Some(Policy::Allow) => Ok(Approve::Allow),
            Some(Policy::Ask) | None if can_answer => Ok(Approve::Ask),
            Some(Policy::Deny) | None => Ok(Approve::Deny),
            Some(Policy::Ask) => {
                Err(UsageError("--approve ask needs a terminal. Use allow or deny, or `kinet chat --json`.".to_owned()))
            }
        }
    }
}
