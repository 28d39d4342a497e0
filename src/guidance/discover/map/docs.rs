//! The docs map: a line for each document, so that the agent knows what it could read.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::outline;
use crate::base::{files, text};
use crate::blocks::{Block, Piece, PieceStatus};
use crate::guidance::discover::entries::entries;
use crate::workspace::Project;

const MAX_DOCS: usize = 60;
const MAX_CHARS: usize = 6_000;
/// The most folders that are looked into, so that a large tree of docs costs no more than a small one.
const MAX_FOLDERS: usize = 40;
const MAX_FILE_BYTES: u64 = 1 << 20;
const TOP_DOCS: [&str; 3] = ["readme", "architecture", "contributing"];
const DOC_FOLDERS: [&str; 7] = ["docs", "doc", "adr", "adrs", "decisions", "decision-records", "architecture"];
const EXTENSIONS: [&str; 6] = ["md", "mdx", "markdown", "rst", "adoc", "txt"];

/// A document in the docs map.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Doc {
    /// Its path from the repository root.
    pub path: String,
    /// Its first heading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Its first sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
}

impl Doc {
    fn line(&self) -> String {
        let title = self.title.as_ref().map(|title| format!(": {title}")).unwrap_or_default();
        let summary = self.summary.as_ref().map(|summary| format!(" — {summary}")).unwrap_or_default();
        format!("- {}{title}{summary}", self.path)
    }
}

pub(super) fn map(project: &Project) -> (Vec<Doc>, Option<Piece>) {
    let (candidates, unvisited_folders) = candidates(project);
    let mut candidates = candidates.into_iter();
    let (mut docs, mut chars, mut seen) = (Vec::new(), 0, HashSet::new());
    for path in candidates.by_ref().take(2 * MAX_DOCS) {
        let is_new = path.canonicalize().is_ok_and(|real| project.owns(&real) && seen.insert(real));
        let Some(doc) = is_new.then(|| read(project, &path)).flatten() else { continue };
        chars += doc.line().chars().count();
        docs.push(doc);
        if docs.len() == MAX_DOCS || chars >= MAX_CHARS {
            break;
        }
    }
    if docs.is_empty() {
        return (docs, None);
    }
    let is_cut = candidates.len() + unvisited_folders > 0;
    let lines = docs.iter().map(Doc::line).chain(is_cut.then(|| "- More are not listed.".to_owned()));
    let body = format!(
        "Read these when they bear on the task. Paths start at the root.\n\n{}",
        lines.collect::<Vec<_>>().join("\n")
    );
    let mut piece = Piece::new(Block::Context, "docs-map", "Project docs", &body);
    if is_cut {
        piece.report.status = PieceStatus::Cut;
        piece.report.reason = Some(format!("only the {} nearest documents are listed", docs.len()));
    }
    (docs, Some(piece))
}

/// The top documents of each folder up to the root, then those in their doc folders, shallow before deep. Also gives
/// the number of folders that were not looked into.
fn candidates(project: &Project) -> (Vec<PathBuf>, usize) {
    let (mut found, mut queue) = (Vec::new(), VecDeque::new());
    for folder in project.folders().into_iter().rev() {
        let (files, folders) = entries(folder);
        let files: Vec<_> = files.into_iter().chain(entries(&folder.join(".github")).0).collect();
        for top in TOP_DOCS {
            let is_top = |path: &&PathBuf| path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(top));
            found
                .extend(files.iter().filter(is_top).filter(|path| path.extension().is_none() || is_doc(path)).cloned());
        }
        let is_named = |path: &Path, name: &str| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
        queue.extend(folders.into_iter().filter(|path| DOC_FOLDERS.iter().any(|name| is_named(path, name))));
    }
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = queue.pop_front().filter(|_| found.len() <= 2 * MAX_DOCS) else { break };
        let (files, folders) = entries(&folder);
        found.extend(files.into_iter().filter(|path| is_doc(path) && !path.ends_with("requirements.txt")));
        queue.extend(folders);
    }
    (found, queue.len())
}

fn is_doc(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

fn read(project: &Project, path: &Path) -> Option<Doc> {
    let whole = files::read_text(path, MAX_FILE_BYTES).ok().filter(|text| !text.trim().is_empty())?;
    let (title, summary) = outline::title_and_first_sentence(text::head(&whole, 16_000));
    Some(Doc { path: project.label(path), title, summary })
}
