//! A tool that is written once runs in this process for every engine.

use anyhow::Result;
use async_trait::async_trait;
use futures::StreamExt;
use kinet::event::{Outcome, ToolKind, ToolStatus};
use kinet::testing::{Rig, Scenario, Target};
use kinet::tool::{Tool, ToolContext, ToolResult, ToolSpec};
use kinet::{Access, AgentEvent, Approve, Error, Event};
use serde_json::{Value, json};

use crate::support::observe::{copies, error_kind, notice_codes, pick, processes, read_until};
use crate::support::{direct_openai, ending, on_targets, run_turn};

#[path = "../../../examples/host_tool.rs"]
#[allow(dead_code, reason = "the example's main is not called here")]
mod example;

/// Does what its input says.
struct Puppet(ToolSpec);

fn puppet(name: &str) -> ToolSpec {
    ToolSpec::new(name, "A test tool.", json!({ "type": "object", "properties": { "act": { "type": "string" } } }))
}

#[async_trait]
impl Tool for Puppet {
    fn spec(&self) -> ToolSpec {
        self.0.clone()
    }

    async fn call(&self, input: Value, _: &ToolContext) -> Result<ToolResult, Error> {
        match input["act"].as_str() {
            Some("hang") => std::future::pending().await,
            Some("panic") => std::panic::resume_unwind(Box::new("on purpose")),
            _ => Ok(format!("RAN-{}", self.0.name).into()),
        }
    }
}

fn statuses(events: &[Event]) -> Vec<ToolStatus> {
    pick!(events, ToolCompleted).iter().map(|tool| tool.status).collect()
}

on_targets!(the_example_tool_and_the_index_are_called);
async fn the_example_tool_and_the_index_are_called(target: Target) -> Result<()> {
    let scenario = Scenario::new().call("price", json!({ "tea": "sencha" })).call("price", json!({ "tea": "cola" }));
    let rig = Rig::new(target, scenario.call("project_index", json!({ "symbol": "brew" }))).await?;
    rig.write("src/kettle.rs", "pub fn brew() {}\n")?;
    let runner = rig.builder().tool(example::PriceList).build()?;
    let events = run_turn(&rig.session_on(&runner).access(Access::ReadOnly).open().await?, "Go").await;

    let names: Vec<_> = pick!(events, ToolStarted).iter().map(|tool| tool.name.as_str()).collect();
    assert_eq!(
        (names, statuses(&events)),
        (vec!["price", "price", "project_index"], vec![ToolStatus::Ok, ToolStatus::Failed, ToolStatus::Ok])
    );
    assert_eq!(["450 cents", "sells only sencha", "src/kettle.rs"].map(|text| copies(&rig, text)), [1; 3]);
    Ok(())
}

on_targets!(tools_work_after_a_resume_and_when_the_set_has_changed);
async fn tools_work_after_a_resume_and_when_the_set_has_changed(target: Target) -> Result<()> {
    let names = ["first", "first", "second"];
    let rig = Rig::new(
        target,
        names.iter().fold(Scenario::new(), |all, name| all.call(*name, json!({})).text("Over.").end_turn()),
    )
    .await?;
    for (turn, name) in names.into_iter().enumerate() {
        let runner = rig.builder().tool(Puppet(puppet(name).kind(ToolKind::Fetch))).build()?;
        let session =
            if turn == 0 { rig.session_on(&runner) } else { rig.session_on(&runner).resume_latest() }.open().await?;
        let events = run_turn(&session, &format!("PROMPT-{turn}")).await;
        session.close().await;

        assert_eq!(pick!(events, ToolCompleted)[0].output, Some(format!("RAN-{name}")));
        assert_eq!((pick!(events, ToolStarted)[0].kind, copies(&rig, "PROMPT-0")), (ToolKind::Fetch, 1));
        let needs_new_thread = rig.target().engine() == "codex" && name == "second";
        assert_eq!(notice_codes(&events).contains(&"conversation_rebuilt"), needs_new_thread);
    }
    Ok(())
}

