//! From kinet's events to those of one AG-UI run.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use super::frame::{Finished, Frame, Interrupt, Outcome, TokenUsage};
use super::input::{RunInput, interrupt_id};
use crate::event::{self, ApprovalRequested, Notice, Text, Usage};
use crate::{AgentEvent, ErrorKind, Event};

enum Stage {
    /// Earlier turns are passing, until the one with this `request_id` starts.
    Queued(String),
    InTurn,
    Over,
}

#[derive(Clone, Copy, PartialEq)]
enum Voice {
    Answer,
    Reasoning,
}

pub(super) struct Translator {
    thread_id: String,
    run_id: String,
    stage: Stage,
    /// The message that each unfinished text has become.
    open: BTreeMap<String, (String, Voice)>,
    usage: Usage,
    /// The names of the client's own tools. A call of one is shown only once it waits, since the client then runs it.
    clients_tools: HashSet<String>,
    /// The calls of those, whose results the client needs no telling.
    clients_calls: HashSet<String>,
}

impl Translator {
    /// Without a `request_id`, the run resumes a turn that has already started.
    pub(super) fn start(input: &RunInput, request_id: Option<String>, notice: Option<Notice>) -> (Self, Vec<Frame>) {
        let (thread_id, run_id) = (input.thread_id.clone(), input.run_id.clone());
        let started =
            Frame::RunStarted { thread_id: thread_id.clone(), run_id: run_id.clone(), protocol_version: "1.0" };
        let notice =
            notice.map(|it| Frame::Custom { name: "kinet.notice".to_owned(), value: json!(AgentEvent::from(it)) });
        let translator = Self {
            thread_id,
            run_id,
            stage: request_id.map_or(Stage::InTurn, Stage::Queued),
            open: BTreeMap::new(),
            usage: Usage::default(),
            clients_tools: input.tools().into_iter().map(|tool| tool.name).collect(),
            clients_calls: input.tool_results().into_iter().map(|reply| reply.id).collect(),
        };
        (translator, [started].into_iter().chain(notice).collect())
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    /// The log ended before the turn did.
    pub(super) fn lose(&mut self) -> Vec<Frame> {
        let message = "the server stopped, or the session was removed".to_owned();
        self.end(Frame::RunError { message, code: ErrorKind::Interrupted })
    }

    /// `waiting` are the approvals and the calls that nobody has answered yet.
    pub(super) fn take(&mut self, event: Event, waiting: &[String]) -> Vec<Frame> {
        match (&self.stage, &event.body) {
            (Stage::Queued(id), AgentEvent::TurnStarted(start)) if start.request_id.as_ref() == Some(id) => {
                self.stage = Stage::InTurn;
            }
            (Stage::InTurn, _) => {}
            _ => return Vec::new(),
        }
        let (seq, is_main) = (event.seq.unwrap_or(0), event.agent.is_none());
        match &event.body {
            AgentEvent::TextDelta(text) if is_main => self.delta(text, Voice::Answer, seq),
            AgentEvent::ReasoningDelta(text) if is_main => self.delta(text, Voice::Reasoning, seq),
            AgentEvent::TextCompleted(text) | AgentEvent::ReasoningCompleted(text) if is_main => {
                self.open.remove(&text.id).map(close).unwrap_or_default()
            }
            AgentEvent::Retracted(text) if is_main => {
                let Some(message) = self.open.remove(&text.id) else { return Vec::new() };
                let value = json!({ "messageId": message.0 });
                let retracted = Frame::Custom { name: "kinet.retracted".to_owned(), value };
                close(message).into_iter().chain([retracted]).collect()
            }
            AgentEvent::ToolStarted(tool) if self.clients_tools.contains(&tool.name) => {
                self.clients_calls.insert(tool.id.clone());
                Vec::new()
            }
            AgentEvent::ToolStarted(tool) if tool.input.is_null() => {
                call(&tool.id, &tool.name, &json!({ "title": tool.title }))
            }
            AgentEvent::ToolStarted(tool) => call(&tool.id, &tool.name, &tool.input),
            AgentEvent::ToolRequested(tool) if waiting.contains(&tool.id) => {
                call(&tool.id, &tool.name, &tool.input).into_iter().chain(self.finish(Outcome::Success)).collect()
            }
            AgentEvent::ToolCompleted(tool) if self.clients_calls.contains(&tool.id) => vec![custom(&event)],
            AgentEvent::ToolCompleted(tool) => {
                let content = tool.output.clone().unwrap_or_else(|| json!({ "status": tool.status }).to_string());
                let message_id = format!("result-{seq}");
                vec![Frame::ToolCallResult { message_id, tool_call_id: tool.id.clone(), content }, custom(&event)]
            }
            AgentEvent::ApprovalRequested(request) if waiting.contains(&request.id) => {
                self.finish(Outcome::Interrupt { interrupts: vec![interrupt(request, seq)] })
            }
            AgentEvent::Usage(usage) => {
                self.usage += usage;
                vec![custom(&event)]
            }
            AgentEvent::TurnEnded(end) => match &end.error {
                Some(error) => self.end(Frame::RunError { message: error.message.clone(), code: error.kind }),
                None if end.outcome == event::Outcome::Cancelled => self.finish(Outcome::Cancelled),
                None => self.finish(Outcome::Success),
            },
            _ => vec![custom(&event)],
        }
    }

    fn delta(&mut self, text: &Text, voice: Voice, seq: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        // A text that an interrupt split goes on as a new message.
        let (message_id, _) = self.open.entry(text.id.clone()).or_insert_with(|| {
            let message_id = format!("message-{seq}");
            frames = match voice {
                Voice::Answer => vec![Frame::TextMessageStart { message_id: message_id.clone(), role: "assistant" }],
                Voice::Reasoning => vec![
                    Frame::ReasoningStart { message_id: message_id.clone() },
                    Frame::ReasoningMessageStart { message_id: message_id.clone(), role: "reasoning" },
                ],
            };
            (message_id, voice)
        });
        let (message_id, delta) = (message_id.clone(), text.text.clone());
        frames.extend((!delta.is_empty()).then_some(match voice {
            Voice::Answer => Frame::TextMessageContent { message_id, delta },
            Voice::Reasoning => Frame::ReasoningMessageContent { message_id, delta },
        }));
        frames
    }

    fn finish(&mut self, outcome: Outcome) -> Vec<Frame> {
        let (thread_id, run_id) = (self.thread_id.clone(), self.run_id.clone());
        let usage = Vec::from_iter(TokenUsage::of(&self.usage));
        self.end(Frame::RunFinished(Finished { thread_id, run_id, outcome, usage }))
    }

    fn end(&mut self, last: Frame) -> Vec<Frame> {
        self.stage = Stage::Over;
        std::mem::take(&mut self.open).into_values().flat_map(close).chain([last]).collect()
    }
}

fn close((message_id, voice): (String, Voice)) -> Vec<Frame> {
    match voice {
        Voice::Answer => vec![Frame::TextMessageEnd { message_id }],
        Voice::Reasoning => {
            vec![Frame::ReasoningMessageEnd { message_id: message_id.clone() }, Frame::ReasoningEnd { message_id }]
        }
    }
}

fn call(id: &str, name: &str, arguments: &Value) -> Vec<Frame> {
    vec![
        Frame::ToolCallStart { tool_call_id: id.to_owned(), tool_call_name: name.to_owned() },
        Frame::ToolCallArgs { tool_call_id: id.to_owned(), delta: arguments.to_string() },
        Frame::ToolCallEnd { tool_call_id: id.to_owned() },
    ]
}

/// An event that AG-UI has no word for travels whole.
fn custom(event: &Event) -> Frame {
    let value = json!(event);
    Frame::Custom { name: format!("kinet.{}", value["type"].as_str().unwrap_or_default()), value }
}

fn interrupt(request: &ApprovalRequested, seq: u64) -> Interrupt {
    let approved =
        json!({ "type": "object", "properties": { "approved": { "type": "boolean" } }, "required": ["approved"] });
    let question = |one: &event::Question| {
        (one.id.clone(), json!({ "type": "string", "title": one.text, "examples": one.options }))
    };
    let answers =
        json!({ "type": "object", "properties": request.questions.iter().map(question).collect::<BTreeMap<_, _>>() });
    let properties = json!({ "decision": { "enum": ["allow", "deny"] }, "answers": answers });
    let (reason, response_schema) = match request.questions.is_empty() {
        true => ("tool_call", approved),
        false => ("input_required", json!({ "type": "object", "properties": properties, "required": ["decision"] })),
    };
    Interrupt {
        id: interrupt_id(seq, &request.id),
        reason,
        message: request.command.clone().unwrap_or_else(|| request.title.clone()),
        tool_call_id: request.tool_id.clone(),
        response_schema,
        metadata: json!({ "kinet": request }),
    }
}
