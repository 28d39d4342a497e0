//! The project index: a map of a repository's files, packages and symbols, made without a model.

mod languages;
mod manifests;
mod notes;
mod outline;
#[cfg(feature = "symbols")]
mod parse;
mod render;
mod scan;
mod site;
mod symbol;
mod tool;
mod walk;

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use self::notes::Notes;
use self::scan::{Progress, Scan, Snapshot};
pub use self::site::IndexStatus;
pub(crate) use self::site::{Site, Storage};
pub(crate) use self::tool::IndexTool;
use crate::Error;
use crate::base::error::Logged;

const FRESH_FOR: Duration = Duration::from_secs(5 * 60);

/// An index that was just brought up to date.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexReport {
    /// Where it was written.
    pub path: PathBuf,
    /// Its text.
    pub markdown: String,
    /// How many files it covers.
    pub files: usize,
    /// How many files had to be read. The others had not changed, or have nothing to outline.
    pub files_read: usize,
    /// How many files `index_max_files` kept out.
    pub files_left_out: usize,
    /// How many folders were not opened, because the repository has too many entries to list.
    pub folders_left_out: usize,
    /// How many symbols and headings it lists.
    pub symbols: usize,
}

/// One repository's index.
#[derive(Debug, Clone)]
pub(crate) struct Index {
    pub site: Site,
    pub max_files: usize,
}

impl Index {
    /// Brings the index up to date on every core. `rebuild` reads the unchanged files too.
    pub(crate) fn refresh(&self, rebuild: bool, progress: Progress<'_>) -> Result<IndexReport, Error> {
        let snapshot = self.scan(Scan { rebuild, progress, ..Scan::default() });
        let (path, markdown) = self.publish(&snapshot, None)?;
        Ok(IndexReport {
            path,
            markdown,
            files: snapshot.files.len(),
            files_read: snapshot.read,
            files_left_out: snapshot.left_out,
            folders_left_out: snapshot.unopened_folders,
            symbols: snapshot.files.values().map(|outline| outline.symbols.len()).sum(),
        })
    }

    /// Refreshes a stale index on a thread that nobody waits for.
    pub(crate) fn refresh_in_background(self) {
        let refresh = move || {
            if site::age(&self.site.index_file(self.site.place())).is_some_and(|age| age < FRESH_FOR) {
                return;
            }
            // Only Linux keeps a priority for each thread. Elsewhere this would slow the whole process.
            #[cfg(target_os = "linux")]
            rustix::process::setpriority_process(None, 19).or_log("lower the priority of indexing");
            if let Some(_claim) = self.site.claim_refresh() {
                let snapshot = self.scan(Scan { threads: NonZero::<usize>::MIN, ..Scan::default() });
                self.publish(&snapshot, None).or_log("refresh the index");
            }
        };
        std::thread::Builder::new().name("kinet-index".into()).spawn(refresh).or_log("refresh the index");
    }

    fn scan(&self, scan: Scan<'_>) -> Snapshot {
        scan.run(&self.site, self.max_files)
    }

    /// Writes `index.md`, with `new_note` added. Gives its path and its text.
    fn publish(&self, snapshot: &Snapshot, new_note: Option<&str>) -> Result<(PathBuf, String), Error> {
        let generated = render::document(snapshot);
        let _lock = self.site.lock()?;
        let place = self.site.place();
        let mut notes = Notes::load(&self.site)?;
        if let Some(note) = new_note {
            notes.add(note)?;
        }
        // The notes are safe before the file that may hold their only copy is replaced.
        notes.save(&self.site)?;
        let markdown = notes.appended_to(generated);
        let path = self.site.write_index(place, &markdown)?;
        notes.mark_shown(place);
        notes.save(&self.site)?;
        Ok((path, markdown))
    }
}
