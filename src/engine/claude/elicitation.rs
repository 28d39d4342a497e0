//! Puts an MCP server's question to the user, and the user's answer to the CLI.

use serde::Serialize;
use serde_json::{Map, Value};

use super::wire::Elicitation;
use crate::event::{Answer, ApprovalRequested, Question, ToolStarted};

/// The id of the question that stands for a form with no field. Without one, a policy could agree in the user's name.
const CONFIRM: &str = "confirm";

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum Reply {
    Accept { content: Map<String, Value> },
    Decline,
}

pub(super) fn request(asked: &Elicitation, call: &ToolStarted) -> ApprovalRequested {
    let words: Vec<_> = [&asked.message].into_iter().chain(&asked.url).map(String::as_str).collect();
    let reason = Some(format!("The MCP server {} asks: {}", asked.mcp_server_name, words.join(" ")));
    let mut questions: Vec<_> = asked.requested_schema.questions().collect();
    if questions.is_empty() {
        let options = vec!["yes".to_owned(), "no".to_owned()];
        questions.push(Question { id: CONFIRM.to_owned(), text: "Go ahead?".to_owned(), options, multiple: false });
    }
    ApprovalRequested { reason, questions, ..ApprovalRequested::new(call) }
}

pub(super) fn reply(asked: &Elicitation, answer: &Answer) -> Reply {
    let is_yes = |choice: &String| ["y", "yes"].contains(&choice.to_lowercase().as_str());
    let has_fields = asked.requested_schema.questions().next().is_some();
    if answer.is_allowed() && (has_fields || answer.answers.get(CONFIRM).into_iter().flatten().all(is_yes)) {
        Reply::Accept { content: asked.requested_schema.filled(answer) }
    } else {
        Reply::Decline
    }
}
