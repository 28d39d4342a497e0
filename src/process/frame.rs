use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::Logged;

/// Appends a frame to `buffer` as one line of JSON.
pub(crate) fn write_frame(frame: &impl Serialize, buffer: &mut Vec<u8>) {
    if let Some(json) = serde_json::to_vec(frame).or_log("write a frame") {
        buffer.extend(json);
        buffer.push(b'\n');
    }
}

/// Parses one JSON frame. Bytes that are not UTF-8 and halves of surrogate pairs become U+FFFD, so the rest is kept.
pub(crate) fn parse_frame<T: DeserializeOwned>(line: &[u8]) -> Result<T, serde_json::Error> {
    serde_json::from_slice(line).or_else(|_| {
        let text = String::from_utf8_lossy(line);
        serde_json::from_str(&without_lone_surrogates(text.trim_start_matches('\u{feff}')))
    })
}

fn without_lone_surrogates(json: &str) -> String {
    let escaped_unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut repaired = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(backslash) = rest.find('\\') {
        let (before, escape) = rest.split_at(backslash);
        repaired.push_str(before);
        let (length, lone) = match escaped_unit(escape) {
            Some(0xd800..=0xdbff) if matches!(escaped_unit(&escape[6..]), Some(0xdc00..=0xdfff)) => (12, false),
            Some(0xd800..=0xdfff) => (6, true),
            _ => (if escape.starts_with("\\\\") { 2 } else { 1 }, false),
        };
        repaired.push_str(if lone { "\u{fffd}" } else { &escape[..length] });
        rest = &escape[length..];
    }
    repaired + rest
}

#[cfg(test)]
mod tests {
    use super::parse_frame;

    #[test]
    fn broken_characters_cost_only_themselves() {
        let cases: [(&[u8], &str); 4] = [
            (br#""a\ud83d b""#, "a\u{fffd} b"),
            (br#""\ude00\ud83d\ude00\ud83d""#, "\u{fffd}😀\u{fffd}"),
            (br#""\\ud83d \ud83d""#, "\\ud83d \u{fffd}"),
            (b"\"a\xffb\"", "a\u{fffd}b"),
        ];
        for (frame, expected) in cases {
            assert_eq!(parse_frame::<String>(frame).unwrap(), expected);
        }
    }
}
