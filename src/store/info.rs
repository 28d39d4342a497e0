//! What a list of sessions shows of each, read from the ends of its two files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::log::LogReader;
use super::record::SessionRecord;
use crate::Error;
use crate::base::text;
use crate::event::{Access, TurnStarted};

/// A stored session, as a picker shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SessionInfo {
    /// The id that resumes it.
    pub id: String,
    /// The start of its first prompt.
    pub title: String,
    /// The engine that it last used.
    pub engine: String,
    /// Its working directory.
    pub cwd: PathBuf,
    /// What its agent may do.
    pub access: Access,
    /// How many turns it has begun.
    pub turns: u32,
    /// Whether its last turn has no end yet: it is running, or its process died and nobody has opened it since.
    pub in_turn: bool,
    /// The `seq` of its last event, or 0.
    pub last_seq: u64,
    /// When it was made, in Unix milliseconds.
    pub created: u64,
    /// The time of its last event, in Unix milliseconds.
    pub updated: u64,
    /// The session that it was forked from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// The root of its worktree, if it has one. `cwd` is then the folder in the checkout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree: Option<PathBuf>,
    /// The name that it shares with the other attempts at its task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<String>,
    /// Why it cannot be resumed, if its record cannot be read. The other fields then come from its log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damaged: Option<String>,
}

/// The part of a record that is shown. Reading only this is several times quicker.
#[derive(Deserialize)]
pub(super) struct Heading {
    pub version: u64,
    title: String,
    engine: String,
    cwd: PathBuf,
    access: Access,
    created: Option<u64>,
    parent: Option<Parent>,
    worktree: Option<Worktree>,
    comparison: Option<String>,
    #[serde(skip)]
    damaged: Option<String>,
}

#[derive(Deserialize)]
struct Parent {
    id: String,
}

#[derive(Deserialize)]
struct Worktree {
    root: PathBuf,
}

impl From<SessionRecord> for Heading {
    fn from(
        SessionRecord { title, engine, cwd, access, created, parent, worktree, comparison, .. }: SessionRecord,
    ) -> Self {
        let (parent, worktree) = (parent.map(|it| Parent { id: it.id }), worktree.map(|it| Worktree { root: it.root }));
        Self {
            version: 0,
            title,
            engine,
            cwd,
            access,
            created: Some(created),
            parent,
            worktree,
            comparison,
            damaged: None,
        }
    }
}

impl Heading {
    /// That of a session whose record cannot be read.
    pub(super) fn of_damaged(
        TurnStarted { prompt, engine, cwd, access, forked_from, .. }: TurnStarted,
        why: String,
    ) -> Self {
        let (title, parent) = (text::summary(&prompt, 80), forked_from.map(|id| Parent { id }));
        Self {
            version: 0,
            title,
            engine,
            cwd,
            access,
            created: None,
            parent,
            worktree: None,
            comparison: None,
            damaged: Some(why),
        }
    }

    pub(super) fn with_log(self, id: String, log: &LogReader) -> Result<SessionInfo, Error> {
        let Self { title, engine, cwd, access, created, parent, worktree, comparison, damaged, .. } = self;
        let last = log.last_place()?;
        let turns = match &last {
            Some(last) => last.turn.map_or_else(|| log.last_turn(), Ok)?,
            None => 0,
        };
        let updated = last.as_ref().map(|last| last.time).or(created).unwrap_or(0);
        Ok(SessionInfo {
            in_turn: last.as_ref().is_some_and(|last| last.turn.is_some() && last.kind != "turn_ended"),
            last_seq: last.map_or(0, |last| last.seq),
            created: created.unwrap_or(updated),
            forked_from: parent.map(|parent| parent.id),
            worktree: worktree.map(|worktree| worktree.root),
            id,
            title,
            engine,
            cwd,
            access,
            turns,
            updated,
            comparison,
            damaged,
        })
    }
}
