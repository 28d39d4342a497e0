//! Ranking by SQLite's FTS5. The database is a cache of the files, and is rebuilt whenever it is unusable.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::inventory::{Inventory, MAX_HITS, Ranking, Source};
use crate::base::error::Logged;
use crate::base::files;
use crate::base::text::{fingerprint, head};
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

pub(super) fn rank(places: &Places, inventory: &Inventory, query: &[String]) -> Result<Ranking, Error> {
    let stamps = stamps(&inventory.sources);
    let ask = |db: rusqlite::Result<Connection>| ask(db?, inventory, &stamps, query);
    let folder = places.home.join("cache/recall");
    if places.caches
        && stamps.len() >= WORTH_A_FILE
        && files::create_private_dir(&folder).or_log("keep a recall cache").is_some()
    {
        let name = fingerprint(places.root.as_os_str().as_encoded_bytes());
        let path = folder.join(format!("{}-1.sqlite", head(&name, 16)));
        for _ in 0..2 {
            match ask(Connection::open(&path)) {
                Ok(ranking) => return Ok(ranking),
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => break,
                Err(error) => {
                    tracing::debug!("rebuilding the recall cache: {:?}", error.sqlite_error_code());
                    std::fs::remove_file(&path).or_log("remove the recall cache");
                }
            }
        }
    }
    ask(Connection::open_in_memory())
        .map_err(|cause| Error::new(ErrorKind::Storage, format!("memory cannot be searched: {cause}")).caused_by(cause))
}

/// Each source's index, by its stamp.
type Stamps = HashMap<i64, usize>;

/// Asking the file system is most of a recall's time, so two threads do it.
fn stamps(sources: &[Source]) -> Stamps {
    let of = |sources: &[Source]| sources.iter().map(Source::stamp).collect::<Vec<_>>();
    let (first, second) = sources.split_at(if sources.len() < 1_000 { 0 } else { sources.len() / 2 });
    std::thread::scope(|scope| {
        let helper = (!first.is_empty()).then(|| std::thread::Builder::new().spawn_scoped(scope, || of(first)));
        let second = of(second);
        let first = helper.and_then(|helper| helper.ok()?.join().ok()).unwrap_or_else(|| of(first));
        first.into_iter().chain(second).zip(0..).collect()
    })
}

fn ask(mut db: Connection, inventory: &Inventory, stamps: &Stamps, query: &[String]) -> rusqlite::Result<Ranking> {
    db.busy_timeout(Duration::from_secs(2))?;
    db.execute_batch(TABLES)?;
    let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    refresh(&db, inventory, stamps)?;
    let broken = "SELECT problem FROM source WHERE problem IS NOT NULL";
    let problems = db.prepare(broken)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut ranking = Ranking { matches: Vec::new(), problems };
    if !query.is_empty() {
        let any_term = query.iter().map(|term| format!("\"{term}\"")).collect::<Vec<_>>().join(" OR ");
        let mut best = db.prepare("SELECT rowid, -bm25(words) AS score FROM words(?) ORDER BY score DESC LIMIT ?")?;
        for row in best.query_map((any_term, MAX_HITS as i64), |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (stamp, score): (i64, f64) = row?;
            ranking.matches.extend(stamps.get(&stamp).map(|index| (*index, score)));
        }
    }
    db.commit().map(|()| ranking)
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
