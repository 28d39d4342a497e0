//! Changes that wait for the user, a JSON file each.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::places::{names_in, read_if_present};
use super::plan::Plan;
use super::{Edit, Places};
use crate::Error;
use crate::base::files::{self, Readers};
use crate::base::text::{fingerprint, head};
use crate::event::{Change, unix_millis};

const VERSION: u32 = 1;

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

#[derive(Serialize, Deserialize)]
pub(super) struct StoredProposal {
    version: u32,
    #[serde(skip)]
    id: String,
    title: String,
    created: u64,
    root: PathBuf,
    pub edit: Edit,
}

impl StoredProposal {
    /// The id comes from the content, so that asking twice makes one proposal.
    pub(super) fn new(places: &Places, edit: Edit, plan: &Plan<'_>) -> Self {
        let id = head(&fingerprint(serde_json::json!([places.root, edit]).to_string()), 8).to_owned();
        Self { version: VERSION, id, title: plan.title(), created: unix_millis(), root: places.root.clone(), edit }
    }

    pub(super) fn save(self, places: &Places) -> Result<String, Error> {
        files::create_private_dir(&folder(places))?;
        files::replace(&path(places, &self.id)?, &super::items::json_bytes(&self), Readers::Owner).map(|()| self.id)
    }

    pub(super) fn load(places: &Places, id: &str) -> Result<Self, Error> {
        let path = path(places, id)?;
        let bytes = read_if_present(&path)?.ok_or_else(|| no_such(id))?;
        let stored = serde_json::from_slice(&bytes).ok().filter(|stored: &Self| stored.version == VERSION);
        stored.map(|stored| Self { id: id.to_owned(), ..stored }).ok_or_else(|| {
            Error::invalid(format!("the proposal {id} is damaged or from a later kinet. Reject it, or upgrade."))
        })
    }

    pub(super) fn all(places: &Places) -> Vec<Result<Self, Error>> {
        let mut all: Vec<_> = ids(places).map(|id| Self::load(places, &id)).collect();
        all.sort_by_key(|stored| stored.as_ref().ok().map(|stored| (stored.created, stored.id.clone())));
        all
    }

    pub(super) fn remove(places: &Places, id: &str) -> Result<(), Error> {
        let path = path(places, id)?;
        fs::remove_file(&path).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => no_such(id),
            _ => Error::storage("remove", &path, &cause),
        })
    }

    /// `here`, moved to the project in which the proposal was made.
    pub(super) fn places(&self, here: &Places) -> Places {
        let was_renamed = self.root == here.opened_in.filed_as && !self.root.exists();
        Places { root: if was_renamed { here.root.clone() } else { self.root.clone() }, ..here.clone() }
    }

    pub(super) fn describe(&self, plan: Result<Plan<'_>, Error>) -> Proposal {
        let (title, changes, problem) = match plan {
            Ok(plan) => (plan.title(), plan.changes, None),
            Err(error) => (self.title.clone(), Vec::new(), Some(error.message)),
        };
        let (id, root, edit) = (self.id.clone(), self.root.clone(), self.edit.clone());
        Proposal { id, title, created: self.created, root, edit, changes, problem }
    }
}

fn folder(places: &Places) -> PathBuf {
    places.home.join("proposals")
}

pub(super) fn ids(places: &Places) -> impl Iterator<Item = String> {
    names_in(&folder(places)).filter_map(|name| Some(name.strip_suffix(".json")?.to_owned()))
}

fn path(places: &Places, id: &str) -> Result<PathBuf, Error> {
    let is_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_id.then(|| folder(places).join(format!("{id}.json"))).ok_or_else(|| no_such(id))
}

fn no_such(id: &str) -> Error {
    Error::invalid(format!("no proposal {id:?} is waiting. `kinet memory review --list` shows those that are."))
}
