//! Changing an item: saving, confirming, archiving, restoring, and installing from a template.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::folder::{self, METADATA, Metadata, TIMESTAMPS, Writes, json_bytes};
use super::{
    ARCHIVE, ARTIFACTS, artifact_path, existing_folder, find, folder_names, folder_of, length_warning, no_such,
    too_broken,
};
use crate::Error;
use crate::base::files::{self, Readers};
use crate::event::Change;
use crate::memory::places::{MAX_FILE_BYTES, Versions, read_if_present, without_links};
use crate::memory::plan::{Action, Commit, Plan, Planned, commit, difference};
use crate::memory::{ItemDraft, Listing, Places, Receipt, Reference};

pub(in crate::memory) fn plan_save<'a>(places: &'a Places, draft: &ItemDraft) -> Planned<'a> {
    let slug = &draft.slug;
    let mut writes = Writes::new();
    for (name, text) in &draft.artifacts {
        if text.len() as u64 > MAX_FILE_BYTES {
            let message = format!("the artifact {name} is larger than {MAX_FILE_BYTES} bytes. Split it.");
            return Err(Error::invalid(message));
        }
        writes.insert(artifact_path(name)?, Some(text.clone().into_bytes()));
    }
    let path = users_folder(&places.knowledge, slug)?;
    let old = folder::read_object(&path, METADATA)?.map(Metadata);
    let mut new = old.clone().unwrap_or_default();
    new.take(draft);
    new.tidy(slug);
    let mut faults = new.faults();
    if writes.is_empty() && folder::files(&path.join(ARTIFACTS)).is_empty() {
        faults.push("it needs at least one artifact".to_owned());
    }
    if !faults.is_empty() {
        return Err(Error::invalid(format!("the item {slug} cannot be saved: {}", faults.join("; "))));
    }
    if old.as_ref() != Some(&new) {
        writes.insert(METADATA.into(), Some(json_bytes(&new.0)));
    }
    for relative in writes.keys() {
        folder::check_editable(&path, relative)?;
    }
    let warnings = draft.artifacts.iter().filter_map(|(name, text)| length_warning(name, text)).collect();
    Ok(Plan { warnings, ..plan_writes(places, slug, Action::saving(old.is_some()), writes)? })
}

pub(in crate::memory) fn plan_confirm<'a>(places: &'a Places, slug: &str) -> Planned<'a> {
    users_folder(&places.knowledge, slug)?;
    let stamps = folder::touched(&existing_folder(places, slug)?);
    let warnings = Vec::from_iter(too_broken(places, &find(places, slug)?));
    let writes = Writes::from([(TIMESTAMPS.into(), Some(stamps))]);
    Ok(Plan { warnings, ..plan_writes(places, slug, Action::CONFIRM, writes)? })
}

pub(in crate::memory) fn plan_archive<'a>(places: &'a Places, slug: &str) -> Planned<'a> {
    users_folder(&places.knowledge, slug)?;
    plan_move_to_archive(places, slug)
}

fn plan_move_to_archive<'a>(places: &'a Places, slug: &str) -> Planned<'a> {
    let path = folder_of(&places.knowledge, slug)?;
    let archive = without_links(&places.knowledge, ARCHIVE.as_ref())?;
    let archived = folder_of(&archive, slug)?;
    if !path.is_dir() {
        let nothing = plan(places, slug, Action::ARCHIVE, Vec::new(), Box::new(|| Ok(None)));
        return archived.is_dir().then_some(nothing).ok_or_else(|| no_such(slug));
    }
    let mut changes = differences(&path, &path, &places.knowledge.join(files::DRAFT_PREFIX));
    if changes.is_empty() {
        changes.push(Change::between(&path, Some(""), None));
    }
    let commit = Box::new(move || {
        files::create_private_dir(&archive)?;
        // An earlier item of this slug stays in the archive, under a number.
        let mut numbered = (1..).map(|number| archived.with_extension(number.to_string()));
        if let (true, Some(free)) = (archived.exists(), numbered.find(|path| path.symlink_metadata().is_err())) {
            rename(&archived, &free)?;
        }
        rename(&path, &archived).map(|()| Some(archived))
    });
    Ok(plan(places, slug, Action::ARCHIVE, changes, commit))
}

