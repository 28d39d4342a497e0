//! An event with its place in a session, and its line of JSON.

use serde::{Deserialize, Serialize};

use super::{AgentEvent, Text};

/// An [`AgentEvent`] with its place in a session. It serializes to one flat JSON object.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub body: AgentEvent,
    /// Its number, from 1 and gapless through the session. Only `raw` events have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// The session's id.
    pub session: String,
    /// The turn, from 1. A notice between turns has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u32>,
    /// Unix time in milliseconds.
    pub time: u64,
    /// For a sub-agent's event, the id of the tool call that started the sub-agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

impl Event {
    /// Appends the event to `buffer` as one line of JSON, the form that `--json` prints and that the log holds.
    pub fn write_line(&self, buffer: &mut Vec<u8>) {
        // Nearly every event is such a delta, and serde's flattening would take several times as long.
        let Self {
            body: AgentEvent::TextDelta(Text { id, text }),
            seq: Some(seq),
            session,
            turn: Some(turn),
            time,
            agent: None,
        } = self
        else {
            return write_json_line(self, buffer);
        };
        let start = buffer.len();
        let is_plain =
            text_field(buffer, r#"{"type":"text_delta","id":"#, id) & text_field(buffer, r#","text":"#, text);
        field(buffer, r#","seq":"#, seq);
        let is_plain = is_plain & text_field(buffer, r#","session":"#, session);
        field(buffer, r#","turn":"#, turn);
        field(buffer, r#","time":"#, time);
        buffer.push(b'}');
        if is_plain { buffer.push(b'\n') } else { end_line(buffer, start) }
    }
}

#[inline(always)]
fn field(buffer: &mut Vec<u8>, name: &str, value: &impl Serialize) {
    buffer.extend_from_slice(name.as_bytes());
    // A string or a number, written to memory, cannot fail.
    let _ = serde_json::to_writer(buffer, value);
}

/// Says whether the text needed no escaping.
#[inline(always)]
fn text_field(buffer: &mut Vec<u8>, name: &str, text: &str) -> bool {
    // With no early exit, the compiler checks many bytes at a time.
    let is_plain = text
        .bytes()
        .fold(true, |plain, byte| plain & (byte >= 0x20) & (byte != b'"') & (byte != b'\\') & (byte != 0xc2));
    if is_plain {
        buffer.extend_from_slice(name.as_bytes());
        buffer.push(b'"');
        buffer.extend_from_slice(text.as_bytes());
        buffer.push(b'"');
    } else {
        field(buffer, name, &text);
    }
    is_plain
}

/// Appends one line of JSON that is safe to show in a terminal: the C1 controls, which JSON allows bare, are escaped.
/// A value that cannot be serialized adds nothing.
pub fn write_json_line(value: &impl Serialize, buffer: &mut Vec<u8>) {
    let start = buffer.len();
    match serde_json::to_writer(&mut *buffer, value) {
        Ok(()) => end_line(buffer, start),
        Err(error) => {
            tracing::warn!("cannot write a line of JSON: {error}");
            buffer.truncate(start);
        }
    }
}

fn end_line(buffer: &mut Vec<u8>, start: usize) {
    if memchr::memchr(0xc2, &buffer[start..]).is_some() {
        let line = buffer.split_off(start);
        for character in String::from_utf8_lossy(&line).chars() {
            match character {
                '\u{80}'..='\u{9f}' => buffer.extend(format!("\\u{:04x}", u32::from(character)).bytes()),
                _ => buffer.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
    }
    buffer.push(b'\n');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deltas_line_is_the_one_that_serde_would_write() {
        for text in ["plain 語", "a\"b", "\\", "\n", "\u{1b}", "\u{9b}", "©"] {
            let body = AgentEvent::TextDelta(Text::new("text-1-1", text));
            let event = Event { body, seq: Some(7), session: "s".into(), turn: Some(2), time: u64::MAX, agent: None };
            let (mut short, mut full) = (Vec::new(), Vec::new());
            event.write_line(&mut short);
            write_json_line(&event, &mut full);
            assert_eq!(String::from_utf8(short), String::from_utf8(full));
        }
    }
}
