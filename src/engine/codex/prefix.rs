//! Putting guidance ahead of a message.

use super::history::Message;
use crate::blocks::{Blocks, Receipt, paragraphs};

/// The most characters that Codex takes as a turn's input.
const MAX_INPUT_CHARS: usize = 1 << 20;

/// A message with its prefix, ready to send.
#[derive(Debug)]
pub(super) struct Outgoing {
    /// The prefix, if it has to go straight into the history.
    pub ahead: Option<(String, Message)>,
    pub text: String,
    pub parcel: Parcel,
}

/// What changes once the thread holds a message.
#[derive(Debug)]
pub(super) struct Parcel {
    pub message: Message,
    /// That of the guidance which has then arrived.
    pub receipt: Option<Receipt>,
}

impl Parcel {
    /// For a message that brings no guidance.
    pub fn plain(text: &str) -> Self {
        Self { message: Message::new(text, None), receipt: None }
    }
}

impl Outgoing {
    /// Puts the head of `blocks` and then `more` ahead of `message`: in the same text where that is safe, or else as a
    /// message of their own.
    pub fn new(blocks: &Blocks, more: &str, message: &str) -> Self {
        let (head, receipt) = (blocks.head(), Some(blocks.receipt()));
        let holds = receipt.filter(|_| !head.is_empty());
        let prefix = paragraphs([&head, more]);
        let joined = paragraphs([&prefix, message]);
        if prefix.is_empty() || !(could_mention(&prefix) || joined.chars().count() > MAX_INPUT_CHARS) {
            return Self {
                ahead: None,
                parcel: Parcel { message: Message::new(&joined, holds), receipt },
                text: joined,
            };
        }
        let (ahead, parcel) = (Message::new(&prefix, holds), Parcel { receipt, ..Parcel::plain(message) });
        Self { ahead: Some((prefix, ahead)), text: message.to_owned(), parcel }
    }
}

/// In a turn's input, `$name` loads a skill wherever it stands, and a link can call up a plugin or an app.
fn could_mention(text: &str) -> bool {
    let starts_name = |rest: &str| rest.starts_with(|next: char| next.is_alphanumeric() || "_-:".contains(next));
    text.split('$').skip(1).any(starts_name) || text.contains("[@")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::blocks::{Block, Piece, Place};

    fn outgoing(rules: &str) -> (Option<String>, String) {
        let piece = Piece { place: Some(Place::Head), ..Piece::new(Block::Rules, "rules", "Rules", rules) };
        let outgoing = Outgoing::new(&Blocks::from_iter([piece]), "", "Use $deploy");
        (outgoing.ahead.map(|(text, _)| text), outgoing.text)
    }

    #[test]
    fn only_guidance_that_could_trigger_a_skill_leaves_the_prompt() {
        assert_eq!(outgoing("Run `$ make`"), (None, "# Rules\n\nRun `$ make`\n\nUse $deploy".to_owned()));
        assert_eq!(outgoing("Never $deploy"), (Some("# Rules\n\nNever $deploy".to_owned()), "Use $deploy".to_owned()));
    }
}
