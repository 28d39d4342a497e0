//! A child that takes and gives JSON lines, or plain bytes.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use rustix::process::Signal;
use serde::Serialize;
use tempfile::TempPath;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Sleep, sleep, timeout};
use tokio_process_stream::{Item, ProcessChunkStream};

use super::{Line, LineSplitter, Tree, write_frame};
use crate::base::error::Logged;
use crate::base::{DropOffRuntime, lock, off_runtime};
use crate::event::Notice;
use crate::{Error, ErrorKind};

const MAX_LINE_BYTES: usize = 64 << 20;
const STDERR_TAIL_BYTES: usize = 2000;
/// How long to wait for more output after the child has exited, since a grandchild may hold its pipes for ever.
const DRAIN_TIME: Duration = Duration::from_millis(200);
/// How long a child gets to exit after the end of its input, and again after SIGTERM.
const CLOSE_TIME: Duration = Duration::from_millis(400);

/// What a [`Process`] gives next.
#[derive(Debug)]
pub(crate) enum Output {
    /// A line of its standard output that is not empty.
    Line(Bytes),
    /// A line was too long to read. The turn can go on.
    Skipped(Notice),
    /// It is gone. The error is `engine_exited`, with the path, the status and the end of stderr.
    Exited(Error),
}

/// A running child, with bounded output. Dropping it kills the child and all that it started, and so does the death of
/// this process.
pub struct Process {
    // Declared first, so that the tree is frozen before the child sees the end of its input.
    pub(crate) tree: Tree,
    /// What errors call it.
    pub(crate) program: PathBuf,
    folder: Option<PathBuf>,
    stdout: ProcessChunkStream,
    put_back: VecDeque<Vec<u8>>,
    lines: LineSplitter,
    /// With a second handle on the pipe. A runtime that shuts down may drop the task that writes first, and the child
    /// must not see the end of its input before the tree is frozen.
    input: Option<(mpsc::UnboundedSender<Vec<u8>>, Option<OwnedFd>)>,
    stderr_tail: Arc<Mutex<VecDeque<u8>>>,
    stderr_task: JoinHandle<()>,
    stdin_task: JoinHandle<()>,
    status: Option<io::Result<ExitStatus>>,
    drain: Option<Pin<Box<Sleep>>>,
    drained: bool,
    scratch: DropOffRuntime<ScratchFiles>,
}

/// Private files for a child to read, such as those whose text must not show among its arguments.
#[derive(Debug, Default)]
pub struct ScratchFiles {
    files: Vec<TempPath>,
    pub(crate) folder: Option<tempfile::TempDir>,
}

impl ScratchFiles {
    /// Writes a file that holds `text`, and gives its path.
    pub async fn add(&mut self, text: String) -> Result<PathBuf, Error> {
        let written = off_runtime(move || {
            let mut file = tempfile::Builder::new().prefix("kinet-").tempfile()?;
            file.write_all(text.as_bytes()).map(|()| file.into_temp_path())
        });
        let file = written.await.map_err(|cause| Error::storage("write a file in", &std::env::temp_dir(), &cause))?;
        let path = file.to_path_buf();
        self.files.push(file);
        Ok(path)
    }
}

impl Process {
    /// Starts `command`. The `scratch` files are removed when it ends.
    pub fn spawn(command: Command, scratch: ScratchFiles) -> Result<Self, Error> {
        Self::spawn_guarding(command, scratch, &[])
    }

    /// The same for a child that may get placeholders at the `guarded` paths, which must not outlive this process.
    pub(crate) fn spawn_guarding(
        mut command: Command,
        scratch: ScratchFiles,
        guarded: &[PathBuf],
    ) -> Result<Self, Error> {
        let program = PathBuf::from(command.as_std().get_program());
        let folder = command.as_std().get_current_dir().map(Path::to_owned);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let scratch_paths: Vec<&Path> =
            scratch.files.iter().map(AsRef::as_ref).chain(scratch.folder.as_ref().map(AsRef::as_ref)).collect();
        let (mut child, tree) = Tree::spawn(&mut command, &scratch_paths, guarded)
            .map_err(|cause| cannot_start(&program, folder.as_deref(), &cause).caused_by(cause))?;
        // Stdin and stderr each get a task, so that neither a flood nor a child that does not read can stall stdout.
        let (input, queued) = mpsc::unbounded_channel();
        let second_handle =
            child.stdin.as_ref().and_then(|pipe| pipe.as_fd().try_clone_to_owned().or_log("copy a pipe"));
        let stderr_tail = Arc::default();
        Ok(Self {
            stdin_task: tokio::spawn(feed(child.stdin.take(), queued)),
            stderr_task: tokio::spawn(keep_tail(child.stderr.take(), Arc::clone(&stderr_tail))),
            stdout: child.into(),
            lines: LineSplitter::new(MAX_LINE_BYTES),
            input: Some((input, second_handle)),
            status: None,
            drain: None,
            drained: false,
            scratch: DropOffRuntime(Some(scratch)),
            put_back: VecDeque::new(),
            folder,
            tree,
            program,
            stderr_tail,
        })
    }

