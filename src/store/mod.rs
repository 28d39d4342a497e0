//! Stored sessions: a folder each, with `session.json`, `events.jsonl` and a folder for each engine that needs one.

mod log;
mod record;
mod sessions;
mod upgrade;

pub use log::StoredEvents;
pub(crate) use log::{EventLog, LogReader};
pub(crate) use record::{EngineRecord, SessionRecord};
pub use sessions::SessionInfo;
pub(crate) use sessions::{OpenSession, SessionFiles, SessionStore};
