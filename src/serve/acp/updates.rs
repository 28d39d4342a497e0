//! Events as session updates.

use std::collections::HashMap;

use agent_client_protocol_schema::v1 as acp;

use super::content::{diffs, literal, location};
use crate::event::{
    Notice, NoticeLevel, Plan, PlanStatus, Quota, Text, ToolCompleted, ToolKind, ToolStarted, ToolStatus, Usage,
};
use crate::{AgentEvent, Event};

/// An update replaces a call's content, so a running call shows only this much of the end of its output.
const TAIL_BYTES: usize = 4096;
/// Once the output is longer than that, updates are this far apart.
const TAIL_INTERVAL_MS: u64 = 250;
const WITHDRAWN: &str = "\n\n*(Interrupted. Disregard the text above.)*\n\n";

#[derive(Default)]
pub(super) struct Updates {
    shows_notices: bool,
    usage: Usage,
    quota: Quota,
    running: HashMap<String, RunningCall>,
    /// The call that each open approval holds up.
    approvals: HashMap<String, String>,
    /// The open texts that the client has seen part of, and whether each is reasoning.
    begun: HashMap<String, bool>,
}

#[derive(Default)]
struct RunningCall {
    tail: String,
    shown_at: u64,
}

impl Updates {
    pub(super) fn new(shows_notices: bool) -> Self {
        Self { shows_notices, ..Self::default() }
    }

    /// Follows the deltas.
    pub(super) fn live(&mut self, event: Event) -> Option<acp::SessionUpdate> {
        let is_reasoning = matches!(event.body, AgentEvent::ReasoningDelta(_));
        match (event.body, event.agent) {
            (AgentEvent::TextDelta(text) | AgentEvent::ReasoningDelta(text), None) => {
                self.begun.insert(text.id.clone(), is_reasoning);
                Some(words(text, is_reasoning))
            }
            (AgentEvent::TextCompleted(text) | AgentEvent::ReasoningCompleted(text), None) => {
                self.begun.remove(&text.id);
                None
            }
            (AgentEvent::Retracted(void), None) => {
                let is_reasoning = self.begun.remove(&void.id)?;
                // A client that knows this mark takes the text back instead.
                let mark = serde_json::Map::from_iter([("retry".to_owned(), true.into())]);
                Some(as_words(chunk(Text::new(void.id, WITHDRAWN)).meta(mark), is_reasoning))
            }
            (AgentEvent::TextCompleted(text), Some(call)) => self.progress(call, &(text.text + "\n"), event.time),
            (AgentEvent::ToolOutput(output), _) => self.progress(output.id, &output.text, event.time),
            (AgentEvent::ApprovalRequested(request), _) => {
                self.approvals.insert(request.id, request.tool_id);
                None
            }
            (AgentEvent::ApprovalResolved(resolved), _) => {
                let call = self.approvals.remove(&resolved.id)?;
                let goes_on = resolved.answer.is_allowed() && self.running.contains_key(&call);
                goes_on.then(|| {
                    call_update(call, acp::ToolCallUpdateFields::new().status(acp::ToolCallStatus::InProgress))
                })
            }
            (AgentEvent::Notice(notice), _) => self.notice(notice, event.seq),
            (AgentEvent::EngineSwitched(switch), _) => {
                self.notice(Notice::warning("engine_switched", switch.to_string()), event.seq)
            }
            (AgentEvent::Quota(quota), _) => {
                let words = quota.warning(&std::mem::replace(&mut self.quota, quota), event.time)?;
                self.notice(Notice::warning("quota", words), event.seq)
            }
            (body, agent) => self.lasting(body, agent.is_some()),
        }
    }

    /// Follows the completed texts, and adds the user's side.
    pub(super) fn replayed(&mut self, event: Event) -> Option<acp::SessionUpdate> {
        let user = |text: String| {
            let id = format!("user-{}", event.seq.unwrap_or_default());
            Some(acp::SessionUpdate::UserMessageChunk(chunk(Text::new(id, text))))
        };
        match (event.body, event.agent.is_some()) {
            (AgentEvent::TurnStarted(start), _) => {
                user(start.attachments.iter().fold(start.prompt, |text, name| format!("{text}\n[image: {name}]")))
            }
            (AgentEvent::Steered(message), _) => user(message.text),
            (AgentEvent::TextCompleted(text), false) => Some(words(text, false)),
            (AgentEvent::ReasoningCompleted(text), false) => Some(words(text, true)),
            (body, is_sub_agent) => self.lasting(body, is_sub_agent),
        }
    }

    /// What reads the same live and in a replay.
    fn lasting(&mut self, body: AgentEvent, is_sub_agent: bool) -> Option<acp::SessionUpdate> {
        match body {
            AgentEvent::ToolStarted(call) => {
                self.running.insert(call.id.clone(), RunningCall::default());
                Some(started(call))
            }
            AgentEvent::ToolCompleted(call) => {
                let tail = self.running.remove(&call.id).unwrap_or_default().tail;
                Some(completed(call, tail))
            }
            AgentEvent::PlanUpdated(steps) if !is_sub_agent => Some(plan(steps)),
            AgentEvent::Usage(mut usage) => {
                if is_sub_agent {
                    (usage.context_tokens, usage.context_window) = (None, None);
                }
                self.usage += &usage;
                let cost = self.usage.cost_usd.map(|amount| acp::Cost::new(amount, "USD"));
                let update = acp::UsageUpdate::new(self.usage.context_tokens?, self.usage.context_window?);
                Some(acp::SessionUpdate::UsageUpdate(update.cost(cost)))
            }
            _ => None,
        }
    }

