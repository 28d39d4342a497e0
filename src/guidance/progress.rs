//! Telling an engine what another has done within one turn, so that nothing is done twice.

use std::collections::HashMap;

use super::handoff::{BUDGET, quoted};
use crate::base::text::summary;
use crate::blocks::{Block, Piece, When, paragraphs};
use crate::event::{AgentEvent, Event, ToolCompleted, ToolStarted, ToolStatus};

const TEXT_CHARS: usize = 3_000;
const OUTPUT_CHARS: usize = 1_500;

/// What a piece tells of.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    /// The running turn, which this engine takes over.
    SoFar,
    /// An earlier turn, from where this engine left it.
    Rest,
}

/// Retells `events` up to the end of their turn. `None` if nothing was said or done in them.
pub(crate) fn piece(events: impl Iterator<Item = Event>, part: Part) -> Option<Piece> {
    let (mut steps, mut calls) = (Vec::new(), HashMap::new());
    for Event { body, agent, .. } in events {
        match body {
            AgentEvent::Steered(steer) => {
                let added = quoted("The user added:", &steer.text, BUDGET);
                steps.push([added.clone(), added]);
            }
            AgentEvent::TextCompleted(said) if agent.is_none() => {
                steps.push([quoted("The agent said:", &said.text, TEXT_CHARS), String::new()]);
            }
            AgentEvent::ToolStarted(call) => drop(calls.insert(call.id.clone(), call)),
            AgentEvent::ToolCompleted(end) => steps.extend(calls.remove(&end.id).map(|call| step(&call, &end))),
            AgentEvent::TurnEnded(_) => break,
            _ => {}
        }
    }
    // The latest steps are told in full, and the earlier ones in brief.
    let mut chars = 0;
    let fit = |[full, brief]: [String; 2]| {
        chars += full.chars().count();
        if chars <= BUDGET { full } else { brief }
    };
    let mut told: Vec<_> = steps.into_iter().rev().map(fit).collect();
    told.reverse();
    let (source, title, introduction) = match part {
        Part::SoFar => (
            "handoff-progress",
            "What has been done for this request",
            "Another agent began on the user's request and had to stop. Go on from there, and repeat no call that has run.",
        ),
        Part::Rest => {
            ("handoff-rest", "How your last turn went on", "You had to stop, and another agent did the following.")
        }
    };
    let body = paragraphs([introduction, &paragraphs(&told)]);
    (!told.is_empty()).then(|| Piece::new(Block::Context, source, title, &body).when(When::ThisTurn))
}

/// A call, in full and in brief.
fn step(call: &ToolStarted, end: &ToolCompleted) -> [String; 2] {
    let outcome = match end.status {
        ToolStatus::Ok => "has run",
        ToolStatus::Denied => "was denied, and did not run",
        ToolStatus::Held => "did not run",
        ToolStatus::Cancelled => "was cut off, and may have run in part",
        _ => "has run, and failed",
    };
    let subject = call.command.as_ref().unwrap_or(&call.title);
    let brief = format!("The call {} ({}) {outcome}.", call.name, summary(subject, 200));
    let is_unexplained = call.command.is_none() && call.paths.is_empty() && !call.input.is_null();
    let input = if is_unexplained { call.input.to_string() } else { String::new() };
    let diffs = paragraphs(end.changes.iter().filter_map(|change| change.diff.as_ref()));
    let result = if diffs.is_empty() { end.output.as_deref().unwrap_or_default() } else { &diffs };
    [
        paragraphs([&brief, &quoted("Its input:", &input, OUTPUT_CHARS), &quoted("Its result:", result, OUTPUT_CHARS)]),
        brief,
    ]
}
