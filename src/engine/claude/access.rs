//! What each access level lets a tool call do.
//!
//! The CLI's allow rules act before it asks kinet, so where they must not decide, a hook screens the call first.

use std::path::Path;

use serde::Deserialize;

use super::calls::{EDIT_TOOLS, QUESTION_TOOL, is_bookkeeping};
use super::read_only_commands::only_reads;
use super::send::Ruling;
use super::wire::Permission;
use crate::engine::Setup;
use crate::event::{Access, ToolKind, ToolStarted};
use crate::workspace;

const READ_ONLY: &str = "This session is read-only. It allows reading files, and plain reading commands such as cat, \
                         ls, grep, find and git log, without variables, redirections or a pattern that starts with `*`.";
const OUTSIDE: &str = "The file is outside the workspace";

/// What kinet says of a call that the CLI asks about.
pub(super) enum Verdict {
    Allow,
    Ask,
    Deny(&'static str),
}

/// The pattern of the tools to screen. Edits are screened at every level, since that is the last moment to work out a
/// sub-agent's diff.
pub(super) fn screened_tools(access: Access) -> String {
    if access == Access::ReadOnly { "*".to_owned() } else { EDIT_TOOLS.join("|") }
}

/// What kinet says of a call before the CLI's own rules do, and why. It looks at the disk.
pub(super) fn screen(setup: &Setup, call: &ToolStarted) -> Option<(Ruling, &'static str)> {
    match setup.access {
        Access::ReadOnly if !changes_nothing(call) => Some((Ruling::Deny, READ_ONLY)),
        Access::Workspace if !call.paths.iter().all(|path| is_inside(setup, path)) => Some((Ruling::Ask, OUTSIDE)),
        _ => None,
    }
}

pub(super) fn judge(access: Access, call: &ToolStarted, request: &Permission) -> Verdict {
    let is_users_rule = request.decision_reason_type.as_deref() == Some("rule");
    let is_command = call.kind == ToolKind::Execute;
    match access {
        _ if call.name == QUESTION_TOOL => Verdict::Ask,
        Access::Full => Verdict::Allow,
        Access::ReadOnly if !changes_nothing(call) => Verdict::Deny(READ_ONLY),
        // At this level the rule that asks about every command is kinet's own.
        Access::ReadOnly if is_command => Verdict::Allow,
        _ if is_users_rule || !changes_nothing(call) => Verdict::Ask,
        // The CLI objects to a reading command for more than where it reads.
        _ if is_command && request.blocked_path.is_none() => Verdict::Ask,
        _ => Verdict::Allow,
    }
}

fn changes_nothing(call: &ToolStarted) -> bool {
    #[derive(Deserialize)]
    struct AgentInput {
        /// Asks for a git worktree or a remote machine.
        isolation: Option<String>,
    }

    match (call.kind, call.name.as_str()) {
        (ToolKind::Read | ToolKind::Search, _) => true,
        (ToolKind::Agent, _) => AgentInput::deserialize(&call.input).is_ok_and(|input| input.isolation.is_none()),
        (_, "Bash") => call.command.as_deref().is_some_and(only_reads),
        (_, QUESTION_TOOL | "Skill" | "ToolSearch") => true,
        (_, name) => is_bookkeeping(name),
    }
}

fn is_inside(setup: &Setup, path: &Path) -> bool {
    workspace::is_inside(path, setup.workspace.iter().chain([&setup.cwd]))
}
