//! The `shell` tool, and the `job` tool for the commands that it leaves in the background.

use std::io;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::capture::Capture;
use super::workspace::{Context, Output, Workspace, arguments};
use crate::base::off_runtime;
use crate::engine::host_tools::CallFailure;
use crate::event::{Access, AgentEvent, Text, ToolKind};
use crate::process::{End, Running, Sandbox};
use crate::request::Spelling;
use crate::tool::ToolSpec;
use crate::workspace::{self, LEAVES_SANDBOX};

const DEFAULT_TIMEOUT_SECONDS: u64 = 600;

pub(super) fn spec() -> ToolSpec {
    let properties = json!({
        "command": { "type": "string" },
        "timeout": { "type": "integer", "description": format!("In seconds. By default, {DEFAULT_TIMEOUT_SECONDS}.") },
        "background": { "type": "boolean", "description": "Leave it running as a job. Use no &." },
        "outside_sandbox": {
            "type": "boolean",
            "description": "Ask the user to let this command run with no sandbox. Only when it has to.",
        },
    });
    let description = "Run a shell command in the working directory, with no input. Gives stdout and stderr together. \
                       Each call has a new shell, and what that leaves running is ended.";
    ToolSpec::new("shell", description, arguments(properties, &["command"])).kind(ToolKind::Execute)
}

pub(super) fn job_spec() -> ToolSpec {
    let properties = json!({
        "id": { "type": "integer" },
        "wait": { "type": "integer", "description": "Seconds to wait for its end." },
        "stop": { "type": "boolean" },
    });
    ToolSpec::new("job", "Read a background job's new output, or stop it.", arguments(properties, &["id"]))
}

#[derive(Deserialize)]
pub(super) struct Shell {
    pub command: String,
    timeout: Option<u64>,
    background: Option<bool>,
    outside_sandbox: Option<bool>,
}

impl Shell {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        let Workspace { bounds, scratch, jobs, .. } = context.workspace;
        let is_job = self.background == Some(true);
        if is_job {
            jobs.check_room()?;
        }
        let sandbox = self.sandbox(context).await?;
        let is_confined = sandbox.is_some();
        let usual = if is_job { u64::MAX } else { DEFAULT_TIMEOUT_SECONDS };
        let limit = Duration::from_secs(self.timeout.filter(|seconds| *seconds > 0).unwrap_or(usual));
        let started = self.start(context.workspace, sandbox, limit).await;
        let mut running = started.map_err(|cause| format!("The command could not run: {cause}."))?;
        if is_job {
            let mut output =
                Output::from(format!("Started job {}.", jobs.adopt(running, is_confined, scratch.clone())));
            let apart = "in this sandbox, other commands cannot reach a port that it opens";
            output.remarks.extend((is_confined && !bounds.confinement.network).then(|| apart.to_owned()));
            return Ok(output);
        }
        let mut capture = Capture::default();
        while let Some(piece) = running.next().await {
            let shown = capture.keep(piece, scratch).await;
            if !shown.is_empty() {
                context.io.emit(AgentEvent::ToolOutput(Text::new(&context.started.id, shown))).await;
            }
        }
        Ok(report(capture, running.end, is_confined, context).await)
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

    async fn start(&self, workspace: &Workspace, sandbox: Option<Sandbox>, limit: Duration) -> io::Result<Running> {
        let Workspace { cwd, bounds, environment, .. } = workspace;
        let shell = workspace::Shell { cwd, bounds, environment, scratch: workspace.scratch.path().await? };
        shell.start(&self.command, sandbox, limit).await
    }
}

#[derive(Deserialize)]
pub(super) struct CheckJob {
    pub id: usize,
    wait: Option<u64>,
    stop: Option<bool>,
}

impl CheckJob {
    pub(super) async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        let job = context.workspace.jobs.find(self.id)?;
        if self.stop == Some(true) {
            job.stop().await;
        }
        let wait = Duration::from_secs(self.wait.unwrap_or(0).min(DEFAULT_TIMEOUT_SECONDS));
        let (capture, end) = job.take_output(wait).await;
        Ok(report(capture, end, job.is_confined, context).await)
    }
}

/// A command's output and how it ended, if it has.
async fn report(capture: Capture, end: Option<End>, is_confined: bool, context: &Context<'_>) -> Output {
    let (truncated, (text, directions)) = (capture.is_cut(), capture.into_text());
    let mut output = Output { text, truncated, remarks: Vec::from_iter(directions), ..Output::default() };
    match end {
        None => output.remarks.push("still running".to_owned()),
        Some(End::Stopped) => output.remarks.push("stopped".to_owned()),
        Some(End::OutOfTime(limit)) => {
            output.text.push_str(&format!("\n[stopped at the time limit of {} s]", limit.as_secs()));
            output.failed = true;
        }
        Some(End::Exited(code)) => {
            (output.exit_code, output.failed) = (Some(code), code != 0);
            // A job may still be running, so its success has to be said too.
            let is_job = context.started.command.is_none();
            output.remarks.extend((output.failed || is_job).then(|| format!("exit status {code}")));
        }
    }
    let bounds = &context.workspace.bounds;
    if let Some(notice) = bounds.explain(&output.text).filter(|_| is_confined && output.failed) {
        let way_out = if bounds.access == Access::Workspace { " Here, `outside_sandbox` asks for more." } else { "" };
        output.remarks.push(Spelling::Flag.text(&notice.message) + way_out);
        context.io.emit(notice).await;
    }
    output
}
