//! The fixtures send the frames that the real CLIs send, in the same order.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use kinet::testing::{Cli, Scenario, ScriptedModel, Step};
use serde_json::Value;
use tempfile::tempdir;

use super::client::{Client, fixture, server};

/// The fields that say what a frame is and how it turned out.
const TELLING: &str = "/type /subtype /method /event/type /event/delta/type /event/delta/stop_reason \
    /abandoned_blocks/from_block_index /request/subtype /request/tool_name /message/content/0/type \
    /message/content/0/name /error /error_status /aborted /is_error /terminal_reason /api_error_status \
    /tool_result_meta/0/non_execution_kind /tool_result_meta/0/permission_decision/decision \
    /tool_use_result/structuredPatch /tool_use_result/task /params/item/type /params/item/status /params/item/kind \
    /params/item/tool /params/item/exitCode /params/item/aggregatedOutput /params/item/changes/0/diff /params/plan \
    /params/turn/status /params/willRetry /params/error/codexErrorInfo";
/// Frames that the fixtures leave out, or whose place varies from run to run.
const IGNORED: &str = "task_progress task_updated thinking_tokens message_delta message_stop configWarning warning \
    remoteControl/status/changed account/rateLimits/updated turn/diff/updated thread/status/changed \
    thread/tokenUsage/updated thread/readState/changed item/commandExecution/outputDelta";

#[derive(Clone, Copy, PartialEq)]
enum User {
    Approves,
    Denies,
    Interrupts,
}

fn cases() -> Vec<(&'static str, Scenario, User)> {
    let new = Scenario::new;
    let files = new().reasoning("Hm, so.").text("On it.").write("a", "1\n2\n").edit("a", "2", "3").read("a");
    vec![
        ("files", files.clone().shell("cat a; exit 3").plan(["One"]), User::Approves),
        ("denied", new().write("a", "1\n").shell("touch b"), User::Denies),
        ("unread edit", new().shell("echo 1 > a").edit("a", "1", "2").edit("a", "9", "8"), User::Approves),
        ("retry", new().error(500, "Oops").text("Fine."), User::Approves),
        ("cut", new().text("Half a").step(Step::Disconnect).text("Whole."), User::Approves),
        ("late error", new().text("Half a").error(529, "Busy").text("Whole."), User::Approves),
        ("bad key", new().error(401, "Bad key").repeat(), User::Approves),
        ("rate limit", new().error(429, "Slow down").repeat(), User::Approves),
        ("overloaded", new().error(529, "Busy").repeat(), User::Approves),
        ("max tokens", new().text("Long").step(Step::MaxTokens).text("End."), User::Approves),
        ("refusal", new().step(Step::Refusal), User::Approves),
        ("refusals", new().step(Step::Refusal).repeat(), User::Approves),
        ("interrupt", new().text("Wait").pause(Duration::from_secs(600)).text("Never."), User::Interrupts),
        ("agent", new().agent("Look", new().shell("echo x").text("Seen.")).text("End."), User::Approves),
    ]
}

async fn outline(mut client: Client, user: User) -> Result<Vec<String>> {
    client.approves = user == User::Approves;
    client.prompt("Go").await?;
    if user == User::Interrupts {
        client.until(|frame| frame["type"] == "assistant" || frame["params"]["item"]["text"] == "Wait").await?;
        client.interrupt().await?;
    } else {
        client.result().await?;
    }
    let describe = |frame: Value| {
        let fields = TELLING.split(' ').filter_map(|pointer| frame.pointer(pointer)).filter(|field| !field.is_null());
        Vec::from_iter(fields.map(|field| field.as_str().map_or_else(|| field.to_string(), str::to_owned))).join(" ")
    };
    // A sub-agent runs beside its parent, so only the order within each thread is fixed.
    let mut frames: Vec<_> = client.frames().collect();
    frames.sort_by_key(|frame| frame["params"]["threadId"] != client.thread);
    let mut outline: Vec<_> = frames.into_iter().map(describe).collect();
    outline.retain(|line| !line.is_empty() && !line.split(' ').any(|word| IGNORED.split(' ').any(|kind| kind == word)));
    outline.dedup();
    client.close().await?;
    Ok(outline)
}

async fn assert_alike(cli: Cli) -> Result<()> {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/tools/node_modules/.bin").join(cli.name());
    let mut differences = String::new();
    for (name, scenario, user) in cases() {
        let (home, projects) = (tempdir()?, [tempdir()?, tempdir()?]);
        let model = ScriptedModel::start(scenario.clone()).await?;
        let environment = model.connect(cli, home.path())?;
        let fixture = fixture(cli, scenario)?;
        let mut outlines = Vec::new();
        for (argv, project) in [vec![program.clone().into()], fixture.command()].iter().zip(&projects) {
            let client = Client::open(cli, server(cli, argv, project.path()).envs(environment.clone())).await?;
            outlines.push(outline(client, user).await?.join("\n") + "\n");
        }
        let diff = similar::TextDiff::from_lines(&outlines[0], &outlines[1]);
        differences += &diff.unified_diff().header(&format!("real: {name}"), "fixture").to_string();
    }
    assert!(differences.is_empty(), "{differences}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_claude_sends_what_its_fixture_sends() -> Result<()> {
    assert_alike(Cli::Claude).await
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_sends_what_its_fixture_sends() -> Result<()> {
    assert_alike(Cli::Codex).await
}
