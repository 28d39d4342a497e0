//! The parts that an engine around a command is made of. kinet's own engines use the same ones.
//!
//! | To | Use |
//! |---|---|
//! | Start a child that cannot outlive you, and read its lines | [`Process`] |
//! | Keep it between turns, and start anew when it no longer fits | [`WarmProcess`] |
//! | Run a turn: output, cancel, steering, approvals and host tools | [`Protocol`], [`Outbox`] and [`drive`] |
//! | Speak JSON-RPC | [`rpc`] |
//! | Follow texts from their first delta to their end | [`OpenTexts`] |
//! | Store what it takes to resume | [`SavedState`] |
//!
//! In [`Conversation::prepare`](super::Conversation::prepare), [`reuse`](WarmProcess::reuse) the process or start one.
//! In [`Conversation::turn`](super::Conversation::turn), put the prompt in an outbox and [`drive`] your protocol.
//! `examples/custom_engine.rs` is a whole engine of that shape.

mod driver;
mod outbox;
mod state;
mod stencil;
mod texts;
mod warm;

pub use driver::{Ending, Protocol, drive};
pub use outbox::Outbox;
pub use state::SavedState;
#[cfg(feature = "direct")]
pub(crate) use stencil::Stencil;
pub use texts::{OpenText, OpenTexts, Voice};
pub use warm::WarmProcess;

pub use super::host_tools::HostTool;
pub use crate::process::{Process, ScratchFiles, rpc};
