//! A working directory, and the repository around it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::base::files::{self, Readers};
use crate::process::is_placeholder;

const MAX_POINTER_BYTES: u64 = 16 << 10;

/// Where a working directory sits. The paths are absolute, with links resolved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Project {
    pub cwd: PathBuf,
    /// The nearest folder with a `.git`, or `cwd` outside a repository.
    pub root: PathBuf,
    pub in_repository: bool,
    /// Where the root was when kinet first stored something about it. All of that stays filed under this path, so
    /// that it follows the folder through a rename.
    pub filed_as: PathBuf,
    /// The file that says so, if the system can tell this folder from a later one in its place.
    card: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Card {
    version: u32,
    filed_as: PathBuf,
}

impl Project {
    pub(crate) fn locate(cwd: &Path, kinet_home: &Path) -> Result<Self, Error> {
        let cwd = existing_folder(cwd, "`.cwd()`")?;
        let repository = cwd.ancestors().find(|folder| is_repository(folder));
        let root = repository.unwrap_or(&cwd).to_owned();
        let card = identity(&root).map(|name| kinet_home.join("projects").join(name).with_extension("json"));
        let read = |card| serde_json::from_slice(&files::read_bytes(card, MAX_POINTER_BYTES).ok()?).ok();
        let filed_as = card.as_deref().and_then(read).map_or_else(|| root.clone(), |card: Card| card.filed_as);
        Ok(Self { in_repository: repository.is_some(), filed_as, card, root, cwd })
    }

    /// This project in a copy of its root. It is filed under the same name, and so has the same trust.
    pub(crate) fn in_copy(&self, root: &Path) -> Self {
        let inside = self.cwd.strip_prefix(&self.root).unwrap_or("".as_ref());
        let cwd = root.components().chain(inside.components()).collect();
        Self { cwd, root: root.to_owned(), card: None, ..self.clone() }
    }

    /// Lets kinet know this project again after a rename. Call it when storing something about it.
    pub(crate) fn remember(&self) -> Result<(), Error> {
        let Some(path) = self.card.as_deref().filter(|card| !card.exists()) else { return Ok(()) };
        path.parent().map_or(Ok(()), files::create_private_dir)?;
        let card = serde_json::to_vec(&Card { version: 1, filed_as: self.filed_as.clone() });
        files::replace(path, &card.map_err(|cause| Error::storage("write", path, &cause.into()))?, Readers::Owner)
    }

    /// Takes over what was filed under a root that is gone, unless kinet knows this project already.
    pub(crate) fn succeed(&mut self, filed_as: &Path) {
        if !self.card.as_deref().is_some_and(Path::exists) {
            self.filed_as = filed_as.to_owned();
        }
    }

    /// Fails if the working directory has gone away since the project was located.
    pub(crate) fn check_present(&self) -> Result<(), Error> {
        let fix = "Put it back, or open the session again and give `.cwd()` its new place.";
        let gone = || Error::invalid(format!("the session's folder {} is gone. {fix}", self.cwd.display()));
        self.cwd.is_dir().then_some(()).ok_or_else(gone)
    }

    /// The path under which something in this project is filed.
    pub(crate) fn filed(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.root) {
            Ok(inside) => self.filed_as.components().chain(inside.components()).collect(),
            Err(_) => path.to_owned(),
        }
    }

    /// The name that the repository has in all its worktrees: that of the main one's folder.
    pub(crate) fn name(&self) -> String {
        let shared = common_folder(&self.root).and_then(|folder| folder.canonicalize().ok());
        // A bare repository has no main worktree, and is named `NAME.git` or hidden in a folder of that name.
        let main = shared.and_then(|folder| match folder.file_name()?.as_encoded_bytes() {
            [b'.', ..] => folder.parent().map(Path::to_owned),
            _ => Some(folder.with_extension("")),
        });
        main.as_ref().unwrap_or(&self.filed_as).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Every folder from the root down to the working directory.
    pub(crate) fn folders(&self) -> Vec<&Path> {
        let mut folders: Vec<_> = self.cwd.ancestors().take_while(|folder| folder.starts_with(&self.root)).collect();
        folders.reverse();
        folders
    }

    /// A path as reports show it: from the root where it lies under it.
    pub(crate) fn label(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }

    /// Whether a path with its links resolved is one that the repository may bring into a prompt.
    pub(crate) fn owns(&self, resolved: &Path) -> bool {
        let inside = resolved.strip_prefix(&self.root);
        inside.is_ok_and(|inside| inside.iter().all(|part| !part.eq_ignore_ascii_case(".git")))
    }
}

pub(super) fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists() && !is_placeholder(&folder.join(".git"))
}

/// Resolves a folder that the user named with `option`.
pub(crate) fn existing_folder(folder: &Path, option: &str) -> Result<PathBuf, Error> {
    let refuse = |problem| Error::invalid(format!("{} {problem}. Give {option} an existing folder.", folder.display()));
    match folder.canonicalize() {
        Ok(resolved) if !resolved.is_dir() => Err(refuse("is a file, not a folder")),
        Ok(resolved) if resolved.to_str().is_none() => Err(refuse("has a name that is not UTF-8")),
        Ok(resolved) => Ok(resolved),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Err(refuse("does not exist").caused_by(cause)),
        Err(cause) => Err(refuse(&format!("cannot be opened: {cause}")).caused_by(cause)),
    }
}

/// The folder in which git keeps what all worktrees of the repository at `root` share.
pub(crate) fn git_folder(root: &Path) -> PathBuf {
    common_folder(root).unwrap_or_else(|| own_git_folder(root))
}

/// The one in which it keeps this worktree's index and `HEAD`.
pub(super) fn own_git_folder(root: &Path) -> PathBuf {
    follow(root, ".git").unwrap_or_else(|| root.join(".git"))
}

/// `None` unless `root` is a linked worktree.
fn common_folder(root: &Path) -> Option<PathBuf> {
    follow(&follow(root, ".git")?, "commondir")
}

fn follow(folder: &Path, pointer: &str) -> Option<PathBuf> {
    let text = files::read_text(&folder.join(pointer), MAX_POINTER_BYTES).ok()?;
    Some(folder.join(text.trim_start_matches("gitdir:").trim()))
}

/// A name that a folder keeps when it is renamed. The time of its birth tells it from a later one with the same inode.
fn identity(folder: &Path) -> Option<String> {
    let metadata = folder.metadata().ok()?;
    let born = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok().filter(|born| !born.is_zero())?;
    Some(format!("{:x}-{:x}", metadata.ino(), born.as_nanos()))
}
