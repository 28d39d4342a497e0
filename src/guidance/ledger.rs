//! What one conversation holds, and so what its next turn has to send.
//!
//! This is the only record of that. It does no I/O, reads no clock and knows no engine.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{swap, take};
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::memory_budget::MemoryBudget;
use crate::base::text::fingerprint;
use crate::blocks::{Block, Blocks, Channel, Happened, Piece, Place, Receipt, Survivors, When};

/// The fingerprint of each source's text.
pub(crate) type Wordings = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ledger {
    pub last_turn: LastTurn,
    pub opening: Option<Opening>,
    /// The latest that any message said of each source.
    pub history: BTreeMap<String, Said>,
    /// The rules whose files have come up.
    pub due: BTreeSet<String>,
    /// The folders off the way to the working directory whose rules have come up, from the root.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub folders: BTreeSet<PathBuf>,
    pub survivors: Survivors,
    /// The greatest receipt that was accepted.
    pub newest: Receipt,
    /// The running turn's plans.
    #[serde(skip)]
    pub offers: BTreeMap<Receipt, Offer>,
}

/// How things stood in the last turn that the conversation took.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastTurn {
    /// The conversation knows of this turn and of all before it.
    pub number: u32,
    pub standing: Wordings,
    /// The memories that applied always. They stay so when memory outgrows its budget.
    pub memories: BTreeSet<String>,
}

/// Memory as it stood when the conversation began. It stays in the standing text, so that a cache of that text holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Opening {
    pub text: String,
    pub wordings: Wordings,
}

/// A piece's text in a message, or its withdrawal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Said {
    pub wording: Option<String>,
    pub message: Receipt,
    pub bytes: Range<usize>,
}

/// What a plan changes once it is accepted. From then on it holds what it replaced, so that it can be taken back.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Offer {
    last_turn: Option<LastTurn>,
    history: BTreeMap<String, Option<Said>>,
    is_accepted: bool,
    is_unread: bool,
}

/// What a plan depends on, besides the pieces.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Terms {
    pub channel: Channel,
    pub turn: u32,
    /// The characters of memory that may stand, and as many that may head one message.
    pub memory_chars: usize,
}

/// The wordings of one source that the model may take to be in force, apart from those that can be replaced unseen.
#[derive(Default)]
struct Copies<'a> {
    certain: Option<&'a str>,
    /// One that a compaction took, and that may live on in its summary.
    summarised: Option<&'a str>,
}

impl Copies<'_> {
    fn all(&self) -> impl Iterator<Item = &str> {
        self.certain.into_iter().chain(self.summarised)
    }
}

impl Ledger {
    /// Drops what only the last turn needed.
    pub(crate) fn begin_turn(&mut self, pieces: &[Piece]) {
        self.offers.clear();
        let due = take(&mut self.due);
        let rules = pieces.iter().filter(|piece| matches!(piece.when, When::OnMatch(_)));
        let sources = rules.map(|piece| &piece.report.source);
        self.due = sources.filter(|rule| due.contains(*rule) && self.copies(rule).certain.is_none()).cloned().collect();
    }

    /// Notes that a prompt has named these files, or that a tool has touched them.
    pub(crate) fn touch(&mut self, pieces: &[Piece], paths: &[PathBuf]) {
        self.due.extend(rules_for(pieces, paths).map(|piece| piece.report.source.clone()));
    }

    /// Whether a rule for these files is one that the model has yet to read.
    pub(crate) fn lacks_rules_for(&self, pieces: &[Piece], paths: &[PathBuf]) -> bool {
        rules_for(pieces, paths).any(|Piece { report, .. }| {
            let offer = self.history.get(&report.source).and_then(|said| self.offers.get(&said.message));
            self.copies(&report.source).certain.is_none() || offer.is_some_and(|offer| offer.is_unread)
        })
    }

    /// That of a sub-agent which has the standing text and no history.
    pub(crate) fn for_sub_agent(&self) -> Self {
        Self { last_turn: self.last_turn.clone(), opening: self.opening.clone(), ..Self::default() }
    }

    /// Every source whose change or loss the conversation would have to hear of.
    pub(crate) fn sources(&self) -> BTreeSet<String> {
        let opening = self.opening.iter().flat_map(|opening| opening.wordings.keys());
        self.history.keys().chain(opening).chain(&self.last_turn.memories).cloned().collect()
    }

