//! Asking a provider which models it has, and how much one holds.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::catalog::Providers;
use super::client::Client;
use super::lessons::Lesson;
use super::models::Limits;
use super::target::Target;
use crate::engine::Model;
use crate::engine::provider_settings::ProviderApi;
use crate::{Environment, ErrorKind};

/// Enough for an agent's work, and within most machines' memory.
const OLLAMA_WINDOW: u64 = 32_768;
/// What Ollama gives a model by itself, with less than 24 GiB of video memory.
const OLLAMA_SMALLEST_DEFAULT: u64 = 4_096;

/// A client for a conversation, which knows what the provider says of the model. `effort` beats the provider's setting.
pub(crate) async fn connect(mut target: Target, environment: &Environment, effort: Option<String>) -> Client {
    target.effort = effort.or(target.effort);
    let mut client = Client::new(target, environment);
    client.target.stated = stated_limits(&client).await.unwrap_or_default();
    client
}

async fn stated_limits(client: &Client) -> Option<Limits> {
    let Target { provider, model, .. } = &client.target;
    let described: Described = match (provider.name.as_str(), client.target.api()) {
        _ if client.target.is_ollama() => return Some(Limits { window: ollama_window(client).await, output: None }),
        (_, ProviderApi::Anthropic) if model.starts_with("claude-") => {
            client.look_up(client.url(&format!("/v1/models/{model}")), None).await.ok()?
        }
        _ if provider.settings.context_window.is_some() => return None,
        ("openrouter" | "mistral", _) => list(client).await?.into_iter().find(|listed| listed.id == *model)?,
        ("llamacpp", _) => {
            let properties: Value = client.look_up(client.url_at_root("/props"), None).await.ok()?;
            return Some(Limits { window: properties["default_generation_settings"]["n_ctx"].as_u64(), output: None });
        }
        _ => return None,
    };
    let window = described.max_input_tokens.or(described.context_length).or(described.max_context_length);
    Some(Limits { window: window.filter(|size| *size > 0), output: described.max_tokens.filter(|size| *size > 0) })
}

/// The window to ask for on Ollama's own API. On the others, which cannot ask, the one that the model has.
async fn ollama_window(client: &Client) -> Option<u64> {
    let target = &client.target;
    let loaded = || async {
        let running: Running = client.look_up(client.url_at_root("/api/ps"), None).await?;
        let names = [target.model.clone(), format!("{}:latest", target.model)];
        let found = running.models.into_iter().find(|loaded| names.contains(&loaded.name));
        Ok::<_, crate::Error>(found.and_then(|loaded| loaded.context_length))
    };
    let in_use = match loaded().await {
        Ok(window) => window,
        Err(error) if error.kind == ErrorKind::Network => None,
        Err(_) => {
            target.lessons.learn(Lesson::OnlyChat);
            return None;
        }
    };
    let name = || Some(json!({ "model": target.model }));
    if target.api() != ProviderApi::Ollama {
        // A request with no prompt loads the model.
        client.look_up::<Value>(client.url_at_root("/api/generate"), name()).await.ok();
        return loaded().await.ok().flatten().or(Some(OLLAMA_SMALLEST_DEFAULT));
    }
    let shown: Shown = client.look_up(client.url_at_root("/api/show"), name()).await.unwrap_or_default();
    let own = shown.parameters.lines().find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    let most = shown.model_info.iter().find(|(key, _)| key.ends_with(".context_length"));
    let wanted = own.unwrap_or(OLLAMA_WINDOW).max(in_use.unwrap_or(0));
    Some(most.and_then(|(_, size)| size.as_u64()).map_or(wanted, |most| wanted.min(most)))
}

#[derive(Deserialize)]
struct Running {
    models: Vec<Loaded>,
}

#[derive(Deserialize)]
struct Loaded {
    name: String,
    context_length: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shown {
    parameters: String,
    model_info: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct List {
    data: Vec<Described>,
}

/// A model, with its window under the name that Anthropic, OpenRouter or Mistral gives it.
#[derive(Deserialize)]
struct Described {
    id: String,
    max_input_tokens: Option<u64>,
    context_length: Option<u64>,
    max_context_length: Option<u64>,
    max_tokens: Option<u32>,
}

async fn list(client: &Client) -> Option<Vec<Described>> {
    let url = match client.target.api() {
        ProviderApi::Anthropic | ProviderApi::Ollama => client.url_at_root("/v1/models"),
        ProviderApi::OpenAi | ProviderApi::Responses => client.url("/models"),
    };
    client.look_up::<List>(url, None).await.ok().map(|list| list.data)
}

/// A server that is down or has no list leaves the known models, so that the other providers are still offered.
async fn model_ids(client: Client) -> Vec<String> {
    let provider = &client.target.provider;
    if client.target.lists_own_models()
        && let Some(listed) = list(&client).await
    {
        return listed.iter().map(|model| format!("{}/{}", provider.name, model.id)).collect();
    }
    provider.model_ids().collect()
}

/// Those in the presets and the config, and those that local servers say they have.
pub(crate) async fn models(catalog: &Providers, environment: &Environment) -> Vec<Model> {
    let lists: Vec<_> = catalog.usable().map(|target| model_ids(Client::new(target, environment))).collect();
    let mut ids = futures::future::join_all(lists).await.concat();
    let default = catalog.select(None).ok().map(|target| target.id());
    ids.splice(0..0, default.clone().filter(|default| !ids.contains(default)));
    ids.into_iter().map(|id| Model { is_default: Some(&id) == default.as_ref(), title: id.clone(), id }).collect()
}
