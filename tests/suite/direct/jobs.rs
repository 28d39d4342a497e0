//! Commands that Direct leaves running in the background.

use anyhow::Result;
use kinet::event::ToolStatus::{Denied, Failed, Ok as Done};
use kinet::testing::Scenario;
use kinet::{Access, Approve};
use serde_json::{Value, json};

use super::tools::{completions, results, rig, statuses};
use crate::support::observe::{UNTIL_GO, eventually, notice_codes, processes, signal};
use crate::support::{kinet_run, run_turn};

fn job(command: &str) -> Value {
    json!({"command": command, "background": true})
}

#[tokio::test]
async fn a_job_outlives_its_turn_and_each_piece_of_its_output_is_read_once() -> Result<()> {
    let start = Scenario::new().call("shell", job(&format!("echo early; touch ready; {UNTIL_GO}; echo late; exit 3")));
    let rig = rig(start.shell(UNTIL_GO.replace("go", "ready")).call("job", json!({"id": 1, "wait": 1}))).await?;
    let session = rig.session().access(Access::Full).open().await?;
    run_turn(&session, "Go").await;
    assert_eq!(results(&rig), ["Started job 1.", "[no output]", "early\n[still running]"]);

    rig.write("go", "")?;
    rig.model().push(Scenario::new().call("job", json!({"id": 1, "wait": 600})).call("job", json!({"id": 2})));
    run_turn(&session, "Go on").await;
    assert_eq!(results(&rig)[3], "late\n[exit status 3]");
    assert!(results(&rig)[4].starts_with("There is no job 2"));
    Ok(())
}

#[tokio::test]
async fn a_job_ends_when_it_is_stopped_and_when_the_session_closes() -> Result<()> {
    let scenario = Scenario::new().call("shell", job("setsid sleep 301 & sleep 301")).call("shell", job("sleep 302"));
    let rig = rig(scenario.call("job", json!({"id": 1, "stop": true}))).await?;
    let session = rig.session().access(Access::Full).open().await?;
    run_turn(&session, "Go").await;
    assert_eq!(results(&rig)[2], "[no output]\n[stopped]");
    assert!(!processes(&rig).is_empty() && processes(&rig).iter().all(|(_, words)| words.contains("sleep 302")));
    session.close().await;
    assert_eq!(processes(&rig), []);
    Ok(())
}

#[tokio::test]
async fn a_job_ends_when_kinet_is_killed() -> Result<()> {
    let rig = rig(Scenario::new().call("shell", job("touch ready; sleep 300")).shell(UNTIL_GO)).await?;
    let mut kinet =
        kinet_run(&rig).args(["--json", "--access", "full", "Go"]).stdout(std::process::Stdio::null()).spawn()?;
    eventually("the job starts", || rig.project().join("ready").exists()).await;
    signal(kinet.id(), rustix::process::Signal::KILL)?;
    kinet.wait().await?;
    eventually("the job ends", || processes(&rig).is_empty()).await;
    Ok(())
}

#[tokio::test]
async fn a_jobs_output_and_the_number_of_jobs_are_bounded() -> Result<()> {
    let long = Scenario::new().call("shell", job("seq 300000")).call("job", json!({"id": 1, "wait": 600}));
    let rig = rig((0..17).fold(long, |all, _| all.call("shell", job("sleep 300")))).await?;
    let tools = completions(rig.session().access(Access::Full)).await?;
    assert_eq!((tools[1].truncated, tools[1].exit_code), (true, Some(0)));
    let results = results(&rig);
    assert!(results[1].len() < 41_000 && results[1].contains("300000\n[read or grep all of it"));
    assert_eq!(results[17..], ["Started job 17.", "16 jobs are running. Stop one first."]);
    Ok(())
}

#[tokio::test]
async fn a_job_that_leaves_the_sandbox_needs_approval() -> Result<()> {
    let call = json!({"command": "touch made", "background": true, "outside_sandbox": true});
    let rig = rig(Scenario::new().call("shell", call).call("job", json!({"id": 1}))).await?;
    assert_eq!(statuses(rig.session()).await?, [Denied, Failed]);
    assert!(!rig.project().join("made").exists());
    Ok(())
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn real_sandbox_holds_a_job() -> Result<()> {
    let scenario = Scenario::new()
        .call("shell", job("touch inside ../home/outside"))
        .call("job", json!({"id": 1, "wait": 600}))
        .call("shell", job("sleep 300"))
        .write(".mcp.json", "{}");
    let rig = rig(scenario).await?;
    let session = rig.session().approve(Approve::Allow).open().await?;
    let events = run_turn(&session, "Go").await;
    assert_eq!(crate::support::observe::statuses(&events), [Done, Failed, Done, Failed]);
    assert!(notice_codes(&events).contains(&"sandbox_stopped") && results(&rig)[3].contains("Stop your jobs"));
    assert!(rig.project().join("inside").exists() && !rig.home().join("outside").exists());
    session.close().await;
    assert!(processes(&rig).is_empty() && !rig.project().join(".mcp.json").exists());
    Ok(())
}
