//! Holding Claude Code to the scripted model, with its instruction files and without anything that runs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::stage::{Stage, read_settings, refusal, write};
use crate::engine::Trust;
use crate::engine::executable::Executable;
use crate::testing::Cli;
use crate::{Environment, Error};

/// The variables that decide which instruction files load.
const LOADING_VARIABLES: [&str; 3] =
    ["CLAUDE_CODE_DISABLE_CLAUDE_MDS", "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "CLAUDE_CODE_SIMPLE"];
const PROVIDERS: [&str; 6] = ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_", "GATEWAY"];
/// Settings that name a command, and that are not hooks.
const HELPERS: [&str; 6] =
    ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper", "proxyAuthHelper"];
/// How the name ends of the built-in plugin whose options say when `AGENTS.md` loads.
const AGENTS_PLUGIN: &str = "agents-md@builtin";
const MANAGED_FOLDERS: [&str; 2] = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    env: BTreeMap<String, Value>,
    enabled_plugins: BTreeMap<String, Value>,
    plugin_configs: BTreeMap<String, Value>,
    claude_md_excludes: Vec<String>,
    #[serde(flatten)]
    other: BTreeMap<String, Value>,
}

pub(super) fn stage(executable: &Executable, stage: &Stage<'_>) -> Result<Executable, Error> {
    let mut staged = stage.cli(Cli::Claude, executable)?;
    refuse_managed_settings()?;
    for name in LOADING_VARIABLES {
        stage.user.get_os(name).into_iter().for_each(|value| staged.environment.set(name, value));
    }
    if let Some(folder) = stage.user_folder("CLAUDE_CONFIG_DIR", ".claude") {
        copy_user_files(&folder, stage)?;
        staged.environment.set("CLAUDE_CONFIG_DIR", stage.mirror(&folder));
    }
    let overrides = overrides(stage, &staged.environment)?.to_string();
    staged.manifest.args.extend(["--strict-mcp-config".to_owned(), "--settings".to_owned(), overrides]);
    Ok(staged)
}

fn copy_user_files(folder: &Path, stage: &Stage<'_>) -> Result<(), Error> {
    stage.copy_with_imports(vec![folder.join("CLAUDE.md"), folder.join("rules")])?;
    let mut user = Settings::read(&folder.join("settings.json"))?;
    user.env.retain(|name, _| LOADING_VARIABLES.contains(&name.as_str()));
    user.plugin_configs.retain(|name, _| name.ends_with(AGENTS_PLUGIN));
    user.enabled_plugins.retain(|name, _| name.ends_with(AGENTS_PLUGIN));
    let mut excludes: Vec<PathBuf> = user.claude_md_excludes.iter().map(PathBuf::from).collect();
    excludes.extend(excludes.clone().iter().filter(|path| path.is_absolute()).map(|path| stage.mirror(path)));
    // Above the project, the originals would now pass for project files and load beside their copies.
    if let Ok(folder) = folder.canonicalize() {
        excludes.extend([folder.join("CLAUDE.md"), folder.join("rules/**")]);
    }
    let settings = json!({
        "claudeMdExcludes": excludes.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        "env": user.env,
        "pluginConfigs": user.plugin_configs,
        "enabledPlugins": user.enabled_plugins,
    });
    write(&stage.mirror(folder).join("settings.json"), settings.to_string().as_bytes())
}

/// Settings for the command line, which beat the repository's. Its variables would beat the environment.
fn overrides(stage: &Stage<'_>, environment: &Environment) -> Result<Value, Error> {
    let mut overrides = json!({ "disableAllHooks": true });
    let folders = stage.project.folders().into_iter().filter(|_| stage.trust != Trust::Withheld);
    let files = |folder: &Path| ["settings.json", "settings.local.json"].map(|name| folder.join(".claude").join(name));
    for path in folders.flat_map(files) {
        let settings = Settings::read(&path)?;
        settings.provider().map_or(Ok(()), |name| Err(refusal(&path, name)))?;
        for name in settings.env.keys().filter(|name| !LOADING_VARIABLES.contains(&name.as_str())) {
            overrides["env"][name] = environment.get(name).unwrap_or_default().into();
        }
        for name in settings.enabled_plugins.keys().filter(|name| !name.ends_with(AGENTS_PLUGIN)) {
            overrides["enabledPlugins"][name] = false.into();
        }
        settings.helpers().for_each(|name| overrides[name] = "".into());
    }
    overrides["env"]["ANTHROPIC_BASE_URL"] = stage.model.url().into();
    Ok(overrides)
}

/// An administrator's settings beat the command line.
pub(super) fn refuse_managed_settings() -> Result<(), Error> {
    for folder in MANAGED_FOLDERS.map(Path::new) {
        let parts = std::fs::read_dir(folder.join("managed-settings.d")).into_iter().flatten().flatten();
        let parts = parts.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "json"));
        for path in parts.chain([folder.join("managed-settings.json")]) {
            let settings = Settings::read(&path)?;
            let reaches_out = |name: &&str| ["ANTHROPIC_", "OTEL_", "PROXY"].iter().any(|part| name.contains(part));
            let variable = settings.provider().or(settings.env.keys().map(String::as_str).find(reaches_out));
            let hooks = settings.other.contains_key("hooks").then_some("hooks");
            variable.or(settings.helpers().next()).or(hooks).map_or(Ok(()), |name| Err(refusal(&path, name)))?;
        }
    }
    Ok(())
}

impl Settings {
    fn read(path: &Path) -> Result<Self, Error> {
        read_settings(path, |text| serde_json::from_str(text).ok())
    }

    /// The variable with which they select another provider.
    fn provider(&self) -> Option<&str> {
        let selects = |name: &str| {
            name.strip_prefix("CLAUDE_CODE_USE_").is_some_and(|rest| PROVIDERS.iter().any(|p| rest.starts_with(p)))
        };
        let is_on = |value: &Value| !["", "0", "false"].contains(&value.to_string().trim_matches('"'));
        self.env.iter().find(|(name, value)| selects(name) && is_on(value)).map(|(name, _)| name.as_str())
    }

    fn helpers(&self) -> impl Iterator<Item = &str> {
        HELPERS.into_iter().filter(|name| self.other.contains_key(*name))
    }
}
