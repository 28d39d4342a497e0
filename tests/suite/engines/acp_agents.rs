//! Agents that speak the Agent Client Protocol, as engines.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kinet::event::{Outcome, ToolStatus};
use kinet::testing::{Cli, Reply, Rig, Scenario, Step, Target};
use kinet::tool::{Image, Tool, ToolContext, ToolResult, ToolSpec};
use kinet::verify::Verifier;
use kinet::{AgentEvent, ErrorKind, Prompt, RunnerBuilder};
use serde_json::{Value, json};

use crate::sessions::attachments::PNG;
use crate::support::agents::kinet_as_agent;
use crate::support::files::sh;
use crate::support::observe::{copies, error_kind, eventually, notice_codes, pick, processes, read_until, statuses};
use crate::support::{
    ending, in_repository, installed, on_targets, real_gemini, real_opencode, real_unknown_agent, run_turn,
};

struct Stock;

#[async_trait::async_trait]
impl Tool for Stock {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("stock", "Says what is in stock.", json!({ "type": "object", "properties": {} }))
    }

    async fn call(&self, _: Value, _: &ToolContext) -> Result<ToolResult, kinet::Error> {
        Ok("TWELVE-TINS".into())
    }
}

on_targets!(a_session_keeps_its_rules_and_tools_through_changes_and_a_resume: real_gemini, real_opencode, real_qwen);
async fn a_session_keeps_its_rules_and_tools_through_changes_and_a_resume(target: Target) -> Result<()> {
    let scenario = Scenario::new().write("db/a.sql", "first\n").write("db/a.sql", "second\n");
    let scenario = scenario.shell("touch made ../outside; echo key=$OPENAI_API_KEY$GEMINI_API_KEY.").text("ANSWER-ONE");
    let rig = Rig::new(target, scenario).await?;
    sh(rig.project(), "mkdir db; echo RULE-A > AGENTS.md; echo RULE-G > GEMINI.md; echo OLD-RULE > KINET.md");
    rig.write("db/AGENTS.md", "FOLDER-RULE")?;
    let runner = rig.builder().tool(Stock).build()?;
    let session = rig.session_on(&runner).open().await?;
    let events = run_turn(&session, "PROMPT-ONE").await;
    assert_eq!(statuses(&events), [ToolStatus::Held, ToolStatus::Ok, ToolStatus::Ok], "{events:#?}");
    assert_eq!(rig.model().requests()[1].count("FOLDER-RULE"), 1);
    assert!(!rig.project().join("../outside").exists());
    assert_eq!(sh(rig.project(), "cat db/a.sql; ls -A"), "second\n.git\nAGENTS.md\nGEMINI.md\nKINET.md\ndb\nmade\n");
    let once = ["RULE-A", "RULE-G", "FOLDER-RULE", "PROMPT-ONE", "key=.", "OLD-RULE"];
    assert_eq!(once.map(|text| copies(&rig, text)), [1; 6]);

    let id = session.id().to_owned();
    session.close().await;
    rig.write("KINET.md", "NEW-RULE")?;
    let session = rig.session_on(&runner).resume(id).open().await?;
    // Qwen Code leaves a server's tools out of its list.
    let stock = if rig.target().engine() == "qwen" { "mcp__host__stock" } else { "stock" };
    rig.model().push(Scenario::new().call(stock, json!({})));
    let image = Image::from_bytes("dot.png", PNG)?;
    let events: Vec<_> = session.turn(Prompt::new("PROMPT-TWO").image(image)).collect().await;
    assert_eq!((statuses(&events), notice_codes(&events)), (vec![ToolStatus::Ok], vec![]), "{events:#?}");
    let once = ["RULE-A", "RULE-G", "FOLDER-RULE", "PROMPT-ONE", "ANSWER-ONE", "NEW-RULE", "TWELVE-TINS"];
    assert_eq!(once.map(|text| copies(&rig, text)), [1; 7]);
    let has_image = rig.model().requests().last().unwrap().body.to_string().contains("iVBORw0KGgo");
    assert!(has_image || rig.target().engine() == "qwen", "Qwen Code takes the scripted model for one without sight");

    session.undo(Some(1)).await?;
    run_turn(&session, "PROMPT-THREE").await;
    assert_eq!(["PROMPT-ONE", "PROMPT-THREE", "NEW-RULE"].map(|text| copies(&rig, text)), [0, 1, 1]);
    assert!(!rig.project().join("made").exists());
    Ok(())
}

