//! Outlining every file in parallel, and reading only those that changed since the last time.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde::{Deserialize, Serialize};

use super::outline::{self, Outline};
use super::site::{Site, Storage, write_private};
use super::walk;
use crate::base::error::Logged;
use crate::base::files::{self, ReadError};

const MAX_SOURCE_BYTES: u64 = 1 << 20;
const MAX_CACHE_BYTES: u64 = 256 << 20;

/// Told how many files are done, and how many there are.
pub(crate) type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// The repository as it stands.
pub(super) struct Snapshot {
    /// By path from the root.
    pub files: BTreeMap<String, Outline>,
    pub left_out: usize,
    pub unopened_folders: usize,
    pub read: usize,
}

pub(super) struct Scan<'a> {
    pub rebuild: bool,
    pub threads: NonZero<usize>,
    pub progress: Progress<'a>,
}

impl Default for Scan<'_> {
    fn default() -> Self {
        let threads = thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN);
        Self { rebuild: false, threads, progress: &|_, _| {} }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Cache {
    version: String,
    files: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    stamp: Stamp,
    /// `None` for a file that is too large or binary.
    outline: Option<Outline>,
}

/// A file's size, and the seconds and nanoseconds of its last change.
type Stamp = (u64, i64, i64);

impl Scan<'_> {
    pub(super) fn run(&self, site: &Site, max_files: usize) -> Snapshot {
        let (listed, unopened_folders) = walk::list(&site.project.root, &site.resolved_home(), walk::MAX_ENTRIES);
        let total = listed.len();
        // When there are too many, source files go before pictures and data.
        let (mut outlined, mut others): (Vec<_>, Vec<_>) = listed.into_iter().partition(|path| outline::wanted(path));
        outlined.truncate(max_files);
        others.truncate(max_files - outlined.len());
        let left_out = total - outlined.len() - others.len();

        let mut earlier = if self.rebuild { Cache::default() } else { Cache::load(site).unwrap_or_default() };
        let (mut cache, mut changed) = (Cache { version: Cache::version(), files: BTreeMap::new() }, Vec::new());
        for path in outlined {
            match earlier.files.remove(&path) {
                Some(entry) if stamp(&site.project.root.join(&path)) == Some(entry.stamp) => {
                    cache.files.insert(path, entry);
                }
                _ => changed.push(path),
            }
        }
        cache.files.extend(self.read_all(&site.project.root, &changed));
        if site.storage != Storage::Nothing && !(changed.is_empty() && earlier.files.is_empty()) {
            cache.save(site);
        }
        let outlined = cache.files.into_iter().filter_map(|(path, entry)| Some((path, entry.outline?)));
        let files = outlined.chain(others.into_iter().map(|path| (path, Outline::default()))).collect();
        Snapshot { files, left_out, unopened_folders, read: changed.len() }
    }

    fn read_all(&self, root: &Path, paths: &[String]) -> Vec<(String, Entry)> {
        let (next, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || {
            let mut entries = Vec::new();
            while let Some(path) = paths.get(next.fetch_add(1, Ordering::Relaxed)) {
                entries.extend(Entry::read(root, path).map(|entry| (path.clone(), entry)));
                (self.progress)(done.fetch_add(1, Ordering::Relaxed) + 1, paths.len());
            }
            entries
        };
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).or_log("start a thread to index with");
            let helpers: Vec<_> = (1..self.threads.get().min(paths.len())).filter_map(spawn).collect();
            let mut entries = work();
            for helper in helpers {
                entries.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            entries
        })
    }
}

impl Entry {
    /// `None` for a file that cannot be read now, and is worth another try later.
    fn read(root: &Path, path: &str) -> Option<Self> {
        let file = root.join(path);
        // Stamped first, so that a change during the read shows the next time.
        let stamp = stamp(&file)?;
        match files::read_text(&file, MAX_SOURCE_BYTES) {
            Ok(text) => Some(Self { stamp, outline: Some(Outline::of(path, &text)) }),
            Err(ReadError::TooLarge(_) | ReadError::Binary) => Some(Self { stamp, outline: None }),
            Err(_) => None,
        }
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = path.symlink_metadata().ok().filter(std::fs::Metadata::is_file)?;
    Some((metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
}

impl Cache {
    /// Another kinet, or one built with other features, may outline the same file differently.
    fn version() -> String {
        format!("2 {} symbols={}", env!("CARGO_PKG_VERSION"), cfg!(feature = "symbols"))
    }

    fn load(site: &Site) -> Option<Self> {
        let bytes = files::read_bytes(&site.outlines_file(), MAX_CACHE_BYTES).ok()?;
        let cache: Self = serde_json::from_str(str::from_utf8(&bytes).ok()?).ok()?;
        (cache.version == Self::version()).then_some(cache)
    }

    /// A cache that cannot be written only makes the next scan slower.
    fn save(&self, site: &Site) {
        if let Some(bytes) = serde_json::to_vec(self).or_log("encode the index's cache") {
            write_private(&site.outlines_file(), &bytes).or_log("keep the index's cache");
        }
    }
}
