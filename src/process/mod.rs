//! Child processes: talking to them in lines, confining them, and leaving none behind.

mod frame;
mod lines;
mod members;
mod pipe;
pub mod rpc;
mod running;
mod sandbox;
mod scratch;
mod tree;

pub(crate) use frame::{parse_frame, write_frame};
pub(crate) use lines::{Line, LineSplitter, Utf8Stream};
pub(crate) use pipe::Output;
pub use pipe::{Process, ScratchFiles};
pub(crate) use running::{End, Running};
pub(crate) use sandbox::{Confinement, Permit, Placeholders, Sandbox, is_placeholder};
pub(crate) use scratch::ScratchFolder;
pub(crate) use tree::{AGENT_VARIABLE, Tree};
