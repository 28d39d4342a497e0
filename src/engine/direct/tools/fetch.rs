//! The `web_fetch` tool.

use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url};
use serde::Deserialize;
use serde_json::json;

use super::page;
use super::workspace::{Context, Output, arguments};
use crate::engine::direct::http;
use crate::engine::host_tools::CallFailure;
use crate::event::{ApprovalRequested, ToolKind};
use crate::tool::{Image, ToolSpec};

const MAX_REDIRECTS: usize = 10;
const MAX_BYTES: usize = 5 << 20;
/// For one request, to the end of its body.
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub(super) fn spec() -> ToolSpec {
    let schema = arguments(json!({ "url": { "type": "string" } }), &["url"]);
    ToolSpec::new("web_fetch", "Get a web page as text.", schema).kind(ToolKind::Fetch).read_only()
}

#[derive(Deserialize)]
pub(super) struct Fetch {
    pub url: String,
}

impl Fetch {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        let mut url = web_address(Url::parse(&self.url).ok(), &self.url)?;
        for redirects in 0..=MAX_REDIRECTS {
            if !context.workspace.bounds.confinement.network {
                // The whole address is shown, since it is what would be sent out.
                let request = ApprovalRequested { title: url.to_string(), ..ApprovalRequested::new(context.started) };
                let what = if redirects == 0 { "the call" } else { "following a redirect" };
                context.ask(request, &format!("{what} would use the network")).await?;
            }
            let failed = |error: crate::Error| format!("{url} cannot be fetched: {}.", error.message);
            let client = http::client_for(&url, &context.workspace.environment).await.map_err(failed)?;
            let request = client.get(url.clone()).header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
            let response = request.timeout(TIME_LIMIT).send().await.map_err(http::failure).map_err(failed)?;
            let Some(next) = response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) else {
                let mut output = read(response).await?;
                output.remarks.extend((redirects > 0).then(|| format!("redirected to {url}")));
                return Ok(output);
            };
            let next = String::from_utf8_lossy(next.as_bytes());
            url = web_address(url.join(&next).ok(), &next)?;
        }
        Err(format!("{} redirects more than {MAX_REDIRECTS} times.", self.url).into())
    }
}

fn web_address(parsed: Option<Url>, written: &str) -> Result<Url, String> {
    let url = parsed.filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| format!("{written} is not an http:// or https:// address."))
}

async fn read(mut response: Response) -> Result<Output, String> {
    let (url, status) = (response.url().clone(), response.status());
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let content_type = content_type.unwrap_or_default().to_lowercase();
    let broken = |cause| format!("{url} broke off: {}.", http::failure(cause).message);
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_BYTES
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        bytes.extend_from_slice(&chunk);
    }
    let is_whole = bytes.len() <= MAX_BYTES;
    bytes.truncate(MAX_BYTES);
    let mut output = match Image::from_bytes(url.as_str(), &bytes) {
        Ok(image) => Output { images: vec![image], ..format!("{url} is an image.").into() },
        Err(_) => page::text(bytes, &content_type).await.map_err(|problem| format!("{url} {problem}."))?.into(),
    };
    output.remarks.extend((!is_whole).then(|| format!("only the first {} MiB were fetched", MAX_BYTES >> 20)));
    if !status.is_success() {
        (output.text, output.failed) = (format!("HTTP {status}\n{}", output.text), true);
    }
    Ok(output)
}