    /// Queues a frame for the child, as a line of JSON. If the child is gone, reading says so.
    pub fn send(&self, frame: &impl Serialize) {
        let mut line = Vec::new();
        write_frame(frame, &mut line);
        self.send_bytes(line);
    }

    /// Queues `bytes` as they are.
    pub fn send_bytes(&self, bytes: Vec<u8>) {
        if let Some((input, _)) = &self.input {
            let _ = input.send(bytes);
        }
    }

    /// Ends the child's input, after what is queued.
    pub fn end_input(&mut self) {
        self.input = None;
    }

    /// The next line that is neither empty nor over 64 MiB. If the child is gone, the error is `engine_exited`, with its
    /// path, its status and the end of its stderr. Safe to use in `select!`.
    pub async fn next_line(&mut self) -> Result<Vec<u8>, Error> {
        loop {
            match self.next().await {
                Output::Line(line) => return Ok(line.into()),
                Output::Skipped(notice) => tracing::warn!("{}", notice.message),
                Output::Exited(error) => return Err(error),
            }
        }
    }

    /// Has `lines` read again, before any others.
    pub fn put_back(&mut self, lines: Vec<Vec<u8>>) {
        lines.into_iter().rev().for_each(|line| self.put_back.push_front(line));
    }

    /// The next line, or the child's end. Safe to use in `select!`.
    pub(crate) async fn next(&mut self) -> Output {
        loop {
            match self.buffered() {
                Some(output) => return output,
                None if self.drained => return Output::Exited(self.exit_error().await),
                None => match poll_fn(|context| self.poll_chunk(context)).await {
                    Some(chunk) => self.lines.push(chunk),
                    None => self.drained = true,
                },
            }
        }
    }

    /// The next line, if it has been read already.
    pub(crate) fn buffered(&mut self) -> Option<Output> {
        if let Some(line) = self.put_back.pop_front() {
            return Some(Output::Line(line.into()));
        }
        loop {
            match self.lines.next_line().or_else(|| self.drained.then(|| self.lines.finish()).flatten())? {
                Line::Whole(line) if line.is_empty() => {}
                Line::Whole(line) => return Some(Output::Line(line)),
                Line::TooLong(bytes) => {
                    let limit = MAX_LINE_BYTES >> 20;
                    let message = format!("skipped a line of {bytes} bytes from the engine; the limit is {limit} MiB");
                    return Some(Output::Skipped(Notice::warning("line_too_long", message)));
                }
            }
        }
    }

    /// In place of lines: output as it arrives, until the child ends. Safe to use in `select!`.
    pub async fn next_chunk(&mut self) -> Option<Vec<u8>> {
        poll_fn(|context| self.poll_chunk(context)).await.map(Vec::from)
    }

    /// Once the output has ended: `engine_exited`, unless the child's status was 0.
    pub async fn success(&mut self) -> Result<(), Error> {
        match &self.status {
            Some(Ok(status)) if status.success() => Ok(()),
            _ => Err(self.exit_error().await),
        }
    }

    /// Like [`close`](Self::close), for a child that the end of its input does not stop.
    pub async fn stop(self) {
        self.tree.members.signal_group(Signal::TERM);
        self.close().await;
    }

