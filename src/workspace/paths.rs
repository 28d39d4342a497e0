//! Where a path really leads.

use std::io;
use std::path::{Component, Path, PathBuf};

/// Follows every link in an absolute path whose end need not exist, links that lead nowhere included.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    soft_canonicalize::soft_canonicalize(path)
}

/// Whether a path that another program is about to write surely leads into one of `folders`, whose links are resolved.
pub(crate) fn is_inside<'a>(path: &Path, folders: impl IntoIterator<Item = &'a PathBuf>) -> bool {
    // Programs differ on whether they expand `~`, and on whether they apply `..` before they follow links.
    let is_plain = |part| part != Component::ParentDir && part != Component::Normal("~".as_ref());
    let real = resolve(path).ok().filter(|_| path.is_absolute() && path.components().all(is_plain));
    real.is_some_and(|real| folders.into_iter().any(|folder| real.starts_with(folder)))
}
