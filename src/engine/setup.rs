use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::base::redact::Redactor;
use crate::event::Access;
use crate::request::McpServer;
use crate::tool::{Image, Tool};
use crate::workspace::{Bounds, Trust};

/// What stays the same through a conversation. To change any of it, the session closes and resumes the conversation.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Setup {
    /// The working directory, absolute and with links resolved.
    pub cwd: PathBuf,
    /// The workspace: the repository root (the working directory outside git), then each added folder.
    pub workspace: Vec<PathBuf>,
    /// The model, or the engine's default.
    pub model: Option<String>,
    /// What the agent may do unasked. For the rest, the engine calls [`TurnIo::ask`](super::TurnIo::ask).
    pub access: Access,
    /// Whether commands may use the network unasked.
    pub network: bool,
    /// What the two come to in this workspace.
    pub(crate) bounds: Arc<Bounds>,
    /// Whether the repository's hooks, MCP servers and settings may load.
    pub trust: Trust,
    /// Whether the engine may load the project's instruction files by itself.
    pub project_files: bool,
    /// How hard the model should think, such as `low` or `high`.
    pub effort: Option<String>,
    /// The caller's own arguments for the engine's CLI. The engine refuses any that would undo the rest of this setup.
    pub engine_args: Vec<String>,
    /// Whether kinet sends the rules of the folders below the working directory, so that the engine must not.
    pub(crate) gets_folders_rules: bool,
    /// The host's tools.
    pub tools: Vec<Arc<dyn Tool>>,
    /// Whether any of them was asked for, and is not just one of kinet's own.
    pub(crate) needs_tools: bool,
    /// MCP servers to connect to, by name.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The most model requests in one turn. Reaching it ends the turn with `StopReason::MaxSteps`.
    pub max_steps: Option<u32>,
    /// The most that one turn may cost, in US dollars. The session watches `usage` events for it, so only an engine that
    /// reports cost late, or for some models only, has anything to do.
    pub max_cost: Option<f64>,
    /// What this engine last gave to [`TurnIo::save`](super::TurnIo::save) in this session.
    pub state: Option<Value>,
    /// Whether `state` came from another session, whose conversation must stay as it is.
    pub fork: bool,
    /// Whether the conversation has gone on since `state` was saved. The engine must then go on from just that point,
    /// in a copy, or else answer `SessionNotFound`. Only one that has the capability `rewind` is asked to.
    pub rewind: bool,
    /// A private folder for the engine's files, not yet created. A fork starts with a copy. `None` in an ephemeral
    /// session, where the engine should store nothing on disk.
    pub state_dir: Option<PathBuf>,
    /// Knows what must stay out of those files.
    #[cfg_attr(not(feature = "direct"), expect(dead_code, reason = "only Direct keeps a history"))]
    pub(crate) redactor: Arc<Redactor>,
}

impl Setup {
    /// The working directory, and each folder above it up to the repository's root.
    pub(crate) fn project_folders(&self) -> impl Iterator<Item = &Path> {
        let root = self.workspace.first().filter(|root| self.cwd.starts_with(root)).unwrap_or(&self.cwd);
        self.cwd.ancestors().take_while(move |folder| folder.starts_with(root))
    }
}

/// What the caller asks for in one turn.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TurnInput {
    /// The prompt, which must arrive verbatim.
    pub prompt: String,
    /// Images that go with it.
    pub images: Vec<Image>,
    /// A JSON Schema that the answer must fit.
    pub schema: Option<Value>,
    /// This turn's own effort. The session opens the conversation with it, so an engine reads [`Setup::effort`].
    pub(crate) effort: Option<String>,
}
