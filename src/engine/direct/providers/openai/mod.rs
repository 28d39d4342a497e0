//! OpenAI chat completions, as its maker and its many imitators speak it.

mod decode;
mod dialect;

use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;

use self::decode::ChunkDecoder;
use self::dialect::Dialect;
use super::Request;
use super::target::Target;
use super::wire::{CacheControl, Wire};
use crate::engine::direct::entry::{Call, Entry, Object, Part};
use crate::engine::schema;
use crate::tool::Image;

pub(super) const CHAT_COMPLETIONS: Wire =
    Wire { path: "/chat/completions", streams_lines: false, encode, decoder: || Box::<ChunkDecoder>::default() };

fn encode(target: &Target, request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
    let (dialect, limit) = (Dialect::of(target), target.provider.settings.max_output_tokens);
    let entries = dialect.adapt(request.messages);
    let tools = request.tools.iter();
    let tools =
        tools.map(|it| Tool::Function { name: &it.name, description: &it.description, parameters: &it.input_schema });
    let system = Message::System { content: request.system };
    let strict = request.schema.and_then(|asked| schema::strict(asked, &[]));
    serde_json::to_vec(&Body {
        model: &target.model,
        stream: true,
        stream_options: (!dialect.is_mistral).then_some(StreamOptions { include_usage: true }),
        max_completion_tokens: limit.filter(|_| dialect.has_new_limit_name),
        max_tokens: limit.filter(|_| !dialect.has_new_limit_name),
        reasoning_effort: target.effort.as_deref(),
        response_format: strict.map(|schema| Format::JsonSchema { name: "answer", strict: true, schema }),
        cache_control: dialect.caches_on_request.then_some(CacheControl::Ephemeral),
        tools: tools.collect(),
        messages: [system].into_iter().chain(messages(&entries)).collect(),
    })
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: Option<StreamOptions>,
    max_completion_tokens: Option<u32>,
    max_tokens: Option<u32>,
    reasoning_effort: Option<&'a str>,
    response_format: Option<Format>,
    cache_control: Option<CacheControl>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "json_schema", rename_all = "snake_case")]
enum Format {
    JsonSchema { name: &'static str, strict: bool, schema: Value },
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: &'a Value },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: UserContent<'a>,
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<SentCall<'a>>,
        #[serde(flatten)]
        native: Option<&'a Object>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

/// Plain text where that will do, since some servers take nothing else.
#[derive(Serialize)]
#[serde(untagged)]
enum UserContent<'a> {
    Text(&'a str),
    Parts(Vec<UserPart>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum UserPart {
    Text { text: String },
    ImageUrl { image_url: ImageUrl },
}

#[derive(Serialize)]
struct ImageUrl {
    url: String,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct SentCall<'a> {
    id: &'a str,
    function: SentFunction<'a>,
    #[serde(flatten)]
    native: &'a Object,
}

#[derive(Serialize)]
struct SentFunction<'a> {
    name: &'a str,
    arguments: &'a str,
}

/// A tool message holds only text, and nothing may come between those of a batch, so their images follow the batch.
fn messages(entries: &[Entry]) -> Vec<Message<'_>> {
    let (mut messages, mut waiting) = (Vec::new(), Vec::new());
    let take = |parts: &mut Vec<UserPart>| {
        (!parts.is_empty()).then(|| Message::User { content: UserContent::Parts(std::mem::take(parts)) })
    };
    for entry in entries {
        match entry {
            Entry::Result(result) => {
                messages.push(Message::Tool { tool_call_id: &result.call_id, content: &result.text });
                if !result.images.is_empty() {
                    waiting.extend(text_and_images(&format!("From the tool call {}:", result.call_id), &result.images));
                }
            }
            Entry::User { text, images, .. } if images.is_empty() && waiting.is_empty() => {
                messages.push(Message::User { content: UserContent::Text(text) });
            }
            Entry::User { text, images, .. } => waiting.extend(text_and_images(text, images)),
            Entry::Assistant { parts, .. } => messages.extend(take(&mut waiting).into_iter().chain([reply(parts)])),
        }
    }
    messages.extend(take(&mut waiting));
    messages
}

fn text_and_images(text: &str, images: &[Image]) -> Vec<UserPart> {
    let text = (!text.trim().is_empty()).then(|| UserPart::Text { text: text.to_owned() });
    let images = images.iter().map(|image| UserPart::ImageUrl { image_url: ImageUrl { url: image.data_url() } });
    text.into_iter().chain(images).collect()
}

fn reply(parts: &[Part]) -> Message<'_> {
    let (mut texts, mut tool_calls, mut native) = (Vec::new(), Vec::new(), None);
    for part in parts {
        match part {
            Part::Text { text } => texts.push(text.as_str()),
            Part::Native { fields } => native = Some(fields),
            Part::Call(Call { id, name, arguments, native }) => {
                tool_calls.push(SentCall { id, function: SentFunction { name, arguments }, native });
            }
        }
    }
    Message::Assistant { content: (!texts.is_empty()).then(|| texts.join("\n\n")), tool_calls, native }
}
