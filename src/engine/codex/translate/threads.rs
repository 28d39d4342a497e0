//! The main thread and its sub-agents', with their texts.
//!
//! Codex's call returns as soon as a sub-agent starts; kinet's stays open until the sub-agent has finished.

use std::collections::BTreeMap;

use super::super::failure;
use super::super::wire::{AgentCall, Turn, TurnStatus};
use super::tools;
use super::usage::{Meter, Reading};
use crate::engine::kit::{OpenTexts, Outbox, Voice};
use crate::event::{AgentEvent, Text, ToolCompleted, ToolKind, ToolStarted, ToolStatus};

const SPAWN: &str = "spawnAgent";

pub(in super::super) struct Threads {
    pub out: Outbox,
    pub(super) main: String,
    pub(super) by_id: BTreeMap<String, Thread>,
}

#[derive(Default)]
pub(super) struct Thread {
    pub meter: Meter,
    /// The turn that it is running.
    pub turn: Option<String>,
    /// For a sub-agent, the open tool call that stands for it, and the thread that made the call.
    pub call: Option<String>,
    parent: Option<String>,
    pub texts: OpenTexts<String>,
    pub last_text: Option<String>,
    /// During a compaction, the conversation's size before it.
    pub compacting: Option<Option<u64>>,
}

impl Threads {
    pub(super) fn new(main: &str, saved: Option<Reading>) -> Self {
        let thread = Thread { meter: Meter::from_saved(saved), ..Thread::default() };
        Self { out: Outbox::default(), main: main.to_owned(), by_id: [(main.to_owned(), thread)].into() }
    }

    /// Forgets the turn before.
    pub(super) fn reset(&mut self) {
        for thread in self.by_id.values_mut() {
            let Thread { meter, parent, .. } = std::mem::take(thread);
            (thread.meter, thread.parent) = (meter, parent);
        }
    }

    pub(super) fn get(&mut self, id: &str) -> &mut Thread {
        self.by_id.entry(id.to_owned()).or_default()
    }

    /// The main thread's turn, while it runs.
    pub fn main_turn(&self) -> Option<&str> {
        self.by_id.get(&self.main)?.turn.as_deref()
    }

    pub fn extend_text(&mut self, id: &str, voice: Voice, more: &str) -> bool {
        self.by_id.values_mut().any(|thread| thread.texts.extend(id, voice, more))
    }

    pub fn main_reading(&self) -> Option<Reading> {
        self.by_id.get(&self.main)?.meter.reading
    }

    /// Each thread that is running, with its turn.
    pub fn running(&self) -> impl Iterator<Item = (&String, &String)> {
        self.by_id.iter().filter_map(|(id, thread)| Some((id, thread.turn.as_ref()?)))
    }

    pub fn agent_of(&self, thread: &str) -> Option<String> {
        self.by_id.get(thread)?.call.clone()
    }

    pub(super) fn emit(&mut self, thread: &str, event: impl Into<AgentEvent>) {
        self.out.emit(self.agent_of(thread), event);
    }

    pub(super) fn delta(&mut self, id: &str, voice: Voice, item: &str, text: String) {
        if let Some(thread) = self.by_id.get_mut(id) {
            let open = thread.texts.get_or_open(item, voice, || (item.to_owned(), ()));
            self.out.emit(thread.call.clone(), open.push(text));
        }
    }

    pub(super) fn complete_text(&mut self, id: &str, voice: Voice, whole: Text) {
        let thread = self.get(id);
        if thread.texts.close_first(|open| open.key == whole.id).is_none() && whole.text.is_empty() {
            return;
        }
        if voice == Voice::Text {
            thread.last_text = Some(whole.text.clone());
        }
        self.emit(id, voice.completed(whole));
    }

    pub(super) fn agent_call_started(&mut self, parent: &str, call_id: &str, call: &AgentCall) {
        if call.tool == SPAWN {
            self.emit(parent, agent_tool(call_id, "spawn_agent", call.prompt.as_deref()));
        }
        for child in &call.receiver_thread_ids {
            self.claim(parent, child, None);
        }
    }

    pub(super) fn agent_call_completed(&mut self, parent: &str, call_id: &str, call: &AgentCall) {
        match call.receiver_thread_ids.first() {
            Some(child) if call.tool == SPAWN => self.claim(parent, child, Some(call_id)),
            None if call.tool == SPAWN => self.emit(parent, ToolCompleted::new(call_id, ToolStatus::Failed)),
            _ => {}
        }
    }

    /// Ends the sub-agents that `call` closed, or found dead.
    pub(super) fn end_agents_of(&mut self, call: AgentCall) {
        for (child, state) in call.agents_states {
            if call.tool == "closeAgent" || matches!(state.status.as_str(), "errored" | "shutdown" | "notFound") {
                self.agent_gone(&child, state.message.filter(|_| state.status == "errored"));
            }
        }
    }

    /// How the newer models' sub-agents are announced.
    pub(super) fn agent_activity(&mut self, parent: &str, call_id: &str, kind: &str, child: &str, path: Option<&str>) {
        if kind == "started" {
            self.emit(parent, agent_tool(call_id, "spawn_agent", path.and_then(|path| path.rsplit('/').next())));
            self.claim(parent, child, Some(call_id));
        } else {
            self.claim(parent, child, None);
        }
    }

    /// A sub-agent that had finished was given more to do, which makes a new call.
    pub(super) fn agent_woke(&mut self, child: &str) {
        if self.get(child).call.is_none() {
            let parent = self.parent_of(child);
            self.emit(&parent, agent_tool(child, "resume_agent", None));
            self.get(child).call = Some(child.to_owned());
        }
    }

    pub(super) fn agent_turn_completed(&mut self, child: &str, turn: Turn) {
        let answer = self.get(child).last_text.take();
        match turn.status {
            TurnStatus::Completed => self.end_agent(child, ToolStatus::Ok, answer),
            TurnStatus::Interrupted => self.end_agent(child, ToolStatus::Cancelled, answer),
            _ => self.end_agent(child, ToolStatus::Failed, turn.error.as_ref().map(failure::describe)),
        }
    }

    pub(super) fn agent_gone(&mut self, child: &str, error: Option<String>) {
        if child != self.main {
            self.end_agent(child, if error.is_some() { ToolStatus::Failed } else { ToolStatus::Cancelled }, error);
        }
    }

    fn end_agent(&mut self, child: &str, status: ToolStatus, output: Option<String>) {
        let thread = self.get(child);
        thread.turn = None;
        thread.texts.close_all();
        if let Some(call_id) = thread.call.take() {
            let parent = self.parent_of(child);
            self.emit(&parent, ToolCompleted { output, ..ToolCompleted::new(call_id, status) });
        }
    }

    fn claim(&mut self, parent: &str, child: &str, call_id: Option<&str>) {
        if child == self.main {
            return;
        }
        let thread = self.get(child);
        thread.parent.get_or_insert_with(|| parent.to_owned());
        if let Some(call_id) = call_id {
            thread.call = Some(call_id.to_owned());
        }
    }

    fn parent_of(&self, child: &str) -> String {
        self.by_id.get(child).and_then(|thread| thread.parent.as_ref()).unwrap_or(&self.main).clone()
    }
}

fn agent_tool(id: &str, name: &str, task: Option<&str>) -> ToolStarted {
    tools::titled(ToolStarted::new(id, name, ToolKind::Agent), "message", task.unwrap_or_default())
}
