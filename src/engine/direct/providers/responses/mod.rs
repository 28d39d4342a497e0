//! OpenAI Responses, with nothing stored at the provider: each request holds the whole history.

mod decode;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;

use self::decode::EventDecoder;
use super::Request;
use super::lessons::Lesson;
use super::target::Target;
use super::wire::Wire;
use crate::base::text::fingerprint;
use crate::engine::direct::entry::{Entry, Object, Part};
use crate::engine::schema;
use crate::tool::Image;

const MAX_CALL_ID_BYTES: usize = 64;

pub(super) const RESPONSES: Wire =
    Wire { path: "/responses", streams_lines: false, encode, decoder: || Box::<EventDecoder>::default() };

fn encode(target: &Target, request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
    let tools = request.tools.iter();
    let tools = tools.map(|it| Tool {
        name: &it.name,
        description: &it.description,
        parameters: &it.input_schema,
        strict: false,
    });
    let strict = request.schema.and_then(|asked| schema::strict(asked, &[]));
    let reasons = !target.lessons.has(Lesson::NoReasoning);
    let summary = (reasons && !target.lessons.has(Lesson::NoSummary)).then_some("auto");
    let effort = target.effort.as_deref();
    serde_json::to_vec(&Body {
        model: &target.model,
        stream: true,
        store: false,
        include: reasons.then_some(["reasoning.encrypted_content"]),
        reasoning: (effort.is_some() || summary.is_some()).then_some(Reasoning { effort, summary }),
        max_output_tokens: target.provider.settings.max_output_tokens,
        text: strict.map(|schema| Text::Format { r#type: "json_schema", name: "answer", strict: true, schema }),
        tools: tools.collect(),
        instructions: request.system,
        input: request.messages.iter().flat_map(items).collect(),
    })
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    include: Option<[&'static str; 1]>,
    reasoning: Option<Reasoning<'a>>,
    max_output_tokens: Option<u32>,
    text: Option<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    instructions: &'a str,
    input: Vec<Item<'a>>,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Reasoning<'a> {
    effort: Option<&'a str>,
    summary: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Text {
    Format { r#type: &'static str, name: &'static str, strict: bool, schema: Value },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    /// Left out, it makes every optional argument required.
    strict: bool,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        content: Content<'a>,
        phase: Option<&'a Value>,
    },
    FunctionCall {
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Content<'a>,
    },
    #[serde(untagged)]
    Native(&'a Object),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<ContentPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum ContentPart<'a> {
    #[serde(rename = "input_text")]
    Text { text: &'a str },
    #[serde(rename = "input_image")]
    Image { image_url: String },
}

fn items(entry: &Entry) -> Vec<Item<'_>> {
    match entry {
        Entry::User { text, images, .. } => {
            vec![Item::Message { role: "user", content: content(text, images), phase: None }]
        }
        Entry::Assistant { parts, .. } => reply(parts),
        Entry::Result(result) => {
            let output = content(&result.text, &result.images);
            vec![Item::FunctionCallOutput { call_id: call_id(&result.call_id), output }]
        }
    }
}

fn content<'a>(text: &'a str, images: &[Image]) -> Content<'a> {
    if images.is_empty() {
        return Content::Text(text);
    }
    let text = (!text.trim().is_empty()).then_some(ContentPart::Text { text });
    Content::Parts(
        text.into_iter().chain(images.iter().map(|it| ContentPart::Image { image_url: it.data_url() })).collect(),
    )
}

fn reply(parts: &[Part]) -> Vec<Item<'_>> {
    let (mut items, mut phase) = (Vec::new(), None);
    for part in parts {
        match part {
            // It stands before the text whose phase it is.
            Part::Native { fields } if !fields.contains_key("type") => phase = fields.get("phase"),
            Part::Native { fields } => items.push(Item::Native(fields)),
            Part::Text { text } => {
                items.push(Item::Message { role: "assistant", content: Content::Text(text), phase: phase.take() });
            }
            Part::Call(call) => {
                items.push(Item::FunctionCall {
                    call_id: call_id(&call.id),
                    name: &call.name,
                    arguments: &call.arguments,
                });
            }
        }
    }
    // The API rejects reasoning that leads to nothing, as when the call after it was cut off.
    while items.pop_if(|last| matches!(last, Item::Native(_))).is_some() {}
    items
}

fn call_id(id: &str) -> Cow<'_, str> {
    if id.len() <= MAX_CALL_ID_BYTES { id.into() } else { fingerprint(id).into() }
}
