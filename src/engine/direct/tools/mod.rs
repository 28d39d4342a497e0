//! The tools that the model can call, and the events and approvals around each call.

mod change;
mod plan;
mod read;
mod scratch;
mod search;
mod shell;
mod workspace;

use std::path::Path;

use futures::StreamExt;
use serde::Deserialize;
use serde_json::Value;

use self::scratch::MAX_RESULT_CHARS;
use self::workspace::{Context, Output, Workspace};
use super::entry::{Call, CallResult, Entry};
use super::history::{History, Record};
use crate::base::text;
use crate::engine::host_tools::{CallFailure, HostTool};
use crate::engine::{Setup, TurnIo};
use crate::event::{ToolCompleted, ToolKind, ToolStarted, ToolStatus};
use crate::tool::{ToolResult, ToolSpec};
use crate::{Environment, Error};

/// As Base64. Anthropic refuses a request that holds a larger image.
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_PARALLEL_CALLS: usize = 8;

pub(super) struct Toolbox {
    pub specs: Vec<ToolSpec>,
    hosted: Vec<HostTool>,
    workspace: Workspace,
}

/// A call with its parsed arguments, under the name of its tool.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Read(read::Read),
    Write(change::Write),
    Edit(change::Edit),
    Grep(search::Query),
    Glob(search::Query),
    Shell(shell::Shell),
    Plan(plan::SetPlan),
    #[serde(skip)]
    Hosted(Box<HostTool>),
}

impl Action {
    /// Adds what a person needs to see: the command or the paths.
    fn describe(&self, started: ToolStarted, cwd: &Path) -> ToolStarted {
        match self {
            Self::Read(read::Read { path, .. }) => started.with_paths(cwd, [path]),
            Self::Write(change::Write { path, .. }) | Self::Edit(change::Edit { path, .. }) => {
                started.with_paths(cwd, [path])
            }
            Self::Grep(query) | Self::Glob(query) => {
                ToolStarted { title: text::summary(&query.pattern, 160), ..started.with_paths(cwd, &query.path) }
            }
            Self::Shell(shell) => started.with_command(&shell.command),
            Self::Plan(_) | Self::Hosted(_) => started,
        }
    }

    async fn run(self, context: &Context<'_>) -> Result<Output, CallFailure> {
        match self {
            Self::Read(read) => read.run(context).await,
            Self::Write(write) => write.run(context).await,
            Self::Edit(edit) => edit.run(context).await,
            Self::Grep(query) => query.grep(context).await,
            Self::Glob(query) => query.glob(context).await,
            Self::Shell(shell) => shell.run(context).await,
            Self::Plan(plan) => plan.run(context).await,
            Self::Hosted(tool) => {
                let ToolResult { text, images, changes, .. } = tool.call(context.started, context.io).await?;
                Ok(Output { text, images, changes, ..Output::default() })
            }
        }
    }
}

impl Toolbox {
    pub(super) fn new(setup: &Setup, environment: Environment) -> Self {
        let hosted = HostTool::all(setup);
        let mut specs = vec![read::spec(), change::write_spec(), change::edit_spec()];
        specs.extend([search::grep_spec(), search::glob_spec(), shell::spec(), plan::spec()]);
        specs.retain(|spec| HostTool::find(&hosted, &spec.name).is_none());
        specs.extend(hosted.iter().map(|tool| tool.spec.clone()));
        Self { specs, hosted, workspace: Workspace::new(setup, environment) }
    }

    /// Runs neighbouring read-only calls together and the others one by one. The results are stored in call order.
    pub(super) async fn run_all(&self, calls: &[Call], io: &TurnIo, history: &mut History) -> Result<(), Error> {
        let only_reads = |call: &Call| {
            self.specs.iter().any(|spec| spec.name == call.name && spec.read_only && !spec.needs_approval)
        };
        let groups: Vec<_> = calls.chunk_by(|one, next| only_reads(one) && only_reads(next)).collect();
        for group in groups {
            let runs: Vec<_> = group.iter().map(|call| self.run(call, io)).collect();
            let mut results = futures::stream::iter(runs).buffered(MAX_PARALLEL_CALLS);
            while let Some(result) = results.next().await {
                history.record(Record::Add(Entry::Result(result)));
                history.flush().await?;
            }
        }
        Ok(())
    }

    /// Runs one call and reports it. Whatever goes wrong is a result for the model, not a failure of the turn.
    async fn run(&self, call: &Call, io: &TurnIo) -> CallResult {
        let (started, action) = self.parse(call);
        // A plan has an event of its own.
        let has_events = !matches!(action, Ok(Action::Plan(_)));
        if has_events {
            io.emit(started.clone()).await;
        }
        let context = Context { workspace: &self.workspace, started: &started, io };
        let work = async {
            if started.kind == ToolKind::Edit && io.holds(&started).await {
                return Err(CallFailure { status: ToolStatus::Held, message: TurnIo::HELD.to_owned() });
            }
            action?.run(&context).await
        };
        let (status, mut output) = match work.await {
            Ok(output) => (if output.failed { ToolStatus::Failed } else { ToolStatus::Ok }, output),
            Err(CallFailure { status, message }) => (status, message.into()),
        };
        self.fit(&mut output).await;
        let for_model = for_model(&output);
        let Output { text, images, truncated, exit_code, changes, .. } = output;
        if has_events {
            io.emit(ToolCompleted { id: started.id, status, output: Some(text), truncated, exit_code, changes }).await;
        }
        CallResult { call_id: call.id.clone(), text: for_model, images, is_error: status != ToolStatus::Ok }
    }

    /// Brings a result within what the model can take, unless its tool has done so.
    async fn fit(&self, output: &mut Output) {
        if let Some(cut) = text::cut_middle(&output.text, MAX_RESULT_CHARS).filter(|_| !output.truncated) {
            output.remarks.push(scratch::directions(&self.workspace.scratch.spill(&output.text).await));
            (output.text, output.truncated) = (cut, true);
        }
        for image in output.images.extract_if(.., |image| image.base64().len() > MAX_IMAGE_BYTES) {
            output.remarks.push(format!("{} is too large to show; make a copy under 3.75 MB", image.name()));
        }
    }

    fn parse(&self, call: &Call) -> (ToolStarted, Result<Action, String>) {
        let name = &call.name;
        let tool = self.specs.iter().find(|spec| spec.name == *name);
        let input = call.input().map(Value::from);
        let mut started = ToolStarted::new(&call.id, name, tool.map_or(ToolKind::Other, |spec| spec.kind));
        started.input = input.as_ref().map_or_else(|_| call.arguments.as_str().into(), Value::clone);
        let action = match (tool, input) {
            (None, _) => {
                let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
                Err(format!("There is no tool named {name:?}. The tools are {}.", names.join(", ")))
            }
            (_, Err(cause)) => Err(format!("The arguments are not a valid JSON object: {cause}. Call {name} again.")),
            (_, Ok(input)) => match HostTool::find(&self.hosted, name) {
                Some(tool) => Ok(Action::Hosted(Box::new(tool.clone()))),
                None => serde_json::from_value(Value::from_iter([(name, input)]))
                    .map_err(|cause| format!("Bad arguments for {name}: {cause}.")),
            },
        };
        if let Ok(action) = &action {
            started = action.describe(started, &self.workspace.cwd);
        }
        (started, action)
    }
}

fn for_model(output: &Output) -> String {
    let text = if output.text.trim().is_empty() { "[no output]" } else { &output.text };
    let add = |text: String, remark| format!("{}\n[{remark}]", text.trim_end_matches('\n'));
    output.remarks.iter().fold(text.to_owned(), add)
}
