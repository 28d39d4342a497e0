//! Turns, approvals, limits and stopping.

mod approvals;
pub mod attachments;
mod engine_options;
mod host_tools;
mod limits;
pub mod quota;
mod renamed_project;
mod secrets;
#[cfg(target_os = "linux")]
mod soak;
mod specs;
mod stopping;
mod switching_engines;
mod trust;
mod turn_control;
