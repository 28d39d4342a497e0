//! Ranking by SQLite's FTS5. The database is a cache of the files, and is rebuilt whenever it is unusable.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::inventory::{Inventory, MAX_HITS, Ranking, Source};
use crate::base::error::Logged;
use crate::base::text::{fingerprint, head};
use crate::base::{files, on_all_cores};
use crate::memory::Places;
use crate::{Error, ErrorKind};

/// Fewer sources than this are indexed in memory faster than a file is opened and checked.
const WORTH_A_FILE: usize = 100;
/// A row's id is its source's stamp, so a changed file is simply another row.
const TABLES: &str = "
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS source (stamp INTEGER PRIMARY KEY, problem TEXT);
    CREATE INDEX IF NOT EXISTS broken ON source (problem) WHERE problem IS NOT NULL;
    CREATE VIRTUAL TABLE IF NOT EXISTS words
        USING fts5 (terms, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2');";

/// A term that more sources hold is left out of a query that has a rarer one. It would add little, and scoring each of
/// its holders is most of a search's time.
const COMMON: i64 = 1_000;

/// Each source's index, by its stamp.
type Stamps = HashMap<i64, usize>;

/// It serves one inventory.
#[derive(Default)]
pub(super) struct Ranker {
    stamps: OnceCell<Stamps>,
    /// The database, with its version when it was found to match the inventory.
    open: RefCell<Option<(Connection, i64)>>,
}

impl Ranker {
    pub(super) fn rank(&self, places: &Places, inventory: &Inventory, query: &[String]) -> Result<Ranking, Error> {
        let stamps =
            self.stamps.get_or_init(|| on_all_cores(&inventory.sources, Source::stamp).into_iter().zip(0..).collect());
        let ask = |db: rusqlite::Result<Connection>, matched: Option<i64>| {
            let mut db = db?;
            let (ranking, version) = ask(&mut db, matched, inventory, stamps, query)?;
            self.open.replace(Some((db, version)));
            Ok::<_, rusqlite::Error>(ranking)
        };
        if let Some(Ok(ranking)) = self.open.take().map(|(db, version)| ask(Ok(db), Some(version))) {
            return Ok(ranking);
        }
        let folder = places.home.join("cache/recall");
        if places.caches
            && stamps.len() >= WORTH_A_FILE
            && files::create_private_dir(&folder).or_log("keep a recall cache").is_some()
        {
            let name = fingerprint(places.root.as_os_str().as_encoded_bytes());
            let path = folder.join(format!("{}-1.sqlite", head(&name, 16)));
            for _ in 0..2 {
                match ask(Connection::open(&path), None) {
                    Ok(ranking) => return Ok(ranking),
                    Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => break,
                    Err(error) => {
                        tracing::debug!("rebuilding the recall cache: {:?}", error.sqlite_error_code());
                        std::fs::remove_file(&path).or_log("remove the recall cache");
                    }
                }
            }
        }
        ask(Connection::open_in_memory(), None).map_err(|cause| {
            Error::new(ErrorKind::Storage, format!("memory cannot be searched: {cause}")).caused_by(cause)
        })
    }
}

/// Brings the database up to date, unless it still has the version that `matched`. Gives its version too.
fn ask(
    db: &mut Connection,
    matched: Option<i64>,
    inventory: &Inventory,
    stamps: &Stamps,
    query: &[String],
) -> rusqlite::Result<(Ranking, i64)> {
    db.busy_timeout(Duration::from_secs(2))?;
    db.execute_batch(TABLES)?;
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let version = db.query_row("PRAGMA data_version", [], |row| row.get(0))?;
    if matched != Some(version) {
        refresh(&db, inventory, stamps)?;
    }
    let broken = "SELECT problem FROM source WHERE problem IS NOT NULL";
    let problems = db.prepare(broken)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut ranking = Ranking { matches: Vec::new(), problems };
    let (mut rare, mut common) = (Vec::new(), Vec::new());
    for term in query.iter().map(|term| format!("\"{term}\"")) {
        let mut count = db.prepare_cached("SELECT count(*) FROM (SELECT 1 FROM words(?) LIMIT ?)")?;
        match count.query_row((&term, COMMON), |row| row.get(0))? {
            0 => {}
            COMMON => common.push(term),
            _ => rare.push(term),
        }
    }
    let any_term = if rare.is_empty() { common } else { rare }.join(" OR ");
    if !any_term.is_empty() {
        let mut best = db.prepare("SELECT rowid, -bm25(words) AS score FROM words(?) ORDER BY score DESC LIMIT ?")?;
        for row in best.query_map((any_term, MAX_HITS as i64), |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (stamp, score): (i64, f64) = row?;
            ranking.matches.extend(stamps.get(&stamp).map(|index| (*index, score)));
        }
    }
    db.commit().map(|()| (ranking, version))
}

fn refresh(db: &Connection, inventory: &Inventory, stamps: &Stamps) -> rusqlite::Result<()> {
    let known: HashSet<i64> =
        db.prepare("SELECT stamp FROM source")?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    for gone in known.iter().filter(|stamp| !stamps.contains_key(stamp)) {
        db.prepare_cached("DELETE FROM source WHERE stamp = ?")?.execute([gone])?;
        db.prepare_cached("DELETE FROM words WHERE rowid = ?")?.execute([gone])?;
    }
    let mut new: Vec<_> = stamps.iter().filter(|(stamp, _)| !known.contains(stamp)).collect();
    // FTS5 starts a new segment whenever an id is lower than the last.
    new.sort_unstable();
    for (stamp, index) in new {
        let entry = inventory.read(&inventory.sources[*index]);
        let problem = entry.as_ref().err().map(|error| &error.message);
        db.prepare_cached("INSERT INTO source VALUES (?, ?)")?.execute((stamp, problem))?;
        let terms = entry.map(|entry| entry.terms().join(" ")).unwrap_or_default();
        db.prepare_cached("INSERT INTO words (rowid, terms) VALUES (?, ?)")?.execute((stamp, terms))?;
    }
    Ok(())
}
