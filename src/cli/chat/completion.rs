//! What Tab offers: commands and their arguments, skills, and paths after `@`.

use std::path::{Path, PathBuf};

use kinet::{Definition, Runner};
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;

use super::commands::COMMANDS;
use crate::cli::options::ACCESS_LEVELS;
use crate::cli::output::{clip, printable, terminal_size};

const EFFORTS: [&str; 4] = ["low", "medium", "high", "default"];
/// A search by name stops after this many entries, so that Tab stays quick in a huge folder.
const MOST_SEARCHED: usize = 50_000;
const MOST_FOUND: usize = 40;

#[derive(Clone)]
pub struct Completion {
    pub runner: Runner,
    pub engine: String,
    pub cwd: PathBuf,
}

impl Completion {
    /// Read anew each time, since a turn may have written one.
    pub fn skills(&self) -> Vec<Definition> {
        let skills = self.runner.session(&self.engine).cwd(&self.cwd).skills();
        skills.inspect_err(|error| tracing::warn!("cannot list the skills: {error}")).unwrap_or_default()
    }

    fn commands(&self, typed: &str) -> Vec<Pair> {
        let own = COMMANDS.iter().map(|(_, name, _, what)| (name.to_string(), what.to_string()));
        let skills = self.skills().into_iter().map(|skill| (skill.name, skill.description.unwrap_or_default()));
        let found: Vec<_> = own.chain(skills).filter(|(name, _)| name.starts_with(typed)).collect();
        let widest = found.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let room = terminal_size().0.saturating_sub(3);
        let pair = |(name, what): (String, String)| Pair {
            display: clip(&format!("/{name:widest$}  {}", what.replace(['\n', '\t'], " ")), room),
            replacement: format!("/{name} "),
        };
        found.into_iter().map(pair).collect()
    }

    fn arguments(&self, command: &str, typed: &str) -> Vec<Pair> {
        let choices = match command {
            "/engine" => self.runner.engine_names(),
            "/access" => ACCESS_LEVELS.to_vec(),
            "/effort" => EFFORTS.to_vec(),
            _ => Vec::new(),
        };
        let pair = |choice: &str| Pair { display: choice.to_owned(), replacement: choice.to_owned() };
        choices.into_iter().filter(|choice| choice.starts_with(typed)).map(pair).collect()
    }

    /// The entries of a folder that start as typed, or else the files at any depth whose names do.
    fn paths(&self, typed: &str) -> Vec<Pair> {
        let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
        let root = self.cwd.join(folder);
        let search = |depth| {
            let mut walk = ignore::WalkBuilder::new(&root);
            walk.max_depth(depth).hidden(!start.starts_with('.')).filter_entry(|entry| entry.file_name() != ".git");
            let entries = walk.build().take(MOST_SEARCHED).flatten().filter(|entry| entry.depth() > 0);
            let named = entries.filter(|entry| entry.file_name().to_str().is_some_and(|name| name.starts_with(start)));
            let mut found: Vec<_> = named.filter_map(|entry| path_pair(folder, &root, entry.path())).collect();
            found.sort_by(|one, other| one.display.cmp(&other.display));
            found
        };
        let near = search(Some(1));
        if !near.is_empty() {
            return near;
        }
        let mut deep = search(None);
        deep.truncate(MOST_FOUND);
        if deep.len() > 1 {
            // They are only listed, since the start that they share would replace what was typed.
            deep.iter_mut().for_each(|pair| pair.replacement = typed.to_owned());
        }
        deep
    }
}

fn path_pair(folder: &str, root: &Path, path: &Path) -> Option<Pair> {
    let name = path.strip_prefix(root).ok()?.to_str()?;
    let (mark, ending) = if path.is_dir() { ("/", "/") } else { ("", " ") };
    Some(Pair { display: format!("{name}{mark}"), replacement: format!("{folder}{name}{ending}") })
}

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let word = line[..cursor].rsplit(char::is_whitespace).next().unwrap_or_default();
        let start = cursor - word.len();
        let (start, mut found) = match (word.strip_prefix('@'), word.strip_prefix('/')) {
            (Some(path), _) => (start + 1, self.paths(path)),
            (_, Some(name)) if start == 0 => (0, self.commands(name)),
            _ => (start, self.arguments(line[..start].trim(), word)),
        };
        // A repository chooses its files' names, and the editor prints them as they are.
        let is_inert = |text: &String| printable(text) == *text && !text.contains(['\n', '\t']);
        found.retain(|pair| is_inert(&pair.display) && is_inert(&pair.replacement));
        Ok((start, found))
    }
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}

impl Validator for Completion {}

impl rustyline::Helper for Completion {}
