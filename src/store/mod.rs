//! Stored sessions: a folder each, with `session.json`, `events.jsonl` and a folder for each engine that needs one.

mod engine_record;
mod history;
mod info;
mod log;
mod record;
mod search;
mod sessions;
mod timeline;
mod upgrade;

pub(crate) use engine_record::{EngineRecord, Engines, Route};
pub use history::{History, Totals};
pub use info::SessionInfo;
pub use log::StoredEvents;
pub(crate) use log::{EventLog, LogReader};
pub(crate) use record::SessionRecord;
pub(crate) use search::passage;
pub(crate) use sessions::{OpenSession, SessionFiles, SessionStore};
pub(crate) use timeline::{Mark, Marks, Undone, Unfinished, Worktree};
