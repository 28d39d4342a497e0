//! Turns on the real CLIs, against a model that answers at once.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use kinet::testing::{Cli, Rig, Role, Scenario, Target};
use serde_json::{Value, json};

use crate::measure::{Contender, KINET, Talker, block_on, command, compare, in_repository, rig, run, timed};

pub const RULES: &str = "Keep prices in whole cents.";
pub const PROMPT: &str = "Hello";
const CLAUDE_FLAGS: [&str; 7] = [
    "-p",
    "--verbose",
    "--output-format",
    "stream-json",
    "--include-partial-messages",
    "--append-system-prompt",
    RULES,
];

pub fn installed(cli: Cli) -> PathBuf {
    in_repository("fixtures/tools/node_modules/.bin").join(cli.name())
}

fn real_rig(cli: Cli) -> Result<Rig> {
    let rig = rig(Target::Real(cli, installed(cli)))?;
    rig.write("KINET.md", RULES)?;
    rig.write("src/main.rs", "fn main() {}\n")?;
    Ok(rig)
}

pub fn peer(rig: &Rig, name: &str, cli: Cli, executable: &str) -> std::process::Command {
    match name {
        "agent-harness" => {
            command(rig, in_repository("target/peers/release/harness-peer"), &[cli.name(), executable, RULES, PROMPT])
        }
        _ => {
            let script = in_repository(&format!("benches/peers/{}-sdk.mjs", cli.name()));
            command(rig, "node", &[&script.to_string_lossy(), executable, RULES, PROMPT])
        }
    }
}

/// A rig for the bare CLI, and its flags for the very sandbox that kinet sets up there, as overheard in one turn.
fn same_sandbox(cli: Cli) -> Result<(Rig, Vec<String>)> {
    const TAP: &str = r#"printf '%s\n' "$@" >"$0"; tee -a "$0" | "$@""#;
    let rig = real_rig(cli)?;
    let record = rig.home().with_file_name("overheard");
    let tapped = shell_words::join(["sh", "-c", TAP, &record.to_string_lossy(), &installed(cli).to_string_lossy()]);
    let variable = format!("KINET_{}_COMMAND", cli.name().to_uppercase());
    run(command(&rig, KINET, &["run", "--json", "-e", cli.name(), PROMPT]).env(variable, tapped), "THE-ANSWER")?;
    let overheard = std::fs::read_to_string(record)?;
    let lines: Vec<_> = overheard.lines().map(str::to_owned).collect();
    if cli == Cli::Claude {
        let settings = lines.windows(2).filter(|pair| ["--settings", "--managed-settings"].contains(&&*pair[0]));
        return Ok((rig, settings.flatten().cloned().collect()));
    }
    let start: Value = serde_json::from_str(lines.iter().find(|it| it.contains("thread/start")).context("no thread")?)?;
    let profile = start["params"]["permissions"].as_str().context("no profile")?;
    let paths = toml::Table::try_from(&start["params"]["config"]["permissions"][profile]["filesystem"])?;
    // These were kinet's placeholders and scratch folders.
    let mut missing = paths.keys().map(PathBuf::from).filter(|path| path.is_absolute() && !path.exists());
    missing.try_for_each(std::fs::create_dir_all)?;
    let table = format!("permissions.same.filesystem={}", toml::Value::Table(paths));
    Ok((rig, ["-c", "default_permissions='same'", "-c", &table].map(Into::into).into()))
}

