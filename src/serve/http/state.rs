//! What every route shares: the sessions under the roots, each opened within the server's limits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::failure::Failure;
use super::limits::{Settings, count};
use crate::request::{Fork, Spelling};
use crate::serve::hub::{Hub, Outcome};
use crate::serve::{lock, off_runtime};
use crate::{Access, Error, ErrorKind, Op, Runner, SessionBuilder, SessionInfo, SessionSpec};

pub(super) struct State {
    pub runner: Runner,
    pub hub: Arc<Hub>,
    pub settings: Settings,
    /// What every API request must bear.
    pub token: String,
    /// The specs that hold what may be secret, and so is not stored, by session.
    pub unstored: Mutex<HashMap<String, SessionSpec>>,
}

impl State {
    /// A session under the roots. Any other is not this server's to show.
    pub(super) async fn session(&self, id: &str) -> Result<SessionInfo, Failure> {
        let info = Some(self.hub.info(id).await?).filter(|info| self.settings.serves(&info.cwd));
        Ok(info.ok_or_else(|| Error::new(ErrorKind::SessionNotFound, format!("there is no session {id:?} here")))?)
    }

    /// A stored session, with no more access than the server has. It blocks.
    pub(super) fn resume(&self, info: &SessionInfo) -> Result<SessionBuilder, Failure> {
        let session = self.runner.session_from(self.grants_of(&info.id)?).resume(&info.id);
        let session = session.cwd(self.settings.folder(Some(&info.cwd))?).access(info.access.min(self.settings.access));
        let roots = self.settings.roots.iter().filter(|_| self.settings.access != Access::Full);
        Ok(roots.fold(session.spelling(Spelling::Field), SessionBuilder::approve_changes_only_in))
    }

    fn grants_of(&self, id: &str) -> Result<SessionSpec, Failure> {
        let mut asked = self.runner.lasting_spec(id)?;
        let given = lock(&self.unstored).get(id).cloned().unwrap_or_default();
        let kept = self.settings.narrow(&asked);
        if count(&kept.mcp_servers) > count(&given.mcp_servers) || count(&kept.engine_args) > count(&given.engine_args)
        {
            let cause = "a session's `mcp_servers` and `engine_args` are not stored, since they may hold secrets";
            let fix = "Give them again, or empty, to POST /v1/sessions with its id as `session`.";
            return Err(Error::new(ErrorKind::Conflict, format!("{cause}. {fix}")).into());
        }
        (asked.mcp_servers, asked.engine_args) = (given.mcp_servers, given.engine_args);
        Ok(self.settings.narrow(&asked))
    }

    /// Stores a new session, or new settings for the one that the spec goes on with.
    pub(super) async fn create(self: &Arc<Self>, spec: SessionSpec) -> Result<SessionInfo, Failure> {
        let (state, earlier) = (self.clone(), self.earlier(&spec).await?);
        let is_fork = spec.fork.as_ref().is_some_and(|fork| *fork != Fork::Resumed(false));
        let resumed = earlier.clone().filter(|_| !is_fork);
        let spec = off_runtime(move || state.confine(spec, earlier, is_fork)).await?;
        if let Some(info) = resumed {
            self.hub.close_if_idle(&info.id).await;
            // A client that starts again takes up a turn that is still running.
            if self.hub.handle(&info.id).is_busy() && self.has_already(&info, &spec).await? {
                return Ok(info);
            }
        }
        let session = self.hub.open(self.runner.session_from(spec.clone()).lasting(true)).await?;
        let id = session.id().to_owned();
        session.close().await;
        if spec.mcp_servers.is_some() || spec.engine_args.is_some() {
            let mut unstored = lock(&self.unstored);
            let kept = unstored.entry(id.clone()).or_default();
            kept.mcp_servers = spec.mcp_servers.or(kept.mcp_servers.take());
            kept.engine_args = spec.engine_args.or(kept.engine_args.take());
        }
        self.session(&id).await
    }

    /// Whether `spec` would change nothing in a session.
    async fn has_already(&self, info: &SessionInfo, spec: &SessionSpec) -> Result<bool, Failure> {
        let (runner, id) = (self.runner.clone(), info.id.clone());
        let mut held = off_runtime(move || runner.lasting_spec(&id)).await?;
        let given = lock(&self.unstored).get(&info.id).cloned().unwrap_or_default();
        (held.mcp_servers, held.engine_args) = (given.mcp_servers, given.engine_args);
        (held.cwd, held.access) = (Some(info.cwd.clone()), Some(info.access));
        (held.session, held.latest) = (spec.session.clone(), spec.latest);
        let (held, asked) = (serde_json::json!(held), serde_json::json!(spec));
        Ok(spec.fields().iter().all(|field| held[field] == asked[field]))
    }

    /// The stored session that a spec goes on from.
    async fn earlier(self: &Arc<Self>, spec: &SessionSpec) -> Result<Option<SessionInfo>, Failure> {
        let id = match (&spec.fork, &spec.session) {
            (Some(Fork::Of(id)), _) | (_, Some(id)) => id.clone(),
            _ if spec.latest == Some(true) => {
                let (state, cwd) = (self.clone(), spec.cwd.clone());
                let find = move || Ok(state.runner.latest_session(state.settings.folder(cwd.as_deref())?)?.id);
                off_runtime::<Result<_, Failure>>(find).await?
            }
            _ => return Ok(None),
        };
        self.session(&id).await.map(Some)
    }

    fn confine(
        &self,
        mut spec: SessionSpec,
        earlier: Option<SessionInfo>,
        is_fork: bool,
    ) -> Result<SessionSpec, Failure> {
        let Settings { engine, model, effort, access: widest, .. } = &self.settings;
        self.settings.admit(&spec)?;
        if spec.worktree == Some(true) {
            self.require_writes()?;
        }
        spec.add_dirs = self.settings.narrow(&spec).add_dirs;
        spec.cwd = Some(self.settings.folder(spec.cwd.as_deref().or(earlier.as_ref().map(|info| &*info.cwd)))?);
        spec.access.get_or_insert(earlier.as_ref().map_or(Access::Workspace, |info| info.access).min(*widest));
        // The default model and effort go with the default engine alone.
        if earlier.is_none() && (spec.engine.is_none() || spec.engine == *engine) {
            (spec.engine, spec.model) = (engine.clone(), spec.model.or(model.clone()));
            spec.effort = spec.effort.or(effort.clone());
        }
        // A fork must not be wider than a parent that asked for less than the server gives.
        if let Some(parent) = earlier.filter(|_| is_fork).map(|info| self.runner.lasting_spec(&info.id)).transpose()? {
            (spec.approve, spec.network) = (spec.approve.or(parent.approve), spec.network.or(parent.network));
            spec.allow_commands = spec.allow_commands.or(parent.allow_commands);
        }
        Ok(spec)
    }

    pub(super) async fn apply(self: &Arc<Self>, info: &SessionInfo, op: Op) -> Result<Outcome, Failure> {
        if let Op::Prompt(prompt) = &op {
            prompt.check()?;
        }
        let (state, stored) = (self.clone(), info.clone());
        self.hub.apply(&info.id, op, off_runtime(move || state.resume(&stored))).await
    }

    pub(super) fn require_writes(&self) -> Result<(), Failure> {
        match self.settings.access {
            Access::ReadOnly => Err(Failure::forbidden("this server is read-only. Start it with --access workspace.")),
            _ => Ok(()),
        }
    }
}
