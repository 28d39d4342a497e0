//! The three guidance files in the working directory.

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::testing::{Rig, Scenario, Target};

use crate::support::observe::{copies, notice_codes, pieces, status_of};
use crate::support::{direct_anthropic, on_targets, run_turn};

async fn rig(target: Target, settings: &str) -> Result<Rig> {
    let rig = Rig::new(target, Scenario::new()).await?;
    rig.write(".kinet/config.toml", format!("[context]\ndiscovery = \"minimal\"\n{settings}"))?;
    Ok(rig)
}

async fn turn(rig: &Rig) -> Result<Vec<kinet::Event>> {
    let session = rig.session().open().await?;
    let events = run_turn(&session, "Go").await;
    session.close().await;
    Ok(events)
}

on_targets!(each_file_arrives_once_in_order);
async fn each_file_arrives_once_in_order(target: Target) -> Result<()> {
    let rig = rig(target, "").await?;
    rig.write("AGENTS.md", "AGENTS-RULE")?;
    rig.write("KINET.md", "\u{feff}价格用分。\r\nKINET-RULE\r\n")?;
    rig.write("KINET-CONTEXT.md", "KINET-FACT\n")?;
    let events = turn(&rig).await?;

    let rules = "# Project rules (KINET.md)\n\n价格用分。\nKINET-RULE";
    let both = format!("{rules}\n\n# Project context (KINET-CONTEXT.md)\n\nKINET-FACT");
    assert_eq!((copies(&rig, &both), copies(&rig, "KINET-RULE"), copies(&rig, "AGENTS-RULE")), (1, 1, 1));
    let is_direct = rig.target().engine() == "direct";
    assert_eq!(copies(&rig, &format!("# Project rules (AGENTS.md)\n\nAGENTS-RULE\n\n{rules}")), usize::from(is_direct));
    let expected = if is_direct { PieceStatus::Injected } else { PieceStatus::Native };
    assert_eq!(status_of(&events, "AGENTS.md"), Some(expected));
    Ok(())
}

#[tokio::test]
async fn a_blank_file_adds_nothing_and_gives_way_to_the_next() -> Result<()> {
    let rig = rig(direct_anthropic(), "").await?;
    rig.write("AGENTS.md", " \r\n")?;
    rig.write("KINET.md", "\u{feff}\n")?;
    rig.write("CLAUDE.md", "CLAUDE-RULE")?;
    let events = turn(&rig).await?;

    assert_eq!((copies(&rig, "# Project rules (CLAUDE.md)\n\nCLAUDE-RULE"), copies(&rig, "# Project rules")), (1, 1));
    assert_eq!(pieces(&events).len(), 1);

    rig.write("AGENTS.md", "AGENTS-RULE")?;
    turn(&rig).await?;
    assert_eq!((copies(&rig, "AGENTS-RULE"), copies(&rig, "CLAUDE-RULE")), (1, 0));
    Ok(())
}

#[tokio::test]
async fn a_cut_keeps_the_start_and_is_marked_and_reported() -> Result<()> {
    let rig = rig(direct_anthropic(), "max_context_chars = 3").await?;
    rig.write("KINET.md", format!("{}尾", "规".repeat(8_000)))?;
    rig.write("KINET-CONTEXT.md", "一二三四五")?;
    let events = turn(&rig).await?;

    assert_eq!((copies(&rig, "规"), copies(&rig, "尾"), copies(&rig, "四")), (8_000, 0, 0));
    assert_eq!(copies(&rig, "一二三\n[… cut by kinet: the first 3 of 5 characters …]"), 1);
    let sizes: Vec<_> = pieces(&events).iter().map(|piece| (piece.status, piece.chars, piece.sent_chars)).collect();
    assert_eq!(sizes, [(PieceStatus::Cut, 8_001, 8_000), (PieceStatus::Cut, 5, 3)]);
    assert_eq!(notice_codes(&events)[..2], ["guidance_cut", "guidance_cut"]);
    Ok(())
}

#[tokio::test]
async fn an_unreadable_file_is_a_warning_and_the_rest_load() -> Result<()> {
    let rig = rig(direct_anthropic(), "").await?;
    std::fs::create_dir(rig.project().join("KINET.md"))?;
    std::fs::write(rig.home().join("private"), "PRIVATE-TEXT")?;
    std::os::unix::fs::symlink(rig.home().join("private"), rig.project().join("AGENTS.md"))?;
    rig.write("KINET-CONTEXT.md", "KINET-FACT")?;
    let events = turn(&rig).await?;

    assert_eq!((copies(&rig, "KINET-FACT"), copies(&rig, "PRIVATE-TEXT")), (1, 0));
    assert_eq!(notice_codes(&events), ["unreadable_file", "unreadable_file"]);
    assert_eq!(status_of(&events, "KINET.md"), Some(PieceStatus::Skipped));
    Ok(())
}
