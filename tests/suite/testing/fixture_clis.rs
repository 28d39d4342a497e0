//! The fixture CLIs behave as the real ones do, and record what they are given.

mod client;
mod faults;
mod likeness;

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use kinet::testing::{Cli, Fixture, Scenario};
use serde_json::{Value, json};
use tempfile::tempdir;

use self::client::{BOTH, Client, KINET, command, fixture, server};

fn lay_out(project: &Path, files: &[(&str, &str)]) -> Result<()> {
    for (name, text) in files {
        let path = project.join(name);
        fs::create_dir_all(path.parent().context("no folder")?)?;
        fs::write(path, text)?;
    }
    Ok(())
}

#[tokio::test]
async fn approved_calls_really_happen_and_denied_ones_do_not() -> Result<()> {
    for (cli, approves) in BOTH.into_iter().flat_map(|cli| [(cli, true), (cli, false)]) {
        let project = tempdir()?;
        let scenario = Scenario::new().write("a", "one\n").edit("a", "one", "two").shell("cp a b").text("All done.");
        let fixture = fixture(cli, scenario)?;
        let mut client = Client::of(cli, &fixture, project.path()).await?;
        client.approves = approves;
        client.turn("请开始").await?;
        assert_eq!(client.deltas(), ["All ", "done."]);
        assert_eq!(fs::read_to_string(project.path().join("b")).ok().as_deref(), approves.then_some("two\n"));
        assert_eq!(project.path().join("a").exists(), approves);
        assert_eq!(fixture.launches()[0].prompts, ["请开始"]);
        assert!(client.close().await?.0.success());
    }
    Ok(())
}

#[tokio::test]
async fn a_long_text_arrives_word_by_word() -> Result<()> {
    let project = tempdir()?;
    for cli in BOTH {
        let fixture = fixture(cli, Scenario::new().text("word ".repeat(20_000)))?;
        let mut client = Client::of(cli, &fixture, project.path()).await?;
        client.turn("Go").await?;
        assert_eq!(client.deltas(), vec!["word "; 20_000]);
    }
    Ok(())
}

