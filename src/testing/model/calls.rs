//! Turns a scenario's calls into calls of the tools that the client offers.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::request::{Api, ModelRequest, OfferedTool, Role};
use crate::testing::Call;

const CLAUDE_CWD_LABEL: &str = "Primary working directory: ";
const QWEN_CWD_LABEL: &str = "I'm currently working in the directory: ";
const CODEX_AGENT_NAMESPACE: &str = "multi_agent_v1";
/// Codex hands back a command that is still running after this long. It is the most that it accepts.
const CODEX_YIELD_MS: u64 = 30_000;
const CODEX_WAIT_MS: u64 = 600_000;

pub(super) struct ToolCall {
    pub namespace: Option<String>,
    pub name: String,
    pub input: Value,
    /// Whether the tool takes plain text in place of JSON arguments.
    pub is_freeform: bool,
}

impl ToolCall {
    fn within(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(str::to_owned), ..self }
    }

    /// The input as it is streamed.
    pub fn input_text(&self) -> String {
        self.input.as_str().filter(|_| self.is_freeform).map_or_else(|| self.input.to_string(), str::to_owned)
    }
}

/// Random, so that a session resumed against another scripted model never sees an id twice.
pub(super) fn unique_id(prefix: &str) -> String {
    format!("{prefix}_{}", Uuid::new_v4().simple())
}

pub(super) fn translate(call: &Call, request: &ModelRequest) -> Vec<ToolCall> {
    if offered(request, "Bash").or_else(|| offered(request, "Read")).is_some() {
        claude(call, request)
    } else if offered(request, "exec_command").is_some() || is_code_mode(request) {
        vec![codex(call, request)]
    } else if offered(request, "run_shell_command").or_else(|| offered(request, "bash")).is_some() {
        vec![acp_agent(call, request)]
    } else {
        vec![direct(call, request)]
    }
}

/// The call that makes Codex wait for a sub-agent, counted back from the latest. Other clients wait by themselves.
pub(super) fn wait_for_agent(request: &ModelRequest, from_latest: usize) -> Option<ToolCall> {
    #[derive(Deserialize)]
    struct Spawned {
        agent_id: String,
    }

    if request.api != Api::Responses {
        return None;
    }
    if is_code_mode(request) {
        let tool = offered(request, "wait_agent")?;
        return Some(call_of(tool, &json!({ "timeout_ms": CODEX_WAIT_MS })));
    }
    let results = request.messages().iter().rev().filter(|message| message.role == Role::ToolResult);
    let spawned = results.filter_map(|result| serde_json::from_str::<Spawned>(&result.text).ok()).nth(from_latest)?;
    let input = json!({ "targets": [spawned.agent_id], "timeout_ms": CODEX_WAIT_MS });
    Some(function("wait_agent", input).within(Some(CODEX_AGENT_NAMESPACE)))
}

fn direct(call: &Call, request: &ModelRequest) -> ToolCall {
    match call {
        Call::Read { path } => function("read", json!({ "path": path })),
        Call::Write { path, content } => function("write", json!({ "path": path, "content": content })),
        Call::Edit { path, old, new } => function("edit", json!({ "path": path, "old": old, "new": new })),
        Call::Shell { command } => function("shell", json!({ "command": command })),
        Call::Plan { steps } => function("plan", json!({ "steps": pending("text", steps) })),
        Call::Agent { prompt, .. } => function("agent", json!({ "prompt": prompt })),
        Call::Named { name, input } => {
            resolve(request, name).map_or_else(|| function(name, input.clone()), |tool| call_of(tool, input))
        }
    }
}

/// OpenCode, Gemini CLI, or Qwen Code, which descends from that and wants whole paths.
fn acp_agent(call: &Call, request: &ModelRequest) -> ToolCall {
    let has = |name| offered(request, name).is_some();
    let text = request.text();
    let cwd = text.split_once(QWEN_CWD_LABEL).and_then(|(_, rest)| rest.lines().next()).unwrap_or_default();
    let whole = |path: &str| Path::new(cwd).join(path).display().to_string();
    match (call, has("bash")) {
        (Call::Read { path }, true) => function("read", json!({ "filePath": path })),
        (Call::Read { path }, false) => function("read_file", json!({ "file_path": whole(path) })),
        (Call::Write { path, content }, true) => function("write", json!({ "filePath": path, "content": content })),
        (Call::Write { path, content }, false) => {
            function("write_file", json!({ "file_path": whole(path), "content": content }))
        }
        (Call::Edit { path, old, new }, true) => {
            function("edit", json!({ "filePath": path, "oldString": old, "newString": new }))
        }
        (Call::Edit { path, old, new }, false) => {
            let input =
                json!({ "file_path": whole(path), "old_string": old, "new_string": new, "instruction": "Edit." });
            function(if has("replace") { "replace" } else { "edit" }, input)
        }
        (Call::Shell { command }, true) => function("bash", json!({ "command": command })),
        (Call::Shell { command }, false) => function("run_shell_command", json!({ "command": command })),
        (Call::Plan { steps }, is_opencode) => {
            let todo = |(id, step)| json!({ "id": format!("{id}"), "content": step, "status": "pending", "priority": "medium" });
            let todos: Vec<_> = steps.iter().enumerate().map(todo).collect();
            function(if is_opencode { "todowrite" } else { "todo_write" }, json!({ "todos": todos }))
        }
        (Call::Named { name, input }, _) => {
            let of_server = || request.offered.iter().find(|tool| tool.name.ends_with(&format!("_{name}")));
            function(offered(request, name).or_else(of_server).map_or(name, |tool| &tool.name), input.clone())
        }
        (Call::Agent { .. }, _) => direct(call, request),
    }
}

