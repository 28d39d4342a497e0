//! What takes more than one request to the real Codex: steering, words on a denial, limits, images and schemas.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kinet::event::{Answer, Decision, StopReason};
use kinet::testing::{Rig, Scenario};
use kinet::tool::Image;
use kinet::{AgentEvent, Approve, ErrorKind, Prompt};
use serde_json::json;

use crate::support::{ending, real_codex, run_turn};

const PIXEL: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\
    \0\0\0\nIDATx\x9cc\0\x01\0\0\x05\0\x01\r\n-\xb4\0\0\0\0IEND\xaeB`\x82";

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_hears_the_words_of_a_denial_and_of_a_steer() -> Result<()> {
    let stalls = Scenario::new().write("../outside", "x\n").text("Thinking").pause(Duration::from_secs(600));
    let rig = Rig::new(real_codex(), stalls.end_turn().text("Steered.")).await?;
    let session = rig.session().approve(Approve::Ask).open().await?;
    let (handle, mut turn) = (session.handle(), session.turn("Go"));
    let mut events = Vec::new();
    while let Some(event) = turn.next().await {
        match &event.body {
            AgentEvent::ApprovalRequested(request) => {
                handle.answer(&request.id, Answer::from(Decision::Deny).with_message("Stay inside."))?;
            }
            AgentEvent::TextDelta(delta) if delta.text == "Thinking" => handle.steer("Be brief.").await?,
            _ => {}
        }
        events.push(event);
    }
    assert_eq!(ending(&events).text.as_deref(), Some("Steered."));
    let requests = rig.model().requests();
    let heard: Vec<_> =
        requests.iter().map(|request| [request.count("Stay inside."), request.count("Be brief.")]).collect();
    assert_eq!(heard, [[0, 0], [1, 0], [1, 1]]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_is_stopped_at_the_step_limit() -> Result<()> {
    let rig =
        Rig::new(real_codex(), Scenario::new().shell("true").shell("true").pause(Duration::from_secs(600))).await?;
    let events = run_turn(&rig.session().max_steps(2).open().await?, "Go").await;
    assert_eq!(ending(&events).stop_reason, Some(StopReason::MaxSteps));
    assert_eq!(events.iter().filter(|event| matches!(event.body, AgentEvent::ToolStarted(_))).count(), 2);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_takes_an_image_and_either_kind_of_schema() -> Result<()> {
    let rig = Rig::new(real_codex(), Scenario::new().text(r#"{"pixels":1}"#).repeat()).await?;
    let session = rig.session().open().await?;
    let optional = json!({ "type": "object", "properties": { "pixels": { "type": "integer" } } });
    let mut required = optional.clone();
    required["required"] = json!(["pixels"]);
    for schema in [required, optional.clone()] {
        let prompt = Prompt::new("Count them").image(Image::from_bytes("pixel.png", PIXEL)?).schema(schema);
        assert_eq!(session.turn(prompt).finish().await?.output, Some(json!({ "pixels": 1 })));
    }
    let requests = rig.model().requests();
    assert!(requests[0].body.to_string().contains("data:image/png;base64,"));
    assert_eq!(requests[0].body["text"]["format"]["schema"]["required"], json!(["pixels"]));
    assert_eq!((requests[1].body["text"].get("format"), requests[1].count(&optional.to_string())), (None, 1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_gives_up_on_a_refused_connection() -> Result<()> {
    let rig = Rig::new(real_codex(), Scenario::new()).await?;
    // Bound and not listening, so the port refuses and nobody else can take it.
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let config = rig.home().join(".codex/config.toml");
    let settings = std::fs::read_to_string(&config)?.replace("stream_max_retries = 1", "stream_max_retries = 100");
    std::fs::write(config, settings.replace(rig.model().url(), &format!("http://{}", socket.local_addr()?)))?;
    let events = run_turn(&rig.session().open().await?, "Go").await;
    assert_eq!(ending(&events).error.as_ref().map(|error| error.kind), Some(ErrorKind::Network));
    let retries =
        events.iter().filter(|event| matches!(&event.body, AgentEvent::Notice(notice) if notice.code == "retry"));
    assert_eq!(retries.count(), 2);
    Ok(())
}
