//! A request to Gemini, as Anthropic Messages would put it, so that one reader serves both.

use serde_json::{Value, json};

pub(super) fn as_messages(path: &str, body: &Value) -> Value {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let part = |part: Value| match (&part["functionCall"], &part["functionResponse"]["response"]) {
        (Value::Null, Value::Null) if part["thought"] == true => json!({ "type": "thinking", "text": part["text"] }),
        (Value::Null, Value::Null) => json!({ "text": part["text"] }),
        (Value::Null, result) => {
            json!({ "type": "tool_result", "content": result.get("output").or(result.get("error")) })
        }
        (call, _) => json!({ "name": call["name"], "input": call["args"] }),
    };
    let parts = |content: &Value| Vec::from_iter(list(&content["parts"]).into_iter().map(part));
    let message =
        |it: Value| json!({ "role": if it["role"] == "model" { "assistant" } else { "user" }, "content": parts(&it) });
    let tools = list(&body["tools"]).into_iter().flat_map(|tool| list(&tool["functionDeclarations"]));
    json!({
        "model": path.rsplit('/').next().and_then(|last| last.split(':').next()),
        "system": parts(&body["systemInstruction"]),
        "messages": Vec::from_iter(list(&body["contents"]).into_iter().map(message)),
        "tools": Vec::from_iter(tools.map(|tool| json!({ "name": tool["name"] }))),
    })
}
