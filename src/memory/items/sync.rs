//! Installing system items from a folder of templates.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::audit::length_warning;
use super::change::plan_writes;
use super::folder::{self, Writes};
use super::metadata::{self, METADATA, Metadata, json_bytes};
use super::{ARTIFACTS, artifact_path, folder_names, folder_of};
use crate::Error;
use crate::memory::places::read_if_present;
use crate::memory::plan::{Action, Plan};
use crate::memory::{Places, Reference};

const VERSION: u32 = 1;
const RECORD: &str = ".kinet-sync.json";

/// What the last template brought, which tells it from what the user added.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    version: u32,
    references: Vec<Reference>,
    artifacts: Vec<String>,
}

pub(in crate::memory) fn templates_in(templates: &Path) -> Result<Vec<String>, Error> {
    let slugs = folder_names(templates);
    if !slugs.iter().any(|slug| slug.starts_with("para_")) {
        let fix = "Give the folder that holds them, each as para_NAME/metadata.json.";
        return Err(Error::invalid(format!("{} has no templates. {fix}", templates.display())));
    }
    Ok(slugs)
}

pub(in crate::memory) fn system_slugs(places: &Places) -> Vec<String> {
    folder_names(&places.knowledge).into_iter().filter(|slug| slug.starts_with("para_")).collect()
}

pub(in crate::memory) fn plan_sync<'a>(places: &'a Places, templates: &Path, slug: &str) -> Result<Plan<'a>, Error> {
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
    let record = Record { version: VERSION, references, artifacts };
    let last = metadata::read_object(&target, RECORD).ok().flatten();
    let last = last.and_then(|fields| Record::deserialize(Value::Object(fields)).ok()).unwrap_or_default();
    if last.version > VERSION {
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
        metadata::check_editable(&target, METADATA.as_ref())?;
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
