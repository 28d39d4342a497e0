//! What it takes to resume a conversation.

use serde::{Deserialize, Serialize};

use super::history::History;
use super::translate::Reading;
use crate::engine::kit::SavedState;

/// Stands for whichever tools the thread is next resumed with.
pub(super) const ANY_TOOLS: &str = "any";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// Set once the thread has taken a prompt, since Codex stores none before that.
    pub thread: Option<String>,
    /// The id of its last turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_turn: Option<String>,
    pub history: History,
    pub usage: Option<Reading>,
    /// The fingerprint of the host tools that the thread was started with.
    pub tools: Option<String>,
    /// The thread's model, if its last turn had an effort of the caller's choice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_with_effort: Option<String>,
}

impl SavedState for State {
    const ENGINE: &str = "Codex";
    const VERSION: u64 = 2;

    /// kinet's own tools were worded differently then, which is no reason to give up the thread.
    fn upgrade(saved: &mut serde_json::Value, _: u64) {
        saved.get_mut("tools").filter(|tools| !tools.is_null()).into_iter().for_each(|tools| *tools = ANY_TOOLS.into());
    }
}
