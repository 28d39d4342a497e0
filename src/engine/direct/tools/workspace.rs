//! What a call of a tool can reach, what it may do there unasked, and what it gives back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::{Value, json};

use super::scratch::Scratch;
use crate::Environment;
use crate::base::error::Logged;
use crate::base::lock;
use crate::base::text::fingerprint;
use crate::engine::host_tools::CallFailure;
use crate::engine::{Setup, TurnIo};
use crate::event::{Access, ApprovalRequested, Change, ToolStarted};
use crate::process::Sandbox;
use crate::tool::Image;
use crate::workspace::resolve;

/// Git and the agents run what these hold, so a write to one amounts to a command.
const GUARDED_NAMES: [&str; 5] = [".git", ".claude", ".codex", ".kinet", ".mcp.json"];

pub(super) struct Workspace {
    pub cwd: PathBuf,
    pub access: Access,
    pub seen: Seen,
    /// For commands. It holds no provider's key.
    pub environment: Environment,
    pub scratch: Scratch,
    roots: Vec<PathBuf>,
    sandbox: OnceLock<Option<Sandbox>>,
}

impl Workspace {
    pub(super) fn new(setup: &Setup, environment: Environment) -> Self {
        let roots = setup
            .workspace
            .iter()
            .filter_map(|root| resolve(root).or_log("resolve a folder of the workspace"))
            .collect();
        let (cwd, scratch) = (setup.cwd.clone(), Scratch::new(&environment));
        Self { cwd, access: setup.access, seen: Seen::default(), environment, scratch, roots, sandbox: OnceLock::new() }
    }

    /// What holds a command to the access level, if the system has it.
    pub(super) fn sandbox(&self, scratch: &Path) -> Option<&Sandbox> {
        let build = || match self.access {
            Access::ReadOnly => Sandbox::new(&[]),
            _ => Sandbox::new(&self.roots.iter().map(PathBuf::as_path).chain([scratch]).collect::<Vec<_>>()),
        };
        self.sandbox.get_or_init(build).as_ref()
    }

    /// Why a write to `named`, which leads to `resolved`, needs approval. `None` if it does not.
    pub(super) fn objection_to_writing(&self, named: &Path, resolved: &Path) -> Option<String> {
        if self.access == Access::ReadOnly || self.inside(resolved).is_none() {
            return Some(format!("{} is outside the workspace", resolved.display()));
        }
        let mut names = [named, resolved].into_iter().filter_map(|path| self.inside(path)).flatten();
        // Some file systems ignore case.
        let guarded = names.find(|name| GUARDED_NAMES.iter().any(|guarded| name.eq_ignore_ascii_case(guarded)))?;
        Some(format!("{} holds settings that can run commands", guarded.display()))
    }

    /// The part of `path` below the nearest root that holds it.
    fn inside<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        self.roots.iter().filter_map(|root| path.strip_prefix(root).ok()).min_by_key(|rest| rest.as_os_str().len())
    }
}

/// The fingerprint of what each file held when the model last read or wrote it, by resolved path. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Seen(Arc<Mutex<HashMap<PathBuf, String>>>);

impl Seen {
    pub(super) fn note(&self, resolved: PathBuf, bytes: &[u8]) {
        lock(&self.0).insert(resolved, fingerprint(bytes));
    }

    /// Whether the model knows the file with other contents than `bytes`.
    pub(super) fn is_outdated(&self, resolved: &Path, bytes: &[u8]) -> bool {
        lock(&self.0).get(resolved).is_some_and(|print| *print != fingerprint(bytes))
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
    pub started: &'a ToolStarted,
    pub io: &'a TurnIo,
}

impl Context<'_> {
    /// Gets permission for something that the `workspace` level does not allow unasked.
    pub(super) async fn approve(&self, reason: &str, changes: &[Change]) -> Result<(), CallFailure> {
        let access = self.workspace.access;
        if access == Access::Full {
            return Ok(());
        }
        let reason = if access == Access::ReadOnly { "the session is read-only" } else { reason };
        let (asked, changes) = (ApprovalRequested::new(self.started), changes.to_vec());
        let answer = self.io.ask(ApprovalRequested { reason: Some(reason.to_owned()), changes, ..asked }).await.await;
        if answer.is_allowed() && access != Access::ReadOnly {
            return Ok(());
        }
        let why = answer.message.unwrap_or_else(|| format!("It needed approval because {reason}."));
        Err(CallFailure::denied(&why))
    }
}
