//! A tool call, put together from the updates and the request that each tell a part of it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::wire::{Content, Input, Part, Update};
use crate::base::{files, text};
use crate::engine::kit::HostTool;
use crate::engine::tool_server::frames::SERVER;
use crate::event::{Change, ToolKind, ToolStarted, ToolStatus};

const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Clone, Default)]
pub(super) struct ToolCall {
    pub name: String,
    pub title: String,
    pub kind: String,
    pub raw_input: Value,
    pub input: Input,
    pub paths: Vec<PathBuf>,
    pub has_locations: bool,
    pub diffs: Vec<Part>,
    pub output: String,
    pub exit_code: Option<i32>,
    /// What it asked to change, which tells more than its end does.
    pub changes: Vec<Change>,
    /// How it ends, if kinet refused it.
    pub refused: Option<ToolStatus>,
    pub has_started: bool,
    pub has_asked: bool,
}

impl ToolCall {
    pub fn merge(&mut self, update: Update, cwd: &Path) {
        self.kind = update.kind.unwrap_or(std::mem::take(&mut self.kind));
        self.title = update.title.unwrap_or(std::mem::take(&mut self.title));
        if self.name.is_empty() {
            self.name = update.name.unwrap_or_else(|| self.title.clone());
        }
        if let Some(raw) = update.raw_input.filter(|raw| self.raw_input.is_null() || !is_empty(raw)) {
            (self.input, self.raw_input) = (Input::deserialize(&raw).unwrap_or_default(), raw);
        }
        if let Some(Content::Several(parts)) = update.content {
            self.output = parts.iter().flat_map(|part| &part.content).map(|inner| inner.text.as_str()).collect();
            self.diffs = parts.into_iter().filter(|part| part.path.is_some()).collect();
        }
        self.has_locations |= !update.locations.is_empty();
        let patched = self.input.files.iter().flat_map(|file| file.file_path.iter().chain(&file.move_path));
        let named = self.diffs.iter().flat_map(|diff| &diff.path).chain(&self.input.path).chain(patched);
        for path in update.locations.iter().map(|location| &location.path).chain(named).map(|path| cwd.join(path)) {
            if self.paths.iter().all(|known| files::without_dots(known) != files::without_dots(&path)) {
                self.paths.push(path);
            }
        }
        let output = update.raw_output;
        self.exit_code = output.exit_code.or(output.metadata.and_then(|inner| inner.exit_code)).or(self.exit_code);
    }

    pub fn kind(&self) -> ToolKind {
        match self.kind.as_str() {
            "read" => ToolKind::Read,
            "edit" | "delete" | "move" => ToolKind::Edit,
            "search" => ToolKind::Search,
            "execute" => ToolKind::Execute,
            "fetch" => ToolKind::Fetch,
            _ => ToolKind::Other,
        }
    }

    /// Whether it was opened with no input, which is still to come.
    pub fn is_blank(&self) -> bool {
        is_empty(&self.raw_input)
    }

    /// Whether it calls one of these tools of kinet's server, under any of the names that agents give them.
    pub fn is_among(&self, tools: &[HostTool]) -> bool {
        let names = |tool| [format!("{SERVER}_{tool}"), format!("{SERVER}-{tool}"), format!("mcp__{SERVER}__{tool}")];
        // A name without its server could be another's, which would ask.
        let is_unqualified = |tool| !self.has_asked && self.name.starts_with(&format!("{tool}("));
        let is_titled = |tool| self.name.starts_with(&format!("{tool} ({SERVER} MCP"));
        let is_it = |tool| names(tool).contains(&self.name) || is_titled(tool) || is_unqualified(tool);
        // A file tool's title may be a path, which the model chooses.
        let is_own = matches!(self.kind(), ToolKind::Edit | ToolKind::Execute) || self.has_asked && self.has_locations;
        !is_own && tools.iter().map(|it| &it.spec.name).any(is_it)
    }

    pub fn started(&self, id: &str, cwd: &Path) -> ToolStarted {
        let is_name = !self.name.is_empty() && self.name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let call = ToolStarted::new(id, if is_name { &self.name } else { &self.kind }, self.kind());
        let call = ToolStarted { title: text::summary(&self.title, 160), input: self.raw_input.clone(), ..call };
        match self.kind() {
            ToolKind::Execute => call.with_command(self.input.command.as_ref().unwrap_or(&self.title)),
            _ if self.paths.is_empty() => call,
            _ => call.with_paths(cwd, &self.paths),
        }
    }
}

fn is_empty(input: &Value) -> bool {
    input.as_object().is_some_and(serde_json::Map::is_empty)
}

/// A diff may hold whole texts or only the replaced parts, so the file tells the rest. It blocks.
pub(super) fn change(Part { path, old_text, new_text: new, .. }: Part, cwd: &Path, is_made: bool) -> Change {
    let (path, old) = (files::without_dots(&cwd.join(path.unwrap_or_default())), old_text.unwrap_or_default());
    match files::read_text(&path, MAX_FILE_BYTES).ok() {
        _ if old.is_empty() && (is_made || !path.exists()) => Change::between(path, None, Some(&new)),
        None if is_made && new.is_empty() => Change::between(path, Some(&old), None),
        Some(now) if is_made && !new.is_empty() && now.matches(&new).count() == 1 => {
            Change::between(path, Some(&now.replace(&new, &old)), Some(&now))
        }
        _ => Change::between(path, Some(&old), Some(&new)),
    }
}
