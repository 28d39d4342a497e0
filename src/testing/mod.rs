//! Test what reaches the model, with no account, key or network.
//!
//! ```
//! # #[cfg(not(all(feature = "direct", feature = "testing")))] fn main() {}
//! # #[cfg(all(feature = "direct", feature = "testing"))] #[tokio::main] async fn main() -> Result<(), kinet::Error> {
//! use kinet::testing::{Rig, Scenario, Target};
//!
//! let rig = Rig::new(Target::DirectOpenAi, Scenario::new().read("prices.csv").text("Sencha is $4.50.")).await?;
//! rig.write("prices.csv", "sencha,450")?;
//! let session = rig.session().open().await?;
//! session.turn("What does sencha cost?").finish().await?;
//! assert!(rig.received().contains("sencha,450"));
//! # Ok(()) }
//! ```

pub(crate) mod attempts;
pub mod conformance;
mod fixture;
mod model;
mod rig;
mod scenario;

pub use fixture::{Fault, Fixture, Launch, fixture_main, run_fixture};
pub use model::{Api, Message, ModelRequest, Purpose, Role, ScriptedModel};
pub use rig::{CustomTarget, Rig, Target};
pub use scenario::{Call, Reply, ReplyUsage, Scenario, Step};

/// An agent CLI that the kit can imitate or drive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cli {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI. It has no fixture.
    Gemini,
    /// OpenCode. It has no fixture.
    OpenCode,
}

impl Cli {
    /// Every one.
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode];

    /// The name of its engine and of its executable.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
        }
    }
}
