//! Finding the memories that a prompt is about.

mod catalog;
#[cfg(not(feature = "recall"))]
mod counting;
#[cfg(feature = "recall")]
mod full_text;
mod terms;

#[cfg(not(feature = "recall"))]
use counting as ranker;
#[cfg(feature = "recall")]
use full_text as ranker;

use std::path::PathBuf;

use serde::Serialize;

pub(super) use self::catalog::{Catalog, Entry, Source};
use super::Places;
use crate::Error;

const MAX_HITS: usize = 20;
/// A match that scores less than this share of the best one is taken for chance.
const LEAST_SHARE: f64 = 0.25;

/// A memory or an item that fits a search.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "serve", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Hit {
    /// The memory's name, or the item's slug.
    pub name: String,
    /// What it is, in words, such as `project command` or `knowledge item`.
    pub sort: String,
    /// The memory's text, or the item's title and summary.
    pub text: String,
    /// Its file or folder.
    pub path: PathBuf,
}

#[derive(Default)]
pub(super) struct Ranking {
    /// The index in the catalog, and the score, of each match. The best is first.
    pub matches: Vec<(usize, f64)>,
    /// Why some sources could not be read.
    pub problems: Vec<String>,
}

pub(super) fn rank(places: &Places, catalog: &Catalog, prompt: &str) -> Result<Ranking, Error> {
    let mut ranking = ranker::rank(places, catalog, &terms::query_terms(prompt))?;
    let label = |index: &usize| &catalog.sources[*index].label;
    ranking.matches.sort_by(|(a, a_score), (b, b_score)| b_score.total_cmp(a_score).then(label(a).cmp(label(b))));
    let least = ranking.matches.first().map_or(0.0, |(_, best)| best * LEAST_SHARE);
    ranking.matches.retain(|(_, score)| *score >= least);
    ranking.matches.truncate(MAX_HITS);
    ranking.problems.sort();
    Ok(ranking)
}

pub(super) fn search(places: &Places, query: &str) -> Result<Vec<Hit>, Error> {
    let catalog = Catalog::survey(places);
    let matches = rank(places, &catalog, query)?.matches;
    let entries = matches.into_iter().filter_map(|(index, _)| catalog.read(&catalog.sources[index]).ok());
    Ok(entries.map(|Entry { name, sort, text, path, .. }| Hit { name, sort, text, path }).collect())
}
