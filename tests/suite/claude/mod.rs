//! Claude Code's own behaviour.

mod access;
mod turns;
