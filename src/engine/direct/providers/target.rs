//! One model at one provider: where it is, what it holds and what it costs.

use reqwest::Url;

use super::lessons::{Lesson, Lessons};
use super::models::{self, Limits};
use super::provider::Provider;
use crate::engine::direct::http::is_local;
use crate::engine::provider_settings::ProviderApi;
use crate::event::Usage;
use crate::{Error, ErrorKind};

const DEFAULT_RETRIES: u32 = 4;
const OLLAMA_PORT: u16 = 11434;

/// A model at a provider that is ready to be asked.
pub(crate) struct Target {
    pub(super) provider: Provider,
    pub(super) base_url: Url,
    pub(super) model: String,
    pub(super) effort: Option<String>,
    /// What the provider has said of the model.
    pub(super) stated: Limits,
    pub(super) lessons: Lessons,
}

impl Target {
    pub(super) fn new(provider: &Provider, model: &str) -> Result<Self, Error> {
        let mut base_url = provider.checked_url()?;
        // Azure's portal shows a resource's address without the path of its API.
        if provider.name == "azure" && base_url.path() == "/" {
            base_url.set_path("/openai/v1");
        }
        let effort = provider.settings.reasoning_effort.clone();
        let (stated, lessons) = Default::default();
        Ok(Self { provider: provider.clone(), base_url, model: model.to_owned(), effort, stated, lessons })
    }

    pub(super) fn api(&self) -> ProviderApi {
        match self.provider.settings.api {
            Some(named) => named,
            None if self.lessons.has(Lesson::OnlyChat) => ProviderApi::OpenAi,
            None if self.is_ollama() && self.provider.api != ProviderApi::Anthropic => ProviderApi::Ollama,
            None => self.provider.api,
        }
    }

    pub(super) fn is_ollama(&self) -> bool {
        self.provider.name == "ollama"
            || self.provider.api == ProviderApi::Ollama
            || self.base_url.port() == Some(OLLAMA_PORT)
    }

    /// Whether it is the preset of that name, or another provider at an address under `domain`.
    pub(super) fn is_served_by(&self, preset: &str, domain: &str) -> bool {
        self.provider.name == preset || self.base_url.domain().is_some_and(|host| host.ends_with(domain))
    }

    /// Whether to ask for the model's words between its calls, which come as thinking.
    pub(super) fn asks_for_updates(&self) -> bool {
        self.api() == ProviderApi::Anthropic && models::has_updates(&self.model) && !self.lessons.has(Lesson::NoSummary)
    }

    pub(crate) fn id(&self) -> String {
        format!("{}/{}", self.provider.name, self.model)
    }

    /// Names the provider in the history. The API is part of it, since the config can change that.
    pub(crate) fn origin(&self) -> String {
        let api = match self.api() {
            ProviderApi::Anthropic => "messages",
            ProviderApi::OpenAi => "chat",
            ProviderApi::Responses => "responses",
            ProviderApi::Ollama => "ollama",
        };
        format!("{}:{api}", self.provider.name)
    }

    /// Whether to ask the server which models it has.
    pub(super) fn lists_own_models(&self) -> bool {
        self.provider.has_unlisted_models && self.provider.key.is_none() && is_local(&self.base_url)
    }

    /// Where the key comes from.
    pub(crate) fn auth(&self) -> String {
        self.provider.key.as_ref().map_or("none", |key| &key.source).to_owned()
    }

    pub(super) fn enforces_schemas(&self) -> bool {
        self.provider.settings.strict_schemas == Some(true) && !self.lessons.has(Lesson::NoStrictSchema)
    }

    pub(crate) fn context_window(&self) -> Option<u64> {
        self.provider.settings.context_window.map(u64::from).or(self.stated.window).or(self.usual().window)
    }

    pub(super) fn max_output_tokens(&self) -> Option<u32> {
        self.provider.settings.max_output_tokens.or(self.stated.output).or(self.usual().output)
    }

    fn usual(&self) -> Limits {
        Limits::usual(&self.provider.name, &self.model)
    }

    pub(crate) fn max_retries(&self) -> u32 {
        self.provider.settings.max_retries.unwrap_or(DEFAULT_RETRIES)
    }

    /// Refuses a limit on cost that could never be reached. OpenRouter is the one preset that reports cost itself.
    pub(crate) fn require_known_cost(&self) -> Result<(), Error> {
        let (provider, model) = (&self.provider.name, &self.model);
        if provider == "openrouter" || self.provider.settings.prices.contains_key(model) {
            return Ok(());
        }
        let fix =
            format!("Set `input` and `output` under [providers.{provider}.prices.{model:?}], or use `.max_tokens()`.");
        Err(Error::new(ErrorKind::Unsupported, format!("`.max_cost()` needs the price of {provider}/{model}. {fix}")))
    }

    /// Adds the levels to one request's counts, and its cost if a price is set and the provider gave none.
    pub(crate) fn complete_usage(&self, usage: Usage) -> Usage {
        let priced = self.provider.settings.prices.get(&self.model).map(|prices| {
            let items = [
                (usage.input_tokens, prices.input),
                (usage.cache_read_tokens, prices.cache_read.unwrap_or(prices.input)),
                (usage.cache_write_tokens, prices.cache_write.unwrap_or(prices.input)),
                (usage.output_tokens, prices.output),
            ];
            items.iter().map(|(tokens, price)| tokens.unwrap_or(0) as f64 * price).sum::<f64>() / 1e6
        });
        let context_tokens = usage.input_tokens.map(|_| usage.total_tokens());
        Usage { cost_usd: usage.cost_usd.or(priced), model: Some(self.id()), context_tokens, ..usage }
    }
}
