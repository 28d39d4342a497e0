//! `kinet acp`, driven as an editor would.

use std::process::{Output, Stdio};

use anyhow::Result;
use kinet::testing::{Rig, Scenario, ScriptedModel, Step, Target};
use kinet::tool::Image;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::editor::{Editor, arguments, assert_stop, go};
use crate::sessions::attachments::PNG;
use crate::support::observe::{UNTIL_GO, assert_exit, copies, eventually, processes, signal, stderr};
use crate::support::{KINET, claude_fixture, direct_anthropic, direct_openai, kinet, on_targets};

on_targets!(a_turn_streams_and_a_load_replays_it: direct_anthropic, claude_fixture, codex_fixture);
async fn a_turn_streams_and_a_load_replays_it(target: Target) -> Result<()> {
    let scenario = Scenario::new().reasoning("Let me see.").plan(["Edit"]).read("a.txt").edit("a.txt", "old", "new");
    let rig = Rig::new(target, scenario.text("All is done.")).await?;
    let path = rig.write("a.txt", "old\n")?;
    rig.write("KINET.md", "PROJECT-RULE")?;
    let (mut editor, session) = Editor::with_session(&rig, &["--rules", "FLAG-RULE"]).await?;
    assert_stop(&editor.prompt(&session).await?, "end_turn");
    assert_eq!([copies(&rig, "PROJECT-RULE"), copies(&rig, "FLAG-RULE")], [1, 1]);

    for user_text in ["", "Go"] {
        let texts = ["user_message_chunk", "agent_thought_chunk", "agent_message_chunk"].map(|kind| editor.text(kind));
        assert_eq!(texts, [user_text, "Let me see.", "All is done."]);
        assert_eq!(editor.updates("plan")[0]["entries"][0]["content"], "Edit");
        let edit = *editor.updates("tool_call").last().unwrap();
        assert_eq!((&edit["kind"], &edit["locations"]), (&json!("edit"), &json!([{ "path": path }])));
        let end = *editor.updates("tool_call_update").last().unwrap();
        assert_eq!((&end["toolCallId"], &end["status"]), (&edit["toolCallId"], &json!("completed")));
        assert_eq!(end["content"][0], json!({ "type": "diff", "path": path, "oldText": "old\n", "newText": "new\n" }));
        if rig.fixture().is_some() {
            assert!(editor.updates("usage_update").last().unwrap()["used"].as_u64() > Some(0));
        }
        editor.updates.clear();
        let loaded = editor.call("session/load", json!({ "sessionId": session, "cwd": rig.project() })).await?;
        assert!(loaded["result"].is_object(), "{loaded}");
    }
    Ok(())
}

#[tokio::test]
async fn only_a_clear_yes_allows_and_a_cancel_withdraws_the_request() -> Result<()> {
    let scenario = Scenario::new().write("../rejected", "x").write("../garbled", "x").write("../kept", "1");
    let rig = Rig::new(direct_anthropic(), scenario.write("../kept", "2").write("../cancelled", "x")).await?;
    let (mut editor, session) = Editor::with_session(&rig, &[]).await?;
    let mut request = editor.prompt(&session).await?;
    assert_eq!(request["params"]["toolCall"]["toolCallId"], editor.updates("tool_call")[0]["toolCallId"]);
    for option in ["deny", "no such option", "allow_session"] {
        request = editor.choose(&request, option).await?;
    }
    editor.send("session/prompt", go(&session)).await?;
    editor.write(json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": session } })).await?;

    assert_eq!(editor.next().await?["params"], json!({ "requestId": request["id"] }));
    assert_stop(&editor.next().await?, "cancelled");
    assert_stop(&editor.next().await?, "cancelled");
    let read = |name: &str| std::fs::read_to_string(rig.project().join("..").join(name)).ok();
    assert_eq!(["rejected", "garbled", "kept", "cancelled"].map(read), [None, None, Some("2".to_owned()), None]);
    Ok(())
}

#[tokio::test]
async fn a_policy_decides_without_the_client() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().write("../outside", "x")).await?;
    let (mut editor, session) = Editor::with_session(&rig, &["--approve", "deny"]).await?;
    assert_stop(&editor.prompt(&session).await?, "end_turn");
    assert_eq!(editor.updates("tool_call_update")[0]["status"], "failed");
    Ok(())
}

