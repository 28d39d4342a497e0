//! What a session's task changes as it goes, and taking that up from the store.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::bracket::Bracket;
use super::handle::{Control, SessionHandle};
use super::recorder::Recorder;
use super::requests::Requests;
use super::services::Services;
use crate::event::{AgentEvent, ApprovalResolved, Change, DecidedBy, Decision, Event, Notice, Outcome, Text};
use crate::event::{ToolCompleted, ToolStatus, TurnEnded};
use crate::request::SessionSpec;
use crate::store::{OpenSession, SessionFiles, SessionRecord};
use crate::workspace::Grants;
use crate::{Error, ErrorKind};

pub(super) struct SessionState {
    pub services: Arc<Services>,
    pub handle: SessionHandle,
    pub spec: SessionSpec,
    pub record: SessionRecord,
    pub recorder: Recorder,
    pub requests: Arc<Requests>,
    /// Notices that wait for their place in a turn.
    pub notices: Vec<Notice>,
    pub files: SessionFiles,
}

impl SessionState {
    /// Takes up a stored session. It blocks, since it reads the end of the log.
    pub(super) fn take_up(services: Arc<Services>, spec: SessionSpec, stored: OpenSession) -> Result<Self, Error> {
        let OpenSession { record, log, files } = stored;
        let mut recorder = Recorder::new(record.id.clone(), log, services.hosting.redactor.clone());
        let (keeping, redactor) = (services.keeping.clone(), recorder.redactor.clone());
        recover(&mut recorder, |turn| Bracket { keeping, marks: files.marks(), redactor, turn }.close_interrupted())?;
        let requests = Arc::new(Requests::new(recorder.log.reader(), recorder.redactor.clone()));
        if services.hosting.expects_request_ids {
            requests.load()?;
        }
        let (handle, notices) = Default::default();
        Ok(Self { services, handle, spec, record, recorder, requests, notices, files })
    }

    /// The number of the last turn that began, counting those of the session that this one was forked from.
    pub(super) fn turn_number(&self) -> u32 {
        self.record.inherited_turns() + self.recorder.last_turn
    }

    pub(super) async fn save(&mut self) -> Result<(), Error> {
        self.files.save(&self.record, &self.recorder.redactor).await
    }

    pub(super) fn bracket(&self) -> Bracket {
        let (keeping, redactor) = (self.services.keeping.clone(), self.recorder.redactor.clone());
        Bracket { keeping, marks: self.files.marks(), redactor, turn: self.recorder.last_turn }
    }

    /// What the session asks for, apart from the scripts of trusted hooks.
    pub(super) fn grants(&self) -> Grants {
        let roots = [&self.services.guide.project.root].into_iter().chain(self.spec.add_dirs.iter().flatten());
        let (access, network) = (self.services.access, self.spec.network == Some(true));
        Grants { access, network, roots: roots.cloned().collect(), scripts: Default::default() }
    }

    /// Ends the caller's way to the running job, and logs the notices that are left on it.
    pub(super) fn retire(&mut self, controls: &mut mpsc::UnboundedReceiver<Control>) {
        self.handle.retire_turn();
        self.notices.extend(std::iter::from_fn(|| controls.try_recv().ok()).filter_map(Control::into_notice));
        self.record_notices();
    }

    pub(super) fn record_notices(&mut self) {
        for mut notice in self.notices.drain(..) {
            notice.message = self.services.hosting.spelling.text(&notice.message);
            self.recorder.record(None, notice);
        }
    }
}

/// Goes on from the log's last number, and closes a turn that has no end as `interrupted`. It reads only that turn.
fn recover(recorder: &mut Recorder, changes_of: impl FnOnce(u32) -> Option<Vec<Change>>) -> Result<(), Error> {
    let log = recorder.log.reader();
    let (mut last_seq, mut last_turn, mut broken) = (None, 0, Vec::new());
    for event in log.backwards() {
        let event = event?;
        last_seq = last_seq.or(event.seq);
        let Some(turn) = event.turn else { continue };
        last_turn = last_turn.max(turn);
        if turn < last_turn || matches!(event.body, AgentEvent::TurnEnded(_)) {
            break;
        }
        broken.push(event);
    }
    recorder.go_on_from(last_seq.unwrap_or(0), last_turn, !broken.is_empty());
    if !broken.is_empty() {
        broken.reverse();
        close_interrupted(recorder, broken, changes_of(last_turn));
        recorder.take_undelivered();
    }
    recorder.flush()
}

/// Closes a turn that died with kinet.
fn close_interrupted(recorder: &mut Recorder, events: Vec<Event>, changes: Option<Vec<Change>>) {
    let message = "kinet stopped during this turn. Continue the session to go on from here.";
    let mut end = TurnEnded {
        outcome: Outcome::Failed,
        changes,
        error: Some(Error::new(ErrorKind::Interrupted, message)),
        duration_ms: events.first().zip(events.last()).map_or(0, |(first, last)| last.time.saturating_sub(first.time)),
        ..TurnEnded::default()
    };
    // Each open item's id and agent, and the event that closes it.
    let mut open: Vec<(String, Option<String>, AgentEvent)> = Vec::new();
    for Event { body, agent, .. } in events {
        let is_reasoning = matches!(body, AgentEvent::ReasoningDelta(_));
        let mut closed = |id: &str| open.retain(|(open_id, ..)| open_id != id);
        match body {
            AgentEvent::TextDelta(delta) | AgentEvent::ReasoningDelta(delta) => {
                match open.iter_mut().rfind(|(id, ..)| *id == delta.id) {
                    Some((.., AgentEvent::TextCompleted(whole) | AgentEvent::ReasoningCompleted(whole))) => {
                        whole.text += &delta.text;
                    }
                    _ if is_reasoning => open.push((delta.id.clone(), agent, AgentEvent::ReasoningCompleted(delta))),
                    _ => open.push((delta.id.clone(), agent, AgentEvent::TextCompleted(delta))),
                }
            }
            AgentEvent::TextCompleted(Text { id, .. }) | AgentEvent::ReasoningCompleted(Text { id, .. }) => closed(&id),
            AgentEvent::Retracted(void) => closed(&void.id),
            AgentEvent::ApprovalResolved(resolved) => closed(&resolved.id),
            AgentEvent::ToolCompleted(tool) => {
                closed(&tool.id);
                end.denied += u32::from(tool.status == ToolStatus::Denied);
            }
            AgentEvent::ToolStarted(tool) => {
                open.push((tool.id.clone(), agent, ToolCompleted::new(tool.id, ToolStatus::Cancelled).into()));
            }
            AgentEvent::ApprovalRequested(request) => {
                let resolved =
                    ApprovalResolved { id: request.id, answer: Decision::Deny.into(), by: DecidedBy::Cancel };
                open.push((resolved.id.clone(), agent, resolved.into()));
            }
            AgentEvent::Usage(usage) => end.usage.get_or_insert_default().count(&usage, agent.as_deref()),
            _ => {}
        }
    }
    for (_, agent, closing) in open.into_iter().rev() {
        recorder.record(agent, closing);
    }
    recorder.end_turn(end);
}
