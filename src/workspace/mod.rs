//! Where a session works: which repository that is, what an agent may reach there, what of it the user trusts,
//! and its checkpoints.

mod bounds;
mod checkpoint;
mod git;
mod paths;
mod project;
mod protected;
mod runs_later;
mod shell;
mod trust;
pub(crate) mod worktree;

pub(crate) use bounds::{Bounds, Grants, LEAVES_SANDBOX};
pub(crate) use checkpoint::{Checkpoint, Checkpoints, ObjectId, Scope, Shift};
pub(crate) use paths::{is_inside, resolve};
pub(crate) use project::{Project, existing_folder, git_folder};
pub(crate) use protected::{KEY_VARIABLES, Protected, holds_credentials};
pub(crate) use runs_later::scripts_of;
pub(crate) use shell::Shell;
pub use trust::Trust;
pub(crate) use trust::TrustStore;