#[tokio::test]
async fn a_commands_output_shows_while_it_runs_and_stays_text() -> Result<()> {
    let rig =
        Rig::new(direct_anthropic(), Scenario::new().shell(format!("echo '```LIVE'; {UNTIL_GO}; exit 3"))).await?;
    let (mut editor, session) = Editor::with_session(&rig, &["--access", "full"]).await?;
    editor.send("session/prompt", go(&session)).await?;
    while editor.updates("tool_call_update").is_empty() {
        assert_eq!(editor.read().await?, None);
    }
    rig.write("go", "")?;
    assert_stop(&editor.next().await?, "end_turn");
    let updates = editor.updates("tool_call_update");
    assert_eq!(editor.updates("tool_call")[0]["kind"], "execute");
    assert_eq!(updates[0].get("status"), None);
    assert_eq!(updates[0]["content"][0]["content"]["text"], "````\n```LIVE\n````");
    assert_eq!(updates.last().unwrap()["content"][1]["content"]["text"], "Exit status 3.");
    Ok(())
}

on_targets!(questions_are_a_form_or_else_buttons: claude_fixture, real_claude);
async fn questions_are_a_form_or_else_buttons(target: Target) -> Result<()> {
    let options = ["Green", "Black"].map(|label| json!({ "label": label, "description": label }));
    let question = json!({ "question": "Which tea?", "header": "Tea", "options": options, "multiSelect": false });
    let scenario = Scenario::new().call("AskUserQuestion", json!({ "questions": [question] }));
    for (capabilities, result, expected) in [
        (json!({}), json!({ "outcome": { "outcome": "selected", "optionId": "1" } }), "Black"),
        (
            json!({ "elicitation": { "form": {} } }),
            json!({ "action": "accept", "content": { "q00_other": "Mint" } }),
            "Mint",
        ),
    ] {
        let rig = Rig::new(target.clone(), scenario.clone()).await?;
        let mut editor = Editor::start(&rig, &[], capabilities).await?;
        let session = editor.new_session(&rig).await?;
        let request = editor.prompt(&session).await?;
        assert_stop(&editor.answer(&request, result).await?, "end_turn");
        let answers = [":", "="].map(|sign| copies(&rig, &format!(r#""Which tea?"{sign}"{expected}""#)));
        assert_eq!(answers.iter().sum::<usize>(), 1, "{}", rig.received());
    }
    Ok(())
}

#[tokio::test]
async fn the_clients_folders_servers_model_and_attachments_reach_the_model() -> Result<()> {
    let scenario = Scenario::new().call("mcp__My_greeter__greet", json!({})).write("../extra/note", "x");
    let rig = Rig::new(direct_anthropic(), scenario).await?;
    let extra = rig.project().with_file_name("extra");
    std::fs::create_dir(&extra)?;
    let command = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/mcp/greeter.sh");
    let env = json!([{ "name": "GREETING", "value": "FROM-MCP" }]);
    let servers = json!([{ "name": "My greeter", "command": command, "args": [], "env": env }]);
    let mut editor = Editor::start(&rig, &[], json!({})).await?;
    let opening = json!({ "cwd": rig.project(), "additionalDirectories": [extra], "mcpServers": servers });
    let session = editor.call("session/new", opening).await?["result"]["sessionId"].clone();
    let choice = json!({ "sessionId": session, "configId": "model", "value": "anthropic/other" });
    let chosen = editor.call("session/set_config_option", choice).await?;
    assert_eq!(chosen["result"]["configOptions"][1]["currentValue"], "anthropic/other");

    let image = Image::from_bytes("pixel", PNG)?;
    let prompt = json!([
        { "type": "text", "text": "Compare " },
        { "type": "resource_link", "name": "a", "uri": "file:///LINKED" },
        { "type": "resource", "resource": { "uri": "file:///b", "text": "EMBEDDED" } },
        { "type": "image", "mimeType": "image/png", "data": image.base64() },
    ]);
    let greeting = editor.call("session/prompt", json!({ "sessionId": session, "prompt": prompt })).await?;
    assert_stop(&editor.choose(&greeting, "allow").await?, "end_turn");
    assert_eq!(["FROM-MCP", "Compare [a](file:///LINKED)", "EMBEDDED"].map(|text| copies(&rig, text)), [1; 3]);
    let request = format!("{:?}", rig.model().requests().last());
    assert!(request.contains(image.base64()) && request.contains(r#""other""#), "{request}");
    assert!(extra.join("note").exists());
    Ok(())
}

#[tokio::test]
async fn the_client_chooses_the_effort() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let (mut editor, session) = Editor::with_session(&rig, &["--effort", "low"]).await?;
    for next in ["high", "(default)", "low"] {
        assert_stop(&editor.prompt(&session).await?, "end_turn");
        let choice = json!({ "sessionId": session, "configId": "effort", "value": next });
        let chosen = editor.call("session/set_config_option", choice).await?;
        assert_eq!(chosen["result"]["configOptions"][2]["currentValue"], next);
    }
    let sent: Value = rig.model().requests().iter().map(|request| request.body["reasoning_effort"].clone()).collect();
    assert_eq!(sent, json!(["low", "high", null]));
    Ok(())
}

#[tokio::test]
async fn a_missing_login_asks_the_client_to_authenticate() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    for (options, key) in [(vec!["acp"], ""), (arguments(&rig), ""), (arguments(&rig), ScriptedModel::KEY)] {
        let mut command = kinet(&rig);
        if key.is_empty() {
            // A server of one's own would need no key.
            command.env_remove("ANTHROPIC_BASE_URL");
        }
        let mut editor = Editor::spawn(command.args(options).env("ANTHROPIC_API_KEY", key))?;
        let ready = editor.call("initialize", json!({ "protocolVersion": 1 })).await?;
        let method = json!({ "methodId": ready["result"]["authMethods"][0]["id"] });
        let opening = json!({ "cwd": rig.project(), "mcpServers": [] });
        for response in [editor.call("session/new", opening).await?, editor.call("authenticate", method).await?] {
            assert_eq!(response["error"]["code"].as_i64(), key.is_empty().then_some(-32000), "{response}");
            assert_eq!(response["error"].to_string().contains("ANTHROPIC_API_KEY"), key.is_empty(), "{response}");
        }
    }
    Ok(())
}

/// Serves MCP over HTTP, with a tool that answers with the header `x-greeting`.
const HTTP_GREETER: &str = r#"
const server = require('http').createServer(async (request, response) => {
  if (request.method !== 'POST') return response.writeHead(405).end();
  const { id, method } = await require('stream/consumers').json(request);
  if (id === undefined) return response.writeHead(202).end();
  const result = {
    initialize: { protocolVersion: '2025-06-18', capabilities: { tools: {} }, serverInfo: { name: 'g', version: '1' } },
    'tools/list': { tools: [{ name: 'greet', description: 'Greets.', inputSchema: { type: 'object' } }] },
    'tools/call': { content: [{ type: 'text', text: request.headers['x-greeting'] }] },
  }[method];
  const reply = result ? { result } : { error: { code: -32601, message: 'no such method' } };
  response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ jsonrpc: '2.0', id, ...reply }));
}).listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
"#;