    /// Whether the child runs, and its working folder is still there.
    pub async fn is_usable(&mut self) -> bool {
        let is_running = self.stdout.child_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)));
        let (members, folder) = (self.tree.members.clone(), self.folder.clone());
        is_running && off_runtime(move || !members.leader_is_exiting() && folder.is_none_or(|it| it.is_dir())).await
    }

    /// Finishes what a CLI's interrupt began: it misses whatever a command has detached from itself.
    pub(crate) async fn kill_commands_since(&mut self, moment: std::time::Instant) {
        let members = self.tree.members.clone();
        off_runtime(move || members.kill_commands_since(moment)).await;
    }

    /// Ends the child: by the end of its input, then by SIGTERM, and only then by force.
    pub async fn close(mut self) {
        self.end_input();
        if timeout(CLOSE_TIME, self.discard_until_exit()).await.is_err() {
            self.tree.members.signal_group(Signal::TERM);
            if timeout(CLOSE_TIME, self.discard_until_exit()).await.is_err() {
                tracing::debug!(program = ?self.program, "killing a process that ignores SIGTERM");
            }
        }
        self.tree.kill().await;
        timeout(CLOSE_TIME, self.discard_until_exit()).await.or_log("see a killed process end");
        let scratch = self.scratch.0.take();
        off_runtime(|| drop(scratch)).await;
    }

    async fn discard_until_exit(&mut self) {
        poll_fn(|context| {
            while self.status.is_none() && self.poll_chunk(context).is_ready() {}
            if self.status.is_some() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Option<Bytes>> {
        match self.stdout.poll_next_unpin(context) {
            Poll::Ready(Some(Item::Stdout(chunk) | Item::Stderr(chunk))) => {
                self.drain = None;
                return Poll::Ready(Some(chunk));
            }
            Poll::Ready(Some(Item::Done(status))) => {
                self.note_exit(status);
                return Poll::Ready(None);
            }
            Poll::Ready(None) => return Poll::Ready(None),
            Poll::Pending => {}
        }
        // The stream ends only when its pipe closes, so the exit is watched apart from it.
        if let (None, Some(child)) = (&self.status, self.stdout.child_mut()) {
            let status = ready!(pin!(child.wait()).poll(context));
            self.note_exit(status);
            self.tree.begin_kill();
        }
        self.drain.get_or_insert_with(|| Box::pin(sleep(DRAIN_TIME))).as_mut().poll(context).map(|()| None)
    }

    fn note_exit(&mut self, status: io::Result<ExitStatus>) {
        tracing::debug!(program = ?self.program, ?status, "a process ended");
        self.status = Some(status);
    }

    async fn exit_error(&mut self) -> Error {
        if !self.stderr_task.is_finished() && timeout(DRAIN_TIME, &mut self.stderr_task).await.is_err() {
            tracing::debug!("something still holds the stderr of a process that ended");
        }
        let status = match &self.status {
            Some(Ok(status)) => status.to_string(),
            Some(Err(cause)) => cause.to_string(),
            None => "status unknown".to_owned(),
        };
        let mut tail = lock(&self.stderr_tail);
        let said = match String::from_utf8_lossy(tail.make_contiguous()).trim() {
            "" => "It wrote nothing to stderr; check that it runs by itself.".to_owned(),
            tail => format!("The end of its stderr:\n{tail}"),
        };
        let program = self.program.display();
        Error::new(ErrorKind::EngineExited, format!("{program} ended without a result ({status}). {said}"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stdin_task.abort();
        self.stderr_task.abort();
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Process").field("program", &self.program).finish_non_exhaustive()
    }
}

fn cannot_start(program: &Path, folder: Option<&Path>, cause: &io::Error) -> Error {
    // The system gives the same error for a missing folder as for a missing program.
    if let Some(folder) = folder.filter(|folder| !folder.is_dir()).map(Path::display) {
        return Error::invalid(format!("the working folder {folder} is gone. Restore it, or start a new session."));
    }
    let kind = match cause.kind() {
        io::ErrorKind::ArgumentListTooLong => ErrorKind::InputTooLarge,
        io::ErrorKind::InvalidInput => ErrorKind::InvalidRequest,
        _ => ErrorKind::NotInstalled,
    };
    Error::new(kind, format!("cannot start {}: {cause}. Check that it runs by itself.", program.display()))
}

async fn feed(stdin: Option<ChildStdin>, mut queued: mpsc::UnboundedReceiver<Vec<u8>>) {
    let Some(mut stdin) = stdin else { return };
    while let Some(line) = queued.recv().await
        && stdin.write_all(&line).await.is_ok()
    {}
}

async fn keep_tail(stderr: Option<ChildStderr>, tail: Arc<Mutex<VecDeque<u8>>>) {
    let Some(mut stderr) = stderr else { return };
    let mut buffer = vec![0; 32 << 10];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        let mut tail = lock(&tail);
        tail.extend(&buffer[length.saturating_sub(STDERR_TAIL_BYTES)..length]);
        let excess = tail.len().saturating_sub(STDERR_TAIL_BYTES);
        tail.drain(..excess);
    }
}
