//! The Direct engine.

mod attachments;
mod compaction;
mod history;
mod llama;
pub mod providers;
#[cfg(target_os = "linux")]
mod tools;
mod wire;
