//! A temporary folder that does not outlive this process.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::tree::{Watchdog, new_mark};
use crate::base::DropOffRuntime;

/// A private folder. It is removed when dropped, or soon after this process dies.
pub(crate) struct ScratchFolder {
    path: PathBuf,
    _removal: DropOffRuntime<(TempDir, Watchdog)>,
}

impl ScratchFolder {
    pub(crate) fn new(parent: &Path) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("kinet-scratch-").permissions(private).tempdir_in(parent)?;
        let watchdog = Watchdog::start(&new_mark(), &[folder.path()])?;
        Ok(Self { path: folder.path().to_owned(), _removal: DropOffRuntime(Some((folder, watchdog))) })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}
