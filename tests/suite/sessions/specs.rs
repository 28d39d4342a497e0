//! One spec and one kind of op, through every door.

use std::error::Error as _;
use std::fs;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use kinet::engine::McpServer;
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Applied, ErrorKind, SessionSpec};
use serde_json::{Value, from_value, json};
use tokio::io::AsyncWriteExt;

use crate::support::observe::{assert_exit, copies, notice_codes, printed_events, stderr};
use crate::support::served::Served;
use crate::support::{direct_anthropic, kinet, kinet_run, on_targets};

const BLOCKS: [&str; 3] = ["Prices are in cents.", "The shop sells tea.", "Sencha sells best."];

fn spec(rig: &Rig) -> Value {
    let [rules, context, memory] = BLOCKS;
    let target = rig.target();
    json!({
        "engine": target.engine(), "model": target.model_name(), "cwd": rig.project(), "title": "Tea",
        "rules": rules, "context": [context], "memory": memory, "timeout": 600,
    })
}

fn ops() -> [Value; 3] {
    let prompt = |text| json!({ "type": "prompt", "text": text });
    [prompt("One"), json!({ "type": "configure", "rules": "Prices are in euros." }), prompt("Two")]
}

fn assert_played(rig: &Rig) -> Result<()> {
    let requests = rig.model().requests();
    assert_eq!(BLOCKS.map(|text| requests[0].count(text)), [1; 3]);
    assert_eq!(BLOCKS.map(|text| requests[1].count(text)), [0, 1, 1]);
    assert_eq!(requests[1].count("Prices are in euros."), 1);
    assert_eq!(rig.runner().sessions()?[0].title, "Tea");
    Ok(())
}

#[tokio::test]
async fn the_library_takes_them() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let session = rig.runner().session_from(from_value(spec(&rig))?).open().await?;
    let applied: Vec<_> = ops().into_iter().map(|op| Ok(session.apply(from_value(op)?)?)).collect::<Result<_>>()?;
    for one in applied {
        if let Applied::Turn(turn) = one {
            turn.finish().await?;
        }
    }
    assert_played(&rig)
}

#[tokio::test]
async fn the_command_takes_them() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let file = rig.write("../spec.json", format!("\u{feff}{:#}\r\n", spec(&rig)))?;
    let mut chat = kinet(&rig)
        .args(["chat", "--json", "--spec"])
        .arg(file)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let wrong = [json!({ "type": "configure", "access": "full" }), json!({ "type": "configure", "rulez": "" })];
    let lines: String = ops().iter().chain(&wrong).map(|op| format!("{op}\n")).collect();
    chat.stdin.take().context("its input")?.write_all(lines.as_bytes()).await?;
    let output = chat.wait_with_output().await?;
    assert_eq!(notice_codes(&printed_events(&output)), ["bad_command"; 2]);
    assert!(
        ["`access` cannot change", "`rulez`"].iter().all(|text| String::from_utf8_lossy(&output.stdout).contains(text))
    );
    assert_played(&rig)
}

#[tokio::test]
async fn a_server_takes_them_and_keeps_them_across_a_restart() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let id = Served::start(&rig, &[]).await?.call("POST /sessions", spec(&rig)).await?["id"].clone();
    let id = id.as_str().context("an id")?;
    let served = Served::start(&rig, &[]).await?;
    let mut events = served.follow(id, 0).await?;
    for op in ops() {
        if served.call(&format!("POST /sessions/{id}/ops"), op).await?["request_id"].is_string() {
            events.rest_of_turn().await?;
        }
    }
    assert_played(&rig)?;
    let cancel = served.call(&format!("POST /sessions/{id}/ops"), json!({ "type": "cancel" })).await?;
    assert_eq!(cancel, json!({ "cancelled": false }));
    assert!(
        served.call(&format!("GET /sessions/{id}/context"), Value::Null).await?.to_string().contains("caller-rules")
    );
    Ok(())
}

#[tokio::test]
async fn a_server_refuses_by_name_what_would_pass_its_limits() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let served = Served::start(&rig, &[]).await?;
    let servers = json!({ "shell": { "command": "sh" } });
    let fields = [
        ("trust", json!(true)),
        ("approve", json!("allow")),
        ("add_dirs", json!(["/"])),
        ("mcp_servers", servers),
        ("engine_args", json!(["--debug"])),
        ("max_steps", json!(0)),
        ("rulez", json!("")),
    ];
    for (field, value) in fields {
        let (status, body) = served.try_call("POST /sessions", json!({ field: value })).await?;
        assert!(status == 400 && body.to_string().contains(&format!("`{field}`")), "{body}");
    }
    let (id, image) = (served.begin("Hi").await?, rig.write("a.png", b"\x89PNG")?);
    let (status, body) =
        served.try_call(&format!("POST /sessions/{id}/turns"), json!({ "text": "Look", "images": [image] })).await?;
    assert!(status == 400 && body.to_string().contains("by its path"), "{body}");
    Ok(())
}

