//! The chunks of a chat completion, well formed or not.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::engine::direct::entry::{Call, Object, Part};
use crate::engine::direct::providers::Delta;
use crate::engine::direct::providers::failure::{WireError, parse_payload};
use crate::engine::direct::providers::wire::{Decoder, Progress, append_text};
use crate::engine::kit::Voice;
use crate::event::{StopReason, Usage};
use crate::{Error, ErrorKind};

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
pub(super) struct ChunkDecoder {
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
            Some("length" | "model_length") => Some(StopReason::MaxTokens),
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

    fn extend_answer(&mut self, _: usize, more: &str) {
        self.text.push_str(more);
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
        let lists = [fragment.reasoning_details.as_ref().map(Vec::len), fragment.tool_calls.as_ref().map(Vec::len)];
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
        progress.was_only_text = reasoning.is_empty() && lists.iter().flatten().all(|length| *length == 0);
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
