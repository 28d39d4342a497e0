//! A command that is running, with its output as one stream of text.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::lines::Utf8Stream;
use super::sandbox::Placeholders;
use super::tree::Tree;
use crate::base::error::Logged;

/// How long to read on once the command is over, in case something that escaped the kill still holds the pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// More than a pipe holds.
const MAX_DRAINED_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum End {
    Exited(i32),
    OutOfTime(Duration),
    Stopped,
}

/// All that it started is killed when it ends or is dropped.
pub(crate) struct Running {
    child: Child,
    tree: Tree,
    pipe: Pipe,
    limit: Duration,
    out_of_time: Pin<Box<Sleep>>,
    pub stop: CancellationToken,
    pub end: Option<End>,
}

impl Running {
    /// `scratch` and `guarded` are what has to be cleared away if kinet dies.
    pub(crate) fn start(
        mut command: Command,
        limit: Duration,
        scratch: &Path,
        guarded: &[PathBuf],
        placeholders: Placeholders,
    ) -> io::Result<Self> {
        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let (child, mut tree) = Tree::spawn(&mut command, &[scratch], guarded)?;
        tree.keep_until_dead(placeholders);
        let pipe = Pipe::new(pipe::Receiver::from_owned_fd(reader.into())?);
        Ok(Self { child, tree, pipe, limit, out_of_time: Box::pin(sleep(limit)), stop: Default::default(), end: None })
    }

    /// The next piece of output. `None` once the command has an [`end`](Self::end).
    pub(crate) async fn next(&mut self) -> Option<String> {
        if self.end.is_some() {
            return None;
        }
        self.end = Some(tokio::select! {
            biased;
            exit = self.child.wait() => exit.or_log("wait for a command").map_or(End::Stopped, exited),
            () = &mut self.out_of_time => End::OutOfTime(self.limit),
            () = self.stop.cancelled() => End::Stopped,
            Some(piece) = self.pipe.read() => return Some(piece),
        });
        self.tree.kill().await;
        let mut rest = String::new();
        let drain = async {
            while rest.len() < MAX_DRAINED_BYTES
                && let Some(piece) = self.pipe.read().await
            {
                rest.push_str(&piece);
            }
        };
        timeout(DRAIN_TIMEOUT, drain).await.or_log("read a command's output to its end");
        Some(rest)
    }
}

/// A death by signal gets the status that a shell would report.
fn exited(status: ExitStatus) -> End {
    End::Exited(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
}

#[derive(derive_new::new)]
struct Pipe {
    receiver: pipe::Receiver,
    #[new(default)]
    decoder: Utf8Stream,
    #[new(default)]
    has_ended: bool,
}

impl Pipe {
    /// Safe to use in `select!`.
    async fn read(&mut self) -> Option<String> {
        if self.has_ended {
            return None;
        }
        let mut bytes = Vec::with_capacity(16 << 10);
        self.has_ended = self.receiver.read_buf(&mut bytes).await.or_log("read a command's output").unwrap_or(0) == 0;
        Some(self.decoder.decode((!self.has_ended).then_some(&bytes)))
    }
}
