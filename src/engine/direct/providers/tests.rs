//! The decoders against the streams that real servers send, well formed or not.

use proptest::collection::vec;
use proptest::prelude::*;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::anthropic::MESSAGES;
use super::openai::CHAT_COMPLETIONS;
use super::properties::decode_in_chunks;
use super::wire::Wire;
use super::*;
use crate::engine::direct::entry::{Call, Entry, Part};
use crate::event::StopReason;
use crate::{Error, ErrorKind};

fn decode(wire: &Wire, body: &str) -> Result<(Reply, String, String), Error> {
    let whole = decode_in_chunks(wire, body.as_bytes(), usize::MAX);
    assert_eq!(decode_in_chunks(wire, body.as_bytes(), 1), whole, "the result depends on where reads end");
    whole
}

fn events(frames: impl IntoIterator<Item = Value>) -> String {
    frames.into_iter().map(|frame| format!("data: {frame}\n\n")).collect()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn chat(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> String {
    let finish = json!({"choices": [{"delta": {}, "finish_reason": finish_reason}]});
    events(deltas.into_iter().map(delta).chain([finish])) + "data: [DONE]\n\n"
}

fn message(blocks: &[(Value, &[Value])], stop_reason: &str) -> String {
    let usage =
        json!({"input_tokens": 7, "cache_read_input_tokens": 5, "cache_creation_input_tokens": 3, "output_tokens": 1});
    let mut frames = vec![json!({"type": "message_start", "message": {"content": [], "usage": usage}})];
    for (index, (block, deltas)) in blocks.iter().enumerate() {
        frames.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        frames
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        frames.extend([json!({"type": "ping"}), json!({"type": "content_block_stop", "index": index})]);
    }
    frames.push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 9}}));
    events(frames) + "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n"
}

fn calls(reply: &Reply) -> Vec<(&str, &str, &str)> {
    let calls = reply.parts.iter().filter_map(Part::call);
    calls.map(|Call { id, name, arguments, .. }| (id.as_str(), name.as_str(), arguments.as_str())).collect()
}

fn counts(reply: &Reply) -> [Option<u64>; 4] {
    let usage = reply.usage.as_ref().unwrap();
    [usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens]
}

/// The reply as it goes back to the provider that wrote it.
fn replayed(wire: &Wire, reply: Reply) -> Value {
    next_request(wire, reply)["messages"].as_array_mut().unwrap().pop().unwrap()
}

#[test]
fn thinking_goes_back_as_it_came() {
    let thinking = [
        json!({"type": "thinking_delta", "thinking": "想"}),
        json!({"type": "thinking_delta", "thinking": "想"}),
        json!({"type": "signature_delta", "signature": "c2ln"}),
    ];
    let input = ["{\"path\":", " \"a\"}"].map(|part| json!({"type": "input_json_delta", "partial_json": part}));
    let blocks: [(Value, &[Value]); 4] = [
        (json!({"type": "thinking", "thinking": "", "later_field": 1}), &thinking),
        (json!({"type": "redacted_thinking", "data": "xyz"}), &[]),
        (json!({"type": "text", "text": ""}), &[json!({"type": "text_delta", "text": "好"}), json!({"type": "new"})]),
        (json!({"type": "tool_use", "id": "t1", "name": "read", "input": {}}), &input),
    ];
    let (reply, text, reasoning) = decode(&MESSAGES, &message(&blocks, "tool_use")).unwrap();
    assert_eq!((&*text, &*reasoning, counts(&reply)), ("好", "想想", [7, 5, 3, 9].map(Some)));
    let expected = json!({"role": "assistant", "content": [
        {"type": "thinking", "thinking": "想想", "signature": "c2ln", "later_field": 1},
        {"type": "redacted_thinking", "data": "xyz"},
        {"type": "text", "text": "好"},
        {"type": "tool_use", "id": "t1", "name": "read", "input": {"path": "a"}},
    ]});
    assert_eq!(replayed(&MESSAGES, reply), expected);
}

#[test]
fn reasoning_has_two_names_and_goes_back_under_the_one_it_came_with() {
    for name in ["reasoning", "reasoning_content"] {
        let function = json!({"name": "read", "arguments": "{}"});
        let call = json!({"id": "c", "type": "function", "function": function, "extra_content": {"signature": "s"}});
        let deltas = [json!({name: "a"}), json!({name: "b", "content": null}), json!({"tool_calls": [call]})];
        let (reply, _, reasoning) = decode(&CHAT_COMPLETIONS, &chat(deltas, "tool_calls")).unwrap();
        assert_eq!(reasoning, "ab");
        let expected = json!({"role": "assistant", "content": null, name: "ab", "tool_calls": [call]});
        assert_eq!(replayed(&CHAT_COMPLETIONS, reply), expected);
    }
    let both = chat([json!({"reasoning": "a", "reasoning_content": "a"})], "stop");
    assert_eq!(decode(&CHAT_COMPLETIONS, &both).unwrap().2, "a");
}

