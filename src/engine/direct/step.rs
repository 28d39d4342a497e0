//! One request to the model: its events as they stream, and its retries.

use std::time::Duration;

use futures::FutureExt;

use super::entry::Part;
use super::providers::{Client, Delta, Reply, Request, explain, recover};
use crate::Error;
use crate::engine::TurnIo;
use crate::engine::kit::{OpenTexts, Voice};
use crate::event::{Notice, Usage, unix_millis};

const LONGEST_RUN: usize = 256;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait fails the turn, and the error says when to try again.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Ordinary text has about four bytes to a token.
const IMPLAUSIBLE_BYTES_PER_TOKEN: u64 = 8;
/// At this rate a request that exceeds a known window does so by any likely count.
const SPARSE_BYTES_PER_TOKEN: u64 = 5;
/// A request this small fits any window.
const SMALL_REQUEST_BYTES: u64 = 12_000;

/// The model requests of one turn.
pub(super) struct Steps<'a> {
    io: &'a TurnIo,
    taken: u32,
    /// Texts stay open until their reply is whole, because until then a retry may void them.
    open: OpenTexts<usize>,
    warned_of_cut: bool,
    /// The model's window, to report with its usage.
    pub window: Option<u64>,
    /// Whether the requests are kinet's own, whose words are not shown.
    is_aside: bool,
}

impl<'a> Steps<'a> {
    pub(super) fn new(io: &'a TurnIo) -> Self {
        Self { io, taken: 0, open: OpenTexts::default(), warned_of_cut: false, window: None, is_aside: false }
    }

    /// For a request that is no step of the agent. Only its usage and its retries are reported.
    pub(super) fn aside(&self) -> Self {
        Self { is_aside: true, window: self.window, warned_of_cut: self.warned_of_cut, ..Self::new(self.io) }
    }

    /// How many requests were answered. Retries do not count.
    pub(super) fn taken(&self) -> u32 {
        self.taken
    }

    /// What the model had said when its reply was cut short.
    pub(super) fn unfinished(mut self) -> Vec<Part> {
        let spoken = self.open.close_where(|text| text.voice == Voice::Text).into_iter();
        spoken.map(|text| Part::Text { text: text.so_far }).collect()
    }

    pub(super) async fn take(&mut self, client: &Client, request: &Request<'_>) -> Result<Reply, Error> {
        let mut body = client.encode(request)?;
        let max_retries = client.target.max_retries();
        let mut retries = 0;
        let reply = loop {
            let error = match self.stream(client, body.clone()).await {
                Ok(reply) => break reply,
                Err(error) => error,
            };
            if self.open.is_empty()
                && let Some(notices) = recover(&client.target, &error, request)
            {
                for notice in notices {
                    self.io.emit(notice).await;
                }
                body = client.encode(request)?;
                continue;
            }
            let error = explain(error, &client.target);
            let Some(wait) = wait_before_retry(&error, retries).filter(|_| retries < max_retries) else {
                return Err(error);
            };
            retries += 1;
            for void in self.open.close_all() {
                self.io.emit(void.retracted()).await;
            }
            let message = format!("retry {retries} of {max_retries} in {:.1} s: {error}", wait.as_secs_f32());
            self.io.emit(Notice::warning("retry", message)).await;
            tokio::time::sleep(wait).await;
        };
        self.taken += 1;
        for text in self.open.iter() {
            self.io.emit(text.completed()).await;
        }
        if let Some(explanation) = &reply.explanation {
            self.io.emit(Notice::warning("refusal", format!("the model refused: {explanation}"))).await;
        }
        if let Some(usage) = reply.usage.clone() {
            let mut usage = client.target.complete_usage(usage);
            usage.context_window = self.window;
            usage.context_tokens.take_if(|_| self.is_aside);
            // An image's bytes say nothing of its tokens.
            let image_bytes: usize = request.images().map(|image| image.base64().len()).sum();
            self.warn_if_cut(&usage, body.len().saturating_sub(image_bytes) as u64).await;
            self.io.emit(usage).await;
        }
        self.open.close_all();
        Ok(reply)
    }

    async fn stream(&mut self, client: &Client, body: bytes::Bytes) -> Result<Reply, Error> {
        let mut response = client.send(body).await?;
        let (mut run, mut next) = (Vec::new(), response.next_payload().await);
        while let Some(payload) = next? {
            self.io.raw(&payload).await;
            let decoded = response.decode(&payload).map(|deltas| run.extend(deltas));
            // Deltas that are ready together are reported together.
            let may_wait = decoded.is_ok() && run.len() < LONGEST_RUN && !self.io.wants_raw();
            let ready = may_wait.then(|| response.next_payload().now_or_never()).flatten();
            if !matches!(ready, Some(Ok(Some(_)))) {
                self.show(std::mem::take(&mut run)).await;
            }
            decoded?;
            next = match ready {
                Some(ready) => ready,
                None => response.next_payload().await,
            };
        }
        response.finish().await
    }

    async fn show(&mut self, mut deltas: Vec<Delta>) {
        deltas.retain(|delta| !delta.text.is_empty() && !self.is_aside);
        for run in deltas.chunk_by_mut(|one, next| (one.block, one.voice) == (next.block, next.voice)) {
            let (block, voice) = (run[0].block, run[0].voice);
            let open = self.open.get_or_open(&block, voice, || (format!("text_{}", uuid::Uuid::new_v4().simple()), ()));
            let texts: Vec<_> = run.iter_mut().map(|delta| std::mem::take(&mut delta.text)).collect();
            open.so_far.extend(texts.iter().map(String::as_str));
            self.io.emit_deltas(&open.id, voice == Voice::Reasoning, texts).await;
        }
    }

    /// Some local servers drop whatever exceeds their window, and only their token count shows it.
    async fn warn_if_cut(&mut self, usage: &Usage, sent_bytes: u64) {
        let read = tokens_read(usage);
        let overflows =
            self.window.is_some_and(|window| sent_bytes / SPARSE_BYTES_PER_TOKEN > window && read <= window);
        let is_too_few = (1..sent_bytes / IMPLAUSIBLE_BYTES_PER_TOKEN).contains(&read);
        let is_cut = sent_bytes > SMALL_REQUEST_BYTES && read > 0 && (overflows || is_too_few);
        if is_cut && !std::mem::replace(&mut self.warned_of_cut, true) {
            let message = format!(
                "the server read only {read} tokens of a {sent_bytes}-byte request, so it may have dropped rules or \
                 history. Raise its context window (OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama-server)."
            );
            self.io.emit(Notice::warning("prompt_cut", message)).await;
        }
    }
}

/// The size of a request as the provider counted it.
pub(super) fn tokens_read(usage: &Usage) -> u64 {
    usage.total_tokens().saturating_sub(usage.output_tokens.unwrap_or(0))
}

fn wait_before_retry(error: &Error, retries: u32) -> Option<Duration> {
    let wait = match error.retry_at {
        Some(retry_at) => Duration::from_millis(retry_at.saturating_sub(unix_millis())),
        None => {
            // Sessions that failed together should not all come back together.
            let jitter = 1.0 - f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 1024.0;
            (FIRST_BACKOFF * (1 << retries.min(6))).mul_f64(jitter)
        }
    };
    (error.retryable && wait <= LONGEST_WAIT).then_some(wait)
}
