//! The settings that point each real CLI at the scripted model, and turn its other traffic off.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::Error;
use crate::testing::Cli;

const CODEX_KEY_VARIABLE: &str = "SCRIPTED_MODEL_KEY";
const MARK: &str = "Written by kinet for the scripted model.";

pub(super) fn connect(url: &str, key: &str, cli: Cli, home: &Path) -> Result<Vec<(String, String)>, Error> {
    let not_utf8 = || Error::invalid(format!("{} is not UTF-8. Use another scratch home.", home.display()));
    let home = home.to_str().ok_or_else(not_utf8)?;
    let folder = format!("{home}/.{}{}", cli.name(), if cli == Cli::Claude { "-tmp" } else { "" });
    fs::create_dir_all(&folder).map_err(|cause| Error::storage("create", folder.as_ref(), &cause))?;
    let opencode = opencode_config(url, key);
    let variables = match cli {
        Cli::Claude => vec![
            ("ANTHROPIC_BASE_URL", url),
            ("ANTHROPIC_API_KEY", key),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_TMPDIR", &folder),
        ],
        Cli::Codex => {
            write_settings(&Path::new(&folder).join("config.toml"), &codex_config(url))?;
            vec![("CODEX_HOME", &*folder), (CODEX_KEY_VARIABLE, key)]
        }
        Cli::Gemini => {
            let general = json!({ "enableAutoUpdate": false, "enableAutoUpdateNotification": false });
            let settings = json!({ "privacy": { "usageStatisticsEnabled": false }, "general": general });
            write_settings(&Path::new(&folder).join("settings.json"), &format!("// {MARK}\n{settings}"))?;
            vec![("GOOGLE_GEMINI_BASE_URL", url), ("GEMINI_API_KEY", key), ("GEMINI_MODEL", "gemini-2.5-pro")]
        }
        Cli::OpenCode => vec![
            ("OPENCODE_CONFIG_CONTENT", &*opencode),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
            ("npm_config_offline", "true"),
        ],
    };
    Ok(variables.into_iter().chain([("HOME", home)]).map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

fn write_settings(path: &Path, text: &str) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|existing| !String::from_utf8_lossy(&existing).contains(MARK)) {
        let path = path.display();
        return Err(Error::invalid(format!("{path} already exists. Connect the scripted model to a scratch home.")));
    }
    fs::write(path, text).map_err(|cause| Error::storage("write", path, &cause))
}

fn opencode_config(url: &str, key: &str) -> String {
    let model = json!({ "limit": { "context": 400_000, "output": 4000 }, "modalities": { "input": ["text", "image"], "output": ["text"] } });
    let options = json!({ "baseURL": format!("{url}/v1"), "apiKey": key });
    let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": options, "models": { "scripted": model, "spare": model } });
    let config = json!({
        "model": "mock/scripted", "enabled_providers": ["mock"], "provider": { "mock": provider },
        "share": "disabled", "agent": { "title": { "disable": true } },
    });
    config.to_string()
}

fn codex_config(url: &str) -> String {
    format!(
        r#"# {MARK}
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "{CODEX_KEY_VARIABLE}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 1
"#
    )
}
