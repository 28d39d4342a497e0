//! A name that the index lists.

use serde::{Deserialize, Serialize};

use crate::base::text;

const MAX_NAME_CHARS: usize = 120;

/// A definition or a heading, as the index shows it: `KIND NAME:LINE`. One string keeps the cache quick to load.
#[derive(Serialize, Deserialize)]
pub(super) struct Symbol(pub String);

impl Symbol {
    pub(super) fn new(kind: &str, name: &str, line: usize) -> Self {
        Self(format!("{kind} {}:{line}", one_line(name, MAX_NAME_CHARS)))
    }

    /// Its kind, name and line.
    pub(super) fn parts(&self) -> Option<(&str, &str, &str)> {
        let (kind, rest) = self.0.split_once(' ')?;
        rest.rsplit_once(':').map(|(name, line)| (kind, name, line))
    }
}

/// `text` on one line of at most `chars` characters, with no control character.
pub(super) fn one_line(text: &str, chars: usize) -> String {
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    text::summary(&words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "), chars)
}
