//! `events.jsonl`: appended by one writer, read by anyone from either end.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rev_lines::RawRevLines;
use serde::Deserialize;

use crate::Error;
use crate::base::error::Logged;
use crate::event::{AgentEvent, Event};

const KEPT_BYTES: usize = 256 << 10;
const TAIL_BYTES: u64 = 4 << 10;
const BLOCK_BYTES: u64 = 16 << 10;

/// The writing end. The file only ever holds whole lines, but for a write that a kill cuts short.
pub(crate) struct EventLog {
    reader: LogReader,
    length: u64,
    /// Lines that are not written yet. They wait here through a full disk, so that the log never has a gap.
    unwritten: Vec<u8>,
    last_line_start: usize,
}

impl EventLog {
    /// Opens or creates the log, and drops a last line that was cut short.
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            let file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
            let reader = LogReader { file: Arc::new(file), path: path.to_owned() };
            let length = reader.whole_length()?;
            if length < reader.file.metadata()?.len() {
                reader.file.set_len(length)?;
            }
            Ok(Self { reader, length, unwritten: Vec::new(), last_line_start: 0 })
        };
        open().map_err(|cause| Error::storage("open", path, &cause))
    }

    /// A log with no name on disk, which is gone when it is dropped.
    pub(crate) fn anonymous() -> Result<Self, Error> {
        let folder = std::env::temp_dir();
        let named =
            tempfile::NamedTempFile::new_in(&folder).map_err(|cause| Error::storage("write in", &folder, &cause))?;
        Self::open(named.path())
    }

    pub(crate) fn reader(&self) -> LogReader {
        self.reader.clone()
    }

    pub(crate) fn append(&mut self, event: &Event) {
        self.last_line_start = self.unwritten.len();
        event.write_line(&mut self.unwritten);
    }

    /// Undoes the last `append`, after a flush that failed.
    pub(crate) fn take_back_last(&mut self) {
        self.unwritten.truncate(self.last_line_start);
    }

    /// The events that the file has yet to take.
    pub(crate) fn unwritten(&self) -> Vec<Event> {
        serde_json::Deserializer::from_slice(&self.unwritten).into_iter().map_while(Result::ok).collect()
    }

    pub(crate) fn flush(&mut self) -> Result<(), Error> {
        let mut file = &*self.reader.file;
        if let Err(cause) = file.write_all(&self.unwritten) {
            file.set_len(self.length).or_log("cut a torn line off the log");
            return Err(Error::storage("write", &self.reader.path, &cause));
        }
        self.length += self.unwritten.len() as u64;
        self.unwritten.clear();
        // One long line must not cost the session that much memory for good.
        self.unwritten.shrink_to(KEPT_BYTES);
        Ok(())
    }
}

/// The reading end. A line that is damaged is passed over.
#[derive(Debug, Clone)]
pub(crate) struct LogReader {
    file: Arc<File>,
    path: PathBuf,
}

