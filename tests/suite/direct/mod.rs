//! The Direct engine.

mod attachments;
mod compaction;
#[cfg(target_os = "linux")]
mod files;
mod history;
#[cfg(target_os = "linux")]
mod jobs;
mod llama;
#[cfg(target_os = "linux")]
mod mcp;
pub mod providers;
mod sub_agents;
#[cfg(target_os = "linux")]
mod tools;
#[cfg(target_os = "linux")]
mod web;
mod wire;
