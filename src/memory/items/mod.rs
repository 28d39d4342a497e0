//! Knowledge items, in the layout that PARA Workspace and Antigravity use.

mod audit;
mod change;
mod folder;
mod metadata;
mod sync;

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value};

pub use self::audit::{Finding, FindingKind};
pub(super) use self::audit::{audit, too_broken};
pub(super) use self::change::{plan_archive, plan_confirm, plan_move_to_archive, plan_restore, plan_save};
pub(super) use self::metadata::json_bytes;
use self::metadata::{Metadata, is_slug};
pub(super) use self::sync::{plan_sync, system_slugs, templates_in};
use super::places::{MAX_FILE_BYTES, without_links};
use super::{Listing, Places, Reference};
use crate::Error;
use crate::base::files;
use crate::base::text::head;

const ARTIFACTS: &str = "artifacts";
const ARCHIVE: &str = ".archived";

/// A body of knowledge: a summary that turns are given, and artifacts to read on demand.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Item {
    /// Its folder's name.
    pub slug: String,
    /// Its title, or else its slug.
    pub title: String,
    /// Its summary, which may be empty.
    pub summary: String,
    /// Whether only a sync may change it.
    pub system: bool,
    /// The references that could be understood.
    pub references: Vec<Reference>,
    /// The paths of its files under `artifacts/`.
    pub artifacts: Vec<String>,
    /// When it last changed or was confirmed, in Unix milliseconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified: Option<u64>,
    /// Its folder.
    pub path: PathBuf,
    /// Its `metadata.json`, as it stands.
    pub metadata: Map<String, Value>,
}

/// The folder of the item `slug` in `store`. The slug is checked before any I/O.
fn folder_of(store: &Path, slug: &str) -> Result<PathBuf, Error> {
    if !is_slug(slug) {
        let fix = "Use 3 to 60 of a-z, 0-9 and _, and rename an item's folder if it has such a name.";
        return Err(Error::invalid(format!("{:?} is not a slug. {fix}", head(slug, 80))));
    }
    without_links(store, slug.as_ref())
}

/// An artifact's path from its item's folder. The name is checked before any I/O.
fn artifact_path(name: &str) -> Result<PathBuf, Error> {
    let is_plain = |part: &str| (1..=200).contains(&part.len()) && !part.starts_with('.');
    if name.split('/').count() > 8
        || !name.split('/').all(is_plain)
        || name.contains(|c: char| c.is_control() || c == '\\')
    {
        let rule = "Use a path such as notes.md or api/errors.md, with no part that starts with a dot.";
        return Err(Error::invalid(format!("{:?} cannot be an artifact's name. {rule}", head(name, 80))));
    }
    Ok(Path::new(ARTIFACTS).join(name))
}

/// The names of the folders in `store` that are not hidden, in order.
fn folder_names(store: &Path) -> Vec<String> {
    let folders = fs::read_dir(store).into_iter().flatten().flatten();
    let folders = folders.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    let mut names: Vec<_> = folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}

/// Reads even an item whose folder another program named outside the rule for slugs.
fn read(store: &Path, slug: &str) -> Result<Item, Error> {
    let path = without_links(store, slug.as_ref())?;
    let metadata = Metadata::read(&path)?;
    Ok(Item {
        slug: slug.to_owned(),
        title: metadata.text("title").unwrap_or(slug).to_owned(),
        summary: metadata.text("summary").unwrap_or_default().to_owned(),
        system: metadata.is_system(slug),
        references: metadata.list("references").iter().filter_map(Reference::read).collect(),
        artifacts: folder::files(&path.join(ARTIFACTS)),
        modified: metadata::modified(&path),
        metadata: metadata.0,
        path,
    })
}

pub(super) fn all(store: &Path) -> Listing<Item> {
    folder_names(store).iter().map(|slug| read(store, slug)).collect()
}

pub(super) fn archived(places: &Places) -> Listing<Item> {
    without_links(&places.knowledge, ARCHIVE.as_ref())
        .map_or_else(|error| Listing::from_iter([Err(error)]), |archive| all(&archive))
}

pub(super) fn find(places: &Places, slug: &str) -> Result<Item, Error> {
    existing_folder(places, slug).and_then(|_| read(&places.knowledge, slug))
}

pub(super) fn artifact(places: &Places, slug: &str, name: &str) -> Result<String, Error> {
    let relative = artifact_path(name)?;
    let path = without_links(&existing_folder(places, slug)?, &relative)?;
    files::read_text(&path, MAX_FILE_BYTES)
        .map_err(|cause| Error::invalid(format!("the artifact {name} of {slug} {cause}")).caused_by(cause))
}

fn existing_folder(places: &Places, slug: &str) -> Result<PathBuf, Error> {
    Some(folder_of(&places.knowledge, slug)?).filter(|folder| folder.is_dir()).ok_or_else(|| no_such(slug))
}

fn no_such(slug: &str) -> Error {
    Error::invalid(format!("there is no item {slug:?}. `kinet knowledge list` shows the slugs."))
}
