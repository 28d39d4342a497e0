//! An item's folder, with its `metadata.json` and `timestamps.json`. It changes as a whole or not at all, and no link
//! in it is ever followed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::Timestamp;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Error;
use crate::base::error::Logged;
use crate::base::files::{self, DRAFT_PREFIX};
use crate::base::text::decode;
use crate::memory::places::{Versions, names_in, read_if_present, without_links};
use crate::memory::{ItemDraft, Places, Reference};

/// Where an item waits while it is replaced, on a file system that cannot swap two folders.
const ASIDE_PREFIX: &str = ".kinet-aside-";
pub(super) const METADATA: &str = "metadata.json";
pub(super) const TIMESTAMPS: &str = "timestamps.json";
const CHOICES: [(&str, &[&str]); 3] = [
    ("scope", &["workspace", "project", "ecosystem"]),
    ("purpose", &["context", "playbook", "reference", "pitfall"]),
    ("owner", &["para", "user"]),
];

/// The new bytes of files, by their paths from the item's folder. `None` removes one.
pub(super) type Writes = BTreeMap<PathBuf, Option<Vec<u8>>>;

/// The regular files under `folder` that are not hidden, as paths from it, in order.
pub(super) fn files(folder: &Path) -> Vec<String> {
    if !folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Some(name) = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.')) else { continue };
        match entry.file_type() {
            Ok(kind) if kind.is_file() => found.push(name),
            _ => found.extend(files(&entry.path()).iter().map(|inner| format!("{name}/{inner}"))),
        }
    }
    found.sort();
    found
}

/// Makes the item `slug` a copy of `base`, if that exists, with `writes` applied. Gives where the old item is kept.
pub(super) fn replace(places: &Places, slug: &str, base: &Path, writes: &Writes) -> Result<Option<PathBuf>, Error> {
    let (store, target) = (&places.knowledge, places.knowledge.join(slug));
    recover(store);
    let failed = |cause| Error::storage("write", &target, &cause);
    let scratch = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempdir_in(store).map_err(failed)?;
    let draft = scratch.path().join(slug);
    if base.is_dir() { copy(base, &draft) } else { fs::create_dir(&draft) }.map_err(failed)?;
    for (relative, bytes) in writes {
        write(&draft.join(relative), bytes.as_deref()).map_err(failed)?;
    }
    if !target.exists() {
        return fs::rename(&draft, &target).map(|()| None).map_err(failed);
    }
    let kept = Versions::of(places, store, slug).keep_folder(|copy_path| copy(&target, copy_path))?;
    match renameat_with(CWD, &draft, CWD, &target, RenameFlags::EXCHANGE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
            let aside = store.join(format!("{ASIDE_PREFIX}{slug}"));
            let swapped = fs::rename(&target, aside).and_then(|()| fs::rename(&draft, &target));
            recover(store);
            swapped
        }
        swapped => swapped.map_err(io::Error::from),
    }
    .map_err(failed)?;
    Ok(Some(kept))
}

/// Clears what a killed writer left. Call it only under the store's lock.
fn recover(store: &Path) {
    for name in names_in(store) {
        let Some(slug) = name.strip_prefix(ASIDE_PREFIX) else { continue };
        let (aside, item) = (store.join(&name), store.join(slug));
        if item.exists() { fs::remove_dir_all(aside) } else { fs::rename(aside, item) }
            .or_log("recover a knowledge item");
    }
    files::sweep_drafts(store);
}

fn write(path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
    // Removed first, so that nothing is written through a link.
    fs::remove_file(path).or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })?;
    let Some(bytes) = bytes else { return Ok(()) };
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, bytes)
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        match entry.file_type()? {
            kind if kind.is_dir() => copy(&source, &target)?,
            kind if kind.is_symlink() => std::os::unix::fs::symlink(fs::read_link(source)?, target)?,
            kind if kind.is_file() => drop(fs::copy(source, target)?),
            _ => {}
        }
    }
    Ok(())
}

pub(in crate::memory) fn json_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(value).unwrap_or_default();
    bytes.push(b'\n');
    bytes
}

