//! Finding the files of a project that run later: git's hooks, agents' settings, and the scripts that those name.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::project::{Project, git_folder};
use super::protected::RUNS_LATER;
use crate::base::files::{self, without_dots};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// How far the search for nested repositories and settings goes, so that a large tree cannot hold up a launch.
const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 5_000;
const MAX_SCRIPTS: usize = 200;
const GENERATED: [&str; 5] = ["node_modules", "target", "dist", "build", "venv"];
/// Programs that take their commands from a file which the command line does not name.
const RUNNERS: [(&str, &str); 6] = [
    ("npm", "package.json"),
    ("pnpm", "package.json"),
    ("yarn", "package.json"),
    ("bun", "package.json"),
    ("make", "Makefile"),
    ("just", "justfile"),
];

/// The guarded names that exist in the first levels under `root`.
pub(super) fn nested(root: &Path) -> Vec<PathBuf> {
    let (mut found, mut queue, mut room) = (Vec::new(), VecDeque::from([(root.to_owned(), 0)]), MAX_ENTRIES);
    while let Some((folder, depth)) = queue.pop_front().filter(|_| room > 0) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let name = entry.file_name().to_string_lossy().into_owned();
            if RUNS_LATER.contains(&name.as_str()) {
                found.push(entry.path());
            } else if depth < MAX_DEPTH
                && !name.starts_with('.')
                && !GENERATED.contains(&name.as_str())
                && entry.file_type().is_ok_and(|kind| kind.is_dir())
            {
                queue.push_back((entry.path(), depth + 1));
            }
        }
    }
    found
}

/// What git runs or reads as config, wherever the repository at `root` has put it.
pub(super) fn of_git(root: &Path) -> Vec<PathBuf> {
    let git = git_folder(root);
    let mut hooks = git.join("hooks");
    let mut found = vec![git.clone()];
    for (file, base) in [(git.join("config"), &*git), (root.join(".gitmodules"), root)] {
        let text = files::read_text(&file, MAX_FILE_BYTES).unwrap_or_default();
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let value = value.trim().trim_matches('"');
            match key.trim().to_ascii_lowercase().as_str() {
                "hookspath" if base == git => hooks = root.join(value),
                "path" if base == git => found.push(git.join(value)),
                "path" => found.extend(Some(root.join(value).join(".git")).filter(|nested| nested.exists())),
                _ => {}
            }
        }
    }
    let links = fs::read_dir(&hooks).into_iter().flatten().flatten().map(|hook| hook.path());
    found.extend(links.filter(|hook| hook.is_symlink()));
    // Husky's hooks only call those in the folder above.
    found.push(if hooks.ends_with(".husky/_") { hooks.with_file_name("") } else { hooks });
    found.iter().map(|path| without_dots(path)).collect()
}

/// The project's files that the commands in a file of `settings` name, and the scripts that those call in turn.
pub(crate) fn scripts_of(settings: &Path, project: &Project) -> BTreeSet<PathBuf> {
    let is_table = settings.extension().is_some_and(|extension| extension == "json" || extension == "toml");
    let text = if is_table { files::read_text(settings, MAX_FILE_BYTES).unwrap_or_default() } else { String::new() };
    let mut commands = String::new();
    gather_strings(
        &serde_json::from_str(&text).ok().or_else(|| toml::from_str(&text).ok()).unwrap_or_default(),
        &mut commands,
    );
    let (mut found, mut queue) = (BTreeSet::new(), vec![(commands, settings.to_owned())]);
    while let Some((text, origin)) = queue.pop().filter(|_| found.len() < MAX_SCRIPTS) {
        // A script names many files that it only reads.
        let could_run = |path: &PathBuf| {
            let is_executable = path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
            origin == settings || is_executable || path.extension().is_some_and(|extension| extension == "sh")
        };
        for path in named_files(&text, &origin, project).filter(could_run) {
            if found.insert(path.clone()) {
                let text = files::read_text(&path, MAX_FILE_BYTES).unwrap_or_default();
                queue.extend(
                    (text.starts_with("#!") || path.extension() == Some("sh".as_ref())).then_some((text, path)),
                );
            }
        }
    }
    found
}

fn gather_strings(value: &Value, lines: &mut String) {
    match value {
        Value::String(text) => lines.extend([text, "\n"]),
        Value::Array(items) => items.iter().for_each(|item| gather_strings(item, lines)),
        Value::Object(fields) => {
            let commands = fields.iter().filter(|(name, _)| !["permissions", "sandbox"].contains(&name.as_str()));
            commands.for_each(|(_, field)| gather_strings(field, lines));
        }
        _ => {}
    }
}

/// The files in the project that the words of `text` name. A variable before a path may stand for any folder from
/// `origin`'s up to the root.
fn named_files(text: &str, origin: &Path, project: &Project) -> impl Iterator<Item = PathBuf> {
    let quoted =
        text.lines().flat_map(|line| shell_words::split(line).unwrap_or_default().into_iter().chain([line.into()]));
    let bare = text.split(|c: char| c.is_whitespace() || "\"'`;|&<>()={}".contains(c)).map(str::to_owned);
    let words: BTreeSet<String> = quoted.chain(bare).collect();
    let folders = origin.ancestors().skip(1).take_while(|folder| folder.starts_with(&project.root));
    let paths = words.into_iter().flat_map(move |word| {
        let runner = RUNNERS.iter().find(|(program, _)| *program == word).map(|(_, file)| *file);
        let below = word.starts_with(['$', '/']).then(|| word.split_once('/')).flatten().map(|(_, rest)| rest);
        let names: Vec<_> = [Some(word.as_str()), runner, below].into_iter().flatten().collect();
        folders.clone().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect::<Vec<_>>()
    });
    paths.filter(|path| path.is_file()).map(|path| without_dots(&path)).filter(|path| path.starts_with(&project.root))
}
