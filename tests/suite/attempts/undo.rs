//! Undo and redo: the files, and what the model remembers.

use std::fs;

use anyhow::{Context, Result};
use kinet::event::check_grammar;
use kinet::testing::{Call, Reply, Rig, Scenario, Step, Target};
use kinet::{Access, ErrorKind};

use super::steps::{open, turn_running};
use crate::support::files::{brief, contents, sh};
use crate::support::observe::{assert_exit, copies, eventually, notice_codes};
use crate::support::{direct_anthropic, ending, kinet, kinet_run, on_targets, run_turn, with_clis};

on_targets!(undo_takes_back_the_files_and_the_memory_of_a_turn);
async fn undo_takes_back_the_files_and_the_memory_of_a_turn(target: Target) -> Result<()> {
    let access = if matches!(target, Target::Real(..)) { Access::Workspace } else { Access::Full };
    let first = Scenario::new().shell("echo KEPT-$((6*7))").text("KEPT-ANSWER").end_turn();
    let by_tool =
        first.read("db/a.sql").read("a.txt").edit("a.txt", "one", "UNDONE-EDIT").write("new/made.txt", "UNDONE-FILE\n");
    let by_command = by_tool.shell("mv b.txt moved.txt && rm private && chmod +x a.txt && echo UNDONE > c.txt");
    let rig = Rig::new(target, by_command.text("UNDONE-ANSWER")).await?;
    let root = rig.project();
    sh(root, "echo one > a.txt; seq 9 > b.txt; echo key > private; chmod 600 private; mkdir db; touch db/a.sql
        echo ALWAYS-RULE > KINET.md; echo FOLDER-RULE > db/KINET.md; git add .; git commit -qm one; echo 10 >> b.txt; git add b.txt");
    let state = || (contents(root), sh(root, "git --no-optional-locks status --porcelain; cksum .git/index"));
    let before = state();
    let session = rig.session().access(access).open().await?;
    run_turn(&session, "KEPT-PROMPT").await;
    let changes = ending(&run_turn(&session, "UNDONE-PROMPT").await).changes.clone().context("changes")?;
    assert_eq!(brief(root, &changes), ["~ a.txt", "+ c.txt", "> moved.txt", "+ new/made.txt", "- private"]);

    assert_eq!(session.undo(None).await?.turns, [2]);
    assert_eq!(state(), before);
    let events = run_turn(&session, "Look at db/a.sql").await;
    assert_eq!(["UNDONE", "moved.txt"].map(|text| copies(&rig, text)), [0, 0]);
    assert_eq!(["KEPT-PROMPT", "KEPT-ANSWER", "ALWAYS-RULE", "FOLDER-RULE"].map(|text| copies(&rig, text)), [1; 4]);
    // A fixture cannot go back, so it shows the other way: the kept turns are retold, without their output.
    let is_retold = rig.fixture().is_some();
    assert_eq!(
        (notice_codes(&events).contains(&"conversation_rebuilt"), copies(&rig, "KEPT-42") == 0),
        (is_retold, is_retold)
    );
    Ok(check_grammar(&rig.runner().events(session.id(), 1)?.collect::<Result<Vec<_>, _>>()?)?)
}

on_targets!(undo_and_redo_hold_across_openings);
async fn undo_and_redo_hold_across_openings(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    rig.write("KINET.md", "THE-RULE")?;
    let take = async |steps: &[&str]| {
        for step in steps {
            let words: Vec<_> = step.split(' ').collect();
            let output = match words[0] {
                "undo" | "redo" => kinet(&rig).args(words).output().await?,
                "ONE" => kinet_run(&rig).arg("ONE-PROMPT").output().await?,
                _ => kinet_run(&rig).args(["--continue", &format!("{step}-PROMPT")]).output().await?,
            };
            assert_exit(&output, 0);
        }
        assert_eq!(copies(&rig, "THE-RULE"), 1);
        anyhow::Ok(["ONE", "TWO", "THREE", "FOUR", "FIVE"].map(|name| copies(&rig, &format!("{name}-PROMPT"))))
    };
    assert_eq!(take(&["ONE", "TWO", "undo", "undo", "redo", "redo", "THREE"]).await?, [1, 1, 1, 0, 0]);
    assert_eq!(take(&["undo --turn 2", "FOUR"]).await?, [1, 0, 0, 1, 0]);
    assert_eq!(take(&["redo", "FIVE"]).await?, [1; 5]);
    assert_eq!(take(&["undo --turn 1", "SIX"]).await?, [0; 5]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_engines_all_forget_a_turn_that_they_were_told_of() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let session = rig.session_on(&with_clis(&rig)?.build()?).rules("THE-RULE").open().await?;
    let engines = ["direct", "claude", "codex"];
    for prompt in ["KEPT", "UNDONE"] {
        for engine in engines {
            session.turn(kinet::Prompt::new(format!("{prompt}-{engine}")).engine(engine)).finish().await?;
        }
    }
    session.undo(Some(4)).await?;
    for engine in engines {
        session.turn(kinet::Prompt::new("Again").engine(engine)).finish().await?;
        let told = ["UNDONE", "KEPT-direct", "KEPT-claude", "KEPT-codex", "THE-RULE"].map(|text| copies(&rig, text));
        assert_eq!(told, [0, 1, 1, 1, 1], "{engine}");
    }
    Ok(())
}

on_targets!(a_compaction_is_undone_with_its_turn: direct_anthropic, real_claude, real_codex);
async fn a_compaction_is_undone_with_its_turn(target: Target) -> Result<()> {
    let mut full = Reply::new([Step::Call(Call::shell("true"))]);
    full.usage.input_tokens = 2_000_000;
    let long = Scenario::new().text(format!("KEPT-ANSWER {}", "x".repeat(40_000)));
    let rig = Rig::new(target, long.reply(full).text("UNDONE-ANSWER")).await?;
    rig.model()
        .push_summaries(Scenario::new().text("<summary>UNDONE-SUMMARY</summary>").end_turn().text("UNDONE-SUMMARY"));
    let session = rig.session().access(Access::Full).rules("THE-RULE").open().await?;
    run_turn(&session, "KEPT-PROMPT").await;
    // Direct goes by the size of its requests, and the CLIs by what the model reports.
    let set_window = |tokens| (rig.target().engine() == "direct").then(|| rig.model().set_window(tokens));
    set_window(10_000);
    run_turn(&session, "UNDONE-PROMPT").await;
    set_window(100_000);
    assert_eq!(copies(&rig, "UNDONE-SUMMARY"), 1);
    session.undo(None).await?;
    session.turn("Again").finish().await?;
    assert_eq!(["UNDONE", "KEPT-PROMPT", "KEPT-ANSWER", "THE-RULE"].map(|text| copies(&rig, text)), [0, 1, 1, 1]);
    Ok(())
}

#[tokio::test]
async fn a_later_edit_is_kept_or_stops_the_undo() -> Result<()> {
    let (rig, session) = open().await?;
    let root = rig.project();
    sh(root, "seq 20 > long");
    turn_running(&rig, &session, "sed -i s/^1$/agent/ long; mkdir made; echo agent > made/a; echo agent > made/b")
        .await?;
    sh(root, "sed -i s/^20$/user/ long; echo user > made/mine; echo user >> made/a");
    let before = contents(root);
    let refusal = session.undo(None).await.unwrap_err();
    assert!(refusal.kind == ErrorKind::Conflict && refusal.message.contains("in made/a."), "{refusal}");
    assert_eq!(contents(root), before);

    sh(root, "mv made/a ../a");
    assert_eq!(brief(root, &session.undo(None).await?.files.changes), ["~ long", "- made/b"]);
    assert_eq!(sh(root, "head -1 long; tail -1 long; ls made"), "1\nuser\nmine\n");
    Ok(())
}

#[tokio::test]
async fn a_folder_that_became_a_link_is_not_written_through() -> Result<()> {
    let (rig, session) = open().await?;
    sh(rig.project(), "mkdir docs ../outside; echo one > docs/a");
    turn_running(&rig, &session, "rm docs/a").await?;
    sh(rig.project(), "rmdir docs; ln -s ../outside docs");
    assert_eq!(session.undo(None).await.unwrap_err().kind, ErrorKind::Conflict);
    assert_eq!(sh(rig.project(), "ls ../outside"), "");
    Ok(())
}

#[tokio::test]
async fn a_kill_in_mid_undo_loses_nothing() -> Result<()> {
    let (rig, session) = open().await?;
    let root = rig.project();
    sh(root, "for n in $(seq 1000 2999); do echo old > $n; done");
    let before = contents(root);
    turn_running(&rig, &session, "for n in *; do echo mid > $n; done").await?;
    turn_running(&rig, &session, "for n in *; do echo new > $n; done").await?;
    let (after, id) = (contents(root), session.id().to_owned());
    session.close().await;

    let mut undo = kinet(&rig).args(["undo", "--turn", "1"]).stdout(std::process::Stdio::null()).spawn()?;
    eventually("the undo begins", || fs::read(root.join("1000")).is_ok_and(|text| text == b"old\n")).await;
    undo.kill().await?;
    let session = rig.session().resume(&id).lazy(true).open().await?;
    assert_eq!(contents(root), before);
    session.redo().await?;
    assert_eq!(contents(root), after);
    let events = rig.runner().events(&id, 1)?.collect::<Result<Vec<_>, _>>()?;
    assert_eq!(
        crate::support::observe::pick!(events, Reverted).iter().map(|it| it.redo).collect::<Vec<_>>(),
        [false, true]
    );
    Ok(())
}

#[tokio::test]
async fn a_turn_that_was_killed_can_be_undone() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().shell("echo half > made; sleep 600")).await?;
    let mut run = kinet_run(&rig).args(["--access", "full", "Go"]).stderr(std::process::Stdio::null()).spawn()?;
    eventually("the command runs", || rig.project().join("made").exists()).await;
    run.kill().await?;
    assert_exit(&kinet(&rig).arg("undo").output().await?, 0);
    assert!(contents(rig.project()).is_empty());
    Ok(())
}

#[tokio::test]
async fn an_undo_that_waits_is_cancelled_with_its_session() -> Result<()> {
    let (rig, session) = open().await?;
    turn_running(&rig, &session, "touch made").await?;
    let undo = serde_json::from_str(r#"{"type": "undo", "turn": 1}"#)?;
    let (_turn, (_, result)) = (session.turn("Go"), session.apply(undo)?.split());
    session.close().await;
    assert_eq!(result.await.map_err(|error| error.kind), Err(ErrorKind::Interrupted));
    assert!(rig.project().join("made").exists());
    Ok(())
}
