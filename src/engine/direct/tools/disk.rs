//! Opening the very file that was judged.
//!
//! A command may be running while a file tool works, and could put a link in place of a folder once the path has been
//! approved. So each path here has had its links resolved, and one that turns up after all is an error.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, mkdirat, openat, unlinkat};
use rustix::io::Errno;

use super::scratch::MAX_FILE_BYTES;
use crate::base::error::Logged;
use crate::base::files::{self, ReadError};

/// A FIFO would otherwise block.
const EXACTLY: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);
/// Passing through a folder needs no right to list it.
#[cfg(target_os = "linux")]
const TO_PASS: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const TO_PASS: OFlags = OFlags::RDONLY;

pub(super) fn open(resolved: &Path) -> io::Result<File> {
    let (folder, name) = enter(resolved, false)?;
    Ok(openat(folder, name, EXACTLY | OFlags::RDONLY, Mode::empty())?.into())
}

pub(super) fn read(resolved: &Path) -> Result<Vec<u8>, ReadError> {
    let file = open(resolved).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ReadError::Absent,
        _ => cause.into(),
    })?;
    files::read_open(file, MAX_FILE_BYTES)
}

/// Writes in place, which keeps a file's owner, mode, attributes and hard links. A new file gets its missing folders.
pub(super) fn write(resolved: &Path, bytes: &[u8]) -> io::Result<()> {
    let (folder, name) = enter(resolved, true)?;
    let open = |more| openat(&folder, name, EXACTLY | OFlags::WRONLY | more, Mode::from_raw_mode(0o666));
    match open(OFlags::empty()) {
        Err(Errno::NOENT) => overwrite(&open(OFlags::CREATE | OFlags::EXCL)?.into(), bytes).inspect_err(|_| {
            unlinkat(&folder, name, AtFlags::empty()).or_log("remove a file that could not be written");
        }),
        existing => overwrite(&existing?.into(), bytes),
    }
}

/// The part that needs more room goes first, so that a full disk leaves the old text whole.
fn overwrite(file: &File, bytes: &[u8]) -> io::Result<()> {
    let old_length = file.metadata()?.len();
    let (over, beyond) = bytes.split_at(bytes.len().min(old_length.try_into().unwrap_or(usize::MAX)));
    if let Err(cause) = file.write_all_at(beyond, old_length) {
        return file.set_len(old_length).and(Err(cause));
    }
    file.write_all_at(over, 0)?;
    file.set_len(bytes.len() as u64)
}

/// Opens the folder that holds a file, one name at a time.
fn enter(resolved: &Path, makes_folders: bool) -> io::Result<(OwnedFd, &OsStr)> {
    let (above, name) = resolved.parent().zip(resolved.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
    let flags = EXACTLY | OFlags::DIRECTORY | TO_PASS;
    let mut folder = openat(CWD, "/", flags, Mode::empty())?;
    for step in above.iter().skip(1) {
        let open = || openat(&folder, step, flags, Mode::empty());
        folder = match open() {
            Err(Errno::NOENT) if makes_folders => match mkdirat(&folder, step, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => open()?,
                Err(cause) => return Err(cause.into()),
            },
            opened => opened?,
        };
    }
    Ok((folder, name))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_that_appears_after_the_check_is_not_followed() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        write(&root.join("outside/deep/file"), b"kept").unwrap();
        symlink("outside", root.join("folder")).and(symlink("outside/deep/file", root.join("file"))).unwrap();
        for path in ["folder/deep/file", "folder/new", "file"].map(|path| root.join(path)) {
            assert!(read(&path).is_err() && write(&path, b"lost").is_err(), "{path:?}");
        }
        assert_eq!(read(&root.join("outside/deep/file")).unwrap(), b"kept");
    }
}
