//! The integration tests: one binary, a folder for each area and a file for each behaviour.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod attempts;
mod claude;
mod codex;
mod command;
mod direct;
mod engines;
mod guidance;
mod memory;
mod project;
mod serve;
mod sessions;
mod storage;
mod support;
mod testing;
