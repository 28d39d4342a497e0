//! Everything that could be delivered here, found without reading the memories themselves, and the terms that
//! it is searched by.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::Serialize;

use crate::Error;
use crate::base::files::{self, ReadError};
use crate::base::text::{cut_middle, head};
use crate::blocks::{Block, Piece, When};
use crate::memory::places::MAX_FILE_BYTES;
use crate::memory::shelf::{Folder, KNOWLEDGE_FILE, KnowledgeFile, refuse_conflict};
use crate::memory::{Item, Memory, Places, Shelf, items};

pub(super) const MAX_HITS: usize = 20;
const MALAC_FILE: &str = ".malac/MALAC.md";
/// The most terms of one query. A pasted log must not slow the turn.
const MAX_QUERY_TERMS: usize = 96;
const STOP_WORDS: &str = "a about an and any are as at be but by can could did do does for from has have how i if in \
    is it its me my no not of on or our please should so that the their then there these this to us was we were what \
    when where which who why will with would you your";

/// A memory or an item that fits a search.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Hit {
    /// The memory's name, or the item's slug.
    pub name: String,
    /// What it is, in words, such as `project command` or `knowledge item`.
    pub sort: String,
    /// The memory's text, or the item's title and summary.
    pub text: String,
    /// Its file or folder.
    pub path: PathBuf,
    /// More words to find it by.
    #[serde(skip)]
    keywords: String,
}

pub(in crate::memory) struct Source {
    /// As the report names it.
    pub label: String,
    origin: Origin,
}

enum Origin {
    Unread { folder: usize, name: String, file: std::fs::DirEntry },
    Read(Box<Hit>),
}

#[derive(Default)]
pub(in crate::memory) struct Inventory {
    folders: Vec<Folder>,
    pub sources: Vec<Source>,
    /// What exists and must not be delivered.
    pub withheld: Vec<Piece>,
    pub problems: Vec<String>,
}

pub(in crate::memory) struct Ranking {
    /// The index in the inventory, and the score, of each match. The best is first.
    pub matches: Vec<(usize, f64)>,
    /// Why some sources could not be read.
    pub problems: Vec<String>,
}

impl Inventory {
    /// All but the memories on the shelves, which can be very many.
    pub(super) fn of_the_rest(places: &Places) -> Self {
        let mut inventory = Self::default();
        for folder in Folder::each(places, (!places.delivers_project).then_some(Shelf::Personal)) {
            match folder {
                Ok(folder) => inventory.folders.push(folder),
                Err(error) => inventory.problems.push(error.message),
            }
        }
        if places.delivers_project && places.has_project_folder() {
            inventory.add_notes(places, KNOWLEDGE_FILE, KnowledgeFile::read(places).map(KnowledgeFile::users_text));
            inventory.add_notes(places, MALAC_FILE, read_malac(places));
        }
        let items = items::all(&places.knowledge);
        inventory.problems.extend(items.problems);
        items.entries.iter().for_each(|item| inventory.add_item(places, item));
        inventory
    }

    pub(in crate::memory) fn read(&self, source: &Source) -> Result<Hit, Error> {
        match &source.origin {
            Origin::Read(entry) => Ok((**entry).clone()),
            Origin::Unread { folder, name, .. } => self.folders[*folder].read(name).map(Hit::from),
        }
    }

    pub(super) fn shelves(&self) -> Vec<PathBuf> {
        self.folders.iter().map(|folder| folder.path.clone()).collect()
    }

    /// Changes with anything that it holds so far.
    pub(super) fn stamp(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let withheld: Vec<_> = self.withheld.iter().map(|piece| (&piece.report.source, &piece.report.reason)).collect();
        (self.shelves(), Vec::from_iter(self.sources.iter().map(Source::stamp)), withheld, &self.problems)
            .hash(&mut hasher);
        hasher.finish()
    }

    pub(super) fn with_shelves(mut self, places: &Places) -> Self {
        for (index, folder) in self.folders.iter().enumerate() {
            let prefix = places.label(&folder.path);
            let source = |(name, file): (String, _)| Source {
                label: [&prefix, "/", &name, ".md"].concat(),
                origin: Origin::Unread { folder: index, name, file },
            };
            match folder.scan() {
                Ok(found) => self.sources.extend(found.into_iter().map(source)),
                Err(error) => self.problems.push(error.message),
            }
        }
        self.sources.sort_unstable_by(|one, other| one.label.cmp(&other.label));
        self
    }

    pub(in crate::memory) fn find(&self, label: &str) -> Option<&Source> {
        self.sources.binary_search_by(|source| source.label.as_str().cmp(label)).ok().map(|index| &self.sources[index])
    }