#[tokio::test]
async fn an_interrupted_turn_leaves_the_process_usable() -> Result<()> {
    let project = tempdir()?;
    for cli in BOTH {
        let scenario = Scenario::new().text("Wait").pause(Duration::from_secs(600)).end_turn().text("Back");
        let fixture = fixture(cli, scenario)?;
        let mut client = Client::of(cli, &fixture, project.path()).await?;
        client.prompt("Go").await?;
        client.first_delta().await?;
        let end = client.interrupt().await?;
        assert!(end["terminal_reason"] == "aborted_streaming" || end["params"]["turn"]["status"] == "interrupted");
        client.turn("Again").await?;
        assert_eq!(client.deltas(), ["Wait", "Back"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_message_sent_during_a_turn_joins_it() -> Result<()> {
    let project = tempdir()?;
    for cli in BOTH {
        let fixture = fixture(cli, Scenario::new().text("Wait").write("a", "one\n").text("Heard"))?;
        let mut client = Client::of(cli, &fixture, project.path()).await?;
        client.prompt("Go").await?;
        let request = client.until(|frame| frame["type"] == "control_request" || frame["id"] == 0).await?;
        client.prompt("Also this").await?;
        let response = json!({"subtype": "error", "request_id": request["request_id"]});
        client.write(json!({"id": 0, "error": {}, "type": "control_response", "response": response})).await?;
        client.result().await?;
        assert_eq!(client.deltas(), ["Wait", "Heard"]);
        assert!(fixture.received().ends_with("Also this"));
    }
    Ok(())
}

#[tokio::test]
async fn claude_keeps_its_first_system_prompt_unless_the_snapshot_is_off() -> Result<()> {
    let project = tempdir()?;
    let fixture = fixture(Cli::Claude, Scenario::new().text("1").end_turn().text("2").end_turn().text("3"))?;
    let id = uuid::Uuid::new_v4().to_string();
    let launches = [
        ("--session-id", "RULE-A", "on", "RULE-A"),
        ("--resume", "RULE-B", "on", "RULE-A"),
        ("--resume", "RULE-C", "off", "RULE-C"),
    ];
    for (number, (option, rule, snapshot, seen)) in (1..).zip(launches) {
        let mut command = server(Cli::Claude, &fixture.command(), project.path());
        command.args([option, &id, "--append-system-prompt", rule, "--system-prompt-snapshot", snapshot]);
        let mut client = Client::open(Cli::Claude, &mut command).await?;
        let result = client.turn(&format!("Prompt {number}")).await?;
        assert_eq!(result["result"], number.to_string());
        assert_eq!(result["usage"]["input_tokens"], 100);
        assert_eq!(result["modelUsage"]["claude-opus-5-6"]["inputTokens"], 100 * number);
        assert!(fixture.received().starts_with(&format!("{seen}\n\nPrompt 1")), "{}", fixture.received());
        assert_eq!(fixture.launches()[number - 1].injected, rule);
        client.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn claude_gives_two_results_for_a_background_agent() -> Result<()> {
    let project = tempdir()?;
    let scenario = Scenario::new().agent("Look", Scenario::new().text("Seen")).text("First").end_turn().text("Second");
    let fixture = fixture(Cli::Claude, scenario)?;
    let mut command = server(Cli::Claude, &fixture.command(), project.path());
    let mut client = Client::open(Cli::Claude, command.env_remove("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS")).await?;
    assert_eq!(client.turn("Go").await?["result"], "First");
    let second = client.result().await?;
    assert_eq!((&second["result"], &second["origin"]["kind"]), (&json!("Second"), &json!("task-notification")));
    Ok(())
}

#[tokio::test]
async fn a_hook_can_stop_a_call_that_needs_no_approval() -> Result<()> {
    let project = tempdir()?;
    let fixture = fixture(Cli::Claude, Scenario::new().shell("ls"))?;
    let mut client = Client::spawn(Cli::Claude, &mut server(Cli::Claude, &fixture.command(), project.path()))?;
    client.call("initialize", json!({"hooks": {"PreToolUse": [{"hookCallbackIds": ["gate"]}]}})).await?;
    client.prompt("Go").await?;
    let hook = client.until(|frame| frame["request"]["callback_id"] == "gate").await?;
    let output = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "deny"}});
    let response = json!({"subtype": "success", "request_id": hook["request_id"], "response": output});
    client.write(json!({"type": "control_response", "response": response})).await?;
    assert_eq!(client.result().await?["permission_denials"][0]["tool_name"], "Bash");
    assert!(fixture.launches()[0].children.is_empty());
    Ok(())
}

#[tokio::test]
async fn codex_resumes_only_a_thread_that_took_a_prompt_and_has_no_writer() -> Result<()> {
    let project = tempdir()?;
    let fixture = fixture(Cli::Codex, Scenario::new())?;
    let mut first = Client::of(Cli::Codex, &fixture, project.path()).await?;
    let mut second = Client::of(Cli::Codex, &fixture, project.path()).await?;
    let resume = json!({"threadId": first.thread, "developerInstructions": "LATE"});
    let error = |answer: Value| answer["error"]["message"].to_string();
    assert!(error(second.call("thread/resume", resume.clone()).await?).contains("no rollout found"));
    first.turn("One").await?;
    assert!(error(second.call("thread/resume", resume.clone()).await?).contains("active writer"));
    let fork = second.call("thread/fork", resume.clone()).await?;
    assert_eq!(fork["result"]["thread"]["forkedFromId"], first.thread);
    first.close().await?;
    second.thread = second.call("thread/resume", resume).await?["result"]["thread"]["id"].take();
    let item = json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Note"}]});
    second.call("thread/inject_items", json!({"threadId": second.thread, "items": [item]})).await?;
    second.turn("Two").await?;
    assert_eq!(fixture.received(), "One\n\nDone.\n\nNote\n\nTwo");
    let usage = second.frames().filter(|frame| frame["method"] == "thread/tokenUsage/updated").last();
    assert_eq!(usage.context("no usage")?["params"]["tokenUsage"]["total"]["inputTokens"], 240);
    Ok(())
}

#[tokio::test]
async fn each_loads_its_own_instruction_files() -> Result<()> {
    let agents = [("AGENTS.md", "Agents @a.md"), ("a.md", "A"), (".git/HEAD", ""), ("sub/AGENTS.md", "Sub")];
    let both = [&agents[..], &[("CLAUDE.md", "Claude"), (".claude/rules/r.md", "R"), ("sub/AGENTS.override.md", "O")]];
    let both = both.concat();
    let cases: [(Cli, &[_], &[&str], &[&str]); 6] = [
        (Cli::Claude, &agents, &[], &["AGENTS.md", "sub/AGENTS.md"]),
        (Cli::Claude, &both, &[], &["CLAUDE.md", ".claude/rules/r.md"]),
        (Cli::Claude, &both, &["--setting-sources=user"], &[]),
        (Cli::Codex, &agents, &[], &["AGENTS.md", "sub/AGENTS.md"]),
        (Cli::Codex, &both, &[], &["AGENTS.md", "sub/AGENTS.override.md"]),
        (Cli::Codex, &both, &["-c", "project_doc_max_bytes=0"], &[]),
    ];
    for (cli, files, args, expected) in cases {
        let project = tempdir()?;
        let root = project.path().canonicalize()?;
        lay_out(&root, files)?;
        let fixture = fixture(cli, Scenario::new())?;
        Client::open(cli, server(cli, &fixture.command(), &root.join("sub")).args(args)).await?.turn("Go").await?;
        let expected: Vec<_> = expected.iter().map(|name| root.join(name)).collect();
        assert_eq!(fixture.launches()[0].loaded_files, expected, "{cli:?} {args:?}");
        for file in expected {
            assert!(fixture.received().contains(&fs::read_to_string(file)?));
        }
    }
    Ok(())
}

#[tokio::test]
async fn bad_command_lines_are_refused() -> Result<()> {
    let project = tempdir()?;
    let cases = [
        (Cli::Claude, "-p --wat", 1, "unknown option '--wat'"),
        (Cli::Claude, "-p --output-format stream-json hi", 1, "requires --verbose"),
        (Cli::Claude, "-p --session-id 7 hi", 1, "valid UUID"),
        (Cli::Claude, "-p --append-system-prompt-file gone hi", 1, "not found"),
        (Cli::Claude, "-p --permission-mode wild hi", 1, "is invalid"),
        (Cli::Claude, "-p --resume 11111111-1111-4111-8111-111111111111 hi", 1, "No conversation found"),
        (Cli::Claude, "-p --allowedTools Bash hi", 1, "Input must be provided"),
        (Cli::Codex, "app-server --wat", 2, "unexpected argument '--wat'"),
        (Cli::Codex, "app-server --strict-config -c wat=1", 1, "`wat`"),
        (Cli::Codex, "--scenario gone.toml app-server", 2, "gone.toml does not exist"),
    ];
    for (cli, args, code, message) in cases {
        let fixture = fixture(cli, Scenario::new())?;
        let mut command = command(&fixture.command(), project.path());
        let output = command.args(args.split(' ')).stdin(std::process::Stdio::null()).output().await?;
        let stderr = String::from_utf8(output.stderr)?;
        assert!(output.status.code() == Some(code) && stderr.contains(message), "{args}: {} {stderr}", output.status);
    }
    Ok(())
}

#[tokio::test]
async fn bad_input_is_refused() -> Result<()> {
    let project = tempdir()?;
    let claude = fixture(Cli::Claude, Scenario::new())?;
    let mut client = Client::of(Cli::Claude, &claude, project.path()).await?;
    client.write("not JSON").await?;
    assert_eq!(client.close().await?.0.code(), Some(1));
    assert_eq!(claude.launches()[0].stdin[1], "not JSON");

    let codex = fixture(Cli::Codex, Scenario::new())?;
    let mut client = Client::spawn(Cli::Codex, &mut server(Cli::Codex, &codex.command(), project.path()))?;
    assert_eq!(client.call("model/list", json!({})).await?["error"]["message"], "Not initialized");
    let mut client = Client::of(Cli::Codex, &codex, project.path()).await?;
    assert_eq!(client.call("wat", json!({})).await?["error"]["code"], -32600);
    let long = json!({"threadId": client.thread, "input": [{"type": "text", "text": "x".repeat(1_048_577)}]});
    assert_eq!(client.call("turn/start", long).await?["error"]["data"]["input_error_code"], "input_too_large");
    Ok(())
}

#[tokio::test]
async fn a_recording_replays_under_the_new_clients_request_ids() -> Result<()> {
    for cli in BOTH {
        let project = tempdir()?;
        let original = fixture(cli, Scenario::new().write("a", "1\n").text("One").end_turn().text("Two"))?;
        let mut recorded = Client::of(cli, &original, project.path()).await?;
        let results = [recorded.turn("Go").await?, recorded.turn("On").await?];
        let transcript = project.path().join("transcript.jsonl");
        fs::write(&transcript, recorded.lines.concat())?;

        let replay = Fixture::replay(cli, KINET, &transcript)?;
        let mut client = Client::of(cli, &replay, project.path()).await?;
        assert_eq!([client.turn("Go").await?, client.turn("On").await?], results);
        assert_eq!(replay.launches()[0].stdin.len(), original.launches()[0].stdin.len());
    }
    Ok(())
}

#[tokio::test]
async fn every_recording_of_a_real_cli_replays_to_its_result() -> Result<()> {
    let project = tempdir()?;
    for cli in BOTH {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/transcripts").join(cli.name());
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let replay = Fixture::replay(cli, KINET, &path)?;
            let mut client = Client::of(cli, &replay, project.path()).await?;
            if cli == Cli::Codex {
                assert_eq!(client.call("account/read", json!({})).await?["result"]["requiresOpenaiAuth"], false);
            }
            client.turn("Go").await.with_context(|| path.display().to_string())?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_transcript_can_wait_and_exit_and_is_checked() -> Result<()> {
    let project = tempdir()?;
    let path = project.path().join("transcript.jsonl");
    let lines = [
        json!({"fixture": "transcript", "version": 1}),
        json!({"fixture": "wait", "containing": "knock"}),
        json!({"fixture": "stderr", "text": "Who is there?"}),
        json!({"fixture": "exit", "code": 4}),
    ];
    fs::write(&path, lines.map(|line| line.to_string()).join("\n"))?;
    assert!(Fixture::replay(Cli::Gemini, KINET, &path).is_err_and(|error| error.message.contains("no fixture")));
    let replay = Fixture::replay(Cli::Claude, KINET, &path)?;
    for (line, code, stderr) in [("knock", 4, "Who is there?"), ("other", 0, "")] {
        let mut client = Client::spawn(Cli::Claude, &mut command(&replay.command(), project.path()))?;
        client.write(line).await?;
        let ending = client.close().await?;
        assert_eq!((ending.0.code(), ending.1.trim()), (Some(code), stderr));
    }
    fs::write(&path, r#"{"fixture": "transcript", "version": 2}"#)?;
    assert!(Fixture::replay(Cli::Claude, KINET, &path).is_err_and(|error| error.message.contains("version 2")));
    Ok(())
}

#[tokio::test]
async fn it_runs_by_hand_with_no_options_and_with_each_sample() -> Result<()> {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/scenarios");
    let cases = [
        (None, "Hello from a fixture CLI. This reply is scripted."),
        (Some("hello.toml"), "Hello! What shall we build?"),
        (Some("write-and-run.toml"), "The script prints its greeting."),
        (Some("flaky-provider.toml"), "The third try got through."),
    ];
    for (sample, answer) in cases {
        let project = tempdir()?;
        let mut command = command(&[KINET.into(), "fixture".into(), "claude".into()], project.path());
        if let Some(sample) = sample {
            command.arg("--scenario").arg(samples.join(sample));
        }
        command.args(["-p", "--allowedTools=Write,Bash", "Go"]).stdin(std::process::Stdio::null());
        assert_eq!(String::from_utf8(command.output().await?.stdout)?.trim(), answer);
    }
    Ok(())
}
