use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tool::ToolSpec;

/// A tool that the caller runs. Each call is a `tool_requested` event, which waits for a `tool_result` op.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CallerTool {
    /// Up to 48 letters, digits, `_` and `-`.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// A JSON Schema for its arguments, which are an object.
    pub input_schema: Value,
    /// Whether it changes nothing. Such a tool may run in parallel, and under read-only access.
    #[serde(default)]
    pub read_only: bool,
    /// Whether each call needs approval, except under full access.
    #[serde(default)]
    pub needs_approval: bool,
}

impl From<ToolSpec> for CallerTool {
    fn from(ToolSpec { name, description, input_schema, read_only, needs_approval, .. }: ToolSpec) -> Self {
        Self { name, description, input_schema, read_only, needs_approval }
    }
}

impl From<&CallerTool> for ToolSpec {
    fn from(tool: &CallerTool) -> Self {
        let spec = Self::new(&tool.name, &tool.description, tool.input_schema.clone());
        Self { read_only: tool.read_only, needs_approval: tool.needs_approval, ..spec }
    }
}
