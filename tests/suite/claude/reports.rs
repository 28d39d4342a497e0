//! What Claude Code does besides answering, which must not stay hidden.

use anyhow::Result;
use futures::StreamExt;
use kinet::engine::McpServer;
use kinet::event::{Answer, Decision, check_grammar};
use kinet::testing::{Rig, Scenario, Step};
use kinet::{Access, AgentEvent, Approve};
use serde_json::json;

use crate::support::observe::{copies, pick, read_until, stderr, stdout};
use crate::support::{ending, in_repository, kinet_run, real_claude, run_turn};

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_fallback_after_a_refusal_is_told_and_voids_the_refused_text() -> Result<()> {
    // The CLI goes on from the first refusal with the same model, and keeps that text.
    let refused = Scenario::new().text("Kept.").step(Step::Refusal).text("VOID").step(Step::Refusal);
    let rig = Rig::new(real_claude(), refused.text("Answered.")).await?;
    // The scripted refusal names no category, and for such a one the CLI falls back only when told to.
    let runner = rig.builder().env("CLAUDE_CODE_REFUSAL_FALLBACK_CATCH_ALL", "1").build()?;
    let session = rig.session_on(&runner).open().await?;
    let events = run_turn(&session, "Go.").await;
    let models: Vec<_> = rig.model().requests().into_iter().map(|request| request.model).collect();
    assert_ne!(models[0], models[2]);

    let told = pick!(events, Notice).into_iter().find(|notice| notice.code == "model_fallback");
    assert!(told.is_some_and(|told| models.iter().all(|model| told.message.contains(model))), "{events:#?}");
    let texts: Vec<_> = pick!(events, TextCompleted).iter().map(|whole| whole.text.as_str()).collect();
    assert_eq!((texts, pick!(events, Retracted).len()), (vec!["Kept.", "Answered."], 1));
    for events in [events, run_turn(&session, "Again.").await] {
        let counted = ending(&events).usage.as_ref().and_then(|usage| usage.model.as_ref());
        assert_eq!(counted, Some(&models[2]));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_progress_updates_are_shown_beside_the_answer() -> Result<()> {
    let rig = Rig::new(real_claude(), Scenario::new().reasoning("Looking around.").shell("ls").text("Seen.")).await?;
    let output = kinet_run(&rig).arg("Go.").output().await?;
    assert_eq!(rig.model().requests()[0].body["thinking"]["display"], "updates");
    assert!(stderr(&output).contains("Looking around.\n• Run ls"), "{}", stderr(&output));
    assert_eq!(stdout(&output), "Seen.\n");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_mcp_servers_question_reaches_the_user() -> Result<()> {
    let cups = json!({ "cups": { "type": "integer" } });
    for (fields, id, choice, expected) in
        [(cups, "cups", "2", "action:accept,content:{cups:2}"), (json!({}), "confirm", "no", "action:decline")]
    {
        let rig = Rig::new(real_claude(), Scenario::new().call("mcp__shop__order", json!({}))).await?;
        let mut server = McpServer::stdio(in_repository("fixtures/mcp/asker.sh").to_string_lossy(), [""; 0]);
        let form = json!({ "message": "Some tea?", "requestedSchema": { "type": "object", "properties": fields } });
        server.env.insert("FORM".into(), form.to_string());
        let session =
            rig.session().access(Access::Full).approve(Approve::Ask).mcp_server("shop", server).open().await?;
        let mut turn = session.turn("Go.");
        let mut events = read_until(&mut turn, |event| matches!(event, AgentEvent::ApprovalRequested(_))).await;
        let asked = pick!(events, ApprovalRequested)[0];
        assert_eq!((&asked.tool_id, &*asked.questions[0].id), (&pick!(events, ToolStarted)[0].id, id));
        assert_eq!(asked.reason.as_deref(), Some("The MCP server shop asks: Some tea?"));
        session.handle().answer(&asked.id, Answer::from(Decision::Allow).with_choice(id, choice))?;
        events.extend(turn.collect::<Vec<_>>().await);
        assert_eq!((check_grammar(&events), copies(&rig, expected)), (Ok(()), 1), "{}", rig.received());
    }
    Ok(())
}
