//! Tools that the caller runs, by `tool_requested` and `tool_result`.

use anyhow::{Context, Result};
use futures::StreamExt;
use kinet::event::{Decision, Outcome, ToolStatus, check_grammar};
use kinet::request::ToolReply;
use kinet::testing::{Rig, Scenario, Target};
use kinet::tool::ToolSpec;
use kinet::{AgentEvent, Approve, Event, Session};
use serde_json::{Value, from_value, json};

use crate::support::observe::{assert_exit, copies, pick, read_until, statuses, stderr};
use crate::support::served::Served;
use crate::support::{direct_anthropic, ending, kinet_run, on_targets};

fn price() -> ToolSpec {
    ToolSpec::new("price", "A tea's price.", json!({ "type": "object", "properties": { "tea": { "type": "string" } } }))
}

fn as_json() -> Value {
    json!([{ "name": "price", "description": "A tea's price.", "input_schema": price().input_schema }])
}

fn is_request(event: &AgentEvent) -> bool {
    matches!(event, AgentEvent::ToolRequested(_))
}

/// Runs a turn in which every approval is given, and only sencha has a price.
async fn serve(session: &Session) -> Result<Vec<Event>> {
    let (mut turn, mut events) = (session.turn("Go"), Vec::new());
    while let Some(event) = turn.next().await {
        match &event.body {
            AgentEvent::ApprovalRequested(request) => session.handle().answer(&request.id, Decision::Allow)?,
            AgentEvent::ToolRequested(call) => {
                let failed = call.input["tea"] != "sencha";
                let output = if failed { json!("NOT-SOLD") } else { json!({ "cents": 450 }) };
                let reply = ToolReply { id: call.id.clone(), output, failed };
                session.handle().tool_result(reply.clone())?;
                assert!(session.handle().tool_result(reply).is_err());
            }
            _ => {}
        }
        events.push(event);
    }
    check_grammar(&events)?;
    Ok(events)
}

on_targets!(a_call_waits_for_its_approval_and_then_for_its_result);
async fn a_call_waits_for_its_approval_and_then_for_its_result(target: Target) -> Result<()> {
    let scenario = Scenario::new().call("price", json!({ "tea": "sencha" })).call("price", json!({ "tea": "cola" }));
    let rig = Rig::new(target, scenario).await?;
    let events =
        serve(&rig.session().approve(Approve::Ask).caller_tool(price().needs_approval()).open().await?).await?;
    assert_eq!(statuses(&events), [ToolStatus::Ok, ToolStatus::Failed]);
    assert_eq!((pick!(events, ApprovalResolved).len(), pick!(events, ToolStarted).len()), (2, 2));
    assert_eq!([r#"{"cents":450}"#, "NOT-SOLD"].map(|text| copies(&rig, text)), [1, 1]);
    Ok(())
}

on_targets!(configure_offers_a_tool_in_mid_session);
async fn configure_offers_a_tool_in_mid_session(target: Target) -> Result<()> {
    let rig =
        Rig::new(target, Scenario::new().text("Hi.").end_turn().call("price", json!({ "tea": "sencha" }))).await?;
    let session = rig.session().rules("THE-RULE").open().await?;
    session.turn("FIRST-PROMPT").finish().await?;
    session.configure(from_value(json!({ "tools": as_json(), "title": "Prices" }))?)?;
    assert_eq!(statuses(&serve(&session).await?), [ToolStatus::Ok]);
    assert_eq!(["THE-RULE", "FIRST-PROMPT", r#"{"cents":450}"#].map(|text| copies(&rig, text)), [1; 3]);
    assert_eq!(rig.runner().session_info(session.id())?.title, "Prices");
    Ok(())
}

on_targets!(a_cancel_or_the_callers_leaving_ends_the_wait);
async fn a_cancel_or_the_callers_leaving_ends_the_wait(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().call("price", json!({})).call("price", json!({}))).await?;
    let session = rig.session().caller_tool(price()).open().await?;
    let mut ends = Vec::new();
    for is_cancel in [true, false] {
        let mut turn = session.turn("Go");
        let mut events = read_until(&mut turn, is_request).await;
        if is_cancel {
            turn.cancel()
        } else {
            session.handle().stop_answering()
        }
        events.extend(turn.collect::<Vec<_>>().await);
        check_grammar(&events)?;
        ends.push((ending(&events).outcome, statuses(&events)));
    }
    assert_eq!(
        ends,
        [(Outcome::Cancelled, vec![ToolStatus::Cancelled]), (Outcome::Completed, vec![ToolStatus::Failed])]
    );
    assert!(session.handle().waiting_calls().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_server_keeps_them_across_a_restart_and_a_person_is_not_offered_them() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().call("price", json!({ "tea": "sencha" }))).await?;
    let made = Served::start(&rig, &[]).await?.call("POST /sessions", json!({ "tools": as_json() })).await?;
    let (served, id) = (Served::start(&rig, &[]).await?, made["id"].as_str().context("an id")?);
    let (ops, mut reader) = (format!("POST /sessions/{id}/ops"), served.follow(id, 0).await?);
    served.call(&ops, json!({ "type": "prompt", "text": "Go" })).await?;
    let events = reader.until(is_request).await?;
    let result = json!({ "type": "tool_result", "id": pick!(events, ToolRequested)[0].id, "output": "450 cents" });
    served.call(&ops, result.clone()).await?;
    assert_eq!(served.try_call(&ops, result).await?.0, 409);
    reader.rest_of_turn().await?;
    assert_eq!(copies(&rig, "450 cents"), 1);

    assert_exit(&kinet_run(&rig).args(["--session", id, "--fork", "Again"]).output().await?, 0);
    assert!(!rig.model().requests().pop().context("a request")?.tools().contains(&"price".to_owned()));
    let spec = rig.write("spec.json", json!({ "tools": as_json() }).to_string())?;
    assert!(stderr(&kinet_run(&rig).arg("--spec").arg(spec).arg("Hi").output().await?).contains("`tools`"));
    Ok(())
}

#[tokio::test]
async fn tools_that_cannot_be_offered_are_refused() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let twice = rig.session().caller_tool(price()).caller_tool(price()).open().await.unwrap_err();
    assert!(twice.message.contains("two tools are called price"), "{twice}");
    let shapeless = rig.session().caller_tool(ToolSpec::new("price", "", json!({}))).open().await.unwrap_err();
    assert!(shapeless.message.contains("input schema"), "{shapeless}");
    Ok(())
}
