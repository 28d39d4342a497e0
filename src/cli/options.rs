//! The options that `run` and `chat` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use kinet::engine::McpServer;
use kinet::request::{Fork, Spelling};
use kinet::tool::Image;
use kinet::{Access, Approve, Runner, SessionBuilder, SessionSpec};

use super::input;
use super::status::UsageError;

pub const ACCESS_LEVELS: [&str; 3] = ["read-only", "workspace", "full"];

#[derive(Args)]
pub struct SessionOptions {
    /// claude, codex, gemini, opencode, direct or an engine of your own [default: the session's, the config's, else the first usable]
    #[arg(short, long, value_name = "NAME", help_heading = "Engine")]
    engine: Option<String>,
    /// The model. Direct's is PROVIDER/NAME, such as anthropic/claude-sonnet-4-5
    #[arg(short, long, help_heading = "Engine")]
    model: Option<String>,
    /// How hard the model thinks, such as low, medium or high
    #[arg(long, value_name = "LEVEL", help_heading = "Engine")]
    effort: Option<String>,
    /// Go on there when the engine is out of quota, overloaded or logged out. Repeat it for more
    #[arg(long, value_name = "ENGINE[:MODEL]", help_heading = "Engine")]
    fallback: Vec<String>,
    /// Add one argument to the engine's own command line, such as --engine-arg=--fallback-model=sonnet
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = "Engine")]
    engine_arg: Vec<String>,
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR", help_heading = "Workspace")]
    cwd: Option<PathBuf>,
    /// Add a folder to the workspace
    #[arg(long, value_name = "DIR", help_heading = "Workspace")]
    add_dir: Vec<PathBuf>,
    /// Take the session's settings from this JSON file. A flag beats the field of the same name. With `chat --json`, `-` is the first line of input
    #[arg(long, value_name = "FILE", help_heading = "Input and output")]
    spec: Option<PathBuf>,
    /// Attach an image to the first prompt
    #[arg(long, value_name = "FILE", help_heading = "Input and output")]
    image: Vec<PathBuf>,
    /// Require an answer that fits this JSON Schema
    #[arg(long, value_name = "FILE", help_heading = "Input and output")]
    schema: Option<PathBuf>,
    /// Connect to the MCP servers in this file: {"mcpServers": {…}}
    #[arg(long, value_name = "FILE", help_heading = "Engine")]
    mcp_config: Vec<PathBuf>,
    /// Print events as JSON lines
    #[arg(long, help_heading = "Input and output")]
    pub json: bool,
    /// Add the engine's own frames to those events
    #[arg(long, requires = "json", help_heading = "Input and output")]
    raw: bool,
    #[command(flatten, next_help_heading = "Session")]
    history: History,
    #[command(flatten, next_help_heading = "Guidance")]
    guidance: GuidanceOptions,
    /// After each turn, spend one more model call to propose facts worth keeping
    #[arg(long, help_heading = "Guidance")]
    learn: bool,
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
    /// Work in a git worktree of the session's own. `kinet apply` brings the changes back
    #[arg(long)]
    worktree: bool,
    /// Take no checkpoints, so that turns cannot be undone
    #[arg(long)]
    no_checkpoints: bool,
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
    #[arg(long, value_name = "LEVEL", value_parser = access_level())]
    access: Option<Access>,
    /// What happens when it wants more [default: ask where someone can answer, else deny]
    #[arg(long, value_name = "POLICY", value_parser = policy())]
    approve: Option<Approve>,
    #[command(flatten)]
    grants: Grants,
    /// Exit with 0, not 3, when the policy denied something
    #[arg(long)]
    pub denied_ok: bool,
}

#[derive(Args)]
pub struct Grants {
    /// Let commands in the sandbox use the network
    #[arg(long)]
    pub network: bool,
    /// Approve each simple command that matches this, such as 'cargo fetch*'. A chain never matches
    #[arg(long, value_name = "PATTERN")]
    pub allow_command: Vec<String>,
}

#[derive(Args)]
pub struct Limits {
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

pub fn access_level() -> impl TypedValueParser<Value = Access> {
    PossibleValuesParser::new(ACCESS_LEVELS).try_map(|name| serde_json::from_value(name.into()))
}

pub fn policy() -> impl TypedValueParser<Value = Approve> {
    PossibleValuesParser::new(["ask", "deny", "allow"]).try_map(|name| serde_json::from_value(name.into()))
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("give a number of seconds, such as 90 or 0.5")
}

/// A session for the command, whose messages name its flags.
pub fn session(runner: &Runner, spec: SessionSpec) -> SessionBuilder {
    runner.session_from(spec).spelling(Spelling::Flag)
}

/// Lets a flag that was given beat a field.
fn set<T>(field: &mut Option<T>, flag: Option<T>) {
    *field = flag.or(field.take());
}

/// Adds what was given to a list, which otherwise stays as it is.
fn add<T>(field: &mut Option<Vec<T>>, given: impl IntoIterator<Item = T>) {
    given.into_iter().for_each(|item| field.get_or_insert_default().push(item));
}

impl SessionOptions {
    /// The session that the options describe, for a person. `can_answer` says whether one could answer an approval.
    pub fn spec(&self, can_answer: bool) -> Result<SessionSpec> {
        let spec = self.spec_file()?;
        if spec.tools.iter().flatten().next().is_some() {
            return Err(UsageError("only a program can run the spec's `tools`. Use `kinet chat --json`.".into()).into());
        }
        self.over(spec, can_answer)
    }