    /// Places each piece for a turn. Nothing counts as delivered until the plan is accepted.
    pub(crate) fn plan(&mut self, pieces: &[Piece], terms: Terms) -> Blocks {
        let mut budget = MemoryBudget::new(terms.memory_chars);
        let mut blocks = budget.keep_standing(pieces, &self.last_turn.memories);
        let is_memory = |piece: &Piece| piece.when == When::Always && piece.report.block == Block::Memory;
        let memories = blocks.pieces.iter().filter(|piece| is_memory(piece));
        let mut turn = LastTurn { number: terms.turn, ..LastTurn::default() };
        turn.memories.extend(memories.clone().map(|piece| piece.report.source.clone()));
        if terms.channel == Channel::FixedAtLaunch {
            let opening = self.opening.get_or_insert_with(|| Opening {
                wordings: memories.map(|piece| (piece.report.source.clone(), fingerprint(&piece.text))).collect(),
                text: blocks.text_of(is_memory),
            });
            blocks.opening_memory.clone_from(&opening.text);
        }
        let can_stand = |piece: &Piece| match terms.channel {
            Channel::RebuiltEachRequest => matches!(piece.when, When::Always | When::Invoked),
            Channel::FixedAtLaunch => piece.when == When::Always && !is_memory(piece),
            Channel::AppendOnly => false,
        };
        let mut planned = Planned::default();
        for piece in &mut blocks.pieces {
            self.place(piece, can_stand(piece), &mut budget, &mut planned);
        }
        turn.standing = take(&mut planned.standing);
        self.offer(blocks, planned, Some(turn))
    }

    /// What has come up, or was compacted away, since the turn's plan was accepted. It all heads one message.
    pub(crate) fn plan_more(&mut self, pieces: &[Piece], terms: Terms) -> Blocks {
        let mut budget = MemoryBudget::new(terms.memory_chars);
        let may_be_missing = |piece: &&Piece| match piece.when {
            When::Always | When::OnMatch(_) => true,
            When::Recalled { .. } => self.copies(&piece.report.source).all().next().is_some(),
            _ => false,
        };
        let mut blocks = budget.keep_standing(pieces.iter().filter(may_be_missing), &self.last_turn.memories);
        let mut planned = Planned::default();
        planned.kept.extend(self.last_turn.standing.keys().cloned());
        blocks.pieces.retain_mut(|piece| {
            let stands = self.last_turn.standing.contains_key(&piece.report.source);
            if !stands {
                self.place(piece, false, &mut budget, &mut planned);
            }
            !stands && piece.is_sent()
        });
        self.offer(blocks, planned, None)
    }

    pub(crate) fn note(&mut self, what: Happened) {
        match what {
            Happened::Accepted(receipt) | Happened::Queued(receipt) => {
                self.settle(receipt, true);
                self.offers.entry(receipt).and_modify(|offer| offer.is_unread = what == Happened::Queued(receipt));
            }
            Happened::Inherited => {}
            Happened::Rejected(receipt) => self.settle(receipt, false),
            Happened::Compacted(mut survivors) => {
                // What is still on its way comes after the compaction.
                survivors.oldest = survivors.oldest.min(Receipt(self.newest.0.saturating_add(1)));
                let reach = |survivors: &Survivors| (survivors.oldest, survivors.cut.len());
                if reach(&survivors) > reach(&self.survivors) {
                    self.survivors = survivors;
                }
            }
            Happened::Lost => {
                let lost = take(self);
                let held = lost.history.into_iter().filter(|(_, said)| said.wording.is_some());
                self.due = lost.due.into_iter().chain(held.map(|(source, _)| source)).collect();
                (self.last_turn.memories, self.folders) = (lost.last_turn.memories, lost.folders);
            }
        }
    }

