//! Run an agent turn on Claude Code, Codex or a model API, with the same rules and one stream of events.
//!
//! A [`Runner`] opens a [`Session`], and each [`Turn`] of it is a stream of [`Event`]s. Here the model is scripted. For a
//! real engine, start from `Runner::new()?.session("claude")` in place of `rig.session()`.
//!
//! ```
//! # #[cfg(not(all(feature = "direct", feature = "testing")))] fn main() {}
//! # #[cfg(all(feature = "direct", feature = "testing"))] #[tokio::main] async fn main() -> Result<(), kinet::Error> {
//! use futures::StreamExt;
//! use kinet::AgentEvent;
//! use kinet::testing::{Rig, Scenario, Target};
//!
//! let rig = Rig::new(Target::DirectAnthropic, Scenario::new().text("All in cents.")).await?;
//! let session = rig.session().rules("Keep prices in whole cents.").open().await?;
//! let mut turn = session.turn("Check the prices.");
//! let mut answer = String::new();
//! while let Some(event) = turn.next().await {
//!     if let AgentEvent::TextDelta(delta) = event.body {
//!         answer += &delta.text;
//!     }
//! }
//! session.close().await;
//! assert_eq!(answer, "All in cents.");
//! # Ok(()) }
//! ```
//!
//! Sessions need a Tokio runtime. Types that may grow are `#[non_exhaustive]`: make one with its constructor or
//! `Default`, and then set its fields.

mod base;
pub mod blocks;
pub mod engine;
pub mod event;
mod guidance;
mod index;
pub mod memory;
mod process;
#[cfg(any(test, fuzzing))]
mod properties;
pub mod request;
mod runner;
#[cfg(feature = "serve")]
pub mod serve;
mod session;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
pub mod tool;
#[cfg(feature = "testing")]
pub mod verify;
mod workspace;

pub use base::environment::Environment;
pub use base::error::{Error, ErrorKind};
pub use event::{Access, AgentEvent, Event};
pub use guidance::discover::{Definition, Doc, Plugin};
pub use guidance::{AppliedRule, Applies, ContextReport, GuidanceFile, PieceText};
pub use index::{IndexReport, IndexStatus};
#[cfg(fuzzing)]
pub use properties::fuzz_target;
pub use request::{Approve, Op, Prompt, SessionSpec};
pub use runner::{EngineStatus, IndexBuilder, Runner, RunnerBuilder, SessionBuilder};
pub use session::{Applied, QueuedPrompt, Session, SessionHandle, Steering, Turn};
pub use store::{History, SessionInfo, StoredEvents, Totals};

/// The manual's programs are compiled and run with the tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/testing.md")]
struct Manual;
