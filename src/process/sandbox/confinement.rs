//! What a confined command may reach. Each sandbox, and each CLI's settings, is written from this one value.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What may be done with a path and with all under it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Permit {
    Write,
    Read,
    Hide,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Confinement {
    /// With links resolved, and each folder before what it holds. The nearest entry decides, and the rest can be read.
    pub paths: BTreeMap<PathBuf, Permit>,
    /// Links that must stay as they are. No sandbox can hold a link itself.
    pub links: Vec<PathBuf>,
    pub network: bool,
}

impl Confinement {
    pub(crate) fn permit(&self, resolved: &Path) -> Permit {
        resolved.ancestors().find_map(|path| self.paths.get(path).copied()).unwrap_or(Permit::Read)
    }

    /// What would hold for `resolved` if it had no entry of its own.
    pub(crate) fn around(&self, resolved: &Path) -> Permit {
        resolved.parent().map_or(Permit::Read, |folder| self.permit(folder))
    }

    pub(crate) fn with(&self, wanted: Permit) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().filter(move |(_, permit)| **permit == wanted).map(|(path, _)| path)
    }

    /// The paths inside a writable folder that must be neither changed nor created.
    pub(crate) fn guarded(&self) -> impl Iterator<Item = &PathBuf> {
        self.with(Permit::Read).filter(|path| self.around(path) == Permit::Write).chain(&self.links)
    }

    /// The same, with one more folder to write in.
    pub(crate) fn and_write(&self, folder: &Path) -> Self {
        let mut wider = self.clone();
        wider.paths.insert(folder.to_owned(), Permit::Write);
        wider
    }
}
