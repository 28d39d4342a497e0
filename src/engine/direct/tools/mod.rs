//! The tools that the model can call, and the events and approvals around each call.

mod action;
mod change;
mod hosted;
mod limits;
mod plan;
mod read;
mod scratch;
mod search;
mod seen;
mod shell;
mod workspace;

use futures::StreamExt;
use serde_json::Value;

use super::history::{Call, CallResult};
use crate::base::text;
use crate::engine::host_tools::HostTool;
use crate::engine::{Setup, TurnIo};
use crate::event::{ToolCompleted, ToolKind, ToolStarted, ToolStatus};
use crate::tool::ToolSpec;
use crate::{Environment, Error};
use action::{Action, Context, Failure, Output, Parser, tool};
use limits::MAX_RESULT_CHARS;
use scratch::Scratch;
use workspace::Workspace;

/// As Base64. Anthropic refuses a request that holds a larger image.
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_PARALLEL_CALLS: usize = 8;

pub(super) struct Toolbox {
    specs: Vec<ToolSpec>,
    /// In the order of `specs`.
    parsers: Vec<Parser>,
    workspace: Workspace,
    /// For commands. It holds no provider's key.
    environment: Environment,
    scratch: Scratch,
}

impl Toolbox {
    pub(super) fn new(setup: &Setup, environment: Environment) -> Self {
        let tools = [
            tool::<read::Read>(read::spec()),
            tool::<change::Write>(change::write_spec()),
            tool::<change::Edit>(change::edit_spec()),
            tool::<search::Grep>(search::grep_spec()),
            tool::<search::Glob>(search::glob_spec()),
            tool::<shell::Shell>(shell::spec()),
            tool::<plan::SetPlan>(plan::spec()),
        ];
        let hosted = HostTool::all(setup);
        let is_replaced = |spec: &ToolSpec| hosted.iter().any(|tool| tool.spec.name == spec.name);
        let own: Vec<_> = tools.into_iter().filter(|(spec, _)| !is_replaced(spec)).collect();
        let (specs, parsers) = own.into_iter().chain(hosted.into_iter().map(hosted::tool)).unzip();
        Self { specs, parsers, workspace: Workspace::new(setup), scratch: Scratch::new(&environment), environment }
    }

    pub(super) fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// Runs neighbouring read-only calls together and the others one by one. `store` gets the results in call order.
    pub(super) async fn run_all(
        &self,
        calls: &[Call],
        io: &TurnIo,
        mut store: impl FnMut(CallResult) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let only_reads = |call: &Call| {
            self.specs.iter().any(|spec| spec.name == call.name && spec.read_only && !spec.needs_approval)
        };
        let groups: Vec<_> = calls.chunk_by(|one, next| only_reads(one) && only_reads(next)).collect();
        for group in groups {
            let runs: Vec<_> = group.iter().map(|call| self.run(call, io)).collect();
            let mut results = futures::stream::iter(runs).buffered(MAX_PARALLEL_CALLS);
            while let Some(result) = results.next().await {
                store(result)?;
            }
        }
        Ok(())
    }

    /// Runs one call and reports it. Whatever goes wrong is a result for the model, not a failure of the turn.
    async fn run(&self, call: &Call, io: &TurnIo) -> CallResult {
        let (started, action) = self.parse(call);
        let has_events = action.as_ref().map_or(true, |action| action.has_tool_events());
        if has_events {
            io.emit(started.clone()).await;
        }
        let Self { workspace, environment, scratch, .. } = self;
        let context = Context { workspace, environment, scratch, started: &started, io };
        let (status, mut output) = match async { action?.run(&context).await }.await {
            Ok(output) => (if output.failed { ToolStatus::Failed } else { ToolStatus::Ok }, output),
            Err(Failure::Failed(message)) => (ToolStatus::Failed, message.into()),
            Err(Failure::Denied(message)) => (ToolStatus::Denied, message.into()),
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
            output.remarks.push(scratch::directions(&self.scratch.spill(&output.text).await));
            (output.text, output.truncated) = (cut, true);
        }
        for image in output.images.extract_if(.., |image| image.base64().len() > MAX_IMAGE_BYTES) {
            output.remarks.push(format!("{} is too large to show; make a copy under 3.75 MB", image.name()));
        }
    }

    fn parse(&self, call: &Call) -> (ToolStarted, Result<Box<dyn Action>, String>) {
        let name = &call.name;
        let tool = self.specs.iter().zip(&self.parsers).find(|(spec, _)| spec.name == *name);
        let input = call.input().map(Value::from);
        let mut started = ToolStarted::new(&call.id, name, tool.map_or(ToolKind::Other, |(spec, _)| spec.kind));
        started.input = input.as_ref().map_or_else(|_| call.arguments.as_str().into(), Value::clone);
        let action = match (tool, input) {
            (None, _) => {
                let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
                Err(format!("There is no tool named {name:?}. The tools are {}.", names.join(", ")))
            }
            (_, Err(cause)) => Err(format!("The arguments are not a valid JSON object: {cause}. Call {name} again.")),
            (Some((_, parser)), Ok(input)) => {
                parser(input).map_err(|cause| format!("Bad arguments for {name}: {cause}."))
            }
        };
        if let Ok(action) = &action {
            started = action.describe(started, &self.workspace);
        }
        (started, action)
    }
}

fn for_model(output: &Output) -> String {
    let text = if output.text.trim().is_empty() { "[no output]" } else { &output.text };
    let add = |text: String, remark| format!("{}\n[{remark}]", text.trim_end_matches('\n'));
    output.remarks.iter().fold(text.to_owned(), add)
}
