//! Direct's MCP client: a shell script over stdio, and the official SDK's server over HTTP.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use kinet::engine::McpServer;
use kinet::event::ToolStatus::{Denied, Failed, Ok as Done};
use kinet::testing::{Rig, Scenario};
use kinet::{Approve, ErrorKind, SessionBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::tools::{results, rig};
use crate::support::observe::{eventually, notice_codes, pick, processes, signal, statuses};
use crate::support::{in_repository, run_turn};

const TOKEN: &str = "made-up-token-4711";

fn calls(tools: &[&str]) -> Scenario {
    tools.iter().fold(Scenario::new(), |all, tool| all.call(format!("mcp__shop__{tool}"), json!({})))
}

fn with_shop(rig: &Rig, settings: Value) -> Result<SessionBuilder> {
    let runner = rig.builder().env("SHOP_PASS", TOKEN).env("NAME", "Ada").build()?;
    let server: McpServer = serde_json::from_value(settings)?;
    Ok(rig.session_on(&runner).mcp_server("shop", server).timeout(Duration::from_secs(60)))
}

fn remote(url: &str, token: &str) -> Value {
    json!({"type": "http", "url": url, "headers": {"Authorization": format!("Bearer {token}")}})
}

/// The SDK's server, and its URL.
async fn start_server(rig: &Rig) -> Result<(Child, String)> {
    let mut command = Command::new("node");
    command.arg(in_repository("fixtures/tools/servers/mcp.mjs")).arg(TOKEN).env_clear().envs(rig.environment());
    let mut server = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let url = BufReader::new(server.stdout.take().context("no pipe")?).lines().next_line().await?;
    Ok((server, url.context("the server did not start. Run `npm install --prefix fixtures/tools`")?))
}

#[tokio::test]
async fn a_server_gets_its_variables_and_is_started_again_after_it_dies() -> Result<()> {
    let rig = rig(calls(&["greet"])).await?;
    let greeting = "${WORD:-Hello} ${NAME} $NAME ${UNSET}";
    let settings = json!({"command": in_repository("fixtures/mcp/greeter.sh"), "env": {"GREETING": greeting}});
    let session = with_shop(&rig, settings)?.approve(Approve::Allow).open().await?;
    assert_eq!(notice_codes(&run_turn(&session, "Go").await), ["mcp_variable_unset"]);

    signal(Some(processes(&rig)[0].0.cast_unsigned()), rustix::process::Signal::KILL)?;
    eventually("the server dies", || processes(&rig).is_empty()).await;
    rig.model().push(calls(&["greet"]));
    run_turn(&session, "Again").await;
    assert_eq!(results(&rig), ["Hello Ada $NAME ${UNSET}"; 2]);
    session.close().await;
    eventually("the new server ends", || processes(&rig).is_empty()).await;
    Ok(())
}

#[tokio::test]
async fn a_call_that_kills_its_server_fails_and_is_not_made_again() -> Result<()> {
    let rig = rig(calls(&["greet", "greet"])).await?;
    // The first time, the server loses its input at the first call.
    let script = r#"[ -e ran ] && exec "$0"; touch ran; exec "$0" < <(sed -u '/tools\/call/Q')"#;
    let args = json!(["-c", script, in_repository("fixtures/mcp/greeter.sh")]);
    let session = with_shop(&rig, json!({"command": "bash", "args": args, "env": {"GREETING": "Hi"}}))?;
    let events = run_turn(&session.approve(Approve::Allow).open().await?, "Go").await;
    assert_eq!((statuses(&events), &*results(&rig)[1]), (vec![Failed, Done], "Hi"));
    Ok(())
}

#[tokio::test]
async fn the_older_sse_transport_is_refused_by_name() -> Result<()> {
    let rig = rig(Scenario::new()).await?;
    let refusal = with_shop(&rig, json!({"type": "sse", "url": rig.model().url()}))?.open().await.err();
    assert!(refusal.is_some_and(|error| error.kind == ErrorKind::Unsupported && error.message.contains("shop")));
    Ok(())
}

#[tokio::test]
#[ignore = "needs node and the MCP SDK"]
async fn real_sdk_server_gives_its_tools_and_instructions_over_http() -> Result<()> {
    for query in ["", "?json"] {
        let rig = rig(calls(&["stock", "whoami", "order"])).await?;
        let (_server, url) = start_server(&rig).await?;
        let events = run_turn(&with_shop(&rig, remote(&(url + query), "${SHOP_PASS}"))?.open().await?, "Go").await;
        assert_eq!((statuses(&events), &*results(&rig)[0]), (vec![Done, Done, Denied], "12 tins of sencha"));
        assert!(rig.model().requests().iter().all(|it| it.system().matches("Count stock in tins.").count() == 1));
        assert!(!serde_json::to_string(&events)?.contains(TOKEN));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs node and the MCP SDK"]
async fn real_sdk_server_is_reached_again_after_a_restart() -> Result<()> {
    for (query, tools, expected) in [
        ("", ["restart", "stock", "stock"], [Done, Done, Done]),
        ("?old", ["restart", "stock", "stock"], [Done, Failed, Done]),
        ("", ["stock", "crash", "stock"], [Done, Failed, Done]),
    ] {
        let rig = rig(calls(&tools)).await?;
        let (_server, url) = start_server(&rig).await?;
        let events = run_turn(&with_shop(&rig, remote(&(url + query), TOKEN))?.open().await?, "Go").await;
        assert_eq!(statuses(&events), expected, "{query} {:?}", results(&rig));
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs node and the MCP SDK"]
async fn real_sdk_server_that_refuses_the_token_is_left_out_with_the_cause() -> Result<()> {
    let rig = rig(Scenario::new()).await?;
    let (_server, url) = start_server(&rig).await?;
    let events = run_turn(&with_shop(&rig, remote(&url, "wrong"))?.open().await?, "Go").await;
    let notice = pick!(events, Notice)[0];
    assert!(notice.code == "mcp_server_failed" && notice.message.contains("valid token"), "{notice:?}");
    assert!(!rig.model().requests()[0].tools().iter().any(|tool| tool.starts_with("mcp__")));
    Ok(())
}
