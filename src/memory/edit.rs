//! What can be asked of the store, and the forms of its answers.

use std::collections::BTreeMap;
use std::path::PathBuf;

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::{Kind, Shelf};
use crate::Error;
use crate::event::Change;

/// A change to memory or knowledge, for [`Store::apply`](super::Store::apply). Nothing deletes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::From)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Edit {
    /// Creates or updates a memory.
    #[from]
    SaveMemory(MemoryDraft),
    /// Takes a memory out of use, and keeps its text for a restore.
    ForgetMemory(MemoryName),
    /// Brings back a forgotten or replaced version of a memory.
    RestoreMemory(MemoryName),
    /// Creates or updates an item.
    #[from(ItemDraft)]
    SaveItem(Box<ItemDraft>),
    /// Records that an item still holds.
    ConfirmItem(ItemName),
    /// Moves an item to `.archived/`.
    ArchiveItem(ItemName),
    /// Brings back an archived item, or else the version that an item replaced.
    RestoreItem(ItemName),
    /// Changes `AGENTS.md` or `KINET.md` at the project's root.
    #[from]
    ChangeRules(RuleDraft),
}

/// A memory to save.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MemoryDraft {
    /// What to remember.
    pub text: String,
    /// Its name. A memory of this name is updated; without one, a new name is made from the text.
    pub name: Option<String>,
    /// Its kind. By default the one that it has, or else `fact`.
    pub kind: Option<Kind>,
    /// Where it goes.
    #[serde(default)]
    pub shelf: Shelf,
    /// The text that the memory had when it was read. If it has changed or gone since, the save is a conflict.
    pub replaces: Option<String>,
}

impl MemoryDraft {
    /// A project memory.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Sets its name.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets its kind.
    pub fn kind(self, kind: Kind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// Sets where it goes.
    pub fn shelf(self, shelf: Shelf) -> Self {
        Self { shelf, ..self }
    }

    /// Saves it only if the memory still has this text.
    pub fn replaces(self, text: impl Into<String>) -> Self {
        Self { replaces: Some(text.into()), ..self }
    }
}

/// Which memory.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MemoryName {
    /// Its name.
    pub name: String,
    /// Where it is. By default the project is tried first.
    pub shelf: Option<Shelf>,
    /// For a restore, which earlier version, from 1. By default the latest.
    pub version: Option<usize>,
}

impl MemoryName {
    /// The memory of this name, on either shelf.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Looks on one shelf only.
    pub fn shelf(self, shelf: Shelf) -> Self {
        Self { shelf: Some(shelf), ..self }
    }
}

/// Which item.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ItemName {
    /// Its slug.
    #[new(into)]
    pub slug: String,
}

/// An item to save. What is left out stays as it is; a new item needs a title, a summary and an artifact.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ItemDraft {
    /// 3 to 60 of `a-z`, `0-9` and `_`.
    pub slug: String,
    /// Up to 100 characters.
    pub title: Option<String>,
    /// Up to 800 characters. This is what a turn is given.
    pub summary: Option<String>,
    /// Such as `1.0`.
    pub version: Option<String>,
    /// `workspace`, `project` or `ecosystem`.
    pub scope: Option<String>,
    /// Such as `engineering`.
    pub domain: Option<String>,
    /// `context`, `playbook`, `reference` or `pitfall`.
    pub purpose: Option<String>,
    /// Where the knowledge came from.
    pub references: Option<Vec<Reference>>,
    /// Words to find it by.
    pub tags: Option<Vec<String>>,
    /// The slugs of related items.
    pub relates_to: Option<Vec<String>>,
    /// Paths of related code.
    pub code_refs: Option<Vec<String>>,
    /// Ideas that it shares with other items.
    pub concepts: Option<Vec<String>>,
    /// The text of each artifact to add or replace, by its path under `artifacts/`.
    pub artifacts: BTreeMap<String, String>,
}

impl ItemDraft {
    /// A draft that changes nothing yet.
    pub fn new(slug: impl Into<String>) -> Self {
        Self { slug: slug.into(), ..Self::default() }
    }

    /// Sets the title.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Sets the summary.
    pub fn summary(self, summary: impl Into<String>) -> Self {
        Self { summary: Some(summary.into()), ..self }
    }

    /// Adds or replaces an artifact.
    pub fn artifact(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.artifacts.insert(name.into(), text.into());
        self
    }
}

/// A change to a rule file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RuleDraft {
    /// `AGENTS.md` or `KINET.md`.
    #[new(into)]
    pub file: String,
    /// The new text.
    #[new(into)]
    pub text: String,
    /// The text that it replaces, which must occur once. Without it, the new text goes at the end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[new(default)]
    pub replaces: Option<String>,
}

/// What the gate did. With no `changes`, things were already as asked.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Receipt {
    /// What happened, in a sentence.
    pub message: String,
    /// The memory's name, the item's slug or the rule file's name.
    pub name: String,
    /// If the change waits for the user, the id of its proposal.
    pub proposal: Option<String>,
    /// The files that changed, or that would.
    pub changes: Vec<Change>,
    /// Where the version that it replaced is kept.
    pub replaced: Option<PathBuf>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// Where an item's knowledge came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Reference {
    /// What `value` is.
    #[serde(rename = "type")]
    pub kind: ReferenceKind,
    /// A path, an id or a URL.
    pub value: String,
}

/// What a [`Reference`] names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReferenceKind {
    /// A file or a folder.
    File,
    /// A conversation.
    ConversationId,
    /// A page.
    Url,
}

impl Reference {
    /// A reference whose kind is read from its form: a URL, a UUID, or else a path.
    pub fn new(value: impl Into<String>) -> Self {
        let value = value.into();
        let kind = match value.split_once("://") {
            Some((scheme, _)) if scheme != "file" => ReferenceKind::Url,
            None if uuid::Uuid::parse_str(&value).is_ok() => ReferenceKind::ConversationId,
            _ => ReferenceKind::File,
        };
        Self { kind, value }
    }

    pub(super) fn read(value: &Value) -> Option<Self> {
        value.as_str().map(Self::new).or_else(|| Self::deserialize(value).ok())
    }
}

/// What could be read, and what could not.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema), schemars(rename = "{T}Listing"))]
#[non_exhaustive]
pub struct Listing<T> {
    /// In a stable order.
    pub entries: Vec<T>,
    /// For each file that was left out, the cause and the fix.
    pub problems: Vec<String>,
}

impl<T> FromIterator<Result<T, Error>> for Listing<T> {
    fn from_iter<I: IntoIterator<Item = Result<T, Error>>>(results: I) -> Self {
        let mut listing = Self { entries: Vec::new(), problems: Vec::new() };
        for result in results {
            match result {
                Ok(entry) => listing.entries.push(entry),
                Err(error) => listing.problems.push(error.message),
            }
        }
        listing
    }
}
