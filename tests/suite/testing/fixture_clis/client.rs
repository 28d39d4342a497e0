//! A bare client of both protocols, so that the fixtures are tested without the engines.

use std::ffi::OsString;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kinet::testing::{Cli, Fixture, Scenario};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

pub const KINET: &str = env!("CARGO_BIN_EXE_kinet");
pub const BOTH: [Cli; 2] = [Cli::Claude, Cli::Codex];
const PATIENCE: Duration = Duration::from_secs(120);
const CLAUDE_ARGS: &str = "-p --output-format stream-json --verbose --input-format stream-json \
    --include-partial-messages --permission-prompt-tool stdio --permission-mode default";

pub fn fixture(cli: Cli, scenario: Scenario) -> Result<Fixture> {
    Ok(Fixture::new(cli, KINET, scenario)?)
}

pub fn command(argv: &[OsString], project: &Path) -> Command {
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).current_dir(project).env_clear().kill_on_drop(true);
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

/// A command that speaks the protocol.
pub fn server(cli: Cli, argv: &[OsString], project: &Path) -> Command {
    let mut command = command(argv, project);
    match cli {
        Cli::Claude => command.args(CLAUDE_ARGS.split(' ')).envs([
            ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
            ("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "1"),
        ]),
        _ => command.args(["app-server", "-c", "tools.update_plan.enabled=true"]),
    };
    command
}

pub struct Client {
    cli: Cli,
    pub child: Child,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    /// Everything read so far.
    pub lines: Vec<Vec<u8>>,
    pub approves: bool,
    pub thread: Value,
    turn: Value,
}

impl Client {
    pub fn spawn(cli: Cli, command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (stdin, stdout) = (child.stdin.take(), BufReader::new(child.stdout.take().context("no stdout")?));
        Ok(Self {
            cli,
            child,
            stdin,
            stdout,
            lines: Vec::new(),
            approves: true,
            thread: Value::Null,
            turn: Value::Null,
        })
    }

    /// Spawns it and gets it ready for a turn in which every write needs approval.
    pub async fn open(cli: Cli, command: &mut Command) -> Result<Self> {
        let mut client = Self::spawn(cli, command)?;
        client.initialize().await?;
        if cli == Cli::Codex {
            let params = json!({"sandbox": "danger-full-access", "approvalPolicy": "untrusted"});
            client.thread = client.call("thread/start", params).await?["result"]["thread"]["id"].take();
        }
        Ok(client)
    }

    pub async fn of(cli: Cli, fixture: &Fixture, project: &Path) -> Result<Self> {
        Self::open(cli, &mut server(cli, &fixture.command(), project)).await
    }

    pub async fn initialize(&mut self) -> Result<Value> {
        let info = json!({"clientInfo": {"name": "test", "version": "0"}, "capabilities": {"experimentalApi": true}});
        self.call("initialize", if self.cli == Cli::Claude { json!({}) } else { info }).await
    }

    pub async fn write(&mut self, line: impl std::fmt::Display) -> Result<()> {
        Ok(self.stdin.as_mut().context("stdin is closed")?.write_all(format!("{line}\n").as_bytes()).await?)
    }

    pub async fn call(&mut self, method: &str, mut params: Value) -> Result<Value> {
        let id = uuid::Uuid::new_v4().to_string();
        if self.cli == Cli::Claude {
            params["subtype"] = method.into();
            self.write(json!({"type": "control_request", "request_id": id, "request": params})).await?;
        } else {
            self.write(json!({"id": id, "method": method, "params": params})).await?;
        }
        self.until(|frame| frame["id"] == id || frame["response"]["request_id"] == id).await
    }

    pub async fn prompt(&mut self, text: &str) -> Result<()> {
        if self.cli == Cli::Claude {
            let message = json!({"role": "user", "content": text});
            return self.write(json!({"type": "user", "message": message, "client_composed": true})).await;
        }
        let params = json!({"threadId": self.thread, "input": [{"type": "text", "text": text}]});
        self.turn = self.call("turn/start", params).await?["result"]["turn"]["id"].take();
        Ok(())
    }

    /// The frame that ends the turn.
    pub async fn result(&mut self) -> Result<Value> {
        let thread = self.thread.clone();
        let ends = |frame: &Value| frame["method"] == "turn/completed" && frame["params"]["threadId"] == thread;
        self.until(|frame| frame["type"] == "result" || ends(frame)).await
    }

    pub async fn turn(&mut self, text: &str) -> Result<Value> {
        self.prompt(text).await?;
        self.result().await
    }

    pub async fn interrupt(&mut self) -> Result<Value> {
        match self.cli {
            Cli::Claude => self.call("interrupt", json!({})).await?,
            _ => self.call("turn/interrupt", json!({"threadId": self.thread, "turnId": self.turn})).await?,
        };
        self.result().await
    }

    /// Reads up to a frame, answering approval requests on the way.
    pub async fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        loop {
            let mut line = Vec::new();
            if tokio::time::timeout(PATIENCE, self.stdout.read_until(b'\n', &mut line)).await?? == 0 {
                bail!("the output ended");
            }
            let frame: Value = serde_json::from_slice(&line).unwrap_or_default();
            self.lines.push(line);
            if wanted(&frame) {
                return Ok(frame);
            } else if frame["type"] == "control_request" {
                let answer = json!({"behavior": if self.approves { "allow" } else { "deny" }, "message": "No."});
                let response = json!({"subtype": "success", "request_id": frame["request_id"], "response": answer});
                self.write(json!({"type": "control_response", "response": response})).await?;
            } else if frame["method"].is_string() && !frame["id"].is_null() {
                let decision = if self.approves { "accept" } else { "decline" };
                self.write(json!({"id": frame["id"], "result": {"decision": decision}})).await?;
            }
        }
    }

    pub async fn first_delta(&mut self) -> Result<Value> {
        self.until(|frame| delta(frame).is_some()).await
    }

    pub fn frames(&self) -> impl Iterator<Item = Value> {
        self.lines.iter().filter_map(|line| serde_json::from_slice(line).ok())
    }

    pub fn deltas(&self) -> Vec<String> {
        self.frames().filter_map(|frame| delta(&frame).map(str::to_owned)).collect()
    }

    /// Ends its input, and returns its status and stderr.
    pub async fn close(mut self) -> Result<(ExitStatus, String)> {
        self.stdin = None;
        let output = tokio::time::timeout(PATIENCE, self.child.wait_with_output()).await??;
        Ok((output.status, String::from_utf8_lossy(&output.stderr).into_owned()))
    }
}

fn delta(frame: &Value) -> Option<&str> {
    let codex = frame["params"]["delta"].as_str().filter(|_| frame["method"] == "item/agentMessage/delta");
    codex.or(frame["event"]["delta"]["text"].as_str())
}
