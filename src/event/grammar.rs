//! A checker for the grammar. It shares no code with the runner, which enforces it.

use std::collections::{HashMap, HashSet};

use super::{AgentEvent, Event, Outcome, Text};

/// The first place where a stream breaks the grammar.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("event {index}: {problem}")]
#[non_exhaustive]
pub struct GrammarError {
    /// The event's position in the slice, or the slice's length if the end is missing.
    pub index: usize,
    /// The rule that it breaks.
    pub problem: String,
}

/// Checks whole turns of one session: gapless numbers, one start and one end for each turn, unique ids, every text,
/// tool call and approval closed, and deltas that add up to their completed text.
pub fn check_grammar(events: &[Event]) -> Result<(), GrammarError> {
    let mut checker = Checker::default();
    for (index, event) in events.iter().enumerate() {
        checker.take(event).map_err(|problem| GrammarError { index, problem })?;
    }
    match checker.turn {
        Some(turn) => Err(GrammarError { index: events.len(), problem: format!("turn {turn} never ends") }),
        None => Ok(()),
    }
}

#[derive(Debug, PartialEq)]
enum Open {
    Text(String),
    Reasoning(String),
    Tool,
    Approval,
}

#[derive(Default)]
struct Checker<'a> {
    session: Option<&'a str>,
    last_seq: Option<u64>,
    last_turn: Option<u32>,
    turn: Option<u32>,
    open: HashMap<&'a str, Open>,
    used_ids: HashSet<&'a str>,
    tool_ids: HashSet<&'a str>,
}

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem()) }
}

impl<'a> Checker<'a> {
    fn take(&mut self, event: &'a Event) -> Result<(), String> {
        self.check_place(event)?;
        match &event.body {
            AgentEvent::TextDelta(delta) => self.delta(delta, Open::Text),
            AgentEvent::ReasoningDelta(delta) => self.delta(delta, Open::Reasoning),
            AgentEvent::TextCompleted(whole) => self.close(&whole.id, &Open::Text(whole.text.clone())),
            AgentEvent::ReasoningCompleted(whole) => self.close(&whole.id, &Open::Reasoning(whole.text.clone())),
            AgentEvent::Retracted(void) => match self.open.remove(void.id.as_str()) {
                Some(Open::Text(_) | Open::Reasoning(_)) => Ok(()),
                _ => Err(format!("{} is retracted but is not an open text", void.id)),
            },
            AgentEvent::ToolStarted(tool) => {
                self.tool_ids.insert(&tool.id);
                self.start(&tool.id, Open::Tool)
            }
            AgentEvent::ToolRequested(request) => self.expect_running(&request.id),
            AgentEvent::ToolOutput(output) => self.expect_running(&output.id),
            AgentEvent::ToolCompleted(tool) => self.close(&tool.id, &Open::Tool),
            AgentEvent::ApprovalRequested(request) => {
                self.expect_running(&request.tool_id)?;
                self.start(&request.id, Open::Approval)
            }
            AgentEvent::ApprovalResolved(resolved) => self.close(&resolved.id, &Open::Approval),
            AgentEvent::TurnEnded(end) => {
                self.turn = None;
                require(self.open.is_empty(), || format!("the turn ends with {:?} open", self.open.keys()))?;
                let explained = (end.outcome == Outcome::Failed) == end.error.is_some();
                require(explained, || "a turn has an error if and only if it failed".to_owned())
            }
            _ => Ok(()),
        }
    }

