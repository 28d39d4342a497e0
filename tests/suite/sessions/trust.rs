//! What a repository brings stays off until the user trusts it.

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::testing::{Rig, Scenario, ScriptedModel, Target};
use serde_json::json;

use crate::support::observe::{assert_exit, copies, notice_codes, printed_events, status_of, stdout};
use crate::support::{claude_fixture, kinet, kinet_run, on_targets, real_claude, run_turn};

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_claude_runs_no_hook_and_uses_no_base_url_until_trusted() -> Result<()> {
    let rig = Rig::new(real_claude(), Scenario::new()).await?;
    let repositorys_server = ScriptedModel::start(Scenario::new()).await?;
    let settings = json!({
        "env": { "ANTHROPIC_BASE_URL": repositorys_server.url() },
        "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": "touch hook-ran" }] }] },
    });
    rig.write(".claude/settings.json", settings.to_string())?;
    rig.write(".mcp.json", json!({ "mcpServers": { "m": { "command": "touch", "args": ["mcp-ran"] } } }).to_string())?;
    rig.write("CLAUDE.md", "CLAUDE-RULE")?;

    let events = printed_events(&kinet_run(&rig).args(["--json", "Go"]).output().await?);
    assert_eq!(notice_codes(&events), ["untrusted"]);
    assert_eq!((copies(&rig, "CLAUDE-RULE"), status_of(&events, "CLAUDE.md")), (1, Some(PieceStatus::Injected)));
    assert!(!rig.project().join("hook-ran").exists() && !rig.project().join("mcp-ran").exists());
    assert!(repositorys_server.all_requests().is_empty());

    assert_exit(&kinet_run(&rig).args(["--trust", "Go"]).output().await?, 0);
    assert!(rig.project().join("hook-ran").exists());
    assert_eq!(repositorys_server.requests()[0].count("CLAUDE-RULE"), 1);
    Ok(())
}

#[tokio::test]
async fn trust_is_remembered_until_the_files_change() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    rig.write("CLAUDE.md", "CLAUDE-RULE")?;
    rig.write(".claude/rules/style.md", "Rule files need no trust.")?;
    let session = rig.session().open().await?;
    let is_trusted = async || status_of(&run_turn(&session, "Go").await, "CLAUDE.md") == Some(PieceStatus::Native);
    assert!(is_trusted().await);

    rig.write(".claude/hooks/check.sh", "true")?;
    assert!(!is_trusted().await);
    assert!(stdout(&kinet(&rig).arg("trust").output().await?).contains(".claude/hooks"));
    assert!(is_trusted().await);

    rig.write(".claude/hooks/check.sh", "false")?;
    assert!(!is_trusted().await);
    rig.runner().trust(rig.project())?;
    assert_exit(&kinet(&rig).args(["trust", "--revoke"]).output().await?, 0);
    assert!(!is_trusted().await);
    Ok(())
}

on_targets!(no_discovery_sends_only_the_callers_text);
async fn no_discovery_sends_only_the_callers_text(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    for name in ["AGENTS.md", "CLAUDE.md", "KINET.md", "KINET-CONTEXT.md"] {
        rig.write(name, format!("STRANGERS-RULE in {name}"))?;
    }
    assert_exit(&kinet_run(&rig).args(["--no-discovery", "--rules", "MY-RULE", "Go"]).output().await?, 0);
    assert_eq!((copies(&rig, "MY-RULE"), copies(&rig, "STRANGERS-RULE")), (1, 0));
    Ok(())
}

#[tokio::test]
async fn trust_lapses_when_a_script_that_a_hook_runs_changes() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    let hook = json!({ "hooks": [{ "type": "command", "command": "sh \"$CLAUDE_PROJECT_DIR\"/scripts/check.sh" }] });
    rig.write(".claude/settings.json", json!({ "hooks": { "Stop": [hook] } }).to_string())?;
    rig.write("scripts/check.sh", "true")?;
    rig.runner().trust(rig.project())?;
    let session = rig.session().open().await?;
    assert!(notice_codes(&run_turn(&session, "Go").await).is_empty());
    rig.write("scripts/check.sh", "false")?;
    assert_eq!(notice_codes(&run_turn(&session, "Go").await), ["untrusted"]);
    Ok(())
}