#[test]
fn an_error_inside_a_successful_response_fails_with_its_message() {
    let cases = [
        (events([json!({"error": "boom"})]), ErrorKind::Other),
        (events([json!({"error": {"message": "boom", "code": 429}})]), ErrorKind::RateLimited),
        (
            events([json!({"type": "error", "error": {"type": "overloaded_error", "message": "boom"}})]),
            ErrorKind::Overloaded,
        ),
        (json!([{"error": {"code": 403, "message": "boom"}}]).to_string(), ErrorKind::Auth),
        ("<html>\n<h1>boom</h1></html>".to_owned(), ErrorKind::InvalidRequest),
    ];
    for (body, kind) in cases {
        for wire in [&MESSAGES, &CHAT_COMPLETIONS] {
            let error = decode(wire, &body).unwrap_err();
            assert_eq!((error.kind, error.message.ends_with("boom")), (kind, true), "{body}: {error}");
        }
    }
}

#[test]
fn error_bodies_of_every_shape_give_a_kind_and_their_message() {
    let cases = [
        (401, r#"{"error":{"message":"no"}}"#, ErrorKind::Auth, "no"),
        (429, r#"{"error":{"message":"no","code":"insufficient_quota"}}"#, ErrorKind::Quota, "no"),
        (400, r#"[{"error":{"message":"no","code":400}}]"#, ErrorKind::InvalidRequest, "no"),
        (400, r#"{"error":{"message":"prompt is too long"}}"#, ErrorKind::InputTooLarge, "prompt is too long"),
        (404, r#"{"detail":"Not Found"}"#, ErrorKind::InvalidRequest, "Not Found"),
        (502, "<html><body>\n<h1>Bad  Gateway</h1></body>", ErrorKind::Overloaded, "Bad Gateway"),
    ];
    for (status, body, kind, message) in cases {
        let error = failure::of_body(StatusCode::from_u16(status).ok(), body.as_bytes());
        assert_eq!((error.kind, error.message), (kind, format!("HTTP {status}: {message}")));
    }
}

#[test]
fn a_stream_cut_anywhere_before_its_stop_reason_is_retryable_and_never_a_success() {
    let text: [(Value, &[Value]); 1] = [(json!({"type": "text", "text": "hi"}), &[])];
    let streams: [(&Wire, _); 2] =
        [(&MESSAGES, message(&text, "end_turn")), (&CHAT_COMPLETIONS, chat([json!({"content": "hi"})], "stop"))];
    for (wire, body) in streams {
        for end in 0..body.find("_reason").unwrap() {
            let error = decode(wire, &body[..end]).unwrap_err();
            assert_eq!((error.kind, error.retryable), (ErrorKind::Network, true), "{}", &body[..end]);
        }
    }
}

#[test]
fn parallel_calls_are_told_apart_whatever_their_indexes_and_ids() {
    let part = |index: Option<u8>, id: &str, name: Option<&str>, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let (read, first, second) = (Some("read"), r#"{"a":1}"#, r#"{"a":2}"#);
    for index in [Some(0), None] {
        for (one, two) in [("x", "y"), ("", "")] {
            for repeated_name in [None, read] {
                let deltas = [
                    part(index, one, read, "{\"a\""),
                    part(index, "", repeated_name, ":1}"),
                    part(index, two, read, ""),
                    part(index, "", repeated_name, second),
                    part(index, "", repeated_name, ""),
                ];
                let (reply, ..) = decode(&CHAT_COMPLETIONS, &chat(deltas, "stop")).unwrap();
                assert_eq!(calls(&reply), [(one, "read", first), (two, "read", second)], "{index:?} {repeated_name:?}");
            }
        }
    }
    let interleaved = [part(Some(0), "x", read, ""), part(Some(1), "y", read, second), part(Some(0), "", None, first)];
    let (reply, ..) = decode(&CHAT_COMPLETIONS, &chat(interleaved, "tool_calls")).unwrap();
    assert_eq!(calls(&reply), [("x", "read", first), ("y", "read", second)]);
}

#[test]
fn arguments_may_be_an_object_or_empty_but_not_broken() {
    for (arguments, expected) in
        [(json!({"a": 1}), Some(json!({"a": 1}))), (json!(""), Some(json!({}))), (json!("{\"a"), None)]
    {
        let call = json!({"tool_calls": [{"id": "x", "function": {"name": "read", "arguments": arguments}}]});
        let (reply, ..) = decode(&CHAT_COMPLETIONS, &chat([call], "stop")).unwrap();
        let [Part::Call(call)] = &reply.parts[..] else { panic!("{reply:?}") };
        assert_eq!(call.input().ok().map(Value::from), expected);
    }
}

#[test]
fn the_last_usage_holds_and_cached_tokens_are_counted_once() {
    let usage = |output: u64| json!({"prompt_tokens": 12, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": 5}});
    let body = events([
        json!({"choices": [{"delta": {"content": "a"}}], "usage": usage(1)}),
        json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage(2)}),
        json!({"usage": usage(3)}),
        json!({"choices": [], "usage": null}),
    ]);
    assert_eq!(counts(&decode(&CHAT_COMPLETIONS, &body).unwrap().0), [Some(7), Some(5), None, Some(3)]);
}

#[test]
fn framing_does_not_change_the_answer() {
    let plain = chat([json!({"content": "中"}), json!({"content": "文"})], "stop");
    let choice = json!({"message": {"content": "中文"}, "finish_reason": "stop"});
    let whole = json!({"type": "message", "content": [{"type": "text", "text": "中文"}], "stop_reason": "end_turn"});
    let cases: [(&Wire, String); 7] = [
        (&CHAT_COMPLETIONS, plain.replace('\n', "\r\n")),
        (&CHAT_COMPLETIONS, format!("\u{feff}{}", plain.replace("data: ", ": keep-alive\n\ndata:"))),
        (&CHAT_COMPLETIONS, plain.replace("\"choices\":", "\"choices\":\ndata: ")),
        (&CHAT_COMPLETIONS, plain.replace("\n\ndata: [DONE]\n\n", "")),
        (&CHAT_COMPLETIONS, format!("data: ping\n\n{plain}")),
        (&CHAT_COMPLETIONS, format!("{:#}", json!({"choices": [choice]}))),
        (&MESSAGES, format!("{whole:#}")),
    ];
    for (wire, body) in cases {
        let (reply, text, _) = decode(wire, &body).unwrap();
        assert_eq!((reply.parts, &*text), (vec![Part::Text { text: "中文".to_owned() }], "中文"), "{body}");
    }
}

#[test]
fn a_stray_byte_costs_one_character() {
    let body = chat([json!({"content": "a~b"})], "stop")
        .bytes()
        .map(|byte| if byte == b'~' { 0xff } else { byte })
        .collect::<Vec<_>>();
    assert_eq!(decode_in_chunks(&CHAT_COMPLETIONS, &body, 1).unwrap().1, "a\u{fffd}b");
}

#[test]
fn an_endless_line_is_an_error() {
    let error = decode_in_chunks(&MESSAGES, format!("data: {}", "x".repeat(17 << 20)).as_bytes(), 1 << 20).unwrap_err();
    assert!(error.message.contains("16 MiB"), "{error}");
}

#[test]
fn a_cut_or_refused_reply_says_so_and_holds_no_call() {
    let call = || json!({"tool_calls": [{"id": "x", "function": {"name": "shell", "arguments": "{}"}}]});
    let tool_use: [(Value, &[Value]); 1] =
        [(json!({"type": "tool_use", "id": "x", "name": "shell", "input": {}}), &[])];
    let cases: [(&Wire, _, _); 5] = [
        (&CHAT_COMPLETIONS, chat([call()], "length"), StopReason::MaxTokens),
        (&CHAT_COMPLETIONS, chat([call()], "content_filter"), StopReason::Refusal),
        (&CHAT_COMPLETIONS, chat([json!({"refusal": "No."})], "stop"), StopReason::Refusal),
        (&MESSAGES, message(&tool_use, "max_tokens"), StopReason::MaxTokens),
        (&MESSAGES, message(&tool_use, "refusal"), StopReason::Refusal),
    ];
    for (wire, body, stop) in cases {
        let (reply, ..) = decode(wire, &body).unwrap();
        assert_eq!((reply.stop, calls(&reply)), (stop, Vec::new()), "{body}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::properties::tests::seeded() })]

    #[test]
    fn calls_are_put_together_however_they_are_split(values in vec(".{0,20}", 1..5), size in 1..12usize) {
        let ids: Vec<_> = (0..values.len()).map(|index| format!("call_{index}")).collect();
        let inputs: Vec<_> = values.iter().map(|value| json!({"text": value}).to_string()).collect();
        let expected: Vec<_> = ids.iter().zip(&inputs).map(|(id, input)| (&**id, "write", &**input)).collect();
        let split = |input: &String| input.chars().collect::<Vec<_>>().chunks(size).map(String::from_iter).collect();
        let fragments: Vec<Vec<String>> = inputs.iter().map(split).collect();

        let partial = |more: &String| json!({"type": "input_json_delta", "partial_json": more});
        let deltas: Vec<Vec<_>> = fragments.iter().map(|call| call.iter().map(partial).collect()).collect();
        let start = |id: &String| json!({"type": "tool_use", "id": id, "name": "write", "input": {}});
        let blocks: Vec<_> = ids.iter().map(start).zip(deltas.iter().map(Vec::as_slice)).collect();
        let (reply, ..) = decode(&MESSAGES, &message(&blocks, "tool_use")).unwrap();
        prop_assert_eq!(&calls(&reply), &expected);

        // Here the calls take turns, a fragment each.
        let mut turns = Vec::new();
        for (index, (id, call)) in ids.iter().zip(&fragments).enumerate() {
            turns.push((0, json!({"index": index, "id": id, "function": {"name": "write"}})));
            turns.extend((1..).zip(call.iter().map(|more| json!({"index": index, "function": {"arguments": more}}))));
        }
        turns.sort_by_key(|(turn, _)| *turn);
        let body = chat(turns.into_iter().map(|(_, call)| json!({"tool_calls": [call]})), "tool_calls");
        let (reply, ..) = decode(&CHAT_COMPLETIONS, &body).unwrap();
        prop_assert_eq!(&calls(&reply), &expected);
    }
}

/// The body of the request that follows `reply`.
fn next_request(wire: &Wire, reply: Reply) -> Value {
    let target = Providers::new(&Default::default(), Default::default()).select(Some("ollama/m")).unwrap();
    let messages = [Entry::Assistant { origin: target.origin(), parts: reply.parts }];
    let body = (wire.encode)(&target, &Request { system: "s", messages: &messages, tools: &[], schema: None }).unwrap();
    serde_json::from_slice(&body).unwrap()
}

#[test]
fn a_responses_items_go_back_in_order_with_their_reasoning_and_phase() {
    let body = include_str!("../../../../fixtures/streams/responses.sse");
    let (reply, text, reasoning) = decode(&responses::RESPONSES, body).unwrap();
    assert_eq!(
        (&*text, &*reasoning, counts(&reply)),
        ("Reading both.", "Look first.", [Some(7), Some(5), None, Some(9)])
    );
    let summary = [json!({"type": "summary_text", "text": "Look first."})];
    let expected = json!([
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"},
        {"type": "message", "role": "assistant", "content": "Reading both.", "phase": "commentary"},
        {"type": "function_call", "call_id": "call_1", "name": "read", "arguments": r#"{"path":"a"}"#},
        {"type": "function_call", "call_id": "call_2", "name": "read", "arguments": r#"{"path":"b"}"#},
    ]);
    assert_eq!(next_request(&responses::RESPONSES, reply)["input"], expected);
}

#[test]
fn a_response_that_is_not_streamed_is_read_whole() {
    let message = json!({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]});
    let body = json!({"object": "response", "error": null, "output": [message]}).to_string();
    let (reply, text, _) = decode(&responses::RESPONSES, &body).unwrap();
    assert_eq!((&*text, reply.stop), ("No.", StopReason::Refusal));
}

#[test]
fn ollamas_lines_make_a_reply_that_goes_back_whole() {
    let body = include_str!("../../../../fixtures/streams/ollama.jsonl");
    let (reply, text, reasoning) = decode(&ollama::OLLAMA, body).unwrap();
    assert_eq!((&*text, &*reasoning, counts(&reply)), ("Reading it.", "Look first.", [Some(12), None, None, Some(9)]));
    let call = json!({"id": "call_1", "function": {"name": "read", "arguments": {"path": "a"}}});
    let expected =
        json!({"role": "assistant", "content": "Reading it.", "thinking": "Look first.", "tool_calls": [call]});
    assert_eq!(next_request(&ollama::OLLAMA, reply)["messages"][1], expected);
}
