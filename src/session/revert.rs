//! Undo, redo and apply. Each works out its whole result first, and changes nothing if an edit would be lost.

use std::path::PathBuf;

use super::keeping::for_event;
use super::state::SessionState;
use crate::Error;
use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::event::{Notice, Restored, Reverted};
use crate::request::{Redo, Undo};
use crate::store::{Undone, Unfinished};
use crate::workspace::{Checkpoint, Shift};

const TAKE_BACK_EDITS: &str = "Take those edits back or move the files away, and try again.";

pub(super) async fn undo(state: &mut SessionState, Undo { turn, dry_run }: Undo) -> Result<Reverted, Error> {
    // If the session can have no checkpoints at all, the reason for that is the better error.
    state.services.keeping.with(|_| Ok(())).await?;
    let last_turn = state.recorder.last_turn;
    let mut turns: Vec<_> =
        (turn.unwrap_or(1)..=last_turn).filter(|it| !state.record.timeline.is_undone(*it)).collect();
    match turn {
        None if turns.is_empty() => return Err(Error::invalid("the session has no turn to undo")),
        None => turns = turns.split_off(turns.len() - 1),
        Some(turn) if turn == 0 || turns.is_empty() => {
            return Err(Error::invalid(format!(
                "no turn from {turn} on is left to undo. The turns are 1 to {last_turn}."
            )));
        }
        Some(_) => {}
    }
    let marks = state.files.marks();
    let mut marks = off_runtime(move || marks.read()).await?;
    let (mut shifts, mut earlier) = (Vec::new(), None);
    for turn in turns.iter().rev() {
        let mark = marks.remove(turn).unwrap_or_default();
        let lacking = || Error::invalid(format!("turn {turn} has no checkpoint, so it cannot be undone"));
        shifts.push(mark.shift().ok_or_else(lacking)?.reversed());
        earlier = mark.engines;
    }
    let (shift, files) = plan(state, shifts, TAKE_BACK_EDITS).await?;
    let reverted = Reverted { turns: turns.clone(), redo: false, files };
    if dry_run {
        return Ok(reverted);
    }
    let (record, mut earlier) = (&mut state.record, earlier.unwrap_or_default());
    record.timeline.undone.push(Undone { turns, shift: shift.clone(), engines: record.engines.clone(), last_turn });
    record.engines.iter_mut().for_each(|(name, saved)| saved.go_back_to(earlier.remove(name).unwrap_or_default()));
    carry_out(state, shift, reverted).await
}

pub(super) async fn redo(state: &mut SessionState, Redo { dry_run }: Redo) -> Result<Reverted, Error> {
    let undone = state.record.timeline.undone.last().cloned();
    let Undone { turns, shift, mut engines, last_turn } =
        undone.ok_or_else(|| Error::invalid("the session has no undo to take back"))?;
    let (shift, files) = plan(state, vec![shift.reversed()], TAKE_BACK_EDITS).await?;
    let reverted = Reverted { turns, redo: true, files };
    if dry_run {
        return Ok(reverted);
    }
    state.record.timeline.undone.pop();
    // A summary that was written since the undo lacks the turns that now count again.
    let undone_after = state.record.inherited_turns() + last_turn;
    state.record.summaries.retain(|summary| summary.turn <= undone_after);
    for (name, saved) in &mut state.record.engines {
        // After another turn no conversation holds all that now counts, so each is told anew.
        let set_aside = engines.remove(name).filter(|_| last_turn == state.recorder.last_turn).unwrap_or_default();
        let model = saved.model.take();
        *saved = set_aside;
        saved.model = model;
    }
    carry_out(state, shift, reverted).await
}

pub(super) async fn apply(state: &mut SessionState) -> Result<Restored, Error> {
    let lacking = || Error::invalid("the session has no worktree, so its changes are in the checkout already");
    let (applied, checkout) =
        (state.record.worktree.as_ref().ok_or_else(lacking)?.applied.clone(), state.record.root.clone());
    let now = state.services.keeping.with(|checkpoints| checkpoints.take("".as_ref())).await?;
    let [from, to] = [applied, now.clone()].map(|tree| Checkpoint::from([(checkout.clone(), tree)]));
    let fix = "Make those files agree in the checkout or in the worktree, and try again.";
    let (shift, mut files) = plan(state, vec![Shift { from, to }], fix).await?;
    state.record.timeline.unfinished = Some(Unfinished { shift: shift.clone(), event: None });
    state.save().await?;
    let unwritten = restore(state, shift, None).await?;
    state.record.worktree.iter_mut().filter(|_| unwritten.is_empty()).for_each(|own| own.applied = now.clone());
    files.left.extend(unwritten);
    state.recorder.record(
        None,
        Notice::info("applied", format!("The worktree's changes were applied to {}.", checkout.display())),
    );
    state.save().await.map(|()| files)
}

async fn plan(state: &SessionState, shifts: Vec<Shift>, fix: &'static str) -> Result<(Shift, Restored), Error> {
    let redactor = state.recorder.redactor.clone();
    let planned = state.services.keeping.with(move |checkpoints| {
        let (shift, left) = checkpoints.plan(&shifts, fix)?;
        let mut changes = for_event(checkpoints.changes(&shift)?, &redactor);
        changes.iter_mut().filter_map(|change| change.diff.as_mut()).for_each(|diff| redactor.text(diff));
        Ok((shift, Restored { changes, left }))
    });
    planned.await
}

/// The record, which has been changed already, is saved first. From then on the rest is sure to follow.
async fn carry_out(state: &mut SessionState, shift: Shift, mut reverted: Reverted) -> Result<Reverted, Error> {
    let mut event = reverted.clone();
    event.files.changes.clear();
    let event = Some((event, state.recorder.last_seq + 1));
    state.record.timeline.unfinished = Some(Unfinished { shift: shift.clone(), event });
    state.save().await?;
    reverted.files.left.extend(restore(state, shift, Some(reverted.clone())).await?);
    Ok(reverted)
}

/// Completes a change that a kill or a full disk broke off. Its event goes to the log alone.
pub(super) async fn catch_up(state: &mut SessionState) {
    finish(state).await.or_log("complete an undo");
    state.recorder.take_undelivered();
}

/// Completes the change that the record says is under way, if any is.
pub(super) async fn finish(state: &mut SessionState) -> Result<(), Error> {
    let Some(Unfinished { shift, event }) = state.record.timeline.unfinished.clone() else { return Ok(()) };
    let mut event = event.filter(|(_, seq)| *seq > state.recorder.last_seq).map(|(event, _)| event);
    if let Some(event) = &mut event {
        let shift = shift.clone();
        let changes = state.services.keeping.with(move |checkpoints| checkpoints.changes(&shift)).await?;
        event.files.changes = for_event(changes, &state.recorder.redactor);
    }
    restore(state, shift, event).await.map(drop)
}

/// Writes the files, logs the event and marks the change as finished. Gives the files that could not be written.
async fn restore(state: &mut SessionState, shift: Shift, event: Option<Reverted>) -> Result<Vec<PathBuf>, Error> {
    let unwritten = state.services.keeping.with(move |checkpoints| checkpoints.restore(&shift)).await?;
    if let Some(mut event) = event {
        event.files.left.extend(unwritten.iter().cloned());
        state.recorder.record(None, event);
    }
    state.recorder.flush()?;
    state.record.timeline.unfinished = None;
    state.save().await.map(|()| unwritten)
}
