//! Listing a repository's files. It goes breadth first so that it can stop early, and no link or FIFO is opened.

use std::collections::VecDeque;
use std::fs::{self, FileType};
use std::path::Path;
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::base::files;
use crate::workspace::git_folder;

/// A home folder can be a repository too.
pub(super) const MAX_ENTRIES: usize = 200_000;
const MAX_IGNORE_BYTES: u64 = 1 << 20;

/// The regular files that git would not ignore, as paths from `root`, shallowest first and then by name; and how
/// many folders were left unopened once `max_entries` had been seen.
pub(super) fn list(root: &Path, kinet_home: &Path, max_entries: usize) -> (Vec<String>, usize) {
    let (mut found, mut seen) = (Vec::new(), 0);
    let excluded = rules_in(root, &git_folder(root).join("info/exclude"));
    let mut waiting = VecDeque::from([(String::new(), Vec::from_iter(excluded))]);
    while seen < max_entries
        && let Some((prefix, mut rules)) = waiting.pop_front()
    {
        let folder = root.join(&prefix);
        let entries = entries(&folder);
        seen += entries.len();
        let is_another_repository = !prefix.is_empty() && entries.iter().any(|(name, _)| name == ".git");
        if is_another_repository {
            continue;
        }
        if entries.iter().any(|(name, kind)| name == ".gitignore" && kind.is_file()) {
            rules.extend(rules_in(&folder, &folder.join(".gitignore")));
        }
        for (name, kind) in entries {
            let path = folder.join(&name);
            if matches!(name.as_str(), ".git" | ".kinet") || is_ignored(&rules, &path, kind.is_dir()) {
                continue;
            }
            if kind.is_file() {
                found.push(format!("{prefix}{name}"));
            } else if kind.is_dir() && path != kinet_home {
                waiting.push_back((format!("{prefix}{name}/"), rules.clone()));
            }
        }
    }
    (found, waiting.len())
}

/// The entries whose names can stand on a line of text, sorted.
fn entries(folder: &Path) -> Vec<(String, FileType)> {
    let named = |entry: fs::DirEntry| Some((entry.file_name().into_string().ok()?, entry.file_type().ok()?));
    let all = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(named);
    let mut entries: Vec<_> = all.filter(|(name, _)| !name.contains(char::is_control)).collect();
    entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    entries
}

/// The deepest file that speaks of a path decides.
fn is_ignored(rules: &[Rc<Gitignore>], path: &Path, is_folder: bool) -> bool {
    let mut verdicts = rules.iter().rev().map(|rules| rules.matched(path, is_folder));
    verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
}

fn rules_in(folder: &Path, file: &Path) -> Option<Rc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(folder);
    for line in files::read_text(file, MAX_IGNORE_BYTES).ok()?.lines() {
        // As in git, a bad pattern matches nothing.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().map(Rc::new)
}

#[cfg(test)]
mod tests {
    use super::super::render;
    use super::super::scan::Snapshot;
    use super::*;

    #[test]
    fn a_walk_that_stops_early_says_so() {
        let root = tempfile::tempdir().unwrap();
        for folder in ["a", "b", "c"].map(|name| root.path().join(name)) {
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("file"), "").unwrap();
        }
        let walk = |max_entries| list(root.path(), Path::new("/nowhere"), max_entries);
        assert_eq!((walk(4), walk(6).1), ((vec!["a/file".to_owned()], 2), 0));
        let snapshot = Snapshot { files: Default::default(), left_out: 0, unopened_folders: 2, read: 0 };
        assert!(render::limits(&snapshot).starts_with("Folders left unopened after 200000 entries: 2."));
    }
}