impl LogReader {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).map_err(|cause| Error::storage("read", path, &cause))?;
        Ok(Self { file: Arc::new(file), path: path.to_owned() })
    }

    /// The events, newest first.
    pub(crate) fn backwards(&self) -> impl Iterator<Item = Result<Event, Error>> + '_ {
        let lines = self.whole_length().map(|length| self.lines_before(length));
        let (lines, failure) = lines.map_or_else(|cause| (None, Some(Err(cause))), |lines| (Some(lines), None));
        failure.into_iter().chain(lines.into_iter().flatten()).filter_map(|line| match line {
            Ok(line) => serde_json::from_slice(&line).ok().map(Ok),
            Err(cause) => Some(Err(self.error(&cause))),
        })
    }

    /// The place of the last event. Most often that takes one read.
    pub(super) fn last_place(&self) -> Result<Option<Place>, Error> {
        let read_tail = || {
            let length = self.file.metadata()?.len();
            let mut tail = vec![0; length.min(TAIL_BYTES) as usize];
            self.file.read_exact_at(&mut tail, length.saturating_sub(TAIL_BYTES)).map(|()| tail)
        };
        let tail = read_tail().map_err(|cause| self.error(&cause))?;
        let line = tail.strip_suffix(b"\n").and_then(|lines| Some(&lines[memchr::memrchr(b'\n', lines)?..]));
        if let Some(place) = line.and_then(|line| serde_json::from_slice(line).ok()) {
            return Ok(Some(place));
        }
        let lines = self.whole_length().map(|length| self.lines_before(length)).map_err(|cause| self.error(&cause))?;
        Ok(lines.map_while(Result::ok).find_map(|line| serde_json::from_slice(&line).ok()))
    }

    /// The number of the last turn that began, or 0.
    pub(super) fn last_turn(&self) -> Result<u32, Error> {
        Ok(self.backwards().find_map(|event| event.map(|event| event.turn).transpose()).transpose()?.unwrap_or(0))
    }

    /// Each `request_id` in the log, with the `seq` at which its turn started. Only those lines are parsed.
    pub(crate) fn requests(&self) -> Result<HashMap<String, u64>, Error> {
        let (mut lines, mut line, mut requests) = (self.lines_from(0), Vec::new(), HashMap::new());
        while lines.read_until(b'\n', &mut line).map_err(|cause| self.error(&cause))? > 0 {
            if line.starts_with(br#"{"type":"turn_started""#)
                && memchr::memmem::find(&line, br#""request_id":"#).is_some()
                && let Ok(Event { body: AgentEvent::TurnStarted(start), seq, .. }) = serde_json::from_slice(&line)
            {
                requests.extend(start.request_id.zip(seq));
            }
            line.clear();
        }
        Ok(requests)
    }

    /// The events of these types, oldest first. Only their lines are parsed.
    pub(super) fn of_types<'a>(&'a self, types: &'a [&str]) -> impl Iterator<Item = Result<Event, Error>> + 'a {
        let (mut lines, mut line) = (self.lines_from(0), Vec::new());
        std::iter::from_fn(move || {
            loop {
                line.clear();
                match lines.read_until(b'\n', &mut line) {
                    Ok(0) => return None,
                    Ok(_) => {}
                    Err(cause) => return Some(Err(self.error(&cause))),
                }
                let name = line.strip_prefix(br#"{"type":""#).unwrap_or_default();
                if types.iter().any(|wanted| name.starts_with(wanted.as_bytes()))
                    && let Ok(event) = serde_json::from_slice(&line)
                {
                    return Some(Ok(event));
                }
            }
        })
    }

    /// The lines before the event `before`, or else all of them, newest first.
    pub(super) fn lines_backwards(
        &self,
        before: Option<u64>,
    ) -> Result<impl Iterator<Item = Result<Vec<u8>, Error>> + '_, Error> {
        let mut end = self.whole_length().map_err(|cause| self.error(&cause))?;
        if let Some(mut later) = before.map(|seq| self.clone().forwards(seq)).transpose()?
            && let Some((_, line)) = later.next_line().transpose()?
        {
            end = later.line_start - line.len() as u64 - 1;
        }
        Ok(self.lines_before(end).map(|line| line.map_err(|cause| self.error(&cause))))
    }

    /// The events from `from_seq` on. The start is found by bisection, since numbers only rise.
    pub(crate) fn forwards(self, from_seq: u64) -> Result<StoredEvents, Error> {
        let find_start = || {
            let (mut low, mut high) = (0, self.file.metadata()?.len());
            while from_seq > 1 && high - low > BLOCK_BYTES {
                let middle = low + (high - low) / 2;
                let mut lines = self.lines_from(middle);
                let line_start = middle + lines.skip_until(b'\n')? as u64;
                let mut line = Vec::new();
                lines.read_until(b'\n', &mut line)?;
                match serde_json::from_slice::<Numbered>(&line) {
                    Ok(event) if event.seq <= from_seq && line_start < high => low = line_start,
                    _ => high = middle,
                }
            }
            Ok(low)
        };
        let start = find_start().map_err(|cause| self.error(&cause))?;
        Ok(StoredEvents { lines: self.lines_from(start), line_start: start, from_seq, damaged_lines: 0, log: self })
    }

    fn lines_from(&self, offset: u64) -> BufReader<FileCursor> {
        BufReader::new(FileCursor { file: self.file.clone(), offset, end: 0 })
    }

    fn lines_before(&self, end: u64) -> RawRevLines<FileCursor> {
        RawRevLines::with_capacity(BLOCK_BYTES as usize, FileCursor { file: self.file.clone(), offset: 0, end })
    }

    /// The length without a last line that a kill has torn.
    fn whole_length(&self) -> io::Result<u64> {
        let (length, mut last) = (self.file.metadata()?.len(), [0]);
        self.file.read_at(&mut last, length.saturating_sub(1))?;
        let torn = if last == *b"\n" { None } else { self.lines_before(length).next().transpose()? };
        Ok(length - torn.map_or(0, |line| line.len() as u64))
    }

    fn error(&self, cause: &io::Error) -> Error {
        Error::storage("read", &self.path, cause)
    }
}

/// Where an event stands in its session.
#[derive(Deserialize)]
pub(super) struct Place {
    #[serde(rename = "type")]
    pub kind: String,
    pub seq: u64,
    pub turn: Option<u32>,
    pub time: u64,
}

#[derive(Deserialize)]
struct Numbered {
    seq: u64,
}

/// A stored session's events, in order. After it has given `None` it can be read again, for the events logged since.
#[derive(Debug)]
pub struct StoredEvents {
    log: LogReader,
    lines: BufReader<FileCursor>,
    line_start: u64,
    from_seq: u64,
    damaged_lines: usize,
}

impl StoredEvents {
    /// How many of the lines read so far were damaged, and so were passed over.
    pub fn damaged_lines(&self) -> usize {
        self.damaged_lines
    }

    /// The next event's `seq` and its line of JSON as stored, which keeps fields from a later version.
    pub fn next_line(&mut self) -> Option<Result<(u64, String), Error>> {
        loop {
            let mut line = Vec::new();
            if let Err(cause) = self.lines.read_until(b'\n', &mut line) {
                return Some(Err(self.log.error(&cause)));
            }
            if line.pop() != Some(b'\n') {
                // The writer is in the middle of this line, or died there.
                self.lines = self.log.lines_from(self.line_start);
                return None;
            }
            self.line_start += line.len() as u64 + 1;
            let line = String::from_utf8(line).unwrap_or_default();
            match serde_json::from_str(&line) {
                Ok(Numbered { seq }) if seq >= self.from_seq => return Some(Ok((seq, line))),
                Ok(_) => {}
                Err(_) => self.damaged_lines += 1,
            }
        }
    }
}

impl Iterator for StoredEvents {
    type Item = Result<Event, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.next_line()?.map(|(_, line)| serde_json::from_str(&line)) {
                Ok(Ok(event)) => return Some(Ok(event)),
                Ok(Err(_)) => self.damaged_lines += 1,
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

/// Reads without moving the file's own position, which the writer shares.
#[derive(Debug)]
struct FileCursor {
    file: Arc<File>,
    offset: u64,
    /// Where a seek from the end starts, since the file may grow meanwhile.
    end: u64,
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

impl Seek for FileCursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.offset = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::End(step) => self.end.saturating_add_signed(step),
            SeekFrom::Current(step) => self.offset.saturating_add_signed(step),
        };
        Ok(self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Notice;

    fn seqs(events: impl Iterator<Item = Result<Event, Error>>) -> Vec<u64> {
        events.map(|event| event.unwrap().seq.unwrap()).collect()
    }

    #[test]
    fn a_log_with_long_lines_and_a_torn_end_reads_from_any_seq_and_backwards() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("events.jsonl");
        let mut log = EventLog::open(&path).unwrap();
        for seq in 1..=200 {
            let body = Notice::info("test", "x".repeat(if seq % 40 == 0 { 50_000 } else { 300 })).into();
            log.append(&Event { body, seq: Some(seq), session: "s".into(), turn: None, time: 0, agent: None });
        }
        log.flush().unwrap();
        (&*log.reader.file).write_all(br#"{"type":"notice","seq":201"#).unwrap();

        assert_eq!(seqs(log.reader().backwards()), (1..=200).rev().collect::<Vec<_>>());
        for from in [0, 1, 2, 39, 40, 41, 120, 200, 201, 999] {
            assert_eq!(seqs(log.reader().forwards(from).unwrap()), (from.max(1)..=200).collect::<Vec<_>>());
        }
        assert_eq!(EventLog::open(&path).unwrap().length, log.length);
        assert_eq!(std::fs::metadata(&path).unwrap().len(), log.length);
    }
}
