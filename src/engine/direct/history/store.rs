//! The history on disk: a line that states the version, then one record a line, only ever appended.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Entry;
use crate::base::files::{self, ReadError, Readers};
use crate::base::redact::Redactor;
use crate::{Error, ErrorKind};

const FILE_NAME: &str = "history.jsonl";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    Add(Entry),
    WithdrawLast,
    /// The providers' own blocks so far are no longer sent.
    ForgetNative,
    /// The summary replaces the entries before `cut`, except for the user's messages from `turn_start` on.
    Compact {
        summary: String,
        turn_start: usize,
        cut: usize,
    },
}

pub(super) struct HistoryFile {
    folder: PathBuf,
    /// Where the last whole line ends. Zero until the file is made.
    length: u64,
}

impl HistoryFile {
    pub(super) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), length: 0 }
    }

    pub(super) fn load(folder: &Path) -> Result<(Self, Vec<Record>), Error> {
        let path = folder.join(FILE_NAME);
        let lost = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::SessionNotFound, format!("Direct's history {} {why}", path.display()))
        };
        let bytes = files::read_bytes(&path, u64::MAX).map_err(|cause| match cause {
            ReadError::Io(cause) => Error::storage("read", &path, &cause),
            cause => lost(&cause),
        })?;
        // A crash may have torn the last line.
        let length = memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1);
        let mut lines = bytes[..length].split_inclusive(|byte| *byte == b'\n');
        let damaged = |_| lost(&"is damaged");
        let Header { version } = serde_json::from_slice(lines.next().unwrap_or_default()).map_err(damaged)?;
        if version != VERSION {
            let message = format!("{} has version {version}; this kinet reads {VERSION}. Upgrade it.", path.display());
            return Err(Error::new(ErrorKind::Storage, message));
        }
        let records = lines.map(serde_json::from_slice).collect::<Result<_, _>>().map_err(damaged)?;
        Ok((Self { folder: folder.to_owned(), length: length as u64 }, records))
    }

    /// Adds a record. If the file is still to be made, it starts with the `earlier` entries.
    pub(super) fn append(&mut self, earlier: &[Entry], record: &Record, redactor: &Redactor) -> Result<(), Error> {
        let path = self.folder.join(FILE_NAME);
        let cannot_write = |cause| Error::storage("write", &path, &cause);
        if self.length == 0 {
            let start = opening_lines(earlier, redactor).map_err(cannot_write)?;
            files::create_private_dir(&self.folder)?;
            if path.exists() {
                // It could not be resumed, but it may be the only copy of what it holds.
                fs::rename(&path, path.with_extension("old.jsonl")).map_err(cannot_write)?;
            }
            files::replace(&path, &start, Readers::Owner)?;
            self.length = start.len() as u64;
        }
        line(record, redactor).and_then(|line| self.write_line(&path, &line)).map_err(cannot_write)
    }

    fn write_line(&mut self, path: &Path, line: &[u8]) -> io::Result<()> {
        let file = File::options().write(true).open(path)?;
        // Cuts off whatever a crash or a full disk left of a line.
        file.set_len(self.length)?;
        file.write_all_at(line, self.length)?;
        self.length += line.len() as u64;
        Ok(())
    }
}

fn opening_lines(entries: &[Entry], redactor: &Redactor) -> io::Result<Vec<u8>> {
    let mut bytes = line(&Header { version: VERSION }, redactor)?;
    for entry in entries {
        bytes.extend(line(&Record::Add(entry.clone()), redactor)?);
    }
    Ok(bytes)
}

fn line(value: &impl Serialize, redactor: &Redactor) -> io::Result<Vec<u8>> {
    let mut value = serde_json::to_value(value)?;
    redactor.value(&mut value);
    let mut bytes = serde_json::to_vec(&value)?;
    bytes.push(b'\n');
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::super::History;
    use super::*;

    fn users(texts: &[&str]) -> Vec<Entry> {
        texts.iter().map(|text| Entry::user(*text)).collect()
    }

    #[test]
    fn a_file_cut_at_any_byte_of_its_last_line_loads_and_grows() {
        let folder = tempfile::tempdir().unwrap();
        let (path, folder) = (folder.path().join(FILE_NAME), Some(folder.path()));
        let mut history = History::start(folder, users(&["one"]));
        history.add_user("二".to_owned()).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        let whole = fs::read(&path).unwrap();
        let last_line = memchr::memrchr(b'\n', &whole[..whole.len() - 1]).unwrap() + 1;
        for length in last_line..whole.len() {
            fs::write(&path, &whole[..length]).unwrap();
            History::load(folder).unwrap().add_user("3".to_owned()).unwrap();
            assert_eq!(History::load(folder).unwrap().entries(), users(&["one", "3"]));
        }
    }

    #[test]
    fn a_missing_or_damaged_file_is_a_lost_conversation_and_a_newer_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let kind = || History::load(Some(folder.path())).err().map(|error| error.kind);
        assert_eq!(kind(), Some(ErrorKind::SessionNotFound));
        let cases = [
            ("", ErrorKind::SessionNotFound),
            ("{\"version\":1}\nnonsense\n", ErrorKind::SessionNotFound),
            ("{\"version\":2}\n", ErrorKind::Storage),
        ];
        for (text, expected) in cases {
            fs::write(folder.path().join(FILE_NAME), text).unwrap();
            assert_eq!(kind(), Some(expected), "{text}");
        }
    }
}
