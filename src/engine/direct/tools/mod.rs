//! The tools that the model can call, and the events and approvals around each call.

mod capture;
mod change;
mod coerce;
mod disk;
mod fetch;
mod jobs;
mod page;
mod plan;
mod question;
mod read;
mod repeats;
mod scratch;
mod search;
mod shell;
mod sub_agent;
mod workspace;

use std::path::Path;
use std::sync::Arc;

use futures::StreamExt;
use serde::Deserialize;
use serde_json::Value;

pub(super) use self::repeats::Repeats;
use self::scratch::MAX_RESULT_CHARS;
pub(super) use self::sub_agent::SubAgents;
use self::workspace::{Context, Output, Seen, Workspace};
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

/// One agent's tools.
pub(super) struct Toolbox {
    pub specs: Vec<ToolSpec>,
    hosted: Vec<HostTool>,
    workspace: Arc<Workspace>,
    seen: Seen,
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
    Job(shell::CheckJob),
    WebFetch(fetch::Fetch),
    Plan(plan::SetPlan),
    Agent(sub_agent::Delegate),
    AskUser(question::Ask),
    #[serde(skip)]
    Hosted(Box<HostTool>),
}

impl Action {
    fn paths(&mut self) -> Vec<&mut String> {
        match self {
            Self::Read(read::Read { path, .. })
            | Self::Write(change::Write { path, .. })
            | Self::Edit(change::Edit { path, .. }) => vec![path],
            Self::Grep(query) => query.path.iter_mut().collect(),
            Self::Glob(query) => query.path.iter_mut().chain([&mut query.pattern]).collect(),
            _ => Vec::new(),
        }
    }

    /// Adds what a person needs to see: the command or the paths.
    fn describe(&self, started: ToolStarted, cwd: &Path) -> ToolStarted {
        match self {
            Self::Read(read::Read { path, .. })
            | Self::Write(change::Write { path, .. })
            | Self::Edit(change::Edit { path, .. }) => started.with_paths(cwd, [path]),
            Self::Grep(query) | Self::Glob(query) => {
                ToolStarted { title: text::summary(&query.pattern, 160), ..started.with_paths(cwd, &query.path) }
            }
            Self::Shell(shell) => started.with_command(&shell.command),
            Self::Job(job) => ToolStarted { title: format!("job {}", job.id), ..started },
            Self::WebFetch(fetch::Fetch { url: subject })
            | Self::Agent(sub_agent::Delegate { prompt: subject })
            | Self::AskUser(question::Ask { question: subject, .. }) => {
                ToolStarted { title: text::summary(subject, 160), ..started }
            }
            Self::Plan(_) | Self::Hosted(_) => started,
        }
    }

    async fn run(self, context: &Context<'_>, sub_agents: &dyn SubAgents) -> Result<Output, CallFailure> {
        match self {
            Self::Read(read) => read.run(context).await,
            Self::Write(write) => write.run(context).await,
            Self::Edit(edit) => edit.run(context).await,
            Self::Grep(query) => query.grep(context).await,
            Self::Glob(query) => query.glob(context).await,
            Self::Shell(shell) => shell.run(context).await,
            Self::Job(job) => job.run(context).await,
            Self::WebFetch(fetch) => fetch.run(context).await,
            Self::Plan(plan) => plan.run(context).await,
            Self::Agent(delegate) => delegate.run(context, sub_agents).await,
            Self::AskUser(ask) => ask.run(context).await,
            Self::Hosted(tool) => {
                let ToolResult { text, images, changes, .. } = tool.call(context.started, context.io).await?;
                Ok(Output { text, images, changes, ..Output::default() })
            }
        }
    }
}

impl Toolbox {
    pub(super) fn new(setup: &Setup, environment: Environment) -> Self {
        let workspace = Arc::new(Workspace::new(setup, environment));
        Self::with([sub_agent::spec(), question::spec()], HostTool::all(setup), workspace)
    }

    /// A sub-agent starts no others, asks the user nothing, and has read no file yet.
    pub(super) fn for_sub_agent(&self) -> Self {
        Self::with([], self.hosted.clone(), self.workspace.clone())
    }

