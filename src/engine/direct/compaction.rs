//! Replacing the early part of a history with a summary.

use super::entry::{Entry, Part};
use super::history::History;
use super::providers::{Client, Reply, Request};
use super::step::Steps;
use super::window::entry_bytes;
use crate::base::text::cut_middle;
use crate::event::StopReason;
use crate::{Error, ErrorKind};

const PROMPT: &str = include_str!("../../../engines/direct-summary.md");
const ASK: &str = "Write the notes that will replace this transcript";
const HEADING: &str = "The early part of this conversation was removed to fit the context window. These notes \
                       summarise it. Any messages that follow them are word for word.";
/// How much of a call or a result the summary is made from.
const TOOL_CHARS: usize = 4_000;
const BYTES_PER_WORD: usize = 8;
const MOST_WORDS: usize = 2_000;
/// How often the transcript's pieces are halved when the provider finds one too long.
const MOST_HALVINGS: u32 = 4;

/// Where a history is to be cut.
pub(super) struct Cut {
    /// The first entry that is kept.
    pub index: usize,
    pub freed_bytes: usize,
}

impl Cut {
    /// Keeps recent turns whole or, in one long turn, its recent steps. Gives `None` if nothing can go.
    pub(super) fn choose(history: &History, request_bytes: usize, window_bytes: usize) -> Option<Self> {
        let (entries, turn_start) = (&history.entries, history.turn_start);
        // How much a cut at each index frees.
        let mut freed = vec![0];
        for (index, entry) in entries.iter().enumerate() {
            freed.push(freed[index] + if history.is_pinned(index) { 0 } else { entry_bytes(entry) });
        }
        let all = freed[entries.len()];
        let room = window_bytes.saturating_sub(request_bytes.saturating_sub(all));
        let mut starts = (1..entries.len()).filter(|index| match entries[*index] {
            Entry::User { .. } => *index <= turn_start,
            Entry::Assistant { .. } => *index > turn_start,
            Entry::Result(_) => false,
        });
        let ample = starts.clone().find(|index| all - freed[*index] <= (room / 4).min(all / 2));
        let last_step = starts.next_back().filter(|index| freed[*index] > 0 && all - freed[*index] <= room / 2);
        let index = ample.or(last_step).unwrap_or(entries.len());
        (freed[index] > 0).then(|| Self { index, freed_bytes: freed[index] })
    }
}

/// Summarises `entries`, a piece at a time if they do not fit in one request.
pub(super) async fn summarise(
    entries: &[Entry],
    window_bytes: usize,
    client: &Client,
    steps: &Steps<'_>,
) -> Result<String, Error> {
    let transcript: String = entries.iter().flat_map(transcribe).collect();
    let (mut rest, mut notes, mut halvings) = (transcript.as_str(), String::new(), 0);
    while !rest.is_empty() {
        let room = window_bytes >> halvings;
        let (piece, later) = split(rest, room / 2);
        let words = (room / 16 / BYTES_PER_WORD).clamp(50, MOST_WORDS);
        let ask = format!("<notes>\n{notes}\n</notes>\n\n<transcript>\n{piece}</transcript>\n\n{ASK}");
        let messages = [Entry::user(format!("{ask}, in at most {words} words."))];
        let request = Request { system: PROMPT, messages: &messages, tools: &[], schema: None };
        match steps.aside().take(client, &request).await {
            Err(error) if error.kind == ErrorKind::InputTooLarge && halvings < MOST_HALVINGS => halvings += 1,
            reply => (notes, rest) = (shorten(&notes_in(reply?)?, words * BYTES_PER_WORD * 2), later),
        }
    }
    Ok(format!("{HEADING}\n\n{notes}"))
}

fn notes_in(reply: Reply) -> Result<String, Error> {
    let text = |part| if let Part::Text { text } = part { Some(text) } else { None };
    let notes: String = reply.parts.into_iter().filter_map(text).collect();
    if reply.stop != StopReason::EndTurn || notes.trim().is_empty() {
        let message = "the model gave no whole summary of the conversation. Try again, or use another model.";
        return Err(Error::new(ErrorKind::Other, message));
    }
    Ok(notes)
}

fn transcribe(entry: &Entry) -> Vec<String> {
    let said = |part: &Part| match part {
        Part::Text { text } => Some(format!("[agent]\n{text}\n\n")),
        Part::Call(call) => Some(format!("[agent calls {}]\n{}\n\n", call.name, shorten(&call.arguments, TOOL_CHARS))),
        Part::Native { .. } => None,
    };
    match entry {
        Entry::User { text, .. } => vec![format!("[user]\n{text}\n\n")],
        Entry::Assistant { parts, .. } => parts.iter().filter_map(said).collect(),
        Entry::Result(result) => {
            let label = if result.is_error { "tool error" } else { "tool output" };
            vec![format!("[{label}]\n{}\n\n", shorten(&result.text, TOOL_CHARS))]
        }
    }
}

fn shorten(text: &str, chars: usize) -> String {
    cut_middle(text, chars).unwrap_or_else(|| text.to_owned())
}

/// Splits after about `bytes`, and after one character at least.
fn split(text: &str, bytes: usize) -> (&str, &str) {
    text.split_at((bytes.max(1)..text.len()).find(|end| text.is_char_boundary(*end)).unwrap_or(text.len()))
}
