//! A project's files and its repository, as a test sees them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use kinet::event::{Change, ChangeKind};

/// Runs a shell script that must succeed, with git set up and no one's settings. Gives its output.
#[track_caller]
pub fn sh(folder: &Path, script: &str) -> String {
    let mut command = std::process::Command::new("/bin/sh");
    command
        .args(["-ec", script])
        .current_dir(folder)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default());
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "Test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    let output = command.env("GIT_CONFIG_NOSYSTEM", "1").output().expect("a shell");
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The mode and the contents of everything under `root` but git's own folders.
pub fn contents(root: &Path) -> BTreeMap<PathBuf, (u32, String)> {
    let (mut found, mut unvisited) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = unvisited.pop() {
        for path in
            fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".git"))
        {
            let metadata = path.symlink_metadata().unwrap();
            let held = match fs::read_link(&path) {
                Ok(target) => format!("{target:?}"),
                Err(_) if metadata.is_dir() => String::new(),
                Err(_) => fs::read(&path).unwrap().escape_ascii().to_string(),
            };
            found.insert(path.strip_prefix(root).unwrap().to_owned(), (metadata.mode(), held));
            unvisited.extend(metadata.is_dir().then_some(path));
        }
    }
    found
}

/// Each change as `+ added`, `- deleted`, `~ modified` or `> moved`, with its path from `root`.
pub fn brief(root: &Path, changes: &[Change]) -> Vec<String> {
    let line = |change: &Change| {
        let sign = match change.kind {
            ChangeKind::Add => '+',
            ChangeKind::Delete => '-',
            ChangeKind::Move => '>',
            _ => '~',
        };
        format!("{sign} {}", change.path.strip_prefix(root).unwrap_or(&change.path).display())
    };
    changes.iter().map(line).collect()
}
