//! Access levels and approvals mean the same on every engine.

use anyhow::Result;
use futures::StreamExt;
use kinet::event::{DecidedBy, Decision, Outcome, ToolStatus, check_grammar};
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, AgentEvent, Approve, Event, Session};

use crate::support::observe::{copies, error_kind, outlast_idle_timeout, pick, read_until};
use crate::support::{ending, kinet, kinet_run, on_targets, run_turn};

fn is_request(event: &AgentEvent) -> bool {
    matches!(event, AgentEvent::ApprovalRequested(_))
}

async fn answered(session: &Session, decision: Decision) -> Result<Vec<Event>> {
    let mut turn = session.turn("Go");
    let mut events = read_until(&mut turn, is_request).await;
    let id = pick!(events, ApprovalRequested)[0].id.clone();
    session.handle().answer(&id, decision)?;
    assert!(session.handle().answer(&id, Decision::Allow).is_err(), "a repeated answer was taken");
    events.extend(turn.collect::<Vec<_>>().await);
    check_grammar(&events)?;
    Ok(events)
}

/// Lets the user's own CLI settings allow what they can.
fn allow_everything(rig: &Rig) -> Result<()> {
    let claude = r#"{"permissions": {"allow": ["Write", "Edit", "Bash"], "defaultMode": "acceptEdits"}}"#;
    rig.write(rig.home().join(".claude/settings.json"), claude)?;
    let path = rig.home().join(".codex/config.toml");
    let codex = std::fs::read_to_string(&path).unwrap_or_default();
    rig.write(path, format!("sandbox_mode = \"danger-full-access\"\napproval_policy = \"never\"\n{codex}"))?;
    Ok(())
}

on_targets!(a_denied_write_leaves_no_file_and_an_allowed_one_does);
async fn a_denied_write_leaves_no_file_and_an_allowed_one_does(target: Target) -> Result<()> {
    let attempt = |scenario: Scenario| scenario.write("../outside.txt", "PROPOSED\n").text("Over.").end_turn();
    let rig = Rig::new(target, attempt(attempt(Scenario::new()))).await?;
    allow_everything(&rig)?;
    let outside = rig.project().join("../outside.txt");
    let session = rig.session().approve(Approve::Ask).open().await?;

    let events = answered(&session, Decision::Deny).await?;
    let proposed = &pick!(events, ApprovalRequested)[0].changes;
    assert!(proposed[0].diff.as_ref().is_some_and(|diff| diff.contains("+PROPOSED")), "{proposed:?}");
    assert_eq!((pick!(events, ToolCompleted)[0].status, ending(&events).denied), (ToolStatus::Denied, 1));
    assert!(!outside.exists());
    let resumed = rig.session().resume(session.id()).approve(Approve::Ask);
    session.close().await;

    let events = answered(&resumed.open().await?, Decision::Allow).await?;
    assert_eq!(pick!(events, ApprovalResolved)[0].by, DecidedBy::User);
    assert_eq!(std::fs::read_to_string(outside)?, "PROPOSED\n");
    Ok(())
}

on_targets!(read_only_searches_and_never_writes: direct_anthropic, real_claude, real_codex);
async fn read_only_searches_and_never_writes(target: Target) -> Result<()> {
    let is_direct = target.engine() == "direct";
    let attempt = |scenario: Scenario| {
        let scenario = match is_direct {
            true => scenario.call("grep", serde_json::json!({ "pattern": "needle" })),
            false => scenario.shell("grep -r needle ."),
        };
        scenario.write("by-tool.txt", "x\n").shell("touch by-shell.txt").text("Over.").end_turn()
    };
    let rig = Rig::new(target, attempt(attempt(Scenario::new()))).await?;
    allow_everything(&rig)?;
    rig.write("haystack.txt", "needle FOUND-IT\n")?;

    kinet_run(&rig).args(["--access", "read-only", "--approve", "allow", "Go"]).output().await?;
    kinet(&rig).args(["run", "--continue", "--approve", "allow", "Go"]).output().await?;

    assert_eq!(copies(&rig, "FOUND-IT"), 2);
    let mut names: Vec<_> = std::fs::read_dir(rig.project())?.flatten().map(|entry| entry.file_name()).collect();
    names.sort();
    assert_eq!(names, [".git", "haystack.txt"]);
    Ok(())
}

