//! The session's scratch folder, and the long results that are kept in it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::read::MAX_FILE_BYTES;
use crate::Environment;
use crate::process::ScratchFolder;

/// The folder is made when it is first needed.
pub(super) struct Scratch {
    parent: PathBuf,
    folder: OnceLock<ScratchFolder>,
}

impl Scratch {
    pub(super) fn new(environment: &Environment) -> Self {
        let named = environment.get_os("TMPDIR").map(Path::new).filter(|path| path.is_absolute() && path.is_dir());
        Self { parent: named.unwrap_or(Path::new("/tmp")).to_owned(), folder: OnceLock::new() }
    }

    pub(super) fn path(&self) -> io::Result<&Path> {
        if let Some(folder) = self.folder.get() {
            return Ok(folder.path());
        }
        let made = ScratchFolder::new(&self.parent).map_err(|cause| {
            let parent = self.parent.display();
            io::Error::other(format!("no scratch folder can be made in {parent} ({cause}); set TMPDIR to another"))
        })?;
        Ok(self.folder.get_or_init(|| made).path())
    }

    /// Starts a file with `text`. Its name is new, since commands can leave links in the folder.
    pub(super) fn spill(&self, text: &str) -> io::Result<Spill> {
        let (file, path) = tempfile::Builder::new().prefix("output-").tempfile_in(self.path()?)?.keep()?;
        let mut spill = Spill { file, path, bytes: 0, is_whole: true };
        spill.append(text);
        Ok(spill)
    }
}

/// A result that is too long for the model, in a file that `read` and `grep` can take.
pub(super) struct Spill {
    file: File,
    path: PathBuf,
    bytes: u64,
    is_whole: bool,
}

impl Spill {
    pub(super) fn append(&mut self, text: &str) {
        // A NUL would make the file count as binary.
        let text = text.replace('\0', "\u{fffd}");
        self.bytes += text.len() as u64;
        self.is_whole = self.is_whole && self.bytes <= MAX_FILE_BYTES && self.file.write_all(text.as_bytes()).is_ok();
    }
}

/// Tells the model where the rest of a result is.
pub(super) fn directions(spill: &io::Result<Spill>) -> String {
    match spill {
        Ok(Spill { path, is_whole: true, .. }) => format!("read or grep all of it in {}", path.display()),
        Ok(Spill { path, .. }) => format!("read or grep its first part in {}", path.display()),
        Err(cause) => format!("the rest was not kept: {cause}"),
    }
}
