//! What the real APIs reject, in their words. Most of it goes by the model's name.

use serde_json::Value;

use super::request::{Api, ModelRequest};

pub(super) fn objection(request: &ModelRequest) -> Option<String> {
    let (body, model) = (&request.body, request.model.as_str());
    let list = |name: &str| body[name].as_array().into_iter().flatten();
    let has_tools = list("tools").next().is_some();
    let combines =
        |tool: &Value| ["anyOf", "oneOf", "allOf"].iter().any(|word| tool["input_schema"].get(word).is_some());
    let lacks_reasoning = |message: &Value| {
        message["role"] == "assistant" && message["reasoning_content"].as_str().is_none_or(str::is_empty)
    };
    let needs_responses =
        model.starts_with("gpt-6") || model.starts_with("gpt-5.6") && body["reasoning_effort"] != "none";
    let reasons = ["gpt-5", "gpt-6", "o3", "o4"].iter().any(|family| model.starts_with(family));
    Some(match request.api {
        Api::Messages if list("tools").any(combines) => {
            "input_schema does not support oneOf, allOf, or anyOf at the top level".to_owned()
        }
        Api::ChatCompletions if has_tools && needs_responses => format!(
            "Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. To use function \
             tools, use /v1/responses."
        ),
        Api::ChatCompletions if reasons && body.get("max_tokens").is_some() => {
            "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
                .to_owned()
        }
        Api::ChatCompletions if has_tools && model.starts_with("deepseek") && list("messages").any(lacks_reasoning) => {
            "The `reasoning_content` in the thinking mode must be passed back to the API.".to_owned()
        }
        _ => return None,
    })
}
