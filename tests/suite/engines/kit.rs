//! The kit's parts, as an outside engine uses them.

use anyhow::Result;
use kinet::engine::kit::rpc::{self, Call, Message, Peer};
use kinet::engine::kit::{Process, ScratchFiles, WarmProcess};
use kinet::testing::{Rig, Scenario, Target};
use serde_json::{Value, json};

use crate::support::observe::{eventually, processes};

fn shell(rig: &Rig, script: &str) -> Result<Process> {
    let mut command = tokio::process::Command::new("/bin/sh");
    command.args(["-c", script]).env_clear().envs(rig.environment()).current_dir(rig.project());
    Ok(Process::spawn(command, ScratchFiles::default())?)
}

#[tokio::test]
async fn a_runtime_that_shuts_down_leaves_no_process() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    // Only its parent, which exits at the end of its input, ties this sleep to the process.
    let script = "env -i setsid sleep 300 & read -r line";
    let mut process = {
        let _inside = runtime.enter();
        shell(&rig, script)?
    };
    runtime.spawn(async move { process.next_line().await });
    eventually("the command runs", || processes(&rig).iter().any(|(_, command)| command == "sleep 300")).await;
    tokio::task::spawn_blocking(|| drop(runtime)).await?;
    eventually("no process is left", || processes(&rig).is_empty()).await;
    Ok(())
}

#[tokio::test]
async fn a_process_is_reused_only_while_it_fits_and_lives() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    let mut warm = WarmProcess::default();
    warm.keep(shell(&rig, "cat")?, "old");
    let (process, launch) = warm.reuse(|launch| *launch == "old").await.unwrap();
    warm.keep(process, launch);
    assert!(warm.reuse(|launch| *launch == "new").await.is_none());
    assert_eq!(processes(&rig), []);

    let mut dead = shell(&rig, "exit 3")?;
    assert!(dead.next_line().await.unwrap_err().message.contains("exit status: 3"));
    warm.keep(dead, "new");
    assert!(warm.reuse(|_| true).await.is_none());
    Ok(())
}

#[test]
fn a_response_settles_its_own_request_once() -> Result<()> {
    let mut peer = Peer::default();
    peer.request(Call { method: "unheeded", params: () }, None);
    let (_, frame) = peer.request(Call { method: "add", params: [1, 2] }, Some("the sum"));
    let Message::Request(id, method, params) = Message::parse(&serde_json::to_vec(&frame)?) else { panic!() };
    assert_eq!((method.as_str(), params.parse::<Value>()?), ("add", json!([1, 2])));

    let Message::Response(id, Ok(result)) = Message::parse(&serde_json::to_vec(&rpc::response(id, ()))?) else {
        panic!()
    };
    assert_eq!((result.parse::<Value>()?, peer.settle(&id), peer.settle(&id)), (Value::Null, Some("the sum"), None));
    assert!(!peer.is_waiting());
    Ok(())
}
