//! The `project_index` tool.

use std::path::Path;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::notes::Notes;
use super::scan::{Scan, Snapshot};
use super::{Index, Storage, query};
use crate::base::error::Logged;
use crate::base::files::without_dots;
use crate::event::ToolKind;
use crate::tool::{Tool, ToolContext, ToolResult, ToolSpec};
use crate::{Error, ErrorKind};

const DESCRIPTION: &str = "Look things up in an up-to-date map of this repository. With no arguments: its folders, \
    packages and notes. With `path`: the top-level symbols of a file, or of a folder's files. With `symbol`: where \
    top-level definitions and Markdown headings of that name are. With `note`: keep a fact about the layout for later \
    sessions.";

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
        let schema = json!({
            "type": "object",
            "properties": {
                "path": {"type": "string", "description": "A file or folder, from the repository's root"},
                "symbol": {"type": "string", "description": "A name or part of one, in any case"},
                "note": {"type": "string", "description": "One line to add to the notes"},
            },
            "additionalProperties": false,
        });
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
        Some(symbol) => query::by_symbol(&snapshot, symbol, &path),
        None if path.is_empty() => query::overview(&snapshot, &notes()),
        None => query::by_path(&snapshot, &path, &notes()),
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
