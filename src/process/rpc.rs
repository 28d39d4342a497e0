//! JSON-RPC 2.0, for either side of a connection. It does no I/O: it reads lines, and makes frames to send.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::parse_frame;

const VERSION: &str = "2.0";

/// The id of a request. Each side numbers its own. The default is null.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(Value);

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self(number.into())
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

/// One line from the other side.
#[derive(Debug)]
pub enum Message {
    /// The id, the method and the parameters of a call that needs a [`response`].
    Request(Id, String, Payload),
    /// The method and the parameters of a call that needs none.
    Notification(String, Payload),
    /// The answer to the request with this id.
    Response(Id, Result<Payload, Failure>),
    /// A line that is no message, with the error that a server would answer it with.
    Invalid(Id, Failure),
}

/// Parameters or a result, not yet parsed. Absent ones read as `{}`.
#[derive(Debug)]
pub struct Payload(Option<Box<RawValue>>);

/// The error in place of a result.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Failure {
    /// The class of the error.
    pub code: i64,
    /// What went wrong.
    pub message: String,
    /// More about it, in the other side's own shape.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// A method with its parameters. An enum with `#[serde(tag = "method", content = "params")]` serves as well.
#[derive(Debug, Serialize)]
pub struct Call<P> {
    /// The name of the method.
    pub method: &'static str,
    /// Its parameters.
    pub params: P,
}

/// An object with no fields, for parameters or a result.
#[derive(Debug, Serialize)]
pub struct Empty {}

/// One side of a connection. It numbers that side's requests, and keeps a `T` for each whose response it waits for.
#[derive(Debug)]
pub struct Peer<T> {
    last_id: u64,
    awaited: HashMap<Id, T>,
}

#[derive(Deserialize)]
struct Incoming {
    #[serde(default, deserialize_with = "present")]
    id: Option<Id>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "present")]
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct Outgoing<B> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Id>,
    #[serde(flatten)]
    body: B,
}

/// Tells a null from an absent field.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

impl Message {
    /// Reads a line. It need not name the version of the protocol, and broken characters cost only themselves.
    pub fn parse(line: &[u8]) -> Self {
        let invalid = |id| {
            Self::Invalid(id, Failure::invalid("expected one JSON-RPC object, with a method, a result or an error"))
        };
        let Incoming { id, method, params, result, error } = match parse_frame(line) {
            Ok(incoming) if !line.trim_ascii_start().starts_with(b"[") => incoming,
            Err(cause) if !cause.is_data() => {
                return Self::Invalid(Id::default(), Failure::new(-32700, format!("that is not JSON: {cause}")));
            }
            _ => return invalid(Id::default()),
        };
        match (id, method, error) {
            (Some(id), Some(method), _) => Self::Request(id, method, Payload(params)),
            (None, Some(method), _) => Self::Notification(method, Payload(params)),
            (id, None, Some(error)) => {
                let failure = parse_frame(error.get().as_bytes()).unwrap_or_else(|_| Failure::new(0, error.get()));
                Self::Response(id.unwrap_or_default(), Err(failure))
            }
            (id, None, None) if result.is_some() => Self::Response(id.unwrap_or_default(), Ok(Payload(result))),
            (id, None, None) => invalid(id.unwrap_or_default()),
        }
    }
}

impl Payload {
    /// Reads it as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        parse_frame(self.0.as_deref().map_or("{}", RawValue::get).as_bytes())
    }
}

impl Failure {
    /// An error with any code.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: Value::Null }
    }

    /// The answer to what is no proper request.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(-32600, message)
    }

    /// The answer to a method that this side does not offer.
    pub fn no_method(method: &str) -> Self {
        Self::new(-32601, format!("kinet has no method {method:?}"))
    }
}

impl<T> Default for Peer<T> {
    fn default() -> Self {
        Self { last_id: 0, awaited: HashMap::new() }
    }
}

impl<T> Peer<T> {
    /// A new id and the frame that makes `call` under it. With a `purpose`, the response is waited for.
    pub fn request<C: Serialize>(&mut self, call: C, purpose: Option<T>) -> (Id, impl Serialize + use<T, C>) {
        self.last_id += 1;
        let id = Id::from(self.last_id);
        self.awaited.extend(purpose.map(|purpose| (id.clone(), purpose)));
        (id.clone(), Outgoing { jsonrpc: VERSION, id: Some(id), body: call })
    }

    /// Stops waiting for the response to `id`, and gives the request's purpose if it was waited for.
    pub fn settle(&mut self, id: &Id) -> Option<T> {
        self.awaited.remove(id)
    }

    /// Whether any response is waited for.
    pub fn is_waiting(&self) -> bool {
        !self.awaited.is_empty()
    }
}

/// The frame that makes `call` and wants no response.
pub fn notification(call: impl Serialize) -> impl Serialize {
    Outgoing { jsonrpc: VERSION, id: None, body: call }
}

/// The frame that answers the request `id` with a result.
pub fn response(id: Id, result: impl Serialize) -> impl Serialize {
    #[derive(Serialize)]
    struct Body<R> {
        result: R,
    }
    Outgoing { jsonrpc: VERSION, id: Some(id), body: Body { result } }
}

/// The frame that answers the request `id` with an error, such as a [`Failure`].
pub fn refusal(id: Id, error: impl Serialize) -> impl Serialize {
    #[derive(Serialize)]
    struct Body<E> {
        error: E,
    }
    Outgoing { jsonrpc: VERSION, id: Some(id), body: Body { error } }
}
