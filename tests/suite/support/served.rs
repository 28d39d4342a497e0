//! A running `kinet serve`, and a client for it.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use kinet::testing::Rig;
use kinet::{AgentEvent, Event};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::KINET;

/// Dropping it kills the server.
pub struct Served {
    pub url: String,
    pub token: String,
    pub process: Child,
    pub client: reqwest::Client,
}

impl Served {
    /// Serves the rig's project, with its target as the default engine.
    pub async fn start(rig: &Rig, arguments: &[&str]) -> Result<Self> {
        // So that a limit on file size fails a write, as a full disk does, instead of ending the server.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh", KINET]).env_clear().envs(rig.environment());
        command.current_dir(rig.project()).stdin(Stdio::null()).kill_on_drop(true);
        command.args(["serve", "--port", "0", "--json", "--engine", rig.target().engine()]).args(arguments);
        command.args(rig.target().model_name().into_iter().flat_map(|name| ["--model", name]));
        let mut process = command.stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        BufReader::new(process.stdout.take().context("no stdout")?).read_line(&mut line).await?;
        let printed: Value = serde_json::from_str(&line)?;
        let [url, token] = ["url", "token"].map(|field| printed[field].as_str().unwrap_or_default().to_owned());
        Ok(Self { url, token, process, client: reqwest::Client::builder().no_proxy().build()? })
    }

    /// A request with the token, for a line such as `GET /sessions`.
    pub fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').expect("a method and a path");
        let method = Method::from_bytes(method.as_bytes()).expect("a method");
        self.client.request(method, format!("{}/v1{path}", self.url)).bearer_auth(&self.token)
    }

    /// The status and the body of the response. A `body` of null sends none.
    pub async fn try_call(&self, line: &str, body: Value) -> Result<(u16, Value)> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = self.request(line).body(body).send().await?;
        Ok((response.status().as_u16(), serde_json::from_slice(&response.bytes().await?).unwrap_or_default()))
    }

    pub async fn call(&self, line: &str, body: Value) -> Result<Value> {
        let (status, body) = self.try_call(line, body).await?;
        ensure!(status < 300, "{line}: {status} {body}");
        Ok(body)
    }

    /// Makes a session, starts a turn in it, and gives its id.
    pub async fn begin(&self, prompt: &str) -> Result<String> {
        let id = self.call("POST /sessions", Value::Null).await?["id"].as_str().context("no id")?.to_owned();
        self.call(&format!("POST /sessions/{id}/turns"), json!({ "text": prompt })).await?;
        Ok(id)
    }

    pub async fn follow(&self, id: &str, after: u64) -> Result<EventReader> {
        let request = self.request(&format!("GET /sessions/{id}/events")).header("last-event-id", after);
        Ok(EventReader { response: request.send().await?.error_for_status()?, buffer: Vec::new() })
    }
}

pub struct EventReader {
    response: Response,
    buffer: Vec<u8>,
}

impl EventReader {
    pub async fn next(&mut self) -> Result<Event> {
        loop {
            let Some(end) = self.buffer.windows(2).position(|pair| pair == b"\n\n") else {
                self.buffer.extend(self.response.chunk().await?.context("the stream ended")?);
                continue;
            };
            let frame = String::from_utf8(self.buffer.drain(..end + 2).collect())?;
            if let Some((id, data)) = frame.strip_prefix("id: ").and_then(|frame| frame.split_once("\ndata: ")) {
                let event: Event = serde_json::from_str(data)?;
                assert_eq!(event.seq, Some(id.parse()?));
                return Ok(event);
            }
        }
    }

    /// Reads up to and including the first event that `wanted` picks, or the end of a turn.
    pub async fn until(&mut self, wanted: impl Fn(&AgentEvent) -> bool) -> Result<Vec<Event>> {
        let mut events: Vec<Event> = Vec::new();
        while !events.last().is_some_and(|last| wanted(&last.body) || matches!(last.body, AgentEvent::TurnEnded(_))) {
            events.push(self.next().await?);
        }
        Ok(events)
    }

    pub async fn rest_of_turn(&mut self) -> Result<Vec<Event>> {
        self.until(|_| false).await
    }
}
