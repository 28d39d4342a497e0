//! Letting an agent try at no risk: checkpoints, undo, worktrees, fallback and compare.

mod checkpoints;
mod commands;
mod fallback;
mod sequences;
mod steps;
mod undo;
mod worktrees;
