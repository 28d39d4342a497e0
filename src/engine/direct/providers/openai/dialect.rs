//! Where servers that speak chat completions differ in what they accept.

use std::borrow::Cow;

use serde_json::json;

use crate::base::text::fingerprint;
use crate::engine::direct::entry::{Entry, Object, Part};
use crate::engine::direct::providers::lessons::Lesson;
use crate::engine::direct::providers::models;
use crate::engine::direct::providers::target::Target;

/// Gemini's stand-in for the signature of a call that it did not write.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";
const MISTRAL_ID_CHARS: usize = 9;

pub(super) struct Dialect {
    /// OpenAI's reasoning models reject `max_tokens`, and most other servers know only that.
    pub has_new_limit_name: bool,
    /// Other makers' models cache without being asked.
    pub caches_on_request: bool,
    pub is_mistral: bool,
    is_gemini: bool,
    always_wants_reasoning: bool,
}

impl Dialect {
    pub(super) fn of(target: &Target) -> Self {
        let is_openai = target.is_served_by("openai", "openai.com") || target.is_served_by("azure", "openai.azure.com");
        let is_new = is_openai || models::is_openai_reasoner(&target.model);
        Self {
            has_new_limit_name: is_new != target.lessons.has(Lesson::OtherLimitName),
            caches_on_request: target.provider.name == "openrouter" && target.model.starts_with("anthropic/"),
            is_mistral: target.is_served_by("mistral", "mistral.ai"),
            is_gemini: target.is_served_by("gemini", "generativelanguage.googleapis.com"),
            always_wants_reasoning: target.is_served_by("deepseek", "deepseek.com")
                || target.lessons.has(Lesson::AlwaysReasoning),
        }
    }

    /// Makes a history that others may have written acceptable to this server.
    pub(super) fn adapt<'a>(&self, entries: &'a [Entry]) -> Cow<'a, [Entry]> {
        if !(self.is_mistral || self.is_gemini || self.always_wants_reasoning) {
            return Cow::Borrowed(entries);
        }
        let mut adapted: Vec<Entry> = Vec::new();
        for mut entry in entries.iter().cloned() {
            match &mut entry {
                Entry::Assistant { parts, .. } => self.adapt_reply(parts),
                Entry::Result(result) if self.is_mistral => result.call_id = mistral_id(&result.call_id),
                // Mistral takes only a reply after a tool's result.
                Entry::User { .. } if self.is_mistral && matches!(adapted.last(), Some(Entry::Result(_))) => {
                    let parts = vec![Part::Text { text: "I have the results.".to_owned() }];
                    adapted.push(Entry::Assistant { origin: String::new(), parts });
                }
                _ => {}
            }
            adapted.push(entry);
        }
        Cow::Owned(adapted)
    }

    fn adapt_reply(&self, parts: &mut Vec<Part>) {
        if self.always_wants_reasoning && !matches!(parts.first(), Some(Part::Native { .. })) {
            parts.insert(0, Part::Native { fields: Object::new() });
        }
        let lacks_reasoning = |fields: &Object| fields.get("reasoning_content").is_none_or(|text| text == "");
        let mut is_first_call = true;
        for part in parts {
            match part {
                Part::Native { fields } if self.always_wants_reasoning && lacks_reasoning(fields) => {
                    fields.insert("reasoning_content".to_owned(), " ".into());
                }
                Part::Call(call) if self.is_mistral => call.id = mistral_id(&call.id),
                Part::Call(call) if self.is_gemini && std::mem::take(&mut is_first_call) => {
                    call.native
                        .entry("extra_content")
                        .or_insert(json!({ "google": { "thought_signature": NO_SIGNATURE } }));
                }
                _ => {}
            }
        }
    }
}

fn mistral_id(id: &str) -> String {
    let is_its_own = id.len() == MISTRAL_ID_CHARS && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if is_its_own { id.to_owned() } else { fingerprint(id).chars().take(MISTRAL_ID_CHARS).collect() }
}