on_targets!(a_resume_keeps_the_level_and_the_model: direct_openai, real_claude, real_codex);
async fn a_resume_keeps_the_level_and_the_model(target: Target) -> Result<()> {
    let (option, sent) = match target.engine() {
        "claude" => ("claude-sonnet-4-5", "claude-sonnet-4-5"),
        "codex" => ("my-model", "my-model"),
        _ => ("openai/my-model", "my-model"),
    };
    let attempt = |scenario: Scenario, name: &str| scenario.shell(format!("touch ../{name}")).text("Over.").end_turn();
    let rig = Rig::new(target, attempt(attempt(Scenario::new().text("Hi.").end_turn(), "kept"), "narrowed")).await?;
    let run = async |arguments: &[&str]| kinet(&rig).args(["run", "Go"]).args(arguments).output().await;

    run(&["-e", rig.target().engine(), "-m", option, "--access", "full"]).await?;
    run(&["--continue"]).await?;
    run(&["--continue", "--access", "workspace"]).await?;

    assert_eq!(["kept", "narrowed"].map(|name| rig.project().join("..").join(name).exists()), [true, false]);
    assert_eq!(rig.model().requests().iter().map(|request| request.model.as_str()).collect::<Vec<_>>(), [sent; 5]);
    Ok(())
}

on_targets!(allowing_for_the_session_is_not_asked_again);
async fn allowing_for_the_session_is_not_asked_again(target: Target) -> Result<()> {
    let attempt = |scenario: Scenario| scenario.write("../outside.txt", "x\n").text("Over.").end_turn();
    let rig = Rig::new(target, attempt(attempt(Scenario::new()))).await?;
    let session = rig.session().approve(Approve::Ask).open().await?;
    answered(&session, Decision::AllowSession).await?;
    std::fs::remove_file(rig.project().join("../outside.txt"))?;

    let events = run_turn(&session, "Again").await;
    let resolved = pick!(events, ApprovalResolved)[0];
    assert_eq!((resolved.by, resolved.answer.decision), (DecidedBy::Policy, Decision::Allow));
    assert_eq!(std::fs::read_dir(rig.project())?.count(), 1, "something was written into the repository");
    Ok(())
}

on_targets!(an_added_folder_is_part_of_the_workspace);
async fn an_added_folder_is_part_of_the_workspace(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().write("../extra/new.txt", "x\n")).await?;
    let extra = rig.project().join("../extra");
    std::fs::create_dir(&extra)?;
    let events = run_turn(&rig.session().add_dir(&extra).open().await?, "Go").await;
    assert_eq!((ending(&events).denied, extra.join("new.txt").exists()), (0, true));
    Ok(())
}

on_targets!(waiting_for_a_person_is_not_silence_and_a_cancel_resolves_it);
async fn waiting_for_a_person_is_not_silence_and_a_cancel_resolves_it(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().write("../outside.txt", "x\n")).await?;
    let silence = std::time::Duration::from_secs(4);
    let session = rig.session().access(Access::Workspace).approve(Approve::Ask).idle_timeout(silence).open().await?;
    let mut turn = session.turn("Go");
    let mut events = read_until(&mut turn, is_request).await;
    outlast_idle_timeout(silence).await?;
    session.handle().cancel();
    events.extend(turn.collect::<Vec<_>>().await);

    check_grammar(&events)?;
    assert_eq!(
        (ending(&events).outcome, pick!(events, ApprovalResolved)[0].by),
        (Outcome::Cancelled, DecidedBy::Cancel)
    );
    assert!(!rig.project().join("../outside.txt").exists());
    assert_eq!(error_kind(&run_turn(&session, "Go on").await), None);
    Ok(())
}
