//! `kinet run`, `doctor` and `demo`, as a script sees them.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use anyhow::Result;
use kinet::ErrorKind;
use kinet::event::check_grammar;
use kinet::testing::{Rig, Scenario, Target};
use tokio::io::AsyncWriteExt;

use crate::support::observe::{assert_exit, copies, error_kind, printed_events, stderr, stdout};
use crate::support::{KINET, claude_fixture, direct_anthropic, ending, kinet, kinet_run, on_targets};

on_targets!(a_pipe_gets_only_the_answer);
async fn a_pipe_gets_only_the_answer(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().text("Looking.").shell("echo hi").text("All 好.")).await?;
    let rules = rig.write("rules.txt", "\u{feff}FILE-RULE\r\n")?;
    let mut command = kinet_run(&rig);
    command.args(["Go", "--approve", "allow", "--rules", "- FLAG-RULE", "--context", "A-FACT", "--memory", "A-MEMORY"]);
    let output = command.arg("--rules-file").arg(rules).output().await?;

    assert_exit(&output, 0);
    assert_eq!(stdout(&output), "All 好.\n");
    let progress = stderr(&output);
    for expected in [rig.target().engine(), "auth: ", "session ", "Looking.", "Run echo hi", "Done · 240 tokens in"] {
        assert!(progress.contains(expected), "{expected} is not in {progress}");
    }
    assert!(!progress.contains('\u{1b}'));
    assert_eq!(["FILE-RULE\n\n- FLAG-RULE", "A-FACT", "A-MEMORY"].map(|text| copies(&rig, text)), [1, 1, 1]);
    Ok(())
}

#[tokio::test]
async fn piped_input_follows_the_prompt_and_json_is_the_stored_log() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let mut child = kinet_run(&rig).args(["--json", "Review"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    child.stdin.take().unwrap().write_all(b"-old\r\n+new\r\n").await?;
    let output = child.wait_with_output().await?;

    assert_exit(&output, 0);
    assert_eq!(copies(&rig, "Review\n\n-old\r\n+new\r\n"), 1);
    let events = printed_events(&output);
    check_grammar(&events)?;
    let log = rig.home().join(".kinet/sessions").join(&events[0].session).join("events.jsonl");
    assert_eq!(std::fs::read(&log)?, output.stdout);
    assert_eq!(std::fs::metadata(log)?.permissions().mode() & 0o777, 0o600);
    Ok(())
}

#[tokio::test]
async fn a_silent_pipe_is_left_out_with_a_notice() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let mut child =
        kinet_run(&rig).arg("Go").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let _open_and_silent = child.stdin.take();
    let output = child.wait_with_output().await?;

    assert_exit(&output, 0);
    assert!(stderr(&output).contains("stayed silent"));
    Ok(())
}

#[tokio::test]
async fn each_mistake_gets_one_message_with_its_fix() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    let cases: [(&[&str], i32, &str); 9] = [
        (&["-e", "codex", "Go"], 1, "npm install -g @openai/codex"),
        (&["-e", "direct", "-m", "anthropic/any", "Go"], 1, "ANTHROPIC_API_KEY"),
        (&["-e", "claude", "-C", "nowhere", "Go"], 2, "nowhere does not exist. Give --cwd an existing folder"),
        (&["-e", "claude", " "], 2, "the prompt is empty. Give one"),
        (&["-e", "clod", "Go"], 2, "Choose from claude, codex, direct"),
        (&["-e", "direct", "-m", "nobody/any", "Go"], 2, "anthropic"),
        (&["-e", "codex", "--max-cost", "1", "Go"], 2, "Codex cannot honour --max-cost"),
        (&["-e", "claude", "--approve", "ask", "Go"], 2, "needs a terminal"),
        (&["-e", "claude", "--rules-file", "absent.md", "Go"], 2, "absent.md cannot be read"),
    ];
    for (arguments, code, fix) in cases {
        let output = kinet(&rig).arg("run").args(arguments).output().await?;
        assert_exit(&output, code);
        let message = stderr(&output);
        assert!(message.starts_with("error: ") && message.contains(fix) && message.lines().count() == 1, "{message}");
        assert_eq!(stdout(&output), "");
    }

    let events = printed_events(&kinet(&rig).args(["run", "--json", "-e", "codex", "Go"]).output().await?);
    check_grammar(&events)?;
    assert_eq!(error_kind(&events), Some(ErrorKind::NotInstalled));
    Ok(())
}

#[tokio::test]
async fn a_wrong_setting_is_named_with_its_line() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    rig.write(".kinet/config.toml", "[context]\nmax_rules_chars = 9\n\n[engines.claude]\ncommand = \"touch ran\"\n")?;
    let output = kinet_run(&rig).arg("Go").output().await?;
    assert_exit(&output, 2);
    assert!(
        stderr(&output).contains("line 4") && stderr(&output).contains("can set only [context]"),
        "{}",
        stderr(&output)
    );

    rig.write(".kinet/config.toml", "")?;
    rig.write(rig.home().join(".kinet/config.toml"), "engine = \"claude\"\n[engines.clod]\n")?;
    let output = kinet_run(&rig).arg("Go").output().await?;
    assert_exit(&output, 2);
    assert!(stderr(&output).contains("line 2: there is no engine \"clod\""), "{}", stderr(&output));
    Ok(())
}

