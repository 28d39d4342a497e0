//! Giving a session its worktree, and freeing what it has outside its folder. Everything here blocks.

use std::path::Path;

use super::wiring::Wiring;
use crate::base::error::Logged;
use crate::guidance::discover::holds_rules;
use crate::session::unapplied;
use crate::store::{SessionRecord, Worktree};
use crate::workspace::{Project, worktree};
use crate::{Error, ErrorKind};

/// Gives a new session a worktree: a copy of the one that its record names, which is its parent's, or of the checkout.
pub(super) fn provide(wiring: &Wiring, record: &mut SessionRecord) -> Result<(), Error> {
    let (source, parents) = (record.working_root().to_owned(), record.worktree.take());
    let name = record.root.file_name().unwrap_or("root".as_ref());
    let place = wiring.user.home.join("worktrees").join(&record.id).join(name);
    let make = || {
        let root = worktree::create(&source, &place, (&wiring.user.environment, &wiring.protected), holds_rules)?;
        let mut checkpoints = wiring.checkpoints(record)?;
        Ok(match parents {
            Some(parents) => checkpoints
                .share(&parents.base)
                .and(checkpoints.share(&parents.applied))
                .map(|()| Worktree { root, ..parents })?,
            None => checkpoints.take(&root).map(|base| Worktree { root, applied: base.clone(), base })?,
        })
    };
    record.worktree = Some(make().inspect_err(|_: &Error| _ = worktree::remove(&place).or_log("remove a worktree"))?);
    record.engines.values_mut().for_each(|engine| engine.has_moved = true);
    Ok(())
}

/// The project as the agent sees it.
pub(super) fn project_of(record: &SessionRecord, checkout: &Project) -> Result<Project, Error> {
    let Some(Worktree { root, .. }) = &record.worktree else { return Ok(checkout.clone()) };
    if !root.is_dir() {
        return Err(Error::invalid(format!("the session's worktree {} is gone. Start a new session.", root.display())));
    }
    let project = checkout.in_copy(root);
    // An ignored folder was not copied.
    std::fs::create_dir_all(&project.cwd).map_err(|cause| Error::storage("create", &project.cwd, &cause))?;
    Ok(project)
}

/// Deletes a session's worktree and its checkpoints. Unless it `discards` them, changes that were never applied stop it.
pub(super) fn release(wiring: &Wiring, record: &SessionRecord, discards: bool) -> Result<(), Error> {
    if let Some(own) = record.worktree.as_ref().filter(|own| own.root.exists() && !discards) {
        let changes = unapplied(&mut wiring.checkpoints(record)?, own)?;
        let name = |path: &Path| path.strip_prefix(&own.root).unwrap_or(path).display().to_string();
        let names: Vec<_> = changes.iter().take(5).map(|change| name(&change.path)).collect();
        if !names.is_empty() {
            let (id, names) = (&record.id, names.join(", "));
            let fix = format!(
                "Keep it with `kinet apply --session {id}`, or discard it with `kinet sessions remove --force {id}`."
            );
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("the session's worktree has work that is not applied, in {names}. {fix}"),
            ));
        }
    }
    record.worktree.iter().try_for_each(|own| worktree::remove(&own.root))?;
    wiring.checkpoints(record).and_then(|checkpoints| checkpoints.prune()).or_log("prune a session's checkpoints");
    Ok(())
}
