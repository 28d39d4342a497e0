//! Reading checkpoints back: one whole, or the difference between two.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::listing::{self, Entry, Kind, Listing};
use super::objects::{ALL_BINARY, FILES, ObjectId, Objects, Reader};
use crate::Error;
use crate::event::{Change, ChangeKind};
use crate::workspace::git::{self, failed, fields, path_of};

/// Once this much has been read for the diffs of one list of changes, the other files are only named.
const MAX_DIFFED_BYTES: usize = 4 << 20;

/// What a checkpoint has at one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Node {
    pub entry: Entry,
    /// That of a file or a link.
    pub blob: Option<ObjectId>,
}

/// A whole checkpoint. Each folder comes just before what it holds.
pub(super) type Nodes = BTreeMap<PathBuf, Node>;

#[derive(Default)]
pub(super) struct Delta {
    /// Each path that differs, as it was and as it became.
    pub edits: BTreeMap<PathBuf, [Option<Node>; 2]>,
    /// The files that differ and that one side could not keep.
    pub unkept: BTreeMap<PathBuf, ChangeKind>,
    /// For each file that was renamed, its earlier path.
    moves: BTreeMap<PathBuf, PathBuf>,
    /// Where git sees a difference only because one side did not look.
    unseen: BTreeSet<PathBuf>,
}

impl Node {
    fn of_git(mode: &str, blob: &str, note: Option<&Entry>) -> Option<Self> {
        let plain = Entry::of_git_mode(u32::from_str_radix(mode, 8).ok().filter(|mode| *mode != 0)?);
        Some(Self { entry: note.copied().unwrap_or(plain), blob: Some(ObjectId(blob.to_owned())) })
    }

    fn of_note(note: Option<&Entry>) -> Option<Self> {
        note.filter(|note| !note.has_contents()).map(|note| Self { entry: *note, blob: None })
    }
}

pub(super) fn read_whole(objects: &Objects, reader: &mut Reader, tree: &ObjectId) -> Result<Nodes, Error> {
    let notes = read_notes(reader, tree)?;
    let mut nodes: Nodes =
        notes.iter().filter_map(|(path, it)| Some((path.into(), Node::of_note(Some(it))?))).collect();
    let listed = git::run(objects.command().args(["ls-tree", "-r", "-z", &tree.0, FILES]))?;
    nodes.extend(fields(&listed).filter_map(|record| {
        let (head, path) = record.split_at(memchr::memchr(b'\t', record)?);
        let (words, path): (Vec<_>, _) =
            (str::from_utf8(head).ok()?.split(' ').collect(), path.get(1 + FILES.len()..)?);
        Some((path_of(path).into(), Node::of_git(words.first()?, words.get(2)?, notes.get(path_of(path).as_os_str()))?))
    }));
    Ok(nodes)
}

fn read_notes(reader: &mut Reader, tree: &ObjectId) -> Result<Listing, Error> {
    listing::decode(&reader.read(format!("{tree}:notes"))?).ok_or_else(|| failed(format!("{tree} is no checkpoint")))
}

impl Delta {
    pub(super) fn between(objects: &Objects, reader: &mut Reader, [from, to]: [&ObjectId; 2]) -> Result<Self, Error> {
        let raw =
            git::run(objects.command().args(diff_tree([from, to])).args(["--raw", "-z", "--no-abbrev", "--", FILES]))?;
        let notes = [read_notes(reader, from)?, read_notes(reader, to)?];
        let mut delta = Self::default();
        delta.take_files(&raw, &notes).ok_or_else(|| failed("its diff cannot be read"))?;
        let noted = notes.iter().flat_map(Listing::keys).filter(|path| notes[0].get(*path) != notes[1].get(*path));
        let (mut files, mut whole) = (BTreeSet::new(), None);
        files.extend(delta.edits.keys().cloned());
        for path in noted.filter(|path| !files.contains(Path::new(path))) {
            let mut sides = notes.each_ref().map(|notes| Node::of_note(notes.get(path)));
            if sides == [None, None] {
                // Only the mode has changed, in a way that git does not see.
                let whole =
                    whole.get_or_insert_with(|| read_whole(objects, reader, from)).as_ref().map_err(Error::clone)?;
                let Some(node) = whole.get(Path::new(path)) else { continue };
                let plain = Entry::of_git_mode(node.entry.git_mode());
                sides = notes
                    .each_ref()
                    .map(|notes| Some(Node { entry: *notes.get(path).unwrap_or(&plain), ..node.clone() }));
            }
            delta.edits.insert(path.into(), sides);
        }
        delta.drop_unknown(&notes);
        Ok(delta)
    }

