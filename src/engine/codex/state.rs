//! What it takes to resume a conversation.

use serde::{Deserialize, Serialize};

use super::history::{History, Message};
use super::translate::Reading;
use crate::blocks::Ledger;
use crate::engine::kit::SavedState;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// Set once the thread has taken a prompt, since Codex stores none before that.
    pub thread: Option<String>,
    pub ledger: Ledger,
    history: History,
    pub usage: Option<Reading>,
    /// The fingerprint of the host tools that the thread was started with.
    pub tools: Option<String>,
}

/// What changes once the thread holds a message.
#[derive(Debug)]
pub(super) struct Receipt {
    pub message: Message,
    /// The new ledger, if the message brings the guidance up to date.
    pub ledger: Option<Ledger>,
}

impl Receipt {
    /// For a message that holds no guidance.
    pub fn plain(text: &str) -> Self {
        Self { message: Message::new(text, []), ledger: None }
    }
}

impl SavedState for State {
    const ENGINE: &str = "Codex";
    const VERSION: u64 = 1;
}

impl State {
    pub fn commit(&mut self, receipt: Receipt) {
        self.history.push(receipt.message);
        if let Some(ledger) = receipt.ledger {
            self.ledger = ledger;
        }
        self.forget_what_is_gone();
    }

    /// Forgets the pieces that a compaction takes, so that they are sent again.
    pub fn compact(&mut self, budget_tokens: usize) {
        self.history.compact(budget_tokens);
        self.forget_what_is_gone();
    }

    fn forget_what_is_gone(&mut self) {
        self.ledger.forget(|source| !self.history.holds(source));
    }
}
