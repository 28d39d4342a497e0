//! Reading and auditing knowledge items, in the layout that PARA Workspace and Antigravity use.

mod change;
mod folder;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value};

pub(super) use self::change::{plan_archive, plan_confirm, plan_restore, plan_save, sync};
pub(super) use self::folder::json_bytes;
use self::folder::{Metadata, is_slug};
use super::places::{MAX_FILE_BYTES, names_in, without_links};
use super::{Listing, Places, Reference, ReferenceKind};
use crate::Error;
use crate::base::files;
use crate::base::text::head;
use crate::event::unix_millis;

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
    let is_odd = |c: char| c.is_control() || c == '\\';
    if name.split('/').count() > 8 || !name.split('/').all(is_plain) || name.contains(is_odd) {
        let rule = "Use a path such as notes.md or api/errors.md, with no part that starts with a dot.";
        return Err(Error::invalid(format!("{:?} cannot be an artifact's name. {rule}", head(name, 80))));
    }
    Ok(Path::new(ARTIFACTS).join(name))
}

/// The names of the folders in `store` that are not hidden, in order.
fn folder_names(store: &Path) -> Vec<String> {
    let is_file = |name: &str| store.join(name).symlink_metadata().is_ok_and(|metadata| metadata.is_file());
    let mut names: Vec<_> = names_in(store).filter(|name| !name.starts_with('.') && !is_file(name)).collect();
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
        modified: folder::modified(&path),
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

const STALE_DAYS: u64 = 30;
const DAY_MILLIS: u64 = 86_400_000;
const LONG_LINES: usize = 200;

/// Something about an item that needs attention.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The item.
    pub slug: String,
    /// The sort of problem.
    pub kind: FindingKind,
    /// The problem and its fix.
    pub message: String,
}

/// The sort of a [`Finding`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// It cannot be read, or does not fit the schema or the layout.
    Schema,
    /// It was neither modified nor confirmed for 30 days.
    Stale,
    /// More than half of its file references are broken, so it is not delivered.
    BrokenReferences,
    /// An artifact has more than 200 lines.
    LongArtifact,
}

pub(super) fn audit(places: &Places) -> Vec<Finding> {
    let findings = |slug: String| {
        let unreadable = |error: Error| vec![(FindingKind::Schema, error.message)];
        let found = read(&places.knowledge, &slug).map_or_else(unreadable, |item| examine(places, &item));
        found.into_iter().map(move |(kind, message)| Finding { slug: slug.clone(), kind, message })
    };
    folder_names(&places.knowledge).into_iter().flat_map(findings).collect()
}

fn examine(places: &Places, item: &Item) -> Vec<(FindingKind, String)> {
    let mut faults = Metadata(item.metadata.clone()).faults();
    faults.extend((!is_slug(&item.slug)).then(|| "its name must be 3 to 60 of a-z, 0-9 and _".to_owned()));
    faults.extend(item.artifacts.is_empty().then(|| "it needs at least one artifact".to_owned()));
    let days = item.modified.map(|modified| unix_millis().saturating_sub(modified) / DAY_MILLIS);
    let fix = if item.system { "Sync it with newer templates." } else { "Update, confirm or archive it." };
    let stale = days.filter(|days| *days >= STALE_DAYS);
    let stale = stale.map(|days| format!("not modified or confirmed for {days} days. {fix}"));
    let long = item.artifacts.iter().filter_map(|name| {
        length_warning(name, &files::read_text(&item.path.join(ARTIFACTS).join(name), MAX_FILE_BYTES).ok()?)
    });
    (faults.into_iter().map(|fault| (FindingKind::Schema, fault)))
        .chain(stale.map(|message| (FindingKind::Stale, message)))
        .chain(too_broken(places, item).map(|message| (FindingKind::BrokenReferences, message)))
        .chain(long.map(|message| (FindingKind::LongArtifact, message)))
        .collect()
}

/// Why the item must not be delivered, if more than half of its file references lead nowhere.
pub(super) fn too_broken(places: &Places, item: &Item) -> Option<String> {
    let files: Vec<_> = item.references.iter().filter(|reference| reference.kind == ReferenceKind::File).collect();
    let is_missing = |value: &str| {
        // A reference may end in a line number or an anchor, and a `file:` URL is escaped.
        let spellings = [value, value.trim_end_matches(|c: char| c.is_ascii_digit() || ":-".contains(c))];
        let spellings = spellings.into_iter().chain(value.split('#').next()).map(str::to_owned);
        let mut paths = spellings
            .chain([percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned()])
            .map(|value| resolve(places, item, &value));
        paths.all(|path| path.is_some_and(|path| matches!(path.try_exists(), Ok(false))))
    };
    let broken = files.iter().filter(|reference| is_missing(&reference.value)).count();
    (broken * 2 > files.len()).then(|| {
        let all = files.len();
        format!("{broken} of its {all} file references are broken, so it is not delivered. Update or archive it.")
    })
}

/// `None` for a relative path whose base is not known.
fn resolve(places: &Places, item: &Item, value: &str) -> Option<PathBuf> {
    let path = Path::new(value.strip_prefix("file://").unwrap_or(value));
    match path.strip_prefix("~") {
        Ok(rest) => Some(places.user_home.as_ref()?.join(rest)),
        Err(_) if path.is_absolute() => Some(path.to_owned()),
        Err(_) if item.slug == places.project_slug() => Some(places.root.join(path)),
        Err(_) if item.slug.starts_with("project_") => None,
        Err(_) => Some(places.reference_base.as_ref()?.join(path)),
    }
}

fn length_warning(name: &str, text: &str) -> Option<String> {
    let lines = text.lines().count();
    (lines > LONG_LINES).then(|| format!("the artifact {name} has {lines} lines. Split it into parts of {LONG_LINES}."))
}
