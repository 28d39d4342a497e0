//! The grammar with no session around it, for the property tests and the fuzzer.

use std::sync::Arc;

use super::grammar::Grammar;
use super::recorder::Recorder;
use crate::event::{Access, AgentEvent, Event, SCHEMA_VERSION, TurnEnded, TurnStarted};
use crate::store::EventLog;

/// The turn that a reader gets when an engine makes these reports.
pub(crate) fn as_turn(reports: Vec<(Option<String>, AgentEvent)>) -> Vec<Event> {
    let log = EventLog::anonymous().expect("a temporary file");
    let (mut recorder, mut grammar) = (Recorder::new("session".to_owned(), log, Arc::default()), Grammar::default());
    let start = TurnStarted {
        schema: SCHEMA_VERSION,
        engine: "engine".to_owned(),
        cwd: "/project".into(),
        access: Access::Workspace,
        prompt: "Go".to_owned(),
        attachments: Vec::new(),
        request_id: None,
        forked_from: None,
    };
    recorder.record(None, start);
    for (agent, event) in reports {
        grammar.take(&mut recorder, agent, event);
    }
    grammar.close_all(&mut recorder);
    recorder.record(None, TurnEnded { text: grammar.last_text, usage: grammar.usage, ..TurnEnded::default() });
    std::iter::from_fn(|| recorder.undelivered.take_first()).collect()
}