    fn check_place(&mut self, event: &'a Event) -> Result<(), String> {
        let session = *self.session.get_or_insert(&event.session);
        require(session == event.session, || format!("session {} amid session {session}", event.session))?;
        match (&event.body, event.seq) {
            (AgentEvent::Raw(_), seq) => require(seq.is_none(), || "a raw event has a seq".to_owned())?,
            (_, None | Some(0)) => return Err("no seq".to_owned()),
            (_, Some(seq)) => {
                let last = self.last_seq.replace(seq);
                require(last.is_none_or(|last| seq - 1 == last), || format!("seq {seq} follows {last:?}"))?;
            }
        }
        if let AgentEvent::TurnStarted(_) = event.body {
            require(self.turn.is_none(), || "a turn starts inside another".to_owned())?;
            let number = event.turn.filter(|turn| *turn > 0).ok_or("a turn starts with no number")?;
            let last = self.last_turn.replace(number);
            require(last.is_none_or(|last| number - 1 == last), || format!("turn {number} follows {last:?}"))?;
            self.turn = Some(number);
        }
        let may_stand_alone =
            matches!(event.body, AgentEvent::Notice(_) | AgentEvent::Reverted(_) | AgentEvent::Unknown);
        require(self.turn.is_some() || may_stand_alone, || "an event outside any turn".to_owned())?;
        require(event.turn == self.turn, || format!("marked as turn {:?} during {:?}", event.turn, self.turn))?;
        let stranger = event.agent.as_deref().filter(|agent| !self.tool_ids.contains(agent));
        stranger.map_or(Ok(()), |agent| Err(format!("no tool call {agent} started this sub-agent")))
    }

    fn start(&mut self, id: &'a str, item: Open) -> Result<(), String> {
        self.open.insert(id, item);
        require(!id.is_empty() && self.used_ids.insert(id), || format!("the id {id:?} is empty or used twice"))
    }

    fn delta(&mut self, delta: &'a Text, kind: fn(String) -> Open) -> Result<(), String> {
        match (self.open.get_mut(delta.id.as_str()), kind(String::new())) {
            (Some(Open::Text(text)), Open::Text(_)) | (Some(Open::Reasoning(text)), Open::Reasoning(_)) => {
                text.push_str(&delta.text);
                Ok(())
            }
            _ => self.start(&delta.id, kind(delta.text.clone())),
        }
    }

    fn close(&mut self, id: &str, expected: &Open) -> Result<(), String> {
        let open = self.open.remove(id);
        require(open.as_ref() == Some(expected), || format!("{id} closes as {expected:?} but was {open:?}"))
    }

    fn expect_running(&self, id: &str) -> Result<(), String> {
        require(self.open.get(id) == Some(&Open::Tool), || format!("the tool call {id} is not running"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(bodies: &[Value]) -> Result<(), String> {
        let start =
            json!({"type": "turn_started", "schema": 1, "engine": "e", "cwd": "/", "access": "full", "prompt": ""});
        let numbered = std::iter::once(&start).chain(bodies).zip(1..).map(|(body, seq)| {
            let mut event = json!({"seq": seq, "session": "s", "turn": 1, "time": 0});
            event.as_object_mut().unwrap().extend(body.as_object().unwrap().clone());
            serde_json::from_value(event).unwrap()
        });
        check_grammar(&numbered.collect::<Vec<Event>>()).map_err(|error| error.problem)
    }

    #[test]
    fn each_kind_of_break_is_named() {
        let end = || json!({"type": "turn_ended", "outcome": "completed"});
        let delta = || json!({"type": "text_delta", "id": "t", "text": "a"});
        let whole = |text: &str| json!({"type": "text_completed", "id": "t", "text": text});
        assert_eq!(check(&[delta(), delta(), whole("aa"), json!({"type": "from_the_future"}), end()]), Ok(()));
        let cases = [
            (vec![], "never ends"),
            (vec![delta(), end()], "open"),
            (vec![whole("a"), end()], "closes as"),
            (vec![delta(), whole("b"), end()], "closes as"),
            (vec![delta(), whole("a"), delta()], "used twice"),
            (vec![json!({"type": "tool_output", "id": "x", "text": ""})], "not running"),
            (vec![json!({"type": "usage", "seq": 9})], "seq 9 follows"),
            (vec![json!({"type": "usage", "agent": "x"})], "sub-agent"),
            (vec![json!({"type": "turn_ended", "outcome": "failed"})], "error"),
            (vec![end(), delta()], "outside any turn"),
        ];
        for (bodies, expected) in cases {
            let problem = check(&bodies).unwrap_err();
            assert!(problem.contains(expected), "{problem} for {bodies:?}");
        }
    }
}
