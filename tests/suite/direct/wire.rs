//! Direct against servers that answer with exact bytes: faults, proxies, lists of models and the provider's cache.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use kinet::event::{Outcome, StopReason, ToolStatus};
use kinet::testing::{Rig, Scenario, ScriptedModel, Target};
use kinet::{AgentEvent, Event, Session};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::direct::providers::with_config;
use crate::support::{ending, on_targets, run_turn};

pub type Log = Arc<Mutex<Vec<String>>>;

pub fn entries(log: &Log) -> Vec<String> {
    log.lock().expect("the server is sound").clone()
}

/// Gives each request the next of `responses`. Returns its URL and the bodies that it gets.
pub async fn serve(responses: Vec<Response>) -> Result<(String, Log)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (url, bodies) = (format!("http://{}", listener.local_addr()?), Log::default());
    let (log, responses) = (bodies.clone(), Arc::new(Mutex::new(responses.into_iter())));
    let router = axum::Router::new().fallback(move |body: String| async move {
        log.lock().expect("the test is sound").push(body);
        responses.lock().expect("the test is sound").next().ok_or(StatusCode::NOT_FOUND)
    });
    tokio::spawn(async { axum::serve(listener, router).await });
    Ok((url, bodies))
}

async fn session_with(responses: Vec<Response>) -> Result<(Rig, Session, Log)> {
    let (rig, (url, bodies)) = (Rig::new(Target::DirectOpenAi, Scenario::new()).await?, serve(responses).await?);
    let runner = with_config(&rig, &format!("providers.own.base_url = '{url}'"))?.build()?;
    let session = rig.session_on(&runner).model("own/m").open().await?;
    Ok((rig, session, bodies))
}

fn chunk(delta: Value, finish_reason: Option<&str>) -> Response {
    format!("data: {}\n\n", json!({"choices": [{"delta": delta, "finish_reason": finish_reason}]})).into_response()
}

fn says(text: &str, finish_reason: Option<&str>) -> Response {
    chunk(json!({"content": text}), finish_reason)
}

fn pick<T>(events: &[Event], select: impl Fn(&AgentEvent) -> Option<T>) -> Vec<T> {
    events.iter().filter_map(|event| select(&event.body)).collect()
}

#[tokio::test]
async fn a_stream_that_breaks_off_is_retracted_and_asked_for_again() -> Result<()> {
    let (_rig, session, bodies) = session_with(vec![says("Hal", None), says("Whole.", Some("stop"))]).await?;
    let events = run_turn(&session, "Hi").await;
    assert_eq!(pick(&events, |event| matches!(event, AgentEvent::Retracted(_)).then_some(())).len(), 1);
    assert_eq!(ending(&events).text.as_deref(), Some("Whole."));
    assert_eq!(entries(&bodies)[0], entries(&bodies)[1]);
    Ok(())
}

#[tokio::test]
async fn an_error_in_the_stream_fails_the_turn_and_a_cut_or_refused_answer_says_so() -> Result<()> {
    let error = "data: {\"error\":\"boom\"}\n\n".into_response();
    let (_rig, session, _) =
        session_with(vec![error, says("A", Some("length")), says("B", Some("content_filter"))]).await?;
    let events = run_turn(&session, "Hi").await;
    assert_eq!(ending(&events).outcome, Outcome::Failed);
    assert!(ending(&events).error.as_ref().is_some_and(|error| error.message.contains("boom")));
    for stop in [StopReason::MaxTokens, StopReason::Refusal] {
        assert_eq!(ending(&run_turn(&session, "Hi").await).stop_reason, Some(stop));
    }
    Ok(())
}

