//! HTTP: one request out, and its response in as payloads.

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use futures::TryStreamExt;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, NoProxy, Proxy, RequestBuilder, Url, redirect};
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::catalog::{self, Providers, Target};
use super::omissions::Omissions;
use super::sse::Response;
use super::{Request, Wire, anthropic, failure, openai};
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::engine::Model;
use crate::engine::provider_settings::ProviderApi;
use crate::event::unix_millis;
use crate::{Environment, Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A local server can be silent for minutes while it reads a long prompt.
const READ_TIMEOUT: Duration = Duration::from_secs(600);
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_LIST_BYTES: usize = 4 << 20;

pub(crate) struct Client {
    pub target: Target,
    wire: &'static Wire,
    proxy: Option<ProxySetting>,
    http: OnceCell<reqwest::Client>,
    pub omissions: Omissions,
}

#[derive(Clone)]
struct ProxySetting {
    variable: &'static str,
    url: String,
    exceptions: String,
}

impl Client {
    pub(crate) fn new(target: Target, environment: &Environment) -> Self {
        let wire = match target.provider.api {
            ProviderApi::Anthropic => &anthropic::MESSAGES,
            ProviderApi::OpenAi => &openai::CHAT_COMPLETIONS,
        };
        let proxy = ProxySetting::for_url(&target.base_url, environment);
        Self { omissions: Omissions::new(&target), target, wire, proxy, http: OnceCell::new() }
    }

    pub(crate) fn encode(&self, request: &Request<'_>) -> Result<Bytes, Error> {
        let messages = self.omissions.messages(request.messages);
        let schema = self.omissions.schema(request);
        let body = (self.wire.encode)(&self.target, &Request { messages: &messages, schema, ..*request });
        body.map(Bytes::from)
            .map_err(|cause| Error::invalid(format!("cannot encode the request: {cause}")).caused_by(cause))
    }

    pub(crate) async fn send(&self, body: Bytes) -> Result<Response, Error> {
        let request = self.request(Method::POST, self.wire.path).await?.body(body);
        let mut response = request.send().await.map_err(failure::of_transport)?;
        if response.status().is_success() {
            return Ok(Response::new(self.wire, response.bytes_stream().map_err(failure::of_transport)));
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
        Ok(self.http.get_or_try_init(|| self.build_http()).await?.request(method, url).headers(headers))
    }

    /// A server that is down or has no list leaves the known models, so that the other providers are still offered.
    async fn model_ids(self) -> Vec<String> {
        let provider = &self.target.provider;
        let ask = async {
            let request = self.request(Method::GET, self.wire.models_path).await?.timeout(LIST_TIMEOUT);
            let body = read_at_most(MAX_LIST_BYTES, &mut request.send().await.map_err(failure::of_transport)?).await;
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
        off_runtime(move || builder.build()).await.map_err(|cause| {
            let message =
                format!("cannot set up HTTPS: {}. Install the system's CA certificates", failure::chain(&cause));
            Error::new(ErrorKind::Other, message).caused_by(cause)
        })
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
