//! Guarding names that a sandbox cannot: those that do not exist, and links.
//!
//! A mount needs something to stand on, so a missing name gets an empty folder, which git does not show. Removing that
//! would lift the guard from any command that still runs, so all who use one share a lock on it, and the last removes it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::base::error::Logged;

/// Private and sticky, which no folder of a user's has a reason to be. The watchdog knows it too.
const MODE: u32 = 0o1700;

/// Keeps its names in place until it is dropped. Making and dropping it both block.
#[derive(Debug, Default)]
pub(crate) struct Placeholders {
    folders: Vec<(PathBuf, File)>,
    /// Each with its target.
    links: Vec<(PathBuf, PathBuf)>,
}

pub(crate) fn is_placeholder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.mode() & 0o1777 == MODE)
}

impl Placeholders {
    /// A folder has to come before what it holds.
    pub(crate) fn hold<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let mut held = Self::default();
        for path in paths {
            match fs::read_link(path) {
                Ok(target) => held.links.push((path.clone(), target)),
                Err(_) => held.folders.extend(share(path).map(|lock| (path.clone(), lock))),
            }
        }
        held
    }

    /// Lets go of the names that the user has allowed to be written.
    pub(crate) fn give_way(&mut self, is_wanted: impl Fn(&Path) -> bool) {
        self.links.retain(|(path, _)| !is_wanted(path));
        self.folders.extract_if(.., |(path, _)| is_wanted(path)).for_each(release);
    }
}

impl Drop for Placeholders {
    fn drop(&mut self) {
        self.folders.drain(..).rev().for_each(release);
        for (path, target) in &self.links {
            restore(path, target).or_log("put back a link that a command replaced");
        }
    }
}

/// Makes or joins the placeholder at `path`. `None` if something real is there, or if none can be made.
fn share(path: &Path) -> Option<File> {
    loop {
        match fs::DirBuilder::new().mode(MODE).create(path) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                tracing::debug!("no placeholder can be made at {}: {cause}", path.display());
                return None;
            }
            _ if !is_placeholder(path) && path.symlink_metadata().is_ok() => return None,
            _ => {}
        }
        let locked =
            File::open(path).and_then(|folder| folder.lock_shared().and(folder.metadata()).map(|it| (folder, it)));
        match locked {
            Ok((folder, found)) if found.nlink() > 0 => return Some(folder),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause).or_log("lock a placeholder"),
            // Its last holder has just removed it.
            _ => {}
        }
    }
}

fn release((path, lock): (PathBuf, File)) {
    if lock.unlock().is_ok() && lock.try_lock().is_ok() {
        // One that has gained contents is an ordinary folder from now on.
        let keep = |_| lock.set_permissions(fs::Permissions::from_mode(0o755));
        fs::remove_dir(path).or_else(keep).and(lock.unlock()).or_log("remove a placeholder");
    }
}

fn restore(link: &Path, target: &Path) -> io::Result<()> {
    if fs::read_link(link).is_ok_and(|now| now == target) {
        return Ok(());
    }
    if link.symlink_metadata().is_ok() {
        let name = link.file_name().unwrap_or_default().display();
        fs::rename(link, link.with_file_name(format!("{name}.refused-{:08x}", uuid::Uuid::new_v4().as_fields().0)))?;
    }
    std::os::unix::fs::symlink(target, link)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_holder_removes_a_placeholder_and_nothing_real_is_touched() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["missing", "filled", "empty", "link"].map(|name| folder.path().join(name));
        let [missing, filled, empty, link] = &paths;
        fs::create_dir(empty).and(std::os::unix::fs::symlink("empty", link)).unwrap();
        let (first, second) = (Placeholders::hold(&paths), Placeholders::hold(&paths));
        fs::write(filled.join("file"), "").and(fs::remove_file(link)).and(fs::write(link, "planted")).unwrap();
        drop(first);
        assert!(is_placeholder(missing));
        drop(second);
        assert_eq!(
            [missing.exists(), is_placeholder(filled), filled.exists(), empty.exists()],
            [false, false, true, true]
        );
        assert_eq!(fs::read_link(link).unwrap(), Path::new("empty"));
    }
}
