//! The requests that kinet makes of Codex.

use serde::Serialize;
use serde_json::Value;

use super::dynamic_tools::Spec;
use super::policy::{ThreadSettings, TurnSettings};

#[derive(Serialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub(super) enum Call {
    #[serde(rename = "initialize")]
    Initialize { client_info: ClientInfo, capabilities: Capabilities },
    #[serde(rename = "initialized")]
    Initialized,
    #[serde(rename = "account/read")]
    ReadAccount {},
    #[serde(rename = "config/read")]
    ReadConfig { cwd: String },
    #[serde(rename = "hooks/list")]
    ListHooks {},
    #[serde(rename = "command/exec")]
    Execute { command: [&'static str; 3], sandbox_policy: SandboxKind },
    #[serde(rename = "model/list")]
    ListModels { cursor: Option<String> },
    /// A new thread takes the process's folder. Naming it would put it on the user's trust list.
    #[serde(rename = "thread/start")]
    StartThread {
        #[serde(flatten)]
        settings: ThreadSettings,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        dynamic_tools: Vec<Spec>,
    },
    #[serde(rename = "thread/resume")]
    ResumeThread(StoredThread),
    #[serde(rename = "thread/fork")]
    ForkThread(StoredThread),
    #[serde(rename = "thread/inject_items")]
    Inject { thread_id: String, items: [UserMessage; 1] },
    #[serde(rename = "thread/backgroundTerminals/clean")]
    EndCommands { thread_id: String },
    #[serde(rename = "turn/start")]
    StartTurn {
        thread_id: String,
        input: Vec<Input>,
        #[serde(skip_serializing_if = "Option::is_none")]
        output_schema: Option<Value>,
        #[serde(flatten)]
        settings: Option<TurnSettings>,
    },
    #[serde(rename = "turn/steer")]
    Steer { thread_id: String, expected_turn_id: Option<String>, input: Vec<Input> },
    #[serde(rename = "turn/interrupt")]
    Interrupt { thread_id: String, turn_id: String },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub(super) enum SandboxKind {
    ReadOnly,
}

#[derive(Serialize)]
pub(super) struct ClientInfo {
    name: &'static str,
    version: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Capabilities {
    experimental_api: bool,
    opt_out_notification_methods: [&'static str; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredThread {
    pub thread_id: String,
    pub cwd: String,
    pub exclude_turns: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_turn_id: Option<String>,
    #[serde(flatten)]
    pub settings: ThreadSettings,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Input {
    Text {
        text: String,
    },
    Image {
        url: String,
    },
    /// Text as the model's API spells it.
    #[serde(rename = "input_text")]
    ApiText {
        text: String,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "message")]
pub(super) struct UserMessage {
    role: &'static str,
    content: [Input; 1],
}

impl Call {
    pub fn initialize() -> Self {
        Self::Initialize {
            client_info: ClientInfo { name: "kinet", version: env!("CARGO_PKG_VERSION") },
            // Ending a cancelled turn's commands is experimental. The turn's diff repeats every change so far.
            capabilities: Capabilities { experimental_api: true, opt_out_notification_methods: ["turn/diff/updated"] },
        }
    }

    /// Puts a message of the user's straight into a thread's history.
    pub fn inject(thread: &str, text: String) -> Self {
        let message = UserMessage { role: "user", content: [Input::ApiText { text }] };
        Self::Inject { thread_id: thread.to_owned(), items: [message] }
    }
}
