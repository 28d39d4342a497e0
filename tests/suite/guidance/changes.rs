//! Warm turns, and guidance that stays current through them.

use std::time::Duration;

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::testing::{Rig, Scenario, Target};
use rustix::process::Signal;

use crate::support::observe::{
    assert_exit, copies, error_kind, eventually, notice_codes, processes, signal, status_of,
};
use crate::support::{kinet, kinet_run, on_targets, run_turn};

on_targets!(ten_turns_share_a_process_and_leave_one_copy);
async fn ten_turns_share_a_process_and_leave_one_copy(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    rig.write("KINET.md", "THE-RULE")?;
    rig.write("KINET-CONTEXT.md", "THE-FACT")?;
    rig.write("AGENTS.md", "THE-AGENTS-RULE")?;
    let session = rig.session().memory("THE-MEMORY").open().await?;
    // The first checkpoint may be running too.
    let warm = processes(&rig).into_iter().find(|(_, line)| line.contains(rig.target().engine()));
    assert_eq!(warm.is_some(), rig.target().engine() != "direct");
    for turn in 1..=10 {
        let events = run_turn(&session, &format!("PROMPT-{turn}.")).await;
        let expected = if turn == 1 { PieceStatus::Injected } else { PieceStatus::Unchanged };
        assert_eq!((error_kind(&events), status_of(&events, "KINET.md")), (None, Some(expected)));
    }
    let texts = ["THE-RULE", "THE-FACT", "THE-AGENTS-RULE", "THE-MEMORY", "PROMPT-1.", "PROMPT-10."];
    assert_eq!(texts.map(|text| copies(&rig, text)), [1; 6]);
    assert!(warm.is_none_or(|warm| processes(&rig).contains(&warm)));
    Ok(())
}

on_targets!(an_edit_reaches_a_live_session_and_a_continued_one);
async fn an_edit_reaches_a_live_session_and_a_continued_one(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let own_file = if rig.target().engine() == "claude" { "CLAUDE.md" } else { "AGENTS.md" };
    let edit = |name: &str, version: u32| rig.write(name, format!("{name} says {version}."));
    let has = |name: &str, version: u32| copies(&rig, &format!("{name} says {version}."));
    edit("KINET.md", 1)?;
    edit(own_file, 1)?;
    let session = rig.session().open().await?;
    run_turn(&session, "FIRST-PROMPT").await;
    edit("KINET.md", 2)?;
    run_turn(&session, "Go").await;
    assert_eq!((has("KINET.md", 2), has(own_file, 1)), (1, 1));
    edit(own_file, 2)?;
    run_turn(&session, "Go").await;
    assert_eq!((has("KINET.md", 2), has(own_file, 2)), (1, 1));
    session.close().await;

    assert_exit(&kinet(&rig).args(["run", "--continue", "Go"]).output().await?, 0);
    assert_eq!((has("KINET.md", 2), has(own_file, 2)), (1, 1));
    edit("KINET.md", 3)?;
    edit(own_file, 3)?;
    assert_exit(&kinet(&rig).args(["run", "--continue", "Go"]).output().await?, 0);
    assert_eq!((has("KINET.md", 3), has(own_file, 3), copies(&rig, "FIRST-PROMPT")), (1, 1, 1));

    std::fs::remove_file(rig.project().join("KINET.md"))?;
    assert_exit(&kinet(&rig).args(["run", "--continue", "Go"]).output().await?, 0);
    let stays_in_history = usize::from(rig.target().engine() == "codex");
    assert_eq!((has("KINET.md", 3), copies(&rig, "KINET.md is withdrawn")), (stays_in_history, stays_in_history));
    Ok(())
}

on_targets!(changed_memory_reaches_a_continued_session);
async fn changed_memory_reaches_a_continued_session(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    assert_exit(&kinet_run(&rig).args(["--memory", "OLD-MEMORY", "Go"]).output().await?, 0);
    for _ in 0..2 {
        assert_exit(&kinet_run(&rig).args(["--continue", "--memory", "NEW-MEMORY", "Go"]).output().await?, 0);
        assert_eq!(copies(&rig, "NEW-MEMORY"), 1);
    }
    Ok(())
}

on_targets!(an_engine_that_died_or_idled_is_resumed: claude_fixture, codex_fixture, real_claude, real_codex);
async fn an_engine_that_died_or_idled_is_resumed(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let session = rig.session().rules("THE-RULE").open().await?;
    run_turn(&session, "FIRST-PROMPT").await;
    for (id, _) in processes(&rig) {
        let _ = signal(Some(id.cast_unsigned()), Signal::KILL);
    }
    eventually("the engine is dead", || processes(&rig).is_empty()).await;
    let events = run_turn(&session, "SECOND-PROMPT").await;
    assert_eq!((error_kind(&events), copies(&rig, "FIRST-PROMPT"), copies(&rig, "THE-RULE")), (None, 1, 1));
    let resumed = rig.session().rules("THE-RULE").resume(session.id());
    session.close().await;

    let session = resumed.close_idle_engine_after(Duration::from_millis(50)).open().await?;
    eventually("the idle engine is closed", || processes(&rig).is_empty()).await;
    let events = run_turn(&session, "Go").await;
    assert_eq!((notice_codes(&events), status_of(&events, "handoff")), (vec![], None));
    assert_eq!((copies(&rig, "SECOND-PROMPT"), copies(&rig, "THE-RULE")), (1, 1));
    Ok(())
}

on_targets!(a_rule_file_that_the_agent_writes_draws_a_notice: direct_openai, claude_fixture);
async fn a_rule_file_that_the_agent_writes_draws_a_notice(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().write("KINET.md", "NEW-RULE\n")).await?;
    let session = rig.session().approve(kinet::Approve::Allow).open().await?;
    assert_eq!(notice_codes(&run_turn(&session, "Go").await), ["guidance_changed"]);
    Ok(())
}
