//! `session.json`: what a session needs besides its events.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{LogReader, TurnDigest};
use crate::Error;
use crate::event::{Access, unix_millis};
use crate::guidance::discover::Project;
use crate::memory::MemoryRecord;
use crate::runner::glob_rules::GlobRecord;

const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::runner) struct SessionRecord {
    version: u32,
    /// The folder's name, so that a copied folder is a session of its own.
    #[serde(skip)]
    pub id: String,
    pub created: u64,
    pub title: String,
    pub cwd: PathBuf,
    pub root: PathBuf,
    pub access: Access,
    pub engine: String,
    pub engines: BTreeMap<String, EngineRecord>,
    /// What the user allowed for the rest of the session.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub allowed: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::runner) struct EngineRecord {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the engine saved to resume its own conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<Value>,
    /// How many turns that conversation knows of, inherited ones included.
    pub seen_turns: u32,
    /// Whether `state` still names the conversation of the session that this one was forked from.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_parents: bool,
    #[serde(skip_serializing_if = "GlobRecord::is_empty")]
    pub glob_rules: GlobRecord,
    #[serde(skip_serializing_if = "MemoryRecord::is_empty")]
    pub memory: MemoryRecord,
}

impl EngineRecord {
    /// The conversation knows of no turn, so all that it was given is due again.
    pub(in crate::runner) fn forget_history(&mut self) {
        (self.seen_turns, self.is_parents) = (0, false);
        self.glob_rules.restart();
        self.memory.forget_history();
    }
}

/// What a fork keeps of its parent, so that it outlives it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::runner) struct Parent {
    pub id: String,
    /// The turns in the parent's own log when it was forked.
    pub own_turns: u32,
    /// Those, and the ones that the parent had inherited.
    all_turns: u32,
    digests: Vec<TurnDigest>,
}

impl SessionRecord {
    pub(in crate::runner) fn new(project: &Project, engine: &str, access: Access) -> Self {
        Self {
            version: VERSION,
            id: uuid::Uuid::new_v4().to_string(),
            created: unix_millis(),
            title: String::new(),
            cwd: project.cwd.clone(),
            root: project.root.clone(),
            access,
            engine: engine.to_owned(),
            engines: BTreeMap::new(),
            allowed: BTreeSet::new(),
            parent: None,
        }
    }

    /// The error reads on from the file's name.
    pub(super) fn parse(bytes: &[u8], id: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |cause| format!("is damaged ({cause}). `kinet sessions export` still reads its events.");
        match serde_json::from_slice::<Versioned>(bytes).map_err(damaged)?.version {
            VERSION => Ok(Self { id: id.to_owned(), ..serde_json::from_slice(bytes).map_err(damaged)? }),
            later => Err(format!("has version {later}, and this kinet reads {VERSION}. Upgrade kinet.")),
        }
    }

    pub(in crate::runner) fn move_to(&mut self, project: &Project, engine: &str, access: Access) {
        if self.cwd != project.cwd {
            // The same command does something else in another folder.
            self.allowed.clear();
        }
        (self.cwd, self.root) = (project.cwd.clone(), project.root.clone());
        (self.engine, self.access) = (engine.to_owned(), access);
    }

    pub(in crate::runner) fn engine_mut(&mut self, name: &str) -> &mut EngineRecord {
        self.engines.entry(name.to_owned()).or_default()
    }

    pub(in crate::runner) fn inherited_turns(&self) -> u32 {
        self.parent.as_ref().map_or(0, |parent| parent.all_turns)
    }

    /// Digests of the newest `turns` that fit the budget, oldest first. Inherited turns count in the numbers.
    pub(in crate::runner) fn digests(
        &self,
        log: &LogReader,
        turns: RangeInclusive<u32>,
    ) -> Result<Vec<TurnDigest>, Error> {
        let inherited = self.parent.iter().flat_map(|parent| parent.digests.iter().rev().cloned().map(Ok));
        let newest_first = TurnDigest::newest_first(log, self.inherited_turns(), &self.root).chain(inherited);
        let (mut digests, mut chars) = (Vec::new(), 0);
        for digest in newest_first {
            let digest = digest?;
            if digest.number > *turns.end() {
                continue;
            }
            chars += digest.text.chars().count();
            if digest.number < *turns.start() || (chars > TurnDigest::BUDGET && !digests.is_empty()) {
                break;
            }
            digests.push(digest);
        }
        digests.reverse();
        Ok(digests)
    }

    pub(super) fn into_fork(mut self, log: &LogReader, engine: &str) -> Result<Self, Error> {
        let own_turns = log.last_turn()?;
        let all_turns = self.inherited_turns() + own_turns;
        let digests = self.digests(log, 1..=all_turns)?;
        for (name, saved) in &mut self.engines {
            // One that the parent had not yet made its own belongs to a grandparent, which may have moved on.
            saved.state = saved.state.take().filter(|_| name == engine && !saved.is_parents);
            saved.is_parents = saved.state.is_some();
        }
        Ok(Self {
            id: uuid::Uuid::new_v4().to_string(),
            created: unix_millis(),
            title: String::new(),
            allowed: BTreeSet::new(),
            parent: Some(Parent { id: self.id, own_turns, all_turns, digests }),
            ..self
        })
    }
}
