//! Answers as OpenAI chat completions.

use serde_json::{Value, json};

use super::answer::{Answer, Block, Content, Encoding, Ending};
use super::calls::ToolCall;

pub(super) struct ChatCompletions;

impl Encoding for ChatCompletions {
    fn opening(&self, answer: &Answer) -> String {
        chunk(answer, &json!({ "role": "assistant", "content": "" }), None)
    }

    fn block(&self, answer: &Answer, index: usize, block: &Block) -> Vec<String> {
        let texts = block.deltas().into_iter();
        let deltas: Vec<_> = match &block.content {
            Content::Text(_) => texts.map(|text| json!({ "content": text })).collect(),
            Content::Reasoning(_) => texts.map(|text| json!({ "reasoning_content": text })).collect(),
            Content::Call(call) => {
                let call_index = answer.blocks.iter().take(index).filter(|block| block.is_call()).count();
                let rest = texts.map(|text| json!({ "function": { "arguments": text } }));
                let delta = |mut part: Value| {
                    part["index"] = call_index.into();
                    json!({ "tool_calls": [part] })
                };
                [tool_call(block, call, "")].into_iter().chain(rest).map(delta).collect()
            }
        };
        deltas.iter().map(|delta| chunk(answer, delta, None)).collect()
    }

    fn ending(&self, answer: &Answer) -> Vec<String> {
        if let Ending::Failure(failure) = &answer.ending {
            return vec![event(&self.error(failure))];
        }
        let mut frames = vec![chunk(answer, &json!({}), Some(finish_reason(answer)))];
        if answer.wants_usage_chunk {
            frames.push(event(&completion(answer, "chat.completion.chunk", &[], Some(usage(answer)))));
        }
        frames.push("data: [DONE]\n\n".to_owned());
        frames
    }

    fn whole(&self, answer: &Answer) -> Value {
        let (mut text, mut reasoning, mut calls) = (String::new(), String::new(), Vec::new());
        for block in &answer.blocks {
            match &block.content {
                Content::Text(part) => text.push_str(part),
                Content::Reasoning(part) => reasoning.push_str(part),
                Content::Call(call) => calls.push(tool_call(block, call, &call.input_text())),
            }
        }
        let message = json!({
            "role": "assistant", "content": text,
            "reasoning_content": (!reasoning.is_empty()).then_some(reasoning),
            "tool_calls": (!calls.is_empty()).then_some(calls),
        });
        let choice = json!({ "index": 0, "message": message, "finish_reason": finish_reason(answer) });
        completion(answer, "chat.completion", &[choice], Some(usage(answer)))
    }
}

fn tool_call(block: &Block, call: &ToolCall, arguments: &str) -> Value {
    json!({ "id": block.id, "type": "function", "function": { "name": call.name, "arguments": arguments } })
}

fn chunk(answer: &Answer, delta: &Value, finish_reason: Option<&str>) -> String {
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish_reason });
    event(&completion(answer, "chat.completion.chunk", &[choice], None))
}

fn completion(answer: &Answer, object: &str, choices: &[Value], usage: Option<Value>) -> Value {
    json!({ "id": answer.id, "object": object, "created": 0, "model": answer.model, "choices": choices, "usage": usage })
}

fn event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

fn finish_reason(answer: &Answer) -> &'static str {
    match answer.ending {
        Ending::MaxTokens => "length",
        Ending::Refusal => "content_filter",
        _ if answer.calls_a_tool() => "tool_calls",
        _ => "stop",
    }
}

fn usage(answer: &Answer) -> Value {
    json!({
        "prompt_tokens": answer.all_input_tokens(),
        "prompt_tokens_details": { "cached_tokens": answer.usage.cache_read_tokens },
        "completion_tokens": answer.usage.output_tokens,
        "total_tokens": answer.all_tokens(),
    })
}
