//! A turn's guidance while it runs: the rules that come up, and who has them.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;
use std::path::PathBuf;

use super::state::SessionState;
use crate::base::off_runtime;
use crate::blocks::{Blocks, Happened, Receipt};
use crate::guidance::{Briefing, Ledger, Recipient, Terms};

/// Each `agent` is the engine's id of the call that started a sub-agent, or `None` for the main one.
pub(super) struct Plan {
    /// That of the guidance which comes with the prompt.
    pub receipt: Receipt,
    /// What the main agent has touched, whose rules a fallback needs too.
    pub touched: BTreeSet<PathBuf>,
    briefing: Briefing,
    to: Recipient,
    terms: Terms,
    /// A sub-agent's history is its own, and is not stored.
    sub_agents: HashMap<String, Ledger>,
}

impl Plan {
    pub(super) fn new(receipt: Receipt, briefing: Briefing, to: Recipient, terms: Terms) -> Self {
        Self { receipt, touched: BTreeSet::new(), briefing, to, terms, sub_agents: HashMap::new() }
    }

    /// Notes that an agent has touched these files, and says whether it has yet to read a rule for them.
    pub(super) async fn touch(&mut self, state: &mut SessionState, agent: Option<&str>, paths: Vec<PathBuf>) -> bool {
        if paths.is_empty() {
            return false;
        }
        let (guide, loads, mut briefing) =
            (state.services.guide.clone(), self.to.loads.clone(), take(&mut self.briefing));
        let (paths, mut briefing) = off_runtime(move || (guide.touch(&mut briefing, &loads, paths), briefing)).await;
        state.notices.append(&mut briefing.notices);
        state.record_notices();
        self.ledger(state, None).folders.clone_from(&briefing.folders);
        let ledger = self.ledger(state, agent);
        ledger.touch(&briefing.pieces, &paths);
        let lacks_rules = ledger.lacks_rules_for(&briefing.pieces, &paths);
        self.briefing = briefing;
        self.touched.extend(paths.into_iter().filter(|_| agent.is_none()));
        lacks_rules
    }

    /// What an agent lacks by now.
    pub(super) fn more(&mut self, state: &mut SessionState, agent: Option<&str>) -> Blocks {
        let (pieces, terms) = (take(&mut self.briefing.pieces), self.terms);
        let late = self.ledger(state, agent).plan_more(&pieces, terms);
        self.briefing.pieces = pieces;
        late
    }

    pub(super) fn note(&mut self, state: &mut SessionState, agent: Option<&str>, what: Happened) {
        if what == Happened::Inherited {
            *self.ledger(state, agent) = self.ledger(state, None).clone();
        }
        self.ledger(state, agent).note(what);
    }

    fn ledger<'a>(&'a mut self, state: &'a mut SessionState, agent: Option<&str>) -> &'a mut Ledger {
        let main = &mut state.record.engine_mut(&self.to.engine).ledger;
        match agent {
            Some(agent) => self.sub_agents.entry(agent.to_owned()).or_insert_with(|| main.for_sub_agent()),
            None => main,
        }
    }
}
