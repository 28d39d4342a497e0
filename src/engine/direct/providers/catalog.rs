//! Which providers there are, where they listen, and which key each takes.

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::engine::direct::http::is_local;
use crate::engine::provider_settings::{DirectSettings, HeaderSetting, ProviderApi, ProviderSettings};
use crate::event::Usage;
use crate::{Environment, Error, ErrorKind};

const DEFAULT_RETRIES: u32 = 4;
/// A shorter key is a placeholder for a local server, and may well equal some ordinary word.
const SHORTEST_SECRET: usize = 12;
/// Anthropic's SDKs take a bearer token from this variable, as gateways need.
pub(super) const ANTHROPIC_TOKEN_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

struct Preset {
    name: &'static str,
    api: ProviderApi,
    base_url: &'static str,
    base_url_env: Option<&'static str>,
    key_env: Option<&'static str>,
    models: &'static [&'static str],
}

impl Preset {
    const CUSTOM: Self =
        Self { name: "", api: ProviderApi::OpenAi, base_url: "", base_url_env: None, key_env: None, models: &[] };
}

/// In the order in which a default model is sought.
const PRESETS: [Preset; 6] = [
    Preset {
        name: "anthropic",
        api: ProviderApi::Anthropic,
        base_url: "https://api.anthropic.com",
        base_url_env: Some("ANTHROPIC_BASE_URL"),
        key_env: Some("ANTHROPIC_API_KEY"),
        models: &["claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-5-5"],
    },
    Preset {
        name: "openai",
        base_url: "https://api.openai.com/v1",
        base_url_env: Some("OPENAI_BASE_URL"),
        key_env: Some("OPENAI_API_KEY"),
        models: &["gpt-5.5"],
        ..Preset::CUSTOM
    },
    Preset {
        name: "openrouter",
        base_url: "https://openrouter.ai/api/v1",
        key_env: Some("OPENROUTER_API_KEY"),
        models: &["openrouter/auto"],
        ..Preset::CUSTOM
    },
    Preset {
        name: "deepseek",
        base_url: "https://api.deepseek.com",
        key_env: Some("DEEPSEEK_API_KEY"),
        ..Preset::CUSTOM
    },
    Preset { name: "ollama", base_url: "http://127.0.0.1:11434/v1", ..Preset::CUSTOM },
    Preset { name: "llamacpp", base_url: "http://127.0.0.1:8080/v1", ..Preset::CUSTOM },
];

pub(crate) struct Providers {
    providers: Vec<Provider>,
    default_model: Option<String>,
}

#[derive(Clone)]
pub(super) struct Provider {
    pub name: String,
    pub api: ProviderApi,
    pub key: Option<Key>,
    /// The user's settings, over the preset's.
    pub settings: ProviderSettings,
    /// Where the user sets the base URL, in words.
    pub base_url_source: String,
    /// The user's headers, or what is wrong with them. That matters only to someone who uses this provider.
    pub headers: Result<HeaderMap, Error>,
    /// The user has set it up but listed no models, so its server knows them best.
    has_unlisted_models: bool,
}

#[derive(Clone)]
pub(super) struct Key {
    pub secret: String,
    pub source: String,
}

/// A model at a provider that is ready to be asked.
pub(crate) struct Target {
    pub(super) provider: Provider,
    pub(super) base_url: Url,
    pub(super) model: String,
    pub(super) effort: Option<String>,
}

impl Providers {
    pub(crate) fn new(environment: &Environment, settings: DirectSettings) -> Self {
        let DirectSettings { default_model, providers: mut configured, keys, .. } = settings;
        let default_provider = default_model.as_deref().and_then(|id| Some(id.split_once('/')?.0));
        let provider = |name: &str, preset, settings: Option<ProviderSettings>| {
            let settings = settings.or_else(|| (default_provider == Some(name)).then(ProviderSettings::default));
            Provider::new(name, preset, settings, keys.get(name), environment)
        };
        let mut providers: Vec<_> =
            PRESETS.iter().map(|preset| provider(preset.name, preset, configured.remove(preset.name))).collect();
        providers
            .extend(configured.into_iter().map(|(name, settings)| provider(&name, &Preset::CUSTOM, Some(settings))));
        Self { providers, default_model }
    }

