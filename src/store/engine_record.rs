//! What a session knows of its conversation with one engine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::guidance::Ledger;

/// By the engine's name.
pub(crate) type Engines = BTreeMap<String, EngineRecord>;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct EngineRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the engine saved to resume its own conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<Value>,
    /// What that conversation holds.
    pub ledger: Ledger,
    /// Whether `state` still names the conversation of the session that this one was forked from.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_parents: bool,
    /// Whether the project's root has moved since that conversation last ran.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_moved: bool,
    /// Whether the conversation has gone on since `state` was saved, with turns that are now undone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_behind: bool,
    /// The last `seq` that it knows of, if a fallback took over its last turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_at: Option<u64>,
}

impl EngineRecord {
    /// Takes up an earlier record of the conversation. The choice of model stays.
    pub(crate) fn go_back_to(&mut self, earlier: Self) {
        let has_gone_on =
            self.state != earlier.state || self.ledger.last_turn.number != earlier.ledger.last_turn.number;
        let (is_behind, has_moved) = (earlier.is_behind || has_gone_on, earlier.has_moved || self.has_moved);
        *self = Self { model: self.model.take(), is_behind, has_moved, ..earlier };
    }
}

/// An engine, with its model if one was chosen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Route {
    pub engine: String,
    pub model: Option<String>,
}

impl std::fmt::Display for Route {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.engine).and(self.model.iter().try_for_each(|model| write!(formatter, ":{model}")))
    }
}

impl Route {
    /// Reads `ENGINE` or `ENGINE:MODEL`.
    pub(crate) fn parse(text: &str) -> Self {
        let (engine, model) = text.split_once(':').unwrap_or((text, ""));
        Self { engine: engine.to_owned(), model: (!model.is_empty()).then(|| model.to_owned()) }
    }
}
