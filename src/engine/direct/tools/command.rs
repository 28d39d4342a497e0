//! A command that is running, and what is kept of its output.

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

use super::scratch::{self, MAX_RESULT_CHARS, Scratch, Spill};
use crate::base::error::Logged;
use crate::base::text;
use crate::process::{Placeholders, Tree, Utf8Stream};

/// How long to read on once the command is over, in case something that escaped the kill still holds the pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// More than a pipe holds.
const MAX_DRAINED_BYTES: usize = 4 << 20;
/// Past this, a command's output is no longer shown as it comes.
const MAX_LIVE_CHARS: usize = 1 << 20;
const KEPT_AT_EACH_END: usize = MAX_RESULT_CHARS / 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Exited(i32),
    OutOfTime(Duration),
    Stopped,
}

/// All that it started is killed when it ends or is dropped.
pub(super) struct Running {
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
    pub(super) fn start(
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
    pub(super) async fn next(&mut self) -> Option<String> {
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

/// The start and the end of a command's output, in bounded memory. All of a long one goes to a file.
#[derive(Default)]
pub(super) struct Capture {
    spill: Option<io::Result<Spill>>,
    head: String,
    tail: String,
    chars: usize,
}

impl Capture {
    /// Keeps a piece of output, and returns as much of it as is to be shown.
    pub(super) async fn keep(&mut self, piece: String, scratch: &Scratch) -> String {
        let chars = self.chars + piece.chars().count();
        match &mut self.spill {
            None if chars > 2 * KEPT_AT_EACH_END => {
                self.spill = Some(scratch.spill(&format!("{}{}{piece}", self.head, self.tail)).await);
            }
            Some(Ok(spill)) => spill.append(&piece).await,
            _ => {}
        }
        let (start, rest) = piece.split_at(text::head(&piece, KEPT_AT_EACH_END.saturating_sub(self.chars)).len());
        self.head.push_str(start);
        self.tail.push_str(rest);
        if self.tail.len() > 16 * KEPT_AT_EACH_END {
            self.tail = text::tail(&self.tail, KEPT_AT_EACH_END).to_owned();
        }
        let is_live = self.chars < MAX_LIVE_CHARS;
        self.chars = chars;
        if is_live { piece } else { String::new() }
    }

    pub(super) fn is_cut(&self) -> bool {
        self.chars > 2 * KEPT_AT_EACH_END
    }

    /// The text, and where the rest of it is.
    pub(super) fn into_text(self) -> (String, Option<String>) {
        let (head, tail) = (self.head, text::tail(&self.tail, KEPT_AT_EACH_END));
        let text = match self.chars.saturating_sub(2 * KEPT_AT_EACH_END) {
            0 => head + tail,
            cut => format!("{head}\n[… {cut} characters cut …]\n{tail}"),
        };
        (text, self.spill.as_ref().map(scratch::directions))
    }
}