    fn copies(&self, source: &str) -> Copies<'_> {
        let opening = self.opening.as_ref().and_then(|opening| opening.wordings.get(source)).map(String::as_str);
        match self.history.get(source) {
            Some(said) if self.survivors.include(said.message, &said.bytes) => {
                Copies { certain: said.wording.as_deref(), summarised: None }
            }
            said => Copies { certain: opening, summarised: said.and_then(|said| said.wording.as_deref()) },
        }
    }

    /// Decides where one piece goes, and makes its report say so.
    fn place(&self, piece: &mut Piece, can_stand: bool, budget: &mut MemoryBudget, planned: &mut Planned) {
        let source = piece.report.source.clone();
        let is_wanted = match piece.when {
            When::Always => true,
            When::OnMatch(_) => self.due.contains(&source),
            When::Recalled { is_relevant } => is_relevant,
            When::ThisTurn | When::Invoked => {
                piece.place = Some(if can_stand { Place::Standing } else { Place::Head });
                return;
            }
            When::Native => return planned.held_elsewhere.extend([source]),
            When::Described | When::Never => return,
        };
        let (copies, wording) = (self.copies(&source), fingerprint(&piece.text));
        let is_outdated = copies.all().any(|copy| copy != wording);
        if copies.certain.is_some() && !is_outdated {
            // Opening memory is new to the model in its first turn.
            if self.last_turn.number > 0 {
                piece.report.mark_unchanged();
            }
            piece.place = None;
        } else if can_stand {
            if self.last_turn.standing.get(&source) == Some(&wording) {
                piece.report.mark_unchanged();
            }
            piece.place = Some(Place::Standing);
            planned.standing.insert(source.clone(), wording);
            // The model believes the later word, so an earlier withdrawal has to be answered too.
            if is_outdated || self.history.get(&source).is_some_and(|said| said.wording.is_none()) {
                return planned.held_elsewhere.extend([source]);
            }
        } else if is_wanted || is_outdated {
            // A withdrawal of the opening copy may not outlive a compaction that this text does.
            if is_outdated || self.opening.as_ref().is_some_and(|opening| opening.wordings.contains_key(&source)) {
                piece.text.insert_str(0, &format!("[This replaces the earlier text of {source}.]\n"));
            }
            if matches!(piece.when, When::OnMatch(_)) {
                piece.report.inject();
            }
            piece.place = Some(Place::Head);
            if budget.admits(piece) {
                planned.headed.insert(source.clone(), wording);
            } else if is_outdated {
                return;
            }
        } else {
            budget.pass_over(piece);
        }
        planned.kept.insert(source);
    }

    /// Withdraws what the plan does not keep, and remembers what accepting it would change.
    fn offer(&mut self, mut blocks: Blocks, planned: Planned, last_turn: Option<LastTurn>) -> Blocks {
        let mut gone = self.sources();
        gone.retain(|source| match planned.held_elsewhere.contains(source) {
            true => self.history.contains_key(source),
            false => !planned.kept.contains(source) && self.copies(source).all().next().is_some(),
        });
        let withdrawal = |source: &String| match planned.held_elsewhere.contains(source) {
            true => format!("[The earlier copy of {source} is withdrawn. The one in your instructions holds.]"),
            false => format!("[The earlier text of {source} is withdrawn and no longer applies.]"),
        };
        if !gone.is_empty() {
            let body = gone.iter().map(withdrawal).collect::<Vec<_>>().join("\n");
            let piece = Piece::new(Block::Rules, WITHDRAWALS, "Withdrawn", &body).when(When::ThisTurn);
            blocks.push(Piece { place: Some(Place::Head), ..piece });
        }

        let latest = self.offers.last_key_value().map_or(self.newest, |(latest, _)| self.newest.max(*latest));
        blocks.receipt = Receipt(latest.0.saturating_add(1));
        let (mut history, mut start) = (BTreeMap::new(), 0);
        for piece in blocks.pieces.iter().filter(|piece| piece.place == Some(Place::Head)) {
            let said = |wording| Said { wording, message: blocks.receipt, bytes: start..start + piece.text.len() };
            if let Some((source, wording)) = planned.headed.get_key_value(&piece.report.source) {
                history.insert(source.clone(), Some(said(Some(wording.clone()))));
            } else if piece.report.source == WITHDRAWALS {
                let withdrawn = |source| (!planned.held_elsewhere.contains(source)).then(|| said(None));
                history.extend(gone.iter().map(|source| (source.clone(), withdrawn(source))));
            }
            start += piece.text.len() + "\n\n".len();
        }
        self.offers.insert(blocks.receipt, Offer { last_turn, history, ..Offer::default() });
        blocks
    }

    /// Exchanges what an offer holds with what the ledger does, which either applies it or takes it back.
    fn settle(&mut self, receipt: Receipt, accepts: bool) {
        let Some(offer) = self.offers.get_mut(&receipt).filter(|offer| offer.is_accepted != accepts) else { return };
        offer.is_accepted = accepts;
        self.newest = self.newest.max(receipt);
        offer.last_turn.iter_mut().for_each(|turn| swap(turn, &mut self.last_turn));
        for (source, said) in &mut offer.history {
            *said = match said.take() {
                Some(said) => self.history.insert(source.clone(), said),
                None => self.history.remove(source),
            };
        }
    }
}