#[tokio::test]
async fn calls_with_no_ids_that_end_with_stop_are_run_and_broken_arguments_go_back() -> Result<()> {
    let call = |name: &str, arguments: Value| json!({"index": 0, "function": {"name": name, "arguments": arguments}});
    let calls = json!({"tool_calls": [call("read", json!({"path": "a.txt"})), call("glob", json!("{\"pat"))]});
    let (rig, session, bodies) = session_with(vec![chunk(calls, Some("stop")), says("Done.", Some("stop"))]).await?;
    rig.write("a.txt", "Alpha")?;
    let statuses = pick(&run_turn(&session, "Hi").await, |event| match event {
        AgentEvent::ToolCompleted(completed) => Some(completed.status),
        _ => None,
    });
    assert!(statuses.contains(&ToolStatus::Ok) && statuses.contains(&ToolStatus::Failed), "{statuses:?}");
    let body: Value = serde_json::from_str(&entries(&bodies)[1])?;
    let [.., reply, first, second] = &body["messages"].as_array().context("no messages")?[..] else { panic!("{body}") };
    assert_ne!(first["tool_call_id"], second["tool_call_id"]);
    for (index, result, words) in [(0, first, "Alpha"), (1, second, "JSON")] {
        assert_eq!(result["tool_call_id"], reply["tool_calls"][index]["id"]);
        assert!(result["content"].to_string().contains(words), "{result}");
    }
    Ok(())
}

#[tokio::test]
async fn retry_after_may_be_a_date() -> Result<()> {
    let busy = |date| (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", date)], "Busy").into_response();
    let (past, future) = ("Thu, 01 Jan 2015 00:00:00 GMT", "Fri, 01 Jan 2100 00:00:00 GMT");
    let (_rig, session, bodies) = session_with(vec![busy(past), busy(future)]).await?;
    let events = run_turn(&session, "Hi").await;
    assert_eq!(ending(&events).error.as_ref().and_then(|error| error.retry_at), Some(4_102_444_800_000));
    assert_eq!(entries(&bodies).len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_local_server_lists_its_models_and_one_that_cannot_hides_no_others() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new()).await?;
    let list = json!({"object": "list", "data": [{"id": "qwen3:8b"}, {"id": "a/b"}]});
    let (url, asked) = serve(vec![list.to_string().into_response()]).await?;
    let config = format!(
        "[providers]\nollama.base_url = '{url}/v1'\nllamacpp.base_url = '{}/none'\nown = {{ base_url = '{url}', models = ['m'] }}",
        rig.model().url()
    );
    let models = with_config(&rig, &config)?.build()?.models("direct").await?;
    let ids: Vec<_> = models.iter().map(|model| &*model.id).collect();
    assert!(ids.ends_with(&["ollama/qwen3:8b", "ollama/a/b", "own/m"]), "{ids:?}");
    assert_eq!(entries(&asked).len(), 1);
    Ok(())
}

/// A proxy that passes each connection on to `upstream`, but refuses tunnels. Returns its address and all that it is sent.
async fn proxy(upstream: &ScriptedModel) -> Result<(String, Log)> {
    let upstream = upstream.url().trim_start_matches("http://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, seen) = (listener.local_addr()?.to_string(), Log::default());
    let log = seen.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, upstream.clone(), log.clone()));
        }
    });
    Ok((address, seen))
}

async fn relay(mut client: TcpStream, upstream: String, log: Log) -> Result<()> {
    let mut server = TcpStream::connect(upstream).await?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let (mut request, mut response) = ([0; 4096], [0; 4096]);
    loop {
        tokio::select! {
            Ok(size @ 1..) = from_client.read(&mut request) => {
                log.lock().expect("the test is sound").push(String::from_utf8_lossy(&request[..size]).into_owned());
                if request.starts_with(b"CONNECT ") {
                    return Ok(to_client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").await?);
                }
                to_server.write_all(&request[..size]).await?;
            }
            Ok(size @ 1..) = from_server.read(&mut response) => to_client.write_all(&response[..size]).await?,
            else => return Ok(()),
        }
    }
}

/// The config of a provider `far` that only a proxy can reach, and that speaks the rig's API.
fn far_provider(rig: &Rig, scheme: &str) -> String {
    let (api, path) =
        if matches!(rig.target(), Target::DirectAnthropic) { ("anthropic", "") } else { ("openai", "/v1") };
    format!("[providers.far]\napi = '{api}'\nbase_url = '{scheme}://model.invalid{path}'\nmax_retries = 0")
}

on_targets!(a_request_goes_through_the_proxy_with_its_password: direct_anthropic, direct_openai, direct_responses);
async fn a_request_goes_through_the_proxy_with_its_password(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().text("Hi.")).await?;
    let (address, seen) = proxy(rig.model()).await?;
    let builder = with_config(&rig, &far_provider(&rig, "http"))?.env("http_proxy", format!("http://a:b@{address}"));
    let session = rig.session_on(&builder.build()?).model("far/m").open().await?;
    assert_eq!(ending(&run_turn(&session, "Hello").await).text.as_deref(), Some("Hi."));
    let seen = entries(&seen).concat();
    assert!(seen.starts_with("POST http://model.invalid/v1/") && seen.contains("Basic YTpi"), "{seen}");
    Ok(())
}

