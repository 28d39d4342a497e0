//! `kinet compare`, and `diff`, `undo` and `apply` as a person types them.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use kinet::testing::{Cli, Fixture, Rig, Scenario, Target};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::support::files::{contents, sh};
use crate::support::observe::{assert_exit, copies, eventually, signal, stdout};
use crate::support::{KINET, direct_anthropic, kinet, on_targets};

/// Compares Direct, which plays the rig's scenario, with a fixture for Claude Code and a Codex that is missing.
fn compare(rig: &Rig, claude: &Fixture) -> Command {
    let mut command = kinet(rig);
    command.env("KINET_CLAUDE_COMMAND", shell_words::join(claude.command().iter().map(|word| word.to_string_lossy())));
    command.args(["compare", "-e", "direct:anthropic/scripted", "-e", "claude", "-e", "codex", "--access", "full"]);
    command
}

#[tokio::test]
async fn compare_judges_each_attempt_and_names_the_command_that_applies_the_winner() -> Result<()> {
    let wrong = Scenario::new().write("answer", "wrong\n").text("Done.").end_turn();
    let rig = Rig::new(direct_anthropic(), wrong.clone()).await?;
    let claude = Fixture::new(Cli::Claude, KINET, Scenario::new().write("answer", "right\n"))?;
    sh(rig.project(), "echo one > a; git add .; git commit -qm one");
    let check = ["--check", "touch litter; cat answer; grep -q right answer", "Answer"];
    let output = compare(&rig, &claude).args(check).output().await?;
    assert_exit(&output, 0);
    let table = stdout(&output);
    assert!(
        ["claude was the first to pass the check", "  wrong\n", "Codex was not found"]
            .iter()
            .all(|it| table.contains(it)),
        "{table}"
    );
    assert_eq!(sh(rig.project(), "ls"), "a\n");
    let apply = table.lines().find_map(|line| line.strip_prefix("  Apply it:  kinet ")).context("the command")?;
    assert_exit(&kinet(&rig).args(apply.split(' ')).output().await?, 0);
    assert_eq!(sh(rig.project(), "ls; cat answer; rm answer"), "a\nanswer\nright\n");

    rig.model().push(wrong);
    let claude = Fixture::new(Cli::Claude, KINET, Scenario::new())?;
    let output = compare(&rig, &claude).arg("--json").args(check).output().await?;
    assert_exit(&output, 1);
    let printed: Value = serde_json::from_slice(&output.stdout)?;
    let row = |run: &Value| {
        json!([run["engine"], run["outcome"], run["check_passed"], run["changes"].as_array().map(Vec::len)])
    };
    let rows: Vec<_> = printed["runs"].as_array().context("runs")?.iter().map(row).collect();
    assert_eq!(
        json!(rows),
        json!([["direct", "completed", false, 1], ["claude", "completed", false, 0], ["codex", "failed", null, 0]])
    );
    Ok(())
}

#[tokio::test]
async fn ctrl_c_stops_every_attempt() -> Result<()> {
    let stall = || Scenario::new().text("Hm").pause(Duration::from_secs(600));
    let (rig, claude) = (Rig::new(direct_anthropic(), stall()).await?, Fixture::new(Cli::Claude, KINET, stall())?);
    let child =
        compare(&rig, &claude).args(["--json", "THE-TASK"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    eventually("both are at work", || copies(&rig, "THE-TASK") == 1 && claude.received().contains("THE-TASK")).await;
    signal(child.id(), rustix::process::Signal::INT)?;
    let output = child.wait_with_output().await?;
    assert_exit(&output, 130);
    assert_eq!(stdout(&output).matches(r#""outcome":"cancelled""#).count(), 2);
    Ok(())
}

on_targets!(a_check_has_no_more_access_than_the_agent: real_direct);
async fn a_check_has_no_more_access_than_the_agent(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    rig.write("../home/.ssh/id", "MADE-UP-KEY")?;
    let session = rig.session().worktree(true).open().await?;
    assert!(session.check("touch inside").await?.passed);
    let outside = session.check(format!("env; cat ~/.ssh/id; touch {}/outside", rig.project().display())).await?;
    assert!(
        !outside.passed && !outside.output.contains("MADE-UP-KEY") && !outside.output.contains("API_KEY"),
        "{outside:?}"
    );
    assert!(contents(rig.project()).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_chat_shows_and_undoes_its_changes() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().write("made", "new\n").text("Done.")).await?;
    let mut chat = kinet(&rig)
        .args(["chat", "-e", "direct"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    chat.stdin.take().context("its input")?.write_all(b"UNDONE\n/diff\n/undo\nNext\n").await?;
    let said = stdout(&chat.wait_with_output().await?);
    assert!(
        said.contains("+++ b/made\n@@ -0,0 +1 @@\n+new\n") && said.contains("Undid turn 1.\n  delete made  +0 -1\n"),
        "{said}"
    );
    assert_eq!((copies(&rig, "UNDONE"), contents(rig.project()).len()), (0, 0));

    assert_eq!(
        stdout(&kinet(&rig).args(["redo", "--dry-run"]).output().await?),
        "This would redo turn 1.\n  add    made  +1 -0\n"
    );
    assert_eq!(stdout(&kinet(&rig).arg("diff").output().await?), "");
    assert!(
        stdout(&kinet(&rig).args(["diff", "--turn", "1"]).output().await?).starts_with("diff --git a/made b/made\n")
    );
    assert_exit(&kinet(&rig).args(["undo", "--turn", "9"]).output().await?, 2);
    Ok(())
}
