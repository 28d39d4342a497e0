//! Making a delta's changes in the folder itself.
//!
//! Each file is replaced in one step, and only if it still is what the delta starts from. So a run that was killed can
//! be made again, and an edit that came in between is not lost.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use super::delta::{Delta, Node};
use super::keeper::contents;
use super::listing::Kind;
use super::objects::Reader;
use crate::base::error::Logged;
use crate::base::files::DRAFT_PREFIX;
use crate::workspace::git::path_of;

/// Gives the paths that had to stay as they are.
pub(super) fn restore(root: &Path, delta: &Delta, reader: &mut Reader) -> Vec<PathBuf> {
    let mut left = Vec::new();
    let mut attempt = |path: &Path, step: &mut dyn FnMut(&Path) -> io::Result<()>| {
        let place = root.join(path);
        // A link among its folders would lead the write out of the workspace.
        let is_diverted = place.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real != folder));
        if is_diverted || step(&place).or_log("restore a file").is_none() {
            left.push(path.to_owned());
        }
    };
    let is_folder = |node: &Option<Node>| node.as_ref().map(|node| node.entry.kind == Kind::Folder);
    for (path, [from, to]) in delta.edits.iter().rev() {
        if let Some(node) = from.as_ref().filter(|_| is_folder(from) != is_folder(to)) {
            attempt(path, &mut |place| remove(place, node, to.is_some(), reader));
        }
    }
    for (path, [from, to]) in &delta.edits {
        match to {
            Some(node) if node.blob.is_some() => attempt(path, &mut |place| write(place, from.as_ref(), node, reader)),
            Some(_) => attempt(path, &mut make_folder),
            None => {}
        }
    }
    // Last, since a folder's mode may forbid writing in it.
    for (path, [_, to]) in delta.edits.iter().rev() {
        if let Some(node) = to.as_ref().filter(|node| node.blob.is_none()) {
            attempt(path, &mut |place| set_folder_mode(place, node.entry.mode));
        }
    }
    left
}

/// Whether the contents at `place` are those of `node`.
fn holds(place: &Path, node: &Node, reader: &mut Reader) -> io::Result<bool> {
    let Some(blob) = &node.blob else { return Ok(false) };
    let stored = reader.read(blob).map_err(io::Error::other)?;
    Ok(contents(place, node.entry.kind).is_ok_and(|bytes| bytes == stored))
}

fn edited() -> io::Error {
    io::Error::other("it has been edited meanwhile")
}

/// What `is_replaced` by something of another kind may have been so already.
fn remove(place: &Path, node: &Node, is_replaced: bool, reader: &mut Reader) -> io::Result<()> {
    match place.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if found.is_dir() != node.blob.is_none() => is_replaced.then_some(()).ok_or_else(edited),
        Ok(found) if found.is_dir() => fs::remove_dir(place),
        Ok(_) if holds(place, node, reader)? => fs::remove_file(place),
        Ok(_) => Err(edited()),
    }
}

fn write(place: &Path, from: Option<&Node>, to: &Node, reader: &mut Reader) -> io::Result<()> {
    let found = place.symlink_metadata().ok();
    if found.is_some() && !from.map_or(Ok(false), |from| holds(place, from, reader))? && !holds(place, to, reader)? {
        return Err(edited());
    }
    let bytes =
        to.blob.as_ref().map(|blob| reader.read(blob)).transpose().map_err(io::Error::other)?.unwrap_or_default();
    // Always the same name, so that the next run clears away what a kill has left.
    let draft = place.with_file_name(format!("{DRAFT_PREFIX}restored"));
    let _ = fs::remove_file(&draft);
    let make = || {
        if to.entry.kind == Kind::Link {
            symlink(path_of(&bytes), &draft)?;
            adopt(&draft, found);
        } else {
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            adopt(&draft, found);
            file.write_all(&bytes).and_then(|()| file.set_permissions(Permissions::from_mode(to.entry.mode)))?;
        }
        fs::rename(&draft, place)
    };
    make().inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn make_folder(place: &Path) -> io::Result<()> {
    if !place.is_dir() {
        DirBuilder::new().mode(0o700).create(place)?;
        adopt(place, None);
    }
    Ok(())
}

fn set_folder_mode(place: &Path, mode: u32) -> io::Result<()> {
    if place.is_symlink() { Err(edited()) } else { fs::set_permissions(place, Permissions::from_mode(mode)) }
}

/// Gives something new the owner of what it replaces, or else of its folder, where this user may do that.
fn adopt(made: &Path, replaced: Option<fs::Metadata>) {
    if let Some(model) = replaced.or_else(|| made.parent()?.metadata().ok()) {
        let _ = lchown(made, Some(model.uid()), Some(model.gid()));
    }
}
