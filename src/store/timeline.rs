//! What it takes to go back: how things stood around each turn, and which turns have been undone.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::engine_record::Engines;
use crate::Error;
use crate::base::redact::Redactor;
use crate::event::Reverted;
use crate::workspace::{Checkpoint, ObjectId, Shift};

const VERSION: u32 = 1;

/// The part of a session's record.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Timeline {
    /// The name under which its checkpoints are filed.
    pub filed_as: Option<PathBuf>,
    /// The undos that stand, the latest last.
    pub undone: Vec<Undone>,
    pub unfinished: Option<Unfinished>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Undone {
    pub turns: Vec<u32>,
    /// What it did to the files.
    pub shift: Shift,
    /// The conversations that it set aside, which are of use until a turn after `last_turn` is taken.
    pub engines: Engines,
    pub last_turn: u32,
}

/// A change of the files that is decided. If kinet dies over it, the next opening completes it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Unfinished {
    pub shift: Shift,
    /// The event to log, without its changes, and the `seq` that it is to get.
    pub event: Option<(Reverted, u64)>,
}

/// A session's own copy of its checkout.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Worktree {
    pub root: PathBuf,
    /// What it began as.
    pub base: ObjectId,
    /// What it was when it was last applied.
    pub applied: ObjectId,
}

impl Timeline {
    pub(crate) fn is_undone(&self, turn: u32) -> bool {
        self.undone.iter().any(|undo| undo.turns.contains(&turn))
    }
}

/// How things stood around one turn. A line of `turns.jsonl` gives the fields that are known by then.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// The conversations before it.
    pub engines: Option<Engines>,
    pub before: Option<Checkpoint>,
    pub after: Option<Checkpoint>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    turn: u32,
    mark: Mark,
}

impl Mark {
    pub(crate) fn shift(&self) -> Option<Shift> {
        Some(Shift { from: self.before.clone()?, to: self.after.clone()? })
    }
}

/// `turns.jsonl`, which an ephemeral session lacks. Every method blocks.
#[derive(Clone)]
pub(crate) struct Marks(pub(super) Option<PathBuf>);

impl Marks {
    pub(crate) fn add(&self, turn: u32, mark: Mark, redactor: &Redactor) -> Result<(), Error> {
        let Some(path) = &self.0 else { return Ok(()) };
        let append = || {
            let mut line = serde_json::to_value(Line { version: VERSION, turn, mark })?;
            redactor.value(&mut line);
            // The newline comes first, to end a line that a kill has torn.
            File::options().append(true).create(true).mode(0o600).open(path)?.write_all(format!("\n{line}").as_bytes())
        };
        append().map_err(|cause| Error::storage("write", path, &cause))
    }

    pub(crate) fn read(&self) -> Result<BTreeMap<u32, Mark>, Error> {
        let mut marks = BTreeMap::<u32, Mark>::new();
        let Some(path) = &self.0 else { return Ok(marks) };
        let bytes = match fs::read(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|cause| Error::storage("read", path, &cause))?,
        };
        let lines = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Line>(line).ok());
        for Line { turn, mark, .. } in lines.filter(|line| line.version == VERSION) {
            let known = marks.entry(turn).or_default();
            if known.after.is_none() {
                *known = Mark {
                    engines: mark.engines.or(known.engines.take()),
                    before: mark.before.or(known.before.take()),
                    ..mark
                };
            }
        }
        Ok(marks)
    }
}
