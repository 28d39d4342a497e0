//! Listing a folder as git would see it, with nested repositories as folders like any other.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::listing::{Entry, Kind, Listing};
use crate::base::error::Logged;
use crate::base::files::{self, DRAFT_PREFIX};
use crate::process::is_placeholder;
use crate::workspace::git::{self, Git, fields, path_of};
use crate::workspace::project::{git_folder, own_git_folder};
use crate::{Error, ErrorKind};

pub(super) const MAX_FILE_BYTES: u64 = 20 << 20;
const MAX_ENTRIES: usize = 500_000;
/// kinet refreshes this while a turn runs.
const INDEX_FILE: &str = ".kinet/index.md";

/// The files of patterns in force in a folder, the strongest last.
type Patterns = Vec<Arc<Gitignore>>;

/// Lists one folder again and again, and remembers what is slow to work out.
pub(in crate::workspace) struct Scanner {
    pub root: PathBuf,
    git: Git,
    /// From the root.
    hidden: HashSet<OsString>,
    excludes_file: Option<PathBuf>,
    /// By the file and the folder that it applies in, each with the file's stamp.
    patterns: HashMap<(PathBuf, PathBuf), (u64, Arc<Gitignore>)>,
    /// For each repository, its files that are tracked though a pattern matches them, with a stamp of that answer.
    tracked: HashMap<PathBuf, (u64, Vec<PathBuf>)>,
}

/// One pass.
struct Scan {
    listing: Listing,
    /// Each repository, with the paths in it that a pattern matches.
    matched: HashMap<PathBuf, Vec<PathBuf>>,
    began: i128,
}

impl Scanner {
    /// It never looks into the `hidden` paths.
    pub(in crate::workspace) fn new(root: &Path, git: Git, hidden: &[PathBuf]) -> Self {
        let inside = hidden.iter().filter_map(|path| path.strip_prefix(root).ok()).chain([INDEX_FILE.as_ref()]);
        let (hidden, excludes_file) = (inside.map(Into::into).collect(), git.excludes_file(root));
        Self { root: root.to_owned(), git, hidden, excludes_file, patterns: HashMap::new(), tracked: HashMap::new() }
    }

    pub(in crate::workspace) fn scan(&mut self, expected_entries: usize) -> Result<Listing, Error> {
        let began = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().cast_signed();
        let mut scan = Scan { listing: Listing::with_capacity(expected_entries), matched: HashMap::new(), began };
        let mut unvisited = vec![(PathBuf::new(), PathBuf::new(), Patterns::new())];
        while let Some((folder, mut repository, mut patterns)) = unvisited.pop() {
            match self.visit(&folder, &mut repository, &mut patterns, &mut scan) {
                Ok(inner) => unvisited.extend(inner.into_iter().map(|it| (it, repository.clone(), patterns.clone()))),
                Err(cause) if folder.as_os_str().is_empty() => return Err(Error::storage("list", &self.root, &cause)),
                Err(_) => drop(scan.listing.insert(folder.into(), Entry::IGNORED)),
            }
            if scan.listing.len() > MAX_ENTRIES {
                return Err(too_much(&self.root, &format!("{MAX_ENTRIES} files")));
            }
        }
        for (repository, matched) in std::mem::take(&mut scan.matched) {
            self.tracked_among(&repository, matched).iter().for_each(|path| self.add_tracked(path, &mut scan));
        }
        Ok(scan.listing)
    }

    /// Lists one folder, and gives the folders in it.
    fn visit(
        &mut self,
        folder: &Path,
        repository: &mut PathBuf,
        patterns: &mut Patterns,
        scan: &mut Scan,
    ) -> io::Result<Vec<PathBuf>> {
        let place = self.root.join(folder);
        let entries: Vec<_> =
            fs::read_dir(&place)?.map(|it| it.map(|it| (it.file_name(), it))).collect::<Result<_, _>>()?;
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        if folder.as_os_str().is_empty() || (has(".git") && !is_placeholder(&place.join(".git"))) {
            let files = self.excludes_file.clone().into_iter().chain([git_folder(&place).join("info/exclude")]);
            (*repository, *patterns) =
                (folder.to_owned(), files.filter_map(|file| self.read_patterns(file, folder)).collect());
        }
        patterns.extend(has(".gitignore").then(|| self.read_patterns(place.join(".gitignore"), folder)).flatten());
        let (mut inner, is_cache) = (Vec::new(), has("CACHEDIR.TAG"));
        for (name, found) in &entries {
            let (path, is_folder) = (folder.join(name), found.file_type().is_ok_and(|kind| kind.is_dir()));
            let is_kinets = name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes());
            if is_kinets || (is_folder && is_placeholder(&found.path())) {
                continue;
            }
            let verdict = || patterns.iter().rev().map(|it| it.matched(&path, is_folder)).find(|it| !it.is_none());
            let entry = if name.eq_ignore_ascii_case(".git") || self.hidden.contains(path.as_os_str()) {
                Entry::IGNORED
            } else if is_cache || verdict().is_some_and(|it| it.is_ignore()) {
                scan.matched.entry(repository.clone()).or_default().push(path.clone());
                Entry::IGNORED
            } else {
                // It may have gone since the folder was read.
                let Ok(metadata) = found.metadata() else { continue };
                describe(&metadata, scan.began)
            };
            inner.extend((entry.kind == Kind::Folder).then(|| path.clone()));
            scan.listing.insert(path.into(), entry);
        }
        Ok(inner)
    }

    fn read_patterns(&mut self, file: PathBuf, folder: &Path) -> Option<Arc<Gitignore>> {
        let bytes = files::read_bytes(&file, MAX_FILE_BYTES).ok()?;
        let (key, stamp) = ((file, folder.to_owned()), hash(&bytes));
        if let Some((_, patterns)) = self.patterns.get(&key).filter(|(known, _)| *known == stamp) {
            return Some(patterns.clone());
        }
        let mut builder =
            GitignoreBuilder::new(if folder.as_os_str().is_empty() { ".".into() } else { folder.join("") });
        for line in encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0.lines() {
            builder.add_line(None, line).or_log("read a pattern to ignore");
        }
        let patterns = Arc::new(builder.build().or_log("read the patterns to ignore")?);
        self.patterns.insert(key, (stamp, patterns.clone()));
        Some(patterns)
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
    fn add_tracked(&self, file: &Path, scan: &mut Scan) {
        let mut path = PathBuf::new();
        for name in file {
            path.push(name);
            let is_barred = name.eq_ignore_ascii_case(".git") || self.hidden.contains(path.as_os_str());
            match scan.listing.get(path.as_os_str()).filter(|_| !is_barred).map(|entry| entry.kind) {
                Some(Kind::Folder) => continue,
                Some(Kind::Ignored) => {}
                _ => return,
            }
            let Ok(metadata) = self.root.join(&path).symlink_metadata() else { return };
            let inner = metadata.is_dir().then(|| fs::read_dir(self.root.join(&path))).into_iter().flatten().flatten();
            scan.listing.extend(inner.flatten().map(|found| (path.join(found.file_name()).into(), Entry::IGNORED)));
            scan.listing.insert(path.clone().into(), describe(&metadata, scan.began));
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
