//! What each access level lets a tool call do.
//!
//! The CLI's allow rules act before it asks kinet, so where they must not decide, a hook screens the call first. Both
//! functions look at the disk.

use serde::Deserialize;

use super::calls::{EDIT_TOOLS, QUESTION_TOOL, is_bookkeeping};
use super::send::Ruling;
use super::wire::Permission;
use crate::engine::Setup;
use crate::event::{Access, ToolKind, ToolStarted};
use crate::workspace::LEAVES_SANDBOX;

/// What kinet says of a call that the CLI asks about.
pub(super) enum Verdict {
    Allow,
    /// With kinet's own reason, if it has one.
    Ask(Option<String>),
    Deny(String),
}

/// The arguments with which a call leaves its bounds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Escape {
    dangerously_disable_sandbox: serde_json::Value,
    /// Asks for a git worktree or a remote machine.
    isolation: Option<String>,
}

/// The pattern of the tools to screen. Edits are screened at every level, since that is the last moment to work out a
/// sub-agent's diff.
pub(super) fn screened_tools(access: Access) -> String {
    match access {
        Access::ReadOnly => "*".to_owned(),
        Access::Workspace => [&EDIT_TOOLS[..], &["Bash", "Read", "Grep", "Glob"]].concat().join("|"),
        Access::Full => EDIT_TOOLS.join("|"),
    }
}

/// Whether a command asks to run outside the sandbox. The CLI takes a string for that flag too.
pub(super) fn leaves_sandbox(call: &ToolStarted) -> bool {
    let flag = Escape::deserialize(&call.input).map(|escape| escape.dangerously_disable_sandbox);
    call.name != "Bash" || !flag.is_ok_and(|flag| flag.is_null() || flag == false)
}

/// What kinet says of a call before the CLI's own rules do, and why. `no_sandbox` is why commands have none.
pub(super) fn screen(setup: &Setup, no_sandbox: Option<&str>, call: &ToolStarted) -> Option<(Ruling, String)> {
    let objection = objection(setup, no_sandbox, call)?;
    match setup.access {
        Access::ReadOnly => Some((Ruling::Deny, format!("This session is read-only, and {objection}"))),
        _ => Some((Ruling::Ask, objection)),
    }
}

/// `has_exclusions` says that the user's settings take some commands out of the sandbox.
pub(super) fn judge(
    setup: &Setup,
    no_sandbox: Option<&str>,
    has_exclusions: bool,
    call: &ToolStarted,
    request: &Permission,
) -> Verdict {
    let is_rule = request.decision_reason_type.as_deref() == Some("rule");
    match (screen(setup, no_sandbox, call), call.kind) {
        _ if call.name == QUESTION_TOOL => Verdict::Ask(None),
        _ if setup.access == Access::Full => Verdict::Allow,
        (Some((Ruling::Deny, reason)), _) => Verdict::Deny(reason),
        (Some((Ruling::Ask, reason)), _) => Verdict::Ask(Some(reason)),
        // kinet's own rule for commands asks only about one that the sandbox does not take.
        (None, ToolKind::Execute) if is_rule || has_exclusions => Verdict::Ask(None),
        // The CLI also asks about a command that it cannot parse, and still runs that in the sandbox.
        (None, ToolKind::Execute | ToolKind::Fetch) => Verdict::Allow,
        (None, _) if is_rule || !changes_nothing(call) => Verdict::Ask(None),
        (None, _) => Verdict::Allow,
    }
}

fn objection(setup: &Setup, no_sandbox: Option<&str>, call: &ToolStarted) -> Option<String> {
    let bounds = &setup.bounds;
    match (setup.access, call.kind) {
        (Access::Full, _) => None,
        (_, ToolKind::Execute) => no_sandbox.or(leaves_sandbox(call).then_some(LEAVES_SANDBOX)).map(str::to_owned),
        (_, ToolKind::Fetch) => (!setup.network).then(|| "the call would use the network".to_owned()),
        (_, ToolKind::Read) => call.paths.iter().find_map(|path| bounds.objection_to_reading(path)),
        (_, ToolKind::Search) => bounds.objection_to_searching(call.paths.first().unwrap_or(&setup.cwd)),
        (Access::ReadOnly, _) => (!changes_nothing(call)).then(|| "this call could change something.".to_owned()),
        (_, ToolKind::Edit) => call.paths.iter().find_map(|path| bounds.objection_to_writing(path)),
        _ => None,
    }
}

fn changes_nothing(call: &ToolStarted) -> bool {
    match (call.kind, call.name.as_str()) {
        (ToolKind::Read | ToolKind::Search, _) | (_, QUESTION_TOOL | "Skill" | "ToolSearch") => true,
        (ToolKind::Agent, _) => Escape::deserialize(&call.input).is_ok_and(|input| input.isolation.is_none()),
        (_, name) => is_bookkeeping(name),
    }
}
