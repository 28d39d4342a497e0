//! The sizes that the tools keep to, and the session's scratch folder, which holds the results that are longer.

use std::io;
use std::path::{Path, PathBuf};

use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::sync::OnceCell;

use crate::Environment;
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::process::ScratchFolder;

/// The most that the model gets of one result. Each tool says how to get the rest.
pub(super) const MAX_RESULT_CHARS: usize = 40_000;
pub(super) const MAX_FILE_BYTES: u64 = 32 << 20;

/// The folder is made when it is first needed.
pub(super) struct Scratch {
    environment: Environment,
    folder: OnceCell<ScratchFolder>,
}

impl Scratch {
    pub(super) fn new(environment: &Environment) -> Self {
        Self { environment: environment.clone(), folder: OnceCell::new() }
    }

    pub(super) async fn path(&self) -> io::Result<&Path> {
        let make = || {
            let environment = self.environment.clone();
            off_runtime(move || ScratchFolder::new(&environment).map_err(io::Error::other))
        };
        Ok(self.folder.get_or_try_init(make).await?.path())
    }

    /// Starts a file with `text`. Its name is new, since commands can leave links in the folder.
    pub(super) async fn spill(&self, text: &str) -> io::Result<Spill> {
        let path = self.path().await?.join(format!("output-{:08x}", uuid::Uuid::new_v4().as_fields().0));
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path).await?;
        let mut spill = Spill { file, path, bytes: 0, is_whole: true };
        spill.append(text).await;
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
    pub(super) async fn append(&mut self, text: &str) {
        // A NUL would make the file count as binary.
        let text = text.replace('\0', "\u{fffd}");
        self.bytes += text.len() as u64;
        let write = async { self.file.write_all(text.as_bytes()).await.and(self.file.flush().await) };
        self.is_whole =
            self.is_whole && self.bytes <= MAX_FILE_BYTES && write.await.or_log("keep a long result").is_some();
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
