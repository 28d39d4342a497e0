//! Listing a folder as git would see it, with nested repositories as folders like any other.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;
use std::time::UNIX_EPOCH;

use super::listing::{Entry, Kind, Listing};
use super::patterns::{Compiled, Patterns};
use crate::base::error::Logged;
use crate::base::files::DRAFT_PREFIX;
use crate::base::lock;
use crate::process::is_placeholder;
use crate::workspace::git::{self, Git, fields, path_of};
use crate::workspace::project::{git_folder, is_repository, own_git_folder};
use crate::{Error, ErrorKind};

pub(super) const MAX_FILE_BYTES: u64 = 20 << 20;
const IN_A_REPOSITORY: Limits = Limits { entries: 500_000, new_bytes: 2 << 30 };
/// Any other folder has no patterns to keep it small, and may be a whole home.
const ELSEWHERE: Limits = Limits { entries: 50_000, new_bytes: 256 << 20 };
/// kinet refreshes this while a turn runs.
const INDEX_FILE: &str = ".kinet/index.md";
/// A level of the tree with fewer folders is not worth a thread.
const FOLDERS_FOR_A_THREAD: usize = 8;
const MAX_THREADS: usize = 8;

/// The most that a checkpoint lists, and adds to the store.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    entries: usize,
    pub new_bytes: u64,
}

/// Lists one folder again and again, and remembers what is slow to work out.
pub(in crate::workspace) struct Scanner {
    pub root: PathBuf,
    pub(super) limits: Limits,
    git: Git,
    /// From the root.
    hidden: Vec<PathBuf>,
    excludes_file: Option<PathBuf>,
    compiled: Compiled,
    /// For each repository, its files that are tracked though a pattern matches them, with a stamp of that answer.
    tracked: HashMap<PathBuf, (u64, Vec<PathBuf>)>,
    threads: usize,
    /// When the latest scan began, in Unix nanoseconds.
    began: i128,
}

/// A folder that is yet to be listed. The paths start at the root.
#[derive(Clone, Default)]
struct Folder {
    path: PathBuf,
    repository: PathBuf,
    patterns: Patterns,
}

/// What one thread has found.
#[derive(Default)]
struct Found {
    entries: Vec<(OsString, Entry)>,
    folders: Vec<Folder>,
    /// The paths that a pattern matches, each after its repository.
    matched: Vec<(PathBuf, PathBuf)>,
}

impl Scanner {
    /// It never looks into the `hidden` paths.
    pub(in crate::workspace) fn new(root: &Path, git: Git, hidden: &[PathBuf]) -> Self {
        let inside = hidden.iter().filter_map(|path| path.strip_prefix(root).ok()).chain([INDEX_FILE.as_ref()]);
        let (hidden, excludes_file) = (inside.map(Into::into).collect(), git.excludes_file(root));
        let (threads, (compiled, tracked)) =
            (thread::available_parallelism().map_or(1, usize::from), Default::default());
        Self {
            root: root.to_owned(),
            limits: if is_repository(root) { IN_A_REPOSITORY } else { ELSEWHERE },
            git,
            hidden,
            excludes_file,
            compiled,
            tracked,
            threads: threads.min(MAX_THREADS),
            began: 0,
        }
    }

    pub(in crate::workspace) fn scan(&mut self, expected_entries: usize) -> Result<Listing, Error> {
        self.began = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().cast_signed();
        let (mut listing, mut matched) = (Listing::with_capacity(expected_entries), HashMap::<_, Vec<_>>::new());
        let mut top = Found::default();
        self.visit(Folder::default(), &mut top).map_err(|cause| Error::storage("list", &self.root, &cause))?;
        let mut level = vec![top];
        while !level.is_empty() {
            let mut folders = Vec::new();
            for found in level {
                listing.extend(found.entries);
                folders.extend(found.folders);
                found
                    .matched
                    .into_iter()
                    .for_each(|(repository, path)| matched.entry(repository).or_default().push(path));
            }
            if listing.len() > self.limits.entries {
                return Err(too_much(&self.root, &format!("{} files", self.limits.entries)));
            }
            level = if folders.is_empty() { Vec::new() } else { self.visit_all(folders) };
        }
        for (repository, mut matched) in matched {
            matched.sort_unstable();
            self.tracked_among(&repository, matched).iter().for_each(|path| self.add_tracked(path, &mut listing));
        }
        Ok(listing)
    }

