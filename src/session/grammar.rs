//! Turns whatever an engine reports into events that keep the grammar.

use std::collections::{HashMap, HashSet};

use super::caps;
use super::recorder::Recorder;
use crate::event::{
    AgentEvent, ApprovalRequested, Retracted, Text, ToolCompleted, ToolKind, ToolStarted, ToolStatus, Usage,
};

/// The open items of one turn, by the engine's ids. Events carry ids of our own, unique in the session.
#[derive(Default)]
pub(super) struct Grammar {
    issued_ids: u32,
    /// By id, and whether it is reasoning. Few are open at once, and the last is nearly always the one sought.
    texts: Vec<OpenText>,
    completed_texts: HashSet<(String, bool)>,
    tools: Vec<OpenTool>,
    /// Our id for every call so far, since a sub-agent may outlive the call that started it.
    tool_ids: HashMap<String, String>,
    pub last_text: Option<String>,
    /// Whether the latest thing to start was a tool call, so that the model will be asked again.
    pub expects_another_request: bool,
    pub usage: Option<Usage>,
    pub denied: u32,
}

struct OpenText {
    engine_id: String,
    is_reasoning: bool,
    id: String,
    agent: Option<String>,
    shown: String,
    /// An ending that may be the start of a key.
    held: String,
}

struct OpenTool {
    engine_id: String,
    id: String,
    agent: Option<String>,
    was_denied: bool,
    streamed_bytes: usize,
    held: String,
}

impl Grammar {
    pub(super) fn take(&mut self, out: &mut Recorder, agent: Option<String>, event: AgentEvent) {
        let agent = self.agent_id(out, agent);
        match event {
            AgentEvent::TextDelta(delta) => self.deltas(out, agent, &delta.id, [delta.text], false),
            AgentEvent::ReasoningDelta(delta) => self.deltas(out, agent, &delta.id, [delta.text], true),
            AgentEvent::TextCompleted(whole) => self.complete_text(out, agent, whole, false),
            AgentEvent::ReasoningCompleted(whole) => self.complete_text(out, agent, whole, true),
            AgentEvent::Retracted(void) => {
                self.texts.extract_if(.., |text| text.engine_id == void.id).for_each(|text| text.retract(out));
            }
            AgentEvent::ToolStarted(tool) => drop(self.start_tool(out, agent, tool)),
            AgentEvent::ToolOutput(output) => self.tool_output(out, output),
            AgentEvent::ToolCompleted(tool) => self.complete_tool(out, tool),
            AgentEvent::Usage(mut usage) => {
                usage.cost_usd = usage.cost_usd.filter(|cost| cost.is_finite());
                let mut counted = usage.clone();
                if agent.is_some() {
                    // The turn's levels are the main agent's.
                    (counted.model, counted.context_tokens, counted.context_window) = (None, None, None);
                }
                *self.usage.get_or_insert_default() += &counted;
                out.record(agent, usage);
            }
            AgentEvent::EngineReady(_)
            | AgentEvent::Steered(_)
            | AgentEvent::PlanUpdated(_)
            | AgentEvent::Compacted(_)
            | AgentEvent::Notice(_)
            | AgentEvent::Raw(_) => out.record(agent, event),
            AgentEvent::TurnStarted(_)
            | AgentEvent::ContextInjected(_)
            | AgentEvent::ApprovalRequested(_)
            | AgentEvent::ApprovalResolved(_)
            | AgentEvent::TurnEnded(_)
            | AgentEvent::Unknown => {}
        }
    }

    /// Gives a request its own id and ours for its call, which is started if the engine had not. Gives the agent's id.
    pub(super) fn adopt(
        &mut self,
        out: &mut Recorder,
        agent: Option<String>,
        request: &mut ApprovalRequested,
    ) -> Option<String> {
        let agent = self.agent_id(out, agent);
        let mut tool = ToolStarted::new(&request.tool_id, &request.title, request.kind);
        tool.command.clone_from(&request.command);
        request.tool_id = self.start_tool(out, agent.clone(), tool);
        request.id = self.new_id(out, "ask");
        request.changes.iter_mut().for_each(|change| caps::change(change, &out.redactor));
        agent
    }

    /// Notes that the call with our `id` was refused, however the engine then reports it.
    pub(super) fn mark_denied(&mut self, id: &str) {
        self.tools.iter_mut().filter(|tool| tool.id == id).for_each(|tool| tool.was_denied = true);
    }

    /// Our id for a call that is running.
    pub(super) fn running_tool(&self, engine_id: &str) -> Option<&str> {
        self.tools.iter().find(|tool| tool.engine_id == engine_id).map(|tool| tool.id.as_str())
    }

    pub(super) fn has_running_tool(&self) -> bool {
        !self.tools.is_empty()
    }

    /// Completes each text as far as it got, and cancels each call, innermost first.
    pub(super) fn close_all(&mut self, out: &mut Recorder) {
        for mut text in std::mem::take(&mut self.texts) {
            let held = std::mem::take(&mut text.held);
            text.show(out, [held]);
            self.close_text(out, text);
        }
        while let Some(tool) = self.tools.last() {
            self.complete_tool(out, ToolCompleted::new(&tool.engine_id, ToolStatus::Cancelled));
        }
    }

    fn new_id(&mut self, out: &Recorder, kind: &str) -> String {
        self.issued_ids += 1;
        format!("{kind}-{}-{}", out.last_turn, self.issued_ids)
    }