/// `name` is a slug, or `SLUG.N` for an earlier item of that slug in the archive.
pub(in crate::memory) fn plan_restore<'a>(places: &'a Places, name: &str) -> Planned<'a> {
    let slug = name.split_once('.').filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(name, |(slug, _)| slug);
    let path = users_folder(&places.knowledge, slug)?;
    let archive = without_links(&places.knowledge, ARCHIVE.as_ref())?;
    let archived = users_folder(&archive, slug).and_then(|_| without_links(&archive, name.as_ref()))?;
    if archived.is_dir() && !path.exists() {
        let changes = differences(&path, &path, &archived);
        let commit = Box::new(move || rename(&archived, &path).map(|()| None));
        return Ok(plan(places, slug, Action::RESTORE, changes, commit));
    }
    let version = Versions::of(places, &places.knowledge, slug).list().pop().filter(|_| name == slug);
    let version = version.or(Some(archived).filter(|archived| archived.is_dir()));
    let version = version.ok_or_else(|| Error::invalid(format!("no archived or earlier version of {name} is kept")))?;
    let (changes, owned_slug) = (differences(&path, &path, &version), slug.to_owned());
    let commit = Box::new(move || folder::replace(places, &owned_slug, &version, &Writes::new()));
    Ok(plan(places, slug, Action::RESTORE, changes, commit))
}

/// Applies `writes` to the item, and marks it as modified, unless they change nothing.
fn plan_writes<'a>(places: &'a Places, slug: &str, action: Action, mut writes: Writes) -> Planned<'a> {
    let path = folder_of(&places.knowledge, slug)?;
    let mut changes = Vec::new();
    for (relative, bytes) in &writes {
        let file = without_links(&path, relative)?;
        changes.extend(difference(&file, read_if_present(&file)?.as_deref(), bytes.as_deref()));
    }
    let (is_needed, owned_slug) = (!changes.is_empty(), slug.to_owned());
    let commit = Box::new(move || {
        writes.insert(TIMESTAMPS.into(), Some(folder::touched(&path)));
        if is_needed { folder::replace(places, &owned_slug, &path, &writes) } else { Ok(None) }
    });
    Ok(plan(places, slug, action, changes, commit))
}

fn plan<'a>(places: &Places, slug: &str, action: Action, changes: Vec<Change>, commit: Commit<'a>) -> Plan<'a> {
    let (name, folder, subject, readers) = (slug.to_owned(), places.knowledge.clone(), "the item", Readers::Owner);
    Plan { action, subject, name, is_automatic: false, folder, readers, changes, warnings: Vec::new(), commit }
}

/// The folder of an item that is not a system item. It need not exist.
fn users_folder(store: &Path, slug: &str) -> Result<PathBuf, Error> {
    let path = folder_of(store, slug)?;
    if Metadata::read(&path).unwrap_or_default().is_system(slug) {
        let message = "Only `kinet knowledge sync` changes those; keep your own notes under another slug.";
        return Err(Error::invalid(format!("{slug} is reserved for a system item. {message}")));
    }
    Ok(path)
}

/// How the files in `after` differ from those in `before`, named as if in `shown`. Neither need exist.
fn differences(shown: &Path, before: &Path, after: &Path) -> Vec<Change> {
    let names: std::collections::BTreeSet<_> = [before, after].into_iter().flat_map(folder::files).collect();
    let read = |folder: &Path, name: &str| read_if_present(&without_links(folder, name.as_ref()).ok()?).ok().flatten();
    let compare =
        |name: &String| difference(&shown.join(name), read(before, name).as_deref(), read(after, name).as_deref());
    names.iter().filter_map(compare).collect()
}

fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    fs::rename(from, to).map_err(|cause| Error::storage("move", from, &cause))
}

const RECORD_VERSION: u32 = 1;
const RECORD: &str = ".kinet-sync.json";

