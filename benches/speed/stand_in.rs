//! A stand-in for each agent CLI that costs next to nothing itself. Its deltas have the real CLI's fields and size.

use std::io::{self, BufRead, Write};
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// `flood N` answers with N deltas at once. `drip N` sends them 2 ms apart, each with the time in nanoseconds.
pub const VARIABLE: &str = "KINET_BENCH_STAND_IN";
pub const WORD: &str = "w0rd ";
const ID: &str = "47c46933-ef55-4802-b346-507ba1f8325f";

/// Makes this program the agent CLIs of `command`.
pub fn connect(command: &mut Command, script: &str) -> Result<()> {
    let program = std::env::current_exe()?;
    let line = shell_words::quote(&program.to_string_lossy()).into_owned();
    command
        .env(VARIABLE, script)
        .envs(["CLAUDE", "CODEX", "GEMINI"].map(|name| (format!("KINET_{name}_COMMAND"), &line)));
    Ok(())
}

pub fn now_in_nanoseconds() -> u128 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
}

pub fn main(script: &str) -> Result<()> {
    let (manner, count) = script.split_once(' ').context("the script needs a manner and a count")?;
    let (drips, count) = (manner == "drip", count.parse()?);
    if std::env::args().any(|argument| argument == "-v") {
        return send("2.1.358 (Claude Code)\n");
    }
    if std::env::args().any(|argument| argument == "app-server" || argument == "--acp") {
        return serve_rpc(count);
    }
    if !std::env::args().any(|argument| argument.starts_with("--input-format")) {
        return answer(drips, count);
    }
    for line in io::stdin().lock().lines() {
        let frame: Value = serde_json::from_str(&line?)?;
        if frame["type"] == "user" {
            answer(drips, count)?;
        } else if frame["type"] == "control_request" {
            let greeting = json!({ "claude_code_version": "2.1.358" });
            let response = json!({ "subtype": "success", "request_id": frame["request_id"], "response": greeting });
            send(&line_of(json!({ "type": "control_response", "response": response })))?;
        }
    }
    Ok(())
}

fn answer(drips: bool, count: usize) -> Result<()> {
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message =
        |content| json!({ "id": "msg_1", "role": "assistant", "model": "m", "content": content, "usage": usage });
    let delta = |text: &str| {
        event(json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": text } }))
    };
    send(&line_of(json!({ "type": "system", "subtype": "init", "session_id": ID, "model": "m", "tools": [] })))?;
    send(&event(json!({ "type": "message_start", "message": message(json!([])) })))?;
    let mut text = String::new();
    if drips {
        let template = delta("TIME");
        for _ in 0..count {
            std::thread::sleep(Duration::from_millis(2));
            let word = format!("@{}@", now_in_nanoseconds());
            send(&template.replace("TIME", &word))?;
            text += &word;
        }
    } else {
        flood(&delta(WORD), count)?;
        text = WORD.repeat(count);
    }
    let whole = message(json!([{ "type": "text", "text": text }]));
    send(&line_of(json!({ "type": "assistant", "message": whole, "session_id": ID, "parent_tool_use_id": null })))?;
    send(&line_of(json!({
        "type": "result", "subtype": "success", "is_error": false, "result": text, "session_id": ID,
        "duration_ms": 1, "duration_api_ms": 1, "num_turns": 1,
    })))
}

/// Codex's methods and the Agent Client Protocol's.
fn serve_rpc(count: usize) -> Result<()> {
    let notice = |method: &str, mut params: Value| {
        (params["threadId"], params["turnId"]) = (ID.into(), ID.into());
        line_of(json!({ "method": method, "params": params, "emittedAtMs": 1_767_225_600_000_u64 }))
    };
    for line in io::stdin().lock().lines() {
        let frame: Value = serde_json::from_str(&line?)?;
        if frame["method"] == "session/prompt" {
            let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": WORD } });
            let params = json!({ "sessionId": ID, "update": update });
            flood(&line_of(json!({ "jsonrpc": "2.0", "method": "session/update", "params": params })), count)?;
        }
        let result =
            json!({ "userAgent": "kinet/0.177.3", "thread": { "id": ID }, "turn": { "id": ID }, "sessionId": ID });
        if !frame["id"].is_null() {
            send(&line_of(json!({ "id": frame["id"], "result": result })))?;
        }
        if frame["method"] == "turn/start" {
            send(&notice("turn/started", json!({ "turn": { "id": ID } })))?;
            flood(&notice("item/agentMessage/delta", json!({ "itemId": ID, "delta": WORD })), count)?;
            send(&notice("turn/completed", json!({ "turn": { "id": ID, "status": "completed" } })))?;
        }
    }
    Ok(())
}

/// Answers each request with `count` deltas of chat completions. Gives its address.
pub fn serve_model(count: usize) -> Result<String> {
    let chunk = |delta: Value, end: Option<&str>| {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": end });
        format!(
            "data: {}\n\n",
            json!({ "id": ID, "object": "chat.completion.chunk", "model": "m", "choices": [choice] })
        )
    };
    let body =
        chunk(json!({ "content": WORD }), None).repeat(count) + &chunk(json!({}), Some("stop")) + "data: [DONE]\n\n";
    let body = bytes::Bytes::from(body);
    let answer = move || std::future::ready(([("content-type", "text/event-stream")], body.clone()));
    let listener = crate::measure::block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let address = format!("http://{}/v1", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/v1/chat/completions", axum::routing::post(answer)))
            .into_future(),
    );
    Ok(address)
}

fn flood(line: &str, count: usize) -> Result<()> {
    let block = line.repeat(200);
    (0..count / 200).try_for_each(|_| send(&block))?;
    send(&line.repeat(count % 200))
}

fn event(event: Value) -> String {
    let stamp = "2026-01-01T00:00:00.000Z";
    line_of(json!({
        "type": "stream_event", "event": event, "session_id": ID, "parent_tool_use_id": null, "uuid": ID, "written_at": stamp,
    }))
}

fn line_of(frame: Value) -> String {
    format!("{frame}\n")
}

fn send(lines: &str) -> Result<()> {
    Ok(io::stdout().write_all(lines.as_bytes())?)
}
