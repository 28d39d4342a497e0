//! `session.json`: what a session needs besides its events.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::engine_record::{EngineRecord, Engines, Route};
use super::log::LogReader;
use super::timeline::{Timeline, Worktree};
use super::upgrade;
use crate::base::redact::Redactor;
use crate::event::{Access, unix_millis};
use crate::guidance::handoff::{self, Summary, TurnDigest};
use crate::request::SessionSpec;
use crate::workspace::Project;
use crate::{Error, ErrorKind};

pub(super) const FORMAT: u64 = 2;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SessionRecord {
    version: u64,
    /// The folder's name, so that a copied folder is a session of its own.
    #[serde(skip)]
    pub id: String,
    pub created: u64,
    pub title: String,
    pub cwd: PathBuf,
    pub root: PathBuf,
    /// The repository's name in kinet's home, which a rename does not change.
    pub filed_as: PathBuf,
    pub access: Access,
    pub engine: String,
    pub engines: Engines,
    /// Those that a fallback stands in for, each until a time in Unix milliseconds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outages: Vec<(Route, u64)>,
    #[serde(default)]
    pub timeline: Timeline,
    /// What each compaction on request left of the conversation, the latest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub summaries: Vec<Summary>,
    /// With one, `cwd` and `root` still name the checkout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<String>,
    /// The spec that it was made with, as changed since, without secrets.
    #[serde(default)]
    spec: Map<String, Value>,
    /// The fields of that which hold for later openings too. The others belonged to one invocation.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    lasting: BTreeSet<String>,
    /// What the user allowed for the rest of the session.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub allowed: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
}

/// The source of the error for a record that this kinet must leave alone.
#[derive(Debug, thiserror::Error)]
#[error("a later kinet wrote it")]
pub(super) struct FromLaterKinet;

/// What a fork keeps of its parent, so that it outlives it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub id: String,
    /// The turns in the parent's own log when it was forked.
    pub own_turns: u32,
    /// Those, and the ones that the parent had inherited.
    all_turns: u32,
    digests: Vec<TurnDigest>,
}

impl SessionRecord {
    pub(crate) fn new(project: &Project, engine: &str, access: Access) -> Self {
        Self {
            version: FORMAT,
            id: uuid::Uuid::new_v4().to_string(),
            created: unix_millis(),
            title: String::new(),
            cwd: project.cwd.clone(),
            root: project.root.clone(),
            filed_as: project.filed_as.clone(),
            spec: Map::new(),
            lasting: BTreeSet::new(),
            access,
            engine: engine.to_owned(),
            engines: BTreeMap::new(),
            outages: Vec::new(),
            timeline: Timeline::default(),
            summaries: Vec::new(),
            worktree: None,
            comparison: None,
            allowed: BTreeSet::new(),
            parent: None,
        }
    }

    pub(super) fn parse(bytes: &[u8], id: &str, path: &Path) -> Result<Self, Error> {
        let path = path.display();
        let damaged = |cause: serde_json::Error| {
            let message = format!(
                "{path} is damaged ({cause}). `kinet sessions export {id}` still reads its events, and `kinet sessions remove {id}` deletes it."
            );
            Error::new(ErrorKind::Storage, message).caused_by(cause)
        };
        let mut fields: Map<String, Value> = serde_json::from_slice(bytes).map_err(damaged)?;
        match fields.get("version").and_then(Value::as_u64) {
            Some(1) => fields = upgrade::from_format_1(fields).map_err(damaged)?,
            Some(later) if later > FORMAT => {
                let message =
                    format!("{path} has version {later}, and this kinet reads up to {FORMAT}. Upgrade kinet.");
                return Err(Error::new(ErrorKind::Storage, message).caused_by(FromLaterKinet));
            }
            _ => {}
        }
        Ok(Self { version: FORMAT, id: id.to_owned(), ..serde_json::from_value(fields.into()).map_err(damaged)? })
    }

    pub(super) fn to_bytes(&self, redactor: &Redactor) -> Result<Vec<u8>, serde_json::Error> {
        let mut record = serde_json::to_value(self)?;
        for part in ["title", "engines", "timeline", "spec"] {
            redactor.value(&mut record[part]);
        }
        serde_json::to_vec(&record)
    }

    /// Stores the fields that `spec` sets. If they `last`, later openings get those that are harmless.
    pub(crate) fn store_spec(&mut self, spec: &SessionSpec, last: bool) {
        let mut spec = spec.clone();
        // Nothing tells for sure which arguments, variables and headers are secret.
        for server in spec.mcp_servers.iter_mut().flat_map(BTreeMap::values_mut) {
            (server.args, server.env, server.url, server.headers) = Default::default();
        }
        spec.engine_args.iter_mut().flatten().for_each(String::clear);
        self.spec.extend(spec.to_json());
        if last {
            self.lasting.extend(spec.fields());
        }
    }