    /// Finds the model `PROVIDER/NAME`, or the default one.
    pub(crate) fn select(&self, model: Option<&str>) -> Result<Target, Error> {
        let id = model.map_or_else(|| self.default_id(), |model| Ok(model.to_owned()))?;
        let found = id
            .split_once('/')
            .filter(|(_, model)| !model.is_empty())
            .and_then(|(name, model)| Some((self.providers.iter().find(|provider| provider.name == name)?, model)));
        let (provider, model) = found.ok_or_else(|| {
            let names: Vec<_> = self.providers.iter().map(|provider| provider.name.as_str()).collect();
            Error::invalid(format!(
                "Direct has no model {id:?}. Name one as PROVIDER/NAME, where PROVIDER is one of {}, or is added under \
                 [providers.NAME] in the config.",
                names.join(", ")
            ))
        })?;
        provider.target(model)
    }

    /// Every provider that could be asked, with no model chosen.
    pub(super) fn usable(&self) -> impl Iterator<Item = Target> {
        self.providers.iter().filter_map(|provider| provider.target("").ok())
    }

    fn default_id(&self) -> Result<String, Error> {
        let with_key = || self.providers.iter().filter(|provider| provider.key.is_some());
        let keyless = self.providers.iter().filter(|provider| provider.settings.key_env.is_none());
        let first_known = with_key().chain(keyless).flat_map(Provider::model_ids).next();
        self.default_model.clone().or(first_known).ok_or_else(|| match with_key().next() {
            Some(Provider { name, .. }) => Error::invalid(format!(
                "{name} has a key but no default model. Name one, as in `.model()` {name}/NAME."
            )),
            None => Error::new(
                ErrorKind::Auth,
                "Direct found no API key. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a local model, as in \
                 --model ollama/NAME.",
            ),
        })
    }
}

impl Provider {
    fn new(
        name: &str,
        preset: &Preset,
        settings: Option<ProviderSettings>,
        given_key: Option<&String>,
        environment: &Environment,
    ) -> Self {
        let from_environment = preset.base_url_env.and_then(|variable| Some((variable, environment.get(variable)?)));
        let is_set_up = settings.is_some() || from_environment.is_some();
        let mut settings = settings.unwrap_or_default();
        let has_unlisted_models = is_set_up && settings.models.is_empty();
        let base_url_source = match from_environment {
            Some((variable, url)) => {
                settings.base_url = Some(url.to_owned());
                variable.to_owned()
            }
            None => format!("base_url under [providers.{name}]"),
        };
        let base_url = settings.base_url.get_or_insert_with(|| preset.base_url.to_owned());
        // Elsewhere a schema may be rejected, or keep the model from calling tools.
        let is_api_maker = preset.base_url_env.is_some() && base_url.trim_end_matches('/') == preset.base_url;
        settings.strict_schemas.get_or_insert(is_api_maker);
        let headers = settings.headers.iter().map(|header| extra_header(name, header, environment)).collect();
        settings.key_env = settings.key_env.or(preset.key_env.map(str::to_owned));
        if settings.models.is_empty() {
            settings.models = preset.models.iter().map(|model| (*model).to_owned()).collect();
        }
        let token = (preset.api == ProviderApi::Anthropic).then_some(ANTHROPIC_TOKEN_VARIABLE);
        let variables = settings.key_env.as_deref().into_iter().chain(token);
        let given = given_key.map(|secret| ("the caller's key", secret.as_str()));
        let key = (given.into_iter())
            .chain(variables.filter_map(|variable| Some((variable, environment.get(variable)?))))
            .map(|(source, secret)| Key { secret: secret.trim().to_owned(), source: source.to_owned() })
            .find(|key| !key.secret.is_empty());
        let api = settings.api.unwrap_or(preset.api);
        Self { name: name.to_owned(), api, key, settings, base_url_source, headers, has_unlisted_models }
    }

