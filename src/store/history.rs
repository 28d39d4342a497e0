//! Reading a long session without replaying it: its last turns, and what it has used in all.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::log::LogReader;
use crate::Error;
use crate::event::{AgentEvent, Event, Quota, ToolCompleted, Usage};

/// A page ends with the turn that takes it past this size.
const PAGE_BYTES: usize = 256 << 10;

/// Some whole turns of a session, with the events between them.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct History {
    /// The oldest first. A delta is left out if a later event holds its whole text.
    pub events: Vec<Event>,
    /// Whether the log has turns before these.
    pub has_earlier: bool,
}

/// Enough of a line to tell whether it is needed.
#[derive(Deserialize)]
struct Head<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(default, borrow)]
    id: Cow<'a, str>,
}

impl History {
    pub(crate) fn read(log: &LogReader, before: Option<u64>, max_turns: usize) -> Result<Self, Error> {
        let (mut page, mut completed, mut turns, mut bytes) = (Self::default(), HashSet::<String>::new(), 0, 0);
        for line in log.lines_backwards(before)? {
            let line = line?;
            let Ok(Head { kind, id }) = serde_json::from_slice(&line) else { continue };
            if matches!(kind, "text_delta" | "reasoning_delta" | "tool_output") && completed.contains(&*id) {
                continue;
            }
            let Ok(event) = serde_json::from_slice::<Event>(&line) else { continue };
            bytes += line.len();
            match &event.body {
                AgentEvent::TextCompleted(_)
                | AgentEvent::ReasoningCompleted(_)
                | AgentEvent::ToolCompleted(ToolCompleted { output: Some(_), .. }) => {
                    completed.insert(id.into_owned());
                }
                AgentEvent::TurnStarted(_) => {
                    completed.clear();
                    turns += 1;
                    page.has_earlier = (turns >= max_turns || bytes >= PAGE_BYTES) && event.turn > Some(1);
                }
                _ => {}
            }
            page.events.push(event);
            if page.has_earlier {
                break;
            }
        }
        page.events.reverse();
        Ok(page)
    }
}

/// What a session has used.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Totals {
    /// The sum of its `usage` events.
    pub usage: Usage,
    /// The allowance that its present engine last reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quota: Option<Quota>,
}

impl Totals {
    pub(crate) fn read(log: &LogReader, until: Option<u64>) -> Result<Self, Error> {
        let (mut totals, mut engine) = (Self::default(), String::new());
        for event in log.of_types(&["usage", "quota", "compacted", "turn_started", "engine_switched"]) {
            let event = event?;
            if until.is_some() && event.seq > until {
                break;
            }
            match event.body {
                AgentEvent::Usage(usage) => totals.usage.count(&usage, event.agent.as_deref()),
                AgentEvent::Compacted(size) if event.agent.is_none() => totals.usage.context_tokens = size.after_tokens,
                AgentEvent::Quota(quota) => totals.quota = Some(quota),
                AgentEvent::TurnStarted(turn) if turn.engine != engine => (engine, totals.quota) = (turn.engine, None),
                AgentEvent::EngineSwitched(switch) => (engine, totals.quota) = (switch.to, None),
                _ => {}
            }
        }
        Ok(totals)
    }
}
