//! The files that a prompt names or a tool touches.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::base::files::without_dots;
use crate::event::{AgentEvent, ToolStarted};
use crate::workspace::Project;

/// The most words of one prompt or command that are tried as paths.
const MAX_CANDIDATES: usize = 5_000;
/// A word with no slash or dot is taken for a folder only after one of these, or as the last argument of a program
/// that lists or searches.
const BEFORE_A_FOLDER: [&str; 7] = ["cd", "pushd", "find", "-C", "--prefix", "--cwd", "--dir"];
const LISTERS: [&str; 3] = ["ls", "tree", "du"];
const SEARCHERS: [&str; 3] = ["rg", "grep", "fd"];
const MAX_FOLDERS: usize = 8;

#[derive(Default, Deserialize)]
struct CommandInput {
    workdir: Option<PathBuf>,
}

pub(crate) fn by_words(text: &str, project: &Project) -> Vec<PathBuf> {
    from_each(text, &[&project.cwd, &project.root])
}

pub(crate) fn by_call(call: &ToolStarted, project: &Project) -> Vec<PathBuf> {
    let mut paths: Vec<_> = call.paths.iter().map(|path| without_dots(path)).collect();
    if let Some(command) = &call.command {
        let start =
            project.cwd.join(CommandInput::deserialize(&call.input).unwrap_or_default().workdir.unwrap_or_default());
        let named = folder_words(command).take(MAX_FOLDERS).map(|word| start.join(word));
        let folders: Vec<_> = named.chain([start.clone()]).map(|folder| without_dots(&folder)).collect();
        paths.extend(from_each(command, &folders));
        paths.extend(folders.into_iter().filter(|folder| *folder != project.cwd));
    }
    paths
}

pub(crate) fn by_event(event: &AgentEvent, project: &Project) -> Vec<PathBuf> {
    match event {
        AgentEvent::ToolStarted(call) => by_call(call, project),
        AgentEvent::ToolCompleted(tool) => tool.changes.iter().map(|change| without_dots(&change.path)).collect(),
        AgentEvent::Steered(steer) => by_words(&steer.text, project),
        _ => Vec::new(),
    }
}

fn from_each(text: &str, folders: &[impl AsRef<Path>]) -> Vec<PathBuf> {
    path_like_words(text).flat_map(|word| folders.iter().map(move |it| without_dots(&it.as_ref().join(word)))).collect()
}

fn folder_words(line: &str) -> impl Iterator<Item = String> {
    line.split([';', '&', '|', '(', ')', '\n']).flat_map(|command| {
        let words = shell_words::split(command).unwrap_or_default();
        let after = words.windows(2).filter(|pair| BEFORE_A_FOLDER.contains(&&*pair[0])).map(|pair| &pair[1]);
        let operands: Vec<_> = words.iter().filter(|word| !word.starts_with('-')).collect();
        let last = match operands[..] {
            [program, .., last] if LISTERS.contains(&&**program) => Some(last),
            [program, _pattern, .., last] if SEARCHERS.contains(&&**program) => Some(last),
            _ => None,
        };
        after.chain(last).filter(|word| !word.contains('.') || word.contains('/')).cloned().collect::<Vec<_>>()
    })
}

/// The words that could be paths. Chinese and Japanese put no space around one, so ASCII runs are tried too.
fn path_like_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`<>,;|=:，。：；、（）「」".contains(c));
    let words = words.flat_map(|word| {
        std::iter::once(word).chain(word.split(|c: char| !c.is_ascii()).filter(move |run| *run != word))
    });
    let words = words
        .map(|word| word.trim_start_matches(['@', '(', '[', '*']).trim_end_matches(['.', '!', '?', ')', ']', '*']));
    let is_file_name =
        |word: &&str| word.contains(['.', '/']) || word.ends_with("file") && word.starts_with(char::is_uppercase);
    words.filter(is_file_name).filter(|word| !word.starts_with("//")).take(MAX_CANDIDATES)
}
