//! JSON-RPC with one `codex app-server`.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::failure;
use super::wire::{Frame, Reply};
use crate::process::{Output, Process};
use crate::{Error, ErrorKind};

/// How long Codex may take over a request that involves no model.
const REPLY_TIME: Duration = Duration::from_secs(60);
/// The most lines that are kept for the next turn while a reply is awaited.
const MAX_BACKLOG: usize = 4096;

/// Codex numbers its own requests apart from these, so an id alone does not tell a reply from a request.
pub(super) type RequestId = u64;

pub(super) struct Connection {
    process: Process,
    last_id: RequestId,
    /// Lines that were read while a reply was awaited. The turn still gets every one.
    backlog: VecDeque<Bytes>,
    /// Replies that came before they were asked for.
    early: HashMap<RequestId, Reply>,
}

impl Connection {
    pub fn new(process: Process) -> Self {
        Self { process, last_id: 0, backlog: VecDeque::new(), early: HashMap::new() }
    }

    /// Sends a request without waiting for its reply.
    pub fn request(&mut self, method: &str, params: Value) -> RequestId {
        self.last_id += 1;
        self.process.send(&json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    pub fn notify(&self, method: &str) {
        self.process.send(&json!({ "method": method }));
    }

    pub fn respond(&self, id: &Value, result: &Value) {
        self.process.send(&json!({ "id": id, "result": result }));
    }

    pub fn refuse(&self, id: &Value, method: &str) {
        let error = json!({ "code": -32601, "message": format!("kinet cannot answer {method}") });
        self.process.send(&json!({ "id": id, "error": error }));
    }

    /// Sends a request and waits for its result. For use between turns.
    pub async fn call<T: DeserializeOwned>(&mut self, method: &str, params: Value) -> Result<T, Error> {
        let id = self.request(method, params);
        self.reply(id).await?.parse().map_err(|refusal| failure::refused(&refusal))
    }

    /// Waits for the reply to `id`. For use between turns.
    pub async fn reply(&mut self, id: RequestId) -> Result<Reply, Error> {
        tokio::time::timeout(REPLY_TIME, self.read_until(id)).await.map_err(|_| {
            let seconds = REPLY_TIME.as_secs();
            let message = format!("Codex did not answer in {seconds} s. Check that `codex app-server` runs by itself.");
            Error::new(ErrorKind::Timeout, message)
        })?
    }

    async fn read_until(&mut self, wanted: RequestId) -> Result<Reply, Error> {
        loop {
            if let Some(reply) = self.early.remove(&wanted) {
                return Ok(reply);
            }
            let line = match self.process.next().await {
                Output::Line(line) => line,
                Output::Skipped(_) => continue,
                Output::Exited(error) => return Err(error),
            };
            match Frame::parse(&line) {
                Frame::Reply { id, reply } => drop(self.early.insert(id, reply)),
                // Nobody can be asked yet, and the reply may be waiting on this.
                Frame::Request { id, method, .. } => {
                    self.refuse(&id, &method);
                    continue;
                }
                Frame::Notification(_) | Frame::ToolCall { .. } | Frame::Other => {}
            }
            if self.backlog.len() < MAX_BACKLOG {
                self.backlog.push_back(line);
            }
        }
    }

    /// The next line, or the server's end. Safe to use in `select!`.
    pub async fn next(&mut self) -> Output {
        match self.backlog.pop_front() {
            Some(line) => Output::Line(line),
            None => self.process.next().await,
        }
    }

    pub fn is_alive(&mut self) -> bool {
        self.process.is_alive()
    }

    pub fn kill_commands_since(&self, moment: std::time::Instant) {
        self.process.kill_commands_since(moment);
    }

    pub async fn close(self) {
        self.process.close().await;
    }
}