#[tokio::test]
async fn https_asks_the_proxy_for_a_tunnel_and_shows_it_no_key() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    let (address, seen) = proxy(rig.model()).await?;
    let builder = with_config(&rig, &far_provider(&rig, "https"))?.env("https_proxy", format!("http://{address}"));
    let session = rig.session_on(&builder.key("far", ScriptedModel::KEY).build()?).model("far/m").open().await?;
    assert_eq!(ending(&run_turn(&session, "Hello").await).outcome, Outcome::Failed);
    let seen = entries(&seen).concat();
    assert!(seen.starts_with("CONNECT model.invalid:443 ") && !seen.contains(ScriptedModel::KEY), "{seen}");
    Ok(())
}

/// The bodies that crossed the proxy, byte for byte.
fn bodies(seen: &Log) -> Vec<String> {
    let requests = entries(seen).concat();
    requests.split("POST http://").filter_map(|request| Some(request.split_once("\r\n\r\n")?.1.to_owned())).collect()
}

on_targets!(the_bytes_of_each_request_begin_the_next_and_memory_spares_the_system_prompt: direct_anthropic, direct_openai, direct_responses);
async fn the_bytes_of_each_request_begin_the_next_and_memory_spares_the_system_prompt(target: Target) -> Result<()> {
    #[derive(Deserialize)]
    struct Body {
        messages: Vec<Box<RawValue>>,
    }
    const MARKER: &str = r#","cache_control":{"type":"ephemeral"}"#;
    let turn =
        |scenario: Scenario, _| scenario.reasoning("Hm.").text("Looking.").read("a.txt").text("Seen.").end_turn();
    let rig = Rig::new(target, (0..10).fold(Scenario::new(), turn)).await?;
    rig.write("AGENTS.md", "Be brief.")?;
    rig.write("a.txt", "Alpha")?;
    let (address, seen) = proxy(rig.model()).await?;
    let runner =
        with_config(&rig, &far_provider(&rig, "http"))?.env("http_proxy", format!("http://{address}")).build()?;
    for (turn, memory) in ["Old fact."; 10].into_iter().chain(["New fact."]).enumerate() {
        let session = rig.session_on(&runner).model("far/m").memory(memory);
        let session = if turn == 0 { session } else { session.resume_latest() }.open().await?;
        session.turn(format!("Turn {turn}")).finish().await?;
        session.close().await;
    }
    let bodies = bodies(&seen);
    assert_eq!(bodies.len(), 21);
    for pair in bodies[..20].windows(2) {
        let [before, after] = [&pair[0], &pair[1]].map(|body| body.replace(MARKER, ""));
        assert!(after.starts_with(before.strip_suffix("]}").context("messages are not last")?), "{before}\n{after}");
    }
    let [old, new] = [(19, "Old fact."), (20, "New fact.")].map(|(index, memory)| {
        let head = bodies[index].split_once(r#"{"role":"user""#).filter(|(_, rest)| rest.contains(memory));
        head.map(|(head, _)| head)
    });
    assert!(old.is_some_and(|head| head.contains("Be brief.")) && old == new, "{old:?}\n{new:?}");

    let Body { messages } = serde_json::from_str(&bodies[19])?;
    let from_end = messages.iter().rev().enumerate();
    let marked: Vec<_> = from_end.filter(|(_, message)| message.get().contains(MARKER)).map(|(at, _)| at).collect();
    let expected = if matches!(rig.target(), Target::DirectAnthropic) { (vec![0, 2], 3) } else { (Vec::new(), 0) };
    assert_eq!((marked, bodies[19].matches(MARKER).count()), expected);
    Ok(())
}
