//! What a session has changed, read from its checkpoints. It need not be open. Everything here blocks.

use std::path::PathBuf;

use crate::Error;
use crate::event::Change;
use crate::store::{Marks, SessionRecord, Worktree};
use crate::workspace::{Checkpoint, Checkpoints, ObjectId, Shift};

/// The patch of one turn, or else of all that still count. In a worktree that is whatever has changed there.
pub(crate) fn patch(
    checkpoints: &mut Checkpoints,
    record: &SessionRecord,
    marks: &Marks,
    turn: Option<u32>,
) -> Result<String, Error> {
    let marks = marks.read()?;
    let shifts = match (turn, &record.worktree) {
        (Some(turn), _) => {
            let lacking = || Error::invalid(format!("the session has no turn {turn} that has ended with a checkpoint"));
            vec![marks.get(&turn).and_then(|mark| mark.shift()).ok_or_else(lacking)?]
        }
        (None, Some(worktree)) => vec![since(checkpoints, &worktree.base)?],
        (None, None) if marks.values().all(|mark| mark.before.is_none()) => {
            return Err(Error::invalid("no turn of the session has a checkpoint, so its changes are not known"));
        }
        (None, None) => marks
            .iter()
            .filter(|(turn, _)| !record.timeline.is_undone(**turn))
            .filter_map(|(_, mark)| mark.shift())
            .collect(),
    };
    checkpoints.patch(&shifts)
}

/// The changes in a worktree that its checkout lacks. A file that is too large to keep is never applied.
pub(crate) fn unapplied(checkpoints: &mut Checkpoints, worktree: &Worktree) -> Result<Vec<Change>, Error> {
    let recent = since(checkpoints, &worktree.applied)?;
    let all = Shift { from: Checkpoint::from([(PathBuf::new(), worktree.base.clone())]), to: recent.to.clone() };
    let (recent, all) = (checkpoints.changes(&recent)?, checkpoints.changes(&all)?);
    Ok(recent
        .into_iter()
        .filter(|change| !change.unkept)
        .chain(all.into_iter().filter(|change| change.unkept))
        .collect())
}

/// The way from `tree` to the working folder as it now is.
pub(super) fn since(checkpoints: &mut Checkpoints, tree: &ObjectId) -> Result<Shift, Error> {
    let [from, to] =
        [tree.clone(), checkpoints.take("".as_ref())?].map(|tree| Checkpoint::from([(PathBuf::new(), tree)]));
    Ok(Shift { from, to })
}
