//! What a turn is told. `discover` and memory find the pieces, and the ledger decides which of them to send.

pub(crate) mod discover;
mod file;
mod guide;
pub(crate) mod handoff;
pub(crate) mod ledger;
mod memory_budget;
pub(crate) mod progress;
mod report;
mod review;
pub(crate) mod touched;

pub use file::GuidanceFile;
pub(crate) use guide::{Briefing, Guide, Recipient, UserSide};
pub(crate) use ledger::{Ledger, Terms};
pub(crate) use report::own_tools;
pub use report::{Applies, ContextReport, PieceText};
pub use review::AppliedRule;
