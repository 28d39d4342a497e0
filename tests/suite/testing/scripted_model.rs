//! The scripted model, checked against plain HTTP and against the real CLIs with no kinet in between.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kinet::testing::{Call, Cli, ModelRequest, Purpose, Reply, Role, Scenario, ScriptedModel, Step};
use serde_json::{Value, json};
use tempfile::TempDir;

const PATHS: [&str; 3] = ["/v1/messages", "/v1/responses", "/v1/chat/completions"];

async fn post(model: &ScriptedModel, path: &str, body: &Value) -> Result<reqwest::Response> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    Ok(client.post(format!("{}{path}", model.url())).body(body.to_string()).send().await?)
}

fn asking(path: &str, prompt: &str, stream: bool) -> Value {
    let history = if path == "/v1/responses" { "input" } else { "messages" };
    json!({ "model": "m", "stream": stream, history: [{ "role": "user", "content": prompt }] })
}

async fn ask(model: &ScriptedModel, prompt: &str) -> Result<String> {
    let body = post(model, PATHS[0], &asking(PATHS[0], prompt, false)).await?.bytes().await?;
    let answer: Value = serde_json::from_slice(&body)?;
    Ok(answer["content"][0]["text"].as_str().context("no text")?.to_owned())
}

#[tokio::test]
async fn text_streams_a_word_at_a_time_on_every_api() -> Result<()> {
    let model = ScriptedModel::start(Scenario::new().text("你好 world").repeat()).await?;
    for (path, pointer) in PATHS.into_iter().zip(["/delta/text", "/delta", "/choices/0/delta/content"]) {
        let stream = post(&model, path, &asking(path, "hi", true)).await?.text().await?;
        let frames = stream.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        let deltas = frames.filter_map(|frame| Some(frame.pointer(pointer)?.as_str()?.to_owned()));
        assert_eq!(deltas.filter(|delta| !delta.is_empty()).collect::<Vec<_>>(), ["你好 ", "world"], "{path}");
    }
    assert_eq!(model.requests().iter().map(ModelRequest::text).collect::<Vec<_>>(), ["hi"; 3]);
    Ok(())
}

#[tokio::test]
async fn replies_go_in_order_and_a_push_ends_a_repeat() -> Result<()> {
    let model = ScriptedModel::start(Scenario::new().text("one").end_turn().text("two").repeat()).await?;
    for expected in ["one", "two", "two"] {
        assert_eq!(ask(&model, "hi").await?, expected);
    }
    model.push(Scenario::new().text("three"));
    for expected in ["three", Scenario::LAST_WORD] {
        assert_eq!(ask(&model, "hi").await?, expected);
    }
    Ok(())
}

#[tokio::test]
async fn side_requests_use_up_no_reply() -> Result<()> {
    let model = ScriptedModel::start(Scenario::new().text("first")).await?;
    post(&model, "/v1/messages/count_tokens", &asking(PATHS[0], "hi", false)).await?.error_for_status()?;
    post(&model, PATHS[0], &json!({ "max_tokens": 1, "messages": [] })).await?.error_for_status()?;
    assert_eq!(ask(&model, &"big ".repeat(1 << 20)).await?, "first");
    let purposes: Vec<_> = model.all_requests().iter().map(|request| request.purpose).collect();
    assert_eq!(purposes, [Purpose::TokenCount, Purpose::ModelCheck, Purpose::Conversation]);
    assert_eq!(model.requests().iter().map(|request| request.count("big")).collect::<Vec<_>>(), [1 << 20]);
    Ok(())
}

#[tokio::test]
async fn an_error_is_a_status_before_text_and_a_frame_after_it() -> Result<()> {
    let limited = Step::error(429, "slow down").with_retry_after(7);
    for path in PATHS {
        let model =
            ScriptedModel::start(Scenario::new().step(limited.clone()).text("so").step(limited.clone())).await?;
        let before = post(&model, path, &asking(path, "hi", true)).await?;
        assert_eq!((before.status().as_u16(), before.headers()["retry-after"].to_str()?), (429, "7"));
        let after = post(&model, path, &asking(path, "hi", true)).await?.error_for_status()?.text().await?;
        assert!(after.trim_end().lines().last().is_some_and(|last| last.contains("slow down")), "{after}");
    }
    Ok(())
}

