//! Sessions and their events over HTTP.

use std::time::Duration;

use anyhow::Result;
use kinet::event::{Outcome, check_grammar};
use kinet::testing::{Reply, Rig, Scenario, Step, Target};
use kinet::{AgentEvent, ErrorKind, Event};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::observe::{copies, error_kind, eventually, pick, processes, signal};
use crate::support::served::Served;
use crate::support::{claude_fixture, direct_openai, ending, on_targets};

const FOR_EVER: Duration = Duration::from_secs(600);

fn log(rig: &Rig, id: &str) -> Result<Vec<Event>> {
    Ok(rig.runner().events(id, 1)?.collect::<Result<_, _>>()?)
}

fn is_delta(event: &AgentEvent) -> bool {
    matches!(event, AgentEvent::TextDelta(_))
}

on_targets!(a_client_starts_answers_steers_and_cancels);
async fn a_client_starts_answers_steers_and_cancels(target: Target) -> Result<()> {
    let scenario = Scenario::new().write("../notes.txt", "hello\n").text("Written.").end_turn();
    let rig = Rig::new(target, scenario.text("Thinking it over.").pause(FOR_EVER)).await?;
    rig.write("KINET.md", "THE-RULE")?;
    let served = Served::start(&rig, &["--root", ".", "--root", ".."]).await?;
    let id = served.begin("Write it").await?;
    let post = async |route: &str, body| served.try_call(&format!("POST /sessions/{id}/{route}"), body).await;
    let mut reader = served.follow(&id, 0).await?;
    let mut events = reader.until(|event| matches!(event, AgentEvent::ApprovalRequested(_))).await?;

    let answer = json!({ "id": pick!(events, ApprovalRequested)[0].id, "decision": "allow" });
    assert_eq!(served.call("GET /sessions", Value::Null).await?[0]["in_turn"], true);
    assert_eq!((post("answer", answer.clone()).await?.0, post("answer", answer).await?.0), (204, 409));
    events.extend(reader.rest_of_turn().await?);
    assert_eq!(
        (std::fs::read_to_string(rig.project().join("../notes.txt"))?.as_str(), copies(&rig, "THE-RULE")),
        ("hello\n", 1)
    );
    assert_eq!(post("steer", json!({ "text": "Too late" })).await?.0, 409);

    post("turns", json!({ "text": "More", "request_id": "mine" })).await?;
    events.extend(reader.until(is_delta).await?);
    assert_eq!(post("cancel", Value::Null).await?.1["cancelled"], true);
    events.extend(reader.rest_of_turn().await?);
    assert_eq!((ending(&events).outcome, check_grammar(&events)), (Outcome::Cancelled, Ok(())));
    assert_eq!((pick!(events, TurnStarted)[1].request_id.as_deref(), &events), (Some("mine"), &log(&rig, &id)?));
    let schema = jsonschema::validator_for(&served.call("GET /events.schema.json", Value::Null).await?)?;
    assert_eq!(events.iter().find(|event| !schema.is_valid(&json!(event))), None);
    Ok(())
}

#[tokio::test]
async fn a_steer_reaches_the_model() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new().write(".mcp.json", "{}").repeat()).await?;
    let served = Served::start(&rig, &[]).await?;
    let id = served.begin("Go").await?;
    let mut reader = served.follow(&id, 0).await?;
    let post = async |route: &str, body| served.call(&format!("POST /sessions/{id}/{route}"), body).await;
    let mut asked = async || reader.until(|event| matches!(event, AgentEvent::ApprovalRequested(_))).await;
    let mut events = asked().await?;
    // A steer is taken between two steps, so the turn goes from one to the next until it is.
    let deny_each = async {
        loop {
            post("answer", json!({ "id": pick!(events, ApprovalRequested)[0].id, "decision": "deny" })).await?;
            events = asked().await?;
        }
    };
    tokio::select! { steered = post("steer", json!({ "text": "STEER" })) => steered, failed = deny_each => failed }?;
    eventually("the model has the steer", || copies(&rig, "STEER") == 1).await;
    Ok(())
}

