//! The way in to memory and knowledge, and who may change what.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::plan::{Plan, commit};
use super::proposal::{self, StoredProposal};
use super::{
    Edit, Finding, Hit, Item, Listing, Memory, MemoryName, Places, Proposal, Receipt, items, recall, rule_files, shelf,
};
use crate::Error;
use crate::base::error::Logged;
use crate::event::Access;

/// One project's view of memory and knowledge. Every call reads the files afresh, and blocks.
#[derive(Clone)]
pub struct Store {
    pub(super) places: Arc<Places>,
    author: Author,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Author {
    User,
    Agent,
    /// An agent whose every change waits for the user.
    Proposer,
}

impl Store {
    pub(crate) fn new(places: Places) -> Self {
        Self { places: Arc::new(places), author: Author::User }
    }

    /// The same store in an agent's hands: a change that needs the user's say becomes a [`Proposal`].
    pub fn for_agent(&self, access: Access) -> Self {
        let only_proposes = access == Access::ReadOnly || self.only_proposes();
        Self { places: self.places.clone(), author: if only_proposes { Author::Proposer } else { Author::Agent } }
    }

    /// The project's root.
    pub fn root(&self) -> &Path {
        &self.places.root
    }

    /// The slug of this project's own knowledge item.
    pub fn project_slug(&self) -> String {
        self.places.project_slug()
    }

    /// The project's memories, then the personal ones, each by name.
    pub fn memories(&self) -> Listing<Memory> {
        shelf::all(&self.places)
    }

    /// One memory.
    pub fn memory(&self, name: &MemoryName) -> Result<Memory, Error> {
        shelf::find(&self.places, name)
    }

    /// The versions of a memory that were replaced or forgotten, the oldest first. The first is version 1.
    pub fn earlier_versions(&self, name: &MemoryName) -> Result<Vec<String>, Error> {
        shelf::earlier_versions(&self.places, name)
    }

    /// The memories and items that fit `query`, the best first.
    pub fn search(&self, query: &str) -> Result<Vec<Hit>, Error> {
        recall::search(&self.places, query)
    }

    /// The knowledge items of every project, by slug.
    pub fn items(&self) -> Listing<Item> {
        items::all(&self.places.knowledge)
    }

    /// The archived items, by slug.
    pub fn archived_items(&self) -> Listing<Item> {
        items::archived(&self.places)
    }

    /// One item.
    pub fn item(&self, slug: &str) -> Result<Item, Error> {
        items::find(&self.places, slug)
    }

    /// The text of one of an item's artifacts.
    pub fn artifact(&self, slug: &str, name: &str) -> Result<String, Error> {
        items::artifact(&self.places, slug, name)
    }

    /// What needs attention among the items.
    pub fn audit(&self) -> Vec<Finding> {
        items::audit(&self.places)
    }

    /// Makes a change, or stores it as a proposal if it needs the user's say. Asking twice changes nothing more,
    /// except that a second restore undoes the first.
    pub fn apply(&self, edit: impl Into<Edit>) -> Result<Receipt, Error> {
        let edit = edit.into();
        let plan = plan_edit(&self.places, &edit)?;
        self.places.opened_in.remember().or_log("note which project a memory is in");
        if self.author == Author::User || (self.author == Author::Agent && plan.is_automatic) {
            return commit(&plan.folder, || plan_edit(&self.places, &edit));
        }
        let mut receipt = plan.receipt();
        if !plan.changes.is_empty() {
            let id = StoredProposal::new(&self.places, edit.clone(), &plan).save(&self.places)?;
            receipt.message = format!("Proposed: {}. The user decides, with `kinet memory review`.", plan.title());
            receipt.proposal = Some(id);
        }
        Ok(receipt)
    }

    /// The proposals that wait, from every project, the oldest first.
    pub fn proposals(&self) -> Listing<Proposal> {
        let describe = |stored: StoredProposal| stored.describe(plan_edit(&stored.places(&self.places), &stored.edit));
        StoredProposal::all(&self.places).into_iter().map(|stored| stored.map(describe)).collect()
    }

    /// Makes the change that a proposal asks for. Only the user can.
    pub fn accept(&self, id: &str) -> Result<Receipt, Error> {
        self.require_user("accept a proposal")?;
        let stored = StoredProposal::load(&self.places, id)?;
        let places = Arc::new(stored.places(&self.places));
        let receipt = Self { places, author: Author::User }.apply(stored.edit.clone())?;
        StoredProposal::remove(&self.places, id).map(|()| receipt)
    }

    /// Drops a proposal. Only the user can.
    pub fn reject(&self, id: &str) -> Result<(), Error> {
        self.require_user("reject a proposal")?;
        StoredProposal::remove(&self.places, id)
    }

    /// Installs or updates the system items in a folder of templates. With `prune`, it archives the system items that
    /// the folder lacks. Only the user can.
    pub fn sync(&self, templates: impl AsRef<Path>, prune: bool) -> Result<Listing<Receipt>, Error> {
        self.require_user("sync system items")?;
        items::sync(&self.places, templates.as_ref(), prune)
    }

    fn require_user(&self, action: &str) -> Result<(), Error> {
        match self.author {
            Author::User => Ok(()),
            _ => Err(Error::invalid(format!("only the user can {action}, and not from an agent's shell"))),
        }
    }

    pub(crate) fn proposal_count(&self) -> usize {
        proposal::ids(&self.places).count()
    }

    pub(super) fn only_proposes(&self) -> bool {
        self.author == Author::Proposer
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Store").field("root", &self.places.root).field("author", &self.author).finish()
    }
}

fn plan_edit<'a>(places: &'a Places, edit: &Edit) -> Result<Plan<'a>, Error> {
    match edit {
        Edit::SaveMemory(draft) => shelf::plan_save(places, draft),
        Edit::ForgetMemory(name) => shelf::plan_forget(places, name),
        Edit::RestoreMemory(name) => shelf::plan_restore(places, name),
        Edit::SaveItem(draft) => items::plan_save(places, draft),
        Edit::ConfirmItem(item) => items::plan_confirm(places, &item.slug),
        Edit::ArchiveItem(item) => items::plan_archive(places, &item.slug),
        Edit::RestoreItem(item) => items::plan_restore(places, &item.slug),
        Edit::ChangeRules(draft) => rule_files::plan(places, draft),
    }
}
