//! The `shell` tool.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::scratch::{self, MAX_RESULT_CHARS, Scratch, Spill};
use super::workspace::{Context, Output, Workspace, arguments};
use crate::base::error::Logged;
use crate::base::{off_runtime, text};
use crate::engine::host_tools::CallFailure;
use crate::event::{Access, AgentEvent, Text, ToolKind};
use crate::process::{Sandbox, Tree, Utf8Stream};
use crate::request::Spelling;
use crate::tool::ToolSpec;
use crate::workspace::LEAVES_SANDBOX;

const DEFAULT_TIMEOUT_SECONDS: u64 = 600;
/// How long to read on once the command is over, in case something that escaped the kill still holds the pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// Past this, a command's output is no longer shown as it comes.
const MAX_LIVE_CHARS: usize = 1 << 20;
const KEPT_AT_EACH_END: usize = MAX_RESULT_CHARS / 2;

pub(super) fn spec() -> ToolSpec {
    let properties = json!({
        "command": { "type": "string" },
        "timeout": { "type": "integer", "description": format!("In seconds. By default, {DEFAULT_TIMEOUT_SECONDS}.") },
        "outside_sandbox": {
            "type": "boolean",
            "description": "Ask the user to let this command run with no sandbox. Only when it has to.",
        },
    });
    let description = "Run a shell command in the working directory, with no input. Gives stdout and stderr together. \
                       Each call has a new shell, and what it leaves running in the background is ended.";
    ToolSpec::new("shell", description, arguments(properties, &["command"])).kind(ToolKind::Execute)
}

#[derive(Deserialize)]
pub(super) struct Shell {
    pub command: String,
    timeout: Option<u64>,
    outside_sandbox: Option<bool>,
}

impl Shell {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        let cannot_run = |cause| format!("The command could not run: {cause}.");
        let scratch = context.workspace.scratch.path().await.map_err(cannot_run)?;
        let sandbox = self.sandbox(context).await?;
        let is_confined = sandbox.is_some();
        let Workspace { bounds, environment, .. } = context.workspace;
        let (confinement, search_path) =
            (bounds.confinement.and_write(scratch), environment.get_os("PATH").map(OsString::from));
        let prepare = move || {
            let (mut argv, placeholders) = sandbox.map(|it| it.confine(&confinement)).transpose()?.unwrap_or_default();
            // Models write for bash.
            argv.push(which::which_in("bash", search_path, "/").unwrap_or_else(|_| "/bin/sh".into()).into());
            Ok((argv, placeholders))
        };
        let (argv, placeholders) = off_runtime(prepare).await.map_err(cannot_run)?;
        let (mut child, mut tree, mut pipe) = self.spawn(&argv, context.workspace, scratch).map_err(cannot_run)?;
        tree.keep_until_dead(placeholders);
        let seconds = self.timeout.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let mut capture = Capture::new(&context.workspace.scratch);
        let mut exit = std::pin::pin!(timeout(Duration::from_secs(seconds), child.wait()));
        let exit = loop {
            tokio::select! {
                biased;
                exit = &mut exit => break exit,
                more = capture.read(&mut pipe) => match more {
                    Some(piece) => show(capture.keep(piece).await, context).await,
                    None => break exit.await,
                },
            }
        };
        tree.kill().await;
        let mut rest = String::new();
        let drain = async {
            while let Some(piece) = capture.read(&mut pipe).await {
                rest.push_str(&capture.keep(piece).await);
            }
        };
        timeout(DRAIN_TIMEOUT, drain).await.or_log("read a command's output to its end");
        show(rest, context).await;

