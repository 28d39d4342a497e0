//! Sessions as an Agent Client Protocol agent.

mod agent;
mod approval;
mod client;
mod content;
mod thread;
mod updates;

use std::pin::pin;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use self::agent::Agent;
use self::client::Client;
use crate::{Error, ErrorKind, Runner, SessionBuilder};

/// With this many messages unanswered, no more are read.
const MAX_IN_FLIGHT: usize = 1024;
/// How long a client that has stopped reading can hold up the end.
const PARTING_TIME: Duration = Duration::from_secs(5);

/// Serves one Agent Client Protocol client, such as an editor, until `input` ends. Then it closes every session.
///
/// Each session is `template`, which must come from `runner`, with the client's folders and MCP servers. The client is
/// asked for permission only if the template has [`Approve::Ask`](crate::Approve::Ask).
pub async fn acp(
    runner: Runner,
    template: SessionBuilder,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), Error> {
    let (client, outbox) = Client::new();
    let mut writing = pin!(client::write(outbox, output).fuse());
    let mut serving = pin!(serve(Agent::new(runner, template, client), input));
    let ended = tokio::select! {
        read = &mut serving => read.and(timeout(PARTING_TIME, writing).await.unwrap_or(Ok(()))),
        written = &mut writing => serving.await.and(written),
    };
    match ended {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Other, format!("the ACP connection failed: {cause}")).caused_by(cause))
        }
        _ => Ok(()),
    }
}

async fn serve(agent: Agent, input: impl AsyncRead + Unpin) -> std::io::Result<()> {
    let mut messages = pin!(client::read(input));
    // These start in the order of their messages, so a cancel never overtakes its prompt.
    let mut in_flight = FuturesUnordered::new();
    let read = loop {
        tokio::select! {
            () = agent.client.gone() => break Ok(()),
            Some(()) = in_flight.next() => {}
            message = messages.next(), if in_flight.len() < MAX_IN_FLIGHT => match message {
                Some(Ok(message)) => in_flight.push(agent.take(message)),
                Some(Err(cause)) => break Err(cause),
                None => break Ok(()),
            },
        }
    };
    agent.ending.cancel();
    if timeout(PARTING_TIME, in_flight.count()).await.is_err() {
        tracing::warn!("gave up on the ACP client's last requests");
    }
    agent.close_all().await;
    read
}
