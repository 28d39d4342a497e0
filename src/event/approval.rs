//! Asking for permission, and asking the user questions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Change, ToolKind, ToolStarted};

/// The agent waits for permission or, if there are `questions`, for answers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ApprovalRequested {
    /// The id to answer to. The runner sets it.
    pub id: String,
    /// The tool call that waits. It has already started.
    pub tool_id: String,
    /// What sort of thing the call does.
    pub kind: ToolKind,
    /// One line for a person.
    pub title: String,
    /// Why it needs approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The command that would run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// What the command would get beyond its sandbox, each in a few words, where the engine asks for no more than that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<String>,
    /// The changes that would be made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// The agent's questions to the user.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<Question>,
    /// Whether the policy decides it, so that its `approval_resolved` follows at once and nobody need be asked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub settled: bool,
}

impl ApprovalRequested {
    /// A request for the call that `tool` started.
    pub fn new(tool: &ToolStarted) -> Self {
        Self {
            tool_id: tool.id.clone(),
            kind: tool.kind,
            title: tool.title.clone(),
            command: tool.command.clone(),
            ..Self::default()
        }
    }
}

/// A question from the agent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Question {
    /// Its key in [`Answer::answers`].
    pub id: String,
    /// The question.
    pub text: String,
    /// Suggested answers. Any other text is an answer too.
    #[serde(default)]
    pub options: Vec<String>,
    /// Whether several may be chosen.
    #[serde(default)]
    pub multiple: bool,
}

/// The reply to an [`ApprovalRequested`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Answer {
    /// Whether the call may go on.
    pub decision: Decision,
    /// The choices for each question, by its id. In JSON a single choice may be a bare string.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "one_or_many")]
    pub answers: BTreeMap<String, Vec<String>>,
    /// Words for the model, such as why the call was denied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

fn one_or_many<'de, D: serde::Deserializer<'de>>(input: D) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a string or a list of strings")]
    enum Choices {
        One(String),
        Many(Vec<String>),
    }
    let as_list = |(id, choices)| match choices {
        Choices::One(choice) => (id, vec![choice]),
        Choices::Many(choices) => (id, choices),
    };
    Ok(BTreeMap::<String, Choices>::deserialize(input)?.into_iter().map(as_list).collect())
}

impl Answer {
    /// Adds a choice for the question `id`.
    pub fn with_choice(mut self, id: impl Into<String>, choice: impl Into<String>) -> Self {
        self.answers.entry(id.into()).or_default().push(choice.into());
        self
    }

    /// Adds words for the model.
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// Whether the call may go on.
    pub fn is_allowed(&self) -> bool {
        matches!(self.decision, Decision::Allow | Decision::AllowSession)
    }
}

impl From<Decision> for Answer {
    fn from(decision: Decision) -> Self {
        Self { decision, answers: BTreeMap::new(), message: None }
    }
}

/// Whether a call may go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// This once.
    Allow,
    /// Now, and whenever the same thing is asked again in this session.
    AllowSession,
    /// No.
    Deny,
    /// A decision from a later version. It is not a valid answer.
    #[serde(other)]
    Unknown,
}

/// A wait for approval ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ApprovalResolved {
    /// The request's id.
    pub id: String,
    /// What was decided.
    #[serde(flatten)]
    pub answer: Answer,
    /// Who decided.
    pub by: DecidedBy,
}

/// Who resolved an approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DecidedBy {
    /// The caller answered.
    User,
    /// The access level or the approval policy.
    Policy,
    /// Nobody: the call or the turn ended first.
    Cancel,
    /// A value from a later version.
    #[serde(other)]
    Unknown,
}
