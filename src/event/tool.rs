//! The events of a tool call.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

/// A tool call began.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolStarted {
    /// The call's id.
    pub id: String,
    /// The engine's own name for the tool.
    pub name: String,
    /// What sort of thing it does, the same on every engine.
    pub kind: ToolKind,
    /// One line for a person: the command, the path from the working directory, or else the tool's name.
    pub title: String,
    /// The arguments, in the engine's own shape.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub input: Value,
    /// The absolute paths that it touches, where known.
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "lossy_paths")]
    pub paths: Vec<PathBuf>,
    /// The shell command, as the model wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl ToolStarted {
    /// A call whose title is the tool's name.
    pub fn new(id: impl Into<String>, name: impl Into<String>, kind: ToolKind) -> Self {
        let name = name.into();
        Self { id: id.into(), title: name.clone(), name, kind, ..Self::default() }
    }

    /// Sets the command, and the title from it.
    pub fn with_command(mut self, command: impl Into<String>) -> Self {
        let command = command.into();
        self.title = crate::base::text::summary(&command, 160);
        self.command = Some(command);
        self
    }

    /// Sets the paths, made absolute from `cwd`, and the title from them.
    pub fn with_paths(mut self, cwd: &std::path::Path, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.paths = paths.into_iter().map(|path| cwd.join(path.into()).components().collect()).collect();
        let shown = self.paths.iter().map(|path| path.strip_prefix(cwd).unwrap_or(path).to_string_lossy());
        self.title = crate::base::text::summary(&shown.collect::<Vec<_>>().join(", "), 160);
        self
    }
}

/// What sort of thing a tool does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolKind {
    /// Reads a file.
    Read,
    /// Creates, changes or deletes files.
    Edit,
    /// Searches files.
    Search,
    /// Runs a command.
    Execute,
    /// Reaches the web.
    Fetch,
    /// Runs a sub-agent.
    Agent,
    /// Anything else.
    #[default]
    #[serde(other)]
    Other,
}

/// A tool call ended.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolCompleted {
    /// The call's id.
    pub id: String,
    /// How it ended.
    pub status: ToolStatus,
    /// What it printed or returned.
    pub output: Option<String>,
    /// Whether the output was cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// A command's exit status.
    pub exit_code: Option<i32>,
    /// The files that it changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
}

impl ToolCompleted {
    /// The end of the call `id`, with no output yet.
    pub fn new(id: impl Into<String>, status: ToolStatus) -> Self {
        Self { id: id.into(), status, ..Self::default() }
    }
}

/// How a tool call ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolStatus {
    /// It worked.
    #[default]
    Ok,
    /// It ran and failed.
    Failed,
    /// It was not allowed to run.
    Denied,
    /// It is an edit that did not run, since the model has to read the rules for its files first.
    Held,
    /// The turn ended first.
    Cancelled,
    /// A status from a later version.
    #[serde(other)]
    Unknown,
}

/// A change to one file, made or proposed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Change {
    /// The file's absolute path.
    #[serde(serialize_with = "super::lossy_path")]
    pub path: PathBuf,
    /// What happens to it.
    pub kind: ChangeKind,
    /// For a move, where it was.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "lossy_origin")]
    pub from: Option<PathBuf>,
    /// A unified diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Whether the diff was cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// Whether the file is too large for a checkpoint, or cannot be read. An undo leaves such a file as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unkept: bool,
}

impl Change {
    /// A change whose diff is made of `hunks`, each starting with an `@@` line.
    pub(crate) fn from_hunks(path: impl Into<PathBuf>, kind: ChangeKind, hunks: &str) -> Self {
        let path = path.into();
        let side = |absent: ChangeKind| if kind == absent { "/dev/null".into() } else { path.to_string_lossy() };
        let diff = (!hunks.is_empty())
            .then(|| format!("--- {}\n+++ {}\n{hunks}", side(ChangeKind::Add), side(ChangeKind::Delete)));
        Self { path, kind, from: None, diff, truncated: false, unkept: false }
    }

    /// The change from one text to another. `None` stands for a file that does not exist.
    pub fn between(path: impl Into<PathBuf>, before: Option<&str>, after: Option<&str>) -> Self {
        let kind = match (before, after) {
            (None, _) => ChangeKind::Add,
            (_, None) => ChangeKind::Delete,
            _ => ChangeKind::Modify,
        };
        // Past the deadline the diff is still right, only longer than it need be.
        let diff = similar::TextDiff::configure()
            .timeout(Duration::from_millis(200))
            .diff_lines(before.unwrap_or_default(), after.unwrap_or_default());
        Self::from_hunks(path, kind, &diff.unified_diff().to_string())
    }
}

/// What a [`Change`] does to its file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// Creates it.
    Add,
    /// Changes its text.
    Modify,
    /// Removes it.
    Delete,
    /// Renames it, and may change its text.
    Move,
    /// A kind from a later version.
    #[serde(other)]
    Unknown,
}

pub(super) fn lossy_paths<S: serde::Serializer>(paths: &[PathBuf], out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

fn lossy_origin<S: serde::Serializer>(path: &Option<PathBuf>, out: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(out)
}

/// A call of one of the caller's own tools, which waits for a `tool_result` op.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolRequested {
    /// The id to answer to, which is that of the call. It has started, and has any approval that it needs.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Its arguments, whole.
    pub input: serde_json::Value,
}
