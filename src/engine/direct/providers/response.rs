//! A response's bytes as payloads, and the reply that they make.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, Stream, StreamExt};
use sse_stream::{Sse, SseByteStream};

use super::wire::{Decoder, Progress, Wire};
use super::{Delta, Reply, failure};
use crate::base::lock;
use crate::engine::kit::{Stencil, Voice};
use crate::event::StopReason;
use crate::{Error, ErrorKind};

/// How long to wait for a finished response to close, so that its connection can be used again.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_PAYLOAD_BYTES: usize = 16 << 20;
/// Far above the longest answer that a model can give, framing included.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// A response as it arrives: the data of its server-sent events, or one body if the server did not stream.
pub(crate) struct Response {
    events: SseByteStream<BoxStream<'static, Result<Bytes, Error>>>,
    /// What has arrived since the last event with data.
    pending: Arc<Mutex<String>>,
    /// Whether any event had data. If none has, the only payload is the whole body.
    is_stream: bool,
    decoder: Box<dyn Decoder>,
    progress: Progress,
    /// That of the last payload and its block, if it only added to an answer.
    stencil: Option<(Stencil, usize)>,
}

impl Response {
    pub(super) fn new(wire: &Wire, body: impl Stream<Item = Result<Bytes, Error>> + Send + 'static) -> Self {
        let pending = Arc::<Mutex<String>>::default();
        let (kept, mut received) = (pending.clone(), 0);
        // The parser drops a last event that has no blank line after it, has no limits, and fails on a stray byte.
        let mut decoder = encoding_rs::UTF_8.new_decoder();
        // Each line of JSON is made into an event, so that one parser reads both kinds of stream.
        let line_break = if wire.streams_lines { "\n\ndata:" } else { "\n" };
        let fixed = |text: &'static str| stream::iter([Ok(Bytes::from(text))]);
        let body =
            fixed(if wire.streams_lines { "\n" } else { "" }).chain(body).chain(fixed("\n\n")).map(move |chunk| {
                let (chunk, mut kept) = (chunk?, lock(&kept));
                received += chunk.len();
                within(received, MAX_RESPONSE_BYTES).and(within(kept.len() + chunk.len(), MAX_PAYLOAD_BYTES))?;
                let mut text = String::with_capacity(decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default());
                let _ = decoder.decode_to_string(&chunk, &mut text, false);
                let text = text.replace('\n', line_break);
                kept.push_str(&text);
                Ok(text.into())
            });
        let events = SseByteStream::new(body.boxed());
        Self {
            events,
            pending,
            is_stream: false,
            decoder: (wire.decoder)(),
            progress: Progress::default(),
            stencil: None,
        }
    }

    pub(crate) async fn next_payload(&mut self) -> Result<Option<Vec<u8>>, Error> {
        if self.progress.is_done {
            return Ok(None);
        }
        match self.read().await {
            // Only the token counts can be missing, and they are not worth a second request.
            Err(error) if error.kind == ErrorKind::Network && self.progress.stop.is_some() => {
                tracing::debug!("the stream broke after the answer: {error}");
                Ok(None)
            }
            next => next,
        }
    }

    pub(crate) fn decode(&mut self, payload: &[u8]) -> Result<Vec<Delta>, Error> {
        if let Some((stencil, block)) = &self.stencil
            && let Some(text) = stencil.read(payload)
        {
            self.decoder.extend_answer(*block, &text);
            return Ok(vec![Delta { block: *block, voice: Voice::Text, text }]);
        }
        let deltas = self.decoder.take(payload, &mut self.progress)?;
        let was_only_text = std::mem::take(&mut self.progress.was_only_text);
        let only_text =
            deltas.last().filter(|last| was_only_text && last.voice == Voice::Text && !last.text.is_empty());
        self.stencil = only_text.and_then(|delta| Some((Stencil::cut(payload, &delta.text)?, delta.block)));
        if !self.is_stream && !self.progress.is_done {
            return Err(failure::of_stray_body(payload));
        }
        Ok(deltas)
    }

    pub(crate) async fn finish(mut self) -> Result<Reply, Error> {
        if !matches!(tokio::time::timeout(CLOSE_TIMEOUT, self.read()).await, Ok(Ok(None))) {
            tracing::debug!("the response did not close, so its connection is not used again");
        }
        self.into_reply()
    }

    pub(super) fn into_reply(self) -> Result<Reply, Error> {
        let Progress { stop, is_refusal, usage, is_done, explanation, .. } = self.progress;
        let stop = stop.or(is_done.then_some(StopReason::EndTurn));
        let stop = stop.ok_or_else(|| Error::new(ErrorKind::Network, "the stream ended before the answer did"))?;
        let (mut parts, stop) = (self.decoder.into_parts(), if is_refusal { StopReason::Refusal } else { stop });
        // A call from a reply that was cut short may be half written, even if it parses.
        parts.retain(|part| stop == StopReason::EndTurn || part.call().is_none());
        Ok(Reply { parts, stop, usage, explanation })
    }

    async fn read(&mut self) -> Result<Option<Vec<u8>>, Error> {
        while let Some(Sse { data, .. }) = self.events.next().await.transpose().map_err(broken)? {
            if let Some(data) = data.filter(|data| !data.is_empty()) {
                self.is_stream = true;
                lock(&self.pending).clear();
                return Ok(Some(data.into_bytes()));
            }
        }
        let rest = std::mem::take(&mut *lock(&self.pending));
        let body = rest.lines().filter(|line| !self.is_stream && !is_framing(line)).collect::<Vec<_>>().join("\n");
        Ok((!body.is_empty()).then(|| body.into_bytes()))
    }
}

/// Whether a line belongs to a stream, which may have broken off inside a field's name.
fn is_framing(line: &str) -> bool {
    [":", "data:", "event:", "id:", "retry:"].iter().any(|field| line.starts_with(field) || field.starts_with(line))
}

fn broken(error: sse_stream::Error) -> Error {
    match std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<Error>()) {
        Some(own) => own.clone(),
        None => Error::new(ErrorKind::Network, format!("the stream is broken ({error})")).caused_by(error),
    }
}

fn within(bytes: usize, limit: usize) -> Result<(), Error> {
    let too_much = || format!("the server sent more than the limit of {} MiB at once", limit >> 20);
    if bytes <= limit { Ok(()) } else { Err(Error::new(ErrorKind::Other, too_much())) }
}
