//! Claude Code's own behaviour.

mod access;
mod reports;
mod turns;