    fn take_files(&mut self, raw: &[u8], notes: &[Listing; 2]) -> Option<()> {
        let mut records = fields(raw);
        while let Some(head) = records.next() {
            let words: Vec<_> = str::from_utf8(head).ok()?.trim_start_matches(':').split(' ').collect();
            let &[old_mode, new_mode, old_blob, new_blob, status] = words.as_slice() else { return None };
            let old_path = path_of(records.next()?);
            let new_path = if status.starts_with('R') { path_of(records.next()?) } else { old_path };
            self.moves.extend((old_path != new_path).then(|| (new_path.into(), old_path.into())));
            for (side, (path, mode, blob)) in
                [(old_path, old_mode, old_blob), (new_path, new_mode, new_blob)].into_iter().enumerate()
            {
                let noted = || notes.each_ref().map(|notes| Node::of_note(notes.get(path.as_os_str())));
                let sides = self.edits.entry(path.into()).or_insert_with(noted);
                sides[side] = Node::of_git(mode, blob, notes[side].get(path.as_os_str())).or(sides[side].take());
            }
        }
        Some(())
    }

    /// A file that comes into view when a pattern goes was not made then, and must not be deleted for that.
    fn drop_unknown(&mut self, notes: &[Listing; 2]) {
        let is_ignored = |path: &&Path| notes.iter().any(|it| it.get(path.as_os_str()) == Some(&Entry::IGNORED));
        self.edits.retain(|path, sides| {
            let ignored = path.ancestors().find(is_ignored);
            let is_unkept = sides.iter().flatten().any(|node| node.entry.kind == Kind::Unkept);
            if is_unkept && ignored.is_none() {
                self.unkept.insert(path.clone(), kind_of(sides.each_ref().map(Option::is_some)));
            }
            let unknown = ignored.or(is_unkept.then_some(path));
            self.unseen.extend(unknown.filter(|_| sides.iter().flatten().any(|it| it.blob.is_some())).map(Into::into));
            unknown.is_none()
        });
        self.moves.retain(|to, from| self.edits.contains_key(to) && self.edits.contains_key(from));
    }

    /// The files' changes, with their paths under `root`.
    pub(super) fn changes(&self, reader: &mut Reader, root: &Path) -> Result<Vec<Change>, Error> {
        let moved: BTreeSet<_> = self.moves.values().collect();
        let blob = |path: &Path, side: usize| self.edits.get(path)?[side].as_ref()?.blob.as_ref();
        let (mut changes, mut read_bytes) = (Vec::new(), 0);
        for path in self.edits.keys().filter(|path| !moved.contains(path)) {
            let from = self.moves.get(path);
            let blobs = [blob(from.unwrap_or(path), 0), blob(path, 1)];
            if blobs == [None, None] {
                continue;
            }
            let mut change = Change::from_hunks(root.join(path), kind_of(blobs.map(|it| it.is_some())), "");
            change.truncated = blobs[0] != blobs[1] && read_bytes > MAX_DIFFED_BYTES;
            if blobs[0] != blobs[1] && !change.truncated {
                let [old, new] = blobs.map(|blob| blob.map(|blob| reader.read(blob)).transpose());
                let sides = [old?, new?];
                read_bytes += sides.iter().flatten().map(|bytes| bytes.len().max(4 << 10)).sum::<usize>();
                if !sides.iter().flatten().any(|bytes| bytes.contains(&0)) {
                    let [old, new] = sides.each_ref().map(|side| side.as_deref().map(String::from_utf8_lossy));
                    change = Change::between(change.path, old.as_deref(), new.as_deref());
                }
            }
            changes.push(from.iter().fold(change, |it, from| Change {
                kind: ChangeKind::Move,
                from: Some(root.join(from)),
                ..it
            }));
        }
        let unkept = |(path, kind): (&PathBuf, &ChangeKind)| Change {
            unkept: true,
            ..Change::from_hunks(root.join(path), *kind, "")
        };
        Ok(changes.into_iter().chain(self.unkept.iter().map(unkept)).collect())
    }

    /// The patch for `git apply`. If some text is not UTF-8, every file is given in git's binary form.
    pub(super) fn patch(&self, objects: &Objects, trees: [&ObjectId; 2]) -> Result<String, Error> {
        let left_out =
            |path: &PathBuf| OsString::from_iter([":(exclude,literal)".as_ref(), FILES.as_ref(), path.as_os_str()]);
        let write = |attributes: &str| {
            let mut command = objects.command();
            command.arg("-c").arg(format!("core.attributesFile={attributes}")).args(diff_tree(trees));
            git::run(command.args(["--patch", "--binary", "--", FILES]).args(self.unseen.iter().map(left_out)))
        };
        String::from_utf8(write("/dev/null")?).or_else(|_| String::from_utf8(write(ALL_BINARY)?).map_err(failed))
    }
}

fn diff_tree([from, to]: [&ObjectId; 2]) -> [String; 6] {
    ["diff-tree", "-r", "-M", &format!("--relative={FILES}"), &from.0, &to.0].map(str::to_owned)
}

/// From whether it was there, and whether it is.
fn kind_of(is_there: [bool; 2]) -> ChangeKind {
    match is_there {
        [false, _] => ChangeKind::Add,
        [_, false] => ChangeKind::Delete,
        _ => ChangeKind::Modify,
    }
}