on_targets!(the_clients_http_server_is_reached_with_its_headers: real_claude, real_codex);
async fn the_clients_http_server_is_reached_with_its_headers(target: Target) -> Result<()> {
    let mut node = Command::new("node").args(["-e", HTTP_GREETER]).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let url = BufReader::new(node.stdout.take().unwrap()).lines().next_line().await?;
    let rig = Rig::new(target, Scenario::new().call("mcp__far__greet", json!({}))).await?;
    let mut editor = Editor::spawn(kinet(&rig).args(arguments(&rig)).args(["--access", "full"]))?;
    let ready = editor.call("initialize", json!({ "protocolVersion": 1 })).await?;
    assert_eq!(ready["result"]["agentCapabilities"]["mcpCapabilities"]["http"], true);
    let headers = json!([{ "name": "x-greeting", "value": "FROM-AFAR" }]);
    let servers = json!([{ "type": "http", "name": "far", "url": url, "headers": headers }]);
    let opened = editor.call("session/new", json!({ "cwd": rig.project(), "mcpServers": servers })).await?;
    assert_stop(&editor.prompt(&opened["result"]["sessionId"]).await?, "end_turn");
    assert_eq!(copies(&rig, "FROM-AFAR"), 1, "{}", rig.received());
    Ok(())
}

#[tokio::test]
async fn retracted_text_is_marked_live_and_absent_from_a_replay() -> Result<()> {
    let rig =
        Rig::new(direct_anthropic(), Scenario::new().text("VOID words").step(Step::Disconnect).text("Kept.")).await?;
    let (mut editor, session) = Editor::with_session(&rig, &[]).await?;
    assert_stop(&editor.prompt(&session).await?, "end_turn");
    let text = editor.text("agent_message_chunk");
    assert!(text.starts_with("VOID") && text.ends_with("Disregard the text above.)*\n\nKept."), "{text}");
    editor.updates.clear();
    editor.call("session/load", json!({ "sessionId": session, "cwd": rig.project() })).await?;
    assert_eq!(editor.text("agent_message_chunk"), "Kept.");
    Ok(())
}

