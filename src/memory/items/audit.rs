//! What is wrong with an item, or may be.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::metadata::{Metadata, is_slug};
use super::{ARTIFACTS, Item, folder_names, read};
use crate::base::files;
use crate::event::unix_millis;
use crate::memory::places::MAX_FILE_BYTES;
use crate::memory::{Places, ReferenceKind};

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

pub(in crate::memory) fn audit(places: &Places) -> Vec<Finding> {
    let mut findings = Vec::new();
    for slug in folder_names(&places.knowledge) {
        let found = match read(&places.knowledge, &slug) {
            Ok(item) => examine(places, &item),
            Err(error) => vec![(FindingKind::Schema, error.message)],
        };
        findings.extend(found.into_iter().map(|(kind, message)| Finding { slug: slug.clone(), kind, message }));
    }
    findings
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
pub(in crate::memory) fn too_broken(places: &Places, item: &Item) -> Option<String> {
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

pub(super) fn length_warning(name: &str, text: &str) -> Option<String> {
    let lines = text.lines().count();
    (lines > LONG_LINES).then(|| format!("the artifact {name} has {lines} lines. Split it into parts of {LONG_LINES}."))
}
