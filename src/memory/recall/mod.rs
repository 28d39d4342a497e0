//! Finding the memories that a prompt is about.

#[cfg(not(feature = "recall"))]
mod counting;
#[cfg(feature = "recall")]
mod full_text;
mod inventory;

#[cfg(not(feature = "recall"))]
use counting as ranker;
#[cfg(feature = "recall")]
use full_text as ranker;

pub use self::inventory::Hit;
pub(super) use self::inventory::{Inventory, Ranking, Source};
use self::inventory::{MAX_HITS, query_terms};
use super::Places;
use crate::Error;

/// A match that scores less than this share of the best one is taken for chance.
const LEAST_SHARE: f64 = 0.25;

pub(super) fn rank(places: &Places, inventory: &Inventory, prompt: &str) -> Result<Ranking, Error> {
    let mut ranking = ranker::rank(places, inventory, &query_terms(prompt))?;
    let label = |index: &usize| &inventory.sources[*index].label;
    ranking.matches.sort_by(|(a, a_score), (b, b_score)| b_score.total_cmp(a_score).then(label(a).cmp(label(b))));
    let least = ranking.matches.first().map_or(0.0, |(_, best)| best * LEAST_SHARE);
    ranking.matches.retain(|(_, score)| *score >= least);
    ranking.matches.truncate(MAX_HITS);
    ranking.problems.sort();
    Ok(ranking)
}

pub(super) fn search(places: &Places, query: &str) -> Result<Vec<Hit>, Error> {
    let inventory = Inventory::survey(places);
    let matches = rank(places, &inventory, query)?.matches;
    Ok(matches.into_iter().filter_map(|(index, _)| inventory.read(&inventory.sources[index]).ok()).collect())
}
