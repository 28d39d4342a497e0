//! The events of a response.

use serde::Deserialize;
use serde_json::Value;

use crate::Error;
use crate::engine::direct::entry::{Call, Object, Part};
use crate::engine::direct::providers::Delta;
use crate::engine::direct::providers::failure::{self, WireError, parse_payload};
use crate::engine::direct::providers::wire::{Decoder, Progress};
use crate::engine::kit::Voice;
use crate::event::{StopReason, Usage};

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    output_index: Option<u64>,
    item_id: Option<String>,
    summary_index: Option<u64>,
    delta: Option<Value>,
    item: Option<Object>,
    response: Option<Whole>,
    error: Option<WireError>,
}

#[derive(Deserialize)]
struct Whole {
    output: Option<Vec<Object>>,
    incomplete_details: Option<Incomplete>,
    error: Option<WireError>,
    usage: Option<Counts>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    input_tokens_details: Option<InputCounts>,
    output_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct InputCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

/// An item of the output: a message, reasoning or a call.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<String>,
    content: Option<Vec<Words>>,
    summary: Option<Vec<Words>>,
    phase: Option<String>,
}

#[derive(Deserialize)]
struct Words {
    text: Option<String>,
    refusal: Option<String>,
}

#[derive(Default)]
pub(super) struct EventDecoder {
    slots: Vec<Slot>,
}

/// What has come of one item.
#[derive(Default)]
struct Slot {
    index: Option<u64>,
    id: Option<String>,
    /// Reasoning as it came, or a message's phase.
    native: Option<Object>,
    text: String,
    has_shown_reasoning: bool,
    call: Option<Call>,
}

impl Decoder for EventDecoder {
    fn take(&mut self, payload: &[u8], progress: &mut Progress) -> Result<Vec<Delta>, Error> {
        let Some(event) = parse_payload::<Event>(payload)? else { return Ok(Vec::new()) };
        if let Some(error) = event.error {
            return Err(error.into_error());
        }
        let Some(kind) = event.kind else {
            // The answer of a server that does not stream, or that speaks another API whatever the path.
            let whole = parse_payload::<Whole>(payload)?.filter(|whole| whole.output.is_some());
            return self.finish(whole.ok_or_else(|| failure::of_stray_body(payload))?, progress);
        };
        let (voice, text) = match (kind.trim_start_matches("response."), event.item, event.response, event.delta) {
            ("error", ..) => return Err(failure::of_body(None, payload)),
            ("completed" | "incomplete" | "failed", _, Some(whole), _) => return self.finish(whole, progress),
            (stage @ ("output_item.added" | "output_item.done"), Some(fields), ..) => {
                return Ok(self.take_item(event.output_index, fields, stage.ends_with("done"), progress));
            }
            ("function_call_arguments.delta", .., Some(Value::String(more))) => {
                let block = self.position(event.output_index, event.item_id);
                self.slots[block].call.iter_mut().for_each(|call| call.arguments.push_str(&more));
                return Ok(Vec::new());
            }
            (name @ ("output_text.delta" | "refusal.delta"), .., Some(Value::String(text))) => {
                progress.is_refusal |= name == "refusal.delta";
                progress.was_only_text = true;
                (Voice::Text, text)
            }
            ("reasoning_summary_text.delta" | "reasoning_text.delta", .., Some(Value::String(text))) => {
                (Voice::Reasoning, text)
            }
            ("reasoning_summary_part.added", ..) if event.summary_index > Some(0) => {
                (Voice::Reasoning, "\n\n".to_owned())
            }
            _ => return Ok(Vec::new()),
        };
        let block = self.position(event.output_index, event.item_id);
        Ok(vec![self.show(block, voice, text)])
    }

    fn extend_answer(&mut self, block: usize, more: &str) {
        self.slots[block].text.push_str(more);
    }

