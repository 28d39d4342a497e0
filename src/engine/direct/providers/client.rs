//! HTTP: one request out, and its response in as payloads.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{NoProxy, Proxy, Url, redirect};
use tokio::sync::OnceCell;

use super::catalog::{self, Target};
use super::concessions::Concessions;
use super::sse::{Payload, Payloads};
use super::{Decoder, Delta, Reply, Request, Wire, anthropic, failure, openai};
use crate::engine::provider_settings::ProviderApi;
use crate::event::{Notice, unix_millis};
use crate::{Environment, Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A local server can be silent for minutes while it reads a long prompt.
const READ_TIMEOUT: Duration = Duration::from_secs(600);
/// How long to wait for a finished response to close, so that its connection can be used again.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LIST_BYTES: usize = 4 << 20;

pub(crate) struct Client {
    target: Target,
    wire: &'static dyn Wire,
    proxy: Option<ProxySetting>,
    http: OnceCell<reqwest::Client>,
    concessions: Concessions,
}

#[derive(Clone)]
struct ProxySetting {
    variable: &'static str,
    url: String,
    exceptions: String,
}

impl Client {
    pub(crate) fn new(target: Target, environment: &Environment) -> Self {
        let wire: &dyn Wire = match target.provider.api {
            ProviderApi::Anthropic => &anthropic::Messages,
            ProviderApi::OpenAi => &openai::ChatCompletions,
        };
        let concessions = Concessions::new(&target);
        Self {
            concessions,
            proxy: ProxySetting::for_url(&target.base_url, environment),
            target,
            wire,
            http: OnceCell::new(),
        }
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    pub(crate) fn encode(&self, request: &Request<'_>) -> Result<Bytes, Error> {
        let messages = self.concessions.messages(request.messages);
        let schema = self.concessions.schema(request);
        let body = self.wire.encode(&self.target, &Request { messages: &messages, schema, ..*request });
        body.map(Bytes::from).map_err(|cause| Error::invalid(format!("cannot encode the request: {cause}")))
    }

    pub(crate) async fn send(&self, body: Bytes) -> Result<Response, Error> {
        let http = self.http.get_or_try_init(|| self.build_http()).await?;
        let request = http.post(self.url(self.wire.path())).headers(self.headers()).body(body);
        let mut response = request.send().await.map_err(failure::of_transport)?;
        if response.status().is_success() {
            return Ok(Response { http: Some(response), payloads: Payloads::new(), decoder: self.wire.decoder() });
        }
        let body = read_at_most(MAX_ERROR_BYTES, &mut response).await;
        let mut error = failure::of_body(Some(response.status()), &body);
        error.retry_at = retry_at(response.headers());
        Err(error)
    }

    /// The body of the server's list of models.
    pub(super) async fn fetch_models(&self) -> Result<Vec<u8>, Error> {
        let http = self.http.get_or_try_init(|| self.build_http()).await?;
        let request = http.get(self.url(self.wire.models_path())).headers(self.headers());
        Ok(read_at_most(MAX_LIST_BYTES, &mut request.send().await.map_err(failure::of_transport)?).await)
    }

    /// If `error` rejects something that requests can do without, leaves it out from now on and says so.
    pub(crate) fn concede(&self, error: &Error, request: &Request<'_>) -> Option<Notice> {
        self.concessions.make(&self.target, error, request)
    }

    /// Adds the provider's name and the fix to a failure.
    pub(crate) fn explain(&self, error: Error) -> Error {
        failure::explain(error, &self.target)
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.target.base_url.clone();
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        url
    }

    fn headers(&self) -> HeaderMap {
        let key = self.target.provider.key.as_ref();
        let mut pairs = self.wire.headers(key.filter(|key| !key.is_bearer_token()).map(|key| key.secret.as_str()));
        let token = key.filter(|key| key.is_bearer_token());
        pairs.extend(token.map(|token| ("authorization", format!("Bearer {}", token.secret))));
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (name, value) in pairs {
            // The catalog has refused any key that is not a valid header.
            if let Ok(mut value) = HeaderValue::try_from(value) {
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        self.target.provider.headers.add_to(&mut headers);
        headers
    }

    async fn build_http(&self) -> Result<reqwest::Client, Error> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("kinet/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            // A redirect would carry the key to another host.
            .redirect(redirect::Policy::none())
            .no_proxy();
        if let Some(ProxySetting { variable, url, exceptions }) = &self.proxy {
            let proxy = Proxy::all(url).map_err(|_| Error::invalid(format!("{variable} is not a proxy's URL")))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(exceptions)));
        }
        let proxy_uses_tls = self.proxy.as_ref().is_some_and(|proxy| proxy.url.starts_with("https:"));
        if self.target.base_url.scheme() == "http" && !proxy_uses_tls {
            // The system's certificates take time to load, and a machine may have none.
            builder = builder.tls_certs_only([]);
        }
        let cannot_start = |cause: &dyn std::error::Error| {
            let cause = failure::chain(cause);
            Error::new(ErrorKind::Other, format!("cannot set up HTTPS: {cause}. Install the system's CA certificates"))
        };
        let built = tokio::task::spawn_blocking(move || builder.build()).await;
        built.map_err(|cause| cannot_start(&cause))?.map_err(|cause| cannot_start(&cause))
    }
}

impl ProxySetting {
    fn for_url(url: &Url, environment: &Environment) -> Option<Self> {
        let first_set = |names: &[&'static str]| names.iter().find_map(|name| Some((*name, environment.get(name)?)));
        let own = if url.scheme() == "https" { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
        let (variable, proxy) = first_set(&own).or_else(|| first_set(&["all_proxy", "ALL_PROXY"]))?;
        let exceptions = first_set(&["no_proxy", "NO_PROXY"]).map_or("", |(_, list)| list).to_owned();
        (!catalog::is_loopback(url)).then(|| Self { variable, url: proxy.to_owned(), exceptions })
    }
}

async fn read_at_most(limit: usize, response: &mut reqwest::Response) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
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

/// A response that is still arriving.
pub(crate) struct Response {
    /// `None` once the body has ended.
    http: Option<reqwest::Response>,
    payloads: Payloads,
    decoder: Box<dyn Decoder>,
}

impl Response {
    pub(crate) async fn next_payload(&mut self) -> Result<Option<Payload>, Error> {
        while !self.decoder.is_done() {
            let Some(http) = &mut self.http else { break };
            if let Some(payload) = self.payloads.next()? {
                return Ok(Some(payload));
            }
            match http.chunk().await {
                Ok(Some(chunk)) => self.payloads.push(chunk)?,
                Ok(None) => {
                    self.http = None;
                    return self.payloads.finish();
                }
                // Only the token counts can be missing, and they are not worth a second request.
                Err(_) if self.decoder.has_stopped() => self.http = None,
                Err(cause) => return Err(failure::of_transport(cause)),
            }
        }
        Ok(None)
    }

    pub(crate) fn decode(&mut self, payload: &Payload) -> Result<Vec<Delta>, Error> {
        decode(&mut *self.decoder, payload)
    }

    pub(crate) async fn finish(self) -> Result<Reply, Error> {
        if let Some(mut http) = self.http {
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, http.chunk()).await;
        }
        finish(self.decoder)
    }
}

pub(super) fn decode(decoder: &mut dyn Decoder, payload: &Payload) -> Result<Vec<Delta>, Error> {
    let deltas = decoder.take(&payload.bytes)?;
    if payload.is_whole_body && !decoder.is_done() {
        return Err(failure::of_stray_body(&payload.bytes));
    }
    Ok(deltas)
}

pub(super) fn finish(decoder: Box<dyn Decoder>) -> Result<Reply, Error> {
    if decoder.is_done() || decoder.has_stopped() {
        Ok(decoder.into_reply())
    } else {
        Err(Error::new(ErrorKind::Network, "the stream ended before the answer did"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_follows_the_scheme_and_spares_loopback() {
        let mut environment = Environment::default();
        environment.set("HTTPS_PROXY", "http://secure.invalid");
        environment.set("all_proxy", "http://other.invalid");
        let cases = [
            ("https://model.invalid", Some("HTTPS_PROXY")),
            ("http://model.invalid", Some("all_proxy")),
            ("http://localhost:1", None),
            ("https://[::1]", None),
        ];
        for (url, expected) in cases {
            let proxy = ProxySetting::for_url(&url.parse().unwrap(), &environment);
            assert_eq!(proxy.map(|proxy| proxy.variable), expected, "{url}");
        }
    }
}
