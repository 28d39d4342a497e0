//! The providers that Direct knows without a config.

use crate::engine::provider_settings::ProviderApi;

pub(super) struct Preset {
    pub name: &'static str,
    pub api: ProviderApi,
    pub base_url: &'static str,
    pub base_url_env: Option<&'static str>,
    pub key_env: Option<&'static str>,
    pub models: &'static [&'static str],
}

impl Preset {
    pub(super) const CUSTOM: Self =
        Self { name: "", api: ProviderApi::OpenAi, base_url: "", base_url_env: None, key_env: None, models: &[] };

    const fn hosted(name: &'static str, base_url: &'static str, key_env: &'static str) -> Self {
        Self { name, base_url, key_env: Some(key_env), ..Self::CUSTOM }
    }
}

/// In the order in which a default model is sought.
pub(super) const PRESETS: [Preset; 9] = [
    Preset {
        api: ProviderApi::Anthropic,
        base_url_env: Some("ANTHROPIC_BASE_URL"),
        models: &["claude-opus-5-6", "claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-5-5"],
        ..Preset::hosted("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY")
    },
    Preset {
        api: ProviderApi::Responses,
        base_url_env: Some("OPENAI_BASE_URL"),
        models: &["gpt-5.5"],
        ..Preset::hosted("openai", "https://api.openai.com/v1", "OPENAI_API_KEY")
    },
    Preset {
        models: &["openrouter/auto"],
        ..Preset::hosted("openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY")
    },
    Preset::hosted("deepseek", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    Preset::hosted("gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    Preset::hosted("mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    Preset {
        api: ProviderApi::Responses,
        base_url_env: Some("AZURE_OPENAI_ENDPOINT"),
        ..Preset::hosted("azure", "", "AZURE_OPENAI_API_KEY")
    },
    Preset { name: "ollama", api: ProviderApi::Ollama, base_url: "http://127.0.0.1:11434/v1", ..Preset::CUSTOM },
    Preset { name: "llamacpp", base_url: "http://127.0.0.1:8080/v1", ..Preset::CUSTOM },
];
