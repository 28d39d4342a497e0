//! The files that a prompt names or a tool touches.

use std::path::PathBuf;

use crate::base::files::without_dots;
use crate::event::AgentEvent;
use crate::workspace::Project;

/// The most words of one prompt or command that are tried as paths.
const MAX_CANDIDATES: usize = 5_000;

pub(crate) fn by_words(text: &str, project: &Project) -> Vec<PathBuf> {
    let paths = path_like_words(text).flat_map(|word| [project.cwd.join(word), project.root.join(word)]);
    paths.map(|path| without_dots(&path)).collect()
}

pub(crate) fn by_event(event: &AgentEvent, project: &Project) -> Vec<PathBuf> {
    match event {
        AgentEvent::ToolStarted(tool) => {
            let in_command = by_words(tool.command.as_deref().unwrap_or_default(), project);
            tool.paths.iter().map(|path| without_dots(path)).chain(in_command).collect()
        }
        AgentEvent::ToolCompleted(tool) => tool.changes.iter().map(|change| without_dots(&change.path)).collect(),
        AgentEvent::Steered(steer) => by_words(&steer.text, project),
        _ => Vec::new(),
    }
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
