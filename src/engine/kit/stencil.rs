//! Reading the frames that make up nearly all of a stream: those that repeat the one before with another text.
//!
//! An engine parses the first such frame in full. What it found there holds for every frame with the same bytes around
//! its text, so those need no second parser.

use memchr::memmem;

/// The fields that differ in each frame and tell kinet nothing.
const STAMPS: [&str; 6] = ["created_at", "emittedAtMs", "obfuscation", "sequence_number", "uuid", "written_at"];

/// A frame with holes, each after the bytes that lead up to it.
pub(crate) struct Stencil(Vec<(Box<[u8]>, Hole)>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hole {
    Text,
    Stamp,
    End,
}

impl Stencil {
    /// Cuts `text` and the stamps out of a frame of JSON. Gives `None` unless the text stands there exactly once.
    pub(crate) fn cut(frame: &[u8], text: &str) -> Option<Self> {
        let quoted = serde_json::to_vec(text).ok()?;
        let start = memmem::find(frame, &quoted).filter(|start| memmem::rfind(frame, &quoted) == Some(*start))?;
        // With an escape, another field could spell the same text.
        if [&frame[..start], &frame[start + quoted.len()..]].iter().any(|rest| rest.contains(&b'\\')) {
            return None;
        }
        let mut holes = vec![(start, quoted.len(), Hole::Text), (frame.len(), 0, Hole::End)];
        holes.extend(STAMPS.iter().filter_map(|name| {
            let key = format!("\"{name}\":");
            let value = memmem::find(frame, key.as_bytes())? + key.len();
            let start = value + usize::from(frame.get(value) == Some(&b'"'));
            Some((start, stamp_length(&frame[start..]), Hole::Stamp))
        }));
        holes.sort_unstable();
        let mut done = 0;
        let part = |(start, length, hole)| {
            Some((frame.get(std::mem::replace(&mut done, start + length)..start)?.into(), hole))
        };
        holes.into_iter().map(part).collect::<Option<_>>().map(Self)
    }

    /// The text of a frame that fits.
    pub(crate) fn read(&self, mut frame: &[u8]) -> Option<String> {
        let mut text = None;
        for (bytes, hole) in &self.0 {
            frame = frame.strip_prefix(&**bytes)?;
            let length = match hole {
                Hole::Text => {
                    let mut strings = serde_json::Deserializer::from_slice(frame).into_iter();
                    text = Some(strings.next()?.ok()?);
                    strings.byte_offset()
                }
                Hole::Stamp => stamp_length(frame),
                Hole::End => 0,
            };
            frame = frame.get(length..)?;
        }
        text.filter(|_| frame.is_empty())
    }
}

fn stamp_length(bytes: &[u8]) -> usize {
    let ends = |byte: &u8| matches!(byte, b'"' | b',' | b'\\' | b'[' | b']' | b'{' | b'}');
    bytes.iter().position(ends).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: &str = r#"{"sequence_number":9,"index":0,"delta":{"text":"One"},"parent":null,"uuid":"85-7b"}"#;

    #[test]
    fn a_frame_fits_if_only_its_text_and_its_stamps_differ() {
        let stencil = Stencil::cut(FRAME.as_bytes(), "One").unwrap();
        let cases = [
            ("One", r#"\"},\"parent\":null \u00e9\n"#, Some("\"},\"parent\":null é\n")),
            (":9", ":10", Some("One")),
            ("85-7b", "0", Some("One")),
            ("One", r"\ud83d", None),
            (r#""One""#, "null", None),
            (":0", ":1", None),
            ("null", r#""tool""#, None),
            ("7b\"", r#"7b","parent":"tool""#, None),
            ("7b\"}", "7b\"}}", None),
        ];
        for (from, to, text) in cases {
            assert_eq!(stencil.read(FRAME.replacen(from, to, 1).as_bytes()).as_deref(), text, "{to}");
        }
    }

    #[test]
    fn none_is_cut_where_the_place_of_the_text_is_in_doubt() {
        let cases = [
            (r#"{"type":"text","delta":"text"}"#, "text"),
            (r#"{"text":"\u00e9","b":"é"}"#, "é"),
            (r#"{"uuid":"a"}"#, "a"),
        ];
        for (frame, text) in cases {
            assert!(Stencil::cut(frame.as_bytes(), text).is_none(), "{frame}");
        }
    }

    #[test]
    fn the_real_clis_deltas_fit_the_one_before() {
        for (engine, kind) in
            [("claude", "text_delta"), ("codex", "agentMessage/delta"), ("acp", "agent_message_chunk")]
        {
            let recordings = crate::properties::tests::recordings(&format!("transcripts/{engine}"), "").concat();
            let deltas: Vec<_> = recordings.lines().filter(|line| line.contains(kind)).collect();
            let text_of = |line: &str| {
                let frame: serde_json::Value = serde_json::from_str(line).ok()?;
                let places = ["/event/delta/text", "/params/delta", "/params/update/content/text"];
                places.iter().find_map(|place| Some(frame.pointer(place)?.as_str()?.to_owned()))
            };
            let mut fitted = 0;
            for pair in deltas.windows(2) {
                let stencil = text_of(pair[0]).and_then(|text| Stencil::cut(pair[0].as_bytes(), &text));
                if let Some(text) = stencil.and_then(|stencil| stencil.read(pair[1].as_bytes())) {
                    assert_eq!(Some(text), text_of(pair[1]));
                    fitted += 1;
                }
            }
            assert!(fitted > 0, "{engine}");
        }
    }
}
