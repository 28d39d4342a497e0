//! Asking again in another way, when a provider refuses a part of a request.

use super::Request;
use super::lessons::Lesson;
use super::target::Target;
use crate::base::text;
use crate::engine::provider_settings::ProviderApi;
use crate::event::Notice;
use crate::tool::Image;
use crate::{Error, ErrorKind};

const MAX_CAUSE_CHARS: usize = 300;
const ABOUT_ROUTES: [&str; 4] = ["http 404", "http 405", "http 501", "not a model's answer"];
const ABOUT_IMAGES: [&str; 3] = ["image", "multimodal", "vision"];
const ABOUT_SIZE: [&str; 5] = ["exceed", "too large", "too big", "size", "dimension"];
const ABOUT_SIGHT: [&str; 6] =
    ["not support", "only supported", "no endpoints", "multimodal", "vision", "unknown variant"];
const ABOUT_SCHEMAS: [&str; 6] =
    ["schema", "response_format", "output_config.format", "output format", "text.format", "grammar"];

/// Learns from `error` what to change, if `request` had what it complains of. Each thing changes once.
///
/// Gives `None` if nothing changed, and otherwise what the user should know of it.
pub(crate) fn recover(target: &Target, error: &Error, request: &Request<'_>) -> Option<Vec<Notice>> {
    // The model's name may hold such a word as "vision". A very short one may be part of any word.
    let name = if target.model.len() > 5 { target.model.to_lowercase() } else { String::new() };
    let words = error.message.to_lowercase().replace(&name, "");
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    let (api, learn) = (target.api(), |lesson| target.lessons.learn(lesson));
    let cause = text::summary(&target.provider.redact(error.message.clone()), MAX_CAUSE_CHARS);

    let is_a_guess =
        target.provider.settings.api.is_none() && matches!(api, ProviderApi::Responses | ProviderApi::Ollama);
    let is_invalid = error.kind == ErrorKind::InvalidRequest;
    // A route that is there answers 404 for a model that is not.
    let lacks_route = says(&ABOUT_ROUTES) && !says(&["model `", "model '", "model \"", "deployment"]);
    if is_a_guess && (lacks_route || is_invalid && says(&["/responses", "responses api"])) && learn(Lesson::OnlyChat) {
        return Some(Vec::new());
    }
    // llama-server turns an image down with status 500.
    if !is_invalid && !says(&["not supported"]) {
        return None;
    }
    if says(&ABOUT_IMAGES) {
        let shown = request.images().filter(|image| !target.lessons.is_rejected(image));
        let rejected: Vec<&Image> = match (says(&ABOUT_SIZE), says(&ABOUT_SIGHT)) {
            (true, _) => shown.max_by_key(|image| image.base64().len()).into_iter().collect(),
            (false, true) => shown.collect(),
            (false, false) => shown.last().into_iter().collect(),
        };
        if !rejected.is_empty() {
            rejected.iter().for_each(|image| target.lessons.reject(image));
            let names = rejected.iter().map(|image| image.name()).collect::<Vec<_>>().join(", ");
            let message = format!("{} rejected an image, so it goes on without seeing {names} ({cause})", target.id());
            return Some(vec![Notice::warning("images_dropped", message)]);
        }
    }
    if says(&ABOUT_SCHEMAS) && request.schema.is_some() && target.enforces_schemas() && learn(Lesson::NoStrictSchema) {
        let message = format!("{} cannot enforce the schema, so only the prompt asks for it ({cause})", target.id());
        return Some(vec![Notice::info("schema_not_enforced", message)]);
    }
    let lesson = match api {
        ProviderApi::Anthropic if target.asks_for_updates() && says(&["display", "adaptive", "anthropic-beta"]) => {
            Lesson::NoSummary
        }
        ProviderApi::Responses if says(&["summar"]) => Lesson::NoSummary,
        ProviderApi::Responses if says(&["encrypted content is not supported", "'include'", "'reasoning'"]) => {
            Lesson::NoReasoning
        }
        ProviderApi::OpenAi if says(&["reasoning_content"]) && says(&["must be passed", "missing"]) => {
            Lesson::AlwaysReasoning
        }
        ProviderApi::OpenAi if says(&["max_completion_tokens"]) && !says(&ABOUT_SIZE) => Lesson::OtherLimitName,
        _ => return None,
    };
    learn(lesson).then(Vec::new)
}