    fn with(more: impl IntoIterator<Item = ToolSpec>, hosted: Vec<HostTool>, workspace: Arc<Workspace>) -> Self {
        let mut specs = vec![read::spec(), change::write_spec(), change::edit_spec(), search::grep_spec()];
        specs.extend([search::glob_spec(), shell::spec(), shell::job_spec(), fetch::spec(), plan::spec()]);
        specs.extend(more);
        specs.retain(|spec| HostTool::find(&hosted, &spec.name).is_none());
        specs.extend(hosted.iter().map(|tool| tool.spec.clone()));
        Self { specs, hosted, workspace, seen: Seen::default() }
    }

    pub(super) async fn stop_jobs(&self) {
        self.workspace.jobs.stop_all().await;
    }

    /// Runs neighbouring read-only calls together, and neighbouring sub-agents, and the others one by one. The results
    /// are stored in call order.
    pub(super) async fn run_all(
        &self,
        calls: &[Call],
        io: &TurnIo,
        sub_agents: &dyn SubAgents,
        history: &mut History,
        repeats: &mut Repeats,
    ) -> Result<(), Error> {
        let only_reads = |call: &Call| self.spec(call).is_some_and(|spec| spec.read_only && !spec.needs_approval);
        let is_agent = |call: &Call| self.spec(call).is_some_and(|spec| spec.kind == ToolKind::Agent);
        let go_together =
            |one: &Call, next: &Call| only_reads(one) && only_reads(next) || is_agent(one) && is_agent(next);
        let groups: Vec<_> = calls.chunk_by(go_together).collect();
        for group in groups {
            let runs: Vec<_> = group.iter().map(|call| self.run(call, io, sub_agents)).collect();
            let mut results = futures::stream::iter(runs).buffered(MAX_PARALLEL_CALLS);
            while let Some((call, status, mut output)) = results.next().await {
                output.remarks.extend(repeats.note(call, &output.text));
                let (call_id, text, is_error) = (call.id.clone(), for_model(&output), status != ToolStatus::Ok);
                history.record(Record::Add(Entry::Result(CallResult {
                    call_id,
                    text,
                    images: output.images,
                    is_error,
                })));
                history.flush().await?;
            }
        }
        Ok(())
    }

    fn spec(&self, call: &Call) -> Option<&ToolSpec> {
        self.specs.iter().find(|spec| spec.name == call.name)
    }

    /// Runs one call and reports it. Whatever goes wrong is a result for the model, not a failure of the turn.
    async fn run<'a>(&self, call: &'a Call, io: &TurnIo, sub_agents: &dyn SubAgents) -> (&'a Call, ToolStatus, Output) {
        let (started, action) = self.parse(call);
        // A plan has an event of its own.
        let has_events = !matches!(action, Ok(Action::Plan(_)));
        if has_events {
            io.emit(started.clone()).await;
        }
        let context = Context { workspace: &self.workspace, seen: &self.seen, started: &started, io };
        let work = async {
            if started.kind == ToolKind::Edit && io.holds(&started).await {
                return Err(CallFailure { status: ToolStatus::Held, message: TurnIo::HELD.to_owned() });
            }
            action?.run(&context, sub_agents).await
        };
        let (status, mut output) = match work.await {
            Ok(output) => (if output.failed { ToolStatus::Failed } else { ToolStatus::Ok }, output),
            Err(CallFailure { status, message }) => (status, message.into()),
        };
        self.fit(&mut output).await;
        if has_events {
            let Output { truncated, exit_code, .. } = output;
            let (text, changes) = (Some(output.text.clone()), std::mem::take(&mut output.changes));
            io.emit(ToolCompleted { id: started.id, status, output: text, truncated, exit_code, changes }).await;
        }
        (call, status, output)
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
        let (name, tool) = (&call.name, self.spec(call));
        let mut input = call.input().map(Value::from);
        if let (Some(tool), Ok(input)) = (tool, &mut input) {
            coerce::to_schema(input, &tool.input_schema);
        }
        // The model's own id need not differ from those that another agent has used.
        let id = uuid::Uuid::new_v4().simple().to_string();
        let mut started = ToolStarted::new(id, name, tool.map_or(ToolKind::Other, |spec| spec.kind));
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
        let action = action.and_then(|mut action| {
            action.paths().into_iter().try_for_each(|path| self.workspace.expand(path))?;
            Ok(action)
        });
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
