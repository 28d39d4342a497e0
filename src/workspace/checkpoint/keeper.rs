//! Taking the checkpoints of one folder. Only the files that have changed are read, and if none has, git does not run.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::listing::{self, Entry, Kind, Listing};
use super::objects::{ObjectId, Objects, TreeWriter};
use super::scan::{MAX_FILE_BYTES, Scanner, too_much};
use crate::Error;
use crate::base::error::Logged;
use crate::base::files::{self, ReadError, Readers};
use crate::base::text::fingerprint;

pub(super) struct Keeper {
    scanner: Scanner,
    /// Where the next process finds `last`.
    cache: PathBuf,
    /// The latest checkpoint, and what the folder looked like then.
    last: Option<(ObjectId, Listing)>,
}

impl Keeper {
    pub(super) fn new(scanner: Scanner, objects: &Objects) -> Self {
        let cache = listing_file(objects, &scanner.root);
        let read = |bytes: Vec<u8>| {
            let (tree, entries) = bytes.split_at(memchr::memchr(0, &bytes)?);
            let tree = Some(ObjectId(String::from_utf8(tree.to_vec()).ok()?)).filter(|tree| objects.is_held(tree))?;
            Some((tree, listing::decode(entries)?))
        };
        Self { last: fs::read(&cache).ok().and_then(read), scanner, cache }
    }

    pub(super) fn take(&mut self, objects: &Objects) -> Result<ObjectId, Error> {
        let none = Listing::new();
        let (base, before) = self.last.as_ref().map_or((None, &none), |(tree, listing)| (Some(tree), listing));
        let mut now = self.scanner.scan(before.len())?;
        let is_unsure = |entry: &Entry| entry.has_contents() && entry.stamp == 0;
        let changed = now.iter().filter(|(path, entry)| before.get(*path) != Some(entry) || is_unsure(entry));
        let mut changed: Vec<_> = changed.map(|(path, _)| path.clone()).collect();
        if let Some(tree) = base.filter(|_| changed.is_empty() && now.len() == before.len()) {
            return Ok(tree.clone());
        }
        changed.retain(|path| now[path].has_contents());
        changed.sort_unstable();
        let (root, limit) = (&self.scanner.root, self.scanner.limits.new_bytes);
        let size = |path| root.join(path).symlink_metadata().map_or(0, |found| found.len());
        if changed.iter().map(size).sum::<u64>() > limit {
            return Err(too_much(root, &format!("{} MiB of new files", limit >> 20)));
        }
        let tree = objects.write_tree(base, |tree| {
            let gone = before
                .iter()
                .filter(|(path, old)| old.has_contents() && !now.get(*path).is_some_and(Entry::has_contents));
            gone.into_iter().try_for_each(|(path, _)| tree.remove(path.as_ref()))?;
            changed.iter().try_for_each(|path| add(root, path.as_ref(), &mut now, tree))?;
            tree.notes(now.iter().map(|(path, entry)| (path.as_os_str(), *entry)))
        })?;
        let mut bytes = format!("{tree}\0").into_bytes();
        listing::encode(now.iter().map(|(path, entry)| (path.as_os_str(), *entry)), &mut bytes);
        files::replace(&self.cache, &bytes, Readers::Owner).or_log("remember what a checkpoint holds");
        Ok(self.last.insert((tree, now)).0.clone())
    }
}

pub(super) fn listing_file(objects: &Objects, root: &Path) -> PathBuf {
    objects.folder.join("listings").join(fingerprint(root.as_os_str().as_encoded_bytes()))
}

/// Adds a file, or corrects the listing if it cannot be read after all.
fn add(root: &Path, path: &Path, listing: &mut Listing, tree: &mut TreeWriter) -> io::Result<()> {
    let entry = listing[path.as_os_str()];
    match contents(&root.join(path), entry.kind) {
        Ok(bytes) => return tree.add(path, entry, &bytes),
        Err(ReadError::Io(cause)) if cause.kind() == io::ErrorKind::NotFound => listing.remove(path.as_os_str()),
        Err(_) => listing.insert(path.into(), Entry { kind: Kind::Unkept, ..entry }),
    };
    tree.remove(path)
}

/// A file's bytes, or a link's target. No link is followed.
pub(super) fn contents(path: &Path, kind: Kind) -> Result<Vec<u8>, ReadError> {
    if kind == Kind::Link {
        return Ok(fs::read_link(path)?.into_os_string().into_vec());
    }
    let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
    files::read_open(File::options().read(true).custom_flags(flags.bits().cast_signed()).open(path)?, MAX_FILE_BYTES)
}