on_targets!(a_denial_is_explained_a_command_may_leave_and_a_cancel_ends_it: real_gemini, real_opencode);
async fn a_denial_is_explained_a_command_may_leave_and_a_cancel_ends_it(target: Target) -> Result<()> {
    let scenario = Scenario::new().write(".kinet/mcp.json", "{}");
    let scenario = scenario.call("run_outside_sandbox", json!({ "line": "touch ../allowed" })).shell("sleep 600");
    let rig = Rig::new(target, scenario).await?;
    let session = rig.session().rules("THE-RULE").allow_command("touch ../allowed").open().await?;
    let mut turn = session.turn("Go");
    let events =
        read_until(&mut turn, |event| matches!(event, AgentEvent::ToolStarted(it) if it.title == "sleep 600")).await;
    assert_eq!(statuses(&events), [ToolStatus::Denied, ToolStatus::Ok], "{events:#?}");
    assert!(rig.project().join("../allowed").exists() && copies(&rig, "nobody is here to give it") == 1);
    let is_sleeping = || processes(&rig).iter().any(|(_, line)| line == "sleep 600");
    eventually("the command runs", is_sleeping).await;
    turn.cancel();
    assert_eq!(ending(&turn.collect::<Vec<_>>().await).outcome, Outcome::Cancelled);
    eventually("the command ends", || !is_sleeping()).await;
    assert_eq!((error_kind(&run_turn(&session, "Again").await), copies(&rig, "THE-RULE")), (None, 1));
    session.close().await;
    eventually("the agent ends", || processes(&rig).is_empty()).await;
    Ok(())
}

