//! What it takes to resume a conversation.

use serde::{Deserialize, Serialize};

use super::plan::Tasks;
use crate::blocks::{Receipt, Survivors};
use crate::engine::kit::SavedState;

/// A compaction keeps fewer prompts than this word for word.
const MAX_PROMPTS: usize = 8;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// The CLI's id, once the conversation has taken a prompt.
    pub session: Option<String>,
    /// The ids of the latest messages that guidance came with, oldest first.
    #[serde(default)]
    prompts: Vec<(String, Receipt)>,
    /// The id of its last message, if its last turn ran to the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_message: Option<String>,
    #[serde(default)]
    pub tasks: Tasks,
}

impl SavedState for State {
    const ENGINE: &str = "Claude Code";
    const VERSION: u64 = 1;
}

impl State {
    pub fn add_prompt(&mut self, id: String, receipt: Receipt) {
        self.prompts.push((id, receipt));
        self.prompts.drain(..self.prompts.len().saturating_sub(MAX_PROMPTS));
    }

    /// What is left after a compaction that preserved the messages with these ids.
    pub fn survivors(&self, preserved: &[String]) -> Survivors {
        let oldest = self.prompts.iter().find(|(id, _)| preserved.contains(id));
        oldest.map_or_else(Survivors::none, |(_, receipt)| Survivors::since(*receipt))
    }
}
