//! Bounds on what a tool call puts in events. The model gets what its engine gives it, whatever is cut here.
//!
//! Keys are redacted first, since half of one would no longer be recognised.

use serde_json::Value;

use crate::base::redact::Redactor;
use crate::base::text;
use crate::event::{Change, ToolCompleted};

const OUTPUT_CHARS: usize = 32_000;
const DIFF_CHARS: usize = 64_000;
const INPUT_STRING_CHARS: usize = 64_000;
const LIVE_OUTPUT_BYTES: usize = 1 << 20;

pub(super) fn result(end: &mut ToolCompleted, redactor: &Redactor) {
    if let Some(output) = &mut end.output {
        end.truncated |= cut_middle(output, OUTPUT_CHARS, redactor);
    }
    end.changes.iter_mut().for_each(|one| change(one, redactor));
}

pub(super) fn change(change: &mut Change, redactor: &Redactor) {
    let Some(diff) = change.diff.as_mut().filter(|diff| diff.len() > DIFF_CHARS) else { return };
    redactor.text(diff);
    let kept = text::head(diff, DIFF_CHARS);
    if kept.len() < diff.len() {
        diff.truncate(kept.rfind('\n').map_or(kept.len(), |end| end + 1));
        change.truncated = true;
    }
}

pub(super) fn input(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => drop(cut_middle(text, INPUT_STRING_CHARS, redactor)),
        Value::Array(items) => items.iter_mut().for_each(|item| input(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| input(field, redactor)),
        _ => {}
    }
}

/// Lets a call's first mebibyte of live output through, and says where it stops.
pub(super) fn live_output(output: &mut String, streamed_bytes: &mut usize) {
    let before = *streamed_bytes;
    *streamed_bytes = before.saturating_add(output.len());
    if before > LIVE_OUTPUT_BYTES {
        output.clear();
    } else if *streamed_bytes > LIVE_OUTPUT_BYTES {
        let end = (0..=LIVE_OUTPUT_BYTES - before).rfind(|end| output.is_char_boundary(*end));
        output.truncate(end.unwrap_or(0));
        output.push_str("\n[… live output cut by kinet …]\n");
    }
}

fn cut_middle(text: &mut String, chars: usize, redactor: &Redactor) -> bool {
    if text.len() <= chars {
        return false;
    }
    redactor.text(text);
    text::cut_middle(text, chars).map(|cut| *text = cut).is_some()
}
