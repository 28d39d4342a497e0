//! Direct against a real model server.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use kinet::event::Outcome;
use kinet::{AgentEvent, Runner};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::{ending, run_turn};

/// Starts `llama-server` on loopback and waits until its model is loaded. It ends when the child is dropped.
async fn start_server(home: &Path) -> Result<(Child, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools/llama");
    let (program, model) = (folder.join("bin/llama-server"), folder.join("model.gguf"));
    for path in [&program, &model] {
        ensure!(path.exists(), "{} is missing. Run scripts/install-llama.", path.display());
    }
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port().to_string();
    let mut command = Command::new(program);
    command.arg("--model").arg(model).args(["--host", "127.0.0.1", "--port", &port, "--offline", "--jinja"]);
    command.args(["--ctx-size", "4096", "--parallel", "1", "--threads", "1", "--temp", "0"]);
    command.env_clear().env("HOME", home).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut server = command.kill_on_drop(true).spawn()?;
    let (mut lines, mut log) = (BufReader::new(server.stderr.take().context("no stderr")?).lines(), String::new());
    while let Some(line) = lines.next_line().await? {
        if line.contains("server is listening") {
            tokio::spawn(async move { tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await });
            return Ok((server, format!("http://127.0.0.1:{port}")));
        }
        log.extend([&line, "\n"]);
    }
    bail!("llama-server ended before it was ready. Remove .tools/llama and run scripts/install-llama.\n{log}")
}

#[tokio::test]
#[ignore = "needs llama-server: run scripts/install-llama"]
async fn llama_server_answers_on_both_apis() -> Result<()> {
    let home = tempfile::tempdir()?;
    let (_server, url) = start_server(home.path()).await?;
    let config = format!(
        "[providers.messages]\napi = 'anthropic'\nbase_url = '{url}'\nmax_output_tokens = 24\n\
         [providers.llamacpp]\nbase_url = '{url}/v1'\nmax_output_tokens = 24\n"
    );
    std::fs::create_dir(home.path().join(".kinet"))?;
    std::fs::write(home.path().join(".kinet/config.toml"), config)?;
    let runner = Runner::builder().isolated(home.path()).build()?;
    for model in ["messages/test", "llamacpp/test"] {
        let session = runner.session("direct").model(model).open().await?;
        let mut context_tokens = 0;
        for prompt in ["What is the capital of France?", "And of Italy?"] {
            let events = run_turn(&session, prompt).await;
            let end = ending(&events);
            assert_eq!(end.outcome, Outcome::Completed, "{model}: {end:?}");
            assert!(end.text.as_ref().is_some_and(|text| !text.trim().is_empty()), "{model}: {end:?}");
            assert!(events.iter().filter(|event| matches!(event.body, AgentEvent::TextDelta(_))).count() > 1);
            let now = end.usage.as_ref().and_then(|usage| usage.context_tokens).context("no usage")?;
            assert!(now > std::mem::replace(&mut context_tokens, now), "{model}: the history did not grow");
            println!("{model}: {:?}, {:?}", end.text, end.usage);
        }
        let too_long = run_turn(&session, &"word ".repeat(8000)).await;
        assert_eq!(ending(&too_long).error.as_ref().map(|error| error.kind), Some(kinet::ErrorKind::InputTooLarge));
        assert_eq!(ending(&run_turn(&session, "And of Spain?").await).outcome, Outcome::Completed);
    }
    Ok(())
}
