//! Direct against real model servers.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use kinet::event::Outcome;
use kinet::{AgentEvent, ErrorKind, Event, Runner, Session};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::direct::providers::notices;
use crate::support::{ending, run_turn};

fn installed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/local").join(name)
}

/// A server on loopback, which ends when this is dropped.
struct Server {
    child: Child,
    url: String,
    home: TempDir,
}

impl Server {
    /// Waits until its log says `ready`.
    async fn start(name: &str, ready: &str, configure: fn(&mut Command, &str)) -> Result<Self> {
        ensure!(installed("model.gguf").exists(), "the model is missing. Run scripts/install-local-models.");
        let (home, port) = (tempfile::tempdir()?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port());
        let mut command = Command::new(installed(name).join("bin").join(name));
        configure(command.env_clear().env("HOME", home.path()), &port.to_string());
        let mut child =
            command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let (mut lines, mut log) = (BufReader::new(child.stderr.take().context("no stderr")?).lines(), String::new());
        while let Some(line) = lines.next_line().await? {
            if line.contains(ready) {
                tokio::spawn(async move { tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await });
                return Ok(Self { child, url: format!("http://127.0.0.1:{port}"), home });
            }
            log.extend([&line, "\n"]);
        }
        bail!("{name} ended before it was ready. Remove .tools/local and run scripts/install-local-models.\n{log}")
    }

    async fn session(&self, provider: &str, path: &str, more: &str) -> Result<Session> {
        let config = format!("[providers.{provider}]\nbase_url = '{}{path}'\nmax_output_tokens = 8\n{more}", self.url);
        std::fs::create_dir_all(self.home.path().join(".kinet"))?;
        std::fs::write(self.home.path().join(".kinet/config.toml"), config)?;
        let runner = Runner::builder().isolated(self.home.path()).build()?;
        Ok(runner.session("direct").cwd(self.home.path()).model(format!("{provider}/small")).open().await?)
    }
}

impl Drop for Server {
    /// Ollama runs the model in a process of its own.
    fn drop(&mut self) {
        let group = self.child.id().map(|id| format!("-{id}"));
        let _ = std::process::Command::new("kill").args(["-KILL", "--"]).args(group).status();
    }
}

fn context_tokens(events: &[Event]) -> Option<u64> {
    ending(events).usage.as_ref()?.context_tokens
}

async fn converses_and_refuses_what_does_not_fit(session: &Session) -> Result<()> {
    let mut tokens = None;
    for prompt in ["What is the capital of France?", "And of Italy?"] {
        let events = run_turn(session, prompt).await;
        let end = ending(&events);
        assert!(end.outcome == Outcome::Completed && end.text.as_ref().is_some_and(|text| !text.is_empty()), "{end:?}");
        assert!(events.iter().filter(|event| matches!(event.body, AgentEvent::TextDelta(_))).count() > 1);
        assert!(context_tokens(&events) > std::mem::replace(&mut tokens, context_tokens(&events)), "{end:?}");
    }
    let too_long = run_turn(session, &"word ".repeat(9000)).await;
    assert_eq!(ending(&too_long).error.as_ref().map(|error| error.kind), Some(ErrorKind::InputTooLarge));
    assert_eq!(ending(&run_turn(session, "And of Spain?").await).outcome, Outcome::Completed);
    Ok(())
}

#[tokio::test]
#[ignore = "needs llama-server: run scripts/install-local-models"]
async fn llama_server_answers_on_every_wire() -> Result<()> {
    let server = Server::start("llama-server", "server is listening", |command, port| {
        command.arg("--model").arg(installed("model.gguf")).args(["--host", "127.0.0.1", "--port", port, "--offline"]);
        command.args(["--jinja", "--ctx-size", "4096", "--parallel", "1", "--threads", "1", "--temp", "0"]);
    });
    let server = server.await?;
    for (path, api) in [("", "api = 'anthropic'"), ("/v1", "api = 'responses'"), ("/v1", "")] {
        converses_and_refuses_what_does_not_fit(&server.session("llamacpp", path, api).await?).await.context(api)?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs Ollama: run scripts/install-local-models"]
async fn ollama_never_cuts_a_prompt_in_silence() -> Result<()> {
    let server = Server::start("ollama", "Listening on", |command, port| {
        command.arg("serve").env("OLLAMA_HOST", format!("127.0.0.1:{port}"));
        command.env("OLLAMA_MODELS", installed("models")).env("OLLAMA_NO_CLOUD", "1");
    });
    let (server, past_the_default) = (server.await?, "word ".repeat(4200));

    // Chat completions cannot raise the default window of 4,096.
    let events = run_turn(&server.session("ollama", "/v1", "api = 'openai'").await?, &past_the_default).await;
    assert_eq!(notices(&events, "prompt_cut").len(), 1, "{:?}", ending(&events));

    let session = server.session("ollama", "/v1", "").await?;
    converses_and_refuses_what_does_not_fit(&session).await?;
    let events = run_turn(&session, &past_the_default).await;
    assert!(context_tokens(&events) > Some(4200) && notices(&events, "prompt_cut").is_empty(), "{:?}", ending(&events));
    Ok(())
}
