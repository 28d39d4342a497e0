//! Answers as Gemini's API.

use serde_json::{Value, json};

use super::answer::{Answer, Block, Content, Encoding, Ending, Failure};

pub(super) struct Gemini;

impl Encoding for Gemini {
    fn opening(&self, _: &Answer) -> String {
        "\n".to_owned()
    }

    fn block(&self, _: &Answer, _: usize, block: &Block) -> Vec<String> {
        let parts = match &block.content {
            Content::Text(_) => block.deltas().iter().map(|text| json!({ "text": text })).collect(),
            _ => vec![part(block)],
        };
        let chunk = |part| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] });
        parts.into_iter().map(|part| format!("data: {}\n\n", chunk(part))).collect()
    }

    fn ending(&self, answer: &Answer) -> Vec<String> {
        match &answer.ending {
            Ending::Failure(failure) => vec![self.error(failure).to_string()],
            _ => vec![format!("data: {}\n\n", last(answer, &[]))],
        }
    }

    fn whole(&self, answer: &Answer) -> Value {
        last(answer, &Vec::from_iter(answer.blocks.iter().map(part)))
    }

    fn error(&self, Failure { status, message, .. }: &Failure) -> Value {
        json!({ "error": { "code": status, "message": message } })
    }
}

fn part(block: &Block) -> Value {
    match &block.content {
        Content::Text(text) => json!({ "text": text }),
        Content::Reasoning(text) => json!({ "text": text, "thought": true }),
        Content::Call(call) => {
            json!({ "functionCall": { "name": call.name, "args": call.input }, "thoughtSignature": "c2ln" })
        }
    }
}

fn last(answer: &Answer, parts: &[Value]) -> Value {
    let reason = match answer.ending {
        Ending::MaxTokens => "MAX_TOKENS",
        Ending::Refusal => "SAFETY",
        _ => "STOP",
    };
    let usage = json!({
        "promptTokenCount": answer.all_input_tokens(),
        "cachedContentTokenCount": answer.usage.cache_read_tokens,
        "candidatesTokenCount": answer.usage.output_tokens,
        "totalTokenCount": answer.all_tokens(),
    });
    json!({ "candidates": [{ "content": { "role": "model", "parts": parts }, "finishReason": reason }], "usageMetadata": usage })
}
