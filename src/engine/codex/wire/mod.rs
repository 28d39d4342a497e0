//! What `codex app-server` writes. Only the fields that kinet reads are named, so new ones do no harm.

mod item;
mod notification;
mod reply;
mod request;

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) use item::*;
pub(super) use notification::*;
pub(super) use reply::*;
pub(super) use request::*;

use crate::process::parse_frame;

const TEXT_DELTA_START: &[u8] = br#"{"method":"item/agentMessage/delta","#;

/// One line from the server.
#[derive(Debug)]
pub(super) enum Frame {
    Notification(Notification),
    /// `request` is `None` for one that kinet does not know, which still needs an answer.
    Request {
        id: Value,
        method: String,
        request: Option<ServerRequest>,
    },
    ToolCall {
        id: Value,
        call: super::dynamic_tools::Call,
    },
    Reply {
        id: u64,
        reply: Reply,
    },
    /// A banner, garbage, or a notification of no interest.
    Other,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<Value>,
    #[serde(borrow)]
    method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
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
        let line = String::from_utf8_lossy(line);
        let Ok(envelope) = serde_json::from_str::<Envelope<'_>>(line.trim_start_matches('\u{feff}')) else {
            return Self::Other;
        };
        let params = envelope.params.map_or("{}", RawValue::get);
        match (envelope.id, envelope.method) {
            (None, Some(method)) => Notification::parse(&method, params).map_or(Self::Other, Self::Notification),
            (Some(id), Some(method)) => {
                if let Some(call) = (method == "item/tool/call").then(|| read(params)).flatten() {
                    return Self::ToolCall { id, call };
                }
                Self::Request { id, request: ServerRequest::parse(&method, params), method: method.into_owned() }
            }
            (Some(id), None) => {
                let reply = Reply::new(envelope.result, envelope.error);
                id.as_u64().map_or(Self::Other, |id| Self::Reply { id, reply })
            }
            (None, None) => Self::Other,
        }
    }
}

fn read<T: DeserializeOwned>(json: &str) -> Option<T> {
    parse_frame(json.as_bytes()).ok()
}
