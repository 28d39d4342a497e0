//! A response's bytes as the data of its server-sent events, or as one body if the server did not stream.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::stream::{self, BoxStream, Stream, StreamExt};
use sse_stream::{Sse, SseByteStream};

use crate::base::lock;
use crate::{Error, ErrorKind};

const MAX_PAYLOAD_BYTES: usize = 16 << 20;
/// Far above the longest answer that a model can give, framing included.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

pub(crate) struct Payload {
    pub bytes: Vec<u8>,
    /// The server did not stream, and this is all that it sent.
    pub(super) is_whole_body: bool,
}

pub(super) struct Payloads {
    events: SseByteStream<BoxStream<'static, Result<Bytes, Error>>>,
    /// What has arrived since the last event with data.
    pending: Arc<Mutex<String>>,
    is_stream: bool,
}

impl Payloads {
    pub(super) fn new(body: impl Stream<Item = Result<Bytes, Error>> + Send + 'static) -> Self {
        let pending = Arc::<Mutex<String>>::default();
        let (kept, mut received) = (pending.clone(), 0);
        // The parser drops a last event that has no blank line after it, has no limits, and fails on a stray byte.
        let mut decoder = encoding_rs::UTF_8.new_decoder();
        let body = body.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))])).map(move |chunk| {
            let (chunk, mut kept) = (chunk?, lock(&kept));
            received += chunk.len();
            within(received, MAX_RESPONSE_BYTES).and(within(kept.len() + chunk.len(), MAX_PAYLOAD_BYTES))?;
            let mut text = String::with_capacity(decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default());
            let _ = decoder.decode_to_string(&chunk, &mut text, false);
            kept.push_str(&text);
            Ok(text.into())
        });
        Self { events: SseByteStream::new(body.boxed()), pending, is_stream: false }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Payload>, Error> {
        while let Some(Sse { data, .. }) = self.events.next().await.transpose().map_err(failure)? {
            if let Some(data) = data.filter(|data| !data.is_empty()) {
                self.is_stream = true;
                lock(&self.pending).clear();
                return Ok(Some(Payload { bytes: data.into_bytes(), is_whole_body: false }));
            }
        }
        let rest = std::mem::take(&mut *lock(&self.pending));
        let body = rest.lines().filter(|line| !self.is_stream && !is_framing(line)).collect::<Vec<_>>().join("\n");
        Ok((!body.is_empty()).then(|| Payload { bytes: body.into_bytes(), is_whole_body: true }))
    }
}

/// Whether a line belongs to a stream, which may have broken off inside a field's name.
fn is_framing(line: &str) -> bool {
    [":", "data:", "event:", "id:", "retry:"].iter().any(|field| line.starts_with(field) || field.starts_with(line))
}

fn failure(error: sse_stream::Error) -> Error {
    match std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<Error>()) {
        Some(own) => own.clone(),
        None => Error::new(ErrorKind::Network, format!("the stream is broken ({error})")).caused_by(error),
    }
}

fn within(bytes: usize, limit: usize) -> Result<(), Error> {
    let too_much = || format!("the server sent more than the limit of {} MiB at once", limit >> 20);
    if bytes <= limit { Ok(()) } else { Err(Error::new(ErrorKind::Other, too_much())) }
}