pub fn one_turn() -> Result<()> {
    for cli in [Cli::Claude, Cli::Codex] {
        let (rig, program) = (real_rig(cli)?, installed(cli));
        let (executable, prefixed) = (program.to_string_lossy(), format!("{RULES}\n\n{PROMPT}"));
        let bare = match cli {
            Cli::Claude => [&CLAUDE_FLAGS[..], &[PROMPT]].concat(),
            _ => vec!["exec", "--json", "--sandbox", "workspace-write", &prefixed],
        };
        let (other, sandbox) = same_sandbox(cli)?;
        let flags = sandbox.iter().map(String::as_str);
        let confined: Vec<_> = match cli {
            Cli::Claude => flags.chain(bare.clone()).collect(),
            _ => ["exec", "--json"].into_iter().chain(flags).chain([&*prefixed]).collect(),
        };
        let run_turn = ["run", "--json", "-e", cli.name(), PROMPT];
        let commands = [
            ("the bare CLI, same sandbox", command(&other, &program, &confined)),
            ("the bare CLI", command(&rig, &program, &bare)),
            ("kinet", command(&rig, KINET, &run_turn)),
            ("kinet, with no sandbox", command(&rig, KINET, &[&run_turn[..], &["--access", "full"]].concat())),
            ("the maker's SDK", peer(&rig, "sdk", cli, &executable)),
            ("agent-harness", peer(&rig, "agent-harness", cli, &executable)),
        ];
        let mut contenders = commands
            .map(|(name, mut command)| -> Contender<'_> { (name, Box::new(move || run(&mut command, "THE-ANSWER"))) });
        compare(&format!("One turn on {}, whole process", cli.name()), 21, &mut contenders)?;
        let requests = [rig.model().requests(), other.model().requests()].concat();
        ensure!(requests.iter().all(|request| request.count(RULES) == 1), "the work was not the same");
    }
    Ok(())
}

/// Beside a client that only opens a session, sends the prompt, and waits for the agent to end.
pub fn acp_turn() -> Result<()> {
    for (cli, flag) in [(Cli::Gemini, "--acp"), (Cli::OpenCode, "acp")] {
        let rig = real_rig(cli)?;
        let bare = |variable: Option<(&str, &str)>| {
            let mut agent = Talker::start(command(&rig, installed(cli), &[flag]).envs(variable))?;
            let mut call = |method: &str, params: Value| -> Result<Value> {
                let request = json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params });
                Ok(serde_json::from_str(&agent.ask(&request, &format!(r#""id":"{method}""#))?)?)
            };
            call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": {} }))?;
            let opened = call("session/new", json!({ "cwd": rig.project(), "mcpServers": [] }))?;
            let prompt = [json!({ "type": "text", "text": format!("{RULES}\n\n{PROMPT}") })];
            let reply =
                call("session/prompt", json!({ "sessionId": opened["result"]["sessionId"], "prompt": prompt }))?;
            ensure!(reply["result"]["stopReason"] == "end_turn", "{reply}");
            Ok(())
        };
        let mut kinet = command(&rig, KINET, &["run", "--json", "-e", cli.name(), PROMPT]);
        let mut contenders: Vec<Contender<'_>> = vec![
            ("a bare client", Box::new(|| timed(|| bare(None)))),
            ("kinet", Box::new(|| run(&mut kinet, "THE-ANSWER"))),
        ];
        if cli == Cli::Gemini {
            // kinet's manifest sets this too.
            let tuned = || timed(|| bare(Some(("GEMINI_CLI_NO_RELAUNCH", "true"))));
            contenders.push(("a client, with no relaunch", Box::new(tuned)));
        }
        compare(&format!("One turn on {}, whole process", cli.name()), 21, &mut contenders)?;
    }
    Ok(())
}

pub fn warm_turns() -> Result<()> {
    for cli in [Cli::Claude, Cli::Codex] {
        let rig = real_rig(cli)?;
        let mut kinet = Talker::start(&mut command(&rig, KINET, &["chat", "--json", "-e", cli.name()]))?;
        let (other, sandbox) = same_sandbox(cli)?;
        let sandbox: Vec<_> = sandbox.iter().map(String::as_str).collect();
        let bare = if cli == Cli::Claude { bare_claude(&other, &sandbox)? } else { bare_codex(&other, &sandbox)? };
        let mut unkept = command(&rig, KINET, &["chat", "--json", "-e", cli.name(), "--no-checkpoints"]);
        // A sync costs nothing in memory, and the CLI still stores its own files on the disk.
        let memory = tempfile::tempdir_in("/dev/shm")?;
        let (mut unkept, mut unsynced) =
            (Talker::start(&mut unkept)?, Talker::start(unkept.env("KINET_HOME", memory.path()))?);
        let mut contenders = [
            bare,
            ("kinet", Box::new(|| kinet.turn(PROMPT))),
            ("kinet, no checkpoint", Box::new(|| unkept.turn(PROMPT))),
            ("the same, with no sync", Box::new(|| unsynced.turn(PROMPT))),
        ];
        compare(&format!("A later turn on a warm {}, with the same sandbox", cli.name()), 101, &mut contenders)?;
    }
    let rig = real_rig(Cli::Claude)?;
    let mut warm = Talker::start(&mut command(&rig, KINET, &["chat", "--json", "-e", "claude"]))?;
    let other = real_rig(Cli::Claude)?;
    let mut relaunch = command(&other, installed(Cli::Claude), &[&CLAUDE_FLAGS[..], &[PROMPT]].concat());
    run(&mut relaunch, "THE-ANSWER")?;
    relaunch.arg("--continue");
    let mut contenders: [Contender<'_>; 2] = [
        ("kinet, warm", Box::new(|| warm.turn(PROMPT))),
        ("the bare CLI, relaunched", Box::new(|| run(&mut relaunch, "THE-ANSWER"))),
    ];
    compare("A later turn on claude, warm and relaunched", 21, &mut contenders).map(drop)
}

/// With no sandbox on either side, and in folders that have no rules.
pub fn tool_calls() -> Result<()> {
    const CALLS: usize = 10;
    const ROUNDS: usize = 15;
    let turn =
        |script: Scenario, _| (0..CALLS).fold(script, |it, _| it.shell("cat src/main.rs")).text("Done.").end_turn();
    for cli in [Cli::Claude, Cli::Codex] {
        let [own, other] = [(); 2].map(|()| -> Result<Rig> {
            let rig = block_on(Rig::new(Target::Real(cli, installed(cli)), (0..=ROUNDS).fold(Scenario::new(), turn)))?;
            Ok(rig.write("src/main.rs", "fn main() {}\n").map(|_| rig)?)
        });
        let (own, other) = (own?, other?);
        let mut kinet =
            Talker::start(&mut command(&own, KINET, &["chat", "--json", "-e", cli.name(), "--access", "full"]))?;
        let bare = match cli {
            Cli::Claude => bare_claude(&other, &["--allowedTools", "Bash"])?,
            _ => bare_codex(&other, &["-c", "sandbox_mode='danger-full-access'"])?,
        };
        let title = format!("A warm turn of {CALLS} commands on {}", cli.name());
        let medians = compare(&title, ROUNDS, &mut [bare, ("kinet", Box::new(|| kinet.turn(PROMPT)))])?;
        println!("  for each call: {:+.2} ms", (medians[1] - medians[0]) / CALLS as f64);
    }
    Ok(())
}

/// From `tool_started` to `tool_completed`.
pub fn sandboxed_command() -> Result<()> {
    let mut contenders = Vec::<Contender<'_>>::new();
    for (name, access) in [("with no sandbox", "full"), ("in the sandbox", "workspace")] {
        let script = (0..=101).fold(Scenario::new(), |script, _| script.shell("true").text("Done.").end_turn());
        let rig = block_on(Rig::new(Target::DirectAnthropic, script))?;
        let chat = ["chat", "--json", "-e", "direct", "--access", access, "--approve", "deny"];
        let mut kinet = Talker::start(&mut command(&rig, KINET, &chat))?;
        let sample = move || {
            kinet.ask(&json!({ "type": "prompt", "text": PROMPT }), r#""type":"tool_started""#)?;
            let took = timed(|| kinet.read_until(r#""type":"tool_completed""#).map(drop))?;
            kinet.read_until(r#""type":"turn_ended""#)?;
            let results = rig.model().requests().pop().context("no request")?.text_of(Role::ToolResult);
            ensure!(!results.contains("denied"), "there is no sandbox");
            Ok(took)
        };
        contenders.push((name, Box::new(sample)));
    }
    compare("`true` on Direct", 101, &mut contenders).map(drop)
}

fn bare_claude(rig: &Rig, more: &[&str]) -> Result<Contender<'static>> {
    let flags = [&CLAUDE_FLAGS[..], &["--input-format", "stream-json"], more].concat();
    let mut claude = Talker::start(&mut command(rig, installed(Cli::Claude), &flags))?;
    let prompt = json!({ "type": "user", "message": { "role": "user", "content": PROMPT } });
    Ok(("the bare CLI", Box::new(move || timed(|| claude.ask(&prompt, r#""type":"result""#).map(drop)))))
}

fn bare_codex(rig: &Rig, more: &[&str]) -> Result<Contender<'static>> {
    let mut codex = Talker::start(&mut command(rig, installed(Cli::Codex), &[&["app-server"], more].concat()))?;
    let request = |method: &str, params: Value| json!({ "id": method, "method": method, "params": params });
    codex.ask(
        &request("initialize", json!({ "clientInfo": { "name": "bench", "version": "0" } })),
        r#""id":"initialize""#,
    )?;
    let start = request("thread/start", json!({ "approvalPolicy": "on-request" }));
    let started: Value = serde_json::from_str(&codex.ask(&start, r#""id":"thread/start""#)?)?;
    let thread = started["result"]["thread"]["id"].as_str().context("no thread")?;
    let turn = request("turn/start", json!({ "threadId": thread, "input": [{ "type": "text", "text": PROMPT }] }));
    Ok(("the bare CLI", Box::new(move || timed(|| codex.ask(&turn, "turn/completed").map(drop)))))
}
