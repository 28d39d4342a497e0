//! A session of format 1 that took turns on all three engines, with glob rules and memories.
//!
//! Its sample holds the CLIs' own transcripts too, cut down to the messages, so that the real ones can resume it.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::testing::{Rig, Scenario, Target};
use kinet::{ErrorKind, SessionBuilder};
use serde_json::Value;

use super::formats::samples;
use crate::support::observe::{copies, notice_codes, status_of};
use crate::support::{direct_anthropic, in_repository, on_targets, run_turn};

const ID: &str = "00000000-0000-4000-8000-000000000003";
const SQL_RULE: &str = ".cursor/rules/sql.mdc";
const PIECES: [&str; 5] = [
    "Prices are in cents.",
    "Answer briefly.",
    "Name every constraint.",
    "The shop opens at nine.",
    "The sencha is on top.",
];

async fn restored(target: Target) -> Result<(Rig, SessionBuilder)> {
    let rig = Rig::new(target, Scenario::new()).await?;
    samples::restore(&in_repository("fixtures/formats/v1-three-engines"), &rig)?;
    let session = rig.session().resume(ID);
    Ok((rig, session))
}

fn folder(rig: &Rig) -> PathBuf {
    rig.runner().home().join("sessions").join(ID)
}

fn version(rig: &Rig) -> Result<Value> {
    Ok(serde_json::from_slice::<Value>(&fs::read(folder(rig).join("session.json"))?)?["version"].take())
}

async fn it_resumes_with_each_piece_once(target: Target) -> Result<()> {
    // A fixture has never heard of the conversation, which is then rebuilt.
    let is_resumed = !matches!(target, Target::Fixture(..));
    let (rig, session) = restored(target).await?;
    for _ in ["from format 1", "from format 2"] {
        let session = session.clone().open().await?;
        let events = run_turn(&session, "Is the sencha in b.sql?").await;
        assert_eq!(PIECES.map(|text| copies(&rig, text)), [1; 5], "{}", rig.received());
        assert_eq!(
            ["Hello from direct", "Hello from claude", "Hello from codex"].map(|text| copies(&rig, text)),
            [1; 3]
        );
        if is_resumed {
            assert!(!notice_codes(&events).contains(&"conversation_rebuilt"), "{events:#?}");
            assert_eq!(status_of(&events, SQL_RULE), Some(PieceStatus::Unchanged));
        }
        session.close().await;
        assert_eq!(version(&rig)?, 2);
    }
    fs::remove_file(rig.project().join(SQL_RULE))?;
    run_turn(&session.open().await?, "Go on").await;
    assert_eq!(copies(&rig, "sql.mdc is withdrawn"), 1);
    Ok(())
}
on_targets!(it_resumes_with_each_piece_once);

#[tokio::test]
async fn reading_changes_nothing_and_an_upgrade_that_was_cut_short_is_done_again() -> Result<()> {
    let (rig, session) = restored(direct_anthropic()).await?;
    assert_eq!(rig.runner().sessions()?[0].turns, 6);
    session.clone().fork(true).open().await?.turn("In a fork").finish().await?;
    assert_eq!(version(&rig)?, 1);

    // All that a kill can leave of an upgrade is a draft of the new record.
    fs::write(folder(&rig).join(".kinet-draft-1"), r#"{"version":2,"crea"#)?;
    run_turn(&session.open().await?, "Is the sencha in b.sql?").await;
    assert_eq!((PIECES.map(|text| copies(&rig, text)), version(&rig)?), ([1; 5], 2.into()));
    Ok(())
}

#[tokio::test]
async fn a_session_of_a_later_kinet_is_refused_by_name_and_left_alone() -> Result<()> {
    let (rig, session) = restored(direct_anthropic()).await?;
    let (record, log) = (folder(&rig).join("session.json"), folder(&rig).join("events.jsonl"));
    fs::write(&record, r#"{"version":3,"all":"new"}"#)?;
    fs::write(&log, fs::read_to_string(&log)? + "a last line that only looks torn")?;
    let before = samples::files(rig.home().parent().expect("the rig's folder"))?;

    let mut errors = vec![rig.runner().remove_session(ID).unwrap_err()];
    for session in [session.clone(), session.clone().fork(true), session.resume_latest()] {
        errors.push(session.open().await.unwrap_err());
    }
    for error in errors {
        assert!(
            error.kind == ErrorKind::Storage && error.message.contains(&format!("{} has version 3", record.display())),
            "{error}"
        );
    }
    assert_eq!(samples::files(rig.home().parent().expect("the rig's folder"))?, before);
    Ok(())
}
