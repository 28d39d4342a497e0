//! What kinet works out about a project by looking at it: what its parts are, and what its docs are about.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::entries;
use super::rules::markdown;
use super::settings::{ContextSettings, Discovery};
use crate::base::files;
use crate::base::text::{head, summary};
use crate::blocks::{Block, Piece};
use crate::workspace::Project;

const MAX_PARTS: usize = 40;
/// Folders that only group the parts inside them.
const GROUPS: [&str; 7] = ["apps", "crates", "libs", "modules", "packages", "plugins", "services"];
const MAX_DOCS: usize = 60;
const MAX_CHARS: usize = 6_000;
/// The most folders that are looked into, so that a large tree of docs costs no more than a small one.
const MAX_FOLDERS: usize = 40;
const MAX_FILE_BYTES: u64 = 1 << 20;
const TOP_DOCS: [&str; 3] = ["readme", "architecture", "contributing"];
const DOC_FOLDERS: [&str; 7] = ["docs", "doc", "adr", "adrs", "decisions", "decision-records", "architecture"];
const EXTENSIONS: [&str; 6] = ["md", "mdx", "markdown", "rst", "adoc", "txt"];
const TITLE_CHARS: usize = 80;
const SENTENCE_CHARS: usize = 160;

/// It is fixed when a session opens, so that an agent's own work does not change its system prompt.
#[derive(Debug, Clone, Default)]
pub(crate) struct ProjectMap {
    /// The working directory from the root, unless it is the root.
    pub part: Option<String>,
    /// The folders beside it and beside each of its parents, the nearest first.
    pub other_parts: Vec<String>,
    pub docs: Vec<Doc>,
    pub pieces: Vec<Piece>,
}

impl ProjectMap {
    pub(crate) fn survey(project: &Project, settings: &ContextSettings) -> Self {
        let part = (project.cwd != project.root).then(|| project.label(&project.cwd));
        let above = project.folders().into_iter().rev().skip(1);
        let siblings = above.flat_map(|folder| entries(folder).1).filter(|sibling| !project.cwd.starts_with(sibling));
        let mut other_parts: Vec<_> = siblings.flat_map(members).map(|part| project.label(&part)).collect();
        let layout = part.as_ref().filter(|_| !other_parts.is_empty()).map(|part| layout(project, part, &other_parts));
        other_parts.truncate(MAX_PARTS);
        if settings.discovery() == Discovery::Minimal {
            return Self { part, other_parts, ..Self::default() };
        }
        let (docs, docs_piece) = if settings.docs() { docs_map(project) } else { Default::default() };
        Self { part, other_parts, docs, pieces: layout.into_iter().chain(docs_piece).collect() }
    }
}

/// Where the working directory sits in a larger repository.
fn layout(project: &Project, part: &str, others: &[String]) -> Piece {
    let up = "../".repeat(Path::new(part).iter().count());
    let mut parts: String = others.iter().take(MAX_PARTS).map(|part| format!("- {part}/\n")).collect();
    if others.len() > MAX_PARTS {
        parts += &format!("- and {} more\n", others.len() - MAX_PARTS);
    }
    let body = format!(
        "You are working in {part}/, one part of a larger repository whose root is {} ({up}). Its other parts, \
         from the root:\n\n{parts}\nYou may read and change them when the task reaches them. When a task spans the \
         whole repository, suggest that the user open its root.",
        project.root.display()
    );
    Piece::new(Block::Context, "layout", "Repository layout", &body)
}

fn members(folder: PathBuf) -> Vec<PathBuf> {
    let inside = if GROUPS.iter().any(|group| folder.ends_with(group)) { entries(&folder).1 } else { Vec::new() };
    if inside.is_empty() { vec![folder] } else { inside }
}

/// A document in the docs map.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Doc {
    /// Its path from the repository root.
    pub path: String,
    /// Its first heading.
    pub title: Option<String>,
    /// Its first sentence.
    pub summary: Option<String>,
}

impl Doc {
    fn line(&self) -> String {
        let title = self.title.as_ref().map(|title| format!(": {title}")).unwrap_or_default();
        let summary = self.summary.as_ref().map(|summary| format!(" — {summary}")).unwrap_or_default();
        format!("- {}{title}{summary}", self.path)
    }
}

/// A line for each document, so that the agent knows what it could read.
fn docs_map(project: &Project) -> (Vec<Doc>, Option<Piece>) {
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
    let list = lines.collect::<Vec<_>>().join("\n");
    let body = format!("Read these when they bear on the task. Paths start at the root.\n\n{list}");
    let mut piece = Piece::new(Block::Context, "docs-map", "Project docs", &body);
    if is_cut {
        piece.report.mark_cut(piece.report.chars, format!("only the {} nearest documents are listed", docs.len()));
    }
    (docs, Some(piece))
}

