//! An HTTP client that goes by the user's proxy and certificates.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::{Certificate, NoProxy, Proxy, Url, redirect};

use crate::base::{files, off_runtime};
use crate::{Environment, Error, ErrorKind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A local server can be silent for minutes while it reads a long prompt.
const READ_TIMEOUT: Duration = Duration::from_secs(600);
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
/// Each names a file of more certificate authorities to trust.
const CERTIFICATE_VARIABLES: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"];
const MAX_CERTIFICATE_BYTES: u64 = 16 << 20;

/// A client for requests to the host of `url`. It follows no redirect, which would carry a key to another host.
pub(super) async fn client_for(url: &Url, environment: &Environment) -> Result<reqwest::Client, Error> {
    let (url, environment) = (url.clone(), environment.clone());
    off_runtime(move || {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("kinet/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .redirect(redirect::Policy::none())
            .no_proxy();
        let mut uses_tls = url.scheme() != "http";
        if let Some((proxy, is_https)) = proxy_for(&url, &environment)? {
            (builder, uses_tls) = (builder.proxy(proxy), uses_tls || is_https);
        }
        // The system's certificates take time to load, and a machine may have none.
        let builder =
            if uses_tls { builder.tls_certs_merge(certificates(&environment)?) } else { builder.tls_certs_only([]) };
        builder.build().map_err(|cause| {
            let message = format!("cannot set up HTTPS: {}. Install the system's CA certificates", chain(&cause));
            Error::new(ErrorKind::Other, message).caused_by(cause)
        })
    })
    .await
}

/// The proxy, and whether it is reached over TLS.
fn proxy_for(url: &Url, environment: &Environment) -> Result<Option<(Proxy, bool)>, Error> {
    let first_set = |names: &[&'static str]| names.iter().find_map(|name| Some((*name, environment.get(name)?)));
    let own = if url.scheme() == "https" { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let named = first_set(&own).or_else(|| first_set(&["all_proxy", "ALL_PROXY"]));
    let Some((variable, address)) = named.filter(|_| !is_loopback(url)) else { return Ok(None) };
    let scheme = address.split_once("://").map_or("http", |(scheme, _)| scheme).to_lowercase();
    let proxy = Proxy::all(address).ok().filter(|_| PROXY_SCHEMES.contains(&&*scheme)).ok_or_else(|| {
        Error::invalid(format!("{variable} is not a proxy's URL. Start it with http://, https:// or socks5h://"))
    })?;
    let exceptions = first_set(&["no_proxy", "NO_PROXY"]).and_then(|(_, list)| NoProxy::from_string(list));
    Ok(Some((proxy.no_proxy(exceptions), scheme == "https")))
}

fn certificates(environment: &Environment) -> Result<Vec<Certificate>, Error> {
    let mut all = Vec::new();
    for (variable, path) in CERTIFICATE_VARIABLES.iter().filter_map(|name| Some((name, environment.get(name)?))) {
        let read = files::read_bytes(path.as_ref(), MAX_CERTIFICATE_BYTES).map_err(|cause| cause.to_string());
        let parsed = read.and_then(|pem| Certificate::from_pem_bundle(&pem).map_err(|_| "is not PEM".to_owned()));
        all.extend(parsed.map_err(|problem| Error::invalid(format!("{path} {problem}. Correct {variable}")))?);
    }
    Ok(all)
}

/// A request that got no answer. Another try would not mend a certificate.
pub(super) fn failure(cause: reqwest::Error) -> Error {
    let cause = cause.without_url();
    let mut error = Error::new(ErrorKind::Network, chain(&cause));
    if error.message.contains("invalid peer certificate") {
        let variables = CERTIFICATE_VARIABLES.join(" or ");
        error.message += &format!(". If your own authority signed it, name that one's PEM file in {variables}");
        error.retryable = false;
    }
    error.caused_by(cause)
}

/// An error's first and last cause. Those between only repeat them.
fn chain(error: &dyn std::error::Error) -> String {
    match std::iter::successors(error.source(), |cause| cause.source()).last() {
        Some(root) => format!("{error}: {root}"),
        None => error.to_string(),
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost") || address(url).is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

pub(super) fn is_local(url: &Url) -> bool {
    is_loopback(url) || matches!(address(url), Some(IpAddr::V4(ip)) if ip.is_private())
}

fn address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_follows_the_scheme_and_spares_loopback() {
        let mut environment = Environment::default();
        environment.set("HTTPS_PROXY", "https://secure.invalid");
        environment.set("all_proxy", "socks5h://other.invalid");
        let cases = [
            ("https://model.invalid", Some(true)),
            ("http://model.invalid", Some(false)),
            ("http://localhost:1", None),
            ("https://[::1]", None),
        ];
        for (url, expected) in cases {
            let proxy = proxy_for(&url.parse().unwrap(), &environment).unwrap();
            assert_eq!(proxy.map(|(_, is_https)| is_https), expected, "{url}");
        }
    }
}
