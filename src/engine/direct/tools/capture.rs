//! What is kept of a command's output.

use std::io;

use super::scratch::{self, MAX_RESULT_CHARS, Scratch, Spill};
use crate::base::text;

/// Past this, a command's output is no longer shown as it comes.
const MAX_LIVE_CHARS: usize = 1 << 20;
const KEPT_AT_EACH_END: usize = MAX_RESULT_CHARS / 2;

/// The start and the end of a command's output, in bounded memory. All of a long one goes to a file.
#[derive(Default)]
pub(super) struct Capture {
    spill: Option<io::Result<Spill>>,
    head: String,
    tail: String,
    chars: usize,
}

impl Capture {
    /// Keeps a piece of output, and returns as much of it as is to be shown.
    pub(super) async fn keep(&mut self, piece: String, scratch: &Scratch) -> String {
        let chars = self.chars + piece.chars().count();
        match &mut self.spill {
            None if chars > 2 * KEPT_AT_EACH_END => {
                self.spill = Some(scratch.spill(&format!("{}{}{piece}", self.head, self.tail)).await);
            }
            Some(Ok(spill)) => spill.append(&piece).await,
            _ => {}
        }
        let (start, rest) = piece.split_at(text::head(&piece, KEPT_AT_EACH_END.saturating_sub(self.chars)).len());
        self.head.push_str(start);
        self.tail.push_str(rest);
        if self.tail.len() > 16 * KEPT_AT_EACH_END {
            self.tail = text::tail(&self.tail, KEPT_AT_EACH_END).to_owned();
        }
        let is_live = self.chars < MAX_LIVE_CHARS;
        self.chars = chars;
        if is_live { piece } else { String::new() }
    }

    pub(super) fn is_cut(&self) -> bool {
        self.chars > 2 * KEPT_AT_EACH_END
    }

    /// The text, and where the rest of it is.
    pub(super) fn into_text(self) -> (String, Option<String>) {
        let (head, tail) = (self.head, text::tail(&self.tail, KEPT_AT_EACH_END));
        let text = match self.chars.saturating_sub(2 * KEPT_AT_EACH_END) {
            0 => head + tail,
            cut => format!("{head}\n[… {cut} characters cut …]\n{tail}"),
        };
        (text, self.spill.as_ref().map(scratch::directions))
    }
}
