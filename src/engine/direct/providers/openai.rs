//! OpenAI chat completions, as its maker and its many imitators speak it.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::catalog::Target;
use super::failure::{WireError, parse_payload};
use super::{CacheControl, Decoder, Delta, Progress, Request, Wire, append_text};
use crate::engine::direct::entry::{Call, Entry, Object, Part};
use crate::engine::kit::Voice;
use crate::engine::schema;
use crate::event::{StopReason, Usage};
use crate::tool::Image;
use crate::{Error, ErrorKind};

pub(super) const CHAT_COMPLETIONS: Wire =
    Wire { path: "/chat/completions", models_path: "/models", encode, decoder: || Box::<ChunkDecoder>::default() };

fn encode(target: &Target, request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
    // OpenAI's reasoning models reject the old name of the limit, and most other servers know only that one.
    let (limit, is_openai) = (target.provider.settings.max_output_tokens, target.provider.name == "openai");
    let tools = request.tools.iter();
    let tools =
        tools.map(|it| Tool::Function { name: &it.name, description: &it.description, parameters: &it.input_schema });
    let system = Message::System { content: request.system };
    let strict = request.schema.and_then(|asked| schema::strict(asked, &[]));
    // Other makers' models cache without being asked.
    let asks_for_cache = target.provider.name == "openrouter" && target.model.starts_with("anthropic/");
    serde_json::to_vec(&Body {
        model: &target.model,
        stream: true,
        stream_options: StreamOptions { include_usage: true },
        max_completion_tokens: limit.filter(|_| is_openai),
        max_tokens: limit.filter(|_| !is_openai),
        reasoning_effort: target.effort.as_deref(),
        response_format: strict.map(|schema| Format::JsonSchema { name: "answer", strict: true, schema }),
        cache_control: asks_for_cache.then_some(CacheControl::Ephemeral),
        tools: tools.collect(),
        messages: [system].into_iter().chain(messages(request.messages)).collect(),
    })
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: StreamOptions,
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

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    error: Option<WireError>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Fragment>,
    /// The answer of a server that does not stream.
    message: Option<Fragment>,
    finish_reason: Option<String>,
    error: Option<WireError>,
}

#[derive(Deserialize)]
struct Fragment {
    content: Option<Content>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    extra_content: Option<Value>,
    tool_calls: Option<Vec<CallFragment>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize)]
struct ContentPart {
    text: Option<String>,
}

#[derive(Deserialize)]
struct CallFragment {
    index: Option<i64>,
    id: Option<String>,
    function: Option<FunctionFragment>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionFragment {
    name: Option<String>,
    /// A piece of JSON text, or on some servers the whole object.
    arguments: Option<Value>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<PromptCounts>,
    /// DeepSeek's name for the cached tokens.
    prompt_cache_hit_tokens: Option<u64>,
    /// OpenRouter's charge, in dollars.
    cost: Option<Value>,
}

#[derive(Default, Deserialize)]
struct PromptCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let PromptCounts { cached_tokens, cache_write_tokens } = counts.prompt_tokens_details.unwrap_or_default();
        let cache_read_tokens = cached_tokens.or(counts.prompt_cache_hit_tokens);
        let cached = cache_read_tokens.unwrap_or(0).saturating_add(cache_write_tokens.unwrap_or(0));
        Self {
            input_tokens: counts.prompt_tokens.map(|all| all.saturating_sub(cached)),
            cache_read_tokens,
            cache_write_tokens,
            output_tokens: counts.completion_tokens,
            cost_usd: counts.cost.as_ref().and_then(Value::as_f64),
            ..Self::default()
        }
    }
}

/// Puts a reply together from the chunks of a chat completion.
#[derive(Default)]
struct ChunkDecoder {
    text: String,
    native: Object,
    calls: Vec<OpenCall>,
}

struct OpenCall {
    index: Option<i64>,
    call: Call,
    /// Only its name began it, and the call before has that name too. With no arguments it was a repeat.
    may_be_repeat: bool,
}

