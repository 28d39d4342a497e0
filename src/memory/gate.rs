//! The write gate: every change is planned, and made under a lock.

use std::fs::{self, File};

use super::plan::{Folder, Plan};
use super::{Edit, Places, Receipt, items, rule_files, shelf};
use crate::Error;
use crate::base::files;

pub(super) fn plan_edit<'a>(places: &'a Places, edit: &Edit) -> Result<Plan<'a>, Error> {
    match edit {
        Edit::SaveMemory(draft) => shelf::plan_save(places, draft),
        Edit::ForgetMemory(name) => shelf::plan_forget(places, name),
        Edit::RestoreMemory(name) => shelf::plan_restore(places, name),
        Edit::SaveItem(draft) => items::plan_save(places, draft),
        Edit::ConfirmItem(item) => items::plan_confirm(places, &item.slug),
        Edit::ArchiveItem(item) => items::plan_archive(places, &item.slug),
        Edit::RestoreItem(item) => items::plan_restore(places, &item.slug),
        Edit::ChangeRules(draft) => rule_files::plan(places, draft),
    }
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
    let receipt = receipt_of(&plan);
    Ok(Receipt { replaced: (plan.commit)()?, ..receipt })
}

pub(super) fn receipt_of(plan: &Plan<'_>) -> Receipt {
    let (name, changes, warnings) = (plan.name.clone(), plan.changes.clone(), plan.warnings.clone());
    Receipt { message: plan.outcome(), name, changes, warnings, proposal: None, replaced: None }
}
