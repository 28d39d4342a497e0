//! `.kinet/KNOWLEDGE.md`: kinet's list between two markers, and the user's own bytes around them.

use std::ops::Range;
use std::path::Path;

use memchr::memmem;

use super::{Kind, Memory};
use crate::Error;
use crate::base::files::{self, Readers};
use crate::base::text::{Decoded, Form, decode, summary};
use crate::memory::Places;
use crate::memory::places::read_if_present;

pub(in crate::memory) const KNOWLEDGE_FILE: &str = ".kinet/KNOWLEDGE.md";
const START: &str = "<!-- kinet:memory:start -->";
const END: &str = "<!-- kinet:memory:end -->";

struct KnowledgeFile {
    bytes: Vec<u8>,
    form: Form,
    /// From the start of one marker to the end of the other.
    generated: Option<Range<usize>>,
}

impl KnowledgeFile {
    fn read(places: &Places) -> Result<Self, Error> {
        let bytes = read_if_present(&places.in_project(KNOWLEDGE_FILE)?)?.unwrap_or_default();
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
        Ok(Self { bytes, form, generated })
    }

    /// The user's bytes, with `middle` in place of the list.
    fn around(&self, middle: &str) -> Vec<u8> {
        match &self.generated {
            Some(list) => [&self.bytes[..list.start], &self.form.fragment(middle), &self.bytes[list.end..]].concat(),
            None if self.bytes.is_empty() => self.form.file(&format!("{middle}\n")),
            None => [self.bytes.clone(), self.form.fragment(&format!("\n{middle}\n"))].concat(),
        }
    }
}

/// Fails if the list could not be rewritten without risk to the user's text.
pub(super) fn check(places: &Places) -> Result<(), Error> {
    KnowledgeFile::read(places).map(drop)
}

/// What stands outside the markers.
pub(in crate::memory) fn users_text(places: &Places) -> Result<String, Error> {
    Ok(decode(&KnowledgeFile::read(places)?.around("")).unwrap_or_default())
}

pub(super) fn rewrite(places: &Places, folder: &Path, memories: &[Memory]) -> Result<(), Error> {
    let file = KnowledgeFile::read(places)?;
    let bytes = file.around(&list(memories));
    if bytes == file.bytes {
        return Ok(());
    }
    // The draft is made under the lock, where the next writer sweeps up after a crash.
    files::replace_from(folder, &places.in_project(KNOWLEDGE_FILE)?, &bytes, Readers::Anyone)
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
