//! Codex's requests as approvals, and the answers to them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use super::wire::{ServerRequest, Subject, unwrap_shell};
use crate::engine::form::Form;
use crate::engine::kit::rpc::Empty;
use crate::event::{Answer, ApprovalRequested, Question, ToolKind, ToolStarted};

/// The result of a request for approval.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Verdict {
    Decision { decision: Choice },
    Grant { permissions: Value, scope: &'static str },
    NoGrant { permissions: Empty },
    Answers { answers: BTreeMap<String, Chosen> },
    Form { action: Choice, content: Option<Map<String, Value>> },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Choice {
    Accept,
    Decline,
}

#[derive(Serialize)]
pub(super) struct Chosen {
    answers: Vec<String>,
}

/// A tool call to hang the request on, for one that Codex shows no item for.
pub(super) fn stand_in(request: &ServerRequest, id: String) -> ToolStarted {
    match &request.subject {
        Subject::Command(command) => {
            let tool = ToolStarted::new(id, "exec_command", ToolKind::Execute);
            command.iter().fold(tool, |tool, command| tool.with_command(unwrap_shell(command)))
        }
        Subject::FileChange => ToolStarted::new(id, "apply_patch", ToolKind::Edit),
        // The title says what is asked for, so that allowing one grant for the session does not allow another.
        Subject::Permissions(permissions) => ToolStarted {
            title: format!("request_permissions {permissions}"),
            input: permissions.clone(),
            ..ToolStarted::new(id, "request_permissions", ToolKind::Other)
        },
        Subject::Questions(_) => ToolStarted::new(id, "request_user_input", ToolKind::Other),
        Subject::Elicitation(form) => ToolStarted::new(id, format!("mcp__{}", form.server_name), ToolKind::Other),
    }
}

/// Adds what `request` says to the approval of its tool call.
pub(super) fn describe(request: &ServerRequest, approval: &mut ApprovalRequested) {
    approval.reason.clone_from(&request.reason);
    approval.grants.clone_from(&request.grants);
    match &request.subject {
        // It may be one part of the item's command line.
        Subject::Command(Some(command)) => approval.command = Some(unwrap_shell(command)),
        Subject::Command(None) | Subject::FileChange | Subject::Permissions(_) => {}
        Subject::Questions(questions) => {
            approval.questions.extend(questions.iter().map(|question| Question {
                id: question.id.clone(),
                text: question.question.clone(),
                options: question.options.iter().flatten().map(|choice| choice.label.clone()).collect(),
                multiple: false,
            }));
        }
        Subject::Elicitation(form) => {
            let words: Vec<_> = form.message.iter().chain(&form.url).map(String::as_str).collect();
            approval.reason = Some(words.join(" ")).filter(|reason| !reason.is_empty());
            approval.questions.extend(form.requested_schema.iter().flat_map(Form::questions));
        }
    }
}

/// The result that carries `answer`. It never grants more than the one call, since the runner remembers the rest.
pub(super) fn result(subject: &Subject, answer: &Answer) -> Verdict {
    let allowed = answer.is_allowed();
    let choice = if allowed { Choice::Accept } else { Choice::Decline };
    match subject {
        Subject::Command(_) | Subject::FileChange => Verdict::Decision { decision: choice },
        Subject::Permissions(wanted) if allowed => Verdict::Grant { permissions: wanted.clone(), scope: "turn" },
        Subject::Permissions(_) => Verdict::NoGrant { permissions: Empty {} },
        Subject::Questions(_) => {
            let given = answer.answers.clone().into_iter().filter(|_| allowed);
            Verdict::Answers { answers: given.map(|(id, answers)| (id, Chosen { answers })).collect() }
        }
        Subject::Elicitation(form) => {
            let given = form.requested_schema.as_ref().map(|form| form.filled(answer)).unwrap_or_default();
            Verdict::Form { action: choice, content: allowed.then_some(given) }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::wire::Frame;
    use super::*;
    use crate::event::Decision;

    fn result(subject: &Subject, answer: &Answer) -> Value {
        json!(super::result(subject, answer))
    }

    fn ask(method: &str, params: Value) -> (ApprovalRequested, Subject) {
        let line = json!({ "id": 0, "method": method, "params": params }).to_string();
        let Frame::Approval(_, request) = Frame::parse(line.as_bytes()) else { panic!("{line}") };
        let mut approval = ApprovalRequested::new(&stand_in(&request, "call".into()));
        describe(&request, &mut approval);
        (approval, request.subject)
    }

    #[test]
    fn questions_go_out_and_their_answers_come_back() {
        let question = json!({ "id": "db", "question": "Which?", "options": [{ "label": "SQLite" }] });
        let (approval, subject) = ask("item/tool/requestUserInput", json!({ "questions": [question] }));
        let expected =
            Question { id: "db".into(), text: "Which?".into(), options: vec!["SQLite".into()], multiple: false };
        assert_eq!(approval.questions, [expected]);
        let answer = Answer::from(Decision::Allow).with_choice("db", "SQLite");
        assert_eq!(result(&subject, &answer), json!({ "answers": { "db": { "answers": ["SQLite"] } } }));
    }

    #[test]
    fn a_form_is_answered_in_its_own_types() {
        let fields = json!({ "count": { "type": "integer" }, "name": { "type": "string" } });
        let params = json!({ "serverName": "db", "message": "Fill in", "requestedSchema": { "properties": fields } });
        let (approval, subject) = ask("mcpServer/elicitation/request", params);
        assert_eq!((approval.reason.as_deref(), approval.questions.len()), (Some("Fill in"), 2));
        let answer = Answer::from(Decision::Allow).with_choice("count", "3").with_choice("name", "3");
        assert_eq!(result(&subject, &answer), json!({ "action": "accept", "content": { "count": 3, "name": "3" } }));
    }

    #[test]
    fn an_approval_shows_all_that_it_grants() {
        let entries = json!([{ "access": "write", "path": { "type": "path", "path": "/cache" } }]);
        let wanted =
            json!({ "network": { "enabled": true }, "fileSystem": { "entries": entries }, "new": 1, "no": null });
        let params = json!({ "additionalPermissions": wanted, "networkApprovalContext": { "host": "a.invalid" } });
        let (mut approval, _) = ask("item/commandExecution/requestApproval", params);
        approval.grants.sort();
        assert_eq!(approval.grants, ["connect to a.invalid", "new 1", "use the network", "write /cache"]);
    }

    #[test]
    fn a_shell_that_the_model_brought_is_shown() {
        let shown = ["/bin/bash -lc ls", "./sh -c ls", "/project/bin/bash -c ls"].map(unwrap_shell);
        assert_eq!(shown, ["ls", "./sh -c ls", "/project/bin/bash -c ls"]);
    }

    #[test]
    fn a_denial_grants_no_permission() {
        let wanted = json!({ "network": { "enabled": true } });
        let (_, subject) = ask("item/permissions/requestApproval", json!({ "permissions": wanted }));
        assert_eq!(result(&subject, &Decision::Deny.into()), json!({ "permissions": {} }));
        assert_eq!(result(&subject, &Decision::AllowSession.into()), json!({ "permissions": wanted, "scope": "turn" }));
    }
}
