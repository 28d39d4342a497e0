//! Finding, making, locking and removing sessions.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::info::{Heading, SessionInfo};
use super::log::{EventLog, LogReader};
use super::record::{FORMAT, FromLaterKinet, SessionRecord};
use super::timeline::Marks;
use crate::base::error::Logged;
use crate::base::files::{self, Readers};
use crate::base::redact::Redactor;
use crate::base::{off_runtime, on_all_cores, text};
use crate::event::{AgentEvent, Event, TurnStarted};
use crate::workspace::Project;
use crate::{Error, ErrorKind};

const RECORD_FILE: &str = "session.json";
const LOG_FILE: &str = "events.jsonl";
const MARKS_FILE: &str = "turns.jsonl";

/// Every method blocks.
#[derive(Debug, Clone)]
pub(crate) struct SessionStore {
    folder: PathBuf,
}

/// A session whose one writer is this process.
pub(crate) struct OpenSession {
    pub record: SessionRecord,
    pub log: EventLog,
    pub files: SessionFiles,
}

/// An open session's folder and lock. An ephemeral session has neither.
#[derive(Default)]
pub(crate) struct SessionFiles {
    place: Option<(PathBuf, File)>,
    pub is_new: bool,
    /// What `session.json` holds, so that a record that has not changed costs no write.
    written: Vec<u8>,
}

impl SessionStore {
    pub(crate) fn new(home: &Path) -> Self {
        Self { folder: home.join("sessions") }
    }

    pub(crate) fn create(&self, record: SessionRecord, ephemeral: bool) -> Result<OpenSession, Error> {
        if ephemeral {
            return Ok(OpenSession { record, log: EventLog::anonymous()?, files: SessionFiles::default() });
        }
        let folder = self.folder.join(&record.id);
        files::create_private_dir(&self.folder)?;
        fs::DirBuilder::new().mode(0o700).create(&folder).map_err(|cause| match cause.kind() {
            io::ErrorKind::AlreadyExists => {
                Error::new(ErrorKind::Conflict, format!("there is a session {} already. Resume it.", record.id))
            }
            _ => Error::storage("create", &folder, &cause),
        })?;
        let created = self.lock(&record.id).and_then(|mut files| {
            files.is_new = true;
            let log = EventLog::open(&folder.join(LOG_FILE))?;
            Ok(OpenSession { record, log, files })
        });
        created.inspect_err(|_| {
            fs::remove_dir_all(&folder).or_log("remove a session that was not made");
        })
    }

    pub(crate) fn open(&self, id: &str) -> Result<OpenSession, Error> {
        let files = self.lock(id)?;
        Ok(OpenSession { record: self.record(id)?, log: EventLog::open(&self.log_path(id))?, files })
    }

    /// A new session that knows what `parent` did. Only `engine` takes over its own conversation; any other would find
    /// that the parent had moved on by the time it is used, and gets a handoff instead.
    pub(crate) fn fork(&self, parent: SessionRecord, engine: &str, ephemeral: bool) -> Result<OpenSession, Error> {
        let engine_folder = self.folder.join(&parent.id).join(engine);
        let reader = self.reader(&parent.id)?;
        let session = self.create(parent.into_fork(&reader, engine)?, ephemeral)?;
        if let Some(copy) = session.files.engine_folder(engine).filter(|_| engine_folder.is_dir()) {
            let copied = copy_folder(&engine_folder, &copy).inspect_err(|_| self.discard(&session.record.id));
            copied.map_err(|cause| Error::storage("copy", &engine_folder, &cause))?;
        }
        Ok(session)
    }

    /// The turns in a session's own log, or `None` if it is gone.
    pub(crate) fn turns(&self, id: &str) -> Option<u32> {
        self.reader(id).and_then(|log| log.last_turn()).ok()
    }

    /// The whole id of the one session whose id starts with `start`.
    pub(crate) fn resolve(&self, start: &str) -> Result<String, Error> {
        let is_id = !start.is_empty() && start.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if is_id && self.folder.join(start).join(RECORD_FILE).exists() {
            return Ok(start.to_owned());
        }
        let mut matching = self.ids_by_last_use()?.into_iter().filter(|id| is_id && id.starts_with(start));
        let problem = match (matching.next(), matching.next()) {
            (Some(id), None) => return Ok(id),
            (Some(_), Some(_)) => format!("several sessions start with {start:?}"),
            (None, _) => format!("there is no session {start:?}"),
        };
        Err(Error::new(ErrorKind::SessionNotFound, format!("{problem}. `kinet sessions list` shows their ids.")))
    }

