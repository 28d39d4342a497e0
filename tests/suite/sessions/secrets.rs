//! No key or token in anything that kinet itself writes.

use std::path::Path;

use anyhow::Result;
use kinet::engine::{McpServer, Setup};
use kinet::event::check_grammar;
use kinet::serve::Server;
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, Environment, Runner};
use serde_json::{Value, json};

use crate::support::observe::{copies, processes, stderr, stdout};
use crate::support::served::Served;
use crate::support::{direct_anthropic, direct_openai, ending, kinet, kinet_run, on_targets, run_turn};

/// Every secret here holds this, and nothing else does.
const MARK: &str = "S3CRET";

/// The hosts are never contacted: their providers are not chosen, and their MCP server is not started.
const CONFIG: &str = r#"
[providers.gateway]
base_url = "https://me:S3CRET-base-url@gateway.invalid/v1?api_key=S3CRET-query"
key_env = "GATEWAY_PASS"
headers = { Authorization = "Bearer S3CRET-header", X-Tenant = { env = "TENANT" }, X-Title = "Not-A-Secret" }

[mcp_servers.tracker]
command = "false"
args = ["--token", "S3CRET-mcp-argument"]
env = { TRACKER_TOKEN = "S3CRET-mcp-env" }

[mcp_servers.remote]
url = "https://mcp.invalid/?token=S3CRET-mcp-url"
headers = { Authorization = "Bearer S3CRET-mcp-header" }
"#;
const VARIABLES: [(&str, &str); 6] = [
    ("DEEPSEEK_API_KEY", "S3CRET-variable"),
    ("GATEWAY_PASS", "S3CRET-key-env"),
    ("TENANT", "S3CRET-header-env"),
    ("FTP_PROXY", "me:S3CRET-bare-proxy@proxy.invalid"),
    ("HTTPS_PROXY", "http://me:S3CRET-proxy@proxy.invalid"),
    ("KINET_SPARE_COMMAND", "/no/such/cli --api-key=S3CRET-command"),
];

/// Each secret in the settings above, and then `more`.
fn secrets(more: &[&str]) -> String {
    let settings = format!("{CONFIG} {VARIABLES:?}");
    let words = settings.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.filter(|word| word.starts_with(MARK)).chain(more.iter().copied()).collect::<Vec<_>>().join(" ")
}

/// A rig whose agent reads the secrets, repeats them, plans with them, tries to remember them, and then fails with them.
async fn leaky_rig(target: Target, secrets: &str) -> Result<Rig> {
    let scenario = (Scenario::new().reasoning(secrets).shell("cat leak.txt").plan([secrets]))
        .call("memory_save", json!({ "text": secrets, "shelf": "personal" }))
        .text(format!("Not-A-Secret {secrets}"));
    let rig = Rig::new(target, scenario.end_turn().error(400, secrets).repeat()).await?;
    rig.write("leak.txt", secrets)?;
    rig.write("../home/.kinet/config.toml", CONFIG)?;
    rig.write("../home/.kinet/engines/spare.toml", "protocol = 'plain'\ncommand = 'spare'")?;
    Ok(rig)
}

#[track_caller]
fn assert_clean(what: &str, text: &str, secret: &str) {
    let leaks: Vec<_> =
        text.match_indices(secret).map(|(at, _)| text[at..].chars().take(24).collect::<String>()).collect();
    assert!(leaks.is_empty(), "{what} holds {leaks:?}");
}

/// Checks every file that kinet has written, and gives their text.
fn assert_files_clean(rig: &Rig, secret: &str) -> Result<String> {
    let (mut paths, mut all) = (vec![rig.home().join(".kinet"), rig.project().join(".kinet")], String::new());
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(path.read_dir()?.flatten().map(|entry| entry.path()));
        } else if let Ok(bytes) = std::fs::read(&path)
            && path.file_name() != Path::new("config.toml").file_name()
        {
            let text = String::from_utf8_lossy(&bytes);
            assert_clean(&path.display().to_string(), &text, secret);
            all += &text;
        }
    }
    Ok(all)
}

