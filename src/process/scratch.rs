//! A temporary folder that does not outlive this process.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::tree::{Watchdog, new_mark};
use crate::base::DropOffRuntime;
use crate::{Environment, Error, ErrorKind};

/// A private folder. It is removed when dropped, or soon after this process dies.
pub(crate) struct ScratchFolder {
    path: PathBuf,
    _removal: DropOffRuntime<(TempDir, Watchdog)>,
}

impl ScratchFolder {
    /// Makes one in `TMPDIR`. It blocks.
    pub(crate) fn new(environment: &Environment) -> Result<Self, Error> {
        let named = environment.get_os("TMPDIR").map(Path::new).filter(|path| path.is_absolute() && path.is_dir());
        let parent = named.unwrap_or("/tmp".as_ref());
        let make = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix("kinet-scratch-").permissions(Permissions::from_mode(0o700));
            let folder = builder.tempdir_in(parent.canonicalize()?)?;
            let watchdog = Watchdog::start(&new_mark(), &[folder.path()], &[])?;
            Ok(Self { path: folder.path().to_owned(), _removal: DropOffRuntime(Some((folder, watchdog))) })
        };
        make().map_err(|cause: io::Error| {
            let message =
                format!("no scratch folder can be made in {} ({cause}); set TMPDIR to another", parent.display());
            Error::new(ErrorKind::Storage, message).caused_by(cause)
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}
