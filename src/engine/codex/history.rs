//! Which messages would outlive a compaction.
//!
//! Codex keeps the user's messages, newest first, up to a budget, and cuts the middle out of the oldest that it keeps.
//! It does not say what it dropped, but kinet wrote those messages and can do the same sum.

use serde::{Deserialize, Serialize};

use super::wire::Config;
use crate::blocks::{Receipt, Survivors};

const BYTES_PER_TOKEN: usize = 4;
/// What Codex keeps when it writes the summary itself, and when OpenAI's service does.
const LOCAL_BUDGET_TOKENS: usize = 20_000;
const REMOTE_BUDGET_TOKENS: usize = 64_000;
/// Codex compacts at 90% of the model's window, and reports 95% of that window.
const COMPACT_PERCENT: u64 = 90;
const REPORTED_PERCENT: u64 = 95;

/// When Codex compacts, and how much it keeps.
#[derive(Debug, Clone, Copy)]
pub(super) struct Retention {
    pub budget_tokens: usize,
    token_limit: Option<u64>,
}

impl Retention {
    pub fn of(config: &Config, provider: Option<&str>) -> Self {
        let name = config.custom_provider().and_then(|provider| provider.name.as_deref());
        let is_remote = provider == Some("openai") || name == Some("OpenAI");
        let budget_tokens = if is_remote { REMOTE_BUDGET_TOKENS } else { LOCAL_BUDGET_TOKENS };
        Self { budget_tokens, token_limit: config.model_auto_compact_token_limit }
    }

    /// Whether a turn on a conversation of this size begins with a compaction.
    pub fn is_due(self, context_tokens: u64, context_window: Option<u64>) -> bool {
        let by_window = context_window.map(|window| window.saturating_mul(COMPACT_PERCENT) / REPORTED_PERCENT);
        by_window.into_iter().chain(self.token_limit).any(|limit| context_tokens >= limit)
    }
}

/// The user's messages in a thread, oldest first, from the first that guidance heads.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct History(Vec<Message>);

/// A message, or a run of messages that hold no guidance.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Message {
    /// That of the guidance at its head.
    receipt: Option<Receipt>,
    /// As it was sent.
    bytes: usize,
    /// As much as is left of it.
    tokens: usize,
}

impl Message {
    pub fn new(text: &str, receipt: Option<Receipt>) -> Self {
        Self { receipt, bytes: text.len(), tokens: text.len().div_ceil(BYTES_PER_TOKEN) }
    }

    /// Adds room for what is not text.
    pub fn plus_tokens(mut self, tokens: usize) -> Self {
        self.tokens += tokens;
        self
    }
}

impl History {
    pub fn push(&mut self, message: Message) {
        match (self.0.last_mut(), message.receipt) {
            (None, None) => {}
            (Some(last @ Message { receipt: None, .. }), None) => last.tokens += message.tokens,
            _ => self.0.push(message),
        }
    }

    /// Does what a compaction does.
    pub fn compact(&mut self, budget_tokens: usize) -> Survivors {
        let (mut left, mut survivors) = (budget_tokens, Survivors::none());
        for message in self.0.iter_mut().rev() {
            let kept_at_each_end = if message.tokens > left { left * BYTES_PER_TOKEN / 2 } else { message.bytes };
            message.tokens = message.tokens.min(left);
            left -= message.tokens;
            if let Some(receipt) = message.receipt.filter(|_| message.tokens > 0) {
                let cut = kept_at_each_end..message.bytes.saturating_sub(kept_at_each_end);
                survivors = Survivors::since(receipt).without_bytes(cut);
            }
        }
        let gone = self.0.iter().take_while(|message| message.tokens == 0 || message.receipt.is_none()).count();
        self.0.drain(..gone);
        survivors
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of two 40-byte pieces at the head of a first message outlive a compaction that keeps 400 bytes.
    fn survivors(first_prompt_bytes: usize, later_bytes: usize) -> [bool; 2] {
        let mut history = History::default();
        history.push(Message::new(&"x".repeat(80 + first_prompt_bytes), Some(Receipt(1))));
        history.push(Message::new(&"y".repeat(later_bytes), None));
        let survivors = history.compact(100);
        [0..40, 40..80].map(|piece| survivors.include(Receipt(1), &piece))
    }

    #[test]
    fn a_piece_survives_unless_it_is_pushed_out_or_cut() {
        assert_eq!(survivors(20, 300), [true, true]);
        assert_eq!(survivors(9000, 0), [true, true], "a cut keeps the head");
        assert_eq!(survivors(100, 300), [true, false]);
        assert_eq!(survivors(20, 400), [false, false]);
    }
}