on_targets!(the_library_writes_no_secret: direct_anthropic, direct_openai, direct_responses, claude_fixture, codex_fixture);
async fn the_library_writes_no_secret(target: Target) -> Result<()> {
    let secrets = secrets(&["S3CRET-builder", "S3CRET-session-mcp", "S3CRET-callers-own"]);
    let rig = leaky_rig(target, &secrets).await?;
    let builder = rig.builder().envs(VARIABLES).key("openrouter", "S3CRET-builder");
    let mut server = McpServer::stdio("sh", [concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/mcp/greeter.sh")]);
    server.env.insert("API_KEY".to_owned(), "S3CRET-session-mcp".to_owned());
    let mut shown = format!("{builder:?} {server:?}");

    let runner = builder.build()?;
    let options = rig.session_on(&runner).access(Access::Full).mcp_server("own", server).redact("S3CRET-callers-own");
    shown += &format!("{runner:?} {options:?}");
    let session = options.raw(true).open().await?;
    let first = run_turn(&session, &secrets).await;
    assert!(ending(&first).text.as_ref().unwrap().starts_with("Not-A-Secret [redacted] [redacted]"));
    assert!(copies(&rig, &secrets) >= 2, "the model gets the prompt and the file as they are");
    let second = run_turn(&session, "Again").await;
    assert!(ending(&second).error.as_ref().unwrap().message.contains("[redacted]"));

    shown += &format!("{first:?} {second:?} {session:?} {:?} {:?}", session.handle(), runner.sessions()?);
    shown += &format!("{:?} {:?}", runner.engines().await, runner.memory(rig.project())?);
    assert_clean("Debug output", &shown, MARK);
    session.close().await;
    assert!(assert_files_clean(&rig, MARK)?.contains("[redacted]"));
    Ok(())
}

#[tokio::test]
async fn the_command_prints_no_secret() -> Result<()> {
    let rig = leaky_rig(direct_openai(), &secrets(&[])).await?;
    let mut commands = Vec::new();
    for more in [&[][..], &["--json", "--continue"]] {
        commands.push(kinet_run(&rig));
        commands.last_mut().unwrap().args(["--access", "full"]).args(more).arg(secrets(&[]));
    }
    let lines =
        ["doctor", "doctor --json", "verify", "verify --json", "context --json", "sessions list", "run -e spare Go"];
    for line in lines {
        commands.push(kinet(&rig));
        commands.last_mut().unwrap().args(line.split(' '));
    }
    let mut all = String::new();
    for mut command in commands {
        // A key in the place of the program is quoted in the error that says it was not found.
        command.envs(VARIABLES).env("KINET_CLAUDE_COMMAND", "API_KEY=S3CRET-misplaced claude");
        let output = command.output().await?;
        let printed = stdout(&output) + &stderr(&output);
        assert_clean(&format!("{:?}", command.as_std().get_args().take(2)), &printed, MARK);
        assert!(!printed.contains("Usage:"), "{printed}");
        all += &printed;
    }
    assert!(all.contains("Not-A-Secret [redacted]") && all.contains("`API_KEY=[redacted]` is not on PATH"), "{all}");
    assert_files_clean(&rig, MARK).map(drop)
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_reported_without_its_key() -> Result<()> {
    let cases = [
        ("config.toml", "[providers.p]\nheaders = 'Bearer S3CRET-1'", "line 2"),
        ("config.toml", "[providers.p]\napi_key = 'S3CRET-1'", "line 2"),
        ("config.toml", "[providers.p]\nkey_env = S3CRET-1", "line 2"),
        ("config.toml", "[providers.p]\nbase_url = 'https://p.invalid'\nkey_env = 'S3CRET-1'", "no key for p"),
        ("config.toml", "[providers.p]\nbase_url = 'p.invalid/?key=S3CRET-1'", "no usable base URL"),
        ("mcp.json", r#"{"mcpServers": {"a": {"command": "a", "env": "KEY=S3CRET-1"}}}"#, "expected a map"),
    ];
    for (file, content, expected) in cases {
        let rig = Rig::new(direct_openai(), Scenario::new()).await?;
        rig.write(format!("../home/.kinet/{file}"), content)?;
        let printed = stderr(&kinet(&rig).args(["run", "-e", "direct", "-m", "p/m", "Go"]).output().await?);
        assert!(printed.contains(expected) && !printed.contains(MARK), "{printed}");
    }
    Ok(())
}

#[tokio::test]
async fn an_agent_that_reads_the_servers_token_does_not_log_it() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().read("server.json")).await?;
    let served = Served::start(&rig, &[]).await?;
    rig.write("server.json", json!({ "token": served.token }).to_string())?;
    let id = served.begin("Go").await?;
    let events = served.follow(&id, 0).await?.rest_of_turn().await?;
    check_grammar(&events)?;
    assert_eq!(copies(&rig, &served.token), 1);
    let shown = format!("{events:?} {}", served.call("GET /server", Value::Null).await?);
    assert_clean("a response", &shown, &served.token);
    assert_files_clean(&rig, &served.token).map(drop)
}

#[tokio::test]
async fn debug_output_shows_no_secret() -> Result<()> {
    let mut environment = Environment::default();
    environment.set("ANYTHING", "S3CRET-1");
    let servers = json!({ "mcpServers": {
        "local": { "command": "a", "args": ["S3CRET-2"], "env": { "A": "S3CRET-3" } },
        "remote": { "url": "https://a.invalid/S3CRET-4", "headers": { "A": "S3CRET-5" } },
    }});
    let mut setup = Setup::default();
    setup.mcp_servers = McpServer::from_json(&servers.to_string())?;
    let home = tempfile::tempdir()?;
    let builder = Runner::builder().isolated(home.path()).envs(VARIABLES).engine_command("claude", ["a", "S3CRET-6"]);
    let mut shown = format!("{environment:?} {setup:?} {builder:?}");
    let runner = builder.build()?;
    let options = Server::builder(runner.clone()).root(home.path());
    shown += &format!("{options:?} {:?}", kinet::verify::Verifier::new(&runner));
    let server = options.bind().await?;
    shown += &format!("{server:?}");
    assert_clean("Debug output", &shown, MARK);
    assert_clean("Debug output", &shown, server.token());
    Ok(())
}

#[tokio::test]
async fn a_key_that_is_split_between_deltas_is_redacted_wherever_it_stands() -> Result<()> {
    let key = "S3CRET-first-half-S3CRET-second-half";
    let script = "printf 'key%%3DS3CRET-first-'; sleep 0.1; printf 'half-S3CRET-second-half and more'";
    let rig = Rig::new(direct_anthropic(), Scenario::new().shell("sh leak.sh")).await?;
    rig.write("leak.sh", script)?;
    let runner = rig.builder().env("DEEPSEEK_API_KEY", key).build()?;
    let events = run_turn(&rig.session_on(&runner).access(Access::Full).open().await?, "Go").await;
    let logged = serde_json::to_string(&events)?;
    assert!(logged.contains("key%3D") && !logged.contains(MARK), "{logged}");
    Ok(())
}

on_targets!(guidance_is_in_no_processs_arguments);
async fn guidance_is_in_no_processs_arguments(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let session = rig.session().rules(MARK).memory(MARK).open().await?;
    run_turn(&session, "Go").await;
    assert_eq!(copies(&rig, MARK), 2);
    assert!(!format!("{:?}", processes(&rig)).contains(MARK));
    Ok(())
}
