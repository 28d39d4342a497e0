//! How much of the model's window a request takes.

use super::entry::{Entry, Part};
use super::providers::Request;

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

/// Converts between bytes and tokens at the rate that the provider last reported.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub tokens: Option<u64>,
    bytes_per_token: f64,
}

impl Window {
    pub(super) fn new(tokens: Option<u64>) -> Self {
        Self { tokens, bytes_per_token: USUAL_BYTES_PER_TOKEN }
    }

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

pub(super) fn entry_bytes(entry: &Entry) -> usize {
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
