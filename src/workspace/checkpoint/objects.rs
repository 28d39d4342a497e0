//! The bare git repository that holds a project's checkpoints.
//!
//! A checkpoint is a tree. `files/` in it is the folder, byte for byte, and `notes` lists what git has no word for.
//! A session keeps its trees alive by refs under `refs/sessions/ID/`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde::{Deserialize, Serialize};

use super::listing::{self, Entry};
use crate::Error;
use crate::base::error::Logged;
use crate::base::files::{self, Readers};
use crate::workspace::git::{self, Git, failed};

pub(super) const FILES: &str = "files/";
/// A file of attributes under which git takes no file for text.
pub(super) const ALL_BINARY: &str = "all-binary";
const MAX_PACKS: usize = 64;
/// Each checkpoint is one pack, which git syncs, so that a power cut cannot leave an object empty.
const CONFIG: &str = "[core]\nbare = true\ncompression = 1\nprotectNTFS = false\nprotectHFS = false\n\
                      [fastimport]\nunpackLimit = 0\n[repack]\nwriteBitmaps = false\nupdateServerInfo = false\n";

/// The name of a tree or a blob.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
pub(crate) struct ObjectId(pub(super) String);

pub(super) struct Objects {
    pub folder: PathBuf,
    pub git: Git,
}

/// Describes a new tree to `git fast-import`.
pub(super) struct TreeWriter<'a>(&'a mut dyn Write);

impl Objects {
    /// Makes the repository if it has to. Nothing is pruned while the lock is held.
    pub(super) fn enter(&self) -> Result<File, Error> {
        files::create_private_dir(&self.folder)?;
        let lock = File::open(&self.folder).and_then(|lock| lock.lock_shared().map(|()| lock));
        let lock = lock.map_err(|cause| Error::storage("lock", &self.folder, &cause))?;
        if !self.folder.join("HEAD").exists() {
            ["objects", "refs/sessions", "listings"]
                .iter()
                .try_for_each(|it| files::create_private_dir(&self.folder.join(it)))?;
            for (name, text) in [("config", CONFIG), (ALL_BINARY, "* -diff\n"), ("HEAD", "ref: refs/heads/none\n")] {
                files::replace(&self.folder.join(name), text.as_bytes(), Readers::Owner)?;
            }
        }
        Ok(lock)
    }

    pub(super) fn command(&self) -> Command {
        self.git.in_own(&self.folder)
    }

    /// Stores `base` with the changes that `describe` makes.
    pub(super) fn write_tree(
        &self,
        base: Option<&ObjectId>,
        describe: impl FnOnce(&mut TreeWriter) -> io::Result<()>,
    ) -> Result<ObjectId, Error> {
        let said = git::feed(self.command().args(["fast-import", "--quiet", "--done", "--depth=0"]), |input| {
            writeln!(input, "commit refs/draft\nmark :1\ncommitter kinet <> 0 +0000\ndata 0")?;
            base.iter().try_for_each(|base| writeln!(input, "M 040000 {base} \"\""))?;
            describe(&mut TreeWriter(input))?;
            // The tree alone is wanted, so the branch is left empty.
            writeln!(input, "\nls :1 \"\"\nreset refs/draft\n\ndone")
        })?;
        if fs::read_dir(self.folder.join("objects/pack")).is_ok_and(|files| files.count() > 2 * MAX_PACKS) {
            git::run(self.command().args(["repack", "-dq", "--geometric=2", "--window=0"])).or_log("join small packs");
        }
        let tree = String::from_utf8_lossy(&said).split_whitespace().nth(2).map(str::to_owned);
        tree.map(ObjectId).ok_or_else(|| failed("it named no tree"))
    }

    pub(super) fn write_blob(&self, bytes: &[u8]) -> Result<ObjectId, Error> {
        let said = git::feed(self.command().args(["hash-object", "-w", "--stdin"]), |input| input.write_all(bytes))?;
        Ok(ObjectId(String::from_utf8_lossy(said.trim_ascii()).into_owned()))
    }