    fn into_parts(self: Box<Self>) -> Vec<Part> {
        let parts = |Slot { native, text, call, .. }| {
            let text = (!text.is_empty()).then_some(Part::Text { text });
            [native.map(|fields| Part::Native { fields }), text, call.map(Part::Call)]
        };
        self.slots.into_iter().flat_map(parts).flatten().collect()
    }
}

impl EventDecoder {
    /// Some servers give no index, and some change an item's id from one event to the next.
    fn position(&mut self, index: Option<u64>, id: Option<String>) -> usize {
        let is_same =
            |slot: &Slot| if index.is_some() && slot.index.is_some() { slot.index == index } else { slot.id == id };
        self.slots.iter().rposition(is_same).unwrap_or_else(|| {
            self.slots.push(Slot { index, id, ..Slot::default() });
            self.slots.len() - 1
        })
    }

    fn show(&mut self, block: usize, voice: Voice, text: String) -> Delta {
        match voice {
            Voice::Text => self.slots[block].text.push_str(&text),
            _ => self.slots[block].has_shown_reasoning = true,
        }
        Delta { block, voice, text }
    }

    /// Gives the words of a finished item, if no deltas have.
    fn take_item(&mut self, index: Option<u64>, fields: Object, is_done: bool, progress: &mut Progress) -> Vec<Delta> {
        let item = Item::deserialize(&fields).unwrap_or_default();
        let block = self.position(index, item.id.or_else(|| item.call_id.clone()));
        let slot = &mut self.slots[block];
        let words = || item.summary.iter().chain(&item.content).flatten();
        let texts = words().filter_map(|words| words.text.as_deref().or(words.refusal.as_deref()));
        let (voice, separator, is_shown) = match item.kind.as_str() {
            "function_call" => {
                let streamed = slot.call.take().map(|call| call.arguments);
                let arguments = item.arguments.filter(|whole| !whole.is_empty()).or(streamed).unwrap_or_default();
                let (id, name) = (item.call_id.unwrap_or_default(), item.name.unwrap_or_default());
                slot.call = Some(Call { id, name, arguments, ..Call::default() });
                return Vec::new();
            }
            "message" if is_done => {
                progress.is_refusal |= words().any(|words| words.refusal.is_some());
                slot.native = item.phase.map(|phase| Object::from_iter([("phase".to_owned(), phase.into())]));
                (Voice::Text, "", !slot.text.is_empty())
            }
            "reasoning" if is_done => {
                slot.native = Some(fields);
                (Voice::Reasoning, "\n\n", slot.has_shown_reasoning)
            }
            _ => return Vec::new(),
        };
        Vec::from_iter((!is_shown).then(|| self.show(block, voice, texts.collect::<Vec<_>>().join(separator))))
    }

    fn finish(&mut self, whole: Whole, progress: &mut Progress) -> Result<Vec<Delta>, Error> {
        if let Some(error) = whole.error {
            return Err(error.into_error());
        }
        progress.is_done = true;
        progress.stop = Some(match whole.incomplete_details.and_then(|details| details.reason).as_deref() {
            None => StopReason::EndTurn,
            Some("content_filter") => StopReason::Refusal,
            Some(_) => StopReason::MaxTokens,
        });
        progress.usage = whole.usage.map(Usage::from);
        let unseen = whole.output.filter(|_| self.slots.is_empty()).into_iter().flatten();
        Ok((0..).zip(unseen).flat_map(|(index, fields)| self.take_item(Some(index), fields, true, progress)).collect())
    }
}

impl From<Counts> for Usage {
    fn from(counts: Counts) -> Self {
        let InputCounts { cached_tokens, cache_write_tokens } = counts.input_tokens_details.unwrap_or_default();
        let cached = cached_tokens.unwrap_or(0).saturating_add(cache_write_tokens.unwrap_or(0));
        Self {
            input_tokens: counts.input_tokens.map(|all| all.saturating_sub(cached)),
            cache_read_tokens: cached_tokens,
            cache_write_tokens,
            output_tokens: counts.output_tokens,
            ..Self::default()
        }
    }
}
