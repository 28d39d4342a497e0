//! Codex's own behaviour.

mod control;
mod guidance;
mod settings;
