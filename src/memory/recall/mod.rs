//! Finding the memories that a prompt is about.

#[cfg(not(feature = "recall"))]
mod counting;
#[cfg(feature = "recall")]
mod full_text;
mod inventory;
mod watch;

use std::sync::Mutex;

#[cfg(not(feature = "recall"))]
use counting as ranker;
#[cfg(feature = "recall")]
use full_text as ranker;

pub use self::inventory::Hit;
use self::inventory::{Inventory, MAX_HITS, query_terms};
pub(super) use self::inventory::{Ranking, Source};
use self::watch::Watch;
use super::Places;
use crate::Error;
use crate::base::lock;

/// A match that scores less than this share of the best one is taken for chance.
const LEAST_SHARE: f64 = 0.25;
/// Fewer memories are listed again faster than they are worth one of the user's few watches.
const WORTH_A_WATCH: usize = 500;

/// What there is to recall. A large one is kept from turn to turn, for as long as none of its files changes.
pub(super) struct Catalog {
    pub inventory: Inventory,
    ranker: ranker::Ranker,
    stamp: u64,
    watch: Option<Watch>,
}

#[derive(Default)]
pub(super) struct Recall(Mutex<Option<Catalog>>);

impl Recall {
    /// Gives `work` the catalog as the files now stand.
    pub(super) fn with<T>(&self, places: &Places, work: impl FnOnce(&Catalog) -> T) -> T {
        let rest = Inventory::of_the_rest(places);
        let (mut kept, stamp) = (lock(&self.0), rest.stamp());
        let is_current =
            |catalog: &Catalog| catalog.stamp == stamp && catalog.watch.as_ref().is_some_and(Watch::is_quiet);
        let catalog = match kept.take() {
            Some(catalog) if is_current(&catalog) => catalog,
            // Ending a watch takes milliseconds, so one starts only with a second use. It starts before the listing.
            outdated => {
                let watch = outdated.and_then(|_| Watch::start(rest.shelves()));
                Catalog { inventory: rest.with_shelves(places), ranker: Default::default(), stamp, watch }
            }
        };
        let result = work(&catalog);
        *kept = Some(catalog).filter(|catalog| catalog.inventory.sources.len() >= WORTH_A_WATCH);
        result
    }
}

impl Catalog {
    pub(super) fn rank(&self, places: &Places, prompt: &str) -> Result<Ranking, Error> {
        let mut ranking = self.ranker.rank(places, &self.inventory, &query_terms(prompt))?;
        ranking.matches.sort_by(|(a, a_score), (b, b_score)| b_score.total_cmp(a_score).then(a.cmp(b)));
        let least = ranking.matches.first().map_or(0.0, |(_, best)| best * LEAST_SHARE);
        ranking.matches.retain(|(_, score)| *score >= least);
        ranking.matches.truncate(MAX_HITS);
        ranking.problems.sort();
        Ok(ranking)
    }

    pub(super) fn search(&self, places: &Places, query: &str) -> Result<Vec<Hit>, Error> {
        let (matches, inventory) = (self.rank(places, query)?.matches, &self.inventory);
        Ok(matches.into_iter().filter_map(|(index, _)| inventory.read(&inventory.sources[index]).ok()).collect())
    }
}
