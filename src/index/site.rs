//! Where the index, its cache and its notes are kept, and how they are written.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::base::error::Logged;
use crate::base::files::{self, ReadError, Readers};
use crate::base::text;
use crate::process::is_placeholder;
use crate::workspace::{self, Project};

const INDEX_FILE: &str = "index.md";
const IGNORE_FILE: &str = ".gitignore";
const IGNORED: [&str; 2] = ["/index.md", "/.kinet-draft-*"];

/// Where a project's index is, and how old.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct IndexStatus {
    /// Where it is or would be. `None` outside a repository, and when the index is turned off.
    pub path: Option<PathBuf>,
    /// Whether that is in the project, and not in kinet's cache.
    pub in_project: bool,
    /// Whether the file exists.
    pub built: bool,
    /// How long ago it was written.
    pub age_seconds: Option<u64>,
}

/// What may be written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    Nothing,
    /// Only kinet's home.
    Home,
    /// The project too, if it has a `.kinet` folder.
    ExistingFolder,
    /// The project too, making its `.kinet` folder if need be.
    NewFolder,
}

/// Where an `index.md` lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Place {
    Cache,
    Project,
}

#[derive(Debug, Clone)]
pub(crate) struct Site {
    pub project: Project,
    /// `KINET_HOME`.
    pub home: PathBuf,
    pub storage: Storage,
}

impl Site {
    /// The index that exists: the project's, or else the one that a read-only session left in the cache.
    pub(crate) fn status(&self) -> IndexStatus {
        let preferred = self.place();
        let built = [preferred, Place::Cache].into_iter().find(|place| self.index_file(*place).is_file());
        let place = built.unwrap_or(preferred);
        let path = self.index_file(place);
        IndexStatus {
            in_project: place == Place::Project,
            built: built.is_some(),
            age_seconds: age(&path).map(|age| age.as_secs()),
            path: Some(path),
        }
    }

    /// Where the index is to be written.
    pub(super) fn place(&self) -> Place {
        let wanted = match self.storage {
            Storage::Nothing | Storage::Home => false,
            Storage::ExistingFolder => {
                Some(self.folder(Place::Project)).is_some_and(|it| it.is_dir() && !is_placeholder(&it))
            }
            Storage::NewFolder => true,
        };
        if wanted && self.project_folder_is_ours() { Place::Project } else { Place::Cache }
    }

    /// The places whose `index.md` may be read.
    pub(super) fn readable_places(&self) -> impl Iterator<Item = Place> {
        [Place::Cache].into_iter().chain(self.project_folder_is_ours().then_some(Place::Project))
    }

    /// A repository can make `.kinet` or a file in it a link to anywhere, and in a home folder it is `KINET_HOME`.
    fn project_folder_is_ours(&self) -> bool {
        let folder = self.folder(Place::Project);
        let absent_or = |path: &Path, fits: fn(&fs::Metadata) -> bool| match path.symlink_metadata() {
            Ok(found) => fits(&found),
            Err(cause) => cause.kind() == ErrorKind::NotFound,
        };
        absent_or(&folder, fs::Metadata::is_dir)
            && [INDEX_FILE, IGNORE_FILE].iter().all(|name| absent_or(&folder.join(name), fs::Metadata::is_file))
            && folder != self.resolved_home()
    }

    pub(super) fn resolved_home(&self) -> PathBuf {
        workspace::resolve(&self.home).unwrap_or_else(|_| self.home.clone())
    }

    fn id(&self) -> String {
        text::fingerprint(self.project.filed_as.as_os_str().as_encoded_bytes())
    }

    fn folder(&self, place: Place) -> PathBuf {
        match place {
            Place::Cache => self.home.join("cache/index").join(self.id()),
            Place::Project => self.project.root.join(".kinet"),
        }
    }

    pub(super) fn index_file(&self, place: Place) -> PathBuf {
        self.folder(place).join(INDEX_FILE)
    }

    /// The outlines of the last scan. They stay out of the project, where a commit could forge them.
    pub(super) fn outlines_file(&self) -> PathBuf {
        self.folder(Place::Cache).join("outlines.json")
    }

    pub(super) fn notes_file(&self) -> PathBuf {
        self.home.join("index-notes").join(format!("{}.json", self.id()))
    }

    /// Waits until no other kinet is changing the notes or `index.md`.
    pub(super) fn lock(&self) -> Result<File, Error> {
        self.project.remember()?;
        let path = self.notes_file().with_extension("lock");
        let file = open_lock(&path)?;
        file.lock().map_err(|cause| Error::storage("lock", &path, &cause))?;
        Ok(file)
    }

    /// `None` if a background refresh is running already.
    pub(super) fn claim_refresh(&self) -> Option<File> {
        let file = open_lock(&self.folder(Place::Cache).join("refresh.lock")).or_log("refresh the index");
        file.filter(|file| file.try_lock().is_ok())
    }

    /// Call it with the [`lock`](Self::lock) held.
    pub(super) fn write_index(&self, place: Place, markdown: &str) -> Result<PathBuf, Error> {
        let path = self.index_file(place);
        if place == Place::Cache {
            return write_private(&path, markdown.as_bytes()).map(|()| path);
        }
        let folder = self.folder(place);
        fs::create_dir_all(&folder).map_err(|cause| Error::storage("create", &folder, &cause))?;
        self.keep_out_of_git(&folder.join(IGNORE_FILE))?;
        self.write_in_project(&path, markdown).map(|()| path)
    }

    fn keep_out_of_git(&self, path: &Path) -> Result<(), Error> {
        let present = match files::read_bytes(path, 1 << 20) {
            Ok(present) => present,
            Err(ReadError::Absent) => b"# Generated by kinet.\n/.gitignore\n".into(),
            Err(cause) => return Err(unreadable(path, &cause)),
        };
        let hides_index = |line: &str| matches!(line.trim(), "*" | "index.md" | "/index.md");
        if text::decode(&present).unwrap_or_default().lines().any(hides_index) {
            return Ok(());
        }
        let present = files::decode_to_edit(path, &present)?.text;
        let lines: String = present.lines().chain(IGNORED).flat_map(|line| [line, "\n"]).collect();
        self.write_in_project(path, &lines)
    }

    /// The draft is made in the cache, so that an exit at any moment leaves none in the project.
    fn write_in_project(&self, path: &Path, text: &str) -> Result<(), Error> {
        let cache = self.folder(Place::Cache);
        let from = |folder| files::replace_from(folder, path, text.as_bytes(), Readers::Anyone);
        let moved = files::create_private_dir(&cache).and_then(|()| from(&cache));
        // A rename cannot cross file systems.
        moved.or_else(|_| files::replace(path, text.as_bytes(), Readers::Anyone))
    }
}

/// Replaces a file in kinet's home.
pub(super) fn write_private(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    path.parent().map_or(Ok(()), files::create_private_dir)?;
    files::replace(path, bytes, Readers::Owner)
}

pub(super) fn unreadable(path: &Path, problem: &dyn std::fmt::Display) -> Error {
    Error::new(crate::ErrorKind::Storage, format!("{} {problem}. Mend or remove it.", path.display()))
}

fn open_lock(path: &Path) -> Result<File, Error> {
    path.parent().map_or(Ok(()), files::create_private_dir)?;
    File::options().create(true).append(true).open(path).map_err(|cause| Error::storage("open", path, &cause))
}

pub(super) fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}
