//! What `codex app-server` writes. Only the fields that kinet reads are named, so new ones do no harm.

mod frame;
mod item;
mod notification;
mod reply;
mod request;

pub(super) use frame::Frame;
pub(super) use item::*;
pub(super) use notification::*;
pub(super) use reply::*;
pub(super) use request::*;
