//! Keeping known keys out of events, errors and stored files.

use std::error::Error as _;
use std::fmt;

use memchr::memmem::Finder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;

const REDACTED: &str = "[redacted]";

#[derive(Clone, Default)]
pub(crate) struct Redactor {
    /// Longest first, so that a key which holds another goes whole.
    secrets: Vec<(String, Finder<'static>)>,
}

/// Shows none of the secrets.
impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Redactor").finish_non_exhaustive()
    }
}

impl Redactor {
    /// Knows these `values` too.
    pub(crate) fn knowing(mut self, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        // A placeholder such as `ollama`, or the path of a key file, would only mangle ordinary text.
        let is_word = |value: &str| value.len() < 20 && value.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
        for value in values {
            let value = value.as_ref().trim();
            if value.len() >= 8 && !is_word(value) && !value.starts_with('/') {
                self.secrets.push((value.to_owned(), Finder::new(value).into_owned()));
            }
        }
        self.secrets.sort_by(|(one, _), (other, _)| other.len().cmp(&one.len()).then(one.cmp(other)));
        self.secrets.dedup_by(|(one, _), (other, _)| one == other);
        self
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(|(secret, _)| secret.as_str())
    }

    pub(crate) fn finds_secret(&self, text: &str) -> bool {
        self.secrets.iter().any(|(_, finder)| finder.find(text.as_bytes()).is_some())
    }

    pub(crate) fn text(&self, text: &mut String) {
        for (secret, finder) in &self.secrets {
            if finder.find(text.as_bytes()).is_some() {
                *text = text.replace(secret, REDACTED);
            }
        }
    }

    pub(crate) fn error(&self, mut error: Error) -> Error {
        self.text(&mut error.message);
        let sources = std::iter::successors(error.source(), |&cause| cause.source());
        let shows_secret = sources.map(|cause| format!("{cause} {cause:?}")).any(|text| self.finds_secret(&text));
        if shows_secret { error.caused_by(REDACTED) } else { error }
    }

    /// Redacts every string in `item`.
    pub(crate) fn strings<T: Serialize + DeserializeOwned>(&self, item: &mut T) {
        if !self.secrets.is_empty()
            && let Ok(mut value) = serde_json::to_value(&*item)
            && self.value(&mut value)
            && let Ok(redacted) = serde_json::from_value(value)
        {
            *item = redacted;
        }
    }

    /// Redacts every string in `value`, and says whether any changed.
    pub(crate) fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => {
                let found = self.finds_secret(text);
                self.text(text);
                found
            }
            Value::Array(items) => items.iter_mut().map(|item| usize::from(self.value(item))).sum::<usize>() > 0,
            Value::Object(fields) => fields.values_mut().map(|item| usize::from(self.value(item))).sum::<usize>() > 0,
            _ => false,
        }
    }

    /// Redacts one delta of a stream. An ending that may be the start of a key waits in `held` for the next delta.
    pub(crate) fn delta(&self, held: &mut String, delta: &mut String) {
        if !held.is_empty() {
            delta.insert_str(0, &std::mem::take(held));
        }
        self.text(delta);
        let bytes = delta.as_bytes();
        let starts = self.secrets.iter().filter_map(|(secret, _)| {
            let window = bytes.len().saturating_sub(secret.len());
            let mut candidates = memchr::memchr_iter(secret.as_bytes()[0], &bytes[window..]).map(|at| window + at);
            candidates.find(|&at| secret.as_bytes().starts_with(&bytes[at..]))
        });
        if let Some(start) = starts.min() {
            *held = delta.split_off(start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_kept_unless_it_shows_a_key() {
        let redactor = Redactor::default().knowing(["sk-test-12345"]);
        let source = |text: &str| redactor.error(Error::invalid("no").caused_by(text)).source().unwrap().to_string();
        assert_eq!([source("a bad frame"), source("found sk-test-12345")], ["a bad frame", REDACTED]);
    }

    #[test]
    fn a_key_split_over_deltas_never_shows() {
        let redactor = Redactor::default().knowing(["sk-test-12345"]);
        let text = "keys: sk-test-12345, key%3Dsk-test-12345, sk-other";
        for size in 1..text.len() {
            let (mut held, mut shown) = (String::new(), String::new());
            for chunk in text.as_bytes().chunks(size) {
                let mut delta = String::from_utf8(chunk.to_vec()).unwrap();
                redactor.delta(&mut held, &mut delta);
                shown += &delta;
            }
            assert_eq!(shown + &held, "keys: [redacted], key%3D[redacted], sk-other");
        }
    }
}