/// A JSON file in an item's folder. `None` if it does not exist.
pub(super) fn read_object(folder: &Path, name: &str) -> Result<Option<Map<String, Value>>, Error> {
    let path = without_links(folder, name.as_ref())?;
    let parse = |bytes: Vec<u8>| serde_json::from_str(&decode(&bytes).unwrap_or_default());
    read_if_present(&path)?.map(parse).transpose().map_err(|cause| {
        Error::invalid(format!("{} is not a JSON object: {cause}. Mend it.", path.display())).caused_by(cause)
    })
}

/// Fails if replacing a file in an item's folder would lose bytes that no reader was shown.
pub(super) fn check_editable(folder: &Path, relative: &Path) -> Result<(), Error> {
    let path = without_links(folder, relative)?;
    files::decode_to_edit(&path, &read_if_present(&path)?.unwrap_or_default()).map(drop)
}

/// Other programs write an item's JSON files too, so each is kept as the object that it is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Metadata(pub Map<String, Value>);

impl Metadata {
    pub(super) fn read(folder: &Path) -> Result<Self, Error> {
        let missing =
            || Error::invalid(format!("{} has no {METADATA}. Add one, or archive the item.", folder.display()));
        read_object(folder, METADATA)?.map(Self).ok_or_else(missing)
    }

    pub(super) fn text(&self, field: &str) -> Option<&str> {
        self.0.get(field)?.as_str().filter(|text| !text.trim().is_empty())
    }

