//! Anthropic Messages.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_with::skip_serializing_none;

use super::failure::{WireError, parse_payload};
use super::target::Target;
use super::wire::{CacheControl, Decoder, Progress, Wire, append_text};
use super::{Delta, Request};
use crate::base::text::fingerprint;
use crate::engine::direct::entry::{Call, Entry, Object, Part};
use crate::engine::kit::Voice;
use crate::engine::schema;
use crate::event::StopReason;
use crate::tool::Image;
use crate::{Error, ErrorKind};

pub(super) const API_VERSION: &str = "2023-06-01";
pub(super) const UPDATES_BETA: &str = "thinking-display-updates-2026-08-18";
/// The API demands a limit. Every current model allows this one.
const DEFAULT_MAX_TOKENS: u32 = 32_000;
/// What OpenAI's strict mode takes and this one does not.
const LACKING_KEYWORDS: [&str; 7] =
    ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems"];

pub(super) const MESSAGES: Wire =
    Wire { path: "/v1/messages", streams_lines: false, encode, decoder: || Box::<MessageDecoder>::default() };

fn encode(target: &Target, request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
    let tools = request.tools.iter();
    let tools = tools.map(|it| Tool { name: &it.name, description: &it.description, input_schema: &it.input_schema });
    let strict = request.schema.and_then(|asked| schema::strict(asked, &LACKING_KEYWORDS));
    let format = strict.map(|schema| Format { schema });
    // OpenAI's word for no reasoning, which a provider's settings may hold for its other models.
    let effort = target.effort.as_deref().filter(|effort| *effort != "none");
    serde_json::to_vec(&Body {
        model: &target.model,
        max_tokens: target.max_output_tokens().unwrap_or(DEFAULT_MAX_TOKENS),
        stream: true,
        thinking: target.asks_for_updates().then_some(Thinking { display: "updates" }),
        output_config: (format.is_some() || effort.is_some()).then_some(OutputConfig { format, effort }),
        tools: tools.collect(),
        system: [Block::Text { text: request.system, cache_control: Some(CacheControl::Ephemeral) }],
        messages: messages(request.messages)?,
    })
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    max_tokens: u32,
    stream: bool,
    thinking: Option<Thinking>,
    output_config: Option<OutputConfig<'a>>,
    tools: Vec<Tool<'a>>,
    system: [Block<'a>; 1],
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "adaptive")]
struct Thinking {
    display: &'static str,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct OutputConfig<'a> {
    format: Option<Format>,
    effort: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format {
    schema: Value,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Value,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
        cache_control: Option<CacheControl>,
    },
    Image {
        source: Source<'a>,
        cache_control: Option<CacheControl>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Output<'a>,
        is_error: bool,
        cache_control: Option<CacheControl>,
    },
    #[serde(untagged)]
    Native(&'a Object),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(&'a str),
    Blocks(Vec<Block<'a>>),
}

fn messages(entries: &[Entry]) -> serde_json::Result<Vec<Message<'_>>> {
    let mut messages: Vec<Message<'_>> = Vec::new();
    // The provider looks only a few blocks back from a marker, so the end of the last request keeps its own.
    let last_reply = entries.iter().rposition(|entry| matches!(entry, Entry::Assistant { .. }));
    for (index, entry) in entries.iter().enumerate() {
        let cache_control =
            (index + 1 == entries.len() || Some(index + 1) == last_reply).then_some(CacheControl::Ephemeral);
        let (role, content) = match entry {
            Entry::User { text, images, .. } => ("user", images_and_text(images, text, cache_control)),
            Entry::Assistant { parts, .. } => ("assistant", parts.iter().map(block).collect::<Result<_, _>>()?),
            Entry::Result(result) => {
                let content = match result.images.as_slice() {
                    [] => Output::Text(&result.text),
                    images => Output::Blocks(images_and_text(images, &result.text, None)),
                };
                let (tool_use_id, is_error) = (call_id(&result.call_id), result.is_error);
                ("user", vec![Block::ToolResult { tool_use_id, content, is_error, cache_control }])
            }
        };
        // All the results of a batch must be in one message.
        match messages.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.extend(content),
            None => messages.push(Message { role, content }),
        }
    }
    Ok(messages)
}

/// The API rejects a blank text block.
fn images_and_text<'a>(images: &'a [Image], text: &'a str, marker: Option<CacheControl>) -> Vec<Block<'a>> {
    let sources = images.iter().map(|image| Source { media_type: image.media_type(), data: image.base64() });
    let mut blocks: Vec<_> = sources.map(|source| Block::Image { source, cache_control: None }).collect();
    blocks.extend((!text.trim().is_empty()).then_some(Block::Text { text, cache_control: None }));
    if let Some(Block::Text { cache_control, .. } | Block::Image { cache_control, .. }) = blocks.last_mut() {
        *cache_control = marker;
    }
    blocks
}

fn block(part: &Part) -> serde_json::Result<Block<'_>> {
    Ok(match part {
        Part::Text { text } => Block::Text { text, cache_control: None },
        Part::Native { fields } => Block::Native(fields),
        Part::Call(call) => {
            Block::ToolUse { id: call_id(&call.id), name: &call.name, input: serde_json::from_str(&call.arguments)? }
        }
    })
}

/// Other providers' ids may hold characters that this API rejects.
fn call_id(id: &str) -> Cow<'_, str> {
    let is_accepted = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    if is_accepted { id.into() } else { fingerprint(id).into() }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Frame {
    MessageStart {
        message: WholeMessage,
    },
    ContentBlockStart {
        index: usize,
        content_block: Object,
    },
    ContentBlockDelta {
        index: usize,
        delta: BlockDelta,
    },
    MessageDelta {
        delta: WholeMessage,
        usage: Option<Counts>,
    },
    MessageStop,
    /// The answer of a server that does not stream.
    Message(WholeMessage),
    #[serde(other)]
    Other,
}

