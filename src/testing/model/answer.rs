//! A reply made concrete for one request, and the order in which its frames go out.

use std::time::Duration;

use serde_json::{Value, json};

use super::calls::{self, ToolCall, unique_id};
use super::request::ModelRequest;
use crate::testing::{Reply, ReplyUsage, Step};

pub(super) struct Answer {
    pub id: String,
    pub model: String,
    pub blocks: Vec<Block>,
    pub ending: Ending,
    pub usage: ReplyUsage,
    pub wants_usage_chunk: bool,
    /// The silence between the last block and the ending.
    last_pause: Duration,
}

pub(super) struct Block {
    pub id: String,
    pub content: Content,
    pause_before: Duration,
}

pub(super) enum Content {
    Text(String),
    Reasoning(String),
    Call(ToolCall),
}

pub(super) enum Ending {
    Complete,
    MaxTokens,
    Refusal,
    Disconnect,
    Failure(Failure),
}

pub(super) struct Failure {
    pub status: u16,
    pub message: String,
    pub code: Option<String>,
    pub retry_after: Option<u64>,
}

/// One API's way to write an [`Answer`]. Each frame is a whole server-sent event.
pub(super) trait Encoding: Sync {
    fn opening(&self, answer: &Answer) -> String;
    /// The frames that start a block and carry its deltas.
    fn block(&self, answer: &Answer, index: usize, block: &Block) -> Vec<String>;
    fn ending(&self, answer: &Answer) -> Vec<String>;
    /// The body for a client that does not stream.
    fn whole(&self, answer: &Answer) -> Value;

    fn block_end(&self, _answer: &Answer, _index: usize, _block: &Block) -> Option<String> {
        None
    }

    /// By default, as both OpenAI APIs write it.
    fn error(&self, failure: &Failure) -> Value {
        let (kind, usual_code) = match failure.status {
            401 => ("invalid_request_error", Some("invalid_api_key")),
            404 => ("invalid_request_error", Some("model_not_found")),
            // A spent quota has the status of a rate limit, and repeats its code as its type.
            429 => (failure.code.as_deref().unwrap_or("requests"), Some("rate_limit_exceeded")),
            500.. => ("server_error", Some("server_error")),
            _ => ("invalid_request_error", None),
        };
        let code = failure.code.as_deref().or(usual_code);
        json!({ "error": { "message": failure.message, "type": kind, "param": null, "code": code } })
    }
}

/// What the connection does next.
pub(super) enum Beat {
    Send(String),
    Pause(Duration),
    Disconnect,
}

impl Answer {
    pub fn new(reply: &Reply, request: &ModelRequest) -> Self {
        let mut answer = Self {
            id: unique_id("msg"),
            model: request.model.clone(),
            blocks: Vec::new(),
            ending: Ending::Complete,
            usage: reply.usage,
            wants_usage_chunk: request.body["stream_options"]["include_usage"] == true,
            last_pause: Duration::ZERO,
        };
        for step in reply.steps.iter().cloned() {
            match step {
                Step::Text(text) => answer.add(Content::Text(text)),
                Step::Reasoning(text) => answer.add(Content::Reasoning(text)),
                Step::Call(call) => {
                    calls::translate(&call, request).into_iter().for_each(|call| answer.add(Content::Call(call)));
                }
                Step::PauseMs(pause) => answer.last_pause += Duration::from_millis(pause),
                Step::Disconnect => answer.ending = Ending::Disconnect,
                Step::MaxTokens => answer.ending = Ending::MaxTokens,
                Step::Refusal => answer.ending = Ending::Refusal,
                Step::Error { status, message, code, retry_after } => {
                    answer.ending = Ending::Failure(Failure { status, message, code, retry_after });
                }
            }
            if !matches!(answer.ending, Ending::Complete) {
                break;
            }
        }
        answer
    }

    /// A call that the client needs and the scenario does not mention. It is free, so usage adds up as scripted.
    pub fn unscripted(call: ToolCall, request: &ModelRequest) -> Self {
        let usage = ReplyUsage { input_tokens: 0, cache_read_tokens: 0, output_tokens: 0 };
        let mut answer = Self::new(&Reply { usage, ..Reply::default() }, request);
        answer.add(Content::Call(call));
        answer
    }

    fn add(&mut self, content: Content) {
        let id = unique_id(match content {
            Content::Text(_) => "msg",
            Content::Reasoning(_) => "rs",
            Content::Call(_) => "call",
        });
        self.blocks.push(Block { id, content, pause_before: std::mem::take(&mut self.last_pause) });
    }

    pub fn calls_a_tool(&self) -> bool {
        self.blocks.iter().any(Block::is_call)
    }

    /// The input as OpenAI counts it, with the cached part inside.
    pub fn all_input_tokens(&self) -> u64 {
        self.usage.input_tokens.saturating_add(self.usage.cache_read_tokens)
    }

    pub fn all_tokens(&self) -> u64 {
        self.all_input_tokens().saturating_add(self.usage.output_tokens)
    }

    pub fn total_pause(&self) -> Duration {
        self.blocks.iter().map(|block| block.pause_before).sum::<Duration>() + self.last_pause
    }

    pub fn beats(&self, encoding: &dyn Encoding) -> Vec<Beat> {
        let disconnects = matches!(self.ending, Ending::Disconnect);
        let mut beats = vec![Beat::Send(encoding.opening(self))];
        for (index, block) in self.blocks.iter().enumerate() {
            beats.push(Beat::Pause(block.pause_before));
            beats.extend(encoding.block(self, index, block).into_iter().map(Beat::Send));
            if !(disconnects && index + 1 == self.blocks.len()) {
                beats.extend(encoding.block_end(self, index, block).map(Beat::Send));
            }
        }
        beats.push(Beat::Pause(self.last_pause));
        if disconnects {
            beats.push(Beat::Disconnect);
        } else {
            beats.extend(encoding.ending(self).into_iter().map(Beat::Send));
        }
        beats
    }
}

impl Block {
    pub fn is_call(&self) -> bool {
        matches!(self.content, Content::Call(_))
    }

    /// Its text or its call's input, a word at a time.
    pub fn deltas(&self) -> Vec<String> {
        let words = |text: &str| text.split_inclusive(char::is_whitespace).map(str::to_owned).collect();
        match &self.content {
            Content::Text(text) | Content::Reasoning(text) => words(text),
            Content::Call(call) => words(&call.input_text()),
        }
    }
}

/// An event whose name is repeated as the `type` of its data, as Messages and Responses both do.
pub(super) fn named_event(name: &str, mut data: Value) -> String {
    data["type"] = name.into();
    format!("event: {name}\ndata: {data}\n\n")
}