        let mut output = capture.into_output();
        output.exit_code = exit.ok().transpose().map_err(cannot_run)?.map(exit_code);
        output.failed = output.exit_code != Some(0);
        match output.exit_code {
            Some(0) => {}
            Some(code) => output.remarks.push(format!("exit status {code}")),
            None => output.text.push_str(&format!("\n[stopped at the time limit of {seconds} s]")),
        }
        if let Some(notice) = bounds.explain(&output.text).filter(|_| is_confined && output.failed) {
            let way_out =
                if bounds.access == Access::Workspace { " Here, `outside_sandbox` asks for more." } else { "" };
            output.remarks.push(Spelling::Flag.text(&notice.message) + way_out);
            context.io.emit(notice).await;
        }
        Ok(output)
    }

    /// The sandbox to run in. It is `None` only when the command is allowed to run without one.
    async fn sandbox(&self, context: &Context<'_>) -> Result<Option<Sandbox>, CallFailure> {
        let (bounds, environment) = (context.workspace.bounds.clone(), context.workspace.environment.clone());
        if bounds.access == Access::Full {
            return Ok(None);
        }
        let reason = match off_runtime(move || Sandbox::probe(&environment, &bounds.confinement)).await {
            Ok(sandbox) if self.outside_sandbox != Some(true) => return Ok(Some(sandbox)),
            Ok(_) => LEAVES_SANDBOX.to_owned(),
            Err(missing) => missing.message,
        };
        context.approve(&reason, &[]).await.map(|()| None)
    }

    fn spawn(
        &self,
        shell: &[OsString],
        workspace: &Workspace,
        scratch: &Path,
    ) -> io::Result<(Child, Tree, pipe::Receiver)> {
        // One pipe for both streams keeps their lines in order.
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(&shell[0]);
        command.args(&shell[1..]).args(["-c", "--", &self.command]).current_dir(&workspace.cwd);
        command.env_clear().envs(workspace.environment.iter()).env("PWD", &workspace.cwd).env("TMPDIR", scratch);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let guarded: Vec<_> = workspace.bounds.confinement.guarded().cloned().collect();
        let (child, tree) = Tree::spawn(&mut command, &[scratch], &guarded)?;
        Ok((child, tree, pipe::Receiver::from_owned_fd(reader.into())?))
    }
}

async fn show(text: String, context: &Context<'_>) {
    if !text.is_empty() {
        context.io.emit(AgentEvent::ToolOutput(Text::new(&context.started.id, text))).await;
    }
}

/// A death by signal gets the status that a shell would report.
fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

/// The start and the end of a command's output, in bounded memory. All of a long one goes to a file.
struct Capture<'a> {
    scratch: &'a Scratch,
    spill: Option<io::Result<Spill>>,
    decoder: Utf8Stream,
    has_ended: bool,
    head: String,
    tail: String,
    chars: usize,
}

impl<'a> Capture<'a> {
    fn new(scratch: &'a Scratch) -> Self {
        let decoder = Utf8Stream::default();
        Self { scratch, spill: None, decoder, has_ended: false, head: String::new(), tail: String::new(), chars: 0 }
    }

    /// The next piece of output. Safe to use in `select!`.
    async fn read(&mut self, pipe: &mut pipe::Receiver) -> Option<String> {
        if self.has_ended {
            return None;
        }
        let mut bytes = Vec::with_capacity(16 << 10);
        self.has_ended = pipe.read_buf(&mut bytes).await.or_log("read a command's output").unwrap_or(0) == 0;
        Some(self.decoder.decode((!self.has_ended).then_some(&bytes)))
    }

    /// Keeps a piece of output, and returns as much of it as is to be shown.
    async fn keep(&mut self, piece: String) -> String {
        let chars = self.chars + piece.chars().count();
        match &mut self.spill {
            None if chars > 2 * KEPT_AT_EACH_END => {
                self.spill = Some(self.scratch.spill(&format!("{}{}{piece}", self.head, self.tail)).await);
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

    fn into_output(self) -> Output {
        let (head, tail) = (self.head, text::tail(&self.tail, KEPT_AT_EACH_END));
        let text = match self.chars.saturating_sub(2 * KEPT_AT_EACH_END) {
            0 => head + tail,
            cut => format!("{head}\n[… {cut} characters cut …]\n{tail}"),
        };
        let remarks = self.spill.iter().map(scratch::directions).collect();
        Output { text, remarks, truncated: self.chars > 2 * KEPT_AT_EACH_END, ..Output::default() }
    }
}