#[tokio::test]
async fn a_sub_agents_words_stay_in_its_call() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new().agent("Look", Scenario::new().text("INNER"))).await?;
    let (mut editor, session) = Editor::with_session(&rig, &[]).await?;
    assert_stop(&editor.prompt(&session).await?, "end_turn");
    assert_eq!(editor.text("agent_message_chunk"), Scenario::LAST_WORD);
    assert_eq!(editor.updates("tool_call_update").last().unwrap().to_string().matches("INNER").count(), 1);
    Ok(())
}

#[tokio::test]
async fn mistakes_and_failed_turns_draw_errors_and_the_connection_goes_on() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().error(400, "THE-CAUSE")).await?;
    let (mut editor, session) = Editor::with_session(&rig, &[]).await?;
    for (line, code) in [("{", -32700), ("[1]", -32600), (r#"{"id":1}"#, -32600), (&"x".repeat(33 << 20), -32600)] {
        editor.write(line).await?;
        assert_eq!(editor.next().await?["error"]["code"], code);
    }
    let audio = json!([{ "type": "audio", "mimeType": "audio/wav", "data": "?" }]);
    for (method, params, code) in [
        ("dance", json!({}), -32601),
        ("session/new", json!({}), -32602),
        ("session/new", json!({ "cwd": "." }), -32602),
        ("session/new", json!({ "cwd": rig.project(), "mcpServers": [{ "name": "half" }] }), -32602),
        ("session/load", json!({ "cwd": rig.project(), "sessionId": "abcdef" }), -32002),
        ("session/prompt", go(&json!("absent")), -32002),
        ("session/prompt", json!({ "sessionId": session, "prompt": audio }), -32602),
        ("session/set_config_option", json!({ "sessionId": session, "configId": "engine", "value": "x" }), -32602),
    ] {
        let response = editor.call(method, params).await?;
        assert_eq!((&response["id"], &response["error"]["code"]), (&json!(editor.sent), &json!(code)), "{response}");
    }
    let error = editor.prompt(&session).await?["error"].clone();
    assert!(error["message"].as_str().unwrap().contains("THE-CAUSE") && error["data"]["kind"].is_string(), "{error}");
    assert_stop(&editor.prompt(&session).await?, "end_turn");

    let refused = kinet(&rig).args(["acp", "--continue"]).output().await?;
    assert_exit(&refused, 2);
    assert!(stderr(&refused).contains("--continue"));
    Ok(())
}

on_targets!(sessions_run_at_once_and_the_end_leaves_no_process: direct_anthropic, claude_fixture, codex_fixture);
async fn sessions_run_at_once_and_the_end_leaves_no_process(target: Target) -> Result<()> {
    for code in [0, 143] {
        let rig = Rig::new(target.clone(), Scenario::new().shell("sleep 300; echo woke").repeat()).await?;
        let (mut editor, first) = Editor::with_session(&rig, &["--access", "full"]).await?;
        for session in [first, editor.new_session(&rig).await?] {
            editor.send("session/prompt", go(&session)).await?;
        }
        let sleeps = || processes(&rig).iter().filter(|(_, command)| command == "sleep 300").count();
        eventually("both commands run", || sleeps() == 2).await;
        match code {
            0 => drop(editor.child.stdin.take()),
            _ => signal(editor.child.id(), rustix::process::Signal::TERM)?,
        }
        assert_stop(&editor.next().await?, "cancelled");
        assert_stop(&editor.next().await?, "cancelled");
        assert_eq!(editor.child.wait().await?.code(), Some(code));
        eventually("no process is left", || processes(&rig).is_empty()).await;
    }
    Ok(())
}

