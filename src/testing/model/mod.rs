//! A model server on loopback that plays a scenario and records what it is asked.

mod answer;
mod anthropic;
mod calls;
mod chat;
mod control;
mod request;
mod responses;
mod script;
mod server;
mod strictness;

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_util::sync::DropGuard;

pub use request::{Api, Message, ModelRequest, Purpose, Role};

use super::{Cli, Scenario};
use crate::base::lock;
use crate::{Error, ErrorKind};
pub(super) use server::CHAT_ONLY;
use server::Shared;

const CODEX_KEY_VARIABLE: &str = "SCRIPTED_MODEL_KEY";
const CODEX_CONFIG_MARK: &str = "# Written by kinet for the scripted model.";

/// Plays a [`Scenario`] on loopback as Anthropic Messages, OpenAI Responses and chat completions. Stops when dropped.
///
/// Each [`Call`](super::Call) goes out under the name that the client's own tool has, so one scenario drives Direct,
/// Claude Code and Codex alike. Any key and any model name are accepted. A request that the named model's real API
/// is known to reject is rejected here too.
#[derive(Debug)]
pub struct ScriptedModel {
    url: String,
    shared: Arc<Shared>,
    _stop: DropGuard,
}

impl ScriptedModel {
    /// The dummy key that the kit gives to clients.
    pub const KEY: &str = "scripted-model-key";

    /// Starts serving on a free port.
    pub async fn start(scenario: Scenario) -> Result<Self, Error> {
        let cannot_listen = |cause: std::io::Error| {
            Error::new(ErrorKind::Network, format!("the scripted model cannot listen on loopback: {cause}"))
                .caused_by(cause)
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(cannot_listen)?;
        let url = format!("http://{}", listener.local_addr().map_err(cannot_listen)?);
        let shared = Arc::new(Shared::default());
        lock(&shared.script).push(&scenario);
        tokio::spawn(server::serve(listener, Arc::clone(&shared)));
        Ok(Self { url, _stop: shared.stopped.clone().drop_guard(), shared })
    }

    /// Where it listens, such as `http://127.0.0.1:4000`. OpenAI clients need `/v1` after it.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Appends replies. One that is repeating stops doing so.
    pub fn push(&self, scenario: Scenario) {
        lock(&self.shared.script).push(&scenario);
    }

    /// Acts from now on as a model that holds `tokens`.
    ///
    /// A request with more [`tokens`](ModelRequest::tokens) is refused in its API's words, and uses up no reply. Any
    /// other has its size reported as its input usage.
    pub fn set_window(&self, tokens: u64) {
        lock(&self.shared.script).window = Some(tokens);
    }

    /// Appends replies for the next requests for a summary, which otherwise get a fixed one.
    pub fn push_summaries(&self, scenario: Scenario) {
        lock(&self.shared.script).summaries.extend(scenario.replies().iter().cloned());
    }

    /// The requests of the conversation so far, those of sub-agents included.
    pub fn requests(&self) -> Vec<ModelRequest> {
        lock(&self.shared.script)
            .requests
            .iter()
            .filter(|request| request.purpose == Purpose::Conversation)
            .cloned()
            .collect()
    }

    /// Every request so far, with side requests such as token counts and compaction summaries.
    pub fn all_requests(&self) -> Vec<ModelRequest> {
        lock(&self.shared.script).requests.clone()
    }

    /// Points a real CLI at this model, with a dummy key and its other traffic off.
    ///
    /// Writes the CLI's settings into `home`, which must be a scratch folder, and returns the environment variables to
    /// start it with. Add only `PATH` to them.
    pub fn connect(&self, cli: Cli, home: &Path) -> Result<Vec<(String, String)>, Error> {
        let not_utf8 = || Error::invalid(format!("{} is not UTF-8. Use another scratch home.", home.display()));
        let home = home.to_str().ok_or_else(not_utf8)?;
        let folder = format!("{home}/{}", if cli == Cli::Claude { ".claude-tmp" } else { ".codex" });
        fs::create_dir_all(&folder).map_err(|cause| Error::storage("create", folder.as_ref(), &cause))?;
        let variables = match cli {
            Cli::Claude => vec![
                ("HOME", home),
                ("ANTHROPIC_BASE_URL", &self.url),
                ("ANTHROPIC_API_KEY", Self::KEY),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ("CLAUDE_CODE_TMPDIR", &folder),
            ],
            Cli::Codex => {
                write_codex_config(&Path::new(&folder).join("config.toml"), &self.url)?;
                vec![("HOME", home), ("CODEX_HOME", &folder), (CODEX_KEY_VARIABLE, Self::KEY)]
            }
        };
        Ok(variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }
}

fn write_codex_config(path: &Path, url: &str) -> Result<(), Error> {
    if fs::read(path).is_ok_and(|existing| !existing.starts_with(CODEX_CONFIG_MARK.as_bytes())) {
        let path = path.display();
        return Err(Error::invalid(format!("{path} already exists. Connect the scripted model to a scratch home.")));
    }
    let config = format!(
        r#"{CODEX_CONFIG_MARK}
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "{CODEX_KEY_VARIABLE}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 1
"#
    );
    fs::write(path, config).map_err(|cause| Error::storage("write", path, &cause))
}
