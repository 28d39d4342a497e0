//! Reading files that someone else made, and writing ours so that a crash leaves them whole.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use super::error::{Error, Logged};
use super::text::{self, Decoded};

/// The start of the name of a file or folder that is being written.
pub(crate) const DRAFT_PREFIX: &str = ".kinet-draft-";

/// Why a file gave no text. Each message reads on from the file's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("does not exist")]
    Absent,
    #[error("is a link that leads nowhere")]
    DanglingLink,
    #[error("is not a regular file")]
    NotAFile,
    #[error("is larger than the limit of {0} bytes")]
    TooLarge(u64),
    #[error("is not text")]
    Binary,
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
}

/// Reads a regular file of at most `max_bytes`. It never blocks on a FIFO or a device.
pub(crate) fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>, ReadError> {
    let nonblocking = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let file = File::options().read(true).custom_flags(nonblocking).open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound if path.is_symlink() => ReadError::DanglingLink,
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ReadError::Absent,
        _ => ReadError::Io(error),
    })?;
    read_open(file, max_bytes)
}

/// [`read_bytes`], for a file that is open.
pub(crate) fn read_open(file: File, max_bytes: u64) -> Result<Vec<u8>, ReadError> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(ReadError::NotAFile);
    }
    if metadata.len() > max_bytes {
        return Err(ReadError::TooLarge(max_bytes));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// [`read_bytes`], decoded by [`text::decode`].
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Result<String, ReadError> {
    text::decode(&read_bytes(path, max_bytes)?).ok_or(ReadError::Binary)
}

/// Decodes the file at `path` in order to change it. It refuses bytes that writing the text back would lose.
pub(crate) fn decode_to_edit(path: &Path, bytes: &[u8]) -> Result<Decoded, Error> {
    Decoded::new(bytes).filter(|decoded| !decoded.is_lossy).ok_or_else(|| {
        Error::invalid(format!("{} is not valid text, so it was left as it is. Save it as UTF-8.", path.display()))
    })
}

/// Who may read a file that [`replace`] creates. A file that exists keeps its mode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readers {
    Owner,
    /// Whoever the umask allows.
    Anyone,
}

/// Replaces a file by write-then-rename, so a reader or a crash sees the old bytes or the new.
pub(crate) fn replace(path: &Path, bytes: &[u8], readers: Readers) -> Result<(), Error> {
    replace_from(path.parent().unwrap_or(Path::new(".")), path, bytes, readers)
}

/// [`replace`], with the draft made in `folder`, which must be on the same file system.
pub(crate) fn replace_from(folder: &Path, path: &Path, bytes: &[u8], readers: Readers) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        let mode = fs::Permissions::from_mode(if readers == Readers::Owner { 0o600 } else { 0o666 });
        let mut draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).permissions(mode).tempfile_in(folder)?;
        if let Ok(existing) = fs::metadata(path) {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.as_file_mut().write_all(bytes)?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|cause| Error::storage("write", path, &cause))
}

/// Removes the drafts that a killed writer left in `folder`. Call it only under a lock that every writer takes.
pub(crate) fn sweep_drafts(folder: &Path) {
    let is_draft = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes());
    for draft in fs::read_dir(folder).into_iter().flatten().flatten().filter(is_draft) {
        fs::remove_file(draft.path()).or_else(|_| fs::remove_dir_all(draft.path())).or_log("remove an old draft");
    }
}

/// Waits for the lock on a folder. It leaves no file, and it holds between users who have different homes.
pub(crate) fn lock_folder(path: &Path) -> Result<File, Error> {
    let locked = File::open(path).and_then(|folder| folder.lock().map(|()| folder));
    locked.map_err(|cause| Error::storage("lock", path, &cause))
}

/// Creates a folder, and any missing parents, for the owner alone.
pub(crate) fn create_private_dir(path: &Path) -> Result<(), Error> {
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|cause| Error::storage("create", path, &cause))
}

/// `path` with each `..` applied by name alone, so it need not exist and no link is followed.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}