/// An error comes with or without a `type`, depending on the gateway.
#[derive(Deserialize)]
struct Envelope {
    error: Option<WireError>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
struct WholeMessage {
    content: Option<Vec<Object>>,
    stop_reason: Option<String>,
    stop_details: Option<StopDetails>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct StopDetails {
    explanation: Option<String>,
    category: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum BlockStart {
    Text {
        #[serde(default)]
        text: String,
    },
    Thinking {
        #[serde(default)]
        thinking: String,
    },
    ToolUse {
        id: Option<String>,
        name: String,
        #[serde(default)]
        input: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum BlockDelta {
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(rename = "input_json_delta")]
    Input { partial_json: String },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

#[derive(Default)]
struct MessageDecoder {
    /// Each block under its index in the stream.
    parts: Vec<(usize, Part)>,
}

impl Decoder for MessageDecoder {
    fn take(&mut self, payload: &[u8], progress: &mut Progress) -> Result<Vec<Delta>, Error> {
        let frame = match parse_payload(payload)? {
            Some(Envelope { error: Some(error), .. }) => return Err(error.into_error()),
            Some(Envelope { kind: Some(_), .. }) => parse_payload(payload)?.unwrap_or(Frame::Other),
            _ => Frame::Other,
        };
        progress.is_done |= matches!(frame, Frame::Message(_) | Frame::MessageStop);
        progress.was_only_text = matches!(frame, Frame::ContentBlockDelta { .. });
        Ok(match frame {
            Frame::MessageStart { message } | Frame::Message(message) => self.take_message(message, progress)?,
            Frame::ContentBlockStart { index, content_block } => Vec::from_iter(self.start(index, content_block)),
            Frame::ContentBlockDelta { index, delta } => Vec::from_iter(self.extend(index, delta)),
            Frame::MessageDelta { delta, usage } => self.take_message(WholeMessage { usage, ..delta }, progress)?,
            Frame::MessageStop | Frame::Other => Vec::new(),
        })
    }

    fn extend_answer(&mut self, block: usize, more: &str) {
        self.extend(block, BlockDelta::Text { text: more.to_owned() });
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        self.parts.into_iter().map(|(_, part)| part).collect()
    }
}

impl MessageDecoder {
    fn take_message(&mut self, message: WholeMessage, progress: &mut Progress) -> Result<Vec<Delta>, Error> {
        if let Some(reason) = message.stop_reason {
            progress.stop = Some(match reason.as_str() {
                "max_tokens" | "model_context_window_exceeded" => StopReason::MaxTokens,
                "refusal" => StopReason::Refusal,
                // What the model wrote is unchecked, calls included.
                "schema_enforcement_failed" => {
                    return Err(Error::new(
                        ErrorKind::Overloaded,
                        "the provider failed to hold the reply to its schema",
                    ));
                }
                _ => StopReason::EndTurn,
            });
            progress.explanation = message.stop_details.and_then(|details| details.explanation.or(details.category));
        }
        if let Some(counts) = message.usage {
            // The counts are running totals, and a later frame may leave some out.
            let usage = progress.usage.get_or_insert_default();
            usage.input_tokens = counts.input_tokens.or(usage.input_tokens);
            usage.cache_read_tokens = counts.cache_read_input_tokens.or(usage.cache_read_tokens);
            usage.cache_write_tokens = counts.cache_creation_input_tokens.or(usage.cache_write_tokens);
            usage.output_tokens = counts.output_tokens.or(usage.output_tokens);
        }
        let blocks = message.content.into_iter().flatten().enumerate();
        Ok(blocks.filter_map(|(index, fields)| self.start(index, fields)).collect())
    }

    fn start(&mut self, block: usize, fields: Object) -> Option<Delta> {
        let (part, shown) = match BlockStart::deserialize(&fields).unwrap_or(BlockStart::Other) {
            BlockStart::Text { text } => (Part::Text { text: text.clone() }, Some((Voice::Text, text))),
            BlockStart::Thinking { thinking } => (Part::Native { fields }, Some((Voice::Reasoning, thinking))),
            BlockStart::ToolUse { id, name, input } => {
                // In a stream the input is empty here, and follows in deltas.
                let is_empty = input.is_null() || input.as_object().is_some_and(Object::is_empty);
                let arguments = if is_empty { String::new() } else { input.to_string() };
                (Part::Call(Call { id: id.unwrap_or_default(), name, arguments, ..Call::default() }), None)
            }
            BlockStart::Other => (Part::Native { fields }, None),
        };
        self.parts.push((block, part));
        shown.map(|(voice, text)| Delta { block, voice, text })
    }

    fn extend(&mut self, block: usize, delta: BlockDelta) -> Option<Delta> {
        let (_, part) = self.parts.iter_mut().rfind(|(index, _)| *index == block)?;
        match (part, delta) {
            (Part::Text { text: whole }, BlockDelta::Text { text }) => {
                whole.push_str(&text);
                return Some(Delta { block, voice: Voice::Text, text });
            }
            (Part::Native { fields }, BlockDelta::Thinking { thinking }) => {
                append_text(fields, "thinking", &thinking);
                return Some(Delta { block, voice: Voice::Reasoning, text: thinking });
            }
            (Part::Native { fields }, BlockDelta::Signature { signature }) => {
                append_text(fields, "signature", &signature);
            }
            (Part::Call(call), BlockDelta::Input { partial_json }) => call.arguments.push_str(&partial_json),
            _ => {}
        }
        None
    }
}
