//! What a call of a tool can reach, what it may do there unasked, and what it gives back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::jobs::Jobs;
use super::scratch::Scratch;
use crate::Environment;
use crate::base::text::fingerprint;
use crate::base::{lock, off_runtime};
use crate::engine::host_tools::CallFailure;
use crate::engine::{Setup, TurnIo};
use crate::event::{Access, ApprovalRequested, Change, ToolStarted};
use crate::tool::Image;
use crate::workspace::{Bounds, resolve};

/// What all the agents of a conversation share.
pub(super) struct Workspace {
    pub cwd: PathBuf,
    pub bounds: Arc<Bounds>,
    /// For commands. It holds no provider's key.
    pub environment: Environment,
    pub scratch: Arc<Scratch>,
    pub jobs: Jobs,
}

impl Workspace {
    pub(super) fn new(setup: &Setup, environment: Environment) -> Self {
        let (cwd, scratch) = (setup.cwd.clone(), Arc::new(Scratch::new(&environment)));
        Self { cwd, bounds: setup.bounds.clone(), environment, scratch, jobs: Jobs::default() }
    }

    /// Spells out the home folder at the start of a path. Models write paths as they would in a shell.
    pub(super) fn expand(&self, path: &mut String) -> Result<(), String> {
        let first = path.split('/').next().unwrap_or_default();
        let folder = match first {
            "~" | "$HOME" | "${HOME}" => self.environment.get("HOME"),
            "$TMPDIR" | "${TMPDIR}" => None,
            _ => return Ok(()),
        };
        let folder = folder.ok_or_else(|| format!("{first} has no meaning in this tool. Give the whole path."))?;
        path.replace_range(..first.len(), folder);
        Ok(())
    }
}

/// The fingerprint of what each file held when an agent last read or wrote it, by resolved path. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Seen(Arc<Mutex<HashMap<PathBuf, String>>>);

impl Seen {
    pub(super) fn note(&self, resolved: PathBuf, bytes: &[u8]) {
        lock(&self.0).insert(resolved, fingerprint(bytes));
    }

    /// Whether the model knows the file with these `bytes`. `None` if it has not seen it at all.
    pub(super) fn is_current(&self, resolved: &Path, bytes: &[u8]) -> Option<bool> {
        lock(&self.0).get(resolved).map(|print| *print == fingerprint(bytes))
    }
}

pub(super) fn arguments(properties: Value, required: &[&str]) -> Value {
    json!({ "type": "object", "properties": properties, "required": required })
}

/// What a call that ran gives back.
#[derive(Default)]
pub(super) struct Output {
    pub text: String,
    /// Last lines for the model alone.
    pub remarks: Vec<String>,
    pub images: Vec<Image>,
    pub failed: bool,
    pub truncated: bool,
    pub exit_code: Option<i32>,
    pub changes: Vec<Change>,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// What a running call can reach.
pub(super) struct Context<'a> {
    pub workspace: &'a Workspace,
    pub seen: &'a Seen,
    pub started: &'a ToolStarted,
    pub io: &'a TurnIo,
}

impl Context<'_> {
    /// Gets permission to read `path`, if that is hidden. Gives the path with its links resolved, which is the only one
    /// to open, and says whether it is hidden.
    pub(super) async fn approve_reading(&self, path: &Path) -> Result<(PathBuf, bool), CallFailure> {
        let (bounds, named) = (self.workspace.bounds.clone(), path.to_owned());
        let (objection, resolved) = off_runtime(move || {
            let resolved = resolve(&named);
            let objection = [&named].into_iter().chain(&resolved).find_map(|path| bounds.objection_to_reading(path));
            (objection, resolved)
        })
        .await;
        if let Some(objection) = &objection {
            self.approve(objection, &[]).await?;
        }
        Ok((resolved.map_err(|cause| format!("{} cannot be read: {cause}.", path.display()))?, objection.is_some()))
    }

    /// Gets permission for something that the `workspace` level does not allow unasked.
    pub(super) async fn approve(&self, reason: &str, changes: &[Change]) -> Result<(), CallFailure> {
        self.ask(ApprovalRequested { changes: changes.to_vec(), ..ApprovalRequested::new(self.started) }, reason).await
    }

    /// The same, with a request of the tool's own making.
    pub(super) async fn ask(&self, request: ApprovalRequested, reason: &str) -> Result<(), CallFailure> {
        let access = self.workspace.bounds.access;
        if access == Access::Full {
            return Ok(());
        }
        let reason = if access == Access::ReadOnly { "the session is read-only" } else { reason };
        let answer = self.io.ask(ApprovalRequested { reason: Some(reason.to_owned()), ..request }).await.await;
        if answer.is_allowed() && access != Access::ReadOnly {
            return Ok(());
        }
        let why = answer.message.unwrap_or_else(|| format!("It needed approval because {reason}."));
        Err(CallFailure::denied(&why))
    }
}
