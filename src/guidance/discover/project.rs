use std::path::{Path, PathBuf};

use crate::Error;

/// Where a working directory sits. Both paths are absolute, with links resolved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Project {
    pub cwd: PathBuf,
    /// The nearest folder with a `.git`, or `cwd` outside a repository.
    pub root: PathBuf,
    pub in_repository: bool,
}

impl Project {
    pub(crate) fn locate(cwd: &Path) -> Result<Self, Error> {
        let cwd = Self::existing_folder(cwd, "--cwd")?;
        let root = cwd.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned);
        Ok(Self { in_repository: root.is_some(), root: root.unwrap_or_else(|| cwd.clone()), cwd })
    }

    /// Resolves a folder that the user named with `option`.
    pub(crate) fn existing_folder(folder: &Path, option: &str) -> Result<PathBuf, Error> {
        let problem = match folder.canonicalize() {
            Ok(resolved) if !resolved.is_dir() => "is a file, not a folder".to_owned(),
            Ok(resolved) if resolved.to_str().is_none() => "has a name that is not UTF-8".to_owned(),
            Ok(resolved) => return Ok(resolved),
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => "does not exist".to_owned(),
            Err(cause) => format!("cannot be opened: {cause}"),
        };
        Err(Error::invalid(format!("{} {problem}. Give {option} an existing folder.", folder.display())))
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
