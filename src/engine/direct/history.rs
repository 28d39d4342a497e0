//! The conversation so far, and its file: a line that states the version, then one record a line, only ever appended.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::entry::{self, Call, Entry, Part};
use crate::base::error::Logged;
use crate::base::files::{self, ReadError, Readers};
use crate::base::off_runtime;
use crate::base::redact::Redactor;
use crate::blocks::{Receipt, Survivors, paragraphs};
use crate::process::write_frame;
use crate::tool::Image;
use crate::{Error, ErrorKind};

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

/// The entries as they happened, whole or not. [`to_send`](Self::to_send) makes them valid.
#[derive(Default)]
pub(super) struct History {
    pub entries: Vec<Entry>,
    /// Where the running turn's prompt is.
    pub turn_start: usize,
    /// A write holds the lock until it is done, so the next one follows it even if its turn was cancelled.
    file: Option<Arc<Mutex<HistoryFile>>>,
    /// The lines for the next flush.
    queued: Vec<u8>,
    /// Keeps secrets out of what is stored. The entries in memory stay whole, for the model.
    redactor: Arc<Redactor>,
}

struct HistoryFile {
    path: PathBuf,
    /// Where the last whole line ends. Zero until the file is made.
    length: usize,
    /// What is to follow that. After a failure it is tried again.
    unwritten: Vec<u8>,
}

impl History {
    /// A history that is not on disk yet. It goes to `path` with the first flush.
    pub(super) fn start(path: Option<PathBuf>, entries: Vec<Entry>, redactor: Arc<Redactor>) -> Self {
        let file = path.map(|path| Arc::new(HistoryFile { path, length: 0, unwritten: Vec::new() }.into()));
        let mut history = Self { file, redactor, ..Self::default() };
        history.queue(&Header { version: VERSION });
        entries.into_iter().for_each(|entry| history.record(Record::Add(entry)));
        history
    }

    /// Reads the file, or its first bytes up to `end`.
    pub(super) fn load(path: Option<PathBuf>, end: Option<usize>, redactor: Arc<Redactor>) -> Result<Self, Error> {
        let elsewhere = || Error::new(ErrorKind::SessionNotFound, "Direct's history is not part of this session");
        let path = path.ok_or_else(elsewhere)?;
        let lost = |why: &dyn std::fmt::Display| {
            Error::new(ErrorKind::SessionNotFound, format!("Direct's history {} {why}", path.display()))
        };
        let bytes = files::read_bytes(&path, u64::MAX).map_err(|cause| match cause {
            ReadError::Io(cause) => Error::storage("read", &path, &cause),
            cause => lost(&cause),
        })?;
        // A crash may have torn the last line.
        let bytes = bytes.get(..end.unwrap_or(bytes.len())).ok_or_else(|| lost(&"has been cut short"))?;
        let length = memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1);
        let mut lines = bytes[..length].split_inclusive(|byte| *byte == b'\n');
        let damaged = |cause| lost(&"is damaged").caused_by(cause);
        let Header { version } = serde_json::from_slice(lines.next().unwrap_or_default()).map_err(damaged)?;
        if version != VERSION {
            let message = format!("{} has version {version}; this kinet reads {VERSION}. Upgrade it.", path.display());
            return Err(Error::new(ErrorKind::Storage, message));
        }
        let file = Some(Arc::new(HistoryFile { path: path.clone(), length, unwritten: Vec::new() }.into()));
        let mut history = Self { file, redactor, ..Self::default() };
        for line in lines {
            history.apply(serde_json::from_slice(line).map_err(damaged)?);
        }
        Ok(history)
    }

    pub(super) fn is_stored(&self) -> bool {
        self.file.is_some()
    }

    /// How many bytes of it are in its file.
    pub(super) async fn stored_length(&self) -> Option<usize> {
        Some(self.file.as_ref()?.lock().await.length)
    }

    /// Makes a change. The file has it after the next [`flush`](Self::flush).
    pub(super) fn record(&mut self, record: Record) {
        self.queue(&record);
        self.apply(record);
    }

    /// A message that cannot be stored is taken back, since its guidance will not count as delivered.
    pub(super) async fn add_prompt(&mut self, text: String, images: Vec<Image>, receipt: Receipt) -> Result<(), Error> {
        self.record(Record::Add(Entry::User { text, images, receipt: Some(receipt) }));
        self.flush().await.inspect_err(|_| self.record(Record::WithdrawLast))
    }

    /// The text of the model's latest reply.
    pub(super) fn last_words(&self) -> String {
        let reply = self.entries.iter().rfind(|entry| matches!(entry, Entry::Assistant { .. }));
        let Some(Entry::Assistant { parts, .. }) = reply else { return String::new() };
        paragraphs(parts.iter().filter_map(|part| if let Part::Text { text } = part { Some(text) } else { None }))
    }

    /// Returns the reply's calls, each with an id of its own.
    pub(super) fn add_reply(&mut self, origin: String, mut parts: Vec<Part>) -> Vec<Call> {
        entry::give_unique_ids(&self.entries, &mut parts);
        let calls = parts.iter().filter_map(Part::call).cloned().collect();
        if !parts.is_empty() {
            self.record(Record::Add(Entry::Assistant { origin, parts }));
        }
        calls
    }

    pub(super) async fn flush(&mut self) -> Result<(), Error> {
        let Some(file) = self.file.clone() else { return Ok(()) };
        let mut file = file.lock_owned().await;
        file.unwritten.append(&mut self.queued);
        if file.unwritten.is_empty() { Ok(()) } else { off_runtime(move || file.write()).await }
    }

    fn queue(&mut self, line: &impl Serialize) {
        if self.is_stored()
            && let Some(mut line) = serde_json::to_value(line).or_log("write Direct's history")
        {
            self.redactor.value(&mut line);
            write_frame(&line, &mut self.queued);
        }
    }

    /// Whether an entry outlasts any compaction: the user's messages and the rules of the running turn do.
    pub(super) fn is_pinned(&self, index: usize) -> bool {
        index >= self.turn_start && matches!(self.entries.get(index), Some(Entry::User { .. }))
    }

    /// The messages that a compaction at `cut` keeps.
    pub(super) fn survivors(&self, cut: usize) -> Survivors {
        let receipt = |entry: &Entry| if let Entry::User { receipt, .. } = entry { *receipt } else { None };
        let mut kept = self.entries.iter().skip(cut.min(self.turn_start));
        kept.find_map(receipt).map_or_else(Survivors::none, Survivors::since)
    }

    /// The messages of a request to the provider `recipient`, with `memory` at the head of the first.
    pub(super) fn to_send(&self, memory: &str, recipient: &str) -> Vec<Entry> {
        let memory = (!memory.is_empty()).then(|| Entry::user(memory));
        entry::make_valid(memory.into_iter().chain(self.entries.iter().cloned()), recipient)
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Add(entry) => self.entries.push(entry),
            Record::WithdrawLast => drop(self.entries.pop()),
            Record::ForgetNative => self.entries.iter_mut().for_each(|entry| entry.drop_native(|_| true)),
            Record::Compact { summary, turn_start, cut } => {
                self.turn_start = turn_start;
                let stays = (0..self.entries.len()).filter(|index| *index >= cut || self.is_pinned(*index));
                let kept = stays.map(|index| self.entries[index].clone());
                self.entries = [Entry::user(summary)].into_iter().chain(kept).collect();
                // Anthropic binds thinking to all before it. Others' reasoning outlives a cut, and some demand it.
                self.entries.iter_mut().for_each(|entry| entry.drop_native(|origin| origin.ends_with(":messages")));
                self.turn_start = turn_start.saturating_sub(cut).saturating_add(1);
            }
        }
    }
}

