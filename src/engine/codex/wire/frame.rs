//! One line from the server.

use serde::Deserialize;

use super::{Delta, Notification, ServerRequest, Stream, ToolCall};
use crate::engine::kit::rpc::{Failure, Id, Message, Payload};

const TEXT_DELTA_START: &[u8] = br#"{"method":"item/agentMessage/delta","#;

#[derive(Debug)]
pub enum Frame {
    Notification(Notification),
    Approval(Id, ServerRequest),
    ToolCall(Id, ToolCall),
    /// A request with a method that kinet does not know, which still needs an answer.
    Unknown(Id, String),
    Reply(Id, Result<Payload, Failure>),
    /// A banner, garbage, or a notification of no interest.
    Other,
}

#[derive(Deserialize)]
struct TextDeltaFrame {
    params: Delta,
}

impl Frame {
    pub fn parse(line: &[u8]) -> Self {
        // Nearly every line is a text delta, so those are read in one pass.
        if line.starts_with(TEXT_DELTA_START)
            && let Ok(TextDeltaFrame { params }) = serde_json::from_slice(line)
        {
            return Self::Notification(Notification::delta(params, Stream::Text));
        }
        match Message::parse(line) {
            Message::Notification(method, params) => match Notification::parse(&method, &params) {
                Some(notification) => return Self::Notification(notification),
                None => tracing::debug!(method, "passed over a notification"),
            },
            Message::Request(id, method, params) => {
                return match (method == "item/tool/call").then(|| params.parse()) {
                    Some(Ok(call)) => Self::ToolCall(id, call),
                    _ => match ServerRequest::parse(&method, &params) {
                        Some(request) => Self::Approval(id, request),
                        None => Self::Unknown(id, method),
                    },
                };
            }
            Message::Response(id, reply) => return Self::Reply(id, reply),
            Message::Invalid(_, failure) => tracing::debug!(failure.code, "passed over a line"),
        }
        Self::Other
    }
}
