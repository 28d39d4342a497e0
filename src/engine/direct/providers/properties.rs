//! What must hold of the decoders on any body, for the property tests and the fuzzer.

use bytes::Bytes;

use super::anthropic::MESSAGES;
use super::ollama::OLLAMA;
use super::openai::CHAT_COMPLETIONS;
use super::response::Response;
use super::responses::RESPONSES;
use super::wire::Wire;
use super::{Providers, Reply, Request};
use crate::Error;
use crate::engine::direct::entry::{Entry, Part};
use crate::engine::direct::history::History;
use crate::engine::kit::Voice;
use crate::event::StopReason;

pub(crate) const CHECK_MESSAGES: fn(&[u8]) = |body| check(&MESSAGES, body);
pub(crate) const CHECK_CHAT_COMPLETIONS: fn(&[u8]) = |body| check(&CHAT_COMPLETIONS, body);
pub(crate) const CHECK_RESPONSES: fn(&[u8]) = |body| check(&RESPONSES, body);
pub(crate) const CHECK_OLLAMA: fn(&[u8]) = |body| check(&OLLAMA, body);

fn check(wire: &Wire, body: &[u8]) {
    let whole = decode_in_chunks(wire, body, usize::MAX);
    assert_eq!(decode_in_chunks(wire, body, 1 + body.len() % 23), whole, "the result depends on where reads end");
    let Ok((reply, shown, _)) = whole else { return };

    // Blocks may interleave, so the order of the characters can differ.
    let sorted = |mut chars: Vec<char>| {
        chars.sort_unstable();
        chars
    };
    let kept = reply.parts.iter().filter_map(|part| if let Part::Text { text } = part { Some(text) } else { None });
    assert_eq!(sorted(kept.flat_map(|text| text.chars()).collect()), sorted(shown.chars().collect()));
    let has_call = reply.parts.iter().any(|part| matches!(part, Part::Call(_)));
    assert!(reply.stop == StopReason::EndTurn || !has_call, "a reply that was cut short keeps a call");

    let catalog = Providers::new(&Default::default(), Default::default());
    let target = catalog.select(Some("ollama/m")).expect("a provider that needs no key");
    let mut history = History::start(None, vec![Entry::user("Go")], Default::default());
    history.add_reply(target.origin(), reply.parts);
    let messages = history.to_send("", &target.origin());
    let request = Request { system: "s", messages: &messages, tools: &[], schema: None };
    let sent = (wire.encode)(&target, &request).expect("a reply can be sent back");
    serde_json::from_slice::<serde::de::IgnoredAny>(&sent).expect("a request is JSON");
}

/// Decodes a body that arrives `size` bytes at a time, and gives the reply with its text and reasoning as streamed.
pub(super) fn decode_in_chunks(wire: &Wire, body: &[u8], size: usize) -> Result<(Reply, String, String), Error> {
    let chunks: Vec<_> = body.chunks(size).map(|chunk| Ok(Bytes::copy_from_slice(chunk))).collect();
    let mut response = Response::new(wire, futures::stream::iter(chunks));
    let (mut text, mut reasoning) = (String::new(), String::new());
    while let Some(payload) = futures::executor::block_on(response.next_payload())? {
        for delta in response.decode(&payload)? {
            if delta.voice == Voice::Text { &mut text } else { &mut reasoning }.push_str(&delta.text);
        }
    }
    Ok((response.into_reply()?, text, reasoning))
}