impl HistoryFile {
    fn write(&mut self) -> Result<(), Error> {
        let (path, end) = (self.path.clone(), self.length as u64);
        let cannot_write = |cause| Error::storage("write", &path, &cause);
        if end == 0 {
            path.parent().map_or(Ok(()), files::create_private_dir)?;
            files::replace(&path, &self.unwritten, Readers::Owner)?;
        } else {
            let file = File::options().write(true).open(&path).map_err(cannot_write)?;
            // Cuts off whatever a crash or a full disk left of a line.
            file.set_len(end).and_then(|()| file.write_all_at(&self.unwritten, end)).map_err(cannot_write)?;
        }
        self.length += std::mem::take(&mut self.unwritten).len();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    async fn add(mut history: History, text: &str) {
        history.record(Record::Add(Entry::user(text)));
        history.flush().await.unwrap();
    }

    #[tokio::test]
    async fn a_file_cut_at_any_byte_of_its_last_line_loads_and_grows() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history.jsonl");
        let load = || History::load(Some(folder.path().join("history.jsonl")), None, Arc::default()).unwrap();
        add(History::start(Some(path.clone()), vec![Entry::user("one")], Arc::default()), "二").await;
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        let whole = fs::read(&path).unwrap();
        let last_line = memchr::memrchr(b'\n', &whole[..whole.len() - 1]).unwrap() + 1;
        for length in last_line..whole.len() {
            fs::write(&path, &whole[..length]).unwrap();
            add(load(), "3").await;
            assert_eq!(load().entries, ["one", "3"].map(Entry::user));
        }
    }

    #[test]
    fn a_missing_or_damaged_file_is_a_lost_conversation_and_a_newer_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let kind = || {
            History::load(Some(folder.path().join("history.jsonl")), None, Arc::default()).err().map(|error| error.kind)
        };
        assert_eq!(kind(), Some(ErrorKind::SessionNotFound));
        let cases = [
            ("", ErrorKind::SessionNotFound),
            ("{\"version\":1}\nnonsense\n", ErrorKind::SessionNotFound),
            ("{\"version\":2}\n", ErrorKind::Storage),
        ];
        for (text, expected) in cases {
            fs::write(folder.path().join("history.jsonl"), text).unwrap();
            assert_eq!(kind(), Some(expected), "{text}");
        }
    }
}