    pub(crate) fn record(&self, id: &str) -> Result<SessionRecord, Error> {
        let path = self.folder.join(id).join(RECORD_FILE);
        let bytes = fs::read(&path).map_err(|cause| Error::storage("read", &path, &cause))?;
        SessionRecord::parse(&bytes, id, &path)
    }

    /// `None` if the record is damaged. One from a later kinet is still an error, since it may be perfectly sound.
    fn record_if_sound(&self, id: &str) -> Result<Option<SessionRecord>, Error> {
        match self.record(id) {
            Err(error) if std::error::Error::source(&error).is_some_and(|cause| cause.is::<FromLaterKinet>()) => {
                Err(error)
            }
            read => Ok(read.or_log("read a session")),
        }
    }

    /// The latest session of this folder, or else of this repository, that has taken a prompt.
    pub(crate) fn latest(&self, project: &Project) -> Result<SessionRecord, Error> {
        let used = |id: &String| fs::metadata(self.log_path(id)).is_ok_and(|log| log.len() > 0);
        let mut in_repository = None;
        for id in self.ids_by_last_use()?.into_iter().filter(used) {
            let Some(record) = self.record_if_sound(&id)? else {
                // Going on with an older session instead would hide the loss.
                if self.first_turn(&id)?.is_some_and(|turn| turn.cwd.starts_with(&project.root)) {
                    return self.record(&id);
                }
                continue;
            };
            let Some(cwd) = record.cwd_in(project) else { continue };
            if cwd == project.cwd {
                return Ok(record);
            }
            if in_repository.is_none() {
                in_repository = Some(record);
            }
        }
        in_repository.ok_or_else(|| {
            let message =
                format!("{} has no session to continue. Leave out `.resume_latest()`.", project.cwd.display());
            Error::new(ErrorKind::SessionNotFound, message)
        })
    }

    /// The latest first. One session that cannot be read does not hide the others.
    pub(crate) fn list(&self) -> Result<Vec<SessionInfo>, Error> {
        let read = |id: &String| self.info(id).or_log("list a session");
        let mut all: Vec<_> = on_all_cores(&self.ids()?, read).into_iter().flatten().collect();
        all.sort_unstable_by(|a, b| (b.updated, &b.id).cmp(&(a.updated, &a.id)));
        Ok(all)
    }

    pub(crate) fn info(&self, id: &str) -> Result<SessionInfo, Error> {
        let log = self.reader(id)?;
        let bytes = fs::read(self.folder.join(id).join(RECORD_FILE)).unwrap_or_default();
        let heading = match serde_json::from_slice::<Heading>(&bytes) {
            Ok(heading) if heading.version == FORMAT => heading,
            _ => match self.record(id) {
                Ok(record) => record.into(),
                Err(error) => Heading::of_damaged(self.first_turn(id)?.ok_or_else(|| error.clone())?, error.message),
            },
        };
        let mut info = heading.with_log(id.to_owned(), &log)?;
        // The record gets its title only once the first turn saves it.
        if info.title.is_empty() && info.turns > 0 {
            info.title = self.first_turn(id)?.map(|turn| text::summary(&turn.prompt, 80)).unwrap_or_default();
        }
        Ok(info)
    }

    fn first_turn(&self, id: &str) -> Result<Option<TurnStarted>, Error> {
        let started = |event: Event| if let AgentEvent::TurnStarted(turn) = event.body { Some(turn) } else { None };
        self.reader(id)?.forwards(1)?.find_map(|event| event.map(started).transpose()).transpose()
    }

    pub(crate) fn reader(&self, id: &str) -> Result<LogReader, Error> {
        LogReader::open(&self.log_path(id))
    }