    /// Takes the key and the headers' values out of a server's words.
    pub(super) fn redact(&self, text: String) -> String {
        let values = self.headers.iter().flat_map(HeaderMap::values).filter_map(|value| value.to_str().ok());
        // A server may repeat a token without its `Bearer`.
        let values = values.flat_map(|value| [value].into_iter().chain(value.rsplit(' ').next()));
        let secrets = self.key.iter().map(|key| key.secret.as_str()).chain(values);
        secrets
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .fold(text, |text, secret| text.replace(secret, "[key]"))
    }

    pub(super) fn model_ids(&self) -> impl Iterator<Item = String> {
        self.settings.models.iter().map(|model| format!("{}/{model}", self.name))
    }

    fn target(&self, model: &str) -> Result<Target, Error> {
        let Self { name, base_url_source, .. } = self;
        let url = self.settings.base_url.as_deref().and_then(|url| Url::parse(url.trim()).ok());
        let unusable = format!("{name} has no usable base URL. Set {base_url_source} to an http:// or https:// URL.");
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| Error::invalid(unusable))?;
        self.headers.as_ref().map_err(Error::clone)?;
        match (&self.key, &self.settings.key_env) {
            (None, Some(variable)) if !is_local(&url) => {
                Err(Error::new(ErrorKind::Auth, format!("Direct has no key for {name}. Set {variable}.")))
            }
            (Some(Key { secret, source }), _) if !secret.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                Err(Error::new(ErrorKind::Auth, format!("{source} holds characters that no key has. Set it again.")))
            }
            _ => Ok(Target {
                base_url: url,
                provider: self.clone(),
                model: model.to_owned(),
                effort: self.settings.reasoning_effort.clone(),
            }),
        }
    }
}

impl Target {
    pub(crate) fn id(&self) -> String {
        format!("{}/{}", self.provider.name, self.model)
    }

    /// Names the provider in the history. The API is part of it, since the config can change that.
    pub(crate) fn origin(&self) -> String {
        let api = match self.provider.api {
            ProviderApi::Anthropic => "messages",
            ProviderApi::OpenAi => "chat",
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

    /// The configured window, or one that the preset's usual models all have. A local server's is its own setting.
    pub(crate) fn context_window(&self) -> Option<u64> {
        let usual = match self.provider.name.as_str() {
            "anthropic" => Some(200_000),
            "openai" if self.model.starts_with("gpt-5") => Some(272_000),
            "openai" | "openrouter" | "deepseek" => Some(128_000),
            _ => None,
        };
        self.provider.settings.context_window.map(u64::from).or(usual)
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

fn extra_header(
    provider: &str,
    (name, setting): (&String, &HeaderSetting),
    environment: &Environment,
) -> Result<(HeaderName, HeaderValue), Error> {
    let bad =
        |problem: &str| Error::invalid(format!("the header {name:?} under [providers.{provider}.headers] {problem}"));
    let name = HeaderName::try_from(name).map_err(|_| bad("has a bad name. Use letters, digits and hyphens."))?;
    let value = match setting {
        HeaderSetting::Literal(value) => value.as_str(),
        HeaderSetting::Variable { env } => {
            environment.get(env).ok_or_else(|| bad(&format!("has no value. Set {env}.")))?
        }
    };
    Ok((name, secret_header(value.trim()).ok_or_else(|| bad("has a bad value. Use one line of printable ASCII."))?))
}

pub(super) fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok().filter(|value| value.to_str().is_ok())?;
    value.set_sensitive(true);
    Some(value)
}
