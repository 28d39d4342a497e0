//! Describing a session, and opening it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::actor::Actor;
use super::guidance::{GuidanceOptions, Guide};
use super::store::SessionRecord;
use super::turn::Limits;
use super::{ContextReport, Runner, Session, schema};
use crate::base::redact::Redactor;
use crate::blocks::Block;
use crate::engine::{Engine, McpServer, Profile, TurnInput};
use crate::event::Access;
use crate::guidance::discover::Project;
use crate::tool::Tool;
use crate::{Error, ErrorKind};

/// What happens when the agent wants more than its access level allows unasked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Approve {
    /// Refuse.
    #[default]
    Deny,
    /// Agree, unless the session is read-only.
    Allow,
    /// Wait for [`SessionHandle::answer`](super::SessionHandle::answer).
    Ask,
}

/// Describes a [`Session`]. Nothing happens until [`open`](Self::open).
#[derive(Debug, Clone)]
#[must_use]
pub struct SessionBuilder {
    runner: Runner,
    engine: Option<String>,
    model: Option<String>,
    cwd: Option<PathBuf>,
    access: Option<Access>,
    id: Option<String>,
    earlier: Option<Earlier>,
    fork: bool,
    lazy: bool,
    guidance: GuidanceOptions,
    options: SessionOptions,
}

#[derive(Debug, Clone)]
enum Earlier {
    Id(String),
    Latest,
}

/// The choices that hold while a session is open, and are not stored with it.
#[derive(Debug, Clone, Default)]
pub(super) struct SessionOptions {
    pub add_dirs: Vec<PathBuf>,
    pub approve: Approve,
    /// If there are any, no change to a file outside them can be approved.
    pub approvable: Vec<PathBuf>,
    pub limits: Limits,
    pub schema: Option<Value>,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub redactor: Redactor,
    pub raw: bool,
    pub learn: bool,
    pub ephemeral: bool,
    pub close_idle_engine_after: Option<Duration>,
}

impl SessionBuilder {
    pub(super) fn new(runner: Runner) -> Self {
        let (engine, model, cwd, access, earlier, guidance, options) = Default::default();
        Self { runner, engine, model, cwd, access, id: None, earlier, fork: false, lazy: false, guidance, options }
    }

    /// Sets the engine.
    pub fn engine(mut self, name: impl Into<String>) -> Self {
        self.engine = Some(name.into());
        self
    }