    fn agent_id(&mut self, out: &mut Recorder, engine_id: Option<String>) -> Option<String> {
        let engine_id = engine_id?;
        let known = self.tool_ids.get(&engine_id).cloned();
        Some(known.unwrap_or_else(|| self.start_tool(out, None, ToolStarted::new(engine_id, "agent", ToolKind::Agent))))
    }

    fn find_text(&self, engine_id: &str, is_reasoning: bool) -> Option<usize> {
        self.texts.iter().rposition(|text| text.engine_id == engine_id && text.is_reasoning == is_reasoning)
    }

    fn open_text(&mut self, out: &Recorder, agent: Option<String>, engine_id: String, is_reasoning: bool) -> OpenText {
        self.expects_another_request &= agent.is_some();
        let id = self.new_id(out, if is_reasoning { "reasoning" } else { "text" });
        OpenText { engine_id, is_reasoning, id, agent, shown: String::new(), held: String::new() }
    }

    pub(super) fn deltas(
        &mut self,
        out: &mut Recorder,
        agent: Option<String>,
        engine_id: &str,
        mut deltas: impl IntoIterator<Item = String> + AsMut<[String]>,
        is_reasoning: bool,
    ) {
        let index = self.find_text(engine_id, is_reasoning).unwrap_or_else(|| {
            let text = self.open_text(out, agent, engine_id.to_owned(), is_reasoning);
            self.texts.push(text);
            self.texts.len() - 1
        });
        let text = &mut self.texts[index];
        deltas.as_mut().iter_mut().for_each(|delta| out.redactor.delta(&mut text.held, delta));
        text.show(out, deltas);
    }

    fn complete_text(&mut self, out: &mut Recorder, agent: Option<String>, mut whole: Text, is_reasoning: bool) {
        let open = self.find_text(&whole.id, is_reasoning).map(|index| self.texts.remove(index));
        let is_first_completion = self.completed_texts.insert((whole.id.clone(), is_reasoning));
        out.redactor.text(&mut whole.text);
        let mut text = match open {
            Some(text) if whole.text.starts_with(&text.shown) => text,
            // The whole text is the truth, so deltas that do not lead up to it are void.
            Some(text) => {
                text.retract(out);
                self.open_text(out, agent, whole.id, is_reasoning)
            }
            None if is_first_completion => self.open_text(out, agent, whole.id, is_reasoning),
            None => return,
        };
        let rest = whole.text.split_off(text.shown.len());
        text.show(out, [rest]);
        self.close_text(out, text);
    }

    fn close_text(&mut self, out: &mut Recorder, text: OpenText) {
        if text.shown.is_empty() {
            return;
        }
        if text.agent.is_none() && !text.is_reasoning {
            self.last_text = Some(text.shown.clone());
        }
        let completed = if text.is_reasoning { AgentEvent::ReasoningCompleted } else { AgentEvent::TextCompleted };
        out.record(text.agent, completed(Text::new(text.id, text.shown)));
    }

    /// Gives our id for the call. One that is running already is not started again.
    fn start_tool(&mut self, out: &mut Recorder, agent: Option<String>, mut tool: ToolStarted) -> String {
        if let Some(id) = self.running_tool(&tool.id) {
            return id.to_owned();
        }
        self.expects_another_request = true;
        let id = self.new_id(out, "tool");
        let engine_id = std::mem::replace(&mut tool.id, id.clone());
        self.tool_ids.insert(engine_id.clone(), id.clone());
        caps::input(&mut tool.input, &out.redactor);
        out.record(agent.clone(), tool);
        self.tools.push(OpenTool {
            engine_id,
            id: id.clone(),
            agent,
            was_denied: false,
            streamed_bytes: 0,
            held: String::new(),
        });
        id
    }

    fn tool_output(&mut self, out: &mut Recorder, mut output: Text) {
        let Some(tool) = self.tools.iter_mut().find(|tool| tool.engine_id == output.id) else { return };
        out.redactor.delta(&mut tool.held, &mut output.text);
        caps::live_output(&mut output.text, &mut tool.streamed_bytes);
        if !output.text.is_empty() {
            out.record(tool.agent.clone(), AgentEvent::ToolOutput(Text::new(&tool.id, output.text)));
        }
    }

    fn complete_tool(&mut self, out: &mut Recorder, mut end: ToolCompleted) {
        let Some(index) = self.tools.iter().position(|tool| tool.engine_id == end.id) else { return };
        let mut tool = self.tools.remove(index);
        caps::live_output(&mut tool.held, &mut tool.streamed_bytes);
        if !tool.held.is_empty() {
            out.record(tool.agent.clone(), AgentEvent::ToolOutput(Text::new(&tool.id, tool.held)));
        }
        if tool.was_denied && end.status != ToolStatus::Ok {
            end.status = ToolStatus::Denied;
        }
        self.denied += u32::from(end.status == ToolStatus::Denied);
        end.id = tool.id;
        caps::result(&mut end, &out.redactor);
        out.record(tool.agent, end);
    }
}

impl OpenText {
    fn show(&mut self, out: &mut Recorder, more: impl IntoIterator<Item = String>) {
        let mut more = more.into_iter().filter(|text| !text.is_empty()).inspect(|text| self.shown.push_str(text));
        if let Some(first) = more.next() {
            let delta = if self.is_reasoning { AgentEvent::ReasoningDelta } else { AgentEvent::TextDelta };
            out.record_deltas(self.agent.clone(), delta(Text::new(&self.id, first)), more);
        }
    }

    fn retract(self, out: &mut Recorder) {
        if !self.shown.is_empty() {
            out.record(self.agent, Retracted::new(self.id));
        }
    }
}
