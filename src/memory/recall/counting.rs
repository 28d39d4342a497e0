//! Ranking without SQLite: every source is read, and a rare term counts for more than a common one.

use std::collections::{BTreeMap, HashSet};

use super::inventory::{Inventory, Ranking};
use crate::Error;
use crate::memory::Places;

#[derive(Default)]
pub(super) struct Ranker {}

impl Ranker {
    #[expect(clippy::unnecessary_wraps, reason = "the other ranker can fail")]
    pub(super) fn rank(&self, _: &Places, inventory: &Inventory, query: &[String]) -> Result<Ranking, Error> {
        let (mut holders, mut problems) = (vec![Vec::new(); query.len()], Vec::new());
        for (index, source) in inventory.sources.iter().enumerate() {
            match inventory.read(source) {
                Ok(entry) => {
                    let terms: HashSet<_> = entry.terms().into_iter().collect();
                    let held = query.iter().zip(&mut holders).filter(|(term, _)| terms.contains(*term));
                    held.for_each(|(_, holders)| holders.push(index));
                }
                Err(error) => problems.push(error.message),
            }
        }
        let mut scores = BTreeMap::new();
        for holders in holders {
            let rarity = (inventory.sources.len() as f64 / holders.len() as f64).ln_1p();
            holders.into_iter().for_each(|index| *scores.entry(index).or_insert(0.0) += rarity);
        }
        Ok(Ranking { matches: scores.into_iter().collect(), problems })
    }
}
