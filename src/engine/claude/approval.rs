//! Puts a permission request to the user, and the user's answer to the CLI.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::calls::QUESTION_TOOL;
use super::send::Behavior;
use super::wire::Permission;
use crate::base::files::{ReadError, read_text};
use crate::event::{Answer, ApprovalRequested, Change, ChangeKind, Question, ToolKind, ToolStarted};
use crate::workspace::Bounds;

/// A larger file is named without a diff.
const MAX_DIFFED_BYTES: u64 = 4 << 20;

#[derive(Default, Deserialize)]
struct Questions {
    questions: Vec<AskedQuestion>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AskedQuestion {
    question: String,
    #[serde(default)]
    options: Vec<Choice>,
    #[serde(default)]
    multi_select: bool,
}

#[derive(Deserialize)]
struct Choice {
    label: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EditInput {
    content: Option<String>,
    old_string: Option<String>,
    new_string: String,
    replace_all: bool,
}

/// `reason` is kinet's own, which goes before the CLI's.
pub(super) fn request(
    call: &ToolStarted,
    permission: &Permission,
    reason: Option<String>,
    bounds: &Bounds,
) -> ApprovalRequested {
    let blocked = permission.blocked_path.as_ref().map(|path| format!("It touches {path}"));
    let mut request = ApprovalRequested::new(call);
    request.reason = reason.or_else(|| permission.decision_reason.clone()).or(blocked);
    request.changes.extend(proposed_change(call, bounds));
    request.questions = questions(call);
    request
}

/// The user's answer, in the CLI's terms.
pub(super) fn behavior(call: &ToolStarted, answer: Answer) -> Behavior {
    if !answer.is_allowed() {
        return Behavior::Deny { message: answer.message.unwrap_or_else(|| "The user did not allow this.".to_owned()) };
    }
    let chosen = |question: Question| Some((question.text, answer.answers.get(&question.id)?.join(", ").into()));
    let answers: Map<String, Value> = questions(call).into_iter().filter_map(chosen).collect();
    let mut input = call.input.clone();
    if let Some(input) = input.as_object_mut().filter(|_| call.name == QUESTION_TOOL) {
        input.insert("answers".to_owned(), answers.into());
    }
    Behavior::Allow { updated_input: input }
}

fn questions(call: &ToolStarted) -> Vec<Question> {
    let asked = Questions::deserialize(&call.input).ok().filter(|_| call.name == QUESTION_TOOL).unwrap_or_default();
    let question = |(asked, number): (AskedQuestion, u32)| Question {
        id: format!("q{number}"),
        text: asked.question,
        options: asked.options.into_iter().map(|choice| choice.label).collect(),
        multiple: asked.multi_select,
    };
    asked.questions.into_iter().zip(1..).map(question).collect()
}

/// What an edit would do to the file as it now stands. A hidden file is only named.
pub(super) fn proposed_change(call: &ToolStarted, bounds: &Bounds) -> Option<Change> {
    let path = call.paths.first().filter(|_| call.kind == ToolKind::Edit)?;
    let without_diff = || Some(Change::from_hunks(path, ChangeKind::Modify, ""));
    let before = match read_text(path, MAX_DIFFED_BYTES) {
        Ok(text) if bounds.objection_to_reading(path).is_none() => Some(text),
        Err(ReadError::Absent) => None,
        _ => return without_diff(),
    };
    let edit = EditInput::deserialize(&call.input).unwrap_or_default();
    let after = match (edit.content, edit.old_string, &before) {
        (Some(content), ..) => content,
        (_, Some(old), Some(before)) if before.contains(&old) => {
            before.replacen(&old, &edit.new_string, if edit.replace_all { usize::MAX } else { 1 })
        }
        (_, Some(_), None) => edit.new_string,
        _ => return without_diff(),
    };
    Some(Change::between(path, before.as_deref(), Some(&after)))
}