    /// As `list`, but each is read only when it is asked for.
    pub(crate) fn recent(&self) -> Result<impl Iterator<Item = SessionInfo> + '_, Error> {
        Ok(self.ids_by_last_use()?.into_iter().filter_map(|id| self.info(&id).or_log("list a session")))
    }

    pub(crate) fn marks(&self, id: &str) -> Marks {
        Marks(Some(self.folder.join(id).join(MARKS_FILE)))
    }

    /// `release` frees what the session has outside its folder, or refuses.
    pub(crate) fn remove(
        &self,
        id: &str,
        release: impl FnOnce(&SessionRecord) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let _lock = self.lock(id)?;
        self.record_if_sound(id)?.as_ref().map_or(Ok(()), release)?;
        let folder = self.folder.join(id);
        fs::remove_dir_all(&folder).map_err(|cause| Error::storage("remove", &folder, &cause))
    }

    /// Removes a new session that could not start.
    pub(crate) fn discard(&self, id: &str) {
        fs::remove_dir_all(self.folder.join(id)).or_log("remove a session that did not start");
    }

    fn log_path(&self, id: &str) -> PathBuf {
        self.folder.join(id).join(LOG_FILE)
    }

    fn ids(&self) -> Result<Vec<String>, Error> {
        let entries = match fs::read_dir(&self.folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|cause| Error::storage("list", &self.folder, &cause))?,
        };
        Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    fn ids_by_last_use(&self) -> Result<Vec<String>, Error> {
        let last_use = |id: String| Some((fs::metadata(self.log_path(&id)).ok()?.modified().ok()?, id));
        let mut ids: Vec<(SystemTime, String)> = self.ids()?.into_iter().filter_map(last_use).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        Ok(ids.into_iter().map(|(_, id)| id).collect())
    }

    /// The system drops the lock when its holder dies, so it never goes stale.
    fn lock(&self, id: &str) -> Result<SessionFiles, Error> {
        let folder = self.folder.join(id);
        let file = File::open(&folder).map_err(|cause| Error::storage("open", &folder, &cause))?;
        // A child that the last holder was starting shares the lock for an instant.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => return Ok(SessionFiles { place: Some((folder, file)), is_new: false, written: Vec::new() }),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(cause)) => return Err(Error::storage("lock", &folder, &cause)),
            }
        }
        let message = format!("session {id} is open elsewhere. Close it there, or branch off it with `.fork()`.");
        Err(Error::new(ErrorKind::SessionBusy, message))
    }
}

impl SessionFiles {
    pub(crate) async fn save(&mut self, record: &SessionRecord, redactor: &Redactor) -> Result<(), Error> {
        let Some((folder, _)) = &self.place else { return Ok(()) };
        let path = folder.join(RECORD_FILE);
        let bytes = record.to_bytes(redactor).map_err(|cause| Error::storage("write", &path, &cause.into()))?;
        if bytes != self.written {
            self.written = off_runtime(move || files::replace(&path, &bytes, Readers::Owner).map(|()| bytes)).await?;
        }
        Ok(())
    }

    /// Waits until the session's files, and those that `engine` keeps with them, would outlast a loss of power.
    pub(crate) async fn sync(&self, engine: &str) -> Result<(), Error> {
        let Some(folder) = self.place.as_ref().map(|(folder, _)| folder.clone()) else { return Ok(()) };
        let (engines, is_new) = (folder.join(engine), self.is_new);
        off_runtime(move || {
            let own = fs::read_dir(&engines).into_iter().flatten().flatten().map(|entry| entry.path());
            let mut paths: Vec<_> =
                [LOG_FILE, RECORD_FILE].map(|name| folder.join(name)).into_iter().chain(own).collect();
            paths.extend([engines, folder.clone()].into_iter().chain(is_new.then(|| folder.join(".."))));
            paths.iter().filter(|path| path.is_file() || path.is_dir()).try_for_each(|path| {
                File::open(path).and_then(|file| file.sync_data()).map_err(|cause| Error::storage("sync", path, &cause))
            })
        })
        .await
    }

    pub(crate) fn engine_folder(&self, engine: &str) -> Option<PathBuf> {
        self.place.as_ref().map(|(folder, _)| folder.join(engine))
    }

    pub(crate) fn marks(&self) -> Marks {
        Marks(self.place.as_ref().map(|(folder, _)| folder.join(MARKS_FILE)))
    }
}

impl Drop for SessionFiles {
    fn drop(&mut self) {
        if let Some((_, lock)) = &self.place {
            lock.unlock().or_log("unlock a session");
        }
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    fs::set_permissions(to, fs::metadata(from)?.permissions())?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name()))?,
            false => drop(fs::copy(entry.path(), to.join(entry.file_name()))?),
        }
    }
    Ok(())
}
