//! The Direct engine.

mod attachments;
mod compaction;
#[cfg(target_os = "linux")]
mod files;
mod history;
#[cfg(target_os = "linux")]
mod jobs;
mod local_models;
mod makers;
#[cfg(target_os = "linux")]
mod mcp;
mod network;
pub mod providers;
mod sub_agents;
#[cfg(target_os = "linux")]
mod tools;
#[cfg(target_os = "linux")]
mod web;
mod wire;
