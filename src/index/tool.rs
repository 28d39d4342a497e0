//! The `project_index` tool, and its bounded answers.

use std::path::Path;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::notes::Notes;
use super::render::{self, section};
use super::scan::{Scan, Snapshot};
use super::{Index, Storage};
use crate::base::error::Logged;
use crate::base::files::without_dots;
use crate::base::text;
use crate::event::ToolKind;
use crate::tool::{Tool, ToolContext, ToolResult, ToolSpec};
use crate::{Error, ErrorKind};

const DESCRIPTION: &str = "Map of this repository. path: its symbols. symbol: where defined. note: keep one.";
const MAX_ANSWER_CHARS: usize = 12_000;
const MAX_LINE_CHARS: usize = 600;

pub(crate) struct IndexTool(pub Index);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    path: Option<String>,
    symbol: Option<String>,
    note: Option<String>,
}

#[async_trait]
impl Tool for IndexTool {
    fn spec(&self) -> ToolSpec {
        let text = json!({ "type": "string" });
        let schema = json!({ "type": "object", "properties": { "path": text, "symbol": text, "note": text } });
        ToolSpec::new("project_index", DESCRIPTION, schema).kind(ToolKind::Search).read_only()
    }

    async fn call(&self, input: Value, context: &ToolContext) -> Result<ToolResult, Error> {
        let input: Input = serde_json::from_value(input).map_err(|cause| {
            Error::invalid(format!("project_index cannot use these arguments: {cause}")).caused_by(cause)
        })?;
        let (index, cwd) = (self.0.clone(), context.cwd.clone());
        let answered = tokio::task::spawn_blocking(move || answer(&index, &input, &cwd)).await;
        answered
            .map_err(|cause| Error::new(ErrorKind::Other, format!("indexing failed: {cause}")).caused_by(cause))?
            .map(Into::into)
    }
}

fn answer(index: &Index, input: &Input, cwd: &Path) -> Result<String, Error> {
    // Some models fill every field, with an empty string for those that they do not mean.
    let [path, symbol, note] = [&input.path, &input.symbol, &input.note]
        .map(|field| field.as_deref().map(str::trim).filter(|text| !text.is_empty()));
    let stores = index.site.storage != Storage::Nothing;
    if note.is_some() && !stores {
        return Err(Error::invalid("this session stores nothing, so it cannot keep a note"));
    }
    let snapshot = index.scan(Scan::default());
    let path = path.map(|path| locate(&index.site.project.root, &snapshot, path, cwd)).transpose()?.unwrap_or_default();
    if let Some(note) = note {
        let note = if path.is_empty() { note.to_owned() } else { format!("{path}: {note}") };
        return index.publish(&snapshot, Some(&note)).map(|_| "Noted.".to_owned());
    }
    if stores {
        // The answer does not depend on the file, so a full disk need not fail it.
        index.publish(&snapshot, None).or_log("write the index");
    }
    let notes = || Notes::load(&index.site).map_or_else(|error| error.message, |notes| notes.text);
    Ok(match symbol {
        Some(symbol) => by_symbol(&snapshot, symbol, &path),
        None if path.is_empty() => overview(&snapshot, &notes()),
        None => by_path(&snapshot, &path, &notes()),
    })
}

/// A path as the index spells it. It is read from the root, or failing that from the working directory.
fn locate(root: &Path, snapshot: &Snapshot, path: &str, cwd: &Path) -> Result<String, Error> {
    let from = |base: &Path| Some(without_dots(&base.join(path)).strip_prefix(root).ok()?.to_str()?.to_owned());
    let spellings: Vec<_> = [root, cwd].into_iter().filter_map(from).collect();
    let is_known = |path: &&String| snapshot.files.keys().any(|file| Path::new(file).starts_with(path));
    let chosen = spellings.iter().find(is_known).or(spellings.first()).cloned();
    chosen.ok_or_else(|| Error::invalid(format!("{path} is outside the repository. Give a path from its root.")))
}

fn overview(snapshot: &Snapshot, notes: &str) -> String {
    let share = MAX_ANSWER_CHARS / 3;
    [
        render::summary(snapshot),
        section("Tree", &bounded(&render::tree(snapshot, "", 2), share)),
        section("Manifests", &bounded(&render::packages(snapshot), share)),
        section("Notes", &text::cut_middle(notes, share).unwrap_or_else(|| notes.to_owned())),
    ]
    .concat()
}

/// A file's symbols, or a folder's subfolders and files.
fn by_path(snapshot: &Snapshot, path: &str, notes: &str) -> String {
    let answer = match snapshot.files.get(path) {
        Some(outline) => {
            let symbols: String = outline.symbols.iter().map(|symbol| format!("  - {}\n", symbol.0)).collect();
            format!("- {path}\n{}{symbols}", render::facts(outline))
        }
        None => {
            let prefix = format!("{path}/");
            let mut inside: Vec<_> = snapshot.files.iter().filter(|(file, _)| file.starts_with(&prefix)).collect();
            inside.sort_by_key(|(file, _)| file.matches('/').count());
            let line =
                |(file, outline): (&String, _)| text::summary(&render::file(file, outline), MAX_LINE_CHARS) + "\n";
            render::tree(snapshot, &prefix, 1) + &inside.into_iter().map(line).collect::<String>()
        }
    };
    if answer.is_empty() {
        return format!(
            "The index has nothing at {path}. Paths start at the repository's root.\n{}",
            render::limits(snapshot)
        );
    }
    let about: String = notes.lines().filter(|note| note.contains(path)).flat_map(|note| [note, "\n"]).collect();
    bounded(&answer, MAX_ANSWER_CHARS * 5 / 6) + &section("Notes", &bounded(&about, MAX_ANSWER_CHARS / 6))
}

/// The symbols under `path` whose names hold `wanted` in any case, the closest matches first.
fn by_symbol(snapshot: &Snapshot, wanted: &str, path: &str) -> String {
    let lowered = wanted.to_lowercase();
    let mut found = Vec::new();
    for (file, outline) in snapshot.files.iter().filter(|(file, _)| Path::new(file).starts_with(path)) {
        for (kind, name, line) in outline.symbols.iter().filter_map(|symbol| symbol.parts()) {
            if name.to_lowercase().contains(&lowered) {
                found.push(((name != wanted, name.len()), format!("{file}:{line} {kind} {name}\n")));
            }
        }
    }
    if found.is_empty() {
        let hint = "No top-level symbol has that name. Search the text for a member or a local name.";
        return format!("{hint}\n{}", render::limits(snapshot));
    }
    found.sort_by_key(|(closeness, _)| *closeness);
    bounded(&found.into_iter().map(|(_, line)| line).collect::<String>(), MAX_ANSWER_CHARS)
}

/// The whole lines that fit in `chars`, and a count of the rest.
fn bounded(lines: &str, chars: usize) -> String {
    let kept = &lines[..text::head(lines, chars).rfind('\n').map_or(0, |end| end + 1)];
    match lines[kept.len()..].lines().count() {
        0 => kept.to_owned(),
        more => format!("{kept}[{more} more lines. Ask for a narrower path or symbol.]\n"),
    }
}
