use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::Environment;
use crate::process::is_placeholder;
use crate::workspace::Project;

/// What an engine loads by itself, from the `[loads]` table of its manifest.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NativeLoading {
    /// It loads these in each folder from the repository's root down to the working directory.
    pub files: Vec<String>,
    /// It loads these instead when no folder has any of `files`.
    pub fallback_files: Vec<String>,
    /// Whether it loads only the first of `files` that a folder has.
    pub one_per_folder: bool,
    /// Folders of Markdown rules that it loads, beside `files`.
    pub rule_folders: Vec<String>,
    /// Whether it also looks in the folders above the repository.
    pub above_root: bool,
    /// Whether it follows `@path` imports that stay within the working directory.
    pub imports: bool,
    /// Whether it drops front matter and HTML comments.
    pub strips_markup: bool,
    /// The key in its `settings.json` that lists patterns of files to leave out.
    pub excludes: Option<String>,
    /// The agents' folders, such as `.claude`, whose skills it lists for the model.
    pub skill_folders: Vec<String>,
    /// Whether that list leaves out their paths.
    pub hides_skill_paths: bool,
    /// How much it takes from the project's files in all.
    pub limit: Option<NativeLimit>,
    /// The user's own files.
    pub home: Option<NativeHome>,
    /// A variable that, when set, stops it from loading any of this.
    pub off_variable: Option<String>,
    /// The files and folders with which a repository can make it run things.
    pub settings: Vec<String>,
    /// What lies in those folders and runs nothing.
    pub harmless: Vec<String>,
    /// Whether keeping the settings off also stops it from loading the repository's instruction files.
    pub needs_trust: bool,
    /// Whether it has a trust list of its own, which can turn the settings on without kinet.
    pub own_trust_list: bool,
}

/// The `[loads.limit]` table.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NativeLimit {
    pub bytes: usize,
    /// The key that overrides it, in `config.toml` in the engine's home folder.
    pub setting: Option<String>,
}

/// The `[loads.home]` table.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NativeHome {
    pub folder: PathBuf,
    /// The variable that names another folder.
    pub variable: Option<String>,
    /// It loads the first of these that is not blank.
    #[serde(default)]
    pub files: Vec<String>,
    #[serde(default)]
    pub rule_folders: Vec<String>,
}

impl NativeLoading {
    /// The files and folders, from the root down to the working directory, that can make the engine run something.
    pub(crate) fn settings_in(&self, project: &Project, environment: &Environment) -> Vec<PathBuf> {
        let user_home = environment.home().and_then(|home| home.canonicalize().ok());
        let mut found = Vec::new();
        // What lies in the home folder is the user's own, even when that folder is a repository.
        for folder in project.folders().into_iter().filter(|folder| Some(*folder) != user_home.as_deref()) {
            for path in self.settings.iter().map(|name| folder.join(name)) {
                match fs::read_dir(&path) {
                    Ok(entries) => found.extend(entries.flatten().map(|entry| entry.path())),
                    Err(_) => found.extend(path.exists().then_some(path)),
                }
            }
            let is_litter =
                |path: &Path| [".DS_Store", ".gitkeep", ".gitignore"].iter().any(|name| path.ends_with(name));
            found.retain(|path| {
                !is_litter(path) && !is_placeholder(path) && self.harmless.iter().all(|name| folder.join(name) != *path)
            });
        }
        found.sort();
        found
    }

    /// Whether `path` is one of the files that it would load from below `cwd` once it has read something there.
    pub(super) fn is_below(&self, path: &Path, cwd: &Path) -> bool {
        let is_named = |name: &String| path.ends_with(name);
        let is_in = |name: &String| path.ancestors().any(|folder| folder.ends_with(name));
        let inside = path.strip_prefix(cwd).unwrap_or("".as_ref());
        let is_deeper = inside.iter().count() > 1 && !inside.starts_with(".claude");
        let is_its_own =
            self.files.iter().chain(&self.fallback_files).any(is_named) || self.rule_folders.iter().any(is_in);
        self.excludes.is_some() && is_deeper && is_its_own
    }

    /// The engine's main file and its stand-ins, best first.
    pub(super) fn main_files(&self) -> Vec<&str> {
        let wanted = if self.one_per_folder { self.files.len() } else { 1 };
        self.files.iter().take(wanted).chain(self.fallback_files.first()).map(String::as_str).collect()
    }
}
