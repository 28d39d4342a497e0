//! The `ask_user` tool.

use serde::Deserialize;
use serde_json::json;

use super::workspace::{Context, Output, arguments};
use crate::blocks::paragraphs;
use crate::engine::host_tools::CallFailure;
use crate::event::{ApprovalRequested, Question, ToolStatus};
use crate::tool::ToolSpec;

const ID: &str = "q1";
const NO_ANSWER: &str = "The user gave no answer. Decide for yourself, and say what you assumed.";

pub(super) fn spec() -> ToolSpec {
    let properties = json!({
        "question": { "type": "string" },
        "options": { "type": "array", "items": { "type": "string" } },
        "multiple": { "type": "boolean" },
    });
    ToolSpec::new("ask_user", "Ask the user what only they can decide.", arguments(properties, &["question"]))
}

#[derive(Deserialize)]
pub(super) struct Ask {
    pub question: String,
    options: Option<Vec<String>>,
    multiple: Option<bool>,
}

impl Ask {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        if self.question.trim().is_empty() {
            return Err("`question` must not be empty.".to_owned().into());
        }
        let (options, multiple) = (self.options.unwrap_or_default(), self.multiple.unwrap_or_default());
        let questions = vec![Question { id: ID.to_owned(), text: self.question, options, multiple }];
        let answer =
            context.io.ask(ApprovalRequested { questions, ..ApprovalRequested::new(context.started) }).await.await;
        let choices = answer.answers.get(ID).filter(|_| answer.is_allowed()).map(|choices| choices.join("\n"));
        let said = Some(paragraphs(choices.iter().chain(&answer.message))).filter(|said| !said.is_empty());
        let message = said.unwrap_or_else(|| NO_ANSWER.to_owned());
        if answer.is_allowed() { Ok(message.into()) } else { Err(CallFailure { status: ToolStatus::Denied, message }) }
    }
}