    /// Sets the model. Direct's is `PROVIDER/NAME`.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.model = Some(name.into());
        self
    }

    /// Sets the working directory. By default, a resumed session's own, or else this process's.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Adds a folder to the workspace.
    pub fn add_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.add_dirs.push(folder.into());
        self
    }

    /// Sets what the agent may do. By default, a resumed session's own level, or else [`Access::Workspace`].
    pub fn access(mut self, access: Access) -> Self {
        self.access = Some(access);
        self
    }

    /// Sets the approval policy. By default, [`Approve::Deny`].
    pub fn approve(mut self, policy: Approve) -> Self {
        self.options.approve = policy;
        self
    }

    /// Adds a folder to those in which a change to a file can be approved. Once there is one, a request to change a
    /// file anywhere else is denied by policy. It cannot limit what an approved command does.
    pub fn approve_changes_only_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.approvable.push(folder.into());
        self
    }

    /// Lets the repository's hooks, MCP servers and settings load, while this session is open.
    pub fn trust(mut self, trusted: bool) -> Self {
        self.guidance.trusted = trusted;
        self
    }

    /// Adds to the rules.
    pub fn rules(self, text: impl Into<String>) -> Self {
        self.add_text(Block::Rules, text.into())
    }

    /// Adds to the context.
    pub fn context(self, text: impl Into<String>) -> Self {
        self.add_text(Block::Context, text.into())
    }

    /// Adds to the memory.
    pub fn memory(self, text: impl Into<String>) -> Self {
        self.add_text(Block::Memory, text.into())
    }

    fn add_text(mut self, block: Block, text: String) -> Self {
        self.guidance.texts.entry(block).or_default().push(text);
        self
    }

    /// With `false`, only the caller's text is sent, and the engine loads none of the project's files either.
    pub fn discovery(mut self, enabled: bool) -> Self {
        self.guidance.no_discovery = !enabled;
        self
    }

    /// Gives a new session this id, of up to 64 letters, digits and `-`, in place of a random one.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Goes on with a stored session.
    pub fn resume(mut self, id: impl Into<String>) -> Self {
        self.earlier = Some(Earlier::Id(id.into()));
        self
    }

    /// Goes on with the working directory's latest session, or else with its repository's.
    pub fn resume_latest(mut self) -> Self {
        self.earlier = Some(Earlier::Latest);
        self
    }

    /// Leaves the resumed session as it is, and goes on in a new one.
    pub fn fork(mut self, fork: bool) -> Self {
        self.fork = fork;
        self
    }

    /// Stores nothing, in kinet's home or in the engine's. With a resumed session, this makes a fork.
    pub fn ephemeral(mut self, ephemeral: bool) -> Self {
        self.options.ephemeral = ephemeral;
        self.guidance.ephemeral = ephemeral;
        self
    }

    /// Starts the engine with the first turn, not now. A failure to start then ends that turn.
    pub fn lazy(mut self, lazy: bool) -> Self {
        self.lazy = lazy;
        self
    }

    /// Ends the engine's process after this long with no turn. The next turn resumes it.
    pub fn close_idle_engine_after(mut self, idle: Duration) -> Self {
        self.options.close_idle_engine_after = Some(idle);
        self
    }

    /// Limits how long each turn may take.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.options.limits.time = Some(limit);
        self
    }

    /// Limits how long the engine may stay silent: ten minutes by default. Waiting for a person, a running tool or a
    /// slow reader does not count.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.options.limits.silence = limit;
        self
    }

    /// Limits the model requests of each turn.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.options.limits.steps = Some(steps);
        self
    }

    /// Limits the tokens of each turn, input and output together. One request may overshoot.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.options.limits.tokens = Some(tokens);
        self
    }

    /// Limits the cost of each turn, in US dollars. One request may overshoot.
    pub fn max_cost(mut self, usd: f64) -> Self {
        self.options.limits.cost = Some(usd);
        self
    }

    /// Asks every turn for an answer that fits this JSON Schema.
    pub fn schema(mut self, schema: Value) -> Self {
        self.options.schema = Some(schema);
        self
    }

    /// Connects the engine to an MCP server.
    pub fn mcp_server(mut self, name: impl Into<String>, server: McpServer) -> Self {
        self.options.mcp_servers.insert(name.into(), server);
        self
    }

    /// Keeps a secret of your own out of the session's events and files, as kinet does with the keys that it knows.
    pub fn redact(mut self, secret: impl AsRef<str>) -> Self {
        self.options.redactor = self.options.redactor.knowing([secret]);
        self
    }

    /// Adds the engine's own frames to the stream, as `raw` events.
    pub fn raw(mut self, raw: bool) -> Self {
        self.options.raw = raw;
        self
    }

    /// Spends one more model call at the end of each completed turn, outside the conversation, to
    /// [propose](crate::memory::Proposal) facts worth keeping.
    pub fn learn(mut self, learn: bool) -> Self {
        self.options.learn = learn;
        self
    }

    /// kinet's own tools for this project and access level, to offer to an agent that kinet does not run.
    pub fn own_tools(self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let access = self.access.unwrap_or_default();
        let (guide, engine) = self.guide()?;
        Ok(Arc::new(guide).own_tools(engine.profile(), access))
    }

    fn guide(self) -> Result<(Guide, Arc<dyn Engine>), Error> {
        let engine = self.engine.map_or_else(|| self.runner.likely_engine(), |name| self.runner.engine(&name))?;
        let project = self.runner.project(self.cwd.as_deref())?;
        Ok((Guide::new(self.runner, project, self.guidance)?, engine))
    }

    /// What a new session would be given, and why. It starts no engine, and needs none installed.
    pub fn context_report(self) -> Result<ContextReport, Error> {
        self.guide().map(|(guide, engine)| guide.report(engine.profile()))
    }

    /// Opens the session and, unless it is lazy, starts the engine.
    pub async fn open(mut self) -> Result<Session, Error> {
        let runner = self.runner.clone();
        let store = &runner.inner.store;
        self.options.check()?;
        let is_id =
            |id: &str| (1..=64).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        if self.id.as_deref().is_some_and(|id| !is_id(id) || self.earlier.is_some()) {
            return Err(Error::invalid("only a new session can be given an id, of up to 64 letters, digits and -"));
        }
        let earlier = match &self.earlier {
            Some(Earlier::Id(id)) => Some(store.record(&store.resolve(id)?)?),
            Some(Earlier::Latest) => Some(store.latest(&runner.project(self.cwd.as_deref())?)?),
            None if self.fork => return Err(Error::invalid("a fork needs a session: add --session ID or --continue")),
            None => None,
        };
        let project = runner.project(self.cwd.as_deref().or(earlier.as_ref().map(|record| record.cwd.as_path())))?;
        let engine_name = match self.engine.take().or_else(|| Some(earlier.as_ref()?.engine.clone())) {
            Some(name) => name,
            None => runner.default_engine(!self.options.ephemeral).await?,
        };
        let engine = runner.engine(&engine_name)?;
        let access = self.access.or(earlier.as_ref().map(|record| record.access)).unwrap_or_default();
        let wants = Wants { access, model: self.model.is_some(), input: &TurnInput::default() };
        self.options.refuse_unsupported(&runner, engine.profile(), &wants)?;
        let guide = Guide::new(runner.clone(), project.clone(), self.guidance)?;

        let mut stored = match earlier {
            Some(earlier) if !self.fork && !self.options.ephemeral => store.open(&earlier.id)?,
            Some(parent) => store.fork(parent, &engine_name, self.options.ephemeral)?,
            None => {
                let mut record = SessionRecord::new(&project, &engine_name, access);
                record.id = self.id.unwrap_or(record.id);
                store.create(record, self.options.ephemeral)?
            }
        };
        stored.record.move_to(&project, &engine_name, access);
        if let Some(model) = self.model {
            stored.record.engine_mut(&engine_name).model = Some(model);
        }
        guide.refresh_index_in_background(access);
        let mut actor = Actor::new(runner.clone(), guide, self.options, stored)?;
        if !self.lazy {
            actor = actor.warm_up(engine).await?;
        }
        Ok(actor.start())
    }
}

