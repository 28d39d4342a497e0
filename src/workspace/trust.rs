//! Which of a repository's hooks, MCP servers and settings the user trusts.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::project::Project;
use super::runs_later::scripts_of;
use crate::Error;
use crate::base::files::{self, Readers};
use crate::base::text::fingerprint;

const VERSION: u32 = 1;
const MAX_FILES: usize = 20_000;
const MAX_HASHED_BYTES: u64 = 4 << 20;

/// Whether the things that a repository brings, and that run, may load.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trust {
    /// It brings none.
    NotNeeded,
    /// The user trusts them.
    Given,
    /// They must stay off.
    #[default]
    Withheld,
}

/// A file for each trusted path, so that writers never contend.
pub(crate) struct TrustStore<'a> {
    folder: PathBuf,
    project: &'a Project,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    path: PathBuf,
    contents: String,
}

impl<'a> TrustStore<'a> {
    pub(crate) fn new(home: &Path, project: &'a Project) -> Self {
        Self { folder: home.join("trust"), project }
    }

    /// Whether `path` is just as it was when the user trusted it.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        let stored = fs::read(self.file_for(path)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        stored.is_some_and(|stored: Record| Record::of(path, self.project).is_some_and(|now| now == stored))
    }

    pub(crate) fn remember(&self, paths: &[PathBuf]) -> Result<(), Error> {
        for path in paths {
            let record = Record::of(path, self.project)
                .and_then(|record| serde_json::to_vec(&record).ok())
                .ok_or_else(|| {
                    let path = path.display();
                    Error::invalid(format!(
                        "{path} holds over {MAX_FILES} files, too many to watch. Use `.trust()` instead."
                    ))
                })?;
            self.project.remember()?;
            files::create_private_dir(&self.folder)?;
            files::replace(&self.file_for(path), &record, Readers::Owner)?;
        }
        Ok(())
    }

    /// Gives those of `paths` that had been trusted.
    pub(crate) fn forget(&self, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>, Error> {
        paths.retain(|path| self.file_for(path).exists());
        for file in paths.iter().map(|path| self.file_for(path)) {
            fs::remove_file(&file).map_err(|cause| Error::storage("remove", &file, &cause))?;
        }
        Ok(paths)
    }

    fn file_for(&self, path: &Path) -> PathBuf {
        self.folder.join(fingerprint(self.project.filed(path).as_os_str().as_encoded_bytes())).with_extension("json")
    }
}

impl Record {
    /// Fingerprints everything under `path`, through links, since the engine follows them too, and the scripts that
    /// it names.
    fn of(path: &Path, project: &Project) -> Option<Self> {
        let mut lines = Vec::new();
        let mut unvisited = Vec::from_iter(scripts_of(path, project).into_iter().chain([path.to_owned()]));
        while let Some(next) = unvisited.pop() {
            let contents = if let Ok(entries) = fs::read_dir(&next) {
                unvisited.extend(entries.flatten().map(|entry| entry.path()));
                String::new()
            } else if let Ok(bytes) = files::read_bytes(&next, MAX_HASHED_BYTES) {
                fingerprint(bytes)
            } else {
                fs::metadata(&next).map(|file| format!("{} {}", file.len(), file.ctime())).unwrap_or_default()
            };
            lines.push(format!("{:?} {contents}", project.filed(&next)));
            if lines.len() + unvisited.len() > MAX_FILES {
                return None;
            }
        }
        lines.sort();
        Some(Self { version: VERSION, path: project.filed(path), contents: fingerprint(lines.join("\n")) })
    }
}
