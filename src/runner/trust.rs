//! Which of a repository's hooks, MCP servers and settings the user trusts.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::files::{self, Readers};
use crate::base::text::fingerprint;
use crate::guidance::discover::{NativeLoading, Project};
use crate::{Environment, Error};

const VERSION: u32 = 1;
const MAX_FILES: usize = 20_000;
const MAX_HASHED_BYTES: u64 = 4 << 20;

/// The files and folders, from the root down to the working directory, that can make an engine run something.
pub(super) fn settings_in(project: &Project, loads: &NativeLoading, environment: &Environment) -> Vec<PathBuf> {
    let user_home = environment.home().and_then(|home| home.canonicalize().ok());
    let mut found = Vec::new();
    // What lies in the home folder is the user's own, even when that folder is a repository.
    for folder in project.folders().into_iter().filter(|folder| Some(*folder) != user_home.as_deref()) {
        for path in loads.settings.iter().map(|name| folder.join(name)) {
            match fs::read_dir(&path) {
                Ok(entries) => found.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => found.extend(path.exists().then_some(path)),
            }
        }
        let is_litter = |path: &Path| [".DS_Store", ".gitkeep", ".gitignore"].iter().any(|name| path.ends_with(name));
        found.retain(|path| !is_litter(path) && loads.harmless.iter().all(|name| folder.join(name) != *path));
    }
    found.sort();
    found
}

/// A file for each trusted path, so that writers never contend.
pub(super) struct TrustStore {
    folder: PathBuf,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    path: PathBuf,
    contents: String,
}

impl TrustStore {
    pub(super) fn new(home: &Path) -> Self {
        Self { folder: home.join("trust") }
    }

    /// Whether `path` is just as it was when the user trusted it.
    pub(super) fn holds(&self, path: &Path) -> bool {
        let stored = fs::read(self.file_for(path)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        stored.is_some_and(|stored: Record| Record::of(path).is_some_and(|now| now == stored))
    }

    pub(super) fn remember(&self, paths: &[PathBuf]) -> Result<(), Error> {
        for path in paths {
            let record = Record::of(path).and_then(|record| serde_json::to_vec(&record).ok()).ok_or_else(|| {
                let path = path.display();
                Error::invalid(format!("{path} holds over {MAX_FILES} files, too many to watch. Pass --trust instead."))
            })?;
            files::create_private_dir(&self.folder)?;
            files::replace(&self.file_for(path), &record, Readers::Owner)?;
        }
        Ok(())
    }

    /// Gives those of `paths` that had been trusted.
    pub(super) fn forget(&self, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>, Error> {
        paths.retain(|path| self.file_for(path).exists());
        for file in paths.iter().map(|path| self.file_for(path)) {
            fs::remove_file(&file).map_err(|cause| Error::storage("remove", &file, &cause))?;
        }
        Ok(paths)
    }

    fn file_for(&self, path: &Path) -> PathBuf {
        self.folder.join(fingerprint(path.as_os_str().as_encoded_bytes())).with_extension("json")
    }
}

impl Record {
    /// Fingerprints everything under `path`, through links, since the engine follows them too.
    fn of(path: &Path) -> Option<Self> {
        let mut lines = Vec::new();
        let mut unvisited = vec![path.to_owned()];
        while let Some(next) = unvisited.pop() {
            let contents = if let Ok(entries) = fs::read_dir(&next) {
                unvisited.extend(entries.flatten().map(|entry| entry.path()));
                String::new()
            } else if let Ok(bytes) = files::read_bytes(&next, MAX_HASHED_BYTES) {
                fingerprint(bytes)
            } else {
                fs::metadata(&next).map(|file| format!("{} {}", file.len(), file.ctime())).unwrap_or_default()
            };
            lines.push(format!("{next:?} {contents}"));
            if lines.len() + unvisited.len() > MAX_FILES {
                return None;
            }
        }
        lines.sort();
        Some(Self { version: VERSION, path: path.to_owned(), contents: fingerprint(lines.join("\n")) })
    }
}
