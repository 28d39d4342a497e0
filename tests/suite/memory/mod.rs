//! Memories and knowledge items.

mod delivery;
mod files;
pub mod gate;
