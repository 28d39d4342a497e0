//! The effort, and a caller's own arguments for a CLI.

use anyhow::Result;
use kinet::testing::{Rig, Scenario, Target};
use kinet::{ErrorKind, Prompt, SessionBuilder};
use serde_json::{from_value, json};

use crate::support::observe::{assert_exit, stderr, stdout};
use crate::support::served::Served;
use crate::support::{claude_fixture, codex_fixture, direct_openai, kinet, kinet_run, on_targets, real_claude};
use crate::support::{real_codex, with_clis};

fn efforts(rig: &Rig) -> Vec<String> {
    let places = ["/output_config/effort", "/reasoning/effort", "/reasoning_effort"];
    let requests = rig.model().requests();
    let found = requests.iter().map(|request| places.iter().find_map(|place| request.body.pointer(place)?.as_str()));
    found.map(|level| level.unwrap_or_default().to_owned()).collect()
}

on_targets!(effort_holds_for_a_session_or_for_one_turn: direct_openai, real_claude, real_codex);
async fn effort_holds_for_a_session_or_for_one_turn(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let session = rig.session().effort("low").open().await?;
    for prompt in ["First.".into(), Prompt::new("Harder.").effort("high"), "As before.".into()] {
        session.turn(prompt).finish().await?;
    }
    session.configure(from_value(json!({ "effort": "" }))?)?;
    session.turn("By default.").finish().await?;
    let default = if rig.target().engine() == "direct" { "" } else { "medium" };
    assert_eq!(efforts(&rig), ["low", "high", "low", default]);
    assert_eq!(rig.received().matches("First.").count(), 1);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_effort_beats_claude_codes_variable() -> Result<()> {
    let rig = Rig::new(real_claude(), Scenario::new()).await?;
    let output =
        kinet_run(&rig).args(["--effort", "low", "Hi"]).env("CLAUDE_CODE_EFFORT_LEVEL", "max").output().await?;
    assert_exit(&output, 0);
    assert_eq!(efforts(&rig), ["low"]);
    Ok(())
}

#[tokio::test]
async fn a_servers_effort_is_the_default_of_its_sessions() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let served = Served::start(&rig, &["--effort", "low"]).await?;
    served.follow(&served.begin("Hi").await?, 0).await?.rest_of_turn().await?;
    assert_eq!(efforts(&rig), ["low"]);
    Ok(())
}

#[tokio::test]
async fn a_plain_command_takes_arguments_but_no_effort() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let manifest = "protocol = 'plain'\ncommand = 'echo'\ninjection.file_flag = '--system'";
    rig.write("../home/.kinet/engines/echo.toml", manifest)?;
    let run = |options: [&str; 2]| {
        kinet(&rig).args(["run", "-e", "echo", "--access", "full", "--no-discovery", "Hi"]).args(options).output()
    };
    assert_eq!(stdout(&run(["--engine-arg", "--loud"]).await?).trim(), "--loud");
    for (options, named) in
        [(["--effort", "low"], "cannot honour --effort"), (["--engine-arg", "--system=x"], "--engine-arg --system")]
    {
        let said = stderr(&run(options).await?);
        assert!(said.contains(named), "{said}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_arguments_reach_only_the_engine_that_they_were_given_for() -> Result<()> {
    for (target, arguments, other) in [
        (real_claude(), ["--system-prompt", "OWN-WORDS"], "codex"),
        (real_codex(), ["-c", "developer_instructions=OWN-WORDS"], "claude"),
    ] {
        let rig = Rig::new(target, Scenario::new()).await?;
        let session = rig.session_on(&with_clis(&rig)?.build()?).rules("THE-RULE");
        let session = arguments.into_iter().fold(session, SessionBuilder::engine_arg).open().await?;
        for (prompt, expected) in [(Prompt::new("One"), [1, 1]), (Prompt::new("Two").engine(other), [0, 1])] {
            session.turn(prompt).finish().await?;
            assert_eq!(["OWN-WORDS", "THE-RULE"].map(|text| rig.received().matches(text).count()), expected);
        }
        let record = rig.runner().home().join("sessions").join(session.id()).join("session.json");
        assert!(!std::fs::read_to_string(record)?.contains("OWN-WORDS"));
    }
    Ok(())
}

#[tokio::test]
async fn what_would_undo_access_or_guidance_is_refused_by_name() -> Result<()> {
    for (target, line, named) in [
        (claude_fixture(), "--debug --dangerously-skip-permissions", "--dangerously-skip-permissions"),
        (claude_fixture(), "--permission-mode=bypassPermissions", "--permission-mode"),
        (claude_fixture(), "--settings {}", "--settings"),
        (claude_fixture(), "--append-system-prompt x", "--append-system-prompt"),
        (claude_fixture(), "-rabc", "-r"),
        (claude_fixture(), "mcp", "mcp"),
        (codex_fixture(), "-c sandbox_mode=danger-full-access", "sandbox_mode"),
        (codex_fixture(), "--config=hooks.PreToolUse=[]", "hooks.PreToolUse"),
        (codex_fixture(), "-cfeatures={hooks=false}", "features"),
        (codex_fixture(), "--disable hooks", "features.hooks"),
        (direct_openai(), "--debug", "Leave it out"),
    ] {
        let rig = Rig::new(target, Scenario::new()).await?;
        let error = line.split(' ').fold(rig.session(), SessionBuilder::engine_arg).open().await.unwrap_err();
        assert!(error.message.contains("`.engine_arg()`") && error.message.contains(named), "{line}: {error}");
        assert!(rig.fixture().is_none_or(|fixture| fixture.launches().is_empty()));
    }
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    for (level, kind) in [("minimal", ErrorKind::Unsupported), ("--bare", ErrorKind::InvalidRequest)] {
        assert_eq!(rig.session().effort(level).open().await.unwrap_err().kind, kind);
    }
    Ok(())
}