    fn progress(&mut self, id: String, more: &str, time: u64) -> Option<acp::SessionUpdate> {
        let call = self.running.get_mut(&id)?;
        call.tail += more;
        if let Some(excess) = call.tail.len().checked_sub(TAIL_BYTES) {
            let start = (excess..).find(|&index| call.tail.is_char_boundary(index))?;
            call.tail.drain(..start);
            if time.abs_diff(call.shown_at) < TAIL_INTERVAL_MS {
                return None;
            }
        }
        call.shown_at = time;
        Some(call_update(id, acp::ToolCallUpdateFields::new().content(vec![literal(&call.tail).into()])))
    }

    fn notice(&self, notice: Notice, seq: Option<u64>) -> Option<acp::SessionUpdate> {
        let is_warning = notice.level == NoticeLevel::Warning;
        if self.shows_notices {
            let severity = if is_warning { acp::NoticeSeverity::Warning } else { acp::NoticeSeverity::Info };
            return Some(acp::SessionUpdate::Notice(acp::Notice::new(severity, notice.message)));
        }
        let text = format!("\n\n{}\n\n", literal(&format!("kinet: {}", notice.message)));
        is_warning.then(|| words(Text::new(format!("notice-{}", seq.unwrap_or_default()), text), false))
    }
}

pub(super) fn tool_kind(kind: ToolKind) -> acp::ToolKind {
    match kind {
        ToolKind::Read => acp::ToolKind::Read,
        ToolKind::Edit => acp::ToolKind::Edit,
        ToolKind::Search => acp::ToolKind::Search,
        ToolKind::Execute => acp::ToolKind::Execute,
        ToolKind::Fetch => acp::ToolKind::Fetch,
        ToolKind::Agent => acp::ToolKind::Think,
        _ => acp::ToolKind::Other,
    }
}

fn chunk(text: Text) -> acp::ContentChunk {
    acp::ContentChunk::new(text.text.into()).message_id(acp::MessageId::new(text.id))
}

fn words(text: Text, is_reasoning: bool) -> acp::SessionUpdate {
    as_words(chunk(text), is_reasoning)
}

fn as_words(chunk: acp::ContentChunk, is_reasoning: bool) -> acp::SessionUpdate {
    if is_reasoning {
        acp::SessionUpdate::AgentThoughtChunk(chunk)
    } else {
        acp::SessionUpdate::AgentMessageChunk(chunk)
    }
}

fn call_update(id: String, fields: acp::ToolCallUpdateFields) -> acp::SessionUpdate {
    acp::SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id, fields))
}

fn started(call: ToolStarted) -> acp::SessionUpdate {
    let locations = call.paths.iter().map(|path| acp::ToolCallLocation::new(path.to_string_lossy().into_owned()));
    let update = acp::ToolCall::new(call.id, call.title)
        .name(call.name)
        .kind(tool_kind(call.kind))
        .status(acp::ToolCallStatus::InProgress)
        .locations(locations.collect())
        .raw_input(Some(call.input).filter(|input| !input.is_null()));
    acp::SessionUpdate::ToolCall(update)
}

fn completed(call: ToolCompleted, tail: String) -> acp::SessionUpdate {
    let mut content: Vec<_> = call.changes.iter().flat_map(diffs).collect();
    let output = call.output.unwrap_or(tail);
    content.extend((!output.trim().is_empty()).then(|| literal(&output).into()));
    let remark = match (call.status, call.exit_code) {
        (ToolStatus::Denied, _) => Some("Denied.".to_owned()),
        (ToolStatus::Held, _) => Some("Held until the agent has read its rules.".to_owned()),
        (ToolStatus::Cancelled, _) => Some("Cancelled.".to_owned()),
        (_, code) => code.filter(|code| *code != 0).map(|code| format!("Exit status {code}.")),
    };
    content.extend(remark.map(Into::into));
    let is_ok = call.status == ToolStatus::Ok;
    let status = if is_ok { acp::ToolCallStatus::Completed } else { acp::ToolCallStatus::Failed };
    let mut fields = acp::ToolCallUpdateFields::new().status(status).content(content);
    fields.raw_output = call.exit_code.map(|code| serde_json::json!({ "exitCode": code }));
    fields.locations = (!call.changes.is_empty()).then(|| call.changes.iter().map(location).collect());
    call_update(call.id, fields)
}

fn plan(plan: Plan) -> acp::SessionUpdate {
    let entries = plan.steps.into_iter().map(|step| {
        let status = match step.status {
            PlanStatus::InProgress => acp::PlanEntryStatus::InProgress,
            PlanStatus::Completed => acp::PlanEntryStatus::Completed,
            _ => acp::PlanEntryStatus::Pending,
        };
        acp::PlanEntry::new(step.text, acp::PlanEntryPriority::Medium, status)
    });
    acp::SessionUpdate::Plan(acp::Plan::new(entries.collect()))
}
