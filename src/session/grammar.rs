//! Turns whatever an engine reports into events that keep the grammar, and bounds what a tool call puts in them.
//!
//! The model gets what its engine gives it, whatever is cut here. Keys are redacted before a cut, since half of one
//! would no longer be recognised.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::recorder::Recorder;
use crate::base::redact::Redactor;
use crate::base::text;
use crate::engine::kit::{OpenText, OpenTexts, Voice};
use crate::event::{
    AgentEvent, ApprovalRequested, Change, Text, ToolCompleted, ToolKind, ToolRequested, ToolStarted, ToolStatus, Usage,
};

const OUTPUT_CHARS: usize = 32_000;
const DIFF_CHARS: usize = 64_000;
const INPUT_STRING_CHARS: usize = 64_000;
const LIVE_OUTPUT_BYTES: usize = 1 << 20;

/// The open items of one turn, by the engine's ids. Events carry ids of our own, unique in the session.
#[derive(Default)]
pub(super) struct Grammar {
    issued_ids: u32,
    texts: OpenTexts<String, Stream>,
    completed_texts: HashSet<(String, Voice)>,
    tools: Vec<OpenTool>,
    /// Our id for every call so far, since a sub-agent may outlive the call that started it.
    tool_ids: HashMap<String, String>,
    pub last_text: Option<String>,
    /// The model that the engine said it uses.
    pub model: Option<String>,
    /// Whether the latest thing to start was a tool call, so that the model will be asked again.
    pub expects_another_request: bool,
    pub usage: Option<Usage>,
    pub denied: u32,
}

type ShownText = OpenText<String, Stream>;

struct Stream {
    agent: Option<String>,
    /// An ending that may be the start of a key.
    held: String,
}

struct OpenTool {
    engine_id: String,
    id: String,
    stream: Stream,
    was_denied: bool,
    streamed_bytes: usize,
}

