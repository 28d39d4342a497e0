//! An open session: one task that takes the caller's [`Op`](crate::request::Op)s and runs turns one by one.

mod caller;
mod grammar;
mod handle;
mod learn;
mod limits;
mod link;
mod plan;
mod policy;
mod recorder;
mod relay;
mod schema;
mod services;
mod state;
mod stream;
mod supervise;
mod task;
mod turn;

pub use caller::{Applied, Session};
#[cfg(any(test, fuzzing))]
pub(crate) use grammar::as_turn;
pub use handle::{SessionHandle, Steering};
pub(crate) use schema::check as check_schema;
pub(crate) use services::{Hosting, Services};
pub use stream::Turn;