    fn add_notes(&mut self, places: &Places, file: &str, text: Result<String, Error>) {
        let unusable = |problem| Error::invalid(format!("{file} {problem}"));
        let checked = |text: String| refuse_conflict(&text).map(|()| text.trim().to_owned()).map_err(unusable);
        match text.and_then(checked) {
            Ok(text) if text.is_empty() => {}
            Ok(text) => {
                let (name, sort, path) = (file.to_owned(), "project notes".to_owned(), places.root.join(file));
                self.add(file.to_owned(), Hit { name, sort, text, keywords: String::new(), path });
            }
            Err(error) => self.problems.push(error.message),
        }
    }

    fn add_item(&mut self, places: &Places, item: &Item) {
        if item.slug.starts_with("project_") && item.slug != places.project_slug() {
            return;
        }
        let (label, entry) = (places.label(&item.path), Hit::from(item));
        let Some(reason) = items::too_broken(places, item) else { return self.add(label, entry) };
        let mut piece = entry.piece(&label);
        piece.defer(When::Never, reason);
        self.withheld.push(piece);
    }

    fn add(&mut self, label: String, entry: Hit) {
        self.sources.push(Source { label, origin: Origin::Read(Box::new(entry)) });
    }
}

impl Source {
    /// Changes when its text may have.
    pub(super) fn stamp(&self) -> i64 {
        let mut hasher = DefaultHasher::new();
        self.label.hash(&mut hasher);
        match &self.origin {
            Origin::Read(entry) => (&entry.text, &entry.keywords).hash(&mut hasher),
            Origin::Unread { file, .. } => {
                let times = |file: std::fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
                file.metadata().ok().map(times).hash(&mut hasher);
            }
        }
        hasher.finish().cast_signed()
    }
}

impl Hit {
    pub(in crate::memory) fn piece(&self, label: &str) -> Piece {
        let heading = format!("Memory: {} ({})", self.name, self.sort);
        Piece { path: Some(self.path.clone()), ..Piece::new(Block::Memory, label, &heading, &self.text) }
    }

    pub(super) fn terms(&self) -> Vec<String> {
        [&self.name, &self.text, &self.keywords].into_iter().flat_map(|text| terms(text)).collect()
    }
}

impl From<Memory> for Hit {
    fn from(Memory { name, kind, shelf, text, path }: Memory) -> Self {
        Self { name, sort: format!("{shelf} {kind}"), text, keywords: String::new(), path }
    }
}

impl From<&Item> for Hit {
    fn from(item: &Item) -> Self {
        let artifacts = item.artifacts.join(", ");
        let artifacts = if artifacts.is_empty() { artifacts } else { format!("Artifacts: {}", head(&artifacts, 300)) };
        let lines = [&item.title, &item.summary, &artifacts].map(|line| line.trim());
        let words = ["tags", "concepts"].iter().filter_map(|field| item.metadata.get(*field)).map(ToString::to_string);
        Self {
            name: item.slug.clone(),
            sort: "knowledge item".to_owned(),
            text: lines.into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"),
            keywords: words.collect(),
            path: item.path.clone(),
        }
    }
}

fn read_malac(places: &Places) -> Result<String, Error> {
    match files::read_text(&places.in_project(MALAC_FILE)?, MAX_FILE_BYTES) {
        Ok(text) => Ok(text),
        Err(ReadError::Absent) => Ok(String::new()),
        Err(cause) => Err(Error::invalid(format!("{MALAC_FILE} {cause}. Mend or move it.")).caused_by(cause)),
    }
}

/// Chinese, Japanese, Korean and Thai, in which spaces do not mark the words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}' | '\u{ff66}'..='\u{ff9f}')
        || is_ideograph(c)
}

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// Lower-case words. Unspaced text gives each pair of neighbouring characters, and each ideograph.
fn terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        if word.is_ascii() {
            terms.push(word.to_ascii_lowercase());
            continue;
        }
        let characters: Vec<char> = word.to_lowercase().chars().collect();
        for run in characters.chunk_by(|one, next| is_unspaced(*one) == is_unspaced(*next)) {
            if is_unspaced(run[0]) && run.len() > 1 {
                terms.extend(run.windows(2).map(String::from_iter));
                terms.extend(run.iter().filter(|c| is_ideograph(**c)).map(char::to_string));
            } else {
                terms.push(run.iter().collect());
            }
        }
    }
    terms
}

/// The distinct terms of a prompt. A long one says what it wants at its start or its end.
pub(super) fn query_terms(prompt: &str) -> Vec<String> {
    let prompt = cut_middle(prompt, 8_000).unwrap_or_else(|| prompt.to_owned());
    let mut seen: std::collections::HashSet<String> = STOP_WORDS.split_whitespace().map(str::to_owned).collect();
    let mut terms = terms(&prompt);
    terms.retain(|term| seen.insert(term.clone()));
    if terms.len() > MAX_QUERY_TERMS {
        terms.drain(MAX_QUERY_TERMS / 2..terms.len() - MAX_QUERY_TERMS / 2);
    }
    terms
}
