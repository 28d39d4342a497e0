//! What to say when one of the user's own `UserPromptSubmit` hooks refuses a message.

use crate::event::Notice;
use crate::{Error, ErrorKind};

pub(super) fn refused_prompt(reason: &str) -> Error {
    Error::new(ErrorKind::PromptRefused, format!("{}. Reword it, or change the hook.", describe("the prompt", reason)))
}

/// A message in mid-turn is lost, and the turn goes on.
pub(super) fn refused_steer(reason: &str) -> Notice {
    Notice::warning("steer_refused", describe("a message in mid-turn", reason))
}

fn describe(refused: &str, reason: &str) -> String {
    let reason = Some(reason.trim().trim_end_matches('.')).filter(|reason| !reason.is_empty());
    format!("a UserPromptSubmit hook refused {refused}: {}", reason.unwrap_or("it gave no reason"))
}
