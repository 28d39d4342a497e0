//! What it takes to be an engine.
//!
//! An [`Engine`] opens a [`Conversation`], which takes one turn at a time. It reports what happens through
//! [`TurnIo`] and need not be tidy about it: the session numbers the events, makes their ids unique, caps their size,
//! and closes whatever is left open.
//!
//! ```
//! use kinet::blocks::Blocks;
//! use kinet::engine::{Conversation, Delivery, Engine, Finish, Profile, Setup, TurnInput, TurnIo};
//! use kinet::event::Text;
//! use kinet::{AgentEvent, Error, Runner};
//!
//! struct Echo(Profile);
//! struct Echoing;
//!
//! #[async_trait::async_trait]
//! impl Engine for Echo {
//!     fn profile(&self) -> &Profile {
//!         &self.0
//!     }
//!
//!     async fn open(&self, _: Setup) -> Result<Box<dyn Conversation>, Error> {
//!         Ok(Box::new(Echoing))
//!     }
//! }
//!
//! #[async_trait::async_trait]
//! impl Conversation for Echoing {
//!     async fn prepare(&mut self, blocks: &Blocks, _: &TurnInput) -> Result<Delivery, Error> {
//!         Ok(blocks.report().into())
//!     }
//!
//!     async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
//!         io.emit(AgentEvent::TextDelta(Text::new("answer", input.prompt))).await;
//!         Ok(Finish::default())
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! # let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let runner = Runner::builder().isolated(home.path()).engine(Echo(Profile::new("echo", "none"))).build()?;
//! let session = runner.session("echo").cwd(project.path()).open().await?;
//! assert_eq!(session.turn("Hello").finish().await?.text.as_deref(), Some("Hello"));
//! # Ok(()) }
//! ```

pub(crate) mod acp;
mod arguments;
pub(crate) mod claude;
pub(crate) mod codex;
mod confines;
#[cfg(feature = "direct")]
pub(crate) mod direct;
pub(crate) mod executable;
mod form;
mod host_tools;
pub(crate) mod io;
pub mod kit;
mod lent_shell;
pub(crate) mod manifest;
mod plain;
mod profile;
mod prompt_hook;
pub(crate) mod provider_settings;
pub(crate) mod registry;
pub(crate) mod roster;
mod schema;
mod setup;
mod tool_server;

use async_trait::async_trait;

pub use io::{PendingAnswer, TurnIo};
pub use profile::{Capabilities, Model, Profile, Readiness};
pub use setup::{Setup, TurnInput};

use crate::Error;
use crate::blocks::{Blocks, PieceReport, Survivors};
use crate::event::{Notice, StopReason};
pub use crate::request::McpServer;
pub use crate::workspace::Trust;

/// Something that can run agent turns.
#[async_trait]
pub trait Engine: Send + Sync {
    /// Its name, channel and capabilities.
    fn profile(&self) -> &Profile;

    /// Starts a conversation, or resumes the one in [`Setup::state`].
    ///
    /// [`ErrorKind::SessionNotFound`](crate::ErrorKind::SessionNotFound), from here or while the conversation gets ready
    /// for a turn, says that the saved conversation is lost. The session then opens a new one and tells
    /// it what happened so far.
    async fn open(&self, setup: Setup) -> Result<Box<dyn Conversation>, Error>;

    /// Whether its executable is there. Unlike [`check`](Self::check), this starts nothing.
    fn is_installed(&self) -> bool {
        true
    }

    /// Checks, at no cost, whether a turn could run. The error names the fix.
    async fn check(&self) -> Result<Readiness, Error> {
        Ok(Readiness::default())
    }

    /// The models that it offers.
    async fn models(&self) -> Result<Vec<Model>, Error> {
        Ok(Vec::new())
    }
}

/// One engine's side of a session. Dropping it must end its processes, though less gently than [`close`](Self::close).
#[async_trait]
pub trait Conversation: Send {
    /// Says what the next plan has to allow for. It is called before each plan, with a fingerprint that changes
    /// whenever a file that the engine loads by itself does.
    async fn outlook(&mut self, _native_files: &str) -> Result<Outlook, Error> {
        Ok(Outlook::default())
    }

    /// Gets ready ahead of the first prompt, which will most likely come with these blocks and this schema.
    async fn warm_up(&mut self, _blocks: &Blocks, _schema: Option<&serde_json::Value>) -> Result<(), Error> {
        Ok(())
    }

    /// Takes the next turn's [standing text](Blocks::standing) and [head](Blocks::head), and relaunches if it must.
    ///
    /// The turn may be cancelled before it starts, so nothing counts as delivered until [`TurnIo::note`] says so.
    async fn prepare(&mut self, blocks: &Blocks, input: &TurnInput) -> Result<Delivery, Error>;

    /// Runs the turn that was prepared. Once [`TurnIo::cancelled`] fires it must stop its work and return, with any
    /// value; if it has not within a second, it is dropped and the conversation is closed.
    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error>;

    /// Ends its processes, within a bounded time.
    async fn close(self: Box<Self>) {}
}

/// What an engine knows ahead of a turn.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outlook {
    /// The instruction files that it has loaded by itself, if it says. This beats what its manifest predicts.
    pub loaded_files: Option<Vec<std::path::PathBuf>>,
    /// What will survive, if the turn is going to begin with a compaction.
    pub compaction: Option<Survivors>,
    /// Whether its own channel is closed in this conversation, so that everything has to head a message.
    pub(crate) only_prefix: bool,
}

/// What becomes of a turn's guidance.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// The [report](Blocks::report) of the blocks.
    pub pieces: Vec<PieceReport>,
    /// What came up while getting ready.
    pub notices: Vec<Notice>,
    /// The channel that it takes, if that is not the one in the profile.
    pub(crate) detour: Option<&'static str>,
}

impl From<Vec<PieceReport>> for Delivery {
    fn from(pieces: Vec<PieceReport>) -> Self {
        Self { pieces, ..Self::default() }
    }
}

/// How a turn that did not fail came to its end.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finish {
    /// Why the model stopped.
    pub stop_reason: StopReason,
    /// The final answer. By default, the main agent's last text.
    pub text: Option<String>,
    /// The structured answer, not yet validated. By default, the final answer read as JSON.
    pub output: Option<serde_json::Value>,
}

impl From<StopReason> for Finish {
    fn from(stop_reason: StopReason) -> Self {
        Self { stop_reason, ..Self::default() }
    }
}
