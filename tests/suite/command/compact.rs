//! What `/compact` leaves the model with, on every engine.

use anyhow::Result;
use futures::StreamExt;
use kinet::blocks::PieceStatus;
use kinet::event::{Outcome, check_grammar};
use kinet::testing::{Rig, Scenario, Step, Target};
use kinet::{Event, Prompt, Session};

use crate::support::observe::{copies, pick};
use crate::support::{claude_fixture, direct_anthropic, ending, on_targets, run_turn};

const WORDS: [&str; 4] = ["OLD-PROMPT", "THE-NOTES", "THE-RULE", "SQL-RULE"];

async fn rig(target: Target, summary: impl FnOnce(Scenario) -> Scenario) -> Result<Rig> {
    let rig = Rig::new(target, summary(Scenario::new().text("Ok.").end_turn())).await?;
    rig.write("KINET.md", "THE-RULE")?;
    rig.write(".cursor/rules/sql.mdc", "---\nglobs: *.sql\n---\nSQL-RULE")?;
    Ok(rig)
}

/// Takes a turn, and then compacts.
async fn compact(session: &Session) -> Vec<Event> {
    run_turn(session, "OLD-PROMPT about a.sql").await;
    let events: Vec<_> = session.compact("").collect().await;
    assert_eq!(check_grammar(&events), Ok(()));
    events
}

async fn seen(rig: &Rig, session: &Session) -> [usize; 4] {
    assert_eq!(ending(&run_turn(session, "Go on").await).outcome, Outcome::Completed);
    WORDS.map(|word| copies(rig, word))
}

on_targets!(the_summary_and_the_rules_arrive_once: direct_anthropic, claude_fixture, codex_fixture, real_claude, real_codex, real_gemini, real_opencode);
async fn the_summary_and_the_rules_arrive_once(target: Target) -> Result<()> {
    let rig = rig(target, |scenario| scenario.text("THE-NOTES")).await?;
    let session = rig.session().open().await?;
    assert_eq!(pick!(compact(&session).await, Compacted).len(), 1);
    assert_eq!(seen(&rig, &session).await, [0, 1, 1, 1]);
    assert_eq!(seen(&rig, &session).await, [0, 1, 1, 1], "in the turn after");
    let id = session.id().to_owned();
    session.close().await;
    let session = rig.session().resume(&id).open().await?;
    assert_eq!(seen(&rig, &session).await, [0, 1, 1, 1], "after a resume");
    session.undo(Some(2)).await?;
    assert_eq!(seen(&rig, &session).await, [1, 0, 1, 1], "after an undo");
    Ok(())
}

#[tokio::test]
async fn the_totals_forget_the_size_from_before() -> Result<()> {
    let rig = rig(direct_anthropic(), |scenario| scenario.text("THE-NOTES")).await?;
    let session = rig.session().open().await?;
    let events = compact(&session).await;
    let size = |until| anyhow::Ok(rig.runner().totals(session.id(), until)?.usage.context_tokens);
    let (before, after) = (size(events[0].seq)?, size(None)?);
    assert!(before.is_some() && after != before, "{before:?}");
    assert_eq!(after, pick!(events, Compacted)[0].after_tokens);
    Ok(())
}

#[tokio::test]
async fn a_summary_that_no_engine_has_seen_reaches_a_fork_and_a_resume() -> Result<()> {
    let rig = rig(direct_anthropic(), |scenario| scenario.text("THE-NOTES")).await?;
    let session = rig.session().open().await?;
    compact(&session).await;
    let id = session.id().to_owned();
    session.close().await;
    for fork in [true, false] {
        assert_eq!(seen(&rig, &rig.session().resume(&id).fork(fork).open().await?).await, [0, 1, 1, 1], "fork: {fork}");
    }
    Ok(())
}

#[tokio::test]
async fn another_engine_gives_up_its_own_conversation_for_the_summary() -> Result<()> {
    let rig = rig(claude_fixture(), |scenario| scenario.text("THE-NOTES")).await?;
    let runner =
        rig.builder().env("ANTHROPIC_BASE_URL", rig.model().url()).key("anthropic", "a-made-up-key").build()?;
    let session = rig.session_on(&runner).open().await?;
    let on_direct = |text| Prompt::new(text).engine("direct").model("anthropic/scripted");
    session.turn(on_direct("OLD-PROMPT about a.sql")).finish().await?;
    session.set_engine("claude")?;
    compact(&session).await;
    run_turn(&session, "LATER-PROMPT").await;
    session.turn(on_direct("Go on")).finish().await?;
    let request = rig.model().requests().pop().unwrap();
    assert_eq!((WORDS.map(|word| request.count(word)), request.count("LATER-PROMPT")), ([0, 1, 1, 1], 1));
    Ok(())
}

#[tokio::test]
async fn a_summary_that_is_cut_off_replaces_nothing() -> Result<()> {
    let rig = rig(direct_anthropic(), |scenario| scenario.text("Half").step(Step::Refusal)).await?;
    let session = rig.session().open().await?;
    let events = compact(&session).await;
    assert_eq!((ending(&events).outcome, pick!(events, Compacted).len()), (Outcome::Failed, 0));
    assert_eq!(seen(&rig, &session).await, [1, 0, 1, 1]);
    Ok(())
}

#[tokio::test]
async fn a_turn_that_is_redone_after_a_summary_without_it_is_told_again() -> Result<()> {
    let rig = rig(direct_anthropic(), |scenario| scenario).await?;
    let session = rig.session().open().await?;
    run_turn(&session, "UNDONE-PROMPT").await;
    session.undo(None).await?;
    assert_eq!(pick!(compact(&session).await, Compacted).len(), 1);
    session.redo().await?;
    run_turn(&session, "Go on").await;
    assert_eq!(copies(&rig, "UNDONE-PROMPT"), 1);
    Ok(())
}

#[tokio::test]
async fn a_summary_that_is_too_long_is_reported_as_cut() -> Result<()> {
    let rig = rig(direct_anthropic(), |scenario| scenario.text("A long note. ".repeat(2_000))).await?;
    let session = rig.session().open().await?;
    compact(&session).await;
    let events = run_turn(&session, "Go on").await;
    let summary = pick!(events, ContextInjected)[0].pieces.iter().find(|piece| piece.source == "summary");
    assert_eq!(summary.map(|piece| piece.status), Some(PieceStatus::Cut));
    Ok(())
}