    /// The fields that were meant to last. An opening takes over only their harmless part.
    pub(crate) fn lasting_spec(&self) -> Result<SessionSpec, Error> {
        SessionSpec::from_json(self.spec.clone().into_iter().filter(|(name, _)| self.lasting.contains(name)))
    }

    /// Where its working directory now is, if it worked in `project`, under that name or an earlier one.
    pub(crate) fn cwd_in(&self, project: &Project) -> Option<PathBuf> {
        let was_renamed = || self.filed_as == project.filed_as && !self.root.exists();
        let inside = self.cwd.strip_prefix(&self.root).ok().filter(|_| self.root == project.root || was_renamed());
        let moved = inside.map(|inside| project.root.components().chain(inside.components()).collect());
        moved.or_else(|| (self.cwd == project.cwd).then(|| self.cwd.clone()))
    }

    pub(crate) fn move_to(&mut self, project: &Project, access: Access) {
        if self.cwd != project.cwd {
            // The same command does something else in another folder.
            self.allowed.clear();
        }
        self.engines.values_mut().for_each(|engine| engine.has_moved |= self.root != project.root);
        (self.cwd, self.root, self.filed_as) = (project.cwd.clone(), project.root.clone(), project.filed_as.clone());
        self.access = access;
    }

    /// Switches the engine, and then that engine's model.
    pub(crate) fn select(&mut self, engine: Option<String>, model: Option<String>) {
        self.engine = engine.unwrap_or_else(|| self.engine.clone());
        let saved = self.engines.entry(self.engine.clone()).or_default();
        saved.model = model.or(saved.model.take());
    }

    pub(crate) fn engine_mut(&mut self, name: &str) -> &mut EngineRecord {
        self.engines.entry(name.to_owned()).or_default()
    }

    /// The root of the folder in which the agent works.
    pub(crate) fn working_root(&self) -> &Path {
        self.worktree.as_ref().map_or(&self.root, |worktree| &worktree.root)
    }

    pub(crate) fn inherited_turns(&self) -> u32 {
        self.parent.as_ref().map_or(0, |parent| parent.all_turns)
    }

    /// The latest summary whose turn has not been undone.
    pub(crate) fn summary(&self) -> Option<&Summary> {
        self.summaries.iter().rfind(|it| !self.timeline.is_undone(it.turn.saturating_sub(self.inherited_turns())))
    }

    /// Digests of the newest `turns` that fit the budget, oldest first. Inherited turns count in the numbers.
    pub(crate) fn digests(&self, log: &LogReader, turns: RangeInclusive<u32>) -> Result<Vec<TurnDigest>, Error> {
        let inherited = self.parent.iter().flat_map(|parent| parent.digests.iter().rev().cloned().map(Ok));
        let own = TurnDigest::newest_first(log.backwards(), self.inherited_turns(), self.working_root());
        let is_undone = |digest: &TurnDigest| self.timeline.is_undone(digest.number - self.inherited_turns());
        let own = own.map(|read| read.map(|digest| if is_undone(&digest) { digest.forgotten() } else { digest }));
        handoff::select(own.chain(inherited), turns)
    }

    pub(super) fn into_fork(mut self, log: &LogReader, engine: &str) -> Result<Self, Error> {
        let own_turns = log.last_turn()?;
        let all_turns = self.inherited_turns() + own_turns;
        let digests = self.digests(log, 1..=all_turns)?;
        for (name, saved) in &mut self.engines {
            // One that the parent had not yet made its own belongs to a grandparent, which may have moved on.
            // One that left a turn early could be told of the rest only from the parent's log.
            let is_whole = saved.left_at.take().is_none();
            saved.state = saved.state.take().filter(|_| name == engine && !saved.is_parents && is_whole);
            saved.is_parents = saved.state.is_some();
        }
        Ok(Self {
            id: uuid::Uuid::new_v4().to_string(),
            created: unix_millis(),
            title: String::new(),
            allowed: BTreeSet::new(),
            timeline: Timeline { filed_as: self.timeline.filed_as.clone(), ..Timeline::default() },
            summaries: self.summary().cloned().into_iter().collect(),
            comparison: None,
            spec: self.lasting_spec()?.harmless_part()?.to_json(),
            parent: Some(Parent { id: self.id, own_turns, all_turns, digests }),
            ..self
        })
    }
}
