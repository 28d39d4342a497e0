//! The host's tools, as Codex's dynamic tools.

use serde::Serialize;
use serde_json::Value;

use crate::base::text::fingerprint;
use crate::engine::Setup;
use crate::tool::ToolResult;

/// Stored fingerprints depend on the order of its fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    r#type: &'static str,
    name: String,
    description: String,
    input_schema: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallResult {
    success: bool,
    content_items: Vec<Content>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Content {
    InputText { text: String },
    InputImage { image_url: String },
}

/// The list for `thread/start`, which fixes it for the life of the thread.
pub(super) fn specs(setup: &Setup) -> Vec<Spec> {
    let specs = setup.tools.iter().map(|tool| tool.spec());
    let mut specs: Vec<_> = specs
        .map(|it| Spec {
            description: it.description,
            input_schema: it.input_schema,
            name: it.name,
            r#type: "function",
        })
        .collect();
    specs.sort_by(|a, b| a.name.cmp(&b.name));
    specs
}

pub(super) fn specs_fingerprint(setup: &Setup) -> Option<String> {
    (!setup.tools.is_empty()).then(|| fingerprint(serde_json::to_value(specs(setup)).unwrap_or_default().to_string()))
}

pub(super) fn result(result: Result<ToolResult, String>) -> CallResult {
    let success = result.is_ok();
    let ToolResult { text, images, .. } = result.unwrap_or_else(ToolResult::from);
    let images = images.iter().map(|image| Content::InputImage { image_url: image.data_url() });
    CallResult { success, content_items: [Content::InputText { text }].into_iter().chain(images).collect() }
}
