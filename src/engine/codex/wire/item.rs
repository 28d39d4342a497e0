//! The things that a turn is made of.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

const SYSTEM_FOLDERS: [&str; 5] =
    ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin", "/run/current-system/sw/bin"];

#[derive(Debug, Deserialize)]
pub struct Item {
    pub id: String,
    #[serde(flatten)]
    pub kind: ItemKind,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum ItemKind {
    UserMessage,
    #[serde(alias = "plan")]
    AgentMessage {
        #[serde(default)]
        text: String,
    },
    Reasoning {
        summary: Option<Vec<String>>,
        content: Option<Vec<String>>,
    },
    CommandExecution(CommandExecution),
    FileChange {
        #[serde(default)]
        changes: Vec<FileChange>,
        status: Option<ItemStatus>,
    },
    #[serde(alias = "dynamicToolCall")]
    McpToolCall(NamedCall),
    WebSearch {
        query: Option<String>,
    },
    ImageView {
        path: PathBuf,
    },
    ImageGeneration {
        status: Option<ItemStatus>,
        saved_path: Option<String>,
    },
    Sleep,
    CollabAgentToolCall(AgentCall),
    SubAgentActivity {
        kind: String,
        agent_thread_id: String,
        agent_path: Option<String>,
    },
    ContextCompaction,
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ItemStatus {
    Failed,
    Declined,
    Interrupted,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandExecution {
    /// With the shell around it, as in `/bin/bash -lc 'ls'`.
    pub command: String,
    pub cwd: Option<PathBuf>,
    #[serde(default)]
    pub command_actions: Vec<CommandAction>,
    pub status: Option<ItemStatus>,
    pub aggregated_output: Option<String>,
    pub exit_code: Option<i32>,
}

/// The command as the model wrote it, without the shell that Codex runs it in. The model chooses that shell, so one
/// that is not the system's stays in view.
pub fn unwrap_shell(command: &str) -> String {
    let is_shell = |program: &str| {
        let (folder, name) = program.rsplit_once('/').unwrap_or_default();
        SYSTEM_FOLDERS.contains(&folder) && ["sh", "bash", "dash", "zsh"].contains(&name)
    };
    match shell_words::split(command).as_deref() {
        Ok([shell, flag, script]) if is_shell(shell) && matches!(flag.as_str(), "-c" | "-lc") => script.clone(),
        _ => command.to_owned(),
    }
}

/// Codex's reading of one part of a command line.
#[derive(Debug, Deserialize)]
pub struct CommandAction {
    #[serde(rename = "type")]
    pub kind: ActionKind,
    pub path: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ActionKind {
    Read,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub struct FileChange {
    pub path: PathBuf,
    pub kind: FileChangeKind,
    /// Hunks for an update, and the file's whole text otherwise.
    #[serde(default)]
    pub diff: String,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum FileChangeKind {
    Add,
    Delete,
    Update {
        move_path: Option<PathBuf>,
    },
    #[serde(other)]
    Other,
}

/// A call of an MCP server's tool or, with no `server`, of the client's.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NamedCall {
    pub server: Option<String>,
    pub tool: String,
    #[serde(default)]
    pub arguments: Value,
    pub status: Option<ItemStatus>,
    pub result: Option<CallResult>,
    pub content_items: Option<Vec<Content>>,
    pub error: Option<CallError>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallResult {
    #[serde(default)]
    pub content: Vec<Content>,
    pub structured_content: Option<Value>,
}

#[derive(Debug, Deserialize)]
pub struct Content {
    pub text: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct CallError {
    pub message: String,
}

/// A call that starts, messages, awaits or closes sub-agents.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentCall {
    pub tool: String,
    pub prompt: Option<String>,
    #[serde(default)]
    pub receiver_thread_ids: Vec<String>,
    #[serde(default)]
    pub agents_states: BTreeMap<String, AgentState>,
}

#[derive(Debug, Deserialize)]
pub struct AgentState {
    pub status: String,
    pub message: Option<String>,
}

/// A call or its result, as the model's API has it.
#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum RawItem {
    #[serde(alias = "custom_tool_call")]
    FunctionCall {
        call_id: String,
        name: String,
        #[serde(alias = "input")]
        arguments: String,
    },
    #[serde(alias = "custom_tool_call_output")]
    FunctionCallOutput { call_id: String, output: String },
}

/// The files that a patch names.
pub fn patched_files(patch: &str) -> impl Iterator<Item = &str> {
    let headers = patch.lines().filter_map(|line| line.trim().strip_prefix("*** "));
    headers
        .filter_map(|header| header.split_once(" File: ").or_else(|| header.split_once("Move to: ")))
        .map(|(_, file)| file)
}
