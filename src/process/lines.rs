use bytes::{Bytes, BytesMut};

/// Splits chunks of bytes into lines, holding at most one line of bounded length.
#[derive(Debug)]
pub(crate) struct LineSplitter {
    max_bytes: usize,
    /// What is left of the latest chunk.
    chunk: Bytes,
    /// The start of a line that began in an earlier chunk.
    partial: BytesMut,
    /// The length so far of a line that is being skipped.
    skipped: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Line {
    /// Without its `\n` or `\r\n`.
    Whole(Bytes),
    /// A line of this many bytes was skipped.
    TooLong(usize),
}

impl LineSplitter {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, chunk: Bytes::new(), partial: BytesMut::new(), skipped: 0 }
    }

    /// Takes more bytes. Call it only after [`next_line`](Self::next_line) gave `None`.
    pub(crate) fn push(&mut self, chunk: Bytes) {
        debug_assert!(self.chunk.is_empty());
        self.chunk = chunk;
    }

    pub(crate) fn next_line(&mut self) -> Option<Line> {
        let Some(end) = memchr::memchr(b'\n', &self.chunk) else {
            let rest = std::mem::take(&mut self.chunk);
            self.hold(&rest);
            return None;
        };
        let mut line = self.chunk.split_to(end + 1);
        line.truncate(end);
        if self.partial.is_empty() && self.skipped == 0 && end <= self.max_bytes {
            return Some(whole(line));
        }
        self.hold(&line);
        self.finish()
    }

    /// The last line, if the input ended without a line end.
    pub(crate) fn finish(&mut self) -> Option<Line> {
        match std::mem::take(&mut self.skipped) {
            0 if self.partial.is_empty() => None,
            0 => Some(whole(std::mem::take(&mut self.partial).freeze())),
            length => Some(Line::TooLong(length)),
        }
    }

    fn hold(&mut self, bytes: &[u8]) {
        if self.skipped > 0 || self.partial.len() + bytes.len() > self.max_bytes {
            self.skipped += std::mem::take(&mut self.partial).len() + bytes.len();
        } else {
            self.partial.extend_from_slice(bytes);
        }
    }
}

fn whole(mut line: Bytes) -> Line {
    if line.ends_with(b"\r") {
        line.truncate(line.len() - 1);
    }
    Line::Whole(line)
}

/// Decodes UTF-8 whose characters may be split between reads.
pub(crate) struct Utf8Stream(encoding_rs::Decoder);

impl Default for Utf8Stream {
    fn default() -> Self {
        Self(encoding_rs::UTF_8.new_decoder_without_bom_handling())
    }
}

impl Utf8Stream {
    /// The characters that `chunk` completes. `None` ends the stream.
    pub(crate) fn decode(&mut self, chunk: Option<&[u8]>) -> String {
        let bytes = chunk.unwrap_or_default();
        let mut text = String::with_capacity(self.0.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.0.decode_to_string(bytes, &mut text, chunk.is_none());
        text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn lines_do_not_depend_on_where_chunks_end(input in "[ab\r\n]{0,60}", chunk_size in 1..9usize) {
            let expected: Vec<Line> = input
                .split_terminator('\n')
                .map(|line| match line.len() {
                    0..=5 => Line::Whole(line.strip_suffix('\r').unwrap_or(line).to_owned().into()),
                    length => Line::TooLong(length),
                })
                .collect();
            let mut splitter = LineSplitter::new(5);
            let mut lines = Vec::new();
            for chunk in input.as_bytes().chunks(chunk_size) {
                splitter.push(Bytes::copy_from_slice(chunk));
                lines.extend(std::iter::from_fn(|| splitter.next_line()));
            }
            lines.extend(splitter.finish());
            prop_assert_eq!(lines, expected);
        }
    }
}
