//! Ollama's own API, the only one of its APIs that can set the window and forbid cutting the prompt.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use super::failure::{WireError, parse_payload};
use super::target::Target;
use super::wire::{Decoder, Progress, Wire, append_text};
use super::{Delta, Request};
use crate::Error;
use crate::engine::direct::entry::{Call, Entry, Object, Part};
use crate::engine::kit::Voice;
use crate::event::{StopReason, Usage};
use crate::tool::Image;

pub(super) const OLLAMA: Wire =
    Wire { path: "/api/chat", streams_lines: true, encode, decoder: || Box::<LineDecoder>::default() };

fn encode(target: &Target, request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
    let tools = request.tools.iter();
    let tools =
        tools.map(|it| Tool::Function { name: &it.name, description: &it.description, parameters: &it.input_schema });
    let mut messages = vec![Message { role: "system", content: request.system.to_owned(), ..Message::default() }];
    for entry in request.messages {
        messages.push(message(entry, &messages)?);
    }
    serde_json::to_vec(&Body {
        model: &target.model,
        truncate: false,
        shift: false,
        think: target.effort.as_deref().map(|effort| if effort == "none" { json!(false) } else { json!(effort) }),
        format: request.schema,
        options: Options { num_ctx: target.context_window(), num_predict: target.max_output_tokens() },
        tools: tools.collect(),
        messages,
    })
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    /// Whether to drop old messages that do not fit, and below, old tokens as the answer grows.
    truncate: bool,
    shift: bool,
    think: Option<Value>,
    format: Option<&'a Value>,
    options: Options,
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Options {
    num_ctx: Option<u64>,
    num_predict: Option<u32>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: &'a Value },
}

#[skip_serializing_none]
#[derive(Default, Serialize)]
struct Message<'a> {
    role: &'static str,
    content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<SentCall<'a>>,
    tool_call_id: Option<&'a str>,
    tool_name: Option<&'a str>,
    #[serde(flatten)]
    native: Option<&'a Object>,
}

#[derive(Serialize)]
struct SentCall<'a> {
    id: &'a str,
    function: SentFunction<'a>,
}

#[derive(Serialize)]
struct SentFunction<'a> {
    name: &'a str,
    arguments: &'a RawValue,
}

fn message<'a>(entry: &'a Entry, earlier: &[Message<'a>]) -> serde_json::Result<Message<'a>> {
    let plain = |role, text: &str, images: &'a [Image]| Message {
        role,
        content: text.to_owned(),
        images: images.iter().map(Image::base64).collect(),
        ..Message::default()
    };
    Ok(match entry {
        Entry::User { text, images, .. } => plain("user", text, images),
        Entry::Result(result) => {
            let call = earlier.iter().rev().flat_map(|it| &it.tool_calls).find(|call| call.id == result.call_id);
            let tool_name = call.map(|call| call.function.name);
            Message { tool_call_id: Some(&result.call_id), tool_name, ..plain("tool", &result.text, &result.images) }
        }
        Entry::Assistant { parts, .. } => {
            let mut reply = plain("assistant", "", &[]);
            for part in parts {
                match part {
                    Part::Text { text } => reply.content.push_str(text),
                    Part::Native { fields } => reply.native = Some(fields),
                    Part::Call(Call { id, name, arguments, .. }) => {
                        let function = SentFunction { name, arguments: serde_json::from_str(arguments)? };
                        reply.tool_calls.push(SentCall { id, function });
                    }
                }
            }
            reply
        }
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    message: Fragment,
    done: bool,
    done_reason: String,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<WireError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fragment {
    content: String,
    thinking: String,
    tool_calls: Vec<WholeCall>,
}

#[derive(Deserialize)]
struct WholeCall {
    id: Option<String>,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    #[serde(default)]
    arguments: Value,
}

#[derive(Default)]
struct LineDecoder {
    native: Object,
    text: String,
    calls: Vec<Call>,
}

impl Decoder for LineDecoder {
    fn take(&mut self, payload: &[u8], progress: &mut Progress) -> Result<Vec<Delta>, Error> {
        let Some(line) = parse_payload::<Line>(payload)? else { return Ok(Vec::new()) };
        if let Some(error) = line.error {
            return Err(error.into_error());
        }
        if line.done {
            progress.is_done = true;
            progress.stop =
                Some(if line.done_reason == "length" { StopReason::MaxTokens } else { StopReason::EndTurn });
            progress.usage = Some(Usage {
                input_tokens: line.prompt_eval_count,
                output_tokens: line.eval_count,
                ..Usage::default()
            });
        }
        let Fragment { content, thinking, tool_calls } = line.message;
        progress.was_only_text = thinking.is_empty() && tool_calls.is_empty();
        if !thinking.is_empty() {
            append_text(&mut self.native, "thinking", &thinking);
        }
        self.text.push_str(&content);
        for WholeCall { id, function: Function { name, arguments } } in tool_calls {
            self.calls.push(Call {
                id: id.unwrap_or_default(),
                name,
                arguments: arguments.to_string(),
                ..Call::default()
            });
        }
        let delta = |block, voice, text| Delta { block, voice, text };
        Ok(vec![delta(0, Voice::Reasoning, thinking), delta(1, Voice::Text, content)])
    }

    fn extend_answer(&mut self, _: usize, more: &str) {
        self.text.push_str(more);
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        let native = (!self.native.is_empty()).then_some(Part::Native { fields: self.native });
        let text = (!self.text.is_empty()).then_some(Part::Text { text: self.text });
        native.into_iter().chain(text).chain(self.calls.into_iter().map(Part::Call)).collect()
    }
}
