//! The `[acp]` table: what differs between agents that speak the Agent Client Protocol.
//!
//! `docs/engines/acp.md` describes each key. The defaults assume the least of an agent.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Dialect {
    pub login: Option<String>,
    pub asks: bool,
    pub mode: Option<String>,
    pub lends_shell: bool,
    pub allows_host_tools: bool,
    pub on_refusal: OnRefusal,
    pub refusal_signs: Vec<String>,
    pub retry_sign: Option<String>,
    pub tokens: Tokens,
    pub keeps_cancelled_prompts: bool,
    pub servers_need_trust: bool,
    pub runs_untrusted: Vec<String>,
    pub collects_rules: bool,
    pub loads_on_read: Vec<String>,
    pub launch: Vec<Launch>,
}

/// What an agent does when a call is refused. The protocol has no room for the reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OnRefusal {
    #[default]
    GoesOn,
    EndsTurn,
    /// It gives the model an error's text as the call's result.
    ReadsError,
}

/// What the tokens that an agent reports are those of.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tokens {
    #[default]
    Turn,
    EachRequest,
    RunningTotal,
}

/// What is added to a launch, `when` that applies.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Launch {
    pub when: When,
    pub args: Vec<String>,
    /// A table becomes JSON, and is laid over any JSON that the variable holds.
    pub env: BTreeMap<String, serde_json::Value>,
    pub files: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum When {
    #[default]
    Always,
    Confined,
    Offline,
    Trusted,
    Untrusted,
    Ephemeral,
    AddedFolder,
}