fn claude(call: &Call, request: &ModelRequest) -> Vec<ToolCall> {
    let text = request.text();
    let cwd = text.rsplit_once(CLAUDE_CWD_LABEL).and_then(|(_, rest)| rest.lines().next()).unwrap_or_default();
    let calls = call.for_claude(Path::new(cwd), claude_tool(request, &text, "TodoWrite").is_some());
    calls.into_iter().map(|(name, input)| function(claude_tool(request, &text, name).unwrap_or(name), input)).collect()
}

/// Claude Code leaves deferred tools out of the tool list, and names each on a line of a reminder.
fn claude_tool<'a>(request: &'a ModelRequest, text: &'a str, name: &str) -> Option<&'a str> {
    let deferred = || text.lines().find(|line| *line == name || is_mcp_name_of(line, name));
    resolve(request, name).map(|tool| tool.name.as_str()).or_else(deferred)
}

fn codex(call: &Call, request: &ModelRequest) -> ToolCall {
    let shell = |command: &str| function("exec_command", json!({ "cmd": command, "yield_time_ms": CODEX_YIELD_MS }));
    let patch = |hunk: String| freeform("apply_patch", format!("*** Begin Patch\n{hunk}*** End Patch\n"));
    let plain = match call {
        Call::Read { path } => shell(&shell_words::join(["cat", path])),
        Call::Write { path, content } => patch(format!("*** Add File: {path}\n{}", marked('+', content))),
        Call::Edit { path, old, new } => {
            patch(format!("*** Update File: {path}\n@@\n{}{}", marked('-', old), marked('+', new)))
        }
        Call::Shell { command } => shell(command),
        Call::Plan { steps } => function("update_plan", json!({ "plan": pending("step", steps) })),
        Call::Agent { prompt, .. } if is_code_mode(request) => {
            let input = json!({ "task_name": unique_id("task"), "message": prompt });
            return function("spawn_agent", input).within(Some("collaboration"));
        }
        Call::Agent { prompt, .. } => function("spawn_agent", json!({ "message": prompt, "fork_context": true }))
            .within(Some(CODEX_AGENT_NAMESPACE)),
        Call::Named { name, input } => match resolve(request, name) {
            Some(tool) => return call_of(tool, input),
            None => codex_deferred(request, name, input),
        },
    };
    if is_code_mode(request) { as_script(&plain) } else { plain }
}

/// Codex shows only the namespace of a deferred MCP tool, so a bare name goes to the first MCP server.
fn codex_deferred(request: &ModelRequest, name: &str, input: &Value) -> ToolCall {
    if let Some((namespace, name)) = name.rsplit_once("__") {
        return function(name, input.clone()).within(Some(namespace));
    }
    let system = request.system();
    let mut namespaces = system.lines().filter_map(|line| line.strip_prefix("- ")?.split(':').next());
    function(name, input.clone()).within(namespaces.find(|namespace| namespace.starts_with("mcp__")))
}

/// In code mode the model has one tool, which runs JavaScript that calls the others.
fn is_code_mode(request: &ModelRequest) -> bool {
    offered(request, "exec").is_some_and(|tool| tool.freeform)
}

fn as_script(call: &ToolCall) -> ToolCall {
    let name = call.namespace.iter().chain([&call.name]).map(String::as_str).collect::<Vec<_>>().join("__");
    let (name, input) = (Value::from(name), &call.input);
    freeform("exec", format!("text(await tools[{name}]({input}));"))
}

fn offered<'a>(request: &'a ModelRequest, name: &str) -> Option<&'a OfferedTool> {
    request.offered.iter().find(|tool| tool.name == name)
}

fn resolve<'a>(request: &'a ModelRequest, name: &str) -> Option<&'a OfferedTool> {
    offered(request, name).or_else(|| request.offered.iter().find(|tool| is_mcp_name_of(&tool.name, name)))
}

fn is_mcp_name_of(full: &str, name: &str) -> bool {
    full.starts_with("mcp__") && full.strip_suffix(name).is_some_and(|prefix| prefix.ends_with("__"))
}

fn call_of(tool: &OfferedTool, input: &Value) -> ToolCall {
    let is_freeform = tool.freeform && input.is_string();
    ToolCall { namespace: tool.namespace.clone(), name: tool.name.clone(), input: input.clone(), is_freeform }
}

fn function(name: &str, input: Value) -> ToolCall {
    ToolCall { namespace: None, name: name.to_owned(), input, is_freeform: false }
}

fn freeform(name: &str, text: String) -> ToolCall {
    ToolCall { is_freeform: true, ..function(name, text.into()) }
}

fn pending(text_key: &str, steps: &[String]) -> Vec<Value> {
    steps.iter().map(|step| json!({ text_key: step, "status": "pending" })).collect()
}

fn marked(mark: char, text: &str) -> String {
    text.lines().map(|line| format!("{mark}{line}\n")).collect()
}
