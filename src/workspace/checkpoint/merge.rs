//! Making the changes of some deltas in a checkpoint that may have moved on, without touching the folder.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::delta::{Delta, Node, Nodes, read_whole};
use super::listing::{Entry, Kind};
use super::objects::{ObjectId, Objects, Reader};
use crate::Error;
use crate::workspace::git;

const USUAL_FOLDER: Node = Node { entry: Entry { kind: Kind::Folder, mode: 0o755, stamp: 0 }, blob: None };

pub(super) struct Merge<'a> {
    objects: &'a Objects,
    reader: Reader,
    start: (ObjectId, Nodes),
    nodes: Nodes,
    /// Where an edit of someone else's would be lost. The result has the delta's side there.
    pub conflicts: BTreeSet<PathBuf>,
    /// The files that stay as they are, since no copy of them could be kept.
    pub left: BTreeSet<PathBuf>,
}

impl<'a> Merge<'a> {
    pub(super) fn onto(objects: &'a Objects, start: ObjectId) -> Result<Self, Error> {
        let mut reader = objects.reader()?;
        let nodes = read_whole(objects, &mut reader, &start)?;
        Ok(Self {
            objects,
            reader,
            start: (start, nodes.clone()),
            nodes,
            conflicts: BTreeSet::new(),
            left: BTreeSet::new(),
        })
    }

    /// Adds what leads from the one tree to the other.
    pub(super) fn add(&mut self, trees: [&ObjectId; 2]) -> Result<(), Error> {
        let Delta { edits, unkept, .. } = Delta::between(self.objects, &mut self.reader, trees)?;
        self.left.extend(unkept.into_keys());
        // From the inside out, so that a folder is empty by the time that it is to go.
        for (path, [from, to]) in edits.iter().rev() {
            self.edit(path, from.as_ref(), to.as_ref())?;
        }
        edits.keys().for_each(|path| self.give_folders(path));
        Ok(())
    }

    fn edit(&mut self, path: &Path, from: Option<&Node>, to: Option<&Node>) -> Result<(), Error> {
        let is_file = |node: Option<&Node>| node.is_some_and(|node| node.blob.is_some());
        let is_unknown =
            |path| self.nodes.get(path).is_some_and(|it| matches!(it.entry.kind, Kind::Ignored | Kind::Unkept));
        if path.ancestors().any(is_unknown) {
            self.left.extend((is_file(from) || is_file(to)).then(|| path.to_owned()));
            return Ok(());
        }
        let now = self.nodes.get(path).cloned();
        let next = self.nodes.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded)).next();
        let holds_more = next.is_some_and(|(next, _)| next.starts_with(path));
        let wanted = match (now.as_ref(), from, to) {
            (now, ..) if now == to => return Ok(()),
            (_, _, None) if holds_more && !is_file(from) => return Ok(()),
            (now, ..) if now == from && !(holds_more && is_file(to)) => Some(to.cloned()),
            _ if !is_file(from) && !is_file(to) => return Ok(()),
            (Some(now), Some(from), Some(to)) => self.merge_file([now, from, to])?.map(Some),
            _ => None,
        };
        self.conflicts.extend(wanted.is_none().then(|| path.to_owned()));
        match wanted.unwrap_or_else(|| to.cloned()) {
            Some(node) => self.nodes.insert(path.to_owned(), node),
            None => self.nodes.remove(path),
        };
        Ok(())
    }

    /// Joins two edits of one file, if they leave each other's lines alone.
    fn merge_file(&mut self, sides: [&Node; 3]) -> Result<Option<Node>, Error> {
        let [now, from, to] = sides;
        if sides.iter().any(|node| node.entry.kind != Kind::File) {
            return Ok(None);
        }
        let entry = if now.entry == from.entry { to.entry } else { now.entry };
        let blob = match () {
            () if now.blob == from.blob => to.blob.clone(),
            () if to.blob == from.blob || to.blob == now.blob => now.blob.clone(),
            () => self.merge_lines(sides)?,
        };
        Ok(blob.is_some().then_some(Node { entry, blob }))
    }

    fn merge_lines(&mut self, sides: [&Node; 3]) -> Result<Option<ObjectId>, Error> {
        let cannot = |cause| Error::storage("write in", &self.objects.folder, &cause);
        let (scratch, names) = (tempfile::tempdir_in(&self.objects.folder).map_err(cannot)?, ["now", "from", "to"]);
        for (name, blob) in names.iter().zip(sides.iter().filter_map(|node| node.blob.as_ref())) {
            fs::write(scratch.path().join(name), self.reader.read(blob)?).map_err(cannot)?;
        }
        let merged =
            git::run(self.objects.command().args(["merge-file", "-p"]).args(names.map(|it| scratch.path().join(it))));
        merged.ok().map(|bytes| self.objects.write_blob(&bytes)).transpose()
    }

    /// The folders above a path may have been removed since, or have become something else.
    fn give_folders(&mut self, path: &Path) {
        if !self.nodes.contains_key(path) {
            return;
        }
        for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
            if self.nodes.entry(folder.to_owned()).or_insert(USUAL_FOLDER).entry.kind != Kind::Folder {
                self.conflicts.insert(folder.to_owned());
            }
        }
    }

    /// Stores the result.
    pub(super) fn write(&self) -> Result<ObjectId, Error> {
        let (start, before) = &self.start;
        self.objects.write_tree(Some(start), |tree| {
            let is_gone = |path: &PathBuf| self.nodes.get(path).is_none_or(|node| node.blob.is_none());
            before
                .iter()
                .filter(|(path, old)| old.blob.is_some() && is_gone(path))
                .try_for_each(|(path, _)| tree.remove(path))?;
            for (path, node) in self.nodes.iter().filter(|(path, node)| before.get(*path) != Some(node)) {
                node.blob.iter().try_for_each(|blob| tree.add_stored(path, node.entry, blob))?;
            }
            tree.notes(self.nodes.iter().map(|(path, node)| (path.as_os_str(), node.entry)))
        })
    }
}
