//! The patterns by which git ignores files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::base::error::Logged;
use crate::base::{files, lock};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// The files of patterns in force in a folder, the strongest last.
#[derive(Clone, Default)]
pub(super) struct Patterns(Vec<Arc<Gitignore>>);

/// Compiling a file takes far longer than reading it.
#[derive(Default)]
pub(super) struct Compiled(Mutex<HashMap<Source, Arc<Gitignore>>>);

/// A file's text, and the folder that it applies in.
type Source = (Vec<u8>, PathBuf);

impl Patterns {
    /// Adds a file, if it is there, that applies in `folder`. That and the paths to match start at the same root.
    pub(super) fn add(&mut self, file: &Path, folder: &Path, compiled: &Compiled) {
        let Ok(bytes) = files::read_bytes(file, MAX_FILE_BYTES) else { return };
        let key = (bytes, folder.to_owned());
        let known = lock(&compiled.0).get(&key).cloned();
        if let Some(patterns) = known.or_else(|| compile(&key.0, folder)) {
            self.0.push(patterns.clone());
            lock(&compiled.0).insert(key, patterns);
        }
    }

    pub(super) fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let verdict = self.0.iter().rev().map(|file| file.matched(path, is_folder)).find(|it| !it.is_none());
        verdict.is_some_and(|verdict| verdict.is_ignore())
    }
}

fn compile(bytes: &[u8], folder: &Path) -> Option<Arc<Gitignore>> {
    let mut builder = GitignoreBuilder::new(if folder.as_os_str().is_empty() { ".".into() } else { folder.join("") });
    for line in encoding_rs::UTF_8.decode_with_bom_removal(bytes).0.lines() {
        builder.add_line(None, line).or_log("read a pattern to ignore");
    }
    builder.build().or_log("read the patterns to ignore").map(Arc::new)
}
