//! Where memory and its earlier versions live, and the settings that apply to it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::Error;
use crate::base::files::{self, ReadError, Readers};
use crate::base::text::{fingerprint, head};
use crate::workspace::Project;

pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(crate) struct Places {
    /// `KINET_HOME`.
    pub home: PathBuf,
    pub user_home: Option<PathBuf>,
    /// The project's root, with links resolved.
    pub root: PathBuf,
    /// The project that the store was opened in. A proposal from another has another `root`.
    pub opened_in: Project,
    /// The project's name in slug form.
    pub project: String,
    /// The store of knowledge items.
    pub knowledge: PathBuf,
    /// What the relative references of items start from, if the user said.
    pub reference_base: Option<PathBuf>,
    /// Whether the project's own memories are delivered.
    pub delivers_project: bool,
    /// The characters of memory that one turn may get.
    pub budget: usize,
    /// Whether the recall cache may be kept on disk.
    #[cfg_attr(not(feature = "recall"), expect(dead_code, reason = "there is no cache"))]
    pub caches: bool,
    /// Whether a text holds one of the keys that kinet knows.
    pub holds_known_key: std::sync::Arc<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Places {
    pub(super) fn project_slug(&self) -> String {
        format!("project_{}", self.project)
    }

    /// A path in the project. A repository can hold links, so none is followed.
    pub(super) fn in_project(&self, relative: &str) -> Result<PathBuf, Error> {
        if !self.root.is_dir() {
            return Err(Error::invalid(format!("the project {} is gone", self.root.display())));
        }
        without_links(&self.root, Path::new(relative))
    }

    /// In the user's home folder, `.kinet` is `KINET_HOME`, and what is in it is personal.
    pub(super) fn has_project_folder(&self) -> bool {
        let folder = self.root.join(".kinet");
        folder != self.home && self.home.canonicalize().map_or(true, |home| home != folder)
    }

    /// A path as reports show it.
    pub(super) fn label(&self, path: &Path) -> String {
        let from_home = || Some(Path::new("~").join(path.strip_prefix(self.user_home.as_ref()?).ok()?));
        let in_project = path.strip_prefix(&self.root).ok().filter(|_| self.has_project_folder());
        in_project.map(Path::to_owned).or_else(from_home).as_deref().unwrap_or(path).to_string_lossy().into_owned()
    }
}

/// `base/relative`, if it stays under `base` and passes through no link.
pub(super) fn without_links(base: &Path, relative: &Path) -> Result<PathBuf, Error> {
    let mut path = base.to_owned();
    for part in relative.components() {
        let Component::Normal(part) = part else {
            return Err(Error::invalid(format!("{} leaves {}", relative.display(), base.display())));
        };
        path.push(part);
        if path.is_symlink() {
            let message = "is a link, which memory never follows. Put the real thing in its place.";
            return Err(Error::invalid(format!("{} {message}", path.display())));
        }
    }
    Ok(path)
}

/// A file's bytes, or `None` if it does not exist.
pub(super) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match files::read_bytes(path, MAX_FILE_BYTES) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(ReadError::Absent) => Ok(None),
        Err(cause) => Err(Error::invalid(format!("{} {cause}. Mend or move it.", path.display()))),
    }
}

/// The names in a folder, which need not exist.
pub(super) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok())
}

/// A project's name in slug form.
pub(crate) fn project_name(name: &str) -> String {
    let name = name.to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match words.join("_") {
        slug if slug.is_empty() => head(&fingerprint(&name), 8).to_owned(),
        slug => head(&slug, 52).to_owned(),
    }
}

/// The earlier versions of one file or folder, kept under `KINET_HOME/replaced/` and numbered from 1.
pub(super) struct Versions(PathBuf);

impl Versions {
    /// Those of `name` in `folder`. A folder in `KINET_HOME` is known by its name there, so the home can be moved.
    pub(super) fn of(places: &Places, folder: &Path, name: &str) -> Self {
        let filed = places.opened_in.filed(folder);
        let place = folder.strip_prefix(&places.home).unwrap_or(&filed).as_os_str().as_encoded_bytes();
        Self(places.home.join("replaced").join(head(&fingerprint(place), 16)).join(name))
    }

    /// The names in `folder` that have any.
    pub(super) fn names(places: &Places, folder: &Path) -> BTreeSet<String> {
        names_in(&Self::of(places, folder, "").0).collect()
    }

    /// The oldest first.
    pub(super) fn list(&self) -> Vec<PathBuf> {
        self.numbers().into_iter().map(|number| self.0.join(number.to_string())).collect()
    }

    pub(super) fn keep_file(&self, bytes: &[u8]) -> Result<PathBuf, Error> {
        let path = self.next()?;
        files::replace(&path, bytes, Readers::Owner).map(|()| path)
    }

    /// `fill` copies the version into the folder that it is given.
    pub(super) fn keep_folder(&self, fill: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<PathBuf, Error> {
        let path = self.next()?;
        let draft = self.0.join("draft");
        let cleared = if draft.exists() { fs::remove_dir_all(&draft) } else { Ok(()) };
        let kept = cleared.and_then(|()| fill(&draft)).and_then(|()| fs::rename(&draft, &path));
        kept.map_err(|cause| Error::storage("write", &path, &cause)).map(|()| path)
    }

    fn next(&self) -> Result<PathBuf, Error> {
        files::create_private_dir(&self.0)?;
        Ok(self.0.join(self.numbers().last().map_or(1, |last| last + 1).to_string()))
    }

    fn numbers(&self) -> BTreeSet<u64> {
        names_in(&self.0).filter_map(|name| name.parse::<u32>().ok().map(u64::from)).collect()
    }
}