/// The top documents of each folder up to the root, then those in their doc folders, shallow before deep. Also gives
/// the number of folders that were not looked into.
fn candidates(project: &Project) -> (Vec<PathBuf>, usize) {
    let (mut found, mut queue) = (Vec::new(), VecDeque::new());
    for folder in project.folders().into_iter().rev() {
        let (files, folders) = entries(folder);
        let files = files.into_iter().chain(entries(&folder.join(".github")).0);
        let files: Vec<_> = files.filter(|path| path.extension().is_none() || is_doc(path)).collect();
        for top in TOP_DOCS {
            let is_top = |path: &&PathBuf| path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(top));
            found.extend(files.iter().filter(is_top).cloned());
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
    let (heading, summary) = title_and_first_sentence(head(&whole, 16_000));
    let title = markdown::parse(&whole).text("title").and_then(|title| tidy(&title, TITLE_CHARS)).or(heading);
    Some(Doc { path: project.label(path), title, summary })
}

/// The first heading, and the first sentence that is prose: not a badge, a row of links, HTML, a list or code.
fn title_and_first_sentence(markdown: &str) -> (Option<String>, Option<String>) {
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
        | Options::ENABLE_TABLES
        | Options::ENABLE_GFM;
    let (mut title, mut words, mut has_prose) = (None, String::new(), false);
    let (mut links, mut hidden) = (0, 0);
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Start(Tag::Image { .. } | Tag::List(_) | Tag::Table(_)) => hidden += 1,
            Event::End(TagEnd::Image | TagEnd::List(_) | TagEnd::Table) => hidden -= 1,
            _ if hidden > 0 => {}
            Event::Start(Tag::Heading { .. } | Tag::Paragraph) => (words, has_prose) = (String::new(), false),
            Event::Start(Tag::Link { .. }) => links += 1,
            Event::End(TagEnd::Link) => links -= 1,
            Event::Text(text) | Event::Code(text) => {
                has_prose |= links == 0 && text.contains(char::is_alphabetic);
                words += &text;
            }
            Event::SoftBreak | Event::HardBreak => words.push(' '),
            Event::Html(html) if title.is_none() && html.contains("<h1") => {
                title = tidy(&without_tags(&html), TITLE_CHARS)
            }
            Event::End(TagEnd::Heading(_)) if title.is_none() => title = tidy(&words, TITLE_CHARS),
            // AsciiDoc's title.
            Event::End(TagEnd::Paragraph) if title.is_none() && words.starts_with("= ") => {
                title = tidy(&words[2..], TITLE_CHARS)
            }
            Event::End(TagEnd::Paragraph) if has_prose && is_sentence(&words) => {
                return (title, tidy(first_sentence(&words), SENTENCE_CHARS));
            }
            _ => {}
        }
    }
    (title, None)
}

/// Passes over directives, and the `Date: …` and `Accepted` that a decision record opens with.
fn is_sentence(words: &str) -> bool {
    let is_markup =
        ["..", ":", "[!", "import ", "Date:", "Status:", "|"].iter().any(|start| words.trim_start().starts_with(start));
    !is_markup && (words.trim().contains(' ') || !words.is_ascii() || words.ends_with('.'))
}

fn first_sentence(words: &str) -> &str {
    let ends_sentence = |&(at, mark): &(usize, char)| match mark {
        '。' | '！' | '？' => true,
        '.' | '!' | '?' => {
            words[at + 1..].starts_with(' ')
                && !["e.g", "i.e", " vs", " etc"].iter().any(|short| words[..at].ends_with(short))
        }
        _ => false,
    };
    words.char_indices().find(ends_sentence).map_or(words, |(at, mark)| &words[..at + mark.len_utf8()])
}

fn without_tags(html: &str) -> String {
    html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect()
}

fn tidy(words: &str, chars: usize) -> Option<String> {
    Some(summary(&words.split_whitespace().collect::<Vec<_>>().join(" "), chars)).filter(|words| !words.is_empty())
}

#[cfg(test)]
mod tests {
    use super::title_and_first_sentence;

    #[test]
    fn the_first_sentence_is_prose() {
        let cases = [
            ("# Shop\n\nSells *tea*, e.g. sencha. And more.", "Shop", "Sells tea, e.g. sencha."),
            ("# Shop [![ci](a.svg)](b)\n\n[![ci](a.svg)](b) ![x](y)\n\nSells\ntea.", "Shop", "Sells tea."),
            (
                "<h1 align=center>Shop</h1>\n<p><img src=x></p>\n\n[Docs](a) | [中文](b)\n\nSells `tea`.",
                "Shop",
                "Sells tea.",
            ),
            ("---\nlayout: page\n---\n# 茶店\n\n- [目录](#a)\n\n我们卖茶。还有别的。", "茶店", "我们卖茶。"),
            ("Shop\n====\n\n.. image:: x\n\n```\ncode here\n```\n\nSells tea.", "Shop", "Sells tea."),
            (
                "# 1. Use cents\n\nDate: 2026-01-02\n\n## Status\n\nAccepted\n\nFloats round.",
                "1. Use cents",
                "Floats round.",
            ),
        ];
        for (markdown, title, sentence) in cases {
            assert_eq!(title_and_first_sentence(markdown), (Some(title.to_owned()), Some(sentence.to_owned())));
        }
    }
}
