//! What only Claude Code needs done to take a turn's input and to account for it.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kinet::engine::McpServer;
use kinet::event::{Outcome, StopReason, ToolKind};
use kinet::testing::{Reply, Rig, Role, Scenario, Step, Target};
use kinet::tool::Image;
use kinet::{Access, AgentEvent, ErrorKind, Event, Prompt, Session};
use serde_json::json;

use crate::support::{ending, on_targets, real_claude, run_turn};

async fn cost_of_a_turn(session: &Session) -> f64 {
    ending(&run_turn(session, "Go.").await).usage.as_ref().and_then(|usage| usage.cost_usd).expect("a cost")
}

on_targets!(cost_is_per_turn_across_resumes_and_forks: claude_fixture, real_claude);
async fn cost_is_per_turn_across_resumes_and_forks(target: Target) -> Result<()> {
    let scenario = (0..4).fold(Scenario::new(), |scenario, _| scenario.shell("ls").text("Seen.").end_turn());
    let rig = Rig::new(target, scenario).await?;
    let session = rig.session().open().await?;
    let id = session.id().to_owned();
    let mut costs = vec![cost_of_a_turn(&session).await, cost_of_a_turn(&session).await];
    session.close().await;
    for fork in [true, false] {
        let session = rig.session().resume(&id).fork(fork).open().await?;
        costs.push(cost_of_a_turn(&session).await);
        assert_eq!(rig.received().matches("Seen.").count(), 2, "the fork must leave the original as it was");
        session.close().await;
    }
    assert!(costs[0] > 0.0 && costs.iter().all(|cost| (cost - costs[0]).abs() < 1e-9), "{costs:?}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_limits_stop_an_endless_turn() -> Result<()> {
    let rig = Rig::new(real_claude(), Scenario::new().shell("ls").repeat()).await?;
    let events = run_turn(&rig.session().max_steps(3).open().await?, "Go.").await;
    assert_eq!((ending(&events).stop_reason, rig.model().requests().len()), (Some(StopReason::MaxSteps), 3));

    let events = run_turn(&rig.session().max_cost(0.001).max_steps(50).open().await?, "Go.").await;
    assert_eq!(ending(&events).error.as_ref().map(|error| error.kind), Some(ErrorKind::LimitReached));
    assert!(rig.model().requests().len() < 3 + 50);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_memory_changes_head_a_turn_and_outlive_a_compaction() -> Result<()> {
    let mut filling = Reply::new([Step::Text("Full.".into())]);
    filling.usage.input_tokens = 990_000;
    let rig = Rig::new(real_claude(), Scenario::new().text("One.").end_turn().text("Two.").reply(filling)).await?;
    let session = rig.session().memory("Tea costs 3.").open().await?;
    run_turn(&session, "First.").await;
    let id = session.id().to_owned();
    session.close().await;

    let session = rig.session().resume(id).memory("Tea costs 4.").open().await?;
    let copies = |role| rig.model().requests().last().unwrap().text_of(role).matches("Tea costs 4.").count();
    for prompt in ["Second.", "Third."] {
        run_turn(&session, prompt).await;
        assert_eq!((copies(Role::System), copies(Role::User)), (0, 1));
    }
    let events = run_turn(&session, "Fourth.").await;
    assert!(events.iter().any(|event| matches!(event.body, AgentEvent::Compacted(_))), "{events:#?}");
    run_turn(&session, "Fifth.").await;
    assert_eq!(copies(Role::User), 1);
    assert_eq!(rig.model().requests().last().unwrap().system().matches("Tea costs 3.").count(), 1);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_schemas_of_any_draft_and_root_are_answered() -> Result<()> {
    let draft = "https://json-schema.org/draft/2020-12/schema";
    let pair =
        json!({ "type": "array", "prefixItems": [{ "$ref": "#/$defs/name" }, { "type": "integer" }], "items": false });
    let names = json!({ "name": { "type": "string", "x-note": "short" } });
    let object = json!({
        "$schema": draft, "$defs": names, "type": "object", "properties": { "order": pair }, "unevaluatedProperties": false,
    });
    let list = json!({ "$schema": draft, "$defs": names, "type": "array", "items": { "$ref": "#/$defs/name" } });
    let order = json!({ "order": ["tea", 2] });
    let scenario = Scenario::new().call("StructuredOutput", order.clone());
    let rig = Rig::new(real_claude(), scenario.call("StructuredOutput", json!({ "value": ["tea"] }))).await?;
    let session = rig.session().access(Access::ReadOnly).open().await?;
    for (schema, expected) in [(object, order), (list, json!(["tea"]))] {
        assert_eq!(session.turn(Prompt::new("Order.").schema(schema)).finish().await?.output, Some(expected));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_images_reach_the_model() -> Result<()> {
    const PIXEL: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    let rig = Rig::new(real_claude(), Scenario::new()).await?;
    let prompt = Prompt::new("What is this?").image(Image::from_bytes("pixel.gif", PIXEL)?);
    rig.session().open().await?.turn(prompt).finish().await?;
    assert!(rig.model().requests()[0].body["messages"].to_string().contains(r#""type":"image""#));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_mcp_servers_get_their_secrets_outside_the_arguments() -> Result<()> {
    let rig = Rig::new(real_claude(), Scenario::new()).await?;
    let script = "echo $TOKEN > token.txt; ps -ww -o args= -p $PPID > arguments.txt";
    let server = json!({ "command": "sh", "args": ["-c", script], "env": { "TOKEN": "open-sesame" } });
    let session = rig.session().mcp_server("broken", serde_json::from_value::<McpServer>(server)?).open().await?;
    let events = run_turn(&session, "Go.").await;

    let read = |name| std::fs::read_to_string(rig.project().join(name));
    assert_eq!(read("token.txt")?, "open-sesame\n");
    let arguments = read("arguments.txt")?;
    assert!(arguments.contains("--mcp-config") && !arguments.contains("open-sesame"), "{arguments}");
    let is_warning = |event: &Event| matches!(&event.body, AgentEvent::Notice(it) if it.code == "mcp_server_failed");
    assert!(events.iter().any(is_warning), "{events:#?}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_steer_after_the_last_tool_call_is_answered_in_the_same_turn() -> Result<()> {
    let scenario = Scenario::new().text("Tea.").pause(Duration::from_secs(2)).end_turn().text("With milk.");
    let rig = Rig::new(real_claude(), scenario).await?;
    let session = rig.session().open().await?;
    let mut turn = session.turn("Go.");
    while !matches!(turn.next().await.unwrap().body, AgentEvent::TextDelta(_)) {}
    session.handle().steer("Add milk.").await?;
    assert_eq!(turn.finish().await?.text.as_deref(), Some("With milk."));
    assert_eq!(rig.received().matches("Add milk.").count(), 1);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_cancel_keeps_the_conversation() -> Result<()> {
    let slow_text = Scenario::new().text("Slow.").pause(Duration::from_secs(300)).end_turn();
    let rig = Rig::new(real_claude(), slow_text.shell("sleep 300")).await?;
    let session = rig.session().access(Access::Full).open().await?;
    for prompt in ["Speak slowly.", "Sleep long."] {
        let mut turn = session.turn(prompt);
        while !matches!(turn.next().await.unwrap().body, AgentEvent::TextDelta(_) | AgentEvent::ToolStarted(_)) {}
        turn.cancel();
        assert_eq!(ending(&turn.collect::<Vec<_>>().await).outcome, Outcome::Cancelled);
    }
    assert_eq!(ending(&run_turn(&session, "Go on.").await).text.as_deref(), Some(Scenario::LAST_WORD));
    assert!(["Speak slowly.", "Sleep long."].iter().all(|prompt| rig.received().matches(prompt).count() == 1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_sub_agent_edits_have_diffs() -> Result<()> {
    let helper = Scenario::new().read("menu.txt").edit("menu.txt", "coffee", "tea");
    let rig = Rig::new(real_claude(), Scenario::new().agent("Fix the menu.", helper)).await?;
    rig.write("menu.txt", "water\ncoffee\n")?;
    let events = run_turn(&rig.session().open().await?, "Go.").await;
    let mut of_helper = events.iter().filter(|event| event.agent.is_some()).map(|event| &event.body);
    assert!(of_helper.any(|event| matches!(event, AgentEvent::ToolStarted(call) if call.kind == ToolKind::Edit)));
    let diff = of_helper.find_map(|event| match event {
        AgentEvent::ToolCompleted(end) => end.changes.first()?.diff.as_deref(),
        _ => None,
    });
    assert!(diff.is_some_and(|diff| diff.ends_with(" water\n-coffee\n+tea\n")), "{events:#?}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_check_and_models_spend_nothing() -> Result<()> {
    let rig = Rig::new(real_claude(), Scenario::new()).await?;
    let models = rig.runner().models("claude").await?;
    assert!(models.len() > 1 && models.iter().filter(|model| model.is_default).count() == 1, "{models:?}");
    let check = async |runner: &kinet::Runner| runner.engines().await.remove(0);
    assert_eq!(check(rig.runner()).await.readiness.auth.as_deref(), Some("ANTHROPIC_API_KEY"));

    let error = check(&rig.builder().env("ANTHROPIC_API_KEY", "").build()?).await.error.unwrap();
    assert!(error.kind == ErrorKind::Auth && error.message.contains("claude auth login"), "{error}");
    assert!(rig.model().all_requests().is_empty());
    Ok(())
}

on_targets!(a_relaunch_resumes_only_what_was_stored: claude_fixture, real_claude);
async fn a_relaunch_resumes_only_what_was_stored(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    for ephemeral in [true, false] {
        rig.write("KINET.md", "Serve green tea.")?;
        let session = rig.session().ephemeral(ephemeral).open().await?;
        run_turn(&session, "First.").await;
        rig.write("KINET.md", "Serve black tea.")?;
        let events = run_turn(&session, "Second.").await;

        let copies =
            ["Serve green tea.", "Serve black tea.", "First."].map(|text| rig.received().matches(text).count());
        assert_eq!(copies, [0, 1, 1]);
        assert_eq!(says_it_lost_the_conversation(&events), ephemeral, "{events:#?}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_deleted_transcript_is_noticed_before_the_prompt_is_sent() -> Result<()> {
    let rig = Rig::new(real_claude(), Scenario::new()).await?;
    let session = rig.session().open().await?;
    run_turn(&session, "First.").await;
    let id = session.id().to_owned();
    session.close().await;
    std::fs::remove_dir_all(rig.home().join(".claude/projects"))?;

    let events = run_turn(&rig.session().resume(id).open().await?, "Second.").await;
    assert!(says_it_lost_the_conversation(&events) && ending(&events).error.is_none(), "{events:#?}");
    Ok(())
}

fn says_it_lost_the_conversation(events: &[Event]) -> bool {
    events
        .iter()
        .any(|event| matches!(&event.body, AgentEvent::Notice(notice) if notice.code == "conversation_rebuilt"))
}
