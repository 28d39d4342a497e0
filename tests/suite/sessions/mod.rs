//! Turns, approvals, limits and stopping.

mod approvals;
pub mod attachments;
mod callers_tools;
mod engine_options;
mod host_tools;
mod limits;
pub mod quota;
mod renamed_project;
mod requests;
mod secrets;
#[cfg(target_os = "linux")]
mod soak;
mod specs;
mod stopping;
mod switching_engines;
mod trust;
mod turn_control;
