//! What has happened in a session that an engine has not seen.

use super::state::SessionState;
use crate::Error;
use crate::base::off_runtime;
use crate::blocks::Piece;
use crate::guidance::handoff::{self, Summary};
use crate::guidance::progress::{self, Part};

pub(super) fn holds_running_turn(state: &SessionState, engine: &str) -> bool {
    state.record.engines.get(engine).is_some_and(|saved| saved.ledger.last_turn.number == state.turn_number())
}

/// The rest of a turn that it had to leave, the turns since, and what others did in the running one from this `seq` on.
pub(super) async fn missed(
    state: &mut SessionState,
    engine: &str,
    takes_over_from: Option<u64>,
) -> Result<Vec<Piece>, Error> {
    let (last, has_begun) = (state.turn_number().saturating_sub(1), holds_running_turn(state, engine));
    let saved = state.record.engine_mut(engine);
    let (seen, left_at) = (saved.ledger.last_turn.number, saved.left_at);
    let (rest, so_far) = if has_begun { (None, left_at) } else { (left_at, takes_over_from) };
    if seen >= last && rest.or(so_far).is_none() {
        return Ok(Vec::new());
    }
    let (record, log, engine) = (state.record.clone(), state.recorder.log.reader(), engine.to_owned());
    off_runtime(move || {
        let retell = |after: Option<u64>, part| {
            let events = after.map(|seq| log.clone().forwards(seq + 1)).transpose()?;
            Ok::<_, Error>(events.and_then(|events| progress::piece(events.map_while(Result::ok), part)))
        };
        let summary = record.summary().filter(|summary| summary.turn > seen);
        let seen = summary.map_or(seen, |summary| summary.turn);
        let turns = handoff::piece(&record.digests(&log, seen + 1..=last)?, seen, &engine);
        let summary = summary.map(Summary::piece);
        Ok([retell(rest, Part::Rest)?, summary, turns, retell(so_far, Part::SoFar)?].into_iter().flatten().collect())
    })
    .await
}