/// What a turn needs of its engine, beyond the session's options.
pub(super) struct Wants<'a> {
    pub access: Access,
    pub model: bool,
    pub input: &'a TurnInput,
}

impl SessionOptions {
    fn check(&mut self) -> Result<(), Error> {
        for folder in &mut self.add_dirs {
            *folder = Project::existing_folder(folder, "--add-dir")?;
        }
        for folder in &mut self.approvable {
            *folder = Project::existing_folder(folder, "`approve_changes_only_in`")?;
        }
        if self.learn && self.ephemeral {
            return Err(Error::invalid("--learn stores proposals, and --ephemeral stores nothing. Leave one out."));
        }
        self.limits.check()?;
        self.schema.as_ref().map_or(Ok(()), schema::check)?;
        self.mcp_servers.iter().try_for_each(|(name, server)| server.check(name))
    }

    pub(super) fn refuse_unsupported(
        &self,
        runner: &Runner,
        profile: &Profile,
        wants: &Wants<'_>,
    ) -> Result<(), Error> {
        let can = profile.capabilities;
        let options = [
            ("--model", wants.model, can.models),
            ("--access read-only", wants.access == Access::ReadOnly, can.read_only),
            ("--image", !wants.input.images.is_empty(), can.images),
            ("--schema", wants.input.schema.is_some() || self.schema.is_some(), can.structured_output),
            ("--mcp-config", !self.mcp_servers.is_empty(), can.mcp_servers),
            ("host tools", !runner.inner.tools.is_empty(), can.host_tools),
            ("--max-steps", self.limits.steps.is_some(), can.max_steps),
            ("--max-tokens", self.limits.tokens.is_some(), can.usage),
            ("--max-cost", self.limits.cost.is_some(), can.cost),
        ];
        match options.iter().find(|(_, wanted, possible)| *wanted && !possible) {
            Some((option, ..)) => {
                let message = format!("{} cannot honour {option}. Leave it out, or use another engine.", profile.title);
                Err(Error::new(ErrorKind::Unsupported, message))
            }
            None => Ok(()),
        }
    }
}
