//! The Notes section. Its lasting copy is in kinet's home, and a hand edit of `index.md` is merged into that.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::render::TITLE;
use super::site::{Place, Site, unreadable, write_private};
use crate::Error;
use crate::base::files::{self, ReadError};

const HEADING: &str = "## Notes";
const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_NOTE_CHARS: usize = 1_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Notes {
    version: u32,
    pub text: String,
    /// What each `index.md` said when last seen, so that an edit can be told from an old copy.
    shown: BTreeMap<Place, String>,
}

impl Notes {
    pub(super) fn load(site: &Site) -> Result<Self, Error> {
        let mut notes = Self::stored(site)?;
        for place in site.readable_places() {
            let path = site.index_file(place);
            let document =
                match files::read_bytes(&path, MAX_FILE_BYTES).map(|bytes| files::decode_to_edit(&path, &bytes)) {
                    Ok(Err(_)) if place == Place::Cache => continue,
                    Ok(document) => document?.text,
                    Err(cause) if matches!(cause, ReadError::Absent) || place == Place::Cache => continue,
                    Err(cause) => return Err(unreadable(&path, &cause)),
                };
            // An `index.md` that someone wrote by hand is all notes.
            let by_hand = place == Place::Project && !document.contains(TITLE) && !document.trim().is_empty();
            if let Some(section) = section(&document).or(by_hand.then(|| document.trim())) {
                let before = notes.shown.insert(place, section.to_owned()).unwrap_or_default();
                notes.text = merge(&before, section, &notes.text);
            }
        }
        Ok(notes)
    }

    fn stored(site: &Site) -> Result<Self, Error> {
        let path = site.notes_file();
        let notes: Self = match files::read_bytes(&path, MAX_FILE_BYTES) {
            Ok(bytes) => serde_json::from_slice(&bytes)
                .map_err(|cause| unreadable(&path, &format_args!("holds damaged notes: {cause}")).caused_by(cause))?,
            Err(ReadError::Absent) => return Ok(Self { version: VERSION, ..Self::default() }),
            Err(cause) => return Err(unreadable(&path, &cause)),
        };
        if notes.version == VERSION { Ok(notes) } else { Err(unreadable(&path, &"is from a later kinet")) }
    }

    pub(super) fn save(&self, site: &Site) -> Result<(), Error> {
        let path = site.notes_file();
        if self.text.is_empty() && !path.exists() {
            return Ok(());
        }
        write_private(&path, &serde_json::to_vec_pretty(self).map_err(|cause| unreadable(&path, &cause))?)
    }

    /// Adds one line, unless it is there already.
    pub(super) fn add(&mut self, note: &str) -> Result<(), Error> {
        if note.chars().count() > MAX_NOTE_CHARS {
            return Err(Error::invalid(format!("a note holds at most {MAX_NOTE_CHARS} characters. Shorten it.")));
        }
        let line = format!("- {}", super::symbol::one_line(note, MAX_NOTE_CHARS));
        if !self.text.lines().any(|present| present == line) {
            self.text = format!("{}\n{line}", self.text).trim().to_owned();
        }
        Ok(())
    }

    pub(super) fn mark_shown(&mut self, place: Place) {
        self.shown.insert(place, self.text.clone());
    }

    pub(super) fn appended_to(&self, generated: String) -> String {
        let end = if self.text.is_empty() { "" } else { "\n" };
        format!("{generated}\n{HEADING}\n{end}{}{end}", self.text)
    }
}

/// Everything after the heading. No generated line can look like it.
fn section(document: &str) -> Option<&str> {
    let mut offset = 0;
    document.split_inclusive('\n').find_map(|line| {
        offset += line.len();
        (line.trim_end() == HEADING).then(|| document[offset..].trim())
    })
}

/// `edited` and `stored` both grew from `base`. Keeps the lines that either added, and drops those that either removed.
fn merge(base: &str, edited: &str, stored: &str) -> String {
    if edited == base {
        return stored.to_owned();
    }
    let [in_base, in_edited, in_stored] = [base, edited, stored].map(|text| text.lines().collect::<HashSet<_>>());
    let kept = edited.lines().filter(|line| in_stored.contains(line) || !in_base.contains(line));
    let added = stored.lines().filter(|line| !in_base.contains(line) && !in_edited.contains(line));
    kept.chain(added).collect::<Vec<_>>().join("\n").trim().to_owned()
}