impl Decoder for ChunkDecoder {
    fn take(&mut self, payload: &[u8], progress: &mut Progress) -> Result<Vec<Delta>, Error> {
        progress.is_done |= payload.trim_ascii() == b"[DONE]";
        let Some(Chunk { choices, usage, error }) = parse_payload(payload)? else { return Ok(Vec::new()) };
        let mut choice = choices.into_iter().flatten().next();
        if let Some(error) = error.or_else(|| choice.as_mut()?.error.take()) {
            return Err(error.into_error());
        }
        progress.usage = usage.map(Usage::from).or(progress.usage.take());
        let Some(choice) = choice else { return Ok(Vec::new()) };
        progress.stop = match choice.finish_reason.as_deref() {
            None | Some("") => progress.stop,
            Some("length") => Some(StopReason::MaxTokens),
            Some("content_filter") => Some(StopReason::Refusal),
            Some(reason @ ("error" | "insufficient_system_resource")) => {
                let message = format!("the answer broke off with the reason {reason}");
                return Err(Error::new(ErrorKind::Overloaded, message));
            }
            // Calls are run because they are there: several servers end them with `stop`.
            Some(_) => Some(StopReason::EndTurn),
        };
        progress.is_done |= choice.delta.is_none() && choice.message.is_some();
        Ok(choice.delta.or(choice.message).map(|fragment| self.take_fragment(fragment, progress)).unwrap_or_default())
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        let native = (!self.native.is_empty()).then_some(Part::Native { fields: self.native });
        let text = (!self.text.is_empty()).then_some(Part::Text { text: self.text });
        let calls = self.calls.into_iter().filter(|open| !(open.may_be_repeat && open.call.arguments.is_empty()));
        native.into_iter().chain(text).chain(calls.map(|open| Part::Call(open.call))).collect()
    }
}

impl ChunkDecoder {
    fn take_fragment(&mut self, fragment: Fragment, progress: &mut Progress) -> Vec<Delta> {
        // A server that sends both fields sends the same words in each.
        let mut reasoning = String::new();
        for (name, text) in [("reasoning", fragment.reasoning), ("reasoning_content", fragment.reasoning_content)] {
            let Some(text) = text else { continue };
            append_text(&mut self.native, name, &text);
            if !text.is_empty() {
                reasoning = text;
            }
        }
        if let Some(more) = fragment.reasoning_details.filter(|details| !details.is_empty())
            && let Value::Array(details) = self.native.entry("reasoning_details").or_insert(Value::Array(Vec::new()))
        {
            details.extend(more);
        }
        self.native.extend(fragment.extra_content.map(|extra| ("extra_content".to_owned(), extra)));
        fragment.tool_calls.into_iter().flatten().for_each(|call| self.take_call(call));

        let mut text = match fragment.content {
            Some(Content::Text(text)) => text,
            Some(Content::Parts(parts)) => parts.into_iter().filter_map(|part| part.text).collect(),
            None => String::new(),
        };
        if let Some(refusal) = fragment.refusal.filter(|refusal| !refusal.is_empty()) {
            progress.is_refusal = true;
            text.push_str(&refusal);
        }
        self.text.push_str(&text);
        vec![Delta { block: 0, voice: Voice::Reasoning, text: reasoning }, Delta { block: 0, voice: Voice::Text, text }]
    }

    fn take_call(&mut self, fragment: CallFragment) {
        let FunctionFragment { name, arguments } = fragment.function.unwrap_or_default();
        let (index, id, name) = (fragment.index, fragment.id.unwrap_or_default(), name.unwrap_or_default());
        let position = self.continued_call(index, &id, &name).unwrap_or_else(|| {
            let repeats = |last: &OpenCall| id.is_empty() && last.index == index && last.call.name == name;
            let may_be_repeat = self.calls.last().is_some_and(repeats);
            self.calls.push(OpenCall { index, call: Call { id, ..Call::default() }, may_be_repeat });
            self.calls.len() - 1
        });
        let call = &mut self.calls[position].call;
        if call.name.is_empty() {
            call.name = name;
        }
        match arguments {
            Some(Value::String(more)) => call.arguments.push_str(&more),
            Some(whole) => call.arguments = whole.to_string(),
            None => {}
        }
        call.native.extend(fragment.extra_content.map(|extra| ("extra_content".to_owned(), extra)));
    }

    /// The call that a fragment adds to. The index alone does not tell: some servers give every call 0, or none.
    fn continued_call(&self, index: Option<i64>, id: &str, name: &str) -> Option<usize> {
        let mut candidates = self.calls.iter().enumerate().filter(|(_, open)| index.is_none() || open.index == index);
        if let Some((position, _)) = candidates.clone().rfind(|(_, open)| !id.is_empty() && open.call.id == id) {
            return Some(position);
        }
        let (position, OpenCall { call, .. }) = candidates.next_back()?;
        let is_whole = || serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
        let is_new = match (id, name) {
            ("", "") => false,
            ("", name) => !call.name.is_empty() && (call.name != name || is_whole()),
            // Some servers make up an id for every fragment, but name the function only once.
            (_, "") => is_whole(),
            _ => true,
        };
        (!is_new).then_some(position)
    }
}
