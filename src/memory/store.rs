//! The way in to memory and knowledge: who may change what, and the changes that wait for the user.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::places::{names_in, read_if_present};
use super::plan::{Plan, Planned, commit};
use super::{Edit, Finding, Hit, Item, Listing, Memory, MemoryName, Places, Receipt, items, recall, rule_files, shelf};
use crate::Error;
use crate::base::error::Logged;
use crate::base::files::{self, Readers};
use crate::base::text::{fingerprint, head};
use crate::event::{Access, Change, unix_millis};

const PROPOSAL_VERSION: u32 = 1;

/// One project's view of memory and knowledge. Every call sees the files as they now are, and blocks.
#[derive(Clone, derive_more::Debug)]
#[debug("Store {{ root: {:?}, author: {author:?} }}", places.root)]
pub struct Store {
    pub(super) places: Arc<Places>,
    pub(super) recall: Arc<recall::Recall>,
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
        Self { places: Arc::new(places), recall: Arc::default(), author: Author::User }
    }

    /// The same store in an agent's hands: a change that needs the user's say becomes a [`Proposal`].
    pub fn for_agent(&self, access: Access) -> Self {
        let only_proposes = access == Access::ReadOnly || self.only_proposes();
        Self { author: if only_proposes { Author::Proposer } else { Author::Agent }, ..self.clone() }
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

    /// The memories that were forgotten and can be restored, each with its last text.
    pub fn forgotten_memories(&self) -> Listing<Memory> {
        shelf::forgotten(&self.places)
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
        self.recall.with(&self.places, |catalog| catalog.search(&self.places, query))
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
            return commit(&plan.folder, plan.readers, || plan_edit(&self.places, &edit));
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
        let receipt = Self::new(stored.places(&self.places)).apply(stored.edit.clone())?;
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
        proposal_ids(&self.places).count()
    }

    pub(super) fn only_proposes(&self) -> bool {
        self.author == Author::Proposer
    }
}

fn plan_edit<'a>(places: &'a Places, edit: &Edit) -> Planned<'a> {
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

/// A change that an agent asked for, and that waits for the user.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Proposal {
    /// The id that accepts or rejects it.
    pub id: String,
    /// What it asks, in a few words.
    pub title: String,
    /// When it was made, in Unix milliseconds.
    pub created: u64,
    /// The root of the project in which it was made.
    pub root: PathBuf,
    /// The change itself.
    pub edit: Edit,
    /// What accepting it would do to the files as they now stand.
    pub changes: Vec<Change>,
    /// Why it can no longer be accepted, if it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// A proposal as its JSON file holds it.
#[derive(Serialize, Deserialize)]
struct StoredProposal {
    version: u32,
    #[serde(skip)]
    id: String,
    title: String,
    created: u64,
    root: PathBuf,
    edit: Edit,
}

impl StoredProposal {
    /// The id comes from the content, so that asking twice makes one proposal.
    fn new(places: &Places, edit: Edit, plan: &Plan<'_>) -> Self {
        let id = head(&fingerprint(serde_json::json!([places.root, edit]).to_string()), 8).to_owned();
        Self {
            version: PROPOSAL_VERSION,
            id,
            title: plan.title(),
            created: unix_millis(),
            root: places.root.clone(),
            edit,
        }
    }

    fn save(self, places: &Places) -> Result<String, Error> {
        files::create_private_dir(&proposal_folder(places))?;
        files::replace(&proposal_path(places, &self.id)?, &items::json_bytes(&self), Readers::Owner).map(|()| self.id)
    }

    fn load(places: &Places, id: &str) -> Result<Self, Error> {
        let path = proposal_path(places, id)?;
        let bytes = read_if_present(&path)?.ok_or_else(|| no_such_proposal(id))?;
        let stored = serde_json::from_slice(&bytes).ok().filter(|stored: &Self| stored.version == PROPOSAL_VERSION);
        stored.map(|stored| Self { id: id.to_owned(), ..stored }).ok_or_else(|| {
            Error::invalid(format!("the proposal {id} is damaged or from a later kinet. Reject it, or upgrade."))
        })
    }

    fn all(places: &Places) -> Vec<Result<Self, Error>> {
        let mut all: Vec<_> = proposal_ids(places).map(|id| Self::load(places, &id)).collect();
        all.sort_by_key(|stored| stored.as_ref().ok().map(|stored| (stored.created, stored.id.clone())));
        all
    }

    fn remove(places: &Places, id: &str) -> Result<(), Error> {
        let path = proposal_path(places, id)?;
        fs::remove_file(&path).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => no_such_proposal(id),
            _ => Error::storage("remove", &path, &cause),
        })
    }

    /// `here`, moved to the project in which the proposal was made.
    fn places(&self, here: &Places) -> Places {
        let was_renamed = self.root == here.opened_in.filed_as && !self.root.exists();
        Places { root: if was_renamed { here.root.clone() } else { self.root.clone() }, ..here.clone() }
    }

    fn describe(&self, plan: Planned<'_>) -> Proposal {
        let (title, changes, problem) = match plan {
            Ok(plan) => (plan.title(), plan.changes, None),
            Err(error) => (self.title.clone(), Vec::new(), Some(error.message)),
        };
        let (id, root, edit) = (self.id.clone(), self.root.clone(), self.edit.clone());
        Proposal { id, title, created: self.created, root, edit, changes, problem }
    }
}

fn proposal_folder(places: &Places) -> PathBuf {
    places.home.join("proposals")
}

fn proposal_ids(places: &Places) -> impl Iterator<Item = String> {
    names_in(&proposal_folder(places)).filter_map(|name| Some(name.strip_suffix(".json")?.to_owned()))
}

fn proposal_path(places: &Places, id: &str) -> Result<PathBuf, Error> {
    let is_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_id.then(|| proposal_folder(places).join(format!("{id}.json"))).ok_or_else(|| no_such_proposal(id))
}

fn no_such_proposal(id: &str) -> Error {
    Error::invalid(format!("no proposal {id:?} is waiting. `kinet memory review --list` shows those that are."))
}