on_targets!(access_and_approval_apply_to_host_tools);
async fn access_and_approval_apply_to_host_tools(target: Target) -> Result<()> {
    let cases = [
        (Access::ReadOnly, Approve::Allow, [ToolStatus::Denied, ToolStatus::Denied]),
        (Access::Workspace, Approve::Deny, [ToolStatus::Ok, ToolStatus::Denied]),
        (Access::Workspace, Approve::Allow, [ToolStatus::Ok, ToolStatus::Ok]),
    ];
    for (access, policy, expected) in cases {
        let rig = Rig::new(target.clone(), Scenario::new().call("plain", json!({})).call("guarded", json!({}))).await?;
        let runner =
            rig.builder().tool(Puppet(puppet("plain"))).tool(Puppet(puppet("guarded").needs_approval())).build()?;
        let events = run_turn(&rig.session_on(&runner).access(access).approve(policy).open().await?, "Go").await;
        assert_eq!(statuses(&events), expected);
        assert_eq!(copies(&rig, "RAN-"), expected.iter().filter(|status| **status == ToolStatus::Ok).count());
    }
    Ok(())
}

on_targets!(a_tool_that_panics_or_hangs_costs_only_its_call);
async fn a_tool_that_panics_or_hangs_costs_only_its_call(target: Target) -> Result<()> {
    let rig =
        Rig::new(target, Scenario::new().call("it", json!({ "act": "panic" })).call("it", json!({ "act": "hang" })))
            .await?;
    let session = rig.session_on(&rig.builder().tool(Puppet(puppet("it"))).build()?).open().await?;
    let mut turn = session.turn("Go");
    let mut events =
        read_until(&mut turn, |event| matches!(event, AgentEvent::ToolStarted(tool) if tool.input["act"] == "hang"))
            .await;
    turn.cancel();
    events.extend(turn.collect::<Vec<_>>().await);

    assert_eq!(
        (ending(&events).outcome, statuses(&events)),
        (Outcome::Cancelled, vec![ToolStatus::Failed, ToolStatus::Cancelled])
    );
    assert_eq!(error_kind(&run_turn(&session, "Go on").await), None);
    Ok(())
}

#[tokio::test]
async fn a_tool_that_no_engine_could_offer_is_refused() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let problem = |specs: Vec<ToolSpec>| {
        specs.into_iter().map(Puppet).fold(rig.builder(), |all, tool| all.tool(tool)).build().unwrap_err().message
    };
    assert!(problem(vec![puppet("two words")]).contains("letters, digits"));
    assert!(problem(vec![puppet("same"), puppet("same")]).contains("two tools"));
    assert!(problem(vec![ToolSpec::new("list", "", json!({ "type": "array" }))]).contains("object"));
    Ok(())
}

#[tokio::test]
async fn direct_starts_the_configs_mcp_servers_and_ends_them() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new().call("mcp__greeter__greet", json!({}))).await?;
    let server = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/mcp/greeter.sh");
    let servers =
        json!({ "mcpServers": { "greeter": { "command": server, "env": { "GREETING": "HELLO-FROM-MCP" } } } });
    rig.write(rig.home().join(".kinet/mcp.json"), servers.to_string())?;
    rig.write(rig.home().join(".kinet/config.toml"), "[mcp_servers.broken]\ncommand = \"false\"")?;
    let session = rig.session_on(&rig.builder().build()?).approve(Approve::Allow).open().await?;
    let events = run_turn(&session, "Go").await;

    assert_eq!((copies(&rig, "HELLO-FROM-MCP"), notice_codes(&events)), (1, vec!["mcp_server_failed"]));
    assert_eq!(processes(&rig).len(), 1);
    session.close().await;
    crate::support::observe::eventually("the server ends", || processes(&rig).is_empty()).await;
    Ok(())
}
