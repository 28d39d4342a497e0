//! HTTP to one provider: its addresses, its headers, and its refusals as errors.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use futures::TryStreamExt;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::response::Response;
use super::target::Target;
use super::wire::Wire;
use super::{Request, anthropic, failure, ollama, openai, provider, responses, tool_schema};
use crate::base::error::Logged;
use crate::engine::direct::{entry, http};
use crate::engine::provider_settings::ProviderApi;
use crate::event::unix_millis;
use crate::{Environment, Error};

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LOOK_UP_BYTES: usize = 8 << 20;

pub(crate) struct Client {
    pub target: Target,
    environment: Environment,
    http: OnceCell<reqwest::Client>,
}

impl Client {
    pub(super) fn new(target: Target, environment: &Environment) -> Self {
        Self { target, environment: environment.clone(), http: OnceCell::new() }
    }

    pub(crate) fn encode(&self, request: &Request<'_>) -> Result<Bytes, Error> {
        let messages = entry::in_one_api(self.target.lessons.showable(request), &self.target.origin());
        let tools = tool_schema::flattened(request.tools);
        let schema = request.schema.filter(|_| self.target.enforces_schemas());
        let request = Request { messages: &messages, tools: &tools, schema, ..*request };
        (wire(self.target.api()).encode)(&self.target, &request)
            .map(Bytes::from)
            .map_err(|cause| Error::invalid(format!("cannot encode the request: {cause}")).caused_by(cause))
    }

    pub(crate) async fn send(&self, body: Bytes) -> Result<Response, Error> {
        let api = self.target.api();
        let url = if api == ProviderApi::Ollama { self.url_at_root(wire(api).path) } else { self.url(wire(api).path) };
        let response = accepted(self.request(Method::POST, url).await?.body(body)).await?;
        Ok(Response::new(wire(api), response.bytes_stream().map_err(http::failure)))
    }

    /// Asks for a small JSON document, by POST if there is a `body`.
    pub(super) async fn look_up<T: DeserializeOwned>(&self, url: Url, body: Option<Value>) -> Result<T, Error> {
        let request = match body {
            Some(body) => self.request(Method::POST, url).await?.body(body.to_string()),
            None => self.request(Method::GET, url).await?,
        };
        let sent = accepted(request.timeout(LOOK_UP_TIMEOUT)).await;
        let mut response = sent.inspect_err(|error| tracing::debug!("a look-up failed: {error}"))?;
        serde_json::from_slice(&read_at_most(MAX_LOOK_UP_BYTES, &mut response).await)
            .map_err(|cause| Error::invalid(format!("the answer cannot be read: {cause}")).caused_by(cause))
    }

    /// The base URL with `path` after it.
    pub(super) fn url(&self, path: &str) -> Url {
        self.joined(self.target.base_url.path().trim_end_matches('/'), path)
    }

    /// The same, in place of the base URL's `/v1`.
    pub(super) fn url_at_root(&self, path: &str) -> Url {
        self.joined(self.target.base_url.path().trim_end_matches('/').trim_end_matches("/v1"), path)
    }

    fn joined(&self, base: &str, path: &str) -> Url {
        let mut url = self.target.base_url.clone();
        url.set_path(&format!("{base}{path}"));
        url
    }

    async fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Error> {
        let provider = &self.target.provider;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let is_anthropic = provider.api == ProviderApi::Anthropic;
        if is_anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(anthropic::API_VERSION));
        }
        if let Some(key) = &provider.key {
            let is_bearer = !is_anthropic || key.source == provider::ANTHROPIC_TOKEN_VARIABLE;
            let (name, scheme) = if is_bearer { ("authorization", "Bearer ") } else { ("x-api-key", "") };
            // A key that is not a valid header was refused when the target was chosen.
            if let Some(value) = provider::secret_header(&format!("{scheme}{}", key.secret)) {
                headers.insert(name, value);
            }
        }
        headers.extend(provider.headers.clone().unwrap_or_default());
        if self.target.asks_for_updates() {
            headers.append("anthropic-beta", HeaderValue::from_static(anthropic::UPDATES_BETA));
        }
        let client = self.http.get_or_try_init(|| http::client_for(&url, &self.environment)).await?;
        Ok(client.request(method, url).headers(headers))
    }
}

fn wire(api: ProviderApi) -> &'static Wire {
    match api {
        ProviderApi::Anthropic => &anthropic::MESSAGES,
        ProviderApi::OpenAi => &openai::CHAT_COMPLETIONS,
        ProviderApi::Responses => &responses::RESPONSES,
        ProviderApi::Ollama => &ollama::OLLAMA,
    }
}

async fn accepted(request: RequestBuilder) -> Result<reqwest::Response, Error> {
    let mut response = request.send().await.map_err(http::failure)?;
    if response.status().is_success() {
        return Ok(response);
    }
    let body = read_at_most(MAX_ERROR_BYTES, &mut response).await;
    let mut error = failure::of_body(Some(response.status()), &body);
    error.retry_at = retry_at(response.headers());
    Err(error)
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
