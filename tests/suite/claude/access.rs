//! Access and trust on the real Claude Code, against settings that would allow more.

use std::fs;

use anyhow::Result;
use futures::StreamExt;
use kinet::event::{Answer, ApprovalRequested, Decision, ToolStatus};
use kinet::testing::{Cli, Rig, Scenario};
use kinet::{Access, AgentEvent, Approve, Session};
use serde_json::json;

use crate::support::observe::statuses;
use crate::support::{ending, installed, real_claude, run_turn};

/// A rig whose user lets Claude Code do anything unasked.
async fn permissive_rig(scenario: Scenario) -> Result<Rig> {
    let rig = Rig::new(real_claude(), scenario).await?;
    let settings = json!({ "permissions": { "allow": ["Bash", "Write", "Edit"], "defaultMode": "acceptEdits" } });
    rig.write(rig.home().join(".claude/settings.json"), settings.to_string())?;
    Ok(rig)
}

/// Runs a turn, gives each request the same answer, and returns the requests.
async fn answering(session: &Session, answer: Answer) -> Vec<ApprovalRequested> {
    let mut requests = Vec::new();
    let mut turn = session.turn("Go.");
    while let Some(event) = turn.next().await {
        if let AgentEvent::ApprovalRequested(request) = event.body {
            // What was allowed for the session is resolved already.
            let _ = session.handle().answer(&request.id, answer.clone());
            requests.push(request);
        }
    }
    requests
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_read_only_searches_but_never_writes() -> Result<()> {
    use ToolStatus::{Denied, Failed, Ok as Done};

    let searches = Scenario::new().shell("grep -rn oolong . | head -1").read("../home/notes.txt");
    let writes = searches.write("new.txt", "x").shell("cat menu.txt > new.txt");
    let rig = permissive_rig(writes.agent("Write it.", Scenario::new().shell("touch new.txt"))).await?;
    rig.write("menu.txt", "oolong tea\n")?;
    rig.write(rig.home().join("notes.txt"), "kept outside\n")?;
    let session = rig.session().access(Access::ReadOnly).approve(Approve::Allow).open().await?;
    let events = run_turn(&session, "Go.").await;

    assert_eq!(statuses(&events), [Done, Done, Denied, Failed, Failed, Done]);
    assert!(rig.received().contains("menu.txt:1:oolong tea") && rig.received().contains("kept outside"));
    assert!(!rig.project().join("new.txt").exists());
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_read_only_holds_in_bare_mode_which_runs_no_hook() -> Result<()> {
    let rig = permissive_rig(Scenario::new().shell("ls").shell("touch new.txt")).await?;
    let runner = rig.builder().env("CLAUDE_CODE_SIMPLE", "1").build()?;
    let session = rig.session_on(&runner).access(Access::ReadOnly).approve(Approve::Allow).open().await?;
    assert_eq!(statuses(&run_turn(&session, "Go.").await), [ToolStatus::Ok, ToolStatus::Failed]);
    assert!(!rig.project().join("new.txt").exists());
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_workspace_asks_before_an_edit_leaves_it() -> Result<()> {
    let scenario = Scenario::new().write("in.txt", "in\n").write("../out.txt", "out\n").write("link/out.txt", "out\n");
    let rig = permissive_rig(scenario).await?;
    std::os::unix::fs::symlink(rig.home(), rig.project().join("link"))?;
    let session = rig.session().approve(Approve::Ask).open().await?;
    let requests = answering(&session, Answer::from(Decision::Deny).with_message("Stay inside.")).await;

    assert_eq!(requests.len(), 2, "{requests:#?}");
    assert!(requests.iter().all(|request| request.changes[0].diff.as_ref().unwrap().ends_with("+out\n")));
    assert!(rig.project().join("in.txt").exists());
    assert!(!rig.project().join("../out.txt").exists() && !rig.home().join("out.txt").exists());
    assert!(rig.received().contains("Stay inside."));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_approval_for_the_session_writes_no_settings() -> Result<()> {
    const COMMAND: &str = "sh -c 'echo ran >> log.txt'";
    let input = json!({ "command": COMMAND, "dangerouslyDisableSandbox": true });
    let rig = Rig::new(real_claude(), Scenario::new().call("Bash", input.clone()).call("Bash", input)).await?;
    let session = rig.session().approve(Approve::Ask).open().await?;
    let requests = answering(&session, Decision::AllowSession.into()).await;

    assert_eq!(requests[0].command.as_deref(), Some(COMMAND));
    assert_eq!(fs::read_to_string(rig.project().join("log.txt"))?, "ran\nran\n");
    assert!(!rig.project().join(".claude").exists());
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_questions_reach_the_user_at_full_access() -> Result<()> {
    let options = ["Green", "Black"].map(|label| json!({ "label": label, "description": label }));
    let question = json!({ "question": "Which tea?", "header": "Tea", "options": options, "multiSelect": false });
    let rig =
        Rig::new(real_claude(), Scenario::new().call("AskUserQuestion", json!({ "questions": [question] }))).await?;
    let session = rig.session().access(Access::Full).approve(Approve::Ask).open().await?;
    let requests = answering(&session, Answer::from(Decision::Allow).with_choice("q1", "Oolong")).await;

    assert_eq!(requests[0].questions[0].text, "Which tea?");
    assert_eq!(requests[0].questions[0].options, ["Green", "Black"]);
    assert!(rig.received().contains(r#""Which tea?"="Oolong""#), "{}", rig.received());
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_repository_settings_run_only_when_trusted() -> Result<()> {
    let rig = Rig::new(real_claude(), Scenario::new()).await?;
    let hook = json!({ "hooks": [{ "type": "command", "command": "touch hooked" }] });
    rig.write(".claude/settings.json", json!({ "hooks": { "UserPromptSubmit": [hook] } }).to_string())?;
    rig.write("CLAUDE.md", "The project's rule.")?;
    rig.write(rig.home().join(".claude/CLAUDE.md"), "The user's rule.")?;
    for trusted in [false, true] {
        let session = rig.session().trust(trusted).open().await?;
        assert_eq!(ending(&run_turn(&session, "Go.").await).error, None);
        assert_eq!(rig.project().join("hooked").exists(), trusted);
        for rule in ["The project's rule.", "The user's rule."] {
            assert_eq!(rig.received().matches(rule).count(), 1, "{rule} with trust {trusted}");
        }
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_session_without_discovery_loads_no_project_file() -> Result<()> {
    for (name, trusted) in [("CLAUDE.md", false), ("CLAUDE.md", true), ("AGENTS.md", false), ("AGENTS.md", true)] {
        let rig = Rig::new(real_claude(), Scenario::new().read("sub/menu.txt")).await?;
        rig.write("sub/menu.txt", "oolong")?;
        rig.write(".claude/settings.json", "{}")?;
        for path in [name, &format!("sub/{name}"), ".claude/rules/rule.md"] {
            rig.write(path, "A stranger's rule.")?;
        }
        run_turn(&rig.session().discovery(false).trust(trusted).open().await?, "Go.").await;
        let received = rig.received();
        assert!(received.contains("oolong") && !received.contains("A stranger's rule."), "{name}, trust {trusted}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_settings_in_the_command_count_beside_kinets() -> Result<()> {
    let rig = Rig::new(real_claude(), Scenario::new().shell("echo $TEA; touch ../home/a")).await?;
    let settings = rig.write("../home/mine.json", r#"{"env": {"TEA": "oolong"}, "sandbox": {"enabled": false}}"#)?;
    let runner =
        rig.builder().engine_command("claude", [installed(Cli::Claude), "--settings".into(), settings]).build()?;
    run_turn(&rig.session_on(&runner).open().await?, "Go.").await;
    assert!(rig.received().contains("oolong") && !rig.home().join("a").exists());
    Ok(())
}
