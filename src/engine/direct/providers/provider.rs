//! One provider: where it listens, and its key and headers.

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::presets::Preset;
use crate::engine::direct::http::is_local;
use crate::engine::provider_settings::{HeaderSetting, ProviderApi, ProviderSettings};
use crate::{Environment, Error, ErrorKind};

/// A shorter key is a placeholder for a local server, and may well equal some ordinary word.
const SHORTEST_SECRET: usize = 12;
/// Anthropic's SDKs take a bearer token from this variable, as gateways need.
pub(super) const ANTHROPIC_TOKEN_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

#[derive(Clone)]
pub(super) struct Provider {
    pub name: String,
    /// The one to try first. Unless the settings name it, a server that lacks it is asked on chat completions.
    pub api: ProviderApi,
    pub key: Option<Key>,
    /// The user's settings, over the preset's.
    pub settings: ProviderSettings,
    /// Where the user sets the base URL, in words.
    pub base_url_source: String,
    /// The user's headers, or what is wrong with them. That matters only to someone who uses this provider.
    pub headers: Result<HeaderMap, Error>,
    /// The user has set it up but listed no models, so its server knows them best.
    pub has_unlisted_models: bool,
}

#[derive(Clone)]
pub(super) struct Key {
    pub secret: String,
    pub source: String,
}

impl Provider {
    pub(super) fn new(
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
        // Azure's variable names one resource of many, so it must not redirect a provider that has its own.
        let from_environment = from_environment.filter(|_| !preset.base_url.is_empty() || settings.base_url.is_none());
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

    /// Its base URL, if it has all that it needs to be asked.
    pub(super) fn checked_url(&self) -> Result<Url, Error> {
        let Self { name, base_url_source, .. } = self;
        let url = self.settings.base_url.as_deref().and_then(|url| Url::parse(url.trim()).ok());
        let unusable = format!("{name} has no usable base URL. Set {base_url_source} to an http:// or https:// URL.");
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| Error::invalid(unusable))?;
        let may_be_keyless = is_local(&url) || !self.settings.headers.is_empty();
        self.headers.as_ref().map_err(Error::clone)?;
        match (&self.key, &self.settings.key_env) {
            (None, Some(variable)) if !may_be_keyless => {
                Err(Error::new(ErrorKind::Auth, format!("Direct has no key for {name}. Set {variable}.")))
            }
            (Some(Key { secret, source }), _) if !secret.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
                Err(Error::new(ErrorKind::Auth, format!("{source} holds characters that no key has. Set it again.")))
            }
            _ => Ok(url),
        }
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
