//! `config.toml`, the user's and a repository's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::base::files::{self, ReadError};
use crate::base::secrets;
use crate::engine::manifest::Version;
use crate::engine::provider_settings::ProviderSettings;
use crate::guidance::discover::ContextSettings;
use crate::request::McpServer;
use crate::workspace::Project;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The user's settings, from `KINET_HOME`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    #[serde(rename = "version")]
    _version: Version,
    pub engine: Option<String>,
    pub fallback: Vec<String>,
    pub access: AccessSettings,
    pub context: ContextSettings,
    pub knowledge: KnowledgeSettings,
    pub engines: BTreeMap<toml::Spanned<String>, EngineSettings>,
    pub providers: BTreeMap<String, ProviderSettings>,
    #[serde(alias = "mcpServers")]
    pub mcp_servers: BTreeMap<String, McpServer>,
}

/// The `[access]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct AccessSettings {
    pub hide: Vec<PathBuf>,
}

/// The `[knowledge]` table. A relative path starts at `KINET_HOME`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct KnowledgeSettings {
    pub store: Option<PathBuf>,
    pub base: Option<PathBuf>,
}

/// An `[engines.NAME]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct EngineSettings {
    pub command: Option<String>,
    pub model: Option<String>,
    pub inline_limit: Option<usize>,
}

/// A repository is not trusted, so its file has no place for a command, a URL, a key or an access level.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RepositoryConfig {
    #[serde(rename = "version")]
    _version: Version,
    context: ContextSettings,
}

impl Config {
    /// Reads the user's file. `engines` are the names that an `[engines.NAME]` table may have.
    pub(super) fn load(home: &Path, engines: &[String]) -> Result<Self, Error> {
        let path = home.join("config.toml");
        let text = read(&path)?;
        let mut config: Self = parse(&path, &text, "")?;
        let servers = home.join("mcp.json");
        if let Some(json) = Some(read(&servers)?).filter(|json| !json.trim().is_empty()) {
            let listed = McpServer::from_json(&json)
                .map_err(|error| Error::invalid(format!("{}: {error}", servers.display())))?;
            config.mcp_servers.extend(listed);
        }
        match config.engines.keys().find(|name| !engines.contains(name.get_ref())) {
            Some(name) => {
                let problem = format!("there is no engine {:?}. Choose from {}.", name.get_ref(), engines.join(", "));
                Err(at_line(&path, &text, name.span().start, &problem))
            }
            None => Ok(config),
        }
    }

    pub(super) fn engine_settings(&self, name: &str) -> Option<&EngineSettings> {
        self.engines.iter().find(|(key, _)| key.get_ref() == name).map(|(_, settings)| settings)
    }

    /// The `[context]` settings in force in `project`: the repository's, over the user's.
    pub(super) fn context_in(&self, project: &Project, home: &Path) -> Result<ContextSettings, Error> {
        let folder = project.root.join(".kinet");
        let path = folder.join("config.toml");
        // In the user's home folder, `.kinet` is `KINET_HOME`.
        if folder.canonicalize().is_ok_and(|folder| home.canonicalize().is_ok_and(|home| home == folder)) {
            return Ok(self.context.clone());
        }
        if path.canonicalize().is_ok_and(|real| !project.owns(&real)) {
            return Err(Error::invalid(format!("{} links outside the project. Make it a file.", path.display())));
        }
        let hint = " A repository's config can set only [context]; the rest belongs in config.toml in KINET_HOME.";
        let repository: RepositoryConfig = parse(&path, &read(&path)?, hint)?;
        Ok(repository.context.over(&self.context))
    }
}

fn read(path: &Path) -> Result<String, Error> {
    match files::read_text(path, MAX_FILE_BYTES) {
        Err(ReadError::Absent) => Ok(String::new()),
        read => read.map_err(|cause| Error::invalid(format!("{} {cause}. Mend or remove it.", path.display()))),
    }
}

/// The error names the line without quoting it, since it may hold a key.
fn parse<T: DeserializeOwned>(path: &Path, text: &str, table_hint: &str) -> Result<T, Error> {
    toml::from_str(text).map_err(|error| {
        let hint = if error.message().contains("`context`") { table_hint } else { "" };
        let problem = secrets::without_found_string(error.message().trim());
        at_line(path, text, error.span().map_or(0, |span| span.start), &format!("{problem}.{hint}"))
    })
}

fn at_line(path: &Path, text: &str, offset: usize, problem: &str) -> Error {
    let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    Error::invalid(format!("{}, line {line}: {problem}", path.display()))
}
