//! Keeping a request within the model's window: how much of it the request takes, and replacing the early part of a
//! history with a summary.

use super::entry::{Entry, Part};
use super::history::History;
use super::providers::{Client, Reply, Request};
use super::step::Steps;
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
const USUAL_BYTES_PER_TOKEN: f64 = 4.0;
/// A count beyond these bounds says more about the server than about the text.
const BYTES_PER_TOKEN_BOUNDS: (f64, f64) = (1.0, 6.0);
/// What surrounds a message, a call or a tool's definition.
const FRAME_BYTES: usize = 48;
/// An image counts by its pixels and not its bytes; this is the text that costs as much as a large one.
const IMAGE_BYTES: usize = 6_400;
/// What stands before the limit in the "too long" errors of Anthropic, OpenAI (two) and llama.cpp.
const BEFORE_LIMIT: [&str; 4] = ["tokens > ", "context length is ", "configured limit of ", "context size ("];
/// A smaller number in an error is not a window.
const SMALLEST_WINDOW: u64 = 256;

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

/// Converts between bytes and tokens at the rate that the provider last reported.
#[derive(Clone, Copy, derive_new::new)]
pub(super) struct Window {
    pub tokens: Option<u64>,
    #[new(value = "USUAL_BYTES_PER_TOKEN")]
    bytes_per_token: f64,
}

impl Window {
    pub(super) fn bytes(self) -> Option<usize> {
        self.tokens.map(|tokens| (tokens as f64 * self.bytes_per_token) as usize)
    }

    pub(super) fn tokens_in(self, bytes: usize) -> u64 {
        (bytes as f64 / self.bytes_per_token).ceil() as u64
    }

    /// Notes that the provider counted `tokens` in a request of `bytes`.
    pub(super) fn calibrate(&mut self, bytes: usize, tokens: u64) {
        if tokens > 0 {
            let (least, most) = BYTES_PER_TOKEN_BOUNDS;
            self.bytes_per_token = (bytes as f64 / tokens as f64).clamp(least, most);
        }
    }

    /// Learns from the error for a request of `bytes` that was too long.
    pub(super) fn learn(&mut self, message: &str, bytes: usize) {
        if let Some(limit) = stated_limit(message) {
            self.tokens = Some(limit);
            if self.tokens_in(bytes) < limit {
                self.calibrate(bytes, limit);
            }
        }
    }
}

fn stated_limit(message: &str) -> Option<u64> {
    let after = BEFORE_LIMIT.iter().find_map(|words| Some(message.split_once(words)?.1))?;
    let digits: String = after.chars().filter(|c| *c != ',').take_while(char::is_ascii_digit).collect();
    digits.parse().ok().filter(|limit| *limit >= SMALLEST_WINDOW)
}

pub(super) fn request_bytes(request: &Request<'_>) -> usize {
    let tools = request.tools.iter().map(|tool| tool.description.len() + tool.input_schema.to_string().len());
    let tools: usize = tools.map(|bytes| bytes + FRAME_BYTES).sum();
    request.system.len() + tools + request.messages.iter().map(entry_bytes).sum::<usize>()
}

fn entry_bytes(entry: &Entry) -> usize {
    let content = match entry {
        Entry::User { text, images, .. } => text.len() + images.len() * IMAGE_BYTES,
        Entry::Assistant { parts, .. } => parts.iter().map(part_bytes).sum(),
        Entry::Result(result) => result.text.len() + result.call_id.len() + result.images.len() * IMAGE_BYTES,
    };
    FRAME_BYTES + content
}

fn part_bytes(part: &Part) -> usize {
    match part {
        Part::Text { text } => text.len(),
        Part::Call(call) => FRAME_BYTES + call.id.len() + call.arguments.len(),
        Part::Native { fields } => fields.values().map(|value| value.to_string().len()).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_read_from_each_servers_words() {
        let cases = [
            ("HTTP 400: prompt is too long: 250000 tokens > 200000 maximum", Some(200_000)),
            ("This model's maximum context length is 128,000 tokens. However, you sent 130000", Some(128_000)),
            ("request (5000 tokens) exceeds the available context size (2048 tokens)", Some(2048)),
            ("HTTP 413: request_too_large", None),
            ("9 tokens > 0 maximum", None),
        ];
        for (message, limit) in cases {
            assert_eq!(stated_limit(message), limit, "{message}");
        }
    }
}