    pub(super) fn reader(&self) -> Result<Reader, Error> {
        let mut command = self.command();
        command.args(["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(failed)?;
        Ok(Reader { output: child.stdout.take().map(BufReader::new).ok_or_else(|| failed("it has no output"))?, child })
    }

    /// Keeps `tree` for as long as `session` is there.
    pub(super) fn hold(&self, session: &str, tree: &ObjectId) -> Result<(), Error> {
        let folder = self.folder.join("refs/sessions").join(session);
        if folder.join(&tree.0).exists() {
            return Ok(());
        }
        files::create_private_dir(&folder)?;
        files::replace_from(&self.folder, &folder.join(&tree.0), format!("{tree}\n").as_bytes(), Readers::Owner)
    }

    /// Whether any session keeps `tree`, so that it is sure to be whole.
    pub(super) fn is_held(&self, tree: &ObjectId) -> bool {
        let sessions = fs::read_dir(self.folder.join("refs/sessions")).into_iter().flatten().flatten();
        sessions.into_iter().any(|session| session.path().join(&tree.0).exists())
    }

    /// Deletes whatever `session` alone has kept.
    pub(super) fn prune(&self, session: &str) -> Result<(), Error> {
        let sessions = self.folder.join("refs/sessions");
        if !sessions.join(session).exists() {
            return Ok(());
        }
        let _lock = files::lock_folder(&self.folder)?;
        let cannot = |cause| Error::storage("prune", &self.folder, &cause);
        fs::remove_dir_all(sessions.join(session)).map_err(cannot)?;
        if fs::read_dir(&sessions).map_err(cannot)?.next().is_some() {
            git::run(self.command().args(["repack", "-adq", "--window=0"]))?;
            return git::run(self.command().arg("prune")).map(drop);
        }
        // The folder itself stays, since others may be waiting for its lock.
        fs::remove_file(self.folder.join("HEAD")).map_err(cannot)?;
        let remove = |path: PathBuf| if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        fs::read_dir(&self.folder).and_then(|mut all| all.try_for_each(|it| remove(it?.path()))).map_err(cannot)
    }
}

impl TreeWriter<'_> {
    /// Removals have to come first, since a file may take a folder's place.
    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        writeln!(self.0, "D {}", quoted(path))
    }

    pub(super) fn add(&mut self, path: &Path, entry: Entry, bytes: &[u8]) -> io::Result<()> {
        writeln!(self.0, "M {:o} inline {}\ndata {}", entry.git_mode(), quoted(path), bytes.len())?;
        self.0.write_all(bytes).and_then(|()| writeln!(self.0))
    }

    pub(super) fn add_stored(&mut self, path: &Path, entry: Entry, blob: &ObjectId) -> io::Result<()> {
        writeln!(self.0, "M {:o} {blob} {}", entry.git_mode(), quoted(path))
    }

    /// Takes every entry of the new tree.
    pub(super) fn notes<'a>(&mut self, entries: impl Iterator<Item = (&'a OsStr, Entry)>) -> io::Result<()> {
        let mut noted: Vec<_> = entries.filter_map(|(path, entry)| Some((path, entry.note()?))).collect();
        noted.sort_unstable_by_key(|(path, _)| *path);
        let mut bytes = Vec::new();
        listing::encode(noted, &mut bytes);
        writeln!(self.0, "M 100644 inline notes\ndata {}", bytes.len())?;
        self.0.write_all(&bytes).and_then(|()| writeln!(self.0))
    }
}

fn quoted(path: &Path) -> String {
    let mut text = format!("\"{FILES}");
    for byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b' '..=b'~' if !b"\"\\".contains(byte) => text.push(char::from(*byte)),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    text + "\""
}

/// A running `git cat-file`.
pub(super) struct Reader {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Reader {
    pub(super) fn read(&mut self, name: impl std::fmt::Display) -> Result<Vec<u8>, Error> {
        let (mut header, mut bytes) = (String::new(), Vec::new());
        self.child
            .stdin
            .iter_mut()
            .try_for_each(|input| input.write_all(format!("{name}\n").as_bytes()))
            .map_err(failed)?;
        self.output.read_line(&mut header).map_err(failed)?;
        let size = header.split_whitespace().nth(2).and_then(|size| size.parse::<u64>().ok());
        let size = size.ok_or_else(|| failed(format!("{name} is missing from the checkpoints")))?;
        (&mut self.output).take(size + 1).read_to_end(&mut bytes).map_err(failed)?;
        bytes.pop().filter(|_| bytes.len() as u64 == size).map(|_| bytes).ok_or_else(|| failed("it stopped early"))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).or_log("end git");
    }
}
