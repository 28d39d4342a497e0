//! Requests to `codex app-server` between turns, when each reply is waited for.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::failure;
use super::send::Call;
use crate::engine::kit::Process;
use crate::engine::kit::rpc::{self, Failure, Id, Message, Payload, Peer};
use crate::{Error, ErrorKind};

/// How long Codex may take over a request that involves no model.
const REPLY_TIME: Duration = Duration::from_secs(60);
/// The most lines that are kept for the next turn while a reply is awaited.
const MAX_BACKLOG: usize = 4096;

/// `T` is what the turns that follow keep for each of their requests.
pub(super) struct Connection<T = ()> {
    pub process: Process,
    pub peer: Peer<T>,
}

impl<T> Connection<T> {
    /// Sends a request without waiting for its reply.
    pub fn request(&mut self, call: Call) -> Id {
        let (id, frame) = self.peer.request(call, None);
        self.process.send(&frame);
        id
    }

    /// Waits for the reply to `id`. The outer error is the connection's, and the inner one is a refusal.
    pub async fn reply<R: DeserializeOwned>(&mut self, id: &Id) -> Result<Result<R, Error>, Error> {
        let reply = tokio::time::timeout(REPLY_TIME, self.find_reply(id)).await.map_err(|_| {
            let seconds = REPLY_TIME.as_secs();
            let message = format!("Codex did not answer in {seconds} s. Check that `codex app-server` runs by itself.");
            Error::new(ErrorKind::Timeout, message)
        })??;
        Ok(failure::read_reply(reply))
    }

    /// The lines that it reads are put back, for a later reply and for the next turn.
    async fn find_reply(&mut self, wanted: &Id) -> Result<Result<Payload, Failure>, Error> {
        let mut backlog = Vec::new();
        loop {
            let line = self.process.next_line().await?;
            match Message::parse(&line) {
                Message::Response(id, reply) => {
                    backlog.push(line);
                    if id == *wanted {
                        self.process.put_back(backlog);
                        return Ok(reply);
                    }
                }
                // Nobody can be asked yet, and the reply may be waiting on this.
                Message::Request(id, method, _) => self.process.send(&rpc::refusal(id, Failure::no_method(&method))),
                _ => backlog.extend((backlog.len() < MAX_BACKLOG).then_some(line)),
            }
        }
    }
}
