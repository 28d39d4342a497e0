//! The write gate: a change is worked out against the files as they stand, and then made under a lock.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::Receipt;
use crate::Error;
use crate::base::{files, text};
use crate::event::Change;

/// Makes the change, and says where the replaced version went.
type Commit<'a> = Box<dyn FnOnce() -> Result<Option<PathBuf>, Error> + 'a>;

pub(super) struct Plan<'a> {
    pub action: Action,
    /// What is changed, such as `the project memory`.
    pub subject: &'static str,
    pub name: String,
    /// Whether an agent that may edit the project can do it unasked.
    pub is_automatic: bool,
    /// The folder whose lock guards it.
    pub folder: Folder,
    pub changes: Vec<Change>,
    pub warnings: Vec<String>,
    pub commit: Commit<'a>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Folder {
    /// To be committed, so anyone may read it.
    Shared(PathBuf),
    Private(PathBuf),
}

/// A verb as a request, and once it is done.
#[derive(Debug, Clone, Copy)]
pub(super) struct Action(&'static str, &'static str);

impl Action {
    pub(super) const CONFIRM: Self = Self("Confirm", "Confirmed");
    pub(super) const FORGET: Self = Self("Forget", "Forgot");
    pub(super) const ARCHIVE: Self = Self("Archive", "Archived");
    pub(super) const RESTORE: Self = Self("Restore", "Restored");

    pub(super) fn saving(exists: bool) -> Self {
        if exists { Self("Update", "Updated") } else { Self("Save", "Saved") }
    }
}

impl Plan<'_> {
    pub(super) fn title(&self) -> String {
        format!("{} {} {}", self.action.0, self.subject, self.name)
    }

    pub(super) fn receipt(&self) -> Receipt {
        let outcome = if self.changes.is_empty() { "Nothing to change in" } else { self.action.1 };
        let message = format!("{outcome} {} {}.", self.subject, self.name);
        let (name, changes, warnings) = (self.name.clone(), self.changes.clone(), self.warnings.clone());
        Receipt { message, name, changes, warnings, proposal: None, replaced: None }
    }
}

/// The change between two states of a file, if they differ. `None` stands for a file that does not exist.
pub(super) fn difference(path: &Path, before: Option<&[u8]>, after: Option<&[u8]>) -> Option<Change> {
    let shown = |bytes: &[u8]| text::decode(bytes).unwrap_or_else(|| format!("[{} bytes, not text]\n", bytes.len()));
    (before != after).then(|| Change::between(path, before.map(shown).as_deref(), after.map(shown).as_deref()))
}

/// Plans under the lock, so that no other writer's change is lost. The lock is on the folder itself: it leaves no
/// file, and it holds between users who have different homes.
pub(super) fn commit<'a>(folder: &Folder, plan: impl FnOnce() -> Result<Plan<'a>, Error>) -> Result<Receipt, Error> {
    let path = match folder {
        Folder::Shared(path) => {
            fs::create_dir_all(path).map(|()| path).map_err(|cause| Error::storage("create", path, &cause))?
        }
        Folder::Private(path) => files::create_private_dir(path).map(|()| path)?,
    };
    let lock = File::open(path).and_then(|lock| lock.lock().map(|()| lock));
    let _lock = lock.map_err(|cause| Error::storage("lock", path, &cause))?;
    let plan = plan()?;
    let receipt = plan.receipt();
    Ok(Receipt { replaced: (plan.commit)()?, ..receipt })
}
