//! The events of taking a turn back, and of going on with it elsewhere.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::tool::{Change, lossy_paths};
use crate::Error;

/// An undo, or the redo that takes it back.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Reverted {
    /// The turns that no longer count or, after a redo, that count again.
    pub turns: Vec<u32>,
    /// Whether it is a redo.
    #[serde(default)]
    pub redo: bool,
    /// What it does to the files.
    #[serde(flatten)]
    pub files: Restored,
}

/// What an undo, a redo or an apply does to the files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Restored {
    /// The changes.
    pub changes: Vec<Change>,
    /// The files that stay as they are: those that no checkpoint could keep, and those that cannot be written.
    #[serde(serialize_with = "lossy_paths")]
    pub left: Vec<PathBuf>,
}

/// An engine could not go on, and the turn goes on with the next fallback.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{error} The turn goes on with {to}{}.", model.iter().map(|it| format!(":{it}")).collect::<String>())]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct EngineSwitched {
    /// The engine that failed.
    pub from: String,
    /// The engine that goes on.
    pub to: String,
    /// Its model, if one was chosen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The failure.
    pub error: Error,
}
