//! The frames. Agents differ in what they leave out, so nearly every field that is read has a default.

use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::{As, DefaultOnError};

use crate::engine::kit::rpc::Empty;
use crate::event::PlanStatus;
use crate::request::McpServer;

#[derive(Serialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub(super) enum Call<'a> {
    #[serde(rename = "initialize")]
    Initialize { protocol_version: u32, client_capabilities: Offer },
    #[serde(rename = "session/new")]
    New(Place<'a>),
    #[serde(rename = "session/load")]
    Load(Place<'a>),
    #[serde(rename = "session/resume")]
    Resume(Place<'a>),
    #[serde(rename = "session/set_mode")]
    SetMode { session_id: &'a str, mode_id: &'a str },
    #[serde(rename = "session/set_model")]
    SetModel { session_id: &'a str, model_id: &'a str },
    #[serde(rename = "session/set_config_option")]
    SetOption { session_id: &'a str, config_id: &'a str, value: &'a str },
    #[serde(rename = "session/prompt")]
    Prompt { session_id: &'a str, prompt: Vec<Block<'a>> },
    #[serde(rename = "session/cancel")]
    Cancel { session_id: &'a str },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Offer {
    Session { notices: Empty },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Place<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<&'a str>,
    pub cwd: String,
    pub mcp_servers: Vec<Server<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Server<'a> {
    Stdio { name: &'a str, command: &'a str, args: &'a [String], env: Vec<Pair<'a>> },
    Remote { name: &'a str, r#type: &'a str, url: &'a str, headers: Vec<Pair<'a>> },
}

#[derive(Serialize)]
pub(super) struct Pair<'a> {
    name: &'a str,
    value: &'a str,
}

impl<'a> Server<'a> {
    pub fn new(name: &'a str, McpServer { transport, command, args, env, url, headers }: &'a McpServer) -> Self {
        let [env, headers] = [env, headers].map(|map| map.iter().map(|(name, value)| Pair { name, value }).collect());
        match url {
            Some(url) => Self::Remote { name, r#type: transport.as_deref().unwrap_or("http"), url, headers },
            None => Self::Stdio { name, command: command.as_deref().unwrap_or_default(), args, env },
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(super) enum Block<'a> {
    Text { text: &'a str },
    Image { data: &'a str, mime_type: &'a str },
}

#[derive(Serialize)]
pub(super) struct Choice<'a> {
    pub outcome: Outcome<'a>,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(super) enum Outcome<'a> {
    Selected { option_id: &'a str },
    Cancelled,
}

/// Structs in which a field that is missing, or of another shape, takes its default.
macro_rules! lenient {
    ($($name:ident { $($(#[$note:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name { $($(#[$note])* #[serde(with = "As::<DefaultOnError>")] pub $field: $type),* }
    )*};
}

lenient! {
    Initialized { agent_info: AgentInfo, agent_capabilities: Abilities }
    AgentInfo { version: Option<String> }
    Abilities { load_session: bool, prompt_capabilities: PromptAbilities, session_capabilities: SessionAbilities }
    PromptAbilities { image: bool }
    SessionAbilities { resume: Option<IgnoredAny> }
    Session { session_id: Option<String>, config_options: Vec<ConfigOption>, models: Models }
    ConfigOption { id: String, category: String, current_value: Option<String>, options: Vec<Named> }
    Models { current_model_id: Option<String>, available_models: Vec<Named> }
    Named { #[serde(alias = "modelId")] value: String, name: String }
    Stopped { stop_reason: String, usage: Option<Counts> }
    Counts { input_tokens: u64, output_tokens: u64, cached_read_tokens: u64, cached_write_tokens: u64, cost: Option<f64> }
    Request { tool_call: Update, options: Vec<Offered> }
    Offered { option_id: String, kind: String }
    Notified { session_id: String, update: Update }
    Update {
        session_update: String, message_id: Option<String>, content: Option<Content>, #[serde(rename = "_meta")] meta: Meta,
        tool_call_id: String, name: Option<String>, title: Option<String>, kind: Option<String>, status: Option<String>,
        locations: Vec<Location>, raw_input: Option<Value>, raw_output: Output,
        entries: Vec<Step>, used: Option<u64>, size: Option<u64>, cost: Cost, severity: String,
    }
    Meta { usage: Option<Counts>, retry: bool, reset: bool, reason: Option<String>, summary: Option<String>, status: Option<i64> }
    Part { text: String, content: Option<Box<Part>>, path: Option<PathBuf>, old_text: Option<String>, new_text: String }
    Location { path: PathBuf }
    Input {
        command: Option<String>, todos: Option<Vec<Step>>, files: Vec<Patched>,
        #[serde(alias = "filePath", alias = "file_path", alias = "dir_path")] path: Option<PathBuf>,
    }
    Patched { file_path: Option<PathBuf>, move_path: Option<PathBuf> }
    Output { #[serde(alias = "exit")] exit_code: Option<i32>, metadata: Option<Box<Output>> }
    Step { content: String, status: Option<PlanStatus> }
    Cost { amount: Option<f64>, currency: String }
    Details { kind: Option<crate::ErrorKind>, details: String }
}

/// A message's chunk has one part, and a call has several.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub(super) enum Content {
    Several(Vec<Part>),
    One(Part),
}
