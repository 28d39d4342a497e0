//! What every engine shares: memories, knowledge items, and the one gate through which they change.
//!
//! ```
//! use kinet::memory::{Kind, MemoryDraft};
//!
//! # let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let runner = kinet::Runner::builder().isolated(home.path()).build()?;
//! let store = runner.memory(&project)?;
//! store.apply(MemoryDraft::new("Run the tests with `just test`.").name("tests").kind(Kind::Command))?;
//! assert_eq!(store.search("how do I test this?")?[0].name, "tests");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod delivery;
mod edit;
mod items;
mod places;
mod plan;
mod recall;
mod rule_files;
mod shelf;
mod store;
mod tools;

pub(crate) use self::delivery::recollect;
pub use self::edit::{
    Edit, ItemDraft, ItemName, Listing, MemoryDraft, MemoryName, Receipt, Reference, ReferenceKind, RuleDraft,
};
pub use self::items::{Finding, FindingKind, Item};
pub(crate) use self::places::{Places, project_name};
pub use self::recall::Hit;
#[cfg(any(test, fuzzing))]
pub(crate) use self::shelf::check_properties;
pub use self::shelf::{Kind, Memory, Shelf};
pub use self::store::{Proposal, Store};
pub(crate) use self::tools::tools;
