//! Replaced versions, kept under `KINET_HOME/replaced/` and numbered from 1.

use std::fs;
use std::path::{Path, PathBuf};

use super::Places;
use crate::Error;
use crate::base::files::{self, Readers};
use crate::base::text::{fingerprint, head};

/// The earlier versions of one file or folder.
pub(super) struct Versions(PathBuf);

impl Versions {
    /// Those of `name` in `folder`. A folder in `KINET_HOME` is known by its name there, so the home can be moved.
    pub(super) fn of(places: &Places, folder: &Path, name: &str) -> Self {
        let filed = places.opened_in.filed(folder);
        let place = folder.strip_prefix(&places.home).unwrap_or(&filed).as_os_str().as_encoded_bytes();
        Self(places.home.join("replaced").join(head(&fingerprint(place), 16)).join(name))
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

    fn numbers(&self) -> Vec<u64> {
        let names = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut numbers: Vec<u64> =
            names.filter_map(|name| name.to_str()?.parse::<u32>().ok().map(u64::from)).collect();
        numbers.sort_unstable();
        numbers
    }
}
