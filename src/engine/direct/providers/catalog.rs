//! Which providers there are, and which of them a model's name picks.

use super::presets::{PRESETS, Preset};
use super::provider::Provider;
use super::target::Target;
use crate::engine::provider_settings::{DirectSettings, ProviderSettings};
use crate::{Environment, Error, ErrorKind};

pub(crate) struct Providers {
    providers: Vec<Provider>,
    default_model: Option<String>,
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
        Target::new(provider, model)
    }

    /// Every provider that could be asked, with no model chosen.
    pub(super) fn usable(&self) -> impl Iterator<Item = Target> {
        self.providers.iter().filter_map(|provider| Target::new(provider, "").ok())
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
