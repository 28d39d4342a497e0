//! The settings that point a real CLI at the scripted model.

use std::fs;
use std::path::Path;

use crate::Error;
use crate::testing::Cli;

const CODEX_KEY_VARIABLE: &str = "SCRIPTED_MODEL_KEY";
const CODEX_CONFIG_MARK: &str = "# Written by kinet for the scripted model.";

pub(super) fn connect(cli: Cli, url: &str, key: &str, home: &Path) -> Result<Vec<(String, String)>, Error> {
    let mut variables = vec![variable("HOME", utf8(home)?)];
    match cli {
        Cli::Claude => {
            let temporary = home.join(".claude-tmp");
            create_folder(&temporary)?;
            variables.extend([
                variable("ANTHROPIC_BASE_URL", url),
                variable("ANTHROPIC_API_KEY", key),
                variable("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                variable("CLAUDE_CODE_TMPDIR", utf8(&temporary)?),
            ]);
        }
        Cli::Codex => {
            let codex_home = home.join(".codex");
            create_folder(&codex_home)?;
            write_codex_config(&codex_home.join("config.toml"), url)?;
            variables.extend([variable("CODEX_HOME", utf8(&codex_home)?), variable(CODEX_KEY_VARIABLE, key)]);
        }
    }
    Ok(variables)
}

fn write_codex_config(path: &Path, url: &str) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|existing| !existing.starts_with(CODEX_CONFIG_MARK.as_bytes())) {
        let path = path.display();
        return Err(Error::invalid(format!("{path} already exists. Connect the scripted model to a scratch home.")));
    }
    // Scratch projects live in the temporary folder, which the sandbox would otherwise make writable as a whole.
    let config = format!(
        r#"{CODEX_CONFIG_MARK}
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
sandbox_workspace_write.exclude_slash_tmp = true
sandbox_workspace_write.exclude_tmpdir_env_var = true

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "{CODEX_KEY_VARIABLE}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 1
"#
    );
    fs::write(path, config).map_err(|cause| Error::storage("write", path, &cause))
}

fn create_folder(path: &Path) -> Result<(), Error> {
    fs::create_dir_all(path).map_err(|cause| Error::storage("create", path, &cause))
}

fn utf8(path: &Path) -> Result<&str, Error> {
    path.to_str().ok_or_else(|| Error::invalid(format!("{} is not UTF-8. Use another scratch home.", path.display())))
}

fn variable(name: &str, value: &str) -> (String, String) {
    (name.to_owned(), value.to_owned())
}
