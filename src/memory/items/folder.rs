//! An item's folder, which changes as a whole or not at all. No link in it is ever followed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::Error;
use crate::base::error::Logged;
use crate::base::files::{self, DRAFT_PREFIX};
use crate::memory::Places;
use crate::memory::places::{Versions, names_in};

/// Where an item waits while it is replaced, on a file system that cannot swap two folders.
const ASIDE_PREFIX: &str = ".kinet-aside-";

/// The new bytes of files, by their paths from the item's folder. `None` removes one.
pub(super) type Writes = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// The regular files under `folder` that are not hidden, as paths from it, in order.
pub(super) fn files(folder: &Path) -> Vec<String> {
    if !folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Some(name) = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.')) else { continue };
        match entry.file_type() {
            Ok(kind) if kind.is_file() => found.push(name),
            _ => found.extend(files(&entry.path()).iter().map(|inner| format!("{name}/{inner}"))),
        }
    }
    found.sort();
    found
}

/// Makes the item `slug` a copy of `base`, if that exists, with `writes` applied. Gives where the old item is kept.
pub(super) fn replace(places: &Places, slug: &str, base: &Path, writes: &Writes) -> Result<Option<PathBuf>, Error> {
    let (store, target) = (&places.knowledge, places.knowledge.join(slug));
    recover(store);
    let failed = |cause| Error::storage("write", &target, &cause);
    let scratch = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempdir_in(store).map_err(failed)?;
    let draft = scratch.path().join(slug);
    if base.is_dir() { copy(base, &draft) } else { fs::create_dir(&draft) }.map_err(failed)?;
    for (relative, bytes) in writes {
        write(&draft.join(relative), bytes.as_deref()).map_err(failed)?;
    }
    if !target.exists() {
        return fs::rename(&draft, &target).map(|()| None).map_err(failed);
    }
    let kept = Versions::of(places, store, slug).keep_folder(|copy_path| copy(&target, copy_path))?;
    match renameat_with(CWD, &draft, CWD, &target, RenameFlags::EXCHANGE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            let aside = store.join(format!("{ASIDE_PREFIX}{slug}"));
            let swapped = fs::rename(&target, aside).and_then(|()| fs::rename(&draft, &target));
            recover(store);
            swapped
        }
        swapped => swapped.map_err(io::Error::from),
    }
    .map_err(failed)?;
    Ok(Some(kept))
}

/// Clears what a killed writer left. Call it only under the store's lock.
fn recover(store: &Path) {
    for name in names_in(store) {
        let Some(slug) = name.strip_prefix(ASIDE_PREFIX) else { continue };
        let (aside, item) = (store.join(&name), store.join(slug));
        if item.exists() { fs::remove_dir_all(aside) } else { fs::rename(aside, item) }
            .or_log("recover a knowledge item");
    }
    files::sweep_drafts(store);
}

fn write(path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
    // Removed first, so that nothing is written through a link.
    fs::remove_file(path).or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })?;
    let Some(bytes) = bytes else { return Ok(()) };
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, bytes)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        match entry.file_type()? {
            kind if kind.is_dir() => copy(&source, &target)?,
            kind if kind.is_symlink() => std::os::unix::fs::symlink(fs::read_link(source)?, target)?,
            kind if kind.is_file() => drop(fs::copy(source, target)?),
            _ => {}
        }
    }
    Ok(())
}
