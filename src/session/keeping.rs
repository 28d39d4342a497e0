//! A session's checkpoints, around each turn.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::grammar::cap_change;
use crate::Error;
use crate::base::redact::Redactor;
use crate::base::{lock, off_runtime};
use crate::event::{Access, Change, Notice};
use crate::request::SessionSpec;
use crate::workspace::{Checkpoint, Checkpoints, Shift};

/// Clones share everything.
#[derive(Clone)]
pub(crate) struct Keeping(Arc<Mutex<Kept>>);

struct Kept {
    checkpoints: Result<Checkpoints, Error>,
    /// What a checkpoint covers, the project's root first. `None` if none are taken.
    folders: Option<Vec<PathBuf>>,
    notices: Vec<Notice>,
}

impl Keeping {
    /// That of an ephemeral session.
    pub(crate) fn none() -> Self {
        let checkpoints = Err(Error::invalid("with `.ephemeral()` no checkpoint is kept. Use a stored session."));
        Self(Arc::new(Kept { checkpoints, folders: None, notices: Vec::new() }.into()))
    }

    pub(crate) fn new(checkpoints: Result<Checkpoints, Error>, spec: &SessionSpec, access: Access) -> Self {
        // Whatever changes in a folder that all programs share is hardly the agent's doing.
        let is_own = |folder: &&PathBuf| {
            !folder.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::mode(&it) & 0o1002 == 0o1002)
        };
        let added = spec.add_dirs.iter().flatten().filter(is_own).cloned();
        let folders = [PathBuf::new()].into_iter().chain(added).filter(|_| access != Access::ReadOnly).collect();
        let folders = (spec.checkpoints != Some(false)).then_some(folders);
        Self(Arc::new(Kept { checkpoints, folders, notices: Vec::new() }.into()))
    }

    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Checkpoints) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let kept = self.0.clone();
        off_runtime(move || work(lock(&kept).checkpoints()?)).await
    }

    /// Takes a checkpoint. A folder for which that fails is given up, with a notice. It blocks.
    pub(super) fn take(&self) -> Option<Checkpoint> {
        let mut kept = lock(&self.0);
        let mut checkpoint = Checkpoint::new();
        for folder in kept.folders.clone()? {
            match kept.checkpoints().and_then(|it| it.take(&folder)) {
                Ok(tree) => drop(checkpoint.insert(folder, tree)),
                Err(error) if folder.as_os_str().is_empty() => {
                    kept.folders = None;
                    kept.notices.push(no_checkpoint("Turns cannot be undone", &error));
                    return None;
                }
                Err(error) => {
                    kept.folders.iter_mut().for_each(|folders| folders.retain(|kept| *kept != folder));
                    kept.notices
                        .push(no_checkpoint(&format!("Changes in {} cannot be undone", folder.display()), &error));
                }
            }
        }
        Some(checkpoint)
    }

    /// Takes a checkpoint of the folders in `before`, and gives it with what has changed since. It blocks.
    pub(super) fn compare(&self, before: &Checkpoint, redactor: &Redactor) -> Option<(Checkpoint, Vec<Change>)> {
        let mut kept = lock(&self.0);
        match kept.compare(before) {
            Ok((after, changes)) => Some((after, for_event(changes, redactor))),
            Err(error) => {
                kept.notices.push(no_checkpoint("This turn cannot be undone", &error));
                None
            }
        }
    }

    /// It blocks while a checkpoint is being taken.
    pub(super) fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut lock(&self.0).notices)
    }
}

impl Kept {
    fn checkpoints(&mut self) -> Result<&mut Checkpoints, Error> {
        self.checkpoints.as_mut().map_err(|error| error.clone())
    }

    fn compare(&mut self, before: &Checkpoint) -> Result<(Checkpoint, Vec<Change>), Error> {
        if before.is_empty() {
            return Ok(Default::default());
        }
        let checkpoints = self.checkpoints()?;
        let after = before.keys().map(|folder| Ok((folder.clone(), checkpoints.take(folder)?)));
        let shift = Shift { from: before.clone(), to: after.collect::<Result<_, Error>>()? };
        checkpoints.changes(&shift).map(|changes| (shift.to, changes))
    }
}

pub(super) fn for_event(mut changes: Vec<Change>, redactor: &Redactor) -> Vec<Change> {
    changes.iter_mut().for_each(|change| cap_change(change, redactor));
    changes
}

fn no_checkpoint(effect: &str, error: &Error) -> Notice {
    Notice::warning("no_checkpoint", format!("{effect}, since no checkpoint can be taken: {error}"))
}
