//! What requests leave out because the provider cannot take it.
//!
//! An image stays in the history, so one that a model rejects would otherwise fail every later turn.

use std::borrow::Cow;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use super::Request;
use super::catalog::Target;
use crate::base::text;
use crate::engine::direct::entry::{CallResult, Entry};
use crate::event::Notice;
use crate::{Error, ErrorKind};

const ABOUT_IMAGES: [&str; 3] = ["image", "multimodal", "vision"];
const ABOUT_SCHEMAS: [&str; 5] = ["schema", "response_format", "output_config", "output format", "grammar"];
const MAX_CAUSE_CHARS: usize = 300;

pub(crate) struct Omissions {
    no_images: AtomicBool,
    no_strict_schema: AtomicBool,
}

impl Omissions {
    pub(super) fn new(target: &Target) -> Self {
        let is_strict = target.provider.settings.strict_schemas == Some(true);
        Self { no_images: false.into(), no_strict_schema: (!is_strict).into() }
    }

    /// Gives up what `error` complains of, if `request` had it. Each thing is given up once.
    pub(crate) fn add(&self, target: &Target, error: &Error, request: &Request<'_>) -> Option<Notice> {
        let words = error.message.to_lowercase().replace(&target.model.to_lowercase(), "");
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
        // llama-server turns an image down with status 500.
        let is_rejection = error.kind == ErrorKind::InvalidRequest || words.contains("not supported");
        if !is_rejection {
            return None;
        }
        let (model, cause) =
            (target.id(), text::summary(&target.provider.redact(error.message.clone()), MAX_CAUSE_CHARS));
        if says(&ABOUT_IMAGES) && request.images().next().is_some() && !self.no_images.swap(true, Relaxed) {
            let message = format!("{model} rejected an image, so it goes on without seeing any ({cause})");
            return Some(Notice::warning("images_dropped", message));
        }
        if says(&ABOUT_SCHEMAS) && request.schema.is_some() && !self.no_strict_schema.swap(true, Relaxed) {
            let message = format!("{model} cannot enforce the schema, so only the prompt asks for it ({cause})");
            return Some(Notice::info("schema_not_enforced", message));
        }
        None
    }

    pub(super) fn schema<'a>(&self, request: &Request<'a>) -> Option<&'a Value> {
        request.schema.filter(|_| !self.no_strict_schema.load(Relaxed))
    }

    pub(super) fn messages<'a>(&self, messages: &'a [Entry]) -> Cow<'a, [Entry]> {
        let mut messages = Cow::Borrowed(messages);
        if self.no_images.load(Relaxed) {
            messages.to_mut().iter_mut().for_each(replace_images_with_notes);
        }
        messages
    }
}

fn replace_images_with_notes(entry: &mut Entry) {
    if let Entry::User { text, images, .. } | Entry::Result(CallResult { text, images, .. }) = entry {
        text.extend(
            images.drain(..).map(|image| format!("\n\n[The image {} could not be shown to you.]", image.name())),
        );
    }
}
