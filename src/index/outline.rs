//! What the index keeps of one file.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::{Deserialize, Serialize};

use super::symbol::Symbol;
use super::{languages, manifests};

const MAX_SYMBOLS: usize = 1_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outline {
    pub symbols: Vec<Symbol>,
    /// What the file says of its package, a line for each kind of fact, if it is a manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Vec<String>>,
}

/// Whether there is anything to learn by reading the file.
pub(super) fn wanted(path: &str) -> bool {
    languages::outlined(path).is_some() || manifests::is_manifest(path)
}

impl Outline {
    pub(super) fn of(path: &str, text: &str) -> Self {
        let mut symbols = match languages::outlined(path) {
            Some(languages::MARKDOWN) => headings(text),
            #[cfg(feature = "symbols")]
            Some(language) => super::parse::find(language, text).unwrap_or_default(),
            _ => Vec::new(),
        };
        symbols.truncate(MAX_SYMBOLS);
        Self { symbols, manifest: manifests::describe(path, text) }
    }
}

/// The headings of a Markdown file, outside its code blocks and front matter.
fn headings(text: &str) -> Vec<Symbol> {
    let (mut line, mut counted) = (1, 0);
    let events = Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter();
    let found = events.filter_map(|(event, range)| {
        let Event::Start(Tag::Heading { level, .. }) = event else { return None };
        line += text[counted..range.start].matches('\n').count();
        counted = range.start;
        let title = text[range].lines().next()?.trim_start_matches('#').trim().trim_end_matches(" #");
        (!title.is_empty()).then(|| Symbol::new(&"#".repeat(level as usize), title, line))
    });
    found.collect()
}