on_targets!(a_denial_by_policy_is_exit_status_three);
async fn a_denial_by_policy_is_exit_status_three(target: Target) -> Result<()> {
    let attempt = |scenario: Scenario| scenario.write("../outside.txt", "x").text("I may not.").end_turn();
    for (flag, code) in [("--no-stdin", 3), ("--denied-ok", 0)] {
        let rig = Rig::new(target.clone(), attempt(Scenario::new())).await?;
        let output = kinet_run(&rig).args(["--json", flag, "Go"]).output().await?;
        assert_exit(&output, code);
        assert_eq!(ending(&printed_events(&output)).denied, 1);
        assert!(!rig.project().join("../outside.txt").exists());
    }
    Ok(())
}

#[tokio::test]
async fn a_shim_in_a_usual_folder_runs_with_a_bare_path() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    let script = |path: &str, text: String| -> Result<()> {
        let path = rig.write(rig.home().join(path), text)?;
        Ok(std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755))?)
    };
    let run = || kinet_run(&rig).arg("Go").env("PATH", "/nonexistent").env("KINET_CLAUDE_COMMAND", "a-claude").output();

    let missing = stderr(&run().await?);
    assert!(missing.contains("is not on PATH or in ~/.local/bin") && missing.contains("npm install"), "{missing}");

    script(".npm-global/bin/a-claude", "#!/usr/bin/env a-node\n".to_owned())?;
    assert!(stderr(&run().await?).contains("needs `a-node`"));

    script(".nvm/versions/node/v9.0.0/bin/a-node", "#!/bin/sh\nexit 9\n".to_owned())?;
    script(
        ".nvm/versions/node/v22.1.0/bin/a-node",
        format!("#!/bin/sh\nshift\nexec '{KINET}' fixture claude \"$@\"\n"),
    )?;
    assert_exit(&run().await?, 0);
    Ok(())
}

on_targets!(terminal_escapes_stay_text: direct_anthropic, claude_fixture, codex_fixture);
async fn terminal_escapes_stay_text(target: Target) -> Result<()> {
    let escapes = "\u{1b}]0;title\u{7}\u{9b}2J";
    let scenario =
        Scenario::new().text(escapes).shell(format!("printf '%s' '{escapes}'; exit 1")).text(format!("{escapes}end"));
    for mode in ["--no-stdin", "--json"] {
        let rig = Rig::new(target.clone(), scenario.clone()).await?;
        let output = kinet_run(&rig).args([mode, "--approve", "allow", "Go"]).output().await?;
        let shown = stdout(&output) + &stderr(&output);
        assert!(shown.contains("2Jend") && !shown.contains(['\u{1b}', '\u{7}', '\u{9b}']), "{shown:?}");
    }
    Ok(())
}

on_targets!(doctor_tells_usable_from_not);
async fn doctor_tells_usable_from_not(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let output = kinet(&rig).arg("doctor").output().await?;
    assert_exit(&output, 0);
    let report = stdout(&output);
    assert!(report.contains(&format!("✓ {}", rig.target().engine())) && report.contains("npm install -g"), "{report}");
    assert!(rig.model().requests().is_empty());

    let by_default = printed_events(&kinet(&rig).args(["run", "--json", "Go"]).output().await?);
    assert_eq!(crate::support::observe::pick!(by_default, TurnStarted)[0].engine, rig.target().engine());
    Ok(())
}

#[tokio::test]
async fn doctor_names_an_option_by_its_flag() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    let report = stdout(&kinet(&rig).env("MISTRAL_API_KEY", "made-up").arg("doctor").output().await?);
    assert!(report.contains("--model mistral/NAME"), "{report}");
    Ok(())
}

#[tokio::test]
async fn the_demo_needs_nothing_and_shows_where_each_block_landed() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    let output = kinet(&rig).arg("demo").env_clear().output().await?;
    assert_exit(&output, 0);
    let shown = stdout(&output);
    let counts =
        ["is scripted", "✓ Edit prices.csv", "1× system prompt", "1× --append-system-prompt", "1× prompt prefix"];
    assert_eq!(counts.map(|text| shown.matches(text).count()), [1, 3, 2, 3, 3], "{shown}");
    Ok(())
}

#[tokio::test]
async fn the_default_engine_is_checked_once_and_again_after_it_fails_to_log_in() -> Result<()> {
    let scenario = Scenario::new().text("One").end_turn().text("Two").end_turn().error(401, "Logged out").repeat();
    let rig = Rig::new(claude_fixture(), scenario).await?;
    let mut launches = Vec::new();
    for _ in 0..4 {
        kinet(&rig).args(["run", "Go"]).output().await?;
        launches.push(rig.fixture().unwrap().launches().len());
    }
    assert_eq!(launches, [2, 3, 4, 6]);
    Ok(())
}
