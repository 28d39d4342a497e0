//! What a provider's refusals have taught of it. It holds until the conversation is opened again.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Mutex;

use super::Request;
use crate::base::lock;
use crate::engine::direct::entry::{CallResult, Entry};
use crate::tool::Image;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lesson {
    /// It has no route but chat completions.
    OnlyChat,
    NoStrictSchema,
    /// It does not show the model's thinking, in summaries or as updates.
    NoSummary,
    /// The model does not reason.
    NoReasoning,
    /// It knows the output limit by the other of its two names.
    OtherLimitName,
    /// It demands `reasoning_content` on every earlier reply.
    AlwaysReasoning,
}

#[derive(Default)]
pub(super) struct Lessons {
    learned: Mutex<HashSet<Lesson>>,
    /// An image stays in the history, so one that was rejected would otherwise fail every later turn.
    rejected_images: Mutex<Vec<Image>>,
}

impl Lessons {
    pub(super) fn has(&self, lesson: Lesson) -> bool {
        lock(&self.learned).contains(&lesson)
    }

    /// Gives whether it was new.
    pub(super) fn learn(&self, lesson: Lesson) -> bool {
        lock(&self.learned).insert(lesson)
    }

    pub(super) fn is_rejected(&self, image: &Image) -> bool {
        lock(&self.rejected_images).contains(image)
    }

    pub(super) fn reject(&self, image: &Image) {
        lock(&self.rejected_images).push(image.clone());
    }

    /// The messages of `request`, with a note in place of each rejected image.
    pub(super) fn showable<'a>(&self, request: &Request<'a>) -> Cow<'a, [Entry]> {
        if !request.images().any(|image| self.is_rejected(image)) {
            return Cow::Borrowed(request.messages);
        }
        let mut messages = request.messages.to_vec();
        for entry in &mut messages {
            if let Entry::User { text, images, .. } | Entry::Result(CallResult { text, images, .. }) = entry {
                let rejected = images.extract_if(.., |image| self.is_rejected(image));
                text.extend(
                    rejected.map(|image| format!("\n\n[The image {} could not be shown to you.]", image.name())),
                );
            }
        }
        Cow::Owned(messages)
    }
}
