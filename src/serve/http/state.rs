//! What every route shares, and the limits that it puts on folders and access.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::failure::Failure;
use crate::request::{Fork, Spelling};
use crate::serve::hub::{Hub, Outcome};
use crate::serve::off_runtime;
use crate::{Access, Approve, Error, ErrorKind, Op, Runner, SessionBuilder, SessionInfo, SessionSpec};

pub(super) struct State {
    pub runner: Runner,
    pub hub: Arc<Hub>,
    pub settings: Settings,
    /// What every API request must bear.
    pub token: String,
}

/// What the server was started with.
#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub address: SocketAddr,
    pub roots: Vec<PathBuf>,
    pub access: Access,
    pub approve: Approve,
    /// The network and the standing approvals, which every session gets.
    pub grants: SessionSpec,
    pub engine: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub max_live: usize,
    pub close_idle_after: Duration,
    pub origins: Vec<String>,
    pub hosts: Vec<String>,
}

/// These would let a client pass the server's limits, or have no meaning where every session is read from its log.
const NOT_FOR_CLIENTS: [&str; 11] = [
    "engine_args",
    "add_dirs",
    "approve",
    "network",
    "allow_commands",
    "trust",
    "mcp_servers",
    "raw",
    "ephemeral",
    "session",
    "continue",
];

impl State {
    pub(super) fn serves(&self, folder: &Path) -> bool {
        self.settings.roots.iter().any(|root| folder.starts_with(root))
    }

    /// The folder that a client names, with links resolved. The refusal does not say whether it exists. It blocks.
    pub(super) fn folder(&self, named: Option<&Path>) -> Result<PathBuf, Failure> {
        let first_root = self.settings.roots.first().cloned().unwrap_or_default();
        let folder = first_root.join(named.unwrap_or(".".as_ref()));
        folder.canonicalize().ok().filter(|folder| self.serves(folder)).ok_or_else(|| {
            Failure::forbidden(format!("{} is not a folder under this server's roots. See --root.", folder.display()))
        })
    }

    /// A session under the roots. Any other is not this server's to show.
    pub(super) async fn session(&self, id: &str) -> Result<SessionInfo, Failure> {
        let info = Some(self.hub.info(id).await?).filter(|info| self.serves(&info.cwd));
        Ok(info.ok_or_else(|| Error::new(ErrorKind::SessionNotFound, format!("there is no session {id:?} here")))?)
    }

    /// A stored session, with no more access than the server has. It blocks.
    pub(super) fn resume(&self, info: &SessionInfo) -> Result<SessionBuilder, Failure> {
        let session = self.runner.session_from(self.settings.grants.clone());
        let session = session.resume(&info.id).cwd(self.folder(Some(&info.cwd))?);
        let session = session.access(info.access.min(self.settings.access)).approve(self.settings.approve);
        let roots = self.settings.roots.iter().filter(|_| self.settings.access != Access::Full);
        Ok(roots.fold(session.spelling(Spelling::Field), SessionBuilder::approve_changes_only_in))
    }

    /// Stores a new session, within the server's limits and with its defaults.
    pub(super) async fn create(self: &Arc<Self>, spec: SessionSpec) -> Result<SessionInfo, Failure> {
        let parent = if let Some(Fork::Of(id)) = &spec.fork { Some(self.session(id).await?) } else { None };
        let state = self.clone();
        let spec = off_runtime(move || state.confine(spec, parent)).await?;
        let session = self.hub.open(self.runner.session_from(spec).lasting(true)).await?;
        let id = session.id().to_owned();
        session.close().await;
        self.session(&id).await
    }

    fn confine(&self, mut spec: SessionSpec, parent: Option<SessionInfo>) -> Result<SessionSpec, Failure> {
        let Settings { engine, model, effort, access: widest, .. } = &self.settings;
        if let Some(field) = spec.fields().iter().find(|field| NOT_FOR_CLIENTS.contains(&field.as_str())) {
            return Err(Failure::invalid(format!("this server does not let a client set `{field}`. Leave it out.")));
        }
        if let Some(asked) = spec.access.filter(|access| access > widest) {
            let (asked, widest) = (asked.name(), widest.name());
            return Err(Failure::forbidden(format!("{asked} access is wider than this server's, which is {widest}")));
        }
        spec.cwd = Some(self.folder(spec.cwd.as_deref().or(parent.as_ref().map(|parent| &*parent.cwd)))?);
        spec.access.get_or_insert(parent.as_ref().map_or(Access::Workspace, |parent| parent.access).min(*widest));
        // The default model and effort go with the default engine alone.
        if parent.is_none() && (spec.engine.is_none() || spec.engine == *engine) {
            (spec.engine, spec.model) = (engine.clone(), spec.model.or(model.clone()));
            spec.effort = spec.effort.or(effort.clone());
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
