//! Answers as OpenAI Responses.

use serde_json::{Value, json};

use super::answer::{Answer, Block, Content, Encoding, Ending, named_event};

pub(super) struct Responses;

impl Encoding for Responses {
    fn opening(&self, answer: &Answer) -> String {
        named_event("response.created", json!({ "response": response(answer, "in_progress") }))
    }

    fn block(&self, answer: &Answer, index: usize, block: &Block) -> Vec<String> {
        let event = |name: &str, mut data: Value| {
            data["output_index"] = index.into();
            data["item_id"] = block.id.as_str().into();
            named_event(name, data)
        };
        let mut frames = vec![event("response.output_item.added", json!({ "item": item(answer, block, None) }))];
        let (delta_name, position) = match &block.content {
            Content::Text(_) => {
                let part = json!({ "content_index": 0, "part": output_text("") });
                frames.push(event("response.content_part.added", part));
                ("response.output_text.delta", json!({ "content_index": 0 }))
            }
            Content::Reasoning(_) => {
                let part = json!({ "summary_index": 0, "part": summary_text("") });
                frames.push(event("response.reasoning_summary_part.added", part));
                ("response.reasoning_summary_text.delta", json!({ "summary_index": 0 }))
            }
            Content::Call(call) if call.is_freeform => ("response.custom_tool_call_input.delta", json!({})),
            Content::Call(_) => ("response.function_call_arguments.delta", json!({})),
        };
        frames.extend(block.deltas().into_iter().map(|text| {
            let mut data = position.clone();
            data["delta"] = text.into();
            event(delta_name, data)
        }));
        frames
    }

    fn block_end(&self, answer: &Answer, index: usize, block: &Block) -> Option<String> {
        let data = json!({ "output_index": index, "item": whole_item(answer, block) });
        Some(named_event("response.output_item.done", data))
    }

    fn ending(&self, answer: &Answer) -> Vec<String> {
        vec![named_event(&format!("response.{}", status(answer)), json!({ "response": self.whole(answer) }))]
    }

    fn whole(&self, answer: &Answer) -> Value {
        let mut response = response(answer, status(answer));
        response["output"] = answer.blocks.iter().map(|block| whole_item(answer, block)).collect();
        response["usage"] = json!({
            "input_tokens": answer.all_input_tokens(),
            "input_tokens_details": { "cached_tokens": answer.usage.cache_read_tokens },
            "output_tokens": answer.usage.output_tokens,
            "output_tokens_details": { "reasoning_tokens": 0 },
            "total_tokens": answer.all_tokens(),
        });
        match &answer.ending {
            Ending::MaxTokens => response["incomplete_details"] = json!({ "reason": "max_output_tokens" }),
            Ending::Refusal => response["incomplete_details"] = json!({ "reason": "content_filter" }),
            Ending::Failure(failure) => response["error"] = self.error(failure)["error"].take(),
            Ending::Complete | Ending::Disconnect => {}
        }
        response
    }
}

fn response(answer: &Answer, status: &str) -> Value {
    json!({ "id": answer.id, "object": "response", "model": answer.model, "status": status, "output": [] })
}

fn status(answer: &Answer) -> &'static str {
    match answer.ending {
        Ending::MaxTokens | Ending::Refusal => "incomplete",
        Ending::Failure(_) => "failed",
        Ending::Complete | Ending::Disconnect => "completed",
    }
}

fn whole_item(answer: &Answer, block: &Block) -> Value {
    item(answer, block, Some(&block.deltas().concat()))
}

/// The item for a block, which has no `text` while it is being streamed.
fn item(answer: &Answer, block: &Block, text: Option<&str>) -> Value {
    let parts = |part: fn(&str) -> Value| text.map(part).into_iter().collect::<Vec<_>>();
    match &block.content {
        Content::Text(_) => {
            let phase = if answer.calls_a_tool() { "commentary" } else { "final_answer" };
            let content = parts(output_text);
            json!({ "type": "message", "id": block.id, "role": "assistant", "phase": phase, "content": content })
        }
        Content::Reasoning(_) => {
            let sealed = text.map(|_| format!("sealed-{}", block.id));
            json!({ "type": "reasoning", "id": block.id, "summary": parts(summary_text), "encrypted_content": sealed })
        }
        Content::Call(call) => {
            let (kind, field) =
                if call.is_freeform { ("custom_tool_call", "input") } else { ("function_call", "arguments") };
            json!({
                "type": kind, "id": block.id, "call_id": block.id, "namespace": call.namespace, "name": call.name,
                field: text.unwrap_or_default(),
            })
        }
    }
}

fn output_text(text: &str) -> Value {
    json!({ "type": "output_text", "text": text, "annotations": [] })
}

fn summary_text(text: &str) -> Value {
    json!({ "type": "summary_text", "text": text })
}
