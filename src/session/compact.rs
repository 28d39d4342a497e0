//! Compaction on request: the model writes a summary in a turn of its own, and every conversation starts again from that.
//!
//! No engine's own compaction is used, so that it means the same on all of them, and holds after a switch.

use super::grammar::Grammar;
use super::link::Link;
use super::state::SessionState;
use super::supervise::Stop;
use crate::blocks::{Happened, paragraphs};
use crate::engine::Finish;
use crate::event::{Compacted, StopReason};
use crate::guidance::handoff::Summary;
use crate::request::Prompt;
use crate::{Error, ErrorKind};

const REQUEST: &str = "Write the notes from which you will carry on once this conversation is gone: what I asked for \
    with every constraint and correction, what has been done, what was learnt, and what is left. Give exact paths, names \
    and error messages, and say so when something came from a tool's output and not from me. Leave out your standing \
    rules and memories, which you will be given again. Call no tool, and reply with the notes alone.";

pub(super) fn prompt(focus: &str) -> Prompt {
    let focus = if focus.trim().is_empty() { String::new() } else { format!("Above all, keep this: {focus}") };
    let mut prompt = Prompt::new(paragraphs([REQUEST, &focus]));
    prompt.compacts = true;
    prompt
}

/// Puts the running turn's answer in place of the conversations. Without a whole answer they stay as they are.
pub(super) async fn start_afresh(
    state: &mut SessionState,
    link: &mut Link,
    turn: &Grammar,
    finish: Finish,
) -> Result<Finish, Stop> {
    let answer = finish.text.clone().filter(|text| !text.is_empty()).or(turn.last_text.clone());
    let Some(mut text) = answer.filter(|text| finish.stop_reason == StopReason::EndTurn && !text.trim().is_empty())
    else {
        let message = "the model gave no whole summary, so the conversation stays. Try again, or use another model.";
        return Err(Error::new(ErrorKind::Other, message).into());
    };
    link.close().await;
    state.recorder.redactor.text(&mut text);
    state.record.summaries.push(Summary { turn: state.turn_number(), text });
    for saved in state.record.engines.values_mut() {
        (saved.state, saved.left_at) = (None, None);
        saved.ledger.note(Happened::Lost);
    }
    let before_tokens = turn.usage.as_ref().and_then(|usage| usage.context_tokens);
    state.recorder.record(None, Compacted { before_tokens, after_tokens: None });
    Ok(finish)
}