/// What the last template brought, which tells it from what the user added.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    version: u32,
    references: Vec<Reference>,
    artifacts: Vec<String>,
}

/// Installs each template. With `prune`, it also archives the system items that have none.
pub(in crate::memory) fn sync(places: &Places, templates: &Path, prune: bool) -> Result<Listing<Receipt>, Error> {
    let slugs = folder_names(templates);
    if !slugs.iter().any(|slug| slug.starts_with("para_")) {
        let fix = "Give the folder that holds them, each as para_NAME/metadata.json.";
        return Err(Error::invalid(format!("{} has no templates. {fix}", templates.display())));
    }
    let (store, present) = (&places.knowledge, folder_names(&places.knowledge));
    let dropped = present.iter().filter(|slug| prune && slug.starts_with("para_") && !slugs.contains(slug));
    let installed = slugs.iter().map(|slug| commit(store, Readers::Owner, || plan_sync(places, templates, slug)));
    let archived = dropped.map(|slug| commit(store, Readers::Owner, || plan_move_to_archive(places, slug)));
    Ok(installed.chain(archived).collect())
}

fn plan_sync<'a>(places: &'a Places, templates: &Path, slug: &str) -> Planned<'a> {
    let (source, target) = (folder_of(templates, slug)?, folder_of(&places.knowledge, slug)?);
    let mut template = Metadata::read(&source)?;
    template.tidy(slug);
    let artifacts = folder::files(&source.join(ARTIFACTS));
    let is_system = slug.starts_with("para_") && template.text("owner") == Some("para");
    if !is_system || template.text("para_version").is_none() || artifacts.is_empty() {
        let needs = "a name that starts with para_, the owner `para`, a `para_version` and an artifact";
        return Err(Error::invalid(format!("the template {slug} is left out: it needs {needs}")));
    }
    let mut warnings: Vec<_> = template.faults().iter().map(|fault| format!("{slug}: {fault}")).collect();
    let references = template.list("references").iter().filter_map(Reference::read).collect();
    let record = Record { version: RECORD_VERSION, references, artifacts };
    let last = folder::read_object(&target, RECORD).ok().flatten();
    let last = last.and_then(|fields| Record::deserialize(Value::Object(fields)).ok()).unwrap_or_default();
    if last.version > RECORD_VERSION {
        return Err(Error::invalid(format!("{slug} was synced by a later kinet, so it is left out. Upgrade kinet.")));
    }

    let mut writes = Writes::new();
    for name in &last.artifacts {
        writes.insert(artifact_path(name)?, None);
    }
    for name in &record.artifacts {
        let bytes = read_if_present(&source.join(artifact_path(name)?))?;
        warnings.extend(length_warning(name, &String::from_utf8_lossy(bytes.as_deref().unwrap_or_default())));
        writes.insert(artifact_path(name)?, bytes);
    }
    let installed = Metadata::read(&target).unwrap_or_default();
    let merged = merge(&installed, template, &[&last.references[..], &record.references].concat());
    if merged != installed {
        folder::check_editable(&target, METADATA.as_ref())?;
        writes.insert(METADATA.into(), Some(json_bytes(&merged.0)));
    }
    let action = Action::saving(target.exists());
    let plan = plan_writes(places, slug, action, writes.clone())?;
    if plan.changes.is_empty() {
        return Ok(plan);
    }
    writes.insert(RECORD.into(), Some(json_bytes(&record)));
    Ok(Plan { warnings, changes: plan.changes, ..plan_writes(places, slug, action, writes)? })
}

/// The template's fields over the installed ones, and its references followed by the user's.
fn merge(installed: &Metadata, template: Metadata, from_templates: &[Reference]) -> Metadata {
    let theirs = template.list("references");
    let is_users = |value: &&Value| {
        !theirs.contains(value) && Reference::read(value).is_none_or(|one| !from_templates.contains(&one))
    };
    let references: Value =
        theirs.iter().chain(installed.list("references").iter().filter(is_users)).cloned().collect();
    let mut merged = installed.clone();
    merged.0.extend(template.0);
    merged.0.insert("references".to_owned(), references);
    merged
}
