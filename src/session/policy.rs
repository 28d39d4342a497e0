//! Who decides an approval.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::base::text::fingerprint;
use crate::event::{Access, Answer, ApprovalRequested, Decision};
use crate::request::{Approve, command_pattern};
use crate::workspace::is_inside;

/// The policy's answer, or `None` when the caller is to give one.
pub(super) fn decide(
    access: Access,
    approve: Approve,
    patterns: &[String],
    allowed: &BTreeSet<String>,
    request: &ApprovalRequested,
) -> Option<Answer> {
    let deny = |why: &str| Some(Answer::from(Decision::Deny).with_message(why));
    if !request.questions.is_empty() {
        return deny("Nobody is here to answer. Decide for yourself, and say what you assumed.")
            .filter(|_| approve != Approve::Ask);
    }
    let matches = |command: &String| patterns.iter().any(|pattern| command_pattern::allows(pattern, command));
    match (access, approve) {
        (Access::ReadOnly, _) => deny("This session is read-only. Do not try another way; say what you would change."),
        (Access::Full, _) | (_, Approve::Allow) => Some(Decision::Allow.into()),
        _ if allowed.contains(&grant_key(request)) || request.command.as_ref().is_some_and(matches) => {
            Some(Decision::Allow.into())
        }
        (_, Approve::Ask) => None,
        _ => deny("This needs approval, and nobody is here to give it. Do not try another way; say what you need."),
    }
}

/// A denial, if there are `approvable` folders and the request would change a file outside them.
pub(super) fn out_of_bounds(approvable: &[PathBuf], request: &ApprovalRequested) -> Option<Answer> {
    let mut paths = request.changes.iter().flat_map(|change| change.from.iter().chain([&change.path]));
    let why = "That file is outside the folders that may be changed here. Do not try another way; say what you need.";
    (!approvable.is_empty() && !paths.all(|path| is_inside(path, approvable)))
        .then(|| Answer::from(Decision::Deny).with_message(why))
}

/// What makes two requests the same for "allow for this session": the very same command with the same grants, or
/// else the same files, or else the same title.
/// It is a hash, since it is stored and a command may hold a key.
pub(super) fn grant_key(request: &ApprovalRequested) -> String {
    let paths: BTreeSet<_> =
        request.changes.iter().flat_map(|change| change.from.iter().chain([&change.path])).collect();
    fingerprint(match &request.command {
        Some(command) if request.grants.is_empty() => format!("command {command}"),
        Some(command) => format!("grants {:?} to {command}", request.grants),
        None if !paths.is_empty() => format!("files {paths:?}"),
        None => format!("{} {}", serde_json::json!(request.kind), request.title),
    })
}
