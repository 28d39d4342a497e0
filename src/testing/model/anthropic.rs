//! Answers as Anthropic Messages.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::answer::{Answer, Block, Content, Encoding, Ending, Failure, named_event};

pub(super) struct Messages;

impl Encoding for Messages {
    fn opening(&self, answer: &Answer) -> String {
        // The real API reports one output token at the start, and the true count at the end.
        named_event("message_start", json!({ "message": message(answer, &[], None, 1) }))
    }

    fn block(&self, _: &Answer, index: usize, block: &Block) -> Vec<String> {
        let (empty, delta_type, field) = match &block.content {
            Content::Text(_) => (json!({ "type": "text", "text": "" }), "text_delta", "text"),
            Content::Reasoning(_) => {
                (json!({ "type": "thinking", "thinking": "", "signature": "" }), "thinking_delta", "thinking")
            }
            Content::Call(call) => {
                let empty = json!({ "type": "tool_use", "id": block.id, "name": call.name, "input": {} });
                (empty, "input_json_delta", "partial_json")
            }
        };
        let delta = |delta| named_event("content_block_delta", json!({ "index": index, "delta": delta }));
        let mut frames = vec![named_event("content_block_start", json!({ "index": index, "content_block": empty }))];
        frames.extend(block.deltas().iter().map(|text| delta(json!({ "type": delta_type, field: text }))));
        if matches!(block.content, Content::Reasoning(_)) {
            frames.push(delta(json!({ "type": "signature_delta", "signature": signature(block) })));
        }
        frames
    }

    fn block_end(&self, _: &Answer, index: usize, _: &Block) -> Option<String> {
        Some(named_event("content_block_stop", json!({ "index": index })))
    }

    fn ending(&self, answer: &Answer) -> Vec<String> {
        if let Ending::Failure(failure) = &answer.ending {
            return vec![named_event("error", self.error(failure))];
        }
        let delta = json!({ "stop_reason": stop_reason(answer), "stop_sequence": null });
        let usage = usage(answer, answer.usage.output_tokens);
        vec![
            named_event("message_delta", json!({ "delta": delta, "usage": usage })),
            named_event("message_stop", json!({})),
        ]
    }

    fn whole(&self, answer: &Answer) -> Value {
        let content: Vec<_> = answer.blocks.iter().map(whole_block).collect();
        message(answer, &content, Some(stop_reason(answer)), answer.usage.output_tokens)
    }

    fn error(&self, failure: &Failure) -> Value {
        let usual = match failure.status {
            401 => "authentication_error",
            402 => "billing_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        // A scenario is played in every API, and this one must not leak OpenAI's codes.
        let kind = failure.code.as_deref().filter(|code| code.ends_with("_error")).unwrap_or(usual);
        json!({ "type": "error", "error": { "type": kind, "message": failure.message } })
    }
}

fn message(answer: &Answer, content: &[Value], stop_reason: Option<&str>, output_tokens: u64) -> Value {
    json!({
        "type": "message", "id": answer.id, "role": "assistant", "model": answer.model, "content": content,
        "stop_reason": stop_reason, "stop_sequence": null, "usage": usage(answer, output_tokens),
    })
}

fn whole_block(block: &Block) -> Value {
    match &block.content {
        Content::Text(text) => json!({ "type": "text", "text": text }),
        Content::Reasoning(text) => json!({ "type": "thinking", "thinking": text, "signature": signature(block) }),
        Content::Call(call) => {
            json!({ "type": "tool_use", "id": block.id, "name": call.name, "input": call.input })
        }
    }
}

fn signature(block: &Block) -> String {
    BASE64_STANDARD.encode(&block.id)
}

fn stop_reason(answer: &Answer) -> &'static str {
    match answer.ending {
        Ending::MaxTokens => "max_tokens",
        Ending::Refusal => "refusal",
        _ if answer.calls_a_tool() => "tool_use",
        _ => "end_turn",
    }
}

fn usage(answer: &Answer, output_tokens: u64) -> Value {
    json!({
        "input_tokens": answer.usage.input_tokens, "cache_read_input_tokens": answer.usage.cache_read_tokens,
        "cache_creation_input_tokens": 0, "output_tokens": output_tokens,
    })
}
