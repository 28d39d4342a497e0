//! Fitting memories into a turn.

use std::collections::BTreeSet;

use crate::base::text::head;
use crate::blocks::{Blocks, Piece, When};

const CUT_MARK: &str = "\n[… cut by kinet to fit the memory budget]";

/// Standing memory may take the whole budget, and what one turn recalls as much again.
pub(super) struct MemoryBudget {
    chars: usize,
    left_for_turn: usize,
}

impl MemoryBudget {
    pub(super) fn new(chars: usize) -> Self {
        Self { chars, left_for_turn: chars }
    }

    /// The pieces in order, with the memories that `stood` before applying always, for as long as they fit.
    pub(super) fn keep_standing<'a>(
        &self,
        pieces: impl IntoIterator<Item = &'a Piece>,
        stood: &BTreeSet<String>,
    ) -> Blocks {
        let (mut recalled, others): (Vec<_>, Vec<_>) = pieces.into_iter().cloned().partition(is_recalled);
        let mut left = self.chars;
        let stays = |piece: &mut Piece| {
            stood.contains(&piece.report.source) && left.checked_sub(size(piece)).map(|rest| left = rest).is_some()
        };
        let mut standing: Vec<_> = recalled.extract_if(.., stays).map(|piece| piece.when(When::Always)).collect();
        // Their order must not depend on the prompt, or the provider's cache would not hold.
        standing.sort_by(|one, other| one.report.source.cmp(&other.report.source));
        others.into_iter().chain(standing).chain(recalled).collect()
    }

    /// Takes room for a piece that is to head a message, or else withholds it. A memory that could never fit is cut to
    /// half of the budget.
    pub(super) fn admits(&mut self, piece: &mut Piece) -> bool {
        if !is_recalled(piece) {
            return true;
        }
        if size(piece) > self.chars && self.left_for_turn >= self.chars / 2 {
            let kept = (self.chars / 2).saturating_sub(CUT_MARK.len());
            let sent_chars = piece.report.chars.saturating_sub(size(piece) - kept);
            piece.report.mark_cut(sent_chars, format!("cut to fit the memory budget of {} characters", self.chars));
            piece.text = format!("{}{CUT_MARK}", head(&piece.text, kept));
        }
        match self.left_for_turn.checked_sub(size(piece)) {
            Some(left) => self.left_for_turn = left,
            None => self.pass_over(piece),
        }
        piece.is_sent()
    }

    /// Withholds a piece if it is a memory, and says why.
    pub(super) fn pass_over(&self, piece: &mut Piece) {
        let When::Recalled { is_relevant } = piece.when else { return };
        let why = if is_relevant { "closer matches fill it" } else { "this is not about the prompt" };
        piece.defer(piece.when.clone(), format!("memory is past its budget of {} characters, and {why}", self.chars));
    }
}

fn is_recalled(piece: &Piece) -> bool {
    matches!(piece.when, When::Recalled { .. })
}

fn size(piece: &Piece) -> usize {
    piece.text.chars().count()
}
