//! What is in a folder, as far as a look without reading any file can tell.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::workspace::git::fields;

/// The entries, by their paths from the folder.
pub(in crate::workspace) type Listing = HashMap<OsString, Entry>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::workspace) struct Entry {
    pub kind: Kind,
    /// The permission bits.
    pub mode: u32,
    /// It changes whenever the contents do. It is 0 where a change could still go unseen.
    pub stamp: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(in crate::workspace) enum Kind {
    File = b'f',
    Link = b'l',
    Folder = b'd',
    /// A file that is too large to keep, or that cannot be read.
    Unkept = b'u',
    /// Something that is there, and of which nothing more is known, nor of what it holds.
    Ignored = b'i',
}

impl Entry {
    pub(super) const IGNORED: Self = Self { kind: Kind::Ignored, mode: 0, stamp: 0 };

    pub(super) fn has_contents(&self) -> bool {
        matches!(self.kind, Kind::File | Kind::Link)
    }

    /// The mode in a tree of git's, which knows only whether a file is executable.
    pub(super) fn git_mode(&self) -> u32 {
        match self.kind {
            Kind::Link => 0o120_000,
            _ if self.mode & 0o100 != 0 => 0o100_755,
            _ => 0o100_644,
        }
    }

    /// What git's mode stands for, unless a note says otherwise.
    pub(super) fn of_git_mode(mode: u32) -> Self {
        Self { kind: if mode == 0o120_000 { Kind::Link } else { Kind::File }, mode: mode & 0o777, stamp: 0 }
    }

    /// What has to be noted beside a tree, if that does not say it all.
    pub(super) fn note(self) -> Option<Self> {
        let plain = Self { stamp: 0, ..self };
        if self.has_contents() { (plain != Self::of_git_mode(self.git_mode())).then_some(plain) } else { Some(self) }
    }
}

/// One record for each entry: its kind, its mode and its stamp in hexadecimal, its path, and a NUL.
pub(super) fn encode<'a>(entries: impl IntoIterator<Item = (&'a OsStr, Entry)>, out: &mut Vec<u8>) {
    for (path, Entry { kind, mode, stamp }) in entries {
        out.extend(format!("{}{mode:04x}{stamp:016x}", char::from(kind as u8)).bytes());
        out.extend(path.as_bytes().iter().chain(&[0]));
    }
}

pub(super) fn decode(bytes: &[u8]) -> Option<Listing> {
    let entry = |record: &[u8]| {
        let (head, path) = record.split_at_checked(21)?;
        let kinds = [Kind::File, Kind::Link, Kind::Folder, Kind::Unkept, Kind::Ignored];
        let kind = kinds.into_iter().find(|kind| *kind as u8 == head[0])?;
        let number = |digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let (mode, stamp) = (number(&head[1..5])?.try_into().ok()?, number(&head[5..])?);
        Some((OsStr::from_bytes(path).to_owned(), Entry { kind, mode, stamp }))
    };
    fields(bytes).map(entry).collect()
}
