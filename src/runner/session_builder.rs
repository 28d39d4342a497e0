//! Describing a session in code: a method for each field of its spec, and for each choice of its host.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::open;
use super::wiring::Wiring;
use crate::Error;
use crate::event::Access;
use crate::guidance::discover::Definition;
use crate::guidance::{ContextReport, Guide, Recipient, own_tools};
use crate::request::{Approve, CallerTool, Fork, McpServer, SessionSpec, Spelling};
use crate::session::{Hosting, Session};
use crate::tool::Tool;

/// Describes a [`Session`]. Nothing happens until [`open`](Self::open).
#[derive(Debug, Clone)]
#[must_use]
pub struct SessionBuilder {
    wiring: Arc<Wiring>,
    spec: SessionSpec,
    hosting: Hosting,
}

impl SessionBuilder {
    pub(super) fn new(wiring: Arc<Wiring>, spec: SessionSpec) -> Self {
        Self { wiring, spec, hosting: Hosting::default() }
    }

    /// Sets the engine.
    pub fn engine(mut self, name: impl Into<String>) -> Self {
        self.spec.engine = Some(name.into());
        self
    }

    /// Sets the model. Direct's is `PROVIDER/NAME`.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.spec.model = Some(name.into());
        self
    }

    /// Sets how hard the model thinks, such as `low` or `high`. The levels are the engine's and the model's own.
    pub fn effort(mut self, level: impl Into<String>) -> Self {
        self.spec.effort = Some(level.into());
        self
    }

    /// Adds an `ENGINE` or `ENGINE:MODEL` on which a turn goes on when those before it are out of quota, overloaded or
    /// logged out.
    pub fn fallback(mut self, engine: impl Into<String>) -> Self {
        self.spec.fallback.get_or_insert_default().push(engine.into());
        self
    }

    /// Gives a new session a git worktree of its own. [`Session::apply_worktree`] brings its changes to the checkout.
    pub fn worktree(mut self, own: bool) -> Self {
        self.spec.worktree = Some(own);
        self
    }

    /// With `false`, no checkpoints are taken, so that turns have no `changes` and cannot be undone.
    pub fn checkpoints(mut self, enabled: bool) -> Self {
        self.spec.checkpoints = Some(enabled);
        self
    }

    /// Adds one argument for the CLI of the engine that the session opens on. One that would undo the access level or
    /// the guidance is refused.
    pub fn engine_arg(mut self, argument: impl Into<String>) -> Self {
        self.spec.engine_args.get_or_insert_default().push(argument.into());
        self
    }

    /// Sets the working directory. By default, a resumed session's own, or else this process's.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.spec.cwd = Some(folder.into());
        self
    }

    /// Adds a folder to the workspace, even one that is otherwise hidden.
    pub fn add_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.spec.add_dirs.get_or_insert_default().push(folder.into());
        self
    }

    /// Sets what the agent may do. By default, a resumed session's own level, or else [`Access::Workspace`].
    pub fn access(mut self, access: Access) -> Self {
        self.spec.access = Some(access);
        self
    }

    /// Sets the approval policy. By default, [`Approve::Deny`].
    pub fn approve(mut self, policy: Approve) -> Self {
        self.spec.approve = Some(policy);
        self
    }

    /// Lets commands in the sandbox use the network, the machine's own services included.
    pub fn network(mut self, allowed: bool) -> Self {
        self.spec.network = Some(allowed);
        self
    }

    /// Approves each simple command that matches `pattern`, in which `*` stands for any text. A chain never matches.
    pub fn allow_command(mut self, pattern: impl Into<String>) -> Self {
        self.spec.allow_commands.get_or_insert_default().push(pattern.into());
        self
    }

    /// Adds a folder to those in which a change to a file can be approved. Once there is one, a request to change a
    /// file anywhere else is denied by policy. It cannot limit what an approved command does.
    pub fn approve_changes_only_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.hosting.approvable.push(folder.into());
        self
    }

    /// Lets the repository's hooks, MCP servers and settings load, while this session is open.
    pub fn trust(mut self, trusted: bool) -> Self {
        self.spec.trust = Some(trusted);
        self
    }

    /// Adds to the rules.
    pub fn rules(mut self, text: impl Into<String>) -> Self {
        self.spec.rules.get_or_insert_default().push(text.into());
        self
    }

    /// Adds to the context.
    pub fn context(mut self, text: impl Into<String>) -> Self {
        self.spec.context.get_or_insert_default().push(text.into());
        self
    }

    /// Adds to the memory.
    pub fn memory(mut self, text: impl Into<String>) -> Self {
        self.spec.memory.get_or_insert_default().push(text.into());
        self
    }

    /// With `false`, only the caller's text is sent, and the engine loads none of the project's files either.
    pub fn discovery(mut self, enabled: bool) -> Self {
        self.spec.discovery = Some(enabled);
        self
    }

    /// Gives a new session this id, of up to 64 letters, digits and `-`, in place of a random one.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.spec.id = Some(id.into());
        self
    }

    /// Goes on with a stored session.
    pub fn resume(mut self, id: impl Into<String>) -> Self {
        (self.spec.session, self.spec.latest) = (Some(id.into()), None);
        self
    }

    /// Goes on with the working directory's latest session, or else with its repository's.
    pub fn resume_latest(mut self) -> Self {
        (self.spec.session, self.spec.latest) = (None, Some(true));
        self
    }

    /// Leaves the resumed session as it is, and goes on in a new one.
    pub fn fork(mut self, fork: bool) -> Self {
        self.spec.fork = Some(Fork::Resumed(fork));
        self
    }

    /// Stores nothing, in kinet's home or in the engine's. With a resumed session, this makes a fork.
    pub fn ephemeral(mut self, ephemeral: bool) -> Self {
        self.spec.ephemeral = Some(ephemeral);
        self
    }

    /// Starts the engine with the first turn, not now. A failure to start then ends that turn.
    pub fn lazy(mut self, lazy: bool) -> Self {
        self.hosting.is_lazy = lazy;
        self
    }

    /// Reads a stored session's `request_id`s as it opens. Otherwise the first prompt that has one does that, and blocks
    /// while it goes through the log.
    pub fn expect_request_ids(mut self, expected: bool) -> Self {
        self.hosting.expects_request_ids = expected;
        self
    }

    /// Ends the engine's process after this long with no turn. The next turn resumes it.
    pub fn close_idle_engine_after(mut self, idle: Duration) -> Self {
        self.hosting.close_idle_engine_after = Some(idle);
        self
    }

    /// Limits how long each turn may take.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.spec.timeout = Some(limit.as_secs_f64());
        self
    }

    /// Limits how long the engine may stay silent: ten minutes by default. Waiting for a person, a running tool or a
    /// slow reader does not count.
    pub fn idle_timeout(mut self, limit: Duration) -> Self {
        self.spec.idle_timeout = Some(limit.as_secs_f64());
        self
    }

    /// Limits the model requests of each turn.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.spec.max_steps = Some(steps);
        self
    }

    /// Limits the tokens of each turn, input and output together. One request may overshoot.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.spec.max_tokens = Some(tokens);
        self
    }

    /// Limits the cost of each turn, in US dollars. One request may overshoot.
    pub fn max_cost(mut self, usd: f64) -> Self {
        self.spec.max_cost = Some(usd);
        self
    }

    /// Asks every turn for an answer that fits this JSON Schema.
    pub fn schema(mut self, schema: Value) -> Self {
        self.spec.schema = Some(schema);
        self
    }

    /// Connects the engine to an MCP server.
    pub fn mcp_server(mut self, name: impl Into<String>, server: McpServer) -> Self {
        self.spec.mcp_servers.get_or_insert_default().insert(name.into(), server);
        self
    }

    /// Offers a tool to this session alone. Each call is a `tool_requested` event, which you answer with
    /// [`SessionHandle::tool_result`](crate::SessionHandle::tool_result).
    pub fn caller_tool(mut self, tool: impl Into<CallerTool>) -> Self {
        self.spec.tools.get_or_insert_default().push(tool.into());
        self
    }

    /// Keeps a secret of your own out of the session's events and files, as kinet does with the keys that it knows.
    pub fn redact(mut self, secret: impl AsRef<str>) -> Self {
        self.hosting.redactor = Arc::new(Arc::unwrap_or_clone(self.hosting.redactor).knowing([secret]));
        self
    }

    /// Adds the engine's own frames to the stream, as `raw` events.
    pub fn raw(mut self, raw: bool) -> Self {
        self.spec.raw = Some(raw);
        self
    }

    /// Spends one more model call at the end of each completed turn, outside the conversation, to
    /// [propose](crate::memory::Proposal) facts worth keeping.
    pub fn learn(mut self, learn: bool) -> Self {
        self.spec.learn = Some(learn);
        self
    }

    /// Sets the name in a list of sessions. By default, the start of the first prompt.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.spec.title = Some(title.into());
        self
    }

    /// Keeps the three blocks, the limits and the schema for later openings of this session too.
    pub fn lasting(mut self, lasting: bool) -> Self {
        self.hosting.spec_lasts = lasting;
        self
    }

    /// Sets how errors and notices name an option.
    pub fn spelling(mut self, spelling: Spelling) -> Self {
        self.hosting.spelling = spelling;
        self
    }

    /// kinet's own tools for this project and access level, to offer to an agent that kinet does not run.
    pub fn own_tools(self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let (guide, to) = self.guide()?;
        Ok(own_tools(&Arc::new(guide), to, self.spec.access.unwrap_or_default()))
    }

    /// What a new conversation would be given, and why. It starts no engine, and needs none installed.
    pub fn context_report(self) -> Result<ContextReport, Error> {
        let (guide, to) = self.guide()?;
        ContextReport::of(&guide, &to, self.hosting.spelling)
    }

    /// The skills and commands that a prompt can invoke. It is much quicker than a whole report.
    pub fn skills(self) -> Result<Vec<Definition>, Error> {
        Ok(self.guide()?.0.skills())
    }

    /// Checks, at no cost, whether the engine of a new session is installed and logged in. The error names the fix.
    pub async fn check_engine(&self) -> Result<(), Error> {
        let engines = &self.wiring.engines;
        let checked = match self.spec.engine.as_ref().or(engines.configured_engine.as_ref()) {
            Some(name) => engines.get(name)?.check().await.map(drop),
            None => engines.choose(false).await.map(drop),
        };
        checked.map_err(|error| self.wiring.redactor.error(self.hosting.spelling.error(error)))
    }

    /// Opens the session and, unless it is lazy, starts the engine.
    pub async fn open(self) -> Result<Session, Error> {
        let (redactor, spelling) = (self.wiring.redactor.clone(), self.hosting.spelling);
        open::open(self.wiring, self.spec, self.hosting).await.map_err(|error| redactor.error(spelling.error(error)))
    }

    pub(crate) fn guide(&self) -> Result<(Guide, Recipient), Error> {
        let engines = &self.wiring.engines;
        let engine = self.spec.engine.as_ref().map_or_else(|| engines.likely(), |name| engines.get(name))?;
        let resolved = open::resolve(self.wiring.clone(), self.spec.clone());
        let (spec, project) = resolved.map_err(|error| self.hosting.spelling.error(error))?;
        Ok((self.wiring.guide(project, &spec)?, engine.profile().recipient()))
    }
}