#[tokio::test]
async fn a_disconnect_breaks_the_body() -> Result<()> {
    let model = ScriptedModel::start(Scenario::new().text("half").step(Step::Disconnect)).await?;
    assert!(post(&model, PATHS[0], &asking(PATHS[0], "hi", true)).await?.text().await.is_err());
    Ok(())
}

#[tokio::test]
async fn dropping_the_model_ends_a_paused_stream() -> Result<()> {
    let model = ScriptedModel::start(Scenario::new().pause(Duration::from_secs(3600)).text("late")).await?;
    let response = post(&model, PATHS[0], &asking(PATHS[0], "hi", true)).await?;
    drop(model);
    assert!(!response.text().await?.contains("late"));
    Ok(())
}

#[tokio::test]
async fn connecting_never_replaces_a_config_that_is_someone_s_own() -> Result<()> {
    let (model, home) = (ScriptedModel::start(Scenario::new()).await?, TempDir::new()?);
    let config = home.path().join(".codex/config.toml");
    model.connect(Cli::Codex, home.path())?;
    model.connect(Cli::Codex, home.path())?;
    std::fs::write(&config, "model = 'mine'")?;
    assert!(model.connect(Cli::Codex, home.path()).is_err());
    assert_eq!(std::fs::read_to_string(config)?, "model = 'mine'");
    Ok(())
}

/// A real CLI in a scratch folder, pointed at a scripted model.
struct BareCli {
    cli: Cli,
    model: ScriptedModel,
    scratch: TempDir,
}

impl BareCli {
    async fn new(cli: Cli, scenario: Scenario) -> Result<Self> {
        let bare = Self { cli, model: ScriptedModel::start(scenario).await?, scratch: TempDir::new()? };
        std::fs::create_dir(bare.project())?;
        Ok(bare)
    }

    fn project(&self) -> PathBuf {
        self.scratch.path().join("project")
    }