    pub fn reads_spec_from_stdin(&self) -> bool {
        self.spec.as_deref() == Some("-".as_ref())
    }

    pub fn spec_file(&self) -> Result<SessionSpec, UsageError> {
        self.spec.as_ref().map_or_else(|| Ok(SessionSpec::default()), |path| input::json_file(path, "--spec"))
    }

    /// `spec`, with the flags in place of its fields.
    pub fn over(&self, mut spec: SessionSpec, can_answer: bool) -> Result<SessionSpec> {
        self.guidance.add_to(&mut spec)?;
        set(&mut spec.engine, self.engine.clone());
        set(&mut spec.model, self.model.clone());
        set(&mut spec.effort, self.effort.clone());
        add(&mut spec.fallback, self.fallback.clone());
        add(&mut spec.engine_args, self.engine_arg.clone());
        set(&mut spec.cwd, self.cwd.clone());
        add(&mut spec.add_dirs, self.add_dir.clone());
        set(&mut spec.schema, self.schema.as_ref().map(|path| input::json_file(path, "--schema")).transpose()?);
        for path in &self.mcp_config {
            let servers = McpServer::from_json(&input::text_file(path, "--mcp-config")?);
            spec.mcp_servers.get_or_insert_default().extend(servers.with_context(|| path.display().to_string())?);
        }
        set(&mut spec.raw, self.raw.then_some(true));
        set(&mut spec.learn, self.learn.then_some(true));

        set(&mut spec.session, self.history.session.clone());
        set(&mut spec.latest, self.history.latest.then_some(true));
        set(&mut spec.fork, self.history.fork.then_some(Fork::Resumed(true)));
        set(&mut spec.ephemeral, self.history.ephemeral.then_some(true));
        set(&mut spec.worktree, self.history.worktree.then_some(true));
        set(&mut spec.checkpoints, self.history.no_checkpoints.then_some(false));

        self.limits.add_to(&mut spec);
        self.permissions.add_to(&mut spec);
        if can_answer {
            spec.approve.get_or_insert(Approve::Ask);
        } else {
            refuse_asking(&spec, "--approve ask needs a terminal. Use allow or deny, or `kinet chat --json`.")?;
        }
        Ok(spec)
    }

    pub fn images(&self) -> Result<Vec<Image>, kinet::Error> {
        self.image.iter().map(Image::load).collect()
    }
}

pub fn refuse_asking(spec: &SessionSpec, why: &str) -> Result<(), UsageError> {
    if spec.approve == Some(Approve::Ask) { Err(UsageError(why.to_owned())) } else { Ok(()) }
}

impl Limits {
    pub fn add_to(&self, spec: &mut SessionSpec) {
        set(&mut spec.timeout, self.timeout.map(|time| time.as_secs_f64()));
        set(&mut spec.idle_timeout, self.idle_timeout.map(|time| time.as_secs_f64()));
        set(&mut spec.max_steps, self.max_steps);
        set(&mut spec.max_tokens, self.max_tokens);
        set(&mut spec.max_cost, self.max_cost);
    }
}

impl Permissions {
    pub fn add_to(&self, spec: &mut SessionSpec) {
        set(&mut spec.access, self.access);
        set(&mut spec.approve, self.approve);
        self.grants.add_to(spec);
    }
}

impl Grants {
    pub fn add_to(&self, spec: &mut SessionSpec) {
        set(&mut spec.network, self.network.then_some(true));
        add(&mut spec.allow_commands, self.allow_command.clone());
    }
}

impl GuidanceOptions {
    pub fn add_to(&self, spec: &mut SessionSpec) -> Result<(), UsageError> {
        let texts = |files: &[PathBuf], option: &str, inline: &[String]| {
            let from_files = files.iter().map(|path| Ok(input::guidance_file(path, option)?.trim_end().to_owned()));
            from_files.chain(inline.iter().cloned().map(Ok)).collect::<Result<Vec<_>, UsageError>>()
        };
        add(&mut spec.rules, texts(&self.rules_file, "--rules-file", &self.rules)?);
        add(&mut spec.context, texts(&self.context_file, "--context-file", &self.context)?);
        add(&mut spec.memory, texts(&self.memory_file, "--memory-file", &self.memory)?);
        set(&mut spec.discovery, self.no_discovery.then_some(false));
        set(&mut spec.trust, self.trust.then_some(true));
        Ok(())
    }
}
