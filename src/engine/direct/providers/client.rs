//! HTTP: one request out, and its response in as payloads.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{NoProxy, Proxy, Url, redirect};
use tokio::sync::OnceCell;

use super::catalog::{self, Target};
use super::omissions::Omissions;
use super::sse::{Payload, Payloads};
use super::{Decoder, Delta, Reply, Request, Wire, anthropic, failure, openai};
use crate::base::error::Logged;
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
    omissions: Omissions,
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
        let omissions = Omissions::new(&target);
        Self {
            omissions,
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
        let messages = self.omissions.messages(request.messages);
        let schema = self.omissions.schema(request);
        let body = self.wire.encode(&self.target, &Request { messages: &messages, schema, ..*request });
        body.map(Bytes::from)
            .map_err(|cause| Error::invalid(format!("cannot encode the request: {cause}")).caused_by(cause))
    }

    pub(crate) async fn send(&self, body: Bytes) -> Result<Response, Error> {
        let http = self.http.get_or_try_init(|| self.build_http()).await?;
        let request = http.post(self.url(self.wire.path())).headers(self.headers()).body(body);
        let mut response = request.send().await.map_err(failure::of_transport)?;
        if response.status().is_success() {
            return Ok(Response::new(self.wire, response.bytes_stream().map_err(failure::of_transport)));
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
    pub(crate) fn omit_rejected(&self, error: &Error, request: &Request<'_>) -> Option<Notice> {
        self.omissions.add(&self.target, error, request)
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
            // A key that is not a valid header was refused when the target was chosen.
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
        let built = built.map_err(|cause| cannot_start(&cause).caused_by(cause))?;
        built.map_err(|cause| cannot_start(&cause).caused_by(cause))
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
        && let Some(Some(chunk)) = response.chunk().await.map_err(failure::of_transport).or_log("read a response")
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
    payloads: Payloads,
    decoder: Box<dyn Decoder>,
}

impl Response {
    pub(super) fn new(wire: &dyn Wire, body: impl Stream<Item = Result<Bytes, Error>> + Send + 'static) -> Self {
        Self { payloads: Payloads::new(body), decoder: wire.decoder() }
    }

    pub(crate) async fn next_payload(&mut self) -> Result<Option<Payload>, Error> {
        if self.decoder.is_done() {
            return Ok(None);
        }
        match self.payloads.next().await {
            // Only the token counts can be missing, and they are not worth a second request.
            Err(error) if error.kind == ErrorKind::Network && self.decoder.has_stopped() => {
                tracing::debug!("the stream broke after the answer: {error}");
                Ok(None)
            }
            next => next,
        }
    }

    pub(crate) fn decode(&mut self, payload: &Payload) -> Result<Vec<Delta>, Error> {
        let deltas = self.decoder.take(&payload.bytes)?;
        if payload.is_whole_body && !self.decoder.is_done() {
            return Err(failure::of_stray_body(&payload.bytes));
        }
        Ok(deltas)
    }

    pub(crate) async fn finish(mut self) -> Result<Reply, Error> {
        if !matches!(tokio::time::timeout(CLOSE_TIMEOUT, self.payloads.next()).await, Ok(Ok(None))) {
            tracing::debug!("the response did not close, so its connection is not used again");
        }
        self.into_reply()
    }

    pub(super) fn into_reply(self) -> Result<Reply, Error> {
        let is_whole = self.decoder.is_done() || self.decoder.has_stopped();
        let cut = || Error::new(ErrorKind::Network, "the stream ended before the answer did");
        is_whole.then(|| self.decoder.into_reply()).ok_or_else(cut)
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
