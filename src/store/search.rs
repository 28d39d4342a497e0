//! Finding a session by what was said in it.

use super::info::SessionInfo;
use super::log::LogReader;
use crate::Error;
use crate::event::AgentEvent;

const CHARS_BEFORE: usize = 16;
const EXCERPT_CHARS: usize = 120;

/// If the session has each word of `query`, the first passage with one. It is empty if the title and the folder have all.
pub(crate) fn passage(log: &LogReader, session: &SessionInfo, query: &str) -> Result<Option<String>, Error> {
    let (query, label) = (folded(query), folded(&format!("{} {}", session.title, session.cwd.display())));
    let mut missing: Vec<_> = query.split_whitespace().filter(|word| !label.contains(word)).collect();
    let (mut events, mut first) = (log.of_types(&["turn_started", "steered", "text_completed"]), None);
    while !missing.is_empty() {
        let text = match events.next().transpose()?.map(|event| event.body) {
            Some(AgentEvent::TurnStarted(turn)) => turn.prompt,
            Some(AgentEvent::Steered(message)) => message.text,
            Some(AgentEvent::TextCompleted(answer)) => answer.text,
            Some(_) => continue,
            None => return Ok(None),
        };
        let lower = folded(&text);
        missing.retain(|word| {
            let Some((before, _)) = lower.split_once(word) else { return true };
            first.get_or_insert_with(|| excerpt(&text, before.chars().count()));
            false
        });
    }
    Ok(Some(first.unwrap_or_default()))
}

/// Lower case with one character for each of `text`, so that a place in one is a place in the other.
fn folded(text: &str) -> String {
    text.chars().map(|letter| letter.to_lowercase().next().unwrap_or(letter)).collect()
}

fn excerpt(text: &str, place: usize) -> String {
    let start = place.saturating_sub(CHARS_BEFORE);
    let part: String = text.chars().skip(start).take(EXCERPT_CHARS).collect();
    format!("{}{}", if start > 0 { "…" } else { "" }, Vec::from_iter(part.split_whitespace()).join(" "))
}
