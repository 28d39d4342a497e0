//! What a client's spec may ask of a server.

use anyhow::{Context, Result};
use kinet::event::{DecidedBy, ToolStatus};
use kinet::testing::{Rig, Scenario};
use serde_json::{Value, json};

use crate::support::observe::{copies, pick, statuses};
use crate::support::served::Served;
use crate::support::{direct_anthropic, in_repository};

async fn make(served: &Served, spec: Value) -> Result<String> {
    Ok(served.call("POST /sessions", spec).await?["id"].as_str().context("an id")?.to_owned())
}

async fn turn(served: &Served, id: &str) -> Result<Vec<kinet::Event>> {
    let after = served.call(&format!("GET /sessions/{id}"), Value::Null).await?["last_seq"].as_u64().unwrap_or(0);
    served.call(&format!("POST /sessions/{id}/turns"), json!({ "text": "Go" })).await?;
    served.follow(id, after).await?.rest_of_turn().await
}

#[tokio::test]
async fn a_session_that_asks_for_less_keeps_to_it_across_a_restart_and_a_fork() -> Result<()> {
    let scenario = Scenario::new().write("../a.txt", "x").text("No.").end_turn().write("../a.txt", "x");
    let rig = Rig::new(direct_anthropic(), scenario).await?;
    let wide = ["--approve", "allow", "--root", "..", "--network"];
    let id = make(&Served::start(&rig, &wide).await?, json!({ "cwd": "project", "approve": "deny", "network": false }))
        .await?;
    let served = Served::start(&rig, &wide).await?;
    for id in [id.clone(), make(&served, json!({ "fork": id })).await?] {
        let events = turn(&served, &id).await?;
        assert_eq!(
            (statuses(&events), pick!(events, ApprovalResolved)[0].by),
            (vec![ToolStatus::Denied], DecidedBy::Policy)
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_folder_can_be_added_only_while_it_is_under_a_root() -> Result<()> {
    let scenario = Scenario::new().write("../more/a.txt", "x").text("Ok.").end_turn().write("../more/b.txt", "x");
    let rig = Rig::new(direct_anthropic(), scenario).await?;
    rig.write("../more/keep", "")?;
    let mut served = Served::start(&rig, &["--root", ".", "--root", "../more"]).await?;
    let id = make(&served, json!({ "add_dirs": ["../more"] })).await?;
    assert_eq!(statuses(&turn(&served, &id).await?), [ToolStatus::Ok]);
    served.process.kill().await?;
    assert_eq!(statuses(&turn(&Served::start(&rig, &[]).await?, &id).await?), [ToolStatus::Denied]);
    Ok(())
}

#[tokio::test]
async fn a_spec_goes_on_with_a_stored_session() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let served = Served::start(&rig, &[]).await?;
    let id = make(&served, json!({ "rules": "OLD-RULE" })).await?;
    turn(&served, &id).await?;
    assert_eq!(make(&served, json!({ "continue": true })).await?, id);
    assert_eq!(make(&served, json!({ "session": id, "rules": "NEW-RULE" })).await?, id);
    turn(&served, &id).await?;
    assert_eq!(["OLD-RULE", "NEW-RULE"].map(|text| copies(&rig, text)), [0, 1]);
    Ok(())
}

#[tokio::test]
async fn an_open_server_takes_mcp_servers_and_says_when_it_has_forgotten_them() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let servers = json!({ "greeter": { "command": "sh", "args": [in_repository("fixtures/mcp/greeter.sh")] } });
    let mut served = Served::start(&rig, &["--access", "full"]).await?;
    let id = make(&served, json!({ "mcp_servers": servers })).await?;
    turn(&served, &id).await?;
    assert!(rig.model().requests()[0].tools().iter().any(|name| name.contains("greeter")));
    served.process.kill().await?;
    let served = Served::start(&rig, &["--access", "full"]).await?;
    assert!(turn(&served, &id).await.unwrap_err().to_string().contains("Give them again"));
    make(&served, json!({ "session": id, "mcp_servers": servers })).await?;
    turn(&served, &id).await.map(drop)
}

#[tokio::test]
async fn a_misspelt_field_of_any_op_is_refused_by_name() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let served = Served::start(&rig, &[]).await?;
    let route = format!("POST /sessions/{}/ops", make(&served, Value::Null).await?);
    let tool = json!({ "name": "a", "description": "", "input_schema": { "type": "object" }, "oops": 1 });
    let ops = [
        json!({ "type": "prompt", "text": "Go", "oops": 1 }),
        json!({ "type": "steer", "text": "Go", "oops": 1 }),
        json!({ "type": "cancel", "oops": 1 }),
        json!({ "type": "answer", "id": "a", "decision": "allow", "oops": 1 }),
        json!({ "type": "tool_result", "id": "a", "output": "", "oops": 1 }),
        json!({ "type": "configure", "oops": 1 }),
        json!({ "type": "configure", "tools": [tool] }),
        json!({ "type": "oops" }),
    ];
    for op in ops {
        let (status, body) = served.try_call(&route, op).await?;
        assert!(status == 400 && body.to_string().contains("`oops`"), "{body}");
    }
    Ok(())
}
