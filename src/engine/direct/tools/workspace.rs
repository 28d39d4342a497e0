//! Whether the agent may write somewhere unasked.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::seen::Seen;
use crate::engine::Setup;
use crate::event::Access;
use crate::process::Sandbox;
use crate::workspace::resolve;

/// Git and the agents run what these hold, so a write to one amounts to a command.
const GUARDED_NAMES: [&str; 5] = [".git", ".claude", ".codex", ".kinet", ".mcp.json"];

pub(super) struct Workspace {
    pub cwd: PathBuf,
    pub access: Access,
    pub seen: Seen,
    roots: Vec<PathBuf>,
    sandbox: OnceLock<Option<Sandbox>>,
}

impl Workspace {
    pub(super) fn new(setup: &Setup) -> Self {
        let roots = setup.workspace.iter().filter_map(|root| resolve(root).ok()).collect();
        Self { cwd: setup.cwd.clone(), access: setup.access, seen: Seen::default(), roots, sandbox: OnceLock::new() }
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