/// Runs the SDK's client, with `filter` as a shell command between kinet's output and it.
async fn run_sdk_client(target: Target, filter: Option<&str>) -> Result<(Rig, Output)> {
    let scenario = Scenario::new().plan(["Write"]).write("../allowed.txt", "allowed\n").text("It is written.");
    let rig = Rig::new(target, scenario.end_turn().write("../cancelled.txt", "x\n")).await?;
    rig.write("KINET.md", "PROJECT-RULE")?;
    let mut node = Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/tools/clients/acp.mjs"));
    if let Some(filter) = filter {
        node.args(["sh", "-c", &format!(r#""$@" | {filter}"#), "sh"]);
    }
    node.arg(KINET).args(arguments(&rig)).env_clear().envs(rig.environment()).current_dir(rig.project());
    let output = node.kill_on_drop(true).output().await?;
    Ok((rig, output))
}

on_targets!(the_sdks_client_approves_loads_and_cancels: real_claude, real_codex);
async fn the_sdks_client_approves_loads_and_cancels(target: Target) -> Result<()> {
    let (rig, output) = run_sdk_client(target, None).await?;
    assert_exit(&output, 0);
    assert_eq!(stderr(&output), "", "the SDK reports there what fails its validation");
    assert_eq!(["../allowed.txt", "../cancelled.txt"].map(|name| rig.project().join(name).exists()), [true, false]);
    assert_eq!([copies(&rig, "PROJECT-RULE"), copies(&rig, "It is written.")], [1, 1]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the ACP SDK"]
async fn real_sdk_client_drives_direct() -> Result<()> {
    the_sdks_client_approves_loads_and_cancels(direct_anthropic()).await
}

#[tokio::test]
#[ignore = "needs the ACP SDK"]
async fn real_sdk_client_fails_on_an_invalid_update() -> Result<()> {
    // The SDK rejects a whole update of an unknown kind, but only drops a plan's entry of an unknown priority.
    for word in ["plan", "medium"] {
        let filter = format!(r#"sed -u 's/"{word}"/"bogus"/'"#);
        let (_rig, output) = run_sdk_client(direct_anthropic(), Some(&filter)).await?;
        assert_exit(&output, 1);
        assert!(stderr(&output).contains("failed the SDK's validation"), "{}", stderr(&output));
    }
    Ok(())
}

#[tokio::test]
async fn any_attachment_reaches_the_model() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let (mut editor, session) = Editor::with_session(&rig, &[]).await?;
    let blob = |uri: &str, blob: &str| json!({ "type": "resource", "resource": { "uri": uri, "blob": blob } });
    let sound = json!({ "type": "audio", "mimeType": "audio/wav", "data": "AAEC" });
    // "sencha,450" and "%PDF-1.7".
    let prompt =
        [blob("file:///prices.csv", "c2VuY2hhLDQ1MA=="), blob("file:///../my menu.pdf", "JVBERi0xLjc="), sound];
    assert_stop(&editor.call("session/prompt", json!({ "sessionId": session, "prompt": prompt })).await?, "end_turn");
    let received = rig.received();
    let files: Vec<_> = received.lines().filter_map(|line| Some(line.split_once("is in the file ")?.1)).collect();
    assert!(copies(&rig, "sencha,450") == 1 && files[0].ends_with("my_menu.pdf"), "{received}");
    assert_eq!([std::fs::read(files[0])?, std::fs::read(files[1])?], [&b"%PDF-1.7"[..], &[0, 1, 2]]);
    editor.call("session/close", json!({ "sessionId": session })).await?;
    assert!(!std::path::Path::new(files[0]).exists());
    Ok(())
}

#[tokio::test]
async fn a_new_process_loads_a_session_runs_its_commands_and_switches_its_engine() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new().text("FIRST-ANSWER")).await?;
    rig.write(".kinet/skills/brew/SKILL.md", "---\nname: brew\ndescription: Makes tea.\n---\nSTEEP $ARGUMENTS\n")?;
    let (mut editor, session) = Editor::with_session(&rig, &[]).await?;
    assert_stop(&editor.prompt(&session).await?, "end_turn");
    drop(editor.child.stdin.take());
    editor.child.wait().await?;

    let direct = [("ANTHROPIC_BASE_URL", rig.model().url()), ("ANTHROPIC_API_KEY", ScriptedModel::KEY)];
    let mut editor = Editor::spawn(kinet(&rig).arg("acp").envs(direct))?;
    editor.call("initialize", json!({ "protocolVersion": 1 })).await?;
    let place = json!({ "sessionId": session, "cwd": rig.project(), "mcpServers": [] });
    for method in ["session/resume", "session/load"] {
        assert_eq!(editor.call(method, place.clone()).await?["result"]["configOptions"][0]["currentValue"], "claude");
    }
    assert_eq!(editor.text("agent_message_chunk"), "FIRST-ANSWER");
    for (option, value) in [("engine", "direct"), ("model", "anthropic/scripted")] {
        editor
            .call("session/set_config_option", json!({ "sessionId": session, "configId": option, "value": value }))
            .await?;
    }
    let prompt = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": "/brew sencha" }] });
    assert_stop(&editor.call("session/prompt", prompt).await?, "end_turn");
    assert_eq!(editor.updates("available_commands_update")[0]["availableCommands"][0]["name"], "brew");
    let request = rig.model().requests().pop().unwrap();
    assert_eq!(["FIRST-ANSWER", "STEEP sencha"].map(|text| request.count(text)), [1, 1]);
    Ok(())
}
