//! Refreshing the project index on request.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::wiring::Wiring;
use crate::Error;
use crate::guidance::Guide;
use crate::index::{IndexReport, IndexStatus, Storage};
use crate::request::SessionSpec;

/// Describes a refresh of a project's index. Nothing happens until [`build`](Self::build).
#[derive(Debug, Clone)]
#[must_use]
pub struct IndexBuilder {
    wiring: Arc<Wiring>,
    cwd: PathBuf,
    rebuild: bool,
}

impl IndexBuilder {
    pub(super) fn new(wiring: Arc<Wiring>, cwd: &Path) -> Self {
        Self { wiring, cwd: cwd.to_owned(), rebuild: false }
    }

    /// Reads every file again, even those that have not changed. The notes are kept.
    pub fn rebuild(mut self, rebuild: bool) -> Self {
        self.rebuild = rebuild;
        self
    }

    /// Where the index is and how old, without touching it.
    pub fn status(&self) -> Result<IndexStatus, Error> {
        Ok(self.guide()?.index(Storage::ExistingFolder).map(|index| index.site.status()).unwrap_or_default())
    }

    /// Brings `.kinet/index.md` up to date. It blocks, and uses every core.
    pub fn build(self) -> Result<IndexReport, Error> {
        self.build_with_progress(|_, _| {})
    }

    /// [`build`](Self::build), telling `progress` how many files have been read and how many are to be, in all.
    pub fn build_with_progress(self, progress: impl Fn(usize, usize) + Sync) -> Result<IndexReport, Error> {
        let guide = self.guide()?;
        let index = guide.index(Storage::NewFolder).ok_or_else(|| match guide.project.in_repository {
            true => Error::invalid("the index is turned off. Remove `index = false` from [context] in config.toml."),
            false => Error::invalid(format!(
                "{} is not in a git repository, and only a repository is indexed. Run `git init` first.",
                guide.project.cwd.display()
            )),
        })?;
        index.refresh(self.rebuild, &progress)
    }

    fn guide(&self) -> Result<Guide, Error> {
        self.wiring.guide(self.wiring.project(Some(&self.cwd))?, &SessionSpec::default())
    }
}