    fn visit_all(&self, folders: Vec<Folder>) -> Vec<Found> {
        let (threads, unvisited) = (self.threads.min(folders.len() / FOLDERS_FOR_A_THREAD), Mutex::new(folders));
        let next = || lock(&unvisited).pop();
        let work = || {
            let mut found = Found::default();
            while let Some(folder) = next().filter(|_| found.entries.len() <= self.limits.entries) {
                let path = folder.path.clone();
                if self.visit(folder, &mut found).is_err() {
                    found.entries.push((path.into(), Entry::IGNORED));
                }
            }
            found
        };
        thread::scope(|scope| {
            let others: Vec<_> =
                (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
            let joined =
                others.into_iter().map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            [work()].into_iter().chain(joined).collect()
        })
    }

    fn visit(&self, mut folder: Folder, found: &mut Found) -> io::Result<()> {
        let place = self.root.join(&folder.path);
        let entries: Vec<_> =
            fs::read_dir(&place)?.map(|it| it.map(|it| (it.file_name(), it))).collect::<Result<_, _>>()?;
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        if folder.path.as_os_str().is_empty() || (has(".git") && is_repository(&place)) {
            (folder.repository, folder.patterns) = (folder.path.clone(), Patterns::default());
            for file in self.excludes_file.iter().chain([&git_folder(&place).join("info/exclude")]) {
                folder.patterns.add(file, &folder.path, &self.compiled);
            }
        }
        if has(".gitignore") {
            folder.patterns.add(&place.join(".gitignore"), &folder.path, &self.compiled);
        }
        let is_cache = has("CACHEDIR.TAG");
        let hidden: Vec<_> = self.hidden.iter().filter(|path| path.parent() == Some(&folder.path)).collect();
        for (name, listed) in &entries {
            let (path, is_folder) = (folder.path.join(name), listed.file_type().is_ok_and(|kind| kind.is_dir()));
            let is_kinets = name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes());
            if is_kinets || (is_folder && is_placeholder(&listed.path())) {
                continue;
            }
            let entry = if name.eq_ignore_ascii_case(".git") || hidden.contains(&&path) {
                Entry::IGNORED
            } else if is_cache || folder.patterns.ignore(&path, is_folder) {
                found.matched.push((folder.repository.clone(), path.clone()));
                Entry::IGNORED
            } else {
                // It may have gone since the folder was read.
                let Ok(metadata) = listed.metadata() else { continue };
                describe(&metadata, self.began)
            };
            found.folders.extend((entry.kind == Kind::Folder).then(|| Folder { path: path.clone(), ..folder.clone() }));
            found.entries.push((path.into(), entry));
        }
        Ok(())
    }

    /// Git ignores no file that it tracks.
    fn tracked_among(&mut self, repository: &Path, matched: Vec<PathBuf>) -> Vec<PathBuf> {
        let place = self.root.join(repository);
        let Ok(index) = own_git_folder(&place).join("index").metadata() else { return Vec::new() };
        let stamp = hash((index.ino(), index.mtime(), index.mtime_nsec(), &matched));
        if let Some((_, tracked)) = self.tracked.get(repository).filter(|(known, _)| *known == stamp) {
            return tracked.clone();
        }
        let listed = git::run(self.git.in_users(&place).args(["ls-files", "-z"])).or_log("list the tracked files");
        let matched: HashSet<_> = matched.iter().map(|path| path.as_os_str().as_encoded_bytes()).collect();
        let is_matched = |path: &PathBuf| {
            let path = path.as_os_str().as_encoded_bytes();
            memchr::memchr_iter(b'/', path).chain([path.len()]).any(|end| matched.contains(&path[..end]))
        };
        let paths = fields(listed.as_deref().unwrap_or_default()).map(|path| repository.join(path_of(path)));
        let tracked: Vec<_> = paths.filter(is_matched).collect();
        self.tracked.insert(repository.to_owned(), (stamp, tracked.clone()));
        tracked
    }

    /// Adds a tracked file with the folders above it. What else those hold stays ignored.
    fn add_tracked(&self, file: &Path, listing: &mut Listing) {
        let mut path = PathBuf::new();
        for name in file {
            path.push(name);
            let is_barred = name.eq_ignore_ascii_case(".git") || self.hidden.contains(&path);
            match listing.get(path.as_os_str()).filter(|_| !is_barred).map(|entry| entry.kind) {
                Some(Kind::Folder) => continue,
                Some(Kind::Ignored) => {}
                _ => return,
            }
            let Ok(metadata) = self.root.join(&path).symlink_metadata() else { return };
            let inner = metadata.is_dir().then(|| fs::read_dir(self.root.join(&path))).into_iter().flatten().flatten();
            listing.extend(inner.flatten().map(|found| (path.join(found.file_name()).into(), Entry::IGNORED)));
            listing.insert(path.clone().into(), describe(&metadata, self.began));
        }
    }
}

fn describe(found: &Metadata, now: i128) -> Entry {
    let mode = found.mode() & 0o7777;
    // File times move in steps, so a second write within one would leave the stamp as it is.
    let step = if found.ctime_nsec() == 0 { 2_000_000_000 } else { 20_000_000 };
    let is_settled = i128::from(found.ctime()) * 1_000_000_000 + i128::from(found.ctime_nsec()) + step < now;
    let written = (found.len(), found.mtime(), found.mtime_nsec());
    let stamp = if is_settled { hash((written, found.ino(), found.ctime(), found.ctime_nsec())) } else { 0 };
    match found.file_type() {
        kind if kind.is_dir() => Entry { kind: Kind::Folder, mode, stamp: 0 },
        kind if kind.is_symlink() => Entry { kind: Kind::Link, mode: 0, stamp },
        kind if !kind.is_file() => Entry::IGNORED,
        _ if found.len() > MAX_FILE_BYTES => Entry { kind: Kind::Unkept, mode, stamp: hash(written) },
        _ => Entry { kind: Kind::File, mode, stamp },
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(super) fn too_much(folder: &Path, limit: &str) -> Error {
    let fix = "Work in a smaller folder, or name what it need not keep in .gitignore.";
    Error::new(ErrorKind::LimitReached, format!("{} holds over {limit}. {fix}", folder.display()))
}