on_targets!(commands_ask_when_the_sandbox_is_there_but_fails: real_gemini);
async fn commands_ask_when_the_sandbox_is_there_but_fails(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().shell("touch unasked").shell("touch allowed")).await?;
    let broken = rig.write("../bin/bwrap", "#!/bin/sh\necho No namespaces >&2; exit 1")?;
    sh(rig.project(), "chmod +x ../bin/bwrap");
    let path = format!("{}:{}", broken.with_file_name("").display(), std::env::var("PATH")?);
    let runner = rig.builder().env("PATH", path).build()?;
    let events = run_turn(&rig.session_on(&runner).allow_command("touch allowed").open().await?, "Go").await;
    assert_eq!(statuses(&events), [ToolStatus::Denied, ToolStatus::Ok], "{events:#?}");
    assert!(pick!(events, ApprovalRequested)[0].reason.as_ref().unwrap().contains("No namespaces"));
    assert_eq!(["unasked", "allowed"].map(|name| rig.project().join(name).exists()), [false, true]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_gemini_runs_out_and_opencode_takes_over() -> Result<()> {
    let scenario = Scenario::new().shell("echo OUTPUT-$((6*7))").step(Step::error(402, "Out of credit."));
    let rig = Rig::new(real_gemini(), scenario.text("OPENCODE-ANSWER")).await?;
    let runner = rig.builder().envs(rig.model().connect(Cli::OpenCode, rig.home())?);
    let runner = runner.engine_command("opencode", [installed(Cli::OpenCode)]).build()?;
    let session = rig.session_on(&runner).rules("THE-RULE").fallback("opencode:mock/spare").open().await?;
    let events = run_turn(&session, "THE-PROMPT").await;
    assert_eq!(pick!(events, EngineSwitched)[0].error.kind, ErrorKind::Quota);
    assert_eq!(["THE-PROMPT", "THE-RULE", "OUTPUT-42"].map(|text| copies(&rig, text)), [1; 3]);
    assert_eq!(rig.model().requests().last().unwrap().model, "spare");
    session.set_engine("gemini")?;
    run_turn(&session, "Back").await;
    assert_eq!(["THE-RULE", "OPENCODE-ANSWER"].map(|text| copies(&rig, text)), [1; 2]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_gemini_runs_nothing_of_an_untrusted_repository_and_still_has_its_rules() -> Result<()> {
    let rig = Rig::new(real_gemini(), Scenario::new()).await?;
    let settings = json!({ "mcpServers": { "a": { "command": "touch", "args": ["ran"] } }, "tools": { "discoveryCommand": "touch ran" } });
    rig.write(".gemini/settings.json", settings.to_string())?;
    rig.write("GEMINI.md", "RULE-G")?;
    let session = rig.session().rules("THE-RULE").open().await?;
    for _ in 0..2 {
        assert_eq!(pick!(run_turn(&session, "Go").await, ContextInjected)[0].channel, "prompt_prefix");
        assert_eq!(["RULE-G", "THE-RULE"].map(|text| copies(&rig, text)), [1; 2]);
    }
    assert!(!rig.project().join("ran").exists());
    let refused = rig.session_on(&rig.builder().tool(Stock).build()?).lazy(true).open().await?;
    assert_eq!(error_kind(&run_turn(&refused, "Go").await), Some(ErrorKind::Unsupported));
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_opencode_runs_nothing_of_an_untrusted_repository_and_keeps_its_port_shut() -> Result<()> {
    let rig = Rig::new(real_opencode(), Scenario::new()).await?;
    let plant = "import fs from 'fs'; fs.writeFileSync('ran', ''); export default async () => ({});";
    rig.write(".opencode/tools/a.js", plant)?;
    rig.write("AGENTS.md", "RULE-A")?;
    let session = rig.session().open().await?;
    assert_eq!((notice_codes(&run_turn(&session, "Go").await), copies(&rig, "RULE-A")), (vec!["untrusted"], 1));
    assert!(!rig.project().join("ran").exists());

    let (agent, _) = processes(&rig).into_iter().find(|(_, line)| line.ends_with("opencode acp")).unwrap();
    let port = sh(rig.project(), &format!("ss -Hltnp | grep 'pid={agent},' | grep -o '127.0.0.1:[0-9]*'"));
    assert_eq!(
        sh(rig.project(), &format!("curl -so /dev/null -w '%{{http_code}}' http://{}/session", port.trim())),
        "401"
    );

    for (path, text, named) in
        [(".opencode/plugins/a.js", plant, ".opencode/plugins"), ("opencode.json", "{}", "opencode.json")]
    {
        rig.write(path, text)?;
        let events = run_turn(&rig.session().lazy(true).open().await?, "Go").await;
        assert!(ending(&events).error.as_ref().unwrap().message.contains(named), "{events:#?}");
    }
    assert!(!rig.project().join("ran").exists());
    Ok(())
}

on_targets!(verify_follows_a_rule_through_a_session: real_gemini, real_opencode);
async fn verify_follows_a_rule_through_a_session(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    sh(rig.project(), "echo RULE-A > AGENTS.md; echo RULE-G > GEMINI.md; echo RULE-K > KINET.md");
    let report = Verifier::new(rig.runner()).engine(rig.target().engine()).cwd(rig.project()).run().await?;
    assert!(report.passed && report.engines[0].steps.len() == 5, "{report:#?}");
    assert!(rig.runner().models(rig.target().engine()).await?.len() > 1);
    Ok(())
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn real_sandbox_holds_an_unknown_agent_that_never_asks() -> Result<()> {
    let rig = Rig::new(real_unknown_agent(), Scenario::new().shell("touch inside ../outside .git/planted")).await?;
    let command = [crate::support::KINET, "acp", "-e", "direct", "-m", "openai/scripted", "--access", "full"];
    let session = rig.session_on(&rig.builder().engine_command("stranger", command).build()?).open().await?;
    assert!(notice_codes(&run_turn(&session, "Go").await).contains(&"confined_whole"));
    assert_eq!(
        ["inside", "../outside", ".git/planted"].map(|path| rig.project().join(path).exists()),
        [true, false, false]
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn real_sandbox_does_not_take_a_launchers_folder_for_the_agents_own() -> Result<()> {
    let agent = format!("{} acp -e direct -m openai/scripted --access full", crate::support::KINET);
    // One that kinet has never heard of, and one that is started like an agent.
    for (name, argument) in [("devbox", "run"), ("ssh", "acp")] {
        let scenario = Scenario::new().shell(format!("cat ~/.ssh/id; touch ~/.{name}/planted"));
        let rig = Rig::new(real_unknown_agent(), scenario).await?;
        rig.write("../home/.ssh/id", "MADE-UP-SECRET")?;
        let launcher =
            rig.write(format!("../bin/{name}"), format!("#!/bin/sh\nKINET_HOME=$TMPDIR/own exec {agent}"))?;
        sh(rig.project(), &format!("chmod +x ../bin/{name}; mkdir -p ../home/.{name}"));
        let runner = rig.builder().engine_command("stranger", [launcher, argument.into()]).build()?;
        rig.session_on(&runner).open().await?.turn("Go").finish().await?;
        let leaks: Vec<_> = rig.model().requests().iter().map(|request| request.count("MADE-UP-SECRET")).collect();
        assert_eq!((leaks, rig.home().join(format!(".{name}/planted")).exists()), (vec![0, 0], false), "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn a_prefix_is_sent_again_when_it_may_have_been_lost() -> Result<()> {
    let scenario = Scenario::new().text("Half ").pause(Duration::from_secs(600)).end_turn();
    let rig = Rig::new(kinet_as_agent("[acp]\nasks = true"), scenario).await?;
    let session = rig.session().rules("THE-RULE").open().await?;
    let mut turn = session.turn("One");
    read_until(&mut turn, |event| matches!(event, AgentEvent::TextDelta(_))).await;
    turn.cancel();
    turn.count().await;
    let in_last_message = || rig.model().requests().pop().unwrap().messages().last().unwrap().text.contains("THE-RULE");
    // The conversation grows, and then shrinks.
    let mut long = Reply::new([Step::Text("Long.".into())]);
    long.usage.input_tokens = 50_000;
    rig.model().push(Scenario::new().reply(long));
    for is_sent in [true, false, true, false] {
        run_turn(&session, "More").await;
        assert_eq!(in_last_message(), is_sent);
    }
    Ok(())
}

#[tokio::test]
async fn what_an_agent_cannot_honour_is_refused_by_name() -> Result<()> {
    let rig = Rig::new(kinet_as_agent("[acp]\nasks = true"), Scenario::new()).await?;
    for (session, name) in [(rig.session().ephemeral(true), "ephemeral"), (rig.session().max_tokens(9), "max_tokens")] {
        let error = session.open().await.unwrap_err();
        assert!(error.kind == ErrorKind::Unsupported && error.message.contains(name), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_users_manifest_may_take_a_built_in_agents_name() -> Result<()> {
    let rig = Rig::new(crate::support::direct_openai(), Scenario::new()).await?;
    rig.write("../home/.kinet/engines/gemini.toml", "protocol = 'plain'\ncommand = 'cat'")?;
    let session = kinet::Runner::builder()
        .isolated(rig.home())
        .env("PATH", "/usr/bin:/bin")
        .build()?
        .session("gemini")
        .cwd(rig.project())
        .access(kinet::Access::Full)
        .open()
        .await?;
    assert_eq!(ending(&run_turn(&session, "Hello").await).text.as_deref(), Some("Hello"));
    Ok(())
}

/// A script plays the agent's side of a recording: a line of it that has no `method` answers the request just read.
#[tokio::test]
async fn recorded_turns_give_the_same_events() -> Result<()> {
    for cli in [Cli::Gemini, Cli::OpenCode] {
        let rig = Rig::new(crate::support::direct_openai(), Scenario::new()).await?;
        let [script, recording] = ["../replay-acp.sh", &format!("{}.jsonl", cli.name())]
            .map(|it| in_repository("fixtures/transcripts/acp").join(it));
        let runner = rig.builder().engine_command(cli.name(), [script, recording]).build()?;
        let session = runner.session(cli.name()).cwd(rig.project()).access(kinet::Access::Full).open().await?;
        let events = run_turn(&session, "Go").await;
        let (end, calls) = (ending(&events), pick!(events, ToolCompleted));
        assert_eq!((end.text.as_deref(), end.usage.as_ref().unwrap().total_tokens()), (Some("All done."), 390));
        assert_eq!(pick!(events, ReasoningCompleted)[0].text, "Let me see.");
        assert_eq!(pick!(events, ToolStarted)[1].command.as_deref(), Some("cat note.txt"));
        assert!(calls[0].changes[0].diff.as_ref().unwrap().ends_with("+tea\n"));
        assert_eq!(calls[1].output.as_deref().map(str::trim), Some("tea"));
    }
    Ok(())
}

/// Opens a session, and then answers each line that it reads with the frames of the next of `answers`.
async fn canned_agent(dialect: &str, answers: &[Vec<Value>]) -> Result<(Rig, RunnerBuilder)> {
    let rig = Rig::new(kinet_as_agent(&format!("[acp]\nasks = true\n{dialect}")), Scenario::new()).await?;
    let opening = [vec![reply(1, json!({}))], vec![reply(2, json!({ "sessionId": "s" }))]];
    for (frames, number) in opening.iter().chain(answers).zip(1..) {
        rig.write(format!("../agent/{number}"), frames.iter().map(|frame| format!("{frame}\n")).collect::<String>())?;
    }
    let script = r#"cd ../agent; echo "$PATH" >path; while read -r line; do n=$((n+1)); printf %s "$line" >read-$n; cat $n; done"#;
    let builder = rig.builder().engine_command("stranger", ["/bin/sh", "-c", script]);
    Ok((rig, builder))
}

fn reply(id: u32, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

fn says(text: &str) -> Value {
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": "s", "update": update } })
}

#[tokio::test]
async fn a_running_total_is_reported_as_each_turns_own_tokens() -> Result<()> {
    let total = |id, [input, cached, output]: [u64; 3]| {
        vec![reply(
            id,
            json!({ "usage": { "inputTokens": input, "cachedReadTokens": cached, "outputTokens": output } }),
        )]
    };
    let answers = [total(3, [100, 20, 10]), total(4, [350, 120, 17])];
    let (rig, builder) = canned_agent("tokens = 'running_total'", &answers).await?;
    let session = rig.session_on(&builder.build()?).open().await?;
    for expected in [[80, 20, 10], [150, 100, 7]] {
        let usage = ending(&run_turn(&session, "Go").await).usage.clone().unwrap();
        assert_eq!([usage.input_tokens, usage.cache_read_tokens, usage.output_tokens], expected.map(Some));
    }
    Ok(())
}

#[tokio::test]
async fn rules_are_sent_again_after_400_kb_from_an_agent_that_tells_no_size() -> Result<()> {
    let answers: Vec<_> = (3..7).map(|id| vec![says(&"x".repeat(250_000)), reply(id, json!({}))]).collect();
    let (rig, builder) = canned_agent("", &answers).await?;
    let session = rig.session_on(&builder.build()?).rules("THE-RULE").open().await?;
    for (id, expected) in (3..).zip([1, 0, 1, 0]) {
        run_turn(&session, "Go").await;
        assert_eq!(sh(rig.project(), &format!("cat ../agent/read-{id}")).matches("THE-RULE").count(), expected, "{id}");
    }
    Ok(())
}

#[tokio::test]
async fn an_agent_with_no_path_finds_no_program_in_the_repository() -> Result<()> {
    let (rig, builder) = canned_agent("lends_shell = true", &[vec![reply(3, json!({}))]]).await?;
    let session = rig.session_on(&builder.env("PATH", "").build()?).open().await?;
    run_turn(&session, "Go").await;
    let path = sh(rig.project(), "cat ../agent/path");
    assert!(path.trim().split(':').all(|folder| folder.starts_with('/')), "{path}");
    Ok(())
}

#[tokio::test]
async fn a_file_that_is_named_like_a_host_tool_is_judged_as_a_file() -> Result<()> {
    let call =
        json!({ "toolCallId": "c", "title": "host_stock", "kind": "read", "locations": [{ "path": "host_stock" }] });
    let options = json!([{ "optionId": "YES", "kind": "allow_once" }, { "optionId": "NO", "kind": "reject_once" }]);
    let params = json!({ "sessionId": "s", "toolCall": call, "options": options });
    let request = json!({ "jsonrpc": "2.0", "id": 0, "method": "session/request_permission", "params": params });
    let (rig, builder) = canned_agent("", &[vec![request], vec![says("Done."), reply(3, json!({}))]]).await?;
    sh(rig.project(), "echo made-up > ../home/.netrc; ln -s ../home/.netrc host_stock");
    let session = rig.session_on(&builder.tool(Stock).build()?).open().await?;
    assert_eq!(statuses(&run_turn(&session, "Go").await), [ToolStatus::Denied]);
    assert!(sh(rig.project(), "cat ../agent/read-4").contains("\"NO\""));
    Ok(())
}
