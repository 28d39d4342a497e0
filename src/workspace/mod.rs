//! Where a session works: which repository that is, what lies inside it, and what of it the user trusts.

mod paths;
mod project;
mod trust;

pub(crate) use paths::{is_inside, resolve};
pub(crate) use project::{Project, existing_folder, git_folder};
pub use trust::Trust;
pub(crate) use trust::TrustStore;