    pub(super) fn list(&self, field: &str) -> &[Value] {
        self.0.get(field).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub(super) fn is_system(&self, slug: &str) -> bool {
        slug.starts_with("para_") || self.text("owner") == Some("para")
    }

    /// Sets the fields that `draft` has.
    pub(super) fn take(&mut self, draft: &ItemDraft) {
        let Value::Object(fields) = json!(draft) else { return };
        let is_given = |(name, value): &(String, Value)| !value.is_null() && name != "slug" && name != "artifacts";
        self.0.extend(fields.into_iter().filter(is_given));
    }

    /// Fills in and reshapes whatever has only one sensible strict form.
    pub(super) fn tidy(&mut self, slug: &str) {
        let scope = if slug.starts_with("project_") { "project" } else { "workspace" };
        let owner = if slug.starts_with("para_") { "para" } else { "user" };
        let defaults = [("version", "1.0"), ("scope", scope), ("domain", "engineering"), ("purpose", "context")];
        for (field, value) in defaults.into_iter().chain([("owner", owner)]) {
            self.0.entry(field).or_insert_with(|| value.into());
        }
        let version = self.text("version").map_or_else(|| self.0["version"].to_string(), str::to_owned);
        if (1..=3).any(|parts| is_dotted(&version, parts)) {
            self.0["version"] = version.split('.').chain(["0"]).take(2).collect::<Vec<_>>().join(".").into();
        }
        for reference in self.0.entry("references").or_insert(json!([])).as_array_mut().into_iter().flatten() {
            if let Some(bare) = reference.as_str() {
                *reference = json!(Reference::new(bare));
            }
        }
    }

    /// How it falls short of `schemas/knowledge-item.schema.json`.
    pub(super) fn faults(&self) -> Vec<String> {
        let mut faults = Vec::new();
        let mut check = |holds: bool, field: &str, rule: &str| {
            faults.extend((!holds).then(|| format!("`{field}` must be {rule}")));
        };
        for (field, least, most) in [("title", 1, 100), ("summary", 1, 800), ("domain", 2, 40)] {
            let holds = self.text(field).is_some_and(|text| (least..=most).contains(&text.chars().count()));
            check(holds, field, &format!("text of {least} to {most} characters"));
        }
        check(self.text("version").is_some_and(|version| is_dotted(version, 2)), "version", "like \"1.0\"");
        for (field, choices) in CHOICES {
            let holds = self.text(field).is_some_and(|text| choices.contains(&text));
            check(holds, field, &format!("one of {}", choices.join(", ")));
        }
        let holds = match self.0.get("para_version").filter(|version| !version.is_null()) {
            Some(version) => version.as_str().is_some_and(|version| is_dotted(version, 3)),
            None => self.text("owner") != Some("para"),
        };
        check(holds, "para_version", "like \"1.7.0\"");
        let all = |field: &str, holds: &dyn Fn(&Value) -> bool| {
            self.0.get(field).map(|list| list.as_array().is_some_and(|list| list.iter().all(holds)))
        };
        let is_reference = |value: &Value| {
            value.is_object() && Reference::deserialize(value).is_ok_and(|reference| !reference.value.is_empty())
        };
        let rule = "a list of objects, each with a `type` (file, conversation_id or url) and a `value`";
        check(all("references", &is_reference) == Some(true), "references", rule);
        for field in ["tags", "code_refs", "concepts"] {
            check(all(field, &Value::is_string) != Some(false), field, "a list of texts");
        }
        let holds = all("relates_to", &|slug| slug.as_str().is_some_and(is_slug)) != Some(false);
        check(holds, "relates_to", "a list of slugs");
        faults
    }
}

pub(super) fn is_slug(slug: &str) -> bool {
    (3..=60).contains(&slug.len()) && slug.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

fn is_dotted(version: &str, parts: usize) -> bool {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    version.split('.').count() == parts && version.split('.').all(is_number)
}

/// When an item last changed or was confirmed, in Unix milliseconds.
pub(super) fn modified(folder: &Path) -> Option<u64> {
    let stamps = read_object(folder, TIMESTAMPS).ok().flatten().unwrap_or_default();
    let stated = |field: &str| {
        let text = stamps.get(field)?.as_str()?;
        let local = || jiff::tz::TimeZone::UTC.to_timestamp(text.parse().ok()?).ok();
        text.parse::<Timestamp>().ok().or_else(local)
    };
    let on_disk = || Timestamp::try_from(folder.join(METADATA).symlink_metadata().ok()?.modified().ok()?).ok();
    stated("modified").or_else(|| stated("created")).or_else(on_disk)?.as_millisecond().try_into().ok()
}

/// The item's `timestamps.json`, as of a change made now.
pub(super) fn touched(folder: &Path) -> Vec<u8> {
    let mut stamps = read_object(folder, TIMESTAMPS).ok().flatten().unwrap_or_default();
    let now = Value::from(format!("{:.0}", Timestamp::now()));
    stamps.entry("created").or_insert_with(|| now.clone());
    stamps.extend(["modified", "accessed"].map(|field| (field.to_owned(), now.clone())));
    json_bytes(&stamps)
}

#[cfg(test)]
#[cfg(feature = "structured-output")]
mod tests {
    use super::*;

    const ITEM_SCHEMA: &str = include_str!("../../../schemas/knowledge-item.schema.json");

    #[test]
    fn the_checks_agree_with_the_shipped_schema() {
        let schema = jsonschema::validator_for(&serde_json::from_str(ITEM_SCHEMA).unwrap()).unwrap();
        let mut sound = Metadata::default();
        sound.take(&ItemDraft::new("deploys").title("Deploys").summary("How to deploy."));
        sound.tidy("deploys");
        assert_eq!(sound.faults(), [""; 0]);
        let fields = "title summary version scope domain purpose owner para_version references tags relates_to \
                      code_refs concepts unheard_of";
        let values = json!([null, 1, "", " ", "x", "1.0", "1.0.0", "para", "project", "pitfall", "y".repeat(101),
            "z".repeat(801), [], ["a_slug"], ["x"], [1], [{"type": "url", "value": "x"}], [{"type": "x", "value": "x"}],
            [{"type": "file", "value": ""}]]);
        for field in fields.split_whitespace() {
            for value in values.as_array().unwrap().iter().map(Some).chain([None]) {
                let mut changed = sound.clone();
                changed.0.remove(field);
                changed.0.extend(value.map(|value| (field.to_owned(), value.clone())));
                assert_eq!(changed.faults().is_empty(), schema.is_valid(&json!(changed.0)), "{field}: {value:?}");
            }
        }
    }
}
