//! The connection to the client: JSON-RPC, one message a line.

use std::io;
use std::sync::Mutex;

use agent_client_protocol_schema::v1 as acp;
use futures::Stream;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::{mpsc, oneshot};

use crate::engine::kit::rpc::{self, Call, Failure, Id, Message, Payload, Peer};
use crate::event::write_json_line;
use crate::serve::lock;
use crate::{Error, ErrorKind};

pub(super) type Result<T, E = acp::Error> = std::result::Result<T, E>;

/// Room for a prompt with several images.
const MAX_LINE_BYTES: u64 = 32 << 20;

pub(super) fn refusal(code: acp::ErrorCode, message: impl Into<String>) -> acp::Error {
    acp::Error::new(code.into(), message)
}

pub(super) fn invalid(message: impl Into<String>) -> acp::Error {
    refusal(acp::ErrorCode::InvalidParams, message)
}

pub(super) fn failure(error: Error) -> acp::Error {
    // When no engine is usable, the source is one that only lacks a login.
    let cause = std::error::Error::source(&error).and_then(|source| source.downcast_ref::<Error>());
    let code = match error.kind {
        _ if cause.unwrap_or(&error).kind == ErrorKind::Auth => acp::ErrorCode::AuthRequired,
        ErrorKind::InvalidRequest | ErrorKind::Unsupported => acp::ErrorCode::InvalidParams,
        ErrorKind::SessionNotFound => acp::ErrorCode::ResourceNotFound,
        _ => acp::ErrorCode::InternalError,
    };
    refusal(code, &error.message).data(serde_json::to_value(&error).ok())
}

pub(super) fn read(input: impl AsyncRead + Unpin) -> impl Stream<Item = io::Result<Message>> {
    futures::stream::try_unfold(BufReader::new(input), |mut input| async move {
        let mut is_too_long = false;
        loop {
            let mut line = Vec::new();
            let length = (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? as u64;
            if length == MAX_LINE_BYTES && !line.ends_with(b"\n") {
                is_too_long = true;
            } else if is_too_long {
                let problem = format!("a message over {} MiB was skipped. Attach less.", MAX_LINE_BYTES >> 20);
                return Ok(Some((Message::Invalid(Id::default(), Failure::invalid(problem)), input)));
            } else if length == 0 {
                return Ok(None);
            } else if !line.trim_ascii().is_empty() {
                return Ok(Some((Message::parse(&line), input)));
            }
        }
    })
}

pub(super) async fn write(mut outbox: mpsc::Receiver<Vec<u8>>, output: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    while let Some(line) = outbox.recv().await {
        output.write_all(&line).await?;
        if outbox.is_empty() {
            output.flush().await?;
        }
    }
    Ok(())
}

/// The way to the client. Sending waits while the client is slow to read.
pub(super) struct Client {
    outbox: mpsc::Sender<Vec<u8>>,
    peer: Mutex<Peer<oneshot::Sender<Payload>>>,
}

impl Client {
    pub(super) fn new() -> (Self, mpsc::Receiver<Vec<u8>>) {
        let (outbox, lines) = mpsc::channel(64);
        (Self { outbox, peer: Mutex::default() }, lines)
    }

    pub(super) async fn gone(&self) {
        self.outbox.closed().await;
    }

    pub(super) async fn respond(&self, id: Id, outcome: Result<impl Serialize>) {
        match outcome {
            Ok(result) => self.send(rpc::response(id, result)).await,
            Err(error) => self.send(rpc::refusal(id, error)).await,
        }
    }

    pub(super) async fn update(&self, session: &acp::SessionId, update: acp::SessionUpdate) {
        self.notify("session/update", acp::SessionNotification::new(session.clone(), update)).await;
    }

    /// Gives `None` if the client refuses or answers in another shape, or if `withdrawn` comes first.
    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: impl Serialize,
        withdrawn: impl Future<Output = ()>,
    ) -> Option<T> {
        let (sender, response) = oneshot::channel();
        let (request_id, frame) = lock(&self.peer).request(Call { method, params }, Some(sender));
        self.send(frame).await;
        tokio::select! {
            biased;
            result = response => {
                result.ok()?.parse().inspect_err(|_| tracing::warn!(method, "cannot read the client's answer")).ok()
            }
            () = withdrawn => {
                lock(&self.peer).settle(&request_id);
                self.notify("$/cancel_request", CancelRequest { request_id }).await;
                None
            }
        }
    }

    /// A response that nothing waits for is dropped.
    pub(super) fn deliver(&self, id: &Id, outcome: Result<Payload, Failure>) {
        match (lock(&self.peer).settle(id), outcome) {
            (Some(waiting), Ok(result)) => drop(waiting.send(result)),
            (_, Err(failure)) => tracing::debug!(failure.code, "the client refused a request"),
            (None, Ok(_)) => {}
        }
    }

    async fn notify(&self, method: &'static str, params: impl Serialize) {
        self.send(rpc::notification(Call { method, params })).await;
    }

    pub(super) async fn send(&self, frame: impl Serialize) {
        let mut line = Vec::new();
        write_json_line(&frame, &mut line);
        let _ = self.outbox.send(line).await;
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CancelRequest {
    request_id: Id,
}
