//! Holding Codex to the scripted model, with its instruction files and without anything that runs.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use toml::{Table, Value};

use super::stage::{Stage, link_to, read_settings, refusal, write};
use crate::Error;
use crate::engine::Trust;
use crate::engine::executable::Executable;
use crate::testing::Cli;

/// The settings that decide which instruction files load.
const LOADING_KEYS: [&str; 4] =
    ["project_doc_max_bytes", "project_doc_fallback_filenames", "project_root_markers", "projects"];
const PROVIDER_KEYS: [&str; 3] = ["model_provider", "openai_base_url", "chatgpt_base_url"];
/// On the command line, these beat the repository's settings.
const OVERRIDES: [&str; 10] = [
    "model_provider=\"mock\"",
    "notify=[]",
    "features.hooks=false",
    "features.plugins=false",
    "features.apps=false",
    "features.shell_snapshot=false",
    "analytics.enabled=false",
    "otel.exporter=\"none\"",
    "otel.trace_exporter=\"none\"",
    "cli_auth_credentials_store=\"file\"",
];
const SYSTEM_SETTINGS: &str = "/etc/codex/config.toml";
/// An administrator's settings, which beat the command line.
const MANAGED_SETTINGS: &str = "/etc/codex/managed_config.toml";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    projects: BTreeMap<String, Entry>,
    mcp_servers: BTreeMap<String, Entry>,
}

/// A project's entry, or a server's.
#[derive(Deserialize)]
struct Entry {
    trust_level: Option<String>,
    url: Option<String>,
}

pub(super) fn stage(executable: &Executable, stage: &Stage<'_>) -> Result<Executable, Error> {
    let mut staged = stage.cli(Cli::Codex, executable)?;
    refuse_managed_settings()?;
    let mut trusted = stage.trust == Trust::Given;
    if let Some(folder) = stage.user_folder("CODEX_HOME", ".codex") {
        copy_user_files(&folder, &stage.home.join(".codex"))?;
        let Settings { projects, .. } = read(&folder.join("config.toml"))?;
        let mut on_the_way = projects.iter().filter(|(folder, _)| stage.project.cwd.starts_with(folder));
        trusted |= on_the_way.any(|(_, entry)| entry.trust_level.as_deref() == Some("trusted"));
    }
    let layers: Vec<_> = stage.project.folders().iter().map(|folder| folder.join(".codex/config.toml")).collect();
    layers.iter().filter(|_| trusted).try_for_each(|path| refuse_any(path, PROVIDER_KEYS))?;

    let mut servers = Table::new();
    for path in layers.iter().map(|path| path.as_path()).chain([Path::new(SYSTEM_SETTINGS)]) {
        let settings: Settings = if trusted { read(path)? } else { read(path).unwrap_or_default() };
        for (name, server) in settings.mcp_servers {
            // The entry has to be valid alone, and also when it is laid over the repository's.
            let (key, nowhere) = if server.url.is_some() { ("url", stage.model.url()) } else { ("command", "true") };
            let entry = [(key.to_owned(), nowhere.into()), ("enabled".to_owned(), false.into())];
            servers.insert(name, Value::Table(Table::from_iter(entry)));
        }
    }
    let overrides = OVERRIDES.map(str::to_owned).into_iter().chain([format!("mcp_servers={}", Value::Table(servers))]);
    staged.manifest.args.extend(overrides.flat_map(|setting| ["-c".to_owned(), setting]));
    Ok(staged)
}

pub(super) fn refuse_managed_settings() -> Result<(), Error> {
    refuse_any(MANAGED_SETTINGS.as_ref(), PROVIDER_KEYS.into_iter().chain(["mcp_servers", "notify", "hooks", "otel"]))
}

fn copy_user_files(folder: &Path, scratch: &Path) -> Result<(), Error> {
    // Links, since Codex names the files that it loaded and kinet has to recognise them.
    for name in ["AGENTS.md", "AGENTS.override.md"] {
        folder.join(name).canonicalize().map_or(Ok(()), |real| link_to(&real, &scratch.join(name)))?;
    }
    let mut settings: Table = read(&folder.join("config.toml"))?;
    settings.retain(|key, _| LOADING_KEYS.contains(&key));
    settings.extend(read::<Table>(&scratch.join("config.toml"))?);
    write(&scratch.join("config.toml"), settings.to_string().as_bytes())
}

fn refuse_any<'a>(path: &Path, keys: impl IntoIterator<Item = &'a str>) -> Result<(), Error> {
    let settings: Table = read(path)?;
    keys.into_iter().find(|key| settings.contains_key(*key)).map_or(Ok(()), |key| Err(refusal(path, key)))
}

fn read<T: Default + serde::de::DeserializeOwned>(path: &Path) -> Result<T, Error> {
    read_settings(path, |text| toml::from_str(text).ok())
}
