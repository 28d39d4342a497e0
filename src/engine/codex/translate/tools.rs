//! Items that are tool calls.

use std::path::Path;

use serde_json::json;

use super::super::wire::{
    ActionKind, CommandExecution, FileChange, FileChangeKind, Item, ItemKind, ItemStatus, NamedCall, patched_files,
    unwrap_shell,
};
use crate::base::text::summary;
use crate::event::{Change, ChangeKind, ToolCompleted, ToolKind, ToolStarted, ToolStatus};

const TITLE_CHARS: usize = 160;

/// The start of the call, or `None` if `item` is no tool call.
pub(in super::super) fn started(item: &Item, cwd: &Path) -> Option<ToolStarted> {
    let tool = |name: &str, kind| ToolStarted::new(&item.id, name, kind);
    Some(match &item.kind {
        ItemKind::CommandExecution(execution) => command(&item.id, execution, cwd),
        ItemKind::FileChange { .. } => {
            let paths = changes(item, cwd).into_iter().flat_map(|change| change.from.into_iter().chain([change.path]));
            tool("apply_patch", ToolKind::Edit).with_paths(cwd, paths)
        }
        ItemKind::McpToolCall(call) => {
            let name = call.server.as_ref().map_or(call.tool.clone(), |server| format!("mcp__{server}__{}", call.tool));
            ToolStarted { input: call.arguments.clone(), ..tool(&name, ToolKind::Other) }
        }
        ItemKind::WebSearch { query } => {
            titled(tool("web_search", ToolKind::Fetch), "query", query.as_deref().unwrap_or_default())
        }
        ItemKind::ImageView { path } => tool("view_image", ToolKind::Read).with_paths(cwd, [path]),
        ItemKind::ImageGeneration { .. } => tool("image_generation", ToolKind::Other),
        ItemKind::Sleep => tool("sleep", ToolKind::Other),
        _ => return None,
    })
}

/// Makes `text` the call's title and its one argument, unless it is empty.
pub(super) fn titled(tool: ToolStarted, argument: &str, text: &str) -> ToolStarted {
    match text {
        "" => tool,
        _ => ToolStarted { title: summary(text, TITLE_CHARS), input: json!({ argument: text }), ..tool },
    }
}

/// Codex reads files through the shell, so a command that does nothing else is a read.
fn command(id: &str, execution: &CommandExecution, cwd: &Path) -> ToolStarted {
    let actions = &execution.command_actions;
    let only_reads = !actions.is_empty() && actions.iter().all(|action| action.kind == ActionKind::Read);
    let line = unwrap_shell(&execution.command);
    let folder = execution.cwd.as_deref().unwrap_or(cwd);
    let mut tool = ToolStarted::new(id, "exec_command", ToolKind::Execute).with_command(&line);
    tool.input = json!({ "cmd": line, "workdir": folder.to_string_lossy() });
    if only_reads && !line.contains(['>', '$', '`']) {
        tool.kind = ToolKind::Read;
        tool = tool.with_paths(cwd, actions.iter().filter_map(|action| Some(folder.join(action.path.as_ref()?))));
    }
    tool
}

/// The start of a command, from the model's own call.
pub(super) fn asked_for(id: &str, name: &str, arguments: &str, cwd: &Path) -> Option<ToolStarted> {
    if name == "apply_patch" {
        return Some(ToolStarted::new(id, name, ToolKind::Edit).with_paths(cwd, patched_files(arguments)));
    }
    let input: serde_json::Value = serde_json::from_str(arguments).ok().filter(|_| name == "exec_command")?;
    let started = ToolStarted::new(id, name, ToolKind::Execute).with_command(input.get("cmd")?.as_str()?);
    Some(ToolStarted { input, ..started })
}

/// The end of a call that failed, from the result that the model gets.
pub(super) fn stopped(id: &str, result: &str) -> Option<ToolCompleted> {
    let refusals = [("patch rejected", ToolStatus::Denied), ("apply_patch verification failed", ToolStatus::Failed)];
    if let Some((_, status)) = refusals.into_iter().find(|(words, _)| result.starts_with(words)) {
        return Some(ToolCompleted { output: Some(result.to_owned()), ..ToolCompleted::new(id, status) });
    }
    let (head, output) = result.split_once("\nOutput:\n")?;
    let code = head.lines().find_map(|line| line.strip_prefix("Process exited with code ")?.parse().ok());
    let (exit_code, output) = (Some(code.filter(|code| *code != 0)?), Some(output.to_owned()));
    Some(ToolCompleted { exit_code, output, ..ToolCompleted::new(id, ToolStatus::Failed) })
}

pub(super) fn completed(item: Item, cwd: &Path) -> ToolCompleted {
    let mut done = ToolCompleted::new(&item.id, ToolStatus::Ok);
    let changes = changes(&item, cwd);
    let status = match item.kind {
        ItemKind::CommandExecution(execution) => {
            (done.output, done.exit_code) = (execution.aggregated_output, execution.exit_code);
            execution.status
        }
        ItemKind::FileChange { status, .. } => status,
        ItemKind::McpToolCall(call) => {
            let status = call.status;
            done.output = output(call);
            status
        }
        ItemKind::ImageGeneration { status, saved_path } => {
            done.output = saved_path;
            status
        }
        _ => None,
    };
    match status {
        Some(ItemStatus::Failed) => done.status = ToolStatus::Failed,
        Some(ItemStatus::Declined) => (done.status, done.exit_code) = (ToolStatus::Denied, None),
        Some(ItemStatus::Interrupted) => done.status = ToolStatus::Cancelled,
        Some(ItemStatus::Other) | None => done.changes = changes,
    }
    done
}

fn output(call: NamedCall) -> Option<String> {
    let (content, structured) = call.result.map(|result| (result.content, result.structured_content)).unzip();
    let texts: Vec<_> = content.or(call.content_items).into_iter().flatten().filter_map(|part| part.text).collect();
    let text = (!texts.is_empty()).then(|| texts.join("\n"));
    call.error.map(|error| error.message).or(text).or_else(|| Some(structured??.to_string()))
}

/// The changes that `item` proposes or made.
pub(super) fn changes(item: &Item, cwd: &Path) -> Vec<Change> {
    let ItemKind::FileChange { changes, .. } = &item.kind else { return Vec::new() };
    changes.iter().map(|file| change(file, cwd)).collect()
}

fn change(file: &FileChange, cwd: &Path) -> Change {
    let path = cwd.join(&file.path);
    match &file.kind {
        FileChangeKind::Add => Change::between(path, None, Some(&file.diff)),
        FileChangeKind::Delete => Change::between(path, Some(&file.diff), None),
        FileChangeKind::Update { move_path: Some(target) } => {
            let hunks = file.diff.rsplit_once("\n\nMoved to: ").map_or(file.diff.as_str(), |(hunks, _)| hunks);
            Change { from: Some(path), ..Change::from_hunks(cwd.join(target), ChangeKind::Move, hunks) }
        }
        FileChangeKind::Update { move_path: None } | FileChangeKind::Other => {
            Change::from_hunks(path, ChangeKind::Modify, &file.diff)
        }
    }
}
