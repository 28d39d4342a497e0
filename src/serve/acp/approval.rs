//! Putting an approval, or the agent's questions, to the client.

use agent_client_protocol_schema::v1 as acp;
use agent_client_protocol_schema::v1::PermissionOptionKind as Kind;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::content::{diffs, literal};
use super::updates::tool_kind;
use crate::event::{Answer, ApprovalRequested, Decision, Question};

const UNANSWERED: &str = "The user gave no answer here. If you need one, ask in your reply.";

pub(super) struct Asking<'a> {
    pub client: &'a Client,
    pub session: &'a acp::SessionId,
    pub request: ApprovalRequested,
    /// Whether the client can show a form.
    pub forms: bool,
    /// The wait is over, with or without the client.
    pub resolved: CancellationToken,
}

impl Asking<'_> {
    /// `None` means that the client cancelled the turn. Whatever else is not a clear yes is a denial.
    pub(super) async fn ask(&self) -> Option<Answer> {
        match self.request.questions.as_slice() {
            [] => self.permission().await,
            questions if self.forms => Some(self.form(questions).await),
            questions => self.one_by_one(questions).await,
        }
    }

    async fn permission(&self) -> Option<Answer> {
        let request = &self.request;
        let reason = request.reason.as_deref().map(|reason| literal(reason).into());
        // The title is one short line, and the user must see all that would run.
        let command = request.command.as_deref().filter(|command| *command != request.title);
        let content = reason.into_iter().chain(command.map(|command| literal(command).into()));
        let grants = request.grants.iter().map(|grant| literal(&format!("It would also get to {grant}")).into());
        let content: Vec<_> = content.chain(grants).chain(request.changes.iter().flat_map(diffs)).collect();
        let call = acp::ToolCallUpdateFields::new().title(request.title.clone()).content(content);
        let options = vec![
            acp::PermissionOption::new("allow", "Allow", Kind::AllowOnce),
            acp::PermissionOption::new("allow_session", "Allow in this session", Kind::AllowAlways),
            acp::PermissionOption::new("deny", "Reject", Kind::RejectOnce),
        ];
        let decision = match self.choose(call, options).await?.as_str() {
            "allow" => Decision::Allow,
            "allow_session" => Decision::AllowSession,
            _ => Decision::Deny,
        };
        Some(decision.into())
    }

    async fn one_by_one(&self, questions: &[Question]) -> Option<Answer> {
        if questions.iter().any(|question| question.options.is_empty()) {
            return Some(unanswered());
        }
        let mut answer = Answer::from(Decision::Allow);
        for question in questions {
            let offered = question
                .options
                .iter()
                .enumerate()
                .map(|(index, option)| acp::PermissionOption::new(index.to_string(), option, Kind::AllowOnce));
            let skip = acp::PermissionOption::new("deny", "Skip", Kind::RejectOnce);
            let mut call = acp::ToolCallUpdateFields::new().title(question.text.clone());
            call.content = self.request.reason.as_deref().map(|reason| vec![literal(reason).into()]);
            let chosen = self.choose(call, offered.chain([skip]).collect()).await?;
            match chosen.parse().ok().and_then(|index: usize| question.options.get(index)) {
                Some(choice) => answer = answer.with_choice(&question.id, choice),
                None => return Some(unanswered()),
            }
        }
        Some(answer)
    }

    /// The id of the chosen option, which is empty if the client chose none.
    async fn choose(&self, call: acp::ToolCallUpdateFields, options: Vec<acp::PermissionOption>) -> Option<String> {
        let call = call.kind(tool_kind(self.request.kind)).status(acp::ToolCallStatus::Pending);
        let call = acp::ToolCallUpdate::new(self.request.tool_id.clone(), call);
        let request = acp::RequestPermissionRequest::new(self.session.clone(), call, options);
        let response = self.client.request("session/request_permission", request, self.resolved.cancelled()).await;
        match response.map(|response: acp::RequestPermissionResponse| response.outcome) {
            Some(acp::RequestPermissionOutcome::Selected(selected)) => Some(selected.option_id.to_string()),
            Some(acp::RequestPermissionOutcome::Cancelled) => None,
            _ => Some(String::new()),
        }
    }

    async fn form(&self, questions: &[Question]) -> Answer {
        let mut schema = acp::ElicitationSchema::new();
        for (index, question) in questions.iter().enumerate() {
            let [choice, words] = field_names(index);
            let (title, options) = (question.text.clone(), question.options.clone());
            let field = acp::StringPropertySchema::new();
            let other = field.clone().title(if options.is_empty() { title.clone() } else { "Other".to_owned() });
            schema = match (options.is_empty(), question.multiple) {
                (true, _) => schema,
                (_, true) => schema.property(choice, acp::MultiSelectPropertySchema::new(options).title(title), false),
                (_, false) => schema.property(choice, field.title(title).enum_values(options), false),
            };
            schema = schema.property(words, other, false);
        }
        let call = acp::ToolCallId::new(self.request.tool_id.clone());
        let scope = acp::ElicitationSessionScope::new(self.session.clone()).tool_call_id(call);
        let form = acp::ElicitationFormMode::new(scope, schema);
        let message = self.request.reason.as_deref().unwrap_or("The agent needs your answer.");
        let request = acp::CreateElicitationRequest::new(form, message);
        let response = self.client.request("elicitation/create", request, self.resolved.cancelled()).await;
        let action = response.map(|response: acp::CreateElicitationResponse| response.action);
        let Some(acp::ElicitationAction::Accept(accepted)) = action else { return unanswered() };

        let (mut fields, mut answer) = (accepted.content.unwrap_or_default(), Answer::from(Decision::Allow));
        for (index, question) in questions.iter().enumerate() {
            let given = field_names(index).into_iter().flat_map(|name| match fields.remove(&name) {
                Some(acp::ElicitationContentValue::String(one)) => vec![one],
                Some(acp::ElicitationContentValue::StringArray(many)) => many,
                _ => Vec::new(),
            });
            for choice in given.filter(|choice| !choice.trim().is_empty()) {
                answer = answer.with_choice(&question.id, choice);
            }
        }
        if answer.answers.is_empty() { unanswered() } else { answer }
    }
}

/// The fields for a choice and for the user's own words. A form's fields are sorted by name.
fn field_names(index: usize) -> [String; 2] {
    [format!("q{index:02}"), format!("q{index:02}_other")]
}

fn unanswered() -> Answer {
    Answer::from(Decision::Deny).with_message(UNANSWERED)
}
