//! An open session: one task that takes the caller's [`Op`](crate::request::Op)s and runs turns one by one.

mod applied;
mod bracket;
mod caller;
mod changes;
mod check;
mod compact;
mod errand;
mod fallback;
mod grammar;
mod handle;
mod keeping;
mod learn;
mod limits;
mod link;
mod missed;
mod plan;
mod policy;
mod recorder;
mod relay;
mod requests;
mod revert;
mod schema;
mod services;
mod state;
mod stream;
mod supervise;
mod support;
mod task;
mod turn;

pub use applied::Applied;
pub use caller::Session;
pub(crate) use changes::{patch, unapplied};
#[cfg(any(test, fuzzing))]
pub(crate) use grammar::as_turn;
pub use handle::{QueuedPrompt, SessionHandle, Steering};
pub(crate) use keeping::Keeping;
pub(crate) use schema::check as check_schema;
pub(crate) use services::{Hosting, Services};
pub use stream::Turn;
pub(crate) use support::Support;
