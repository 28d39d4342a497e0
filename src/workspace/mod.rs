//! Where a session works: which repository that is, what an agent may reach there, and what of it the user trusts.

mod bounds;
mod paths;
mod project;
mod protected;
mod runs_later;
mod trust;

pub(crate) use bounds::{Bounds, Grants, LEAVES_SANDBOX};
pub(crate) use paths::{is_inside, resolve};
pub(crate) use project::{Project, existing_folder, git_folder};
pub(crate) use protected::Protected;
pub(crate) use runs_later::scripts_of;
pub use trust::Trust;
pub(crate) use trust::TrustStore;