fn rules_for<'a>(pieces: &'a [Piece], paths: &'a [PathBuf]) -> impl Iterator<Item = &'a Piece> {
    pieces.iter().filter(|piece| matches!(&piece.when, When::OnMatch(globs) if paths.iter().any(|it| globs.cover(it))))
}

/// The source of the piece that withdraws others.
const WITHDRAWALS: &str = "withdrawn-pieces";

/// What a plan does with each source.
#[derive(Default)]
struct Planned {
    standing: Wordings,
    headed: Wordings,
    /// Those whose earlier copies need no withdrawal.
    kept: BTreeSet<String>,
    /// Those whose text the model has outside its history.
    held_elsewhere: BTreeSet<String>,
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    use super::*;
    use crate::blocks::PieceStatus;

    fn turn(ledger: &mut Ledger, pieces: &[Piece], terms: Terms) -> Blocks {
        ledger.begin_turn(pieces);
        let blocks = ledger.plan(pieces, terms);
        ledger.note(Happened::Accepted(blocks.receipt()));
        blocks
    }

    #[test]
    fn only_changes_are_sent() {
        let (mut ledger, terms) = (Ledger::default(), Terms { channel: Channel::AppendOnly, turn: 1, memory_chars: 0 });
        let mut send = |rules: &[(&str, &str)]| {
            let pieces: Vec<_> = rules.iter().map(|(name, body)| Piece::new(Block::Rules, *name, name, body)).collect();
            turn(&mut ledger, &pieces, terms)
        };
        assert_eq!(
            send(&[("a", "one"), ("b", "two"), ("c", "three")]).head(),
            "# a\n\none\n\n# b\n\ntwo\n\n# c\n\nthree"
        );
        let second = send(&[("a", "one"), ("b", "TWO")]);
        assert_eq!(
            second.head(),
            "[This replaces the earlier text of b.]\n# b\n\nTWO\n\n\
             # Withdrawn\n\n[The earlier text of c is withdrawn and no longer applies.]"
        );
        let statuses: Vec<_> = second.report().iter().map(|row| row.status).collect();
        assert_eq!(statuses[..2], [PieceStatus::Unchanged, PieceStatus::Injected]);
        assert_eq!(send(&[("a", "one"), ("b", "TWO")]).text(), "");
    }

    proptest! {
        #![proptest_config(crate::properties::tests::seeded())]

        /// Over several turns, memories come, change and go.
        #[test]
        fn no_turn_exceeds_the_memory_budget_or_repeats_a_memory(
            memory_chars in 1..900usize,
            turns in vec((btree_map(0..6, 1..9usize, 0..6), 0..7usize), 1..6),
        ) {
            let (mut ledger, mut history) = (Ledger::default(), BTreeMap::new());
            let size = |piece: &Piece| piece.text.chars().count();
            for (sizes, relevant) in turns {
                let piece = |(name, size): (&i32, &usize)| Piece::new(Block::Memory, format!("{name}.md"), "Memory", &"记".repeat(size * 50));
                let mut pieces: Vec<_> = sizes.iter().map(piece).collect();
                if pieces.iter().map(size).sum::<usize>() > memory_chars {
                    (0..).zip(&mut pieces).for_each(|(rank, piece)| piece.when = When::Recalled { is_relevant: rank < relevant });
                }
                let blocks = turn(&mut ledger, &pieces, Terms { memory_chars, ..Terms::default() });
                let sent = |place| blocks.pieces.iter().filter(move |piece| piece.place == Some(place) && piece.report.block == Block::Memory);
                for place in [Place::Standing, Place::Head] {
                    prop_assert!(sent(place).map(size).sum::<usize>() <= memory_chars, "{place:?}");
                }
                for piece in sent(Place::Head) {
                    prop_assert_ne!(history.insert(piece.report.source.clone(), piece.report.chars), Some(piece.report.chars));
                }
                history.retain(|source, _| ledger.copies(source).certain.is_some());
            }
        }
    }
}
