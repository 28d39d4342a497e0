//! Replies to kinet's requests.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Turn;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Initialized {
    /// Such as `kinet/0.177.3 (Debian 12.0.0; x86_64)`, where the version is Codex's.
    pub user_agent: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Login {
    pub account: Option<Account>,
    pub requires_openai_auth: bool,
}

#[derive(Debug, Deserialize)]
pub struct Account {
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ConfigRead {
    pub config: Config,
}

/// The user's settings as Codex resolved them.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub model_providers: Option<BTreeMap<String, Provider>>,
    pub model_auto_compact_token_limit: Option<u64>,
    pub model_reasoning_summary: Option<String>,
    pub developer_instructions: Option<String>,
    pub mcp_servers: Option<BTreeMap<String, ConfiguredServer>>,
}

impl Config {
    /// The provider in use, unless it is one that is built in.
    pub fn custom_provider(&self) -> Option<&Provider> {
        self.model_providers.as_ref()?.get(self.model_provider.as_ref()?)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Provider {
    pub name: Option<String>,
    pub env_key: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ConfiguredServer {
    pub tools: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ThreadOpened {
    pub thread: Thread,
    pub model: Option<String>,
    pub model_provider: Option<String>,
    pub instruction_sources: Option<Vec<PathBuf>>,
}

#[derive(Debug, Deserialize)]
pub struct Thread {
    pub id: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Executed {
    pub exit_code: i32,
}

#[derive(Debug, Deserialize)]
pub struct TurnOpened {
    pub turn: Turn,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelPage {
    pub data: Vec<ModelEntry>,
    pub next_cursor: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelEntry {
    pub model: String,
    pub display_name: Option<String>,
    #[serde(default)]
    pub is_default: bool,
}

#[derive(Default, Deserialize)]
pub struct HookListing {
    pub data: Vec<FoldersHooks>,
}

#[derive(Deserialize)]
pub struct FoldersHooks {
    pub hooks: Vec<ListedHook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedHook {
    pub key: String,
    pub current_hash: String,
    #[serde(default)]
    pub command: String,
}
