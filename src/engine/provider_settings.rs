//! The user's settings for Direct. They are read even where Direct is not compiled in.
#![cfg_attr(not(feature = "direct"), allow(dead_code))]

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;

use crate::Environment;
use crate::base::secrets;

/// What Direct takes from the config and from the library's caller.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct DirectSettings {
    /// `PROVIDER/NAME`, for sessions that name no model.
    pub default_model: Option<String>,
    /// New providers, and changes to the built-in ones.
    pub providers: BTreeMap<String, ProviderSettings>,
    /// Keys by provider. They beat the environment's.
    pub keys: BTreeMap<String, String>,
    /// The servers that every session connects to.
    pub mcp_servers: BTreeMap<String, super::McpServer>,
}

/// Shows which providers have a key, never the key.
impl fmt::Debug for DirectSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("DirectSettings")
            .field("default_model", &self.default_model)
            .field("providers", &self.providers.keys())
            .field("keys", &self.keys.keys())
            .finish()
    }
}

/// A `[providers.NAME]` table. For a built-in provider, what it leaves out keeps its built-in value.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProviderSettings {
    /// The wire API. A new provider speaks `openai` unless it says otherwise.
    pub api: Option<ProviderApi>,
    /// The base URL, as the API maker's SDK takes it.
    pub base_url: Option<String>,
    /// The variable that holds the key. With none, no key is sent.
    pub key_env: Option<String>,
    /// The models to offer. The first is the provider's default.
    pub models: Vec<String>,
    /// The most tokens that its models can hold.
    pub context_window: Option<std::num::NonZeroU64>,
    /// The most tokens in one answer.
    pub max_output_tokens: Option<u32>,
    /// The effort of sessions that name none.
    pub reasoning_effort: Option<String>,
    /// How often a failed request is tried again.
    pub max_retries: Option<u32>,
    /// Whether the server can hold an answer to a schema while it offers tools.
    pub strict_schemas: Option<bool>,
    /// More headers for every request. They beat Direct's own.
    pub headers: BTreeMap<String, HeaderSetting>,
    /// Prices by model name.
    pub prices: BTreeMap<String, Prices>,
}

impl ProviderSettings {
    /// The variables that hold its key and its headers.
    pub(crate) fn key_variables(&self) -> impl Iterator<Item = &str> {
        self.key_env.as_deref().into_iter().chain(self.headers.values().filter_map(HeaderSetting::variable))
    }

    /// Its key, and the credentials in its base URL and its headers.
    pub(crate) fn secrets(&self, environment: &Environment) -> Vec<String> {
        let mut found = secrets::in_url(self.base_url.as_deref().unwrap_or_default());
        if let Some(name) = &self.key_env {
            // What cannot be a variable's name is likely the key itself, put there by mistake.
            found.extend(environment.get(name).or(name.contains('-').then_some(name)).map(str::to_owned));
        }
        for (name, setting) in &self.headers {
            found.extend(match setting {
                HeaderSetting::Literal(value) => secrets::in_header(name, value),
                HeaderSetting::Variable { env } => secrets::credential(environment.get(env).unwrap_or_default()),
            });
        }
        found
    }
}

/// A header's value, which may be a secret.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "a header is a string, or { env = \"VARIABLE\" }")]
pub(crate) enum HeaderSetting {
    Literal(String),
    Variable { env: String },
}

impl HeaderSetting {
    pub(crate) fn variable(&self) -> Option<&str> {
        if let Self::Variable { env } = self { Some(env) } else { None }
    }
}

impl fmt::Debug for HeaderSetting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.variable().unwrap_or("[hidden]"))
    }
}

/// A wire API.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(crate) enum ProviderApi {
    /// Anthropic Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// OpenAI-compatible chat completions.
    #[serde(rename = "openai")]
    OpenAi,
    /// OpenAI Responses.
    #[serde(rename = "responses")]
    Responses,
    /// Ollama's own API.
    #[serde(rename = "ollama")]
    Ollama,
}

/// US dollars for a million tokens. Cached input with no price of its own costs as much as other input.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Prices {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}
