//! Memories: a folder of Markdown files for the project, with a list of them, and one for the user.

mod format;

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memchr::memmem;

#[cfg(any(test, fuzzing))]
pub(crate) use self::format::check_properties;
pub(super) use self::format::refuse_conflict;
use self::format::{Document, check_name, name_for};
pub use self::format::{Kind, Memory, Shelf};
use super::places::{Versions, read_if_present, without_links};
use super::plan::{Action, Plan, Planned, difference, refuse_secrets};
use super::{Listing, MemoryDraft, MemoryName, Places};
use crate::Error;
use crate::base::files::{self, Readers};
use crate::base::text::{Decoded, Form, decode, fingerprint, head, summary};

const MAX_CHARS: usize = 4_000;
pub(super) const KNOWLEDGE_FILE: &str = ".kinet/KNOWLEDGE.md";
const START: &str = "<!-- kinet:memory:start -->";
const END: &str = "<!-- kinet:memory:end -->";

/// A shelf's folder, which need not exist.
#[derive(Clone)]
pub(super) struct Folder {
    pub shelf: Shelf,
    pub path: PathBuf,
}

impl Folder {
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
        let is_wanted = move |shelf: &Shelf| only.map_or(exists(*shelf), |only| only == *shelf);
        [Shelf::Project, Shelf::Personal].into_iter().filter(is_wanted).map(|shelf| Self::of(places, shelf))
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
        self.read_at(name, self.file(name)?)
    }

    fn read_at(&self, name: &str, path: PathBuf) -> Result<Memory, Error> {
        let bytes = read_if_present(&path)?.ok_or_else(|| no_such(name))?;
        let Document { kind, text, .. } =
            Document::parse(&bytes).map_err(|problem| Error::invalid(format!("{} {problem}", path.display())))?;
        Ok(Memory { name: name.to_owned(), kind, shelf: self.shelf, text, path })
    }

    fn read_all(&self) -> Vec<Result<Memory, Error>> {
        let names = self.scan().map(|found| BTreeSet::from_iter(found.into_iter().map(|(name, _)| name)));
        names.map_or_else(|error| vec![Err(error)], |names| names.iter().map(|name| self.read(name)).collect())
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
    let read = |folder: Result<Folder, Error>| folder.map_or_else(|error| vec![Err(error)], |one| one.read_all());
    Folder::each(places, None).flat_map(read).collect()
}

pub(super) fn forgotten(places: &Places) -> Listing<Memory> {
    let read = |folder: Folder| {
        let gone = Versions::names(places, &folder.path).into_iter().filter(|name| !folder.holds(name));
        Vec::from_iter(
            gone.filter_map(|name| Some(folder.read_at(&name, folder.versions(places, &name).list().pop()?))),
        )
    };
    Folder::each(places, None).flat_map(|folder| folder.map_or_else(|error| vec![Err(error)], read)).collect()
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

fn with_versions(places: &Places, wanted: &MemoryName) -> Result<Option<Folder>, Error> {
    locate(places, wanted, |folder| !folder.versions(places, &wanted.name).list().is_empty())
}

/// The first of the shelves that `wanted` allows on which `fits` holds.
fn locate(places: &Places, wanted: &MemoryName, fits: impl Fn(&Folder) -> bool) -> Result<Option<Folder>, Error> {
    check_name(&wanted.name)?;
    Folder::each(places, wanted.shelf).find(|folder| folder.as_ref().map_or(true, &fits)).transpose()
}

fn no_such(name: &str) -> Error {
    Error::invalid(format!("there is no memory {name:?}. `kinet memory list` shows the names."))
}

pub(super) fn plan_save<'a>(places: &'a Places, draft: &MemoryDraft) -> Planned<'a> {
    draft.name.as_deref().map_or(Ok(()), check_name)?;
    let text = decode(draft.text.as_bytes()).unwrap_or_default().trim().to_owned();
    if !(1..=MAX_CHARS).contains(&text.chars().count()) {
        let advice = "Say one thing, and keep longer text in a knowledge item.";
        return Err(Error::invalid(format!("a memory has 1 to {MAX_CHARS} characters of text. {advice}")));
    }
    let folder = Folder::of(places, draft.shelf)?;
    let name = draft.name.clone().unwrap_or_else(|| free_name(&folder, &text));
    let path = folder.file(&name)?;
    let before = read_if_present(&path)?;
    let old = before.as_deref().and_then(|bytes| Document::parse(bytes).ok());
    if draft.replaces.as_ref().is_some_and(|read| old.as_ref().map(|old| &old.text) != Some(read)) {
        let message = format!("the memory {name} has changed since it was read. Read it again, then save.");
        return Err(Error::new(crate::ErrorKind::Conflict, message));
    }
    let mut new = old.clone().unwrap_or_default();
    (new.kind, new.text) = (draft.kind.unwrap_or(new.kind), text);
    let after = match old.as_ref() == Some(&new) {
        true => before.clone().unwrap_or_default(),
        false => files::decode_to_edit(&path, before.as_deref().unwrap_or_default())?.form.file(&new.render(&name)?),
    };
    Document::parse(&after).map_err(|problem| Error::invalid(format!("the text {problem}")))?;
    plan(places, folder, name, Action::saving(before.is_some()), Some(after))
}

