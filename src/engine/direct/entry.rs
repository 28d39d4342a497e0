//! The entries of a history, in a form that belongs to no provider, and their repair for one that is to read them.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::blocks::Receipt;
use crate::tool::Image;

const INTERRUPTED: &str = "This call was interrupted. It may have run in part, or not at all.";

pub(super) type Object = Map<String, Value>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Entry {
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
        /// That of the guidance at its head.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        receipt: Option<Receipt>,
    },
    Assistant {
        /// The provider that wrote it, which alone gets its [`Part::Native`] and [`Call::native`] back.
        origin: String,
        parts: Vec<Part>,
    },
    Result(CallResult),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Part {
    Text {
        text: String,
    },
    Call(Call),
    /// What a provider wants back exactly as it came, such as signed thinking.
    Native {
        fields: Object,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be JSON.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub native: Object,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct CallResult {
    pub call_id: String,
    pub text: String,
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Entry {
    pub(super) fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new(), receipt: None }
    }

    /// Drops the provider's own blocks, if it is one that `from` picks.
    pub(super) fn drop_native(&mut self, from: fn(&str) -> bool) {
        if let Self::Assistant { origin, parts } = self {
            parts.retain(|part| !(from(origin) && matches!(part, Part::Native { .. })));
        }
    }
}

impl Call {
    /// The arguments as an object. None at all count as an empty one.
    pub(super) fn input(&self) -> Result<Object, serde_json::Error> {
        match self.arguments.trim() {
            "" | "null" => Ok(Object::new()),
            arguments => crate::process::parse_frame(arguments.as_bytes()),
        }
    }
}

impl Part {
    pub(super) fn call(&self) -> Option<&Call> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }
}

/// Some servers leave ids out, and some start again from `call_0` in each reply.
pub(super) fn give_unique_ids(earlier: &[Entry], parts: &mut [Part]) {
    let mut used: HashSet<String> = earlier.iter().flat_map(call_ids).collect();
    for part in parts {
        if let Part::Call(call) = part
            && (call.id.is_empty() || !used.insert(call.id.clone()))
        {
            call.id = format!("call_{}", uuid::Uuid::new_v4().simple());
        }
    }
}

/// Gives each call one result, drops what `recipient` would reject, and joins neighbouring user messages, since some
/// chat templates demand that the roles alternate.
pub(super) fn make_valid(entries: impl Iterator<Item = Entry>, recipient: &str) -> Vec<Entry> {
    let mut valid = Vec::new();
    let mut unanswered = Vec::new();
    for entry in entries {
        if !matches!(entry, Entry::Result(_)) {
            valid.extend(unanswered.drain(..).map(interrupted));
        }
        match (entry, valid.last_mut()) {
            (Entry::User { text, images, .. }, _) if text.trim().is_empty() && images.is_empty() => {}
            (Entry::User { text, images, .. }, Some(Entry::User { text: earlier, images: earlier_images, .. })) => {
                earlier.extend(["\n\n", &text]);
                earlier_images.extend(images);
            }
            (user @ Entry::User { .. }, _) => valid.push(user),
            (Entry::Assistant { origin, mut parts }, _) => {
                parts.retain_mut(|part| keep_part(part, provider(&origin) == provider(recipient)));
                if parts.iter().any(|part| !matches!(part, Part::Native { .. })) {
                    let reply = Entry::Assistant { origin, parts };
                    unanswered.extend(call_ids(&reply));
                    valid.push(reply);
                }
            }
            (Entry::Result(result), _) => {
                if let Some(index) = unanswered.iter().position(|id| *id == result.call_id) {
                    unanswered.remove(index);
                    valid.push(Entry::Result(result));
                }
            }
        }
    }
    valid.extend(unanswered.into_iter().map(interrupted));
    valid
}

/// An origin without its API, which may be settled only by the request itself.
fn provider(origin: &str) -> &str {
    origin.rsplit_once(':').map_or(origin, |(provider, _)| provider)
}

/// Drops what the provider wrote in another API than that of `recipient`.
pub(super) fn in_one_api<'a>(mut entries: Cow<'a, [Entry]>, recipient: &str) -> Cow<'a, [Entry]> {
    for index in 0..entries.len() {
        if matches!(&entries[index], Entry::Assistant { origin, .. } if origin != recipient)
            && let Entry::Assistant { parts, .. } = &mut entries.to_mut()[index]
        {
            parts.retain_mut(|part| keep_part(part, false));
        }
    }
    entries
}

fn keep_part(part: &mut Part, to_its_origin: bool) -> bool {
    let call = match part {
        Part::Text { text } => return !text.trim().is_empty(),
        Part::Native { .. } => return to_its_origin,
        Part::Call(call) => call,
    };
    call.native.retain(|_, _| to_its_origin);
    if call.name.is_empty() {
        call.name = "unnamed".to_owned();
    }
    // Servers parse earlier arguments to fill in their chat template, and fail on broken ones.
    if serde_json::from_str::<Object>(&call.arguments).is_err() {
        call.arguments = Value::from(call.input().unwrap_or_default()).to_string();
    }
    true
}

fn call_ids(entry: &Entry) -> impl Iterator<Item = String> {
    let parts = if let Entry::Assistant { parts, .. } = entry { parts.as_slice() } else { &[] };
    parts.iter().filter_map(Part::call).map(|call| call.id.clone())
}

fn interrupted(call_id: String) -> Entry {
    Entry::Result(CallResult { call_id, text: INTERRUPTED.to_owned(), is_error: true, images: Vec::new() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(parts: impl Into<Vec<Part>>) -> Entry {
        Entry::Assistant { origin: "a".to_owned(), parts: parts.into() }
    }

    fn call(id: &str, arguments: &str) -> Part {
        Part::Call(Call { id: id.into(), name: "read".into(), arguments: arguments.into(), ..Call::default() })
    }

    fn result(id: &str) -> Entry {
        Entry::Result(CallResult { call_id: id.to_owned(), text: "ok".to_owned(), is_error: false, images: Vec::new() })
    }

    #[test]
    fn a_broken_batch_gets_its_missing_results() {
        let batch = reply([call("1", "{}"), call("2", "{\"pa")]);
        let entries = [Entry::user("go"), batch, result("1"), result("stray"), Entry::user("again")];
        let repaired = reply([call("1", "{}"), call("2", "{}")]);
        let expected = [Entry::user("go"), repaired, result("1"), interrupted("2".to_owned()), Entry::user("again")];
        assert_eq!(make_valid(entries.into_iter(), "a"), expected);
    }

    #[test]
    fn a_reply_that_says_nothing_is_left_out() {
        let silent = reply([Part::Native { fields: Default::default() }, Part::Text { text: "\n".to_owned() }]);
        let entries = [Entry::user("one"), silent, Entry::user("two")];
        assert_eq!(make_valid(entries.into_iter(), "a"), [Entry::user("one\n\ntwo")]);
    }

    #[test]
    fn missing_and_repeated_ids_are_replaced() {
        let mut parts = [call("old", ""), call("", ""), call("new", ""), call("new", "")];
        give_unique_ids(&[reply([call("old", "")])], &mut parts);
        let ids: HashSet<_> = call_ids(&reply(parts)).collect();
        assert_eq!((ids.len(), ids.contains("new"), ids.contains("old"), ids.contains("")), (4, true, false, false));
    }
}
