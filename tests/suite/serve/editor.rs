//! An editor's side of a connection to `kinet acp`.

use std::process::Stdio;

use anyhow::Result;
use kinet::testing::Rig;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::support::kinet;

pub fn arguments(rig: &Rig) -> Vec<&str> {
    let model = rig.target().model_name().into_iter().flat_map(|name| ["-m", name]);
    ["acp", "-e", rig.target().engine()].into_iter().chain(model).collect()
}

pub struct Editor {
    pub child: Child,
    pub lines: Lines<BufReader<ChildStdout>>,
    pub updates: Vec<Value>,
    pub sent: u32,
}

impl Editor {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Ok(Self { child, lines, updates: Vec::new(), sent: 0 })
    }

    pub async fn start(rig: &Rig, options: &[&str], mut capabilities: Value) -> Result<Self> {
        let mut editor = Self::spawn(kinet(rig).args(arguments(rig)).args(options).current_dir(rig.home()))?;
        capabilities["session"] = json!({ "notices": {} });
        let ready =
            editor.call("initialize", json!({ "protocolVersion": 7, "clientCapabilities": capabilities })).await?;
        assert_eq!(ready["result"]["protocolVersion"], 1);
        Ok(editor)
    }

    pub async fn with_session(rig: &Rig, options: &[&str]) -> Result<(Self, Value)> {
        let mut editor = Self::start(rig, options, json!({})).await?;
        let session = editor.new_session(rig).await?;
        Ok((editor, session))
    }

    pub async fn new_session(&mut self, rig: &Rig) -> Result<Value> {
        let opened = self.call("session/new", json!({ "cwd": rig.project(), "mcpServers": [] })).await?;
        assert!(opened["result"]["sessionId"].is_string(), "{opened}");
        Ok(opened["result"]["sessionId"].clone())
    }

    pub async fn write(&mut self, line: impl std::fmt::Display) -> Result<()> {
        Ok(self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).await?)
    }

    /// Reads one message. An update is kept instead of being returned.
    pub async fn read(&mut self) -> Result<Option<Value>> {
        let message: Value = serde_json::from_str(&self.lines.next_line().await?.unwrap())?;
        if message["method"] != "session/update" {
            return Ok(Some(message));
        }
        self.updates.push(message["params"]["update"].clone());
        Ok(None)
    }

    /// The next message that is not an update.
    pub async fn next(&mut self) -> Result<Value> {
        loop {
            if let Some(message) = self.read().await? {
                return Ok(message);
            }
        }
    }

    pub async fn send(&mut self, method: &str, params: Value) -> Result<()> {
        self.sent += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params })).await
    }

    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(method, params).await?;
        self.next().await
    }

    pub async fn prompt(&mut self, session: &Value) -> Result<Value> {
        self.call("session/prompt", go(session)).await
    }

    pub async fn answer(&mut self, request: &Value, result: Value) -> Result<Value> {
        assert!(request["method"].is_string(), "not a request: {request}");
        self.write(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).await?;
        self.next().await
    }

    pub async fn choose(&mut self, request: &Value, option: &str) -> Result<Value> {
        self.answer(request, json!({ "outcome": { "outcome": "selected", "optionId": option } })).await
    }

    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().map(|update| update["content"]["text"].as_str().unwrap()).collect()
    }
}

pub fn go(session: &Value) -> Value {
    json!({ "sessionId": session, "prompt": [{ "type": "text", "text": "Go" }] })
}

#[track_caller]
pub fn assert_stop(response: &Value, reason: &str) {
    assert_eq!(response["result"]["stopReason"], reason, "{response}");
}
