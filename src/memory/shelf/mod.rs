//! Memories: a folder of Markdown files for the project, and one for the user.

mod format;
mod knowledge_file;
#[cfg(any(test, fuzzing))]
pub(crate) mod properties;

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

pub(super) use self::format::refuse_conflict;
use self::format::{Document, check_name, name_for};
pub use self::format::{Kind, Memory, Shelf};
pub(super) use self::knowledge_file::{KNOWLEDGE_FILE, users_text};
use super::places::{Versions, read_if_present, without_links};
use super::plan::{Action, Folder, Plan, difference};
use super::secrets::refuse_secrets;
use super::{Listing, MemoryDraft, MemoryName, Places};
use crate::Error;
use crate::base::files::{self, Readers};
use crate::base::text::{decode, fingerprint, head};

const MAX_CHARS: usize = 4_000;
const SHELVES: [Shelf; 2] = [Shelf::Project, Shelf::Personal];

/// A shelf's folder, which need not exist.
#[derive(Clone)]
pub(super) struct ShelfFolder {
    pub shelf: Shelf,
    pub path: PathBuf,
}

impl ShelfFolder {
    pub(super) fn of(places: &Places, shelf: Shelf) -> Result<Self, Error> {
        let path = match shelf {
            Shelf::Personal => places.home.join("memory"),
            Shelf::Project if !places.has_project_folder() => {
                return Err(Error::invalid("the home folder is not a project. Go to one, or use --personal."));
            }
            Shelf::Project => places.in_project(".kinet/memory")?,
        };
        Ok(Self { shelf, path })
    }

    /// The shelves that there are here, or just `only`.
    pub(super) fn each(places: &Places, only: Option<Shelf>) -> impl Iterator<Item = Result<Self, Error>> {
        let exists = |shelf: Shelf| shelf == Shelf::Personal || places.has_project_folder();
        let wanted = SHELVES.into_iter().filter(move |shelf| only.map_or(exists(*shelf), |only| only == *shelf));
        wanted.map(|shelf| Self::of(places, shelf))
    }

    /// The name and the directory entry of each memory, in no order.
    pub(super) fn scan(&self) -> Result<Vec<(String, fs::DirEntry)>, Error> {
        let named = |entry: fs::DirEntry| {
            let mut name = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            name.truncate(name.strip_suffix(".md")?.len());
            Some((name, entry))
        };
        match fs::read_dir(&self.path) {
            Ok(entries) => Ok(entries.flatten().filter_map(named).collect()),
            Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Vec::new()),
            Err(cause) => Err(Error::storage("read", &self.path, &cause)),
        }
    }

    pub(super) fn read(&self, name: &str) -> Result<Memory, Error> {
        let path = self.file(name)?;
        let bytes = read_if_present(&path)?.ok_or_else(|| no_such(name))?;
        let Document { kind, text, .. } =
            Document::parse(&bytes).map_err(|problem| Error::invalid(format!("{} {problem}", path.display())))?;
        Ok(Memory { name: name.to_owned(), kind, shelf: self.shelf, text, path })
    }

    fn read_all(&self) -> Vec<Result<Memory, Error>> {
        let mut found = match self.scan() {
            Ok(found) => found,
            Err(error) => return vec![Err(error)],
        };
        found.sort_by(|(one, _), (other, _)| one.cmp(other));
        found.iter().map(|(name, _)| self.read(name)).collect()
    }

    fn file(&self, name: &str) -> Result<PathBuf, Error> {
        without_links(&self.path, format!("{name}.md").as_ref())
    }

    fn holds(&self, name: &str) -> bool {
        self.path.join(format!("{name}.md")).symlink_metadata().is_ok()
    }

    fn versions(&self, places: &Places, name: &str) -> Versions {
        Versions::of(places, &self.path, name)
    }
}

pub(super) fn all(places: &Places) -> Listing<Memory> {
    let read = |folder: Result<ShelfFolder, Error>| folder.map_or_else(|error| vec![Err(error)], |one| one.read_all());
    ShelfFolder::each(places, None).flat_map(read).collect()
}

pub(super) fn find(places: &Places, wanted: &MemoryName) -> Result<Memory, Error> {
    let folder = locate(places, wanted, |folder| folder.holds(&wanted.name))?;
    folder.ok_or_else(|| no_such(&wanted.name))?.read(&wanted.name)
}

pub(super) fn earlier_versions(places: &Places, wanted: &MemoryName) -> Result<Vec<String>, Error> {
    let read = |path: PathBuf| Ok(decode(&read_if_present(&path)?.unwrap_or_default()).unwrap_or_default());
    let folder = with_versions(places, wanted)?;
    folder.iter().flat_map(|folder| folder.versions(places, &wanted.name).list()).map(read).collect()
}

fn with_versions(places: &Places, wanted: &MemoryName) -> Result<Option<ShelfFolder>, Error> {
    locate(places, wanted, |folder| !folder.versions(places, &wanted.name).list().is_empty())
}

/// The first of the shelves that `wanted` allows on which `fits` holds.
fn locate(
    places: &Places,
    wanted: &MemoryName,
    fits: impl Fn(&ShelfFolder) -> bool,
) -> Result<Option<ShelfFolder>, Error> {
    check_name(&wanted.name)?;
    ShelfFolder::each(places, wanted.shelf).find(|folder| folder.as_ref().map_or(true, &fits)).transpose()
}

fn no_such(name: &str) -> Error {
    Error::invalid(format!("there is no memory {name:?}. `kinet memory list` shows the names."))
}

pub(super) fn plan_save<'a>(places: &'a Places, draft: &MemoryDraft) -> Result<Plan<'a>, Error> {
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

pub(super) fn plan_forget<'a>(places: &'a Places, wanted: &MemoryName) -> Result<Plan<'a>, Error> {
    // Once the project's is forgotten, asking again must not take a personal one of the same name.
    let knows =
        |folder: &ShelfFolder| folder.holds(&wanted.name) || !folder.versions(places, &wanted.name).list().is_empty();
    let folder = locate(places, wanted, knows)?.ok_or_else(|| no_such(&wanted.name))?;
    plan(places, folder, wanted.name.clone(), Action::FORGET, None)
}

pub(super) fn plan_restore<'a>(places: &'a Places, wanted: &MemoryName) -> Result<Plan<'a>, Error> {
    let name = &wanted.name;
    let folder = with_versions(places, wanted)?
        .ok_or_else(|| Error::invalid(format!("no earlier version of a memory {name:?} is kept")))?;
    let versions = folder.versions(places, name).list();
    let number = wanted.version.unwrap_or(versions.len());
    let version = number.checked_sub(1).and_then(|index| versions.get(index)).ok_or_else(|| {
        Error::invalid(format!("{name} has no version {number}. Choose from 1 to {}.", versions.len()))
    })?;
    plan(places, folder, name.clone(), Action::RESTORE, Some(read_if_present(version)?.unwrap_or_default()))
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
    let readers = if is_shared { Readers::Anyone } else { Readers::Owner };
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
                    Some(bytes) => files::replace(&path, &bytes, readers)?,
                    None => fs::remove_file(&path).map_err(|cause| Error::storage("remove", &path, &cause))?,
                }
            }
            // Even with no change, since a merge or a crash may have left the list behind.
            if is_shared {
                knowledge_file::rewrite(
                    places,
                    &folder.path,
                    &Vec::from_iter(folder.read_all().into_iter().flatten()),
                )?;
            }
            Ok(kept)
        }),
    })
}
