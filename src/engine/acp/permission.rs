//! Holding an agent that asks to the access table.

use super::calls::{self, ToolCall};
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::engine::Setup;
use crate::engine::lent_shell::LentShell;
use crate::event::{Access, ApprovalRequested, ToolKind, ToolStarted};
use crate::process::Placeholders;
use crate::workspace::{Bounds, LEAVES_SANDBOX};

#[derive(derive_new::new)]
pub(super) struct Gate<'a> {
    setup: &'a Setup,
    shell: Option<&'a LentShell>,
    #[new(default)]
    held: Vec<Placeholders>,
}

impl Gate<'_> {
    /// The request for approval that a call needs, if it needs any. It notes in `call` what that would change.
    pub async fn judge(&mut self, call: &mut ToolCall, started: ToolStarted) -> Option<ApprovalRequested> {
        let (bounds, cwd, diffs) = (self.setup.bounds.clone(), self.setup.cwd.clone(), call.diffs.clone());
        let shell = self.shell.filter(|_| started.kind == ToolKind::Execute).cloned();
        let (request, held) = off_runtime(move || {
            let changes = diffs.into_iter().map(|diff| calls::change(diff, &cwd, false)).collect();
            let (reason, held) = match shell.as_ref().map(|shell| (shell, &shell.sandbox)) {
                Some((shell, Some(Ok(_)))) => (None, shell.arm().or_log("give a command its sandbox")),
                Some((_, Some(Err(missing)))) => (Some(missing.message.clone()), None),
                _ => (objection(&bounds, &started, &cwd).filter(|_| bounds.access != Access::Full), None),
            };
            (ApprovalRequested { reason, changes, ..ApprovalRequested::new(&started) }, held)
        })
        .await;
        self.held.extend(held);
        call.changes.clone_from(&request.changes);
        request.reason.is_some().then_some(request)
    }

    /// Lets go of the names that the user has allowed to be written.
    pub fn give_way(&mut self, call: &ToolCall) {
        let is_wanted = |path: &std::path::Path| call.changes.iter().any(|change| change.path == path);
        self.held.iter_mut().for_each(|held| held.give_way(is_wanted));
    }

    pub fn has_confined_commands(&self) -> bool {
        !self.held.is_empty()
    }

    pub async fn close(self) {
        if let Some(shell) = self.shell.filter(|_| self.has_confined_commands()).cloned() {
            let held = self.held;
            off_runtime(move || (shell.rest().or_log("put the shell to rest"), held).0).await;
        }
    }
}

/// It blocks.
fn objection(bounds: &Bounds, call: &ToolStarted, cwd: &std::path::Path) -> Option<String> {
    let mut paths = call.paths.iter();
    match call.kind {
        ToolKind::Edit if bounds.access == Access::ReadOnly => Some("the session is read-only".to_owned()),
        ToolKind::Edit if call.paths.is_empty() => Some("the agent does not say which files it changes".to_owned()),
        ToolKind::Edit => paths.find_map(|path| bounds.objection_to_writing(path)),
        ToolKind::Read | ToolKind::Search if call.paths.is_empty() => bounds.objection_to_searching(cwd),
        ToolKind::Read | ToolKind::Search => paths.find_map(|path| bounds.objection_to_searching(path)),
        ToolKind::Fetch => (!bounds.confinement.network).then(|| "it would use the network".to_owned()),
        ToolKind::Execute => Some(LEAVES_SANDBOX.to_owned()),
        _ => Some("kinet cannot tell what this tool does".to_owned()),
    }
}