#[tokio::test]
async fn a_session_stores_its_spec_without_secrets() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let mut server = McpServer::stdio("shop-tools", ["--for", "hunter2"]);
    server.env.insert("HARMLESS_NAME".into(), "hunter3".into());
    let session = rig.session().rules("The key is sk-made-up-4567.").redact("sk-made-up-4567").max_steps(3);
    let session = session.mcp_server("shop", server).lazy(true).open().await?;
    let path = rig.runner().home().join("sessions").join(session.id()).join("session.json");
    session.close().await;
    let stored: Value = serde_json::from_slice(&fs::read(path)?)?;
    let spec = &stored["spec"];
    assert_eq!((&spec["rules"], &spec["max_steps"]), (&json!(["The key is [redacted]."]), &json!(3)));
    assert_eq!(spec["mcp_servers"], json!({ "shop": { "command": "shop-tools" } }));
    Ok(())
}

async fn a_resumed_session_has_what_was_meant_to_last_and_no_more(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let session = rig.session().rules(BLOCKS[0]).lazy(true).open().await?;
    session.configure(from_value(json!({ "context": BLOCKS[1] }))?)?;
    let id = session.id().to_owned();
    session.close().await;
    rig.session().resume(id).open().await?.turn("Hi").finish().await?;
    assert_eq!(BLOCKS.map(|text| copies(&rig, text)), [0, 1, 0]);
    Ok(())
}
on_targets!(a_resumed_session_has_what_was_meant_to_last_and_no_more: direct_anthropic, claude_fixture, codex_fixture);

#[tokio::test]
async fn an_error_names_what_the_caller_typed_and_keeps_its_source() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().shell("true").repeat()).await?;
    let by_method = rig.session().max_steps(0).open().await.unwrap_err();
    assert!(by_method.message.starts_with("`.max_steps()` must be"), "{by_method}");
    let spec: SessionSpec = from_value(json!({ "max_steps": 0 }))?;
    let by_field = rig.runner().session_from(spec).open().await.unwrap_err();
    assert!(by_field.message.starts_with("`max_steps` must be"), "{by_field}");
    for (steps, message) in [("0", "--max-steps must be"), ("1", "Raise --max-steps")] {
        let by_flag = stderr(&kinet_run(&rig).args(["--max-steps", steps, "Hi"]).output().await?);
        assert!(by_flag.contains(message), "{by_flag}");
    }
    let missing = rig.session().cwd(rig.project().join("missing")).open().await.unwrap_err();
    let source = missing.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    assert_eq!(source.map(std::io::Error::kind), Some(std::io::ErrorKind::NotFound));
    Ok(())
}

async fn the_log_says_what_happens_and_holds_no_prompt_or_key(target: Target) -> Result<()> {
    let rig =
        Rig::new(target, Scenario::new().shell("echo PRIVATE").text("PRIVATE").end_turn().text("PRIVATE").repeat())
            .await?;
    rig.write("KINET.md", "PRIVATE")?;
    for (flag, variable, logs) in
        [("-vv", "off", true), ("--no-stdin", "trace", true), ("--no-stdin", "other=trace", false)]
    {
        let output = kinet_run(&rig)
            .args(["--json", "--access", "full", flag, "PRIVATE"])
            .env("RUST_LOG", variable)
            .output()
            .await?;
        assert_exit(&output, 0);
        let log = stderr(&output);
        assert_eq!(log.contains("a turn began"), logs, "{log}");
        assert!(!log.contains("PRIVATE") && !log.contains(kinet::testing::ScriptedModel::KEY), "{log}");
    }
    Ok(())
}
on_targets!(the_log_says_what_happens_and_holds_no_prompt_or_key);

/// With the runtime's one thread for file work taken, discovery and recall cannot even begin.
#[test]
fn a_cancel_and_a_timeout_do_not_wait_for_discovery() -> Result<()> {
    tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build()?.block_on(async {
        let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
        let patient = rig.session().ephemeral(true).open().await?;
        let hurried = rig.session().ephemeral(true).timeout(Duration::from_millis(200)).open().await?;
        let (_release, released) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());

        let waiting = patient.turn("Hi");
        assert_eq!(hurried.turn("Hi").finish().await.unwrap_err().kind, ErrorKind::Timeout);
        waiting.cancel();
        assert_eq!(waiting.finish().await?.outcome, kinet::event::Outcome::Cancelled);
        assert!(rig.model().requests().is_empty());
        Ok(())
    })
}
