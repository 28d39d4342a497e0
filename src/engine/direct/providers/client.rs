//! HTTP: one request out, and its response in as payloads.

use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use sse_stream::{Sse, SseByteStream};
use tokio::sync::OnceCell;

use super::catalog::{self, Providers, Target};
use super::failure::{self, Omissions};
use super::{Decoder, Delta, Progress, Reply, Request, Wire, anthropic, openai};
use crate::base::error::Logged;
use crate::base::lock;
use crate::engine::Model;
use crate::engine::direct::http;
use crate::engine::provider_settings::ProviderApi;
use crate::event::{StopReason, unix_millis};
use crate::{Environment, Error, ErrorKind};

const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LIST_BYTES: usize = 4 << 20;
/// How long to wait for a finished response to close, so that its connection can be used again.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_PAYLOAD_BYTES: usize = 16 << 20;
/// Far above the longest answer that a model can give, framing included.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

pub(crate) struct Client {
    pub target: Target,
    wire: &'static Wire,
    environment: Environment,
    http: OnceCell<reqwest::Client>,
    pub omissions: Omissions,
}

impl Client {
    /// A client for a conversation. `effort` beats the provider's setting.
    pub(crate) async fn open(mut target: Target, environment: &Environment, effort: Option<String>) -> Self {
        target.effort = effort.or(target.effort);
        Self::new(target, environment)
    }

    pub(super) fn new(target: Target, environment: &Environment) -> Self {
        let wire = match target.provider.api {
            ProviderApi::Anthropic => &anthropic::MESSAGES,
            ProviderApi::OpenAi => &openai::CHAT_COMPLETIONS,
        };
        Self {
            omissions: Omissions::new(&target),
            target,
            wire,
            environment: environment.clone(),
            http: OnceCell::new(),
        }
    }

    pub(crate) fn encode(&self, request: &Request<'_>) -> Result<Bytes, Error> {
        let (messages, schema) = self.omissions.apply(request);
        let body = (self.wire.encode)(&self.target, &Request { messages: &messages, schema, ..*request });
        body.map(Bytes::from)
            .map_err(|cause| Error::invalid(format!("cannot encode the request: {cause}")).caused_by(cause))
    }

    pub(crate) async fn send(&self, body: Bytes) -> Result<Response, Error> {
        let request = self.request(Method::POST, self.wire.path).await?.body(body);
        let mut response = request.send().await.map_err(http::failure)?;
        if response.status().is_success() {
            return Ok(Response::new(self.wire, response.bytes_stream().map_err(http::failure)));
        }
        let body = read_at_most(MAX_ERROR_BYTES, &mut response).await;
        let mut error = failure::of_body(Some(response.status()), &body);
        error.retry_at = retry_at(response.headers());
        Err(error)
    }

    async fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Error> {
        let Target { provider, base_url, .. } = &self.target;
        let mut url = base_url.clone();
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let is_anthropic = provider.api == ProviderApi::Anthropic;
        if is_anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(anthropic::API_VERSION));
        }
        if let Some(key) = &provider.key {
            let is_bearer = !is_anthropic || key.source == catalog::ANTHROPIC_TOKEN_VARIABLE;
            let (name, scheme) = if is_bearer { ("authorization", "Bearer ") } else { ("x-api-key", "") };
            // A key that is not a valid header was refused when the target was chosen.
            if let Some(value) = catalog::secret_header(&format!("{scheme}{}", key.secret)) {
                headers.insert(name, value);
            }
        }
        headers.extend(provider.headers.clone().unwrap_or_default());
        Ok(self
            .http
            .get_or_try_init(|| http::client_for(base_url, &self.environment))
            .await?
            .request(method, url)
            .headers(headers))
    }

    /// A server that is down or has no list leaves the known models, so that the other providers are still offered.
    async fn model_ids(self) -> Vec<String> {
        let provider = &self.target.provider;
        let ask = async {
            let request = self.request(Method::GET, self.wire.models_path).await?.timeout(LIST_TIMEOUT);
            let body = read_at_most(MAX_LIST_BYTES, &mut request.send().await.map_err(http::failure)?).await;
            serde_json::from_slice(&body).map_err(|cause| Error::invalid("that is no list").caused_by(cause))
        };
        if self.target.lists_own_models() {
            match ask.await {
                Ok(List { data }) => return data.iter().map(|it| format!("{}/{}", provider.name, it.id)).collect(),
                Err(error) => tracing::debug!("{} gave no list of its models: {error}", provider.name),
            }
        }
        provider.model_ids().collect()
    }
}

async fn read_at_most(limit: usize, response: &mut reqwest::Response) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(Some(chunk)) = response.chunk().await.map_err(http::failure).or_log("read a response")
    {
        body.extend_from_slice(&chunk);
    }
    body
}

fn retry_at(headers: &HeaderMap) -> Option<u64> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name: &str| text(name)?.parse::<f64>().ok();
    if let Some(millis) = number("retry-after-ms").or_else(|| Some(number("retry-after")? * 1000.0)) {
        return Some(unix_millis().saturating_add(millis as u64));
    }
    let date = httpdate::parse_http_date(text("retry-after")?).ok()?;
    date.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
}

/// Both APIs list their models in this shape.
#[derive(Deserialize)]
struct List {
    data: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
}

/// Those in the presets and the config, and those that local servers say they have.
pub(crate) async fn models(catalog: &Providers, environment: &Environment) -> Vec<Model> {
    let lists: Vec<_> = catalog.usable().map(|target| Client::new(target, environment).model_ids()).collect();
    let mut ids = futures::future::join_all(lists).await.concat();
    let default = catalog.select(None).ok().map(|target| target.id());
    ids.splice(0..0, default.clone().filter(|default| !ids.contains(default)));
    ids.into_iter().map(|id| Model { is_default: Some(&id) == default.as_ref(), title: id.clone(), id }).collect()
}

/// A response as it arrives: the data of its server-sent events, or one body if the server did not stream.
pub(crate) struct Response {
    events: SseByteStream<BoxStream<'static, Result<Bytes, Error>>>,
    /// What has arrived since the last event with data.
    pending: Arc<Mutex<String>>,
    /// Whether any event had data. If none has, the only payload is the whole body.
    is_stream: bool,
    decoder: Box<dyn Decoder>,
    progress: Progress,
}

impl Response {
    pub(super) fn new(wire: &Wire, body: impl Stream<Item = Result<Bytes, Error>> + Send + 'static) -> Self {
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
        let events = SseByteStream::new(body.boxed());
        Self { events, pending, is_stream: false, decoder: (wire.decoder)(), progress: Progress::default() }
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
        let deltas = self.decoder.take(payload, &mut self.progress)?;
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
        let Progress { stop, is_refusal, usage, is_done } = self.progress;
        let stop = stop.or(is_done.then_some(StopReason::EndTurn));
        let stop = stop.ok_or_else(|| Error::new(ErrorKind::Network, "the stream ended before the answer did"))?;
        let (mut parts, stop) = (self.decoder.into_parts(), if is_refusal { StopReason::Refusal } else { stop });
        // A call from a reply that was cut short may be half written, even if it parses.
        parts.retain(|part| stop == StopReason::EndTurn || part.call().is_none());
        Ok(Reply { parts, stop, usage })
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
