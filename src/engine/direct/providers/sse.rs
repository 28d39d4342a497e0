//! Splits a response's bytes into the data of its server-sent events.

use bytes::Bytes;

use crate::process::{Line, LineSplitter};
use crate::{Error, ErrorKind};

const MAX_PAYLOAD_BYTES: usize = 16 << 20;
/// Far above the longest answer that a model can give, framing included.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

#[derive(Debug, PartialEq)]
pub(crate) struct Payload {
    pub bytes: Vec<u8>,
    /// The server did not stream, and this is all that it sent.
    pub(super) is_whole_body: bool,
}

pub(super) struct Payloads {
    lines: LineSplitter,
    received: usize,
    /// The data of the event that has not ended yet.
    data: Vec<u8>,
    /// The lines that are no part of an event, until an event shows that this is a stream.
    body: Option<Vec<u8>>,
}

impl Payloads {
    pub(super) fn new() -> Self {
        Self { lines: LineSplitter::new(MAX_PAYLOAD_BYTES), received: 0, data: Vec::new(), body: Some(Vec::new()) }
    }

    /// Takes more bytes. Call it only after [`next`](Self::next) gave `None`.
    pub(super) fn push(&mut self, chunk: Bytes) -> Result<(), Error> {
        self.received += chunk.len();
        self.lines.push(chunk);
        within(self.received, MAX_RESPONSE_BYTES)
    }

    pub(super) fn next(&mut self) -> Result<Option<Payload>, Error> {
        while let Some(line) = self.lines.next_line() {
            if matches!(&line, Line::Whole(line) if line.is_empty()) && !self.data.is_empty() {
                return Ok(Some(Payload { bytes: std::mem::take(&mut self.data), is_whole_body: false }));
            }
            self.take_line(line)?;
        }
        Ok(None)
    }

    /// What is left at the end: an event with no blank line after it, or a body that was no stream.
    pub(super) fn finish(&mut self) -> Result<Option<Payload>, Error> {
        // The stream may have broken off inside its first field's name.
        let last = self.lines.finish().filter(|line| !matches!(line, Line::Whole(line) if is_start_of_field(line)));
        if let Some(line) = last {
            self.take_line(line)?;
        }
        let is_whole_body = self.body.is_some();
        let bytes = self.body.take().unwrap_or_else(|| std::mem::take(&mut self.data));
        Ok((!bytes.is_empty()).then_some(Payload { bytes, is_whole_body }))
    }

    fn take_line(&mut self, line: Line) -> Result<(), Error> {
        let line = match &line {
            Line::Whole(line) => line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line),
            Line::TooLong(length) => return within(*length, MAX_PAYLOAD_BYTES),
        };
        if let Some(data) = line.strip_prefix(b"data:") {
            self.body = None;
            add_line(&mut self.data, data.trim_ascii_start())
        } else if let Some(error) = line.strip_prefix(b"error:") {
            // Older llama.cpp servers give errors a field of their own.
            self.body = None;
            add_line(&mut self.data, &[b"{\"error\":", error, b"}"].concat())
        } else if [":", "event:", "id:", "retry:"].iter().any(|field| line.starts_with(field.as_bytes())) {
            Ok(())
        } else {
            self.body.as_mut().map_or(Ok(()), |body| add_line(body, line))
        }
    }
}

fn is_start_of_field(line: &[u8]) -> bool {
    b"data:".starts_with(line) || b"event:".starts_with(line)
}

fn add_line(lines: &mut Vec<u8>, line: &[u8]) -> Result<(), Error> {
    if !lines.is_empty() {
        lines.push(b'\n');
    }
    lines.extend_from_slice(line);
    within(lines.len(), MAX_PAYLOAD_BYTES)
}

fn within(bytes: usize, limit: usize) -> Result<(), Error> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Other, format!("the server sent more than the limit of {} MiB at once", limit >> 20)))
}