pub(super) fn plan_forget<'a>(places: &'a Places, wanted: &MemoryName) -> Planned<'a> {
    // Once the project's is forgotten, asking again must not take a personal one of the same name.
    let knows =
        |folder: &Folder| folder.holds(&wanted.name) || !folder.versions(places, &wanted.name).list().is_empty();
    let folder = locate(places, wanted, knows)?.ok_or_else(|| no_such(&wanted.name))?;
    plan(places, folder, wanted.name.clone(), Action::FORGET, None)
}

pub(super) fn plan_restore<'a>(places: &'a Places, wanted: &MemoryName) -> Planned<'a> {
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
fn free_name(folder: &Folder, text: &str) -> String {
    let name = name_for(text);
    let fallback = format!("{name}-{}", head(&fingerprint(text), 6));
    let is_ours = |name: &str| folder.read(name).is_ok_and(|memory| memory.text == text);
    if is_ours(&fallback) || folder.holds(&name) && !is_ours(&name) { fallback } else { name }
}

fn plan(places: &Places, folder: Folder, name: String, action: Action, after: Option<Vec<u8>>) -> Planned<'_> {
    let path = folder.file(&name)?;
    let before = read_if_present(&path)?;
    let is_shared = folder.shelf == Shelf::Project;
    let readers = if is_shared { Readers::Anyone } else { Readers::Owner };
    if is_shared {
        refuse_secrets(places, &after.as_deref().and_then(decode).unwrap_or_default())?;
        // The list must be one that can be rewritten without risk to the user's text.
        KnowledgeFile::read(places)?;
    }
    Ok(Plan {
        action,
        subject: if is_shared { "the project memory" } else { "the personal memory" },
        name: name.clone(),
        is_automatic: is_shared,
        folder: folder.path.clone(),
        readers,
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
                let memories = Vec::from_iter(folder.read_all().into_iter().flatten());
                KnowledgeFile::read(places)?.rewrite(&folder.path, &memories)?;
            }
            Ok(kept)
        }),
    })
}

/// `.kinet/KNOWLEDGE.md`: kinet's list between two markers, and the user's own bytes around them.
pub(super) struct KnowledgeFile {
    path: PathBuf,
    bytes: Vec<u8>,
    form: Form,
    /// From the start of one marker to the end of the other.
    generated: Option<Range<usize>>,
}

impl KnowledgeFile {
    pub(super) fn read(places: &Places) -> Result<Self, Error> {
        let path = places.in_project(KNOWLEDGE_FILE)?;
        let bytes = read_if_present(&path)?.unwrap_or_default();
        // The list is spliced in as bytes, so the user's own need not be valid.
        let not_text = || Error::invalid(format!("{KNOWLEDGE_FILE} is not text. Save it as UTF-8."));
        let form = Decoded::new(&bytes).ok_or_else(not_text)?.form;
        let [start, end] = [START, END].map(|marker| form.fragment(marker));
        let [starts, ends] = [&start, &end].map(|marker| memmem::find_iter(&bytes, marker).collect::<Vec<_>>());
        let generated = match (starts.as_slice(), ends.as_slice()) {
            ([], []) => None,
            ([from], [to]) if from < to => Some(*from..to + end.len()),
            _ => {
                let fix = format!("It needs one line `{START}` and, after it, one line `{END}`.");
                return Err(Error::invalid(format!("{KNOWLEDGE_FILE} has markers missing or repeated. {fix}")));
            }
        };
        Ok(Self { path, bytes, form, generated })
    }

    /// The user's bytes, with `middle` in place of the list.
    fn around(&self, middle: &str) -> Vec<u8> {
        match &self.generated {
            Some(list) => [&self.bytes[..list.start], &self.form.fragment(middle), &self.bytes[list.end..]].concat(),
            None if self.bytes.is_empty() => self.form.file(&format!("{middle}\n")),
            None => [self.bytes.clone(), self.form.fragment(&format!("\n{middle}\n"))].concat(),
        }
    }

    /// What stands outside the markers.
    pub(super) fn users_text(self) -> String {
        decode(&self.around("")).unwrap_or_default()
    }

    fn rewrite(self, folder: &Path, memories: &[Memory]) -> Result<(), Error> {
        let bytes = self.around(&list(memories));
        // The draft is made under the lock, where the next writer sweeps up after a crash.
        if bytes == self.bytes { Ok(()) } else { files::replace_from(folder, &self.path, &bytes, Readers::Anyone) }
    }
}

/// Every heading is always there, and nothing is counted or dated, so that two branches' lists merge.
fn list(memories: &[Memory]) -> String {
    let mut text = format!(
        "{START}\n<!-- Version 1. Made from the files in memory/. Edit those, or write outside the markers. -->\n"
    );
    for kind in Kind::ALL {
        let name = kind.to_string();
        text += &format!("\n## {}{}s\n\n", name[..1].to_uppercase(), &name[1..]);
        for memory in memories.iter().filter(|memory| memory.kind == kind) {
            let link = memory.name.replace('%', "%25").replace(' ', "%20").replace('(', "%28").replace(')', "%29");
            // A memory that quotes a marker must not become one.
            let line = format!("- [{}](memory/{link}.md): {}\n", memory.name, summary(&memory.text, 120));
            text += &line.replace("<!--", "&lt;!--");
        }
    }
    format!("{text}\n{END}").replace("\n\n\n", "\n\n")
}