    async fn run(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Result<String> {
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/tools/node_modules/.bin");
        let output = tokio::process::Command::new(program.join(self.cli.name()))
            .args(arguments)
            .current_dir(self.project())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").context("no PATH")?)
            .envs(self.model.connect(self.cli, &self.scratch.path().join("home"))?)
            .envs(variables.iter().copied())
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await?;
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        ensure!(output.status.success(), "{}\n{stdout}\n{stderr}", output.status);
        Ok(stdout)
    }

    async fn claude(&self, variables: &[(&str, &str)], arguments: &[&str]) -> Result<String> {
        let variables = [variables, &[("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")]].concat();
        let fixed = ["-p", "--permission-mode=acceptEdits", "--allowedTools=Bash,mcp__shop"];
        self.run(&variables, &[&fixed, arguments].concat()).await
    }

    async fn codex(&self, arguments: &[&str]) -> Result<String> {
        let fixed =
            ["exec", "--skip-git-repo-check", "-s", "danger-full-access", "-c", "tools.update_plan.enabled=true"];
        self.run(&[], &[&fixed, arguments].concat()).await
    }

    fn assert_every_call_ran(&self, answer: &str, planned: &str) -> Result<()> {
        let requests = self.model.requests();
        let last = requests.last().context("no request")?;
        let results = last.text_of(Role::ToolResult);
        assert_eq!(answer.trim(), "All done.", "{results}");
        assert_eq!(std::fs::read_to_string(self.project().join("a b.txt"))?, "one\n三\n", "{results}");
        for expected in ["二", "sum 5", planned, "price of tea: 3"] {
            assert!(results.contains(expected), "no {expected:?} in {results}");
        }
        assert_eq!(last.text_of(Role::Reasoning), "Think first.");
        assert!(last.count("The helper is done.") > 0, "{}", last.text());
        let helper: Vec<_> = requests.iter().filter(|request| request.agent.is_some()).collect();
        assert_eq!(helper.len(), 2);
        assert!(helper[1].text_of(Role::ToolResult).contains("helper 9"));
        Ok(())
    }

    fn assert_compacted_once(&self, answer: &str) {
        let requests = self.model.all_requests();
        assert_eq!(requests.iter().filter(|request| request.purpose == Purpose::Compaction).count(), 1);
        assert_eq!(answer.trim(), "Second.");
    }
}

fn every_call() -> Scenario {
    let parallel = [Call::shell("echo sum $((2 + 3))"), Call::read("a b.txt")];
    Scenario::new()
        .reasoning("Think first.")
        .text("Starting.")
        .write("a b.txt", "one\n二\n")
        .reply(Reply::new(parallel.map(Step::Call)))
        .edit("a b.txt", "二", "三")
        .plan(["Look", "Fix"])
        .call("price", json!({ "item": "tea" }))
        .agent("Help out", Scenario::new().shell("echo helper $((4 + 5))").text("The helper is done."))
        .text("All done.")
}

/// An MCP server with one tool, `price`, for `node -e`.
const SHOP: &str = r#"require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    const serverInfo = { name: "shop", version: "1" };
    const result = {
        initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo },
        "tools/list": { tools: [{ name: "price", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }] },
        "tools/call": { content: [{ type: "text", text: `price of ${params?.arguments?.item}: 3` }] },
    }[method] ?? {};
    if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});"#;

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_claude_runs_every_kind_of_call() -> Result<()> {
    let shop =
        format!("--mcp-config={}", json!({ "mcpServers": { "shop": { "command": "node", "args": ["-e", SHOP] } } }));
    for (tasks, planned) in [("1", "created successfully: Fix"), ("0", "Todos have been modified")] {
        let bare = BareCli::new(Cli::Claude, every_call()).await?;
        let variables = [("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1"), ("CLAUDE_CODE_ENABLE_TASKS", tasks)];
        bare.assert_every_call_ran(&bare.claude(&variables, &[&shop, "Go."]).await?, planned)?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_runs_every_kind_of_call_with_and_without_code_mode() -> Result<()> {
    let shop = format!("mcp_servers.shop={{ command = 'node', args = ['-e', '''{SHOP}'''], required = true }}");
    for (model, planned) in [("gpt-5.5", "Plan updated"), ("gpt-6.3-astra", "{}")] {
        let bare = BareCli::new(Cli::Codex, every_call()).await?;
        bare.assert_every_call_ran(&bare.codex(&["-c", &shop, "-m", model, "Go."]).await?, planned)?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_claude_compacts_without_using_a_reply() -> Result<()> {
    let bare = BareCli::new(Cli::Claude, Scenario::new().text("First.").end_turn().text("Second.")).await?;
    bare.claude(&[], &["Go."]).await?;
    bare.claude(&[], &["--continue", "/compact"]).await?;
    bare.assert_compacted_once(&bare.claude(&[], &["--continue", "Go on."]).await?);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_compacts_without_using_a_reply() -> Result<()> {
    let mut huge = Reply::new([Step::Call(Call::shell("true"))]);
    huge.usage.input_tokens = 900_000;
    let bare = BareCli::new(Cli::Codex, Scenario::new().reply(huge).text("Second.")).await?;
    bare.assert_compacted_once(&bare.codex(&["Go."]).await?);
    Ok(())
}

/// Two sub-agents at once, each of which writes its own name, after a stream that breaks.
fn a_break_and_two_helpers() -> Scenario {
    let helper = |name: &str| {
        let replies = Scenario::new().shell(format!("echo {name} > {name}.txt")).text(name).replies().to_vec();
        Step::Call(Call::agent(format!("Be {name}."), replies))
    };
    Scenario::new().text("Half a").step(Step::Disconnect).reply(Reply::new(["left", "right"].map(helper))).text("Both.")
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_clis_retry_a_break_and_give_parallel_sub_agents_their_own_replies() -> Result<()> {
    for cli in [Cli::Claude, Cli::Codex] {
        let bare = BareCli::new(cli, a_break_and_two_helpers()).await?;
        let answer = if cli == Cli::Claude { bare.claude(&[], &["Go."]).await? } else { bare.codex(&["Go."]).await? };
        assert_eq!(answer.trim(), "Both.");
        let requests = bare.model.requests();
        for name in ["left", "right"] {
            assert_eq!(std::fs::read_to_string(bare.project().join(format!("{name}.txt")))?.trim(), name);
            let ran_it = |request: &&ModelRequest| request.count(&format!("{name}.txt")) > 0;
            let request = requests.iter().find(ran_it).context("no helper reported back")?;
            assert!(request.text_of(Role::User).contains(&format!("Be {name}.")), "{cli:?}");
        }
    }
    Ok(())
}
