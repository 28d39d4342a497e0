//! Giving the model its rules in mid-turn, and holding the edits that come before them.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use super::calls;
use super::send::{self, Ruling, STEP_CALLBACKS};
use super::state::State;
use super::translate::Translator;
use super::wire::{ControlRequest, Request, ToolUse};
use crate::base::text::head;
use crate::blocks::Happened;
use crate::engine::TurnIo;
use crate::engine::kit::rpc::Empty;
use crate::event::{ToolKind, ToolStatus};

/// The CLI moves a longer answer of a hook to a file, and shows the model its start and its path. It counts UTF-16.
const MAX_PART_UNITS: usize = 9_900;

pub(super) struct InTime<'a> {
    io: &'a TurnIo,
    cwd: &'a Path,
    /// For each agent, the text that the step's later callbacks have yet to carry.
    parts: HashMap<Option<String>, VecDeque<String>>,
}

impl<'a> InTime<'a> {
    pub fn new(io: &'a TurnIo, cwd: &'a Path) -> Self {
        Self { io, cwd, parts: HashMap::new() }
    }

    /// Answers a request if it ends a step or is for an edit that has to wait, and says whether it did.
    pub async fn answer(&mut self, request: &ControlRequest, translator: &mut Translator, state: &mut State) -> bool {
        let ControlRequest { request_id, request: Request::HookCallback { callback_id, input } } = request else {
            return false;
        };
        let agent = input.agent_id.as_ref().and_then(|id| translator.calls.agents.get(id)).cloned();
        // The CLI runs agents of its own, as for a summary.
        let io = (agent.is_some() || input.agent_id.is_none()).then(|| self.io.of(agent.clone()));
        if !STEP_CALLBACKS.contains(&callback_id.as_str()) {
            return self.hold(request_id, input, io, translator).await;
        }
        if let Some(io) = io.filter(|_| callback_id == STEP_CALLBACKS[0]) {
            let late = io.late_pieces().await;
            if !late.pieces().is_empty() {
                if agent.is_none() {
                    state.add_prompt(translator.calls.last_result.clone(), late.receipt());
                    translator.out.save(state);
                }
                self.parts.insert(input.agent_id.clone(), split(&late.head()));
                io.note(Happened::Accepted(late.receipt())).await;
            }
        }
        match self.parts.get_mut(&input.agent_id).and_then(VecDeque::pop_front) {
            Some(part) => translator.out.send(&send::hook_addition(request_id.clone(), part)),
            None => translator.out.send(&send::success(request_id.clone(), Empty {})),
        }
        true
    }

    async fn hold(&self, request_id: &str, tool: &ToolUse, io: Option<TurnIo>, translator: &mut Translator) -> bool {
        let call = calls::started(self.cwd, tool.tool_use_id.clone(), tool.tool_name.clone(), tool.tool_input.clone());
        let Some(io) = io.filter(|_| call.kind == ToolKind::Edit) else { return false };
        let holds = io.holds(&call).await;
        if holds {
            let Translator { calls, out, .. } = translator;
            calls.show(out, &call, tool.agent_id.as_deref());
            calls.stopped(&call.id, ToolStatus::Held);
            out.send(&send::hook_ruling(request_id.to_owned(), Ruling::Deny, TurnIo::HELD.to_owned()));
        }
        holds
    }
}

/// A part for each callback, cut between paragraphs or lines where there are any. The last takes all that is left.
fn split(mut text: &str) -> VecDeque<String> {
    let mut parts = VecDeque::new();
    while parts.len() + 1 < STEP_CALLBACKS.len() && text.encode_utf16().count() > MAX_PART_UNITS {
        let mut units = 0;
        let fitting = text.chars().take_while(|c| {
            units += c.len_utf16();
            units <= MAX_PART_UNITS
        });
        let most = head(text, fitting.count());
        let at_break = ["\n\n", "\n"].iter().find_map(|gap| most.rfind(gap).filter(|end| *end > most.len() * 9 / 10));
        let (part, rest) = text.split_at(at_break.unwrap_or(most.len()));
        parts.push_back(part.to_owned());
        text = rest.trim_start_matches('\n');
    }
    parts.push_back(text.to_owned());
    parts
}
