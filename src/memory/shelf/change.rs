//! Saving, forgetting and restoring a memory.

use std::fs;

use super::format::{Document, check_name, name_for};
use super::{Shelf, ShelfFolder, knowledge_file, locate, no_such, with_versions};
use crate::Error;
use crate::base::files::{self, Readers};
use crate::base::text::{decode, fingerprint, head};
use crate::memory::places::read_if_present;
use crate::memory::plan::{Action, Folder, Plan, difference};
use crate::memory::secrets::refuse_secrets;
use crate::memory::{MemoryDraft, MemoryName, Places};

const MAX_CHARS: usize = 4_000;

pub(in crate::memory) fn plan_save<'a>(places: &'a Places, draft: &MemoryDraft) -> Result<Plan<'a>, Error> {
    draft.name.as_deref().map_or(Ok(()), check_name)?;
    let text = decode(draft.text.as_bytes()).unwrap_or_default().trim().to_owned();
    if !(1..=MAX_CHARS).contains(&text.chars().count()) {
        let advice = "Say one thing, and keep longer text in a knowledge item.";
        return Err(Error::invalid(format!("a memory has 1 to {MAX_CHARS} characters of text. {advice}")));
    }
    let folder = ShelfFolder::of(places, draft.shelf)?;
    let name = draft.name.clone().unwrap_or_else(|| free_name(&folder, &text));
    let path = folder.file(&name)?;
    let before = read_if_present(&path)?;
    let old = before.as_deref().and_then(|bytes| Document::parse(bytes).ok());
    let mut new = old.clone().unwrap_or_default();
    (new.kind, new.text) = (draft.kind.unwrap_or(new.kind), text);
    let after = match old.as_ref() == Some(&new) {
        true => before.clone().unwrap_or_default(),
        false => files::decode_to_edit(&path, before.as_deref().unwrap_or_default())?.form.file(&new.render(&name)?),
    };
    Document::parse(&after).map_err(|problem| Error::invalid(format!("the text {problem}")))?;
    plan(places, folder, name, Action::saving(before.is_some()), Some(after))
}

pub(in crate::memory) fn plan_forget<'a>(places: &'a Places, wanted: &MemoryName) -> Result<Plan<'a>, Error> {
    // Once the project's is forgotten, asking again must not take a personal one of the same name.
    let knows =
        |folder: &ShelfFolder| folder.holds(&wanted.name) || !folder.versions(places, &wanted.name).list().is_empty();
    let folder = locate(places, wanted, knows)?.ok_or_else(|| no_such(&wanted.name))?;
    plan(places, folder, wanted.name.clone(), Action::Forget, None)
}

pub(in crate::memory) fn plan_restore<'a>(places: &'a Places, wanted: &MemoryName) -> Result<Plan<'a>, Error> {
    let name = &wanted.name;
    let folder = with_versions(places, wanted)?
        .ok_or_else(|| Error::invalid(format!("no earlier version of a memory {name:?} is kept")))?;
    let versions = folder.versions(places, name).list();
    let number = wanted.version.unwrap_or(versions.len());
    let version = number.checked_sub(1).and_then(|index| versions.get(index)).ok_or_else(|| {
        Error::invalid(format!("{name} has no version {number}. Choose from 1 to {}.", versions.len()))
    })?;
    plan(places, folder, name.clone(), Action::Restore, Some(read_if_present(version)?.unwrap_or_default()))
}

/// A name that was not chosen never replaces another memory.
fn free_name(folder: &ShelfFolder, text: &str) -> String {
    let name = name_for(text);
    let fallback = format!("{name}-{}", head(&fingerprint(text), 6));
    let is_ours = |name: &str| folder.read(name).is_ok_and(|memory| memory.text == text);
    if is_ours(&fallback) || folder.holds(&name) && !is_ours(&name) { fallback } else { name }
}

fn plan(
    places: &Places,
    folder: ShelfFolder,
    name: String,
    action: Action,
    after: Option<Vec<u8>>,
) -> Result<Plan<'_>, Error> {
    let path = folder.file(&name)?;
    let before = read_if_present(&path)?;
    let is_shared = folder.shelf == Shelf::Project;
    if is_shared {
        refuse_secrets(places, &after.as_deref().and_then(decode).unwrap_or_default())?;
        knowledge_file::check(places)?;
    }
    Ok(Plan {
        action,
        subject: if is_shared { "the project memory" } else { "the personal memory" },
        name: name.clone(),
        is_automatic: is_shared,
        folder: if is_shared { Folder::Shared(folder.path.clone()) } else { Folder::Private(folder.path.clone()) },
        changes: difference(&path, before.as_deref(), after.as_deref()).into_iter().collect(),
        warnings: Vec::new(),
        commit: Box::new(move || {
            files::sweep_drafts(&folder.path);
            let mut kept = None;
            if before != after {
                kept = before.map(|bytes| folder.versions(places, &name).keep_file(&bytes)).transpose()?;
                match after {
                    Some(bytes) => {
                        files::replace(&path, &bytes, if is_shared { Readers::Anyone } else { Readers::Owner })?
                    }
                    None => fs::remove_file(&path).map_err(|cause| Error::storage("remove", &path, &cause))?,
                }
            }
            // Even with no change, since a merge or a crash may have left the list behind.
            if is_shared {
                knowledge_file::rewrite(places, &folder)?;
            }
            Ok(kept)
        }),
    })
}