#[tokio::test]
async fn a_stream_resumes_across_a_killed_and_a_stopped_server() -> Result<()> {
    let stalls = Scenario::new().text("One two").pause(FOR_EVER).repeat();
    let rig = Rig::new(direct_openai(), stalls).await?;
    let mut served = Served::start(&rig, &[]).await?;
    let id = served.begin("Go").await?;
    let mut events = served.follow(&id, 0).await?.until(is_delta).await?;
    served.process.kill().await?;

    let mut served = Served::start(&rig, &[]).await?;
    let mut reader = served.follow(&id, events.len() as u64).await?;
    events.extend(reader.rest_of_turn().await?);
    assert_eq!(error_kind(&events), Some(ErrorKind::Interrupted));
    served.call(&format!("POST /sessions/{id}/turns"), json!({ "text": "Again" })).await?;
    events.extend(reader.until(is_delta).await?);
    signal(served.process.id(), rustix::process::Signal::TERM)?;
    events.extend(reader.rest_of_turn().await?);
    assert_eq!((ending(&events).outcome, &events), (Outcome::Cancelled, &log(&rig, &id)?));
    assert_eq!(served.process.wait().await?.code(), Some(143));
    Ok(())
}

#[tokio::test]
async fn a_client_that_never_reads_stalls_nobody() -> Result<()> {
    let long_words = format!("{} ", "x".repeat(2_000)).repeat(5_000);
    let rig = Rig::new(direct_openai(), Scenario::new().text(long_words)).await?;
    let served = Served::start(&rig, &[]).await?;
    let id = served.begin("Go").await?;
    let _stalled = served.follow(&id, 0).await?;
    let is_over = || rig.runner().session_info(&id).is_ok_and(|info| info.turns == 1 && !info.in_turn);
    eventually("the turn ends", is_over).await;
    let whole = served.request(&format!("GET /sessions/{id}/events?follow=false")).send().await?.text().await?;
    assert!(whole.len() > 20_000_000 && whole.contains(r#""type":"turn_ended","outcome":"completed""#));
    Ok(())
}

#[tokio::test]
async fn live_engines_are_bounded_and_idle_ones_are_closed() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new().text("Hm").pause(FOR_EVER).repeat()).await?;
    let served = Served::start(&rig, &["--max-live", "1", "--close-idle", "2"]).await?;
    let engines = || processes(&rig).iter().filter(|(_, line)| line.contains("fixture")).count();
    for _ in 0..2 {
        let id = served.begin("Go").await?;
        let mut reader = served.follow(&id, 0).await?;
        reader.until(is_delta).await?;
        assert!(served.begin("No room").await.unwrap_err().to_string().contains("429"));
        assert_eq!(engines(), 1);
        served.call(&format!("POST /sessions/{id}/cancel"), Value::Null).await?;
        reader.rest_of_turn().await?;
    }
    eventually("the idle engine is closed", || engines() == 0).await;
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hundred_sessions_reach_two_hundred_clients_that_keep_dropping() -> Result<()> {
    let steps = (0..10).flat_map(|_| [Step::Text("one two three four five".into()), Step::PauseMs(300)]);
    let rig = Rig::new(direct_openai(), Scenario::new().reply(Reply::new(steps)).repeat()).await?;
    let served = Served::start(&rig, &["--max-live", "100"]).await?;
    let make =
        async |_| anyhow::Ok(served.call("POST /sessions", Value::Null).await?["id"].as_str().unwrap().to_owned());
    let ids = futures::future::try_join_all((0..100).map(make)).await?;

    let client = async |number: usize| {
        let (id, mut random, mut events) = (&ids[number / 2], number as u64, Vec::<Event>::new());
        while !events.last().is_some_and(|event| matches!(event.body, AgentEvent::TurnEnded(_))) {
            let mut reader = served.follow(id, events.last().and_then(|event| event.seq).unwrap_or(0)).await?;
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            let left = std::cell::Cell::new((random >> 40) % 20);
            events.extend(reader.until(|_| left.replace(left.get().saturating_sub(1)) == 0).await?);
        }
        anyhow::Ok((id, events))
    };
    let start = async |id: &String| served.call(&format!("POST /sessions/{id}/turns"), json!({ "text": "Go" })).await;
    let (seen, _) = tokio::try_join!(
        futures::future::try_join_all((0..200).map(client)),
        futures::future::try_join_all(ids.iter().map(start))
    )?;
    for (id, events) in &seen {
        assert_eq!((ending(events).outcome, events), (Outcome::Completed, &log(&rig, id)?));
    }
    Ok(())
}

on_targets!(the_ag_ui_client_drives_a_turn_with_an_approval: real_claude, real_codex);
async fn the_ag_ui_client_drives_a_turn_with_an_approval(target: Target) -> Result<()> {
    let scenario = Scenario::new().reasoning("Hm.").text("Writing.").write("../notes.txt", "hello\n").text("All done.");
    let scenario = scenario.end_turn().text("Slowly").pause(FOR_EVER).end_turn().text("Last.").end_turn();
    let rig = Rig::new(target, scenario.call("pick_colour", json!({ "for": "the door" })).text("Painted.")).await?;
    rig.write("KINET.md", "THE-RULE")?;
    let served = Served::start(&rig, &["--root", ".", "--root", ".."]).await?;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/tools/clients/ag-ui.mjs");
    let mut node = tokio::process::Command::new(which::which("node")?);
    let output = node.env_clear().arg(script).args([&served.url, &served.token]).kill_on_drop(true).output().await?;
    crate::support::observe::assert_exit(&output, 0);
    assert_eq!(crate::support::observe::stderr(&output), "", "the client had something to warn of");

    assert_eq!(std::fs::read_to_string(rig.project().join("../notes.txt"))?, "hello\n");
    assert_eq!(["THE-RULE", "FIRST-PROMPT", "THE-CONTEXT", "THE-COLOUR"].map(|text| copies(&rig, text)), [1; 4]);
    let events = log(&rig, &rig.runner().sessions()?[0].id)?;
    let outcomes: Vec<_> = pick!(events, TurnEnded).iter().map(|end| end.outcome).collect();
    assert_eq!(outcomes, [Outcome::Completed, Outcome::Cancelled, Outcome::Completed, Outcome::Completed]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real AG-UI client"]
async fn real_ag_ui_client_drives_direct() -> Result<()> {
    the_ag_ui_client_drives_a_turn_with_an_approval(direct_openai()).await
}

#[tokio::test]
async fn an_ag_ui_run_that_is_dropped_while_queued_never_reaches_the_model() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new().text("Hm").pause(FOR_EVER).repeat()).await?;
    let served = Served::start(&rig, &[]).await?;
    let id = served.begin("First").await?;
    let mut reader = served.follow(&id, 0).await?;
    reader.until(is_delta).await?;
    let run = json!({ "threadId": id, "runId": "r", "messages": [{ "role": "user", "content": "DROPPED" }] });
    let (host, token, run) = (served.url.trim_start_matches("http://"), &served.token, run.to_string());
    let headers = format!("host: {host}\r\nauthorization: Bearer {token}\r\ncontent-length: {}", run.len());
    let (mut socket, mut status) = (TcpStream::connect(host).await?, [0; 12]);
    socket.write_all(format!("POST /v1/ag-ui HTTP/1.1\r\n{headers}\r\n\r\n{run}").as_bytes()).await?;
    socket.read_exact(&mut status).await?;
    assert_eq!(&status, b"HTTP/1.1 200");
    // The server closes its side once it has noticed.
    socket.shutdown().await?;
    socket.read_to_end(&mut Vec::new()).await?;
    served.call(&format!("POST /sessions/{id}/cancel"), Value::Null).await?;
    reader.rest_of_turn().await?;
    assert_eq!((ending(&reader.rest_of_turn().await?).outcome, copies(&rig, "DROPPED")), (Outcome::Cancelled, 0));
    Ok(())
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_fails_the_turn_at_once_and_the_session_goes_on() -> Result<()> {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let rig = Rig::new(direct_openai(), Scenario::new().text("word ".repeat(20_000))).await?;
    let served = Served::start(&rig, &[]).await?;
    let server = served.process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    let limit_files = |current| prlimit(server, Resource::Fsize, Rlimit { current, maximum: None });
    limit_files(Some(32 << 10))?;
    let id = served.begin("Go").await?;
    let mut reader = served.follow(&id, 0).await?;
    let mut events = reader.rest_of_turn().await?;
    assert_eq!(error_kind(&events), Some(ErrorKind::Storage));

    limit_files(None)?;
    served.call(&format!("POST /sessions/{id}/turns"), json!({ "text": "Again" })).await?;
    events.extend(reader.rest_of_turn().await?);
    assert_eq!(error_kind(&events), None);
    check_grammar(&events)?;
    assert_eq!(events, log(&rig, &id)?);
    Ok(())
}