impl Grammar {
    pub(super) fn take(&mut self, out: &mut Recorder, agent: Option<String>, event: AgentEvent) {
        let agent = self.agent_id(out, agent);
        match event {
            AgentEvent::TextDelta(delta) => self.deltas(out, agent, &delta.id, [delta.text], Voice::Text),
            AgentEvent::ReasoningDelta(delta) => self.deltas(out, agent, &delta.id, [delta.text], Voice::Reasoning),
            AgentEvent::TextCompleted(whole) => self.complete_text(out, agent, whole, Voice::Text),
            AgentEvent::ReasoningCompleted(whole) => self.complete_text(out, agent, whole, Voice::Reasoning),
            AgentEvent::Retracted(void) => {
                self.texts.close_where(|text| text.key == void.id).into_iter().for_each(|text| retract(out, text));
            }
            AgentEvent::ToolStarted(tool) => drop(self.start_tool(out, agent, tool)),
            AgentEvent::ToolOutput(output) => self.tool_output(out, output),
            AgentEvent::ToolCompleted(tool) => self.complete_tool(out, tool),
            AgentEvent::Usage(mut usage) => {
                usage.cost_usd = usage.cost_usd.filter(|cost| cost.is_finite());
                self.usage.get_or_insert_default().count(&usage, agent.as_deref());
                out.record(agent, usage);
            }
            AgentEvent::Quota(mut quota) => {
                quota.used = quota.used.filter(|used| used.is_finite()).map(|used| used.clamp(0.0, 1.0));
                out.record(None, quota);
            }
            AgentEvent::EngineReady(ready) => {
                self.model.clone_from(&ready.model);
                out.record(agent, ready);
            }
            AgentEvent::Steered(_)
            | AgentEvent::PlanUpdated(_)
            | AgentEvent::Compacted(_)
            | AgentEvent::Notice(_)
            | AgentEvent::Raw(_) => out.record(agent, event),
            AgentEvent::TurnStarted(_)
            | AgentEvent::ContextInjected(_)
            | AgentEvent::ToolRequested(_)
            | AgentEvent::ApprovalRequested(_)
            | AgentEvent::ApprovalResolved(_)
            | AgentEvent::EngineSwitched(_)
            | AgentEvent::Reverted(_)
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
        request.id = new_id(&mut self.issued_ids, out, "ask");
        request.changes.iter_mut().for_each(|change| cap_change(change, &out.redactor));
        agent
    }

    /// Asks the caller to run a call, which is started if the engine had not. Gives our id for it.
    pub(super) fn request_tool(&mut self, out: &mut Recorder, request: ToolRequested) -> String {
        let id = self.start_tool(out, None, ToolStarted::new(&request.id, &request.name, ToolKind::Other));
        let agent = self.tools.iter().find(|tool| tool.id == id).and_then(|tool| tool.stream.agent.clone());
        out.record(agent, ToolRequested { id: id.clone(), ..request });
        id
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
        for mut text in self.texts.close_all() {
            let held = std::mem::take(&mut text.extra.held);
            show(out, &mut text, [held]);
            self.close_text(out, text);
        }
        while let Some(tool) = self.tools.last() {
            self.complete_tool(out, ToolCompleted::new(&tool.engine_id, ToolStatus::Cancelled));
        }
    }

    /// Makes way for another engine, whose ids may be the same.
    pub(super) fn hand_over(&mut self, out: &mut Recorder) {
        self.close_all(out);
        *self = Self { issued_ids: self.issued_ids, usage: self.usage.take(), denied: self.denied, ..Self::default() };
    }

    pub(super) fn agent_id(&mut self, out: &mut Recorder, engine_id: Option<String>) -> Option<String> {
        let engine_id = engine_id?;
        let known = self.tool_ids.get(&engine_id).cloned();
        Some(known.unwrap_or_else(|| self.start_tool(out, None, ToolStarted::new(engine_id, "agent", ToolKind::Agent))))
    }

    pub(super) fn deltas(
        &mut self,
        out: &mut Recorder,
        agent: Option<String>,
        engine_id: &str,
        mut deltas: impl IntoIterator<Item = String> + AsMut<[String]>,
        voice: Voice,
    ) {
        let text = self.open_text(out, agent, engine_id, voice);
        deltas.as_mut().iter_mut().for_each(|delta| out.redactor.delta(&mut text.extra.held, delta));
        show(out, text, deltas);
    }

    fn open_text(&mut self, out: &Recorder, agent: Option<String>, engine_id: &str, voice: Voice) -> &mut ShownText {
        self.texts.get_or_open(engine_id, voice, || {
            self.expects_another_request &= agent.is_some();
            let kind = if voice == Voice::Text { "text" } else { "reasoning" };
            (new_id(&mut self.issued_ids, out, kind), Stream { agent, held: String::new() })
        })
    }

    fn complete_text(&mut self, out: &mut Recorder, agent: Option<String>, Text { id, mut text }: Text, voice: Voice) {
        let is_it = |open: &ShownText| open.key == id && open.voice == voice;
        if !self.completed_texts.insert((id.clone(), voice)) && !self.texts.iter().any(is_it) {
            return;
        }
        out.redactor.text(&mut text);
        // The whole text is the truth, so deltas that do not lead up to it are void.
        if let Some(void) = self.texts.close_first(|open| is_it(open) && !text.starts_with(&open.so_far)) {
            retract(out, void);
        }
        let open = self.open_text(out, agent, &id, voice);
        show(out, open, [text.split_off(open.so_far.len())]);
        self.texts.close_first(is_it).into_iter().for_each(|open| self.close_text(out, open));
    }

    fn close_text(&mut self, out: &mut Recorder, text: ShownText) {
        if !text.so_far.is_empty() {
            out.record(text.extra.agent.clone(), text.completed());
            if text.extra.agent.is_none() && text.voice == Voice::Text {
                self.last_text = Some(text.so_far);
            }
        }
    }

    /// Gives our id for the call. One that is running already is not started again.
    fn start_tool(&mut self, out: &mut Recorder, agent: Option<String>, mut tool: ToolStarted) -> String {
        if let Some(id) = self.running_tool(&tool.id) {
            return id.to_owned();
        }
        self.expects_another_request = true;
        let id = new_id(&mut self.issued_ids, out, "tool");
        let engine_id = std::mem::replace(&mut tool.id, id.clone());
        self.tool_ids.insert(engine_id.clone(), id.clone());
        cap_input(&mut tool.input, &out.redactor);
        out.record(agent.clone(), tool);
        let stream = Stream { agent, held: String::new() };
        self.tools.push(OpenTool { engine_id, id: id.clone(), stream, was_denied: false, streamed_bytes: 0 });
        id
    }

    fn tool_output(&mut self, out: &mut Recorder, mut output: Text) {
        let Some(tool) = self.tools.iter_mut().find(|tool| tool.engine_id == output.id) else { return };
        out.redactor.delta(&mut tool.stream.held, &mut output.text);
        cap_live_output(&mut output.text, &mut tool.streamed_bytes);
        if !output.text.is_empty() {
            out.record(tool.stream.agent.clone(), AgentEvent::ToolOutput(Text::new(&tool.id, output.text)));
        }
    }

    fn complete_tool(&mut self, out: &mut Recorder, mut end: ToolCompleted) {
        let Some(index) = self.tools.iter().position(|tool| tool.engine_id == end.id) else { return };
        let mut tool = self.tools.remove(index);
        cap_live_output(&mut tool.stream.held, &mut tool.streamed_bytes);
        if !tool.stream.held.is_empty() {
            out.record(tool.stream.agent.clone(), AgentEvent::ToolOutput(Text::new(&tool.id, tool.stream.held)));
        }
        if tool.was_denied && end.status != ToolStatus::Ok {
            end.status = ToolStatus::Denied;
        }
        self.denied += u32::from(end.status == ToolStatus::Denied);
        end.id = tool.id;
        end.truncated |= end.output.as_mut().is_some_and(|output| cut_middle(output, OUTPUT_CHARS, &out.redactor));
        end.changes.iter_mut().for_each(|change| cap_change(change, &out.redactor));
        out.record(tool.stream.agent, end);
    }
}

fn new_id(issued: &mut u32, out: &Recorder, kind: &str) -> String {
    *issued += 1;
    format!("{kind}-{}-{issued}", out.last_turn)
}

fn show(out: &mut Recorder, text: &mut ShownText, more: impl IntoIterator<Item = String>) {
    let mut more = more.into_iter().filter(|more| !more.is_empty()).inspect(|more| text.so_far.push_str(more));
    if let Some(first) = more.next() {
        out.record_run(text.extra.agent.clone(), text.voice.delta(Text::new(&text.id, first)), more);
    }
}

fn retract(out: &mut Recorder, text: ShownText) {
    if !text.so_far.is_empty() {
        out.record(text.extra.agent.clone(), text.retracted());
    }
}

pub(super) fn cap_change(change: &mut Change, redactor: &Redactor) {
    let Some(diff) = change.diff.as_mut().filter(|diff| diff.len() > DIFF_CHARS) else { return };
    redactor.text(diff);
    let kept = text::head(diff, DIFF_CHARS);
    if kept.len() < diff.len() {
        diff.truncate(kept.rfind('\n').map_or(kept.len(), |end| end + 1));
        change.truncated = true;
    }
}

fn cap_input(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => drop(cut_middle(text, INPUT_STRING_CHARS, redactor)),
        Value::Array(items) => items.iter_mut().for_each(|item| cap_input(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| cap_input(field, redactor)),
        _ => {}
    }
}

/// Lets a call's first mebibyte of live output through, and says where it stops.
fn cap_live_output(output: &mut String, streamed_bytes: &mut usize) {
    let before = *streamed_bytes;
    *streamed_bytes = before.saturating_add(output.len());
    if before > LIVE_OUTPUT_BYTES {
        output.clear();
    } else if *streamed_bytes > LIVE_OUTPUT_BYTES {
        let end = (0..=LIVE_OUTPUT_BYTES - before).rfind(|end| output.is_char_boundary(*end));
        output.truncate(end.unwrap_or(0));
        output.push_str("\n[… live output cut by kinet …]\n");
    }
}

fn cut_middle(text: &mut String, chars: usize, redactor: &Redactor) -> bool {
    if text.len() <= chars {
        return false;
    }
    redactor.text(text);
    text::cut_middle(text, chars).map(|cut| *text = cut).is_some()
}

/// The turn that a reader gets from these reports, for the property tests and the fuzzer.
#[cfg(any(test, fuzzing))]
pub(crate) fn as_turn(reports: Vec<(Option<String>, AgentEvent)>) -> Vec<crate::Event> {
    use crate::event::{SCHEMA_VERSION, TurnEnded, TurnStarted};
    let log = crate::store::EventLog::anonymous().expect("a temporary file");
    let (mut recorder, mut grammar) =
        (Recorder::new("session".to_owned(), log, Default::default()), Grammar::default());
    recorder.record(None, TurnStarted { schema: SCHEMA_VERSION, ..TurnStarted::default() });
    for (agent, event) in reports {
        grammar.take(&mut recorder, agent, event);
    }
    grammar.close_all(&mut recorder);
    recorder.record(None, TurnEnded { text: grammar.last_text, usage: grammar.usage, ..TurnEnded::default() });
    std::iter::from_fn(|| recorder.undelivered.take_first()).collect()
}
