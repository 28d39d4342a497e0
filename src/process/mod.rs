//! Child processes: talking to them in lines, and leaving none behind.

mod frame;
mod lines;
mod members;
mod pipe;
pub mod rpc;
#[cfg(feature = "direct")]
mod sandbox;
#[cfg(feature = "direct")]
mod scratch;
mod tree;

pub(crate) use frame::{parse_frame, write_frame};
pub(crate) use lines::{Line, LineSplitter, Utf8Stream};
pub(crate) use pipe::Output;
pub use pipe::{Process, ScratchFiles};
#[cfg(feature = "direct")]
pub(crate) use sandbox::Sandbox;
#[cfg(feature = "direct")]
pub(crate) use scratch::ScratchFolder;
pub(crate) use tree::{AGENT_VARIABLE, Tree};
