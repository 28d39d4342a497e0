//! The index as Markdown. The same files always give the same text.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::outline::Outline;
use super::scan::Snapshot;
use super::{languages, manifests};

pub(super) const TITLE: &str = "# Project index";
const PREFACE: &str = "<!-- kinet index, version 1. Generated: edit only the Notes at the end, which are kept. -->";

/// Everything but the notes.
pub(super) fn document(snapshot: &Snapshot) -> String {
    let outlined = snapshot.files.iter().filter(|(path, _)| languages::outlined(path).is_some());
    [
        format!("{TITLE}\n\n{PREFACE}\n\n{}", summary(snapshot)),
        section("Tree", &tree(snapshot, "", usize::MAX)),
        section("Manifests", &packages(snapshot)),
        section("Files (kind name:line)", &outlined.map(|(path, outline)| file(path, outline)).collect::<String>()),
    ]
    .concat()
}

pub(super) fn section(title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("\n## {title}\n\n{body}") }
}

pub(super) fn summary(snapshot: &Snapshot) -> String {
    let mut tally = Tally::default();
    snapshot.files.keys().for_each(|path| tally.count(languages::of(path)));
    format!("{}\n{}", tally.describe(), limits(snapshot))
}

/// What the index lacks, if anything.
pub(super) fn limits(snapshot: &Snapshot) -> String {
    let mut text = String::new();
    if snapshot.left_out > 0 {
        text += &format!("Files left out by `index_max_files`: {}.\n", snapshot.left_out);
    }
    if snapshot.unopened_folders > 0 {
        let (limit, unopened) = (super::walk::MAX_ENTRIES, snapshot.unopened_folders);
        text += &format!("Folders left unopened after {limit} entries: {unopened}.\n");
    }
    if !cfg!(feature = "symbols") {
        text += "No symbols are listed: kinet was built without its `symbols` feature.\n";
    }
    text
}

/// The folders under `prefix`, which is empty or ends in a slash, down to `depth` levels.
pub(super) fn tree(snapshot: &Snapshot, prefix: &str, depth: usize) -> String {
    let mut folders: BTreeMap<&str, Tally> = BTreeMap::new();
    for path in snapshot.files.keys().filter_map(|path| path.strip_prefix(prefix)) {
        let language = languages::of(path);
        for (end, _) in path.match_indices('/').take(depth) {
            folders.entry(&path[..=end]).or_default().count(language);
        }
    }
    let line = |(folder, tally): (&&str, &Tally)| {
        format!("{}- {prefix}{folder} {}\n", "  ".repeat(folder.matches('/').count() - 1), tally.describe())
    };
    folders.iter().map(line).collect()
}

pub(super) fn packages(snapshot: &Snapshot) -> String {
    let manifests = snapshot.files.iter().filter(|(_, outline)| outline.manifest.is_some());
    let described = manifests.map(|(path, outline)| format!("- {path}\n{}", facts(outline)));
    let entries = snapshot.files.keys().filter(|path| manifests::is_entry_point(path));
    described.chain(entries.map(|path| format!("- {path} is an entry point\n"))).collect()
}

pub(super) fn facts(outline: &Outline) -> String {
    outline.manifest.iter().flatten().map(|fact| format!("  - {fact}\n")).collect()
}

pub(super) fn file(path: &str, outline: &Outline) -> String {
    let symbols: Vec<_> = outline.symbols.iter().map(|symbol| symbol.0.as_str()).collect();
    format!("- {path}{}{}\n", if symbols.is_empty() { "" } else { ": " }, symbols.join(", "))
}

#[derive(Default)]
struct Tally {
    files: usize,
    languages: BTreeMap<&'static str, usize>,
}

impl Tally {
    fn count(&mut self, language: Option<&'static str>) {
        self.files += 1;
        if let Some(language) = language {
            *self.languages.entry(language).or_default() += 1;
        }
    }

    fn describe(&self) -> String {
        let mut languages: Vec<_> = self.languages.iter().collect();
        languages.sort_by_key(|(_, count)| Reverse(**count));
        let languages: Vec<_> = languages.iter().map(|(name, count)| format!("{name} {count}")).collect();
        let files = format!("{} file{}", self.files, if self.files == 1 { "" } else { "s" });
        if languages.is_empty() { files } else { format!("{files} ({})", languages.join(", ")) }
    }
}
