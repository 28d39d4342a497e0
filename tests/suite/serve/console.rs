//! The console, in Chromium. Each test scripts the model for one story of `console.mjs` or
//! `console-attempts.mjs` in `fixtures/tools/clients`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kinet::testing::{Rig, Scenario, Step, Target};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::sessions::attachments::PNG;
use crate::sessions::quota::relay;
use crate::support::served::Served;
use crate::support::{KINET, real_claude, real_codex};

const MARKDOWN: &str = "# <script>alert(1)</script>

<img src=x onerror=alert(1)> [run](javascript:alert(1)) [data](data:text/html,x) [https://example.org](https://example.com/a_(b))
![pixel](https://example.com/pixel.png)

1. **bold**
   - inner

| Name | Count |
|---|--:|
| <b>kite</b> | 2 |

```html
<b>*x*</b>
```";

pub(super) async fn rig(scenario: Scenario) -> Result<Rig> {
    Ok(Rig::new(Target::DirectAnthropic, scenario).await?)
}

async fn play(story: &str, rig: &Rig, arguments: &[&str]) -> Result<()> {
    drive("console.mjs", story, rig, &Served::start(rig, arguments).await?).await
}

async fn play_attempts(story: &str, rig: &Rig) -> Result<Served> {
    let served = Served::start(rig, &[]).await?;
    drive("console-attempts.mjs", story, rig, &served).await?;
    Ok(served)
}

pub(super) async fn drive(script: &str, story: &str, rig: &Rig, served: &Served) -> Result<()> {
    let home = tempfile::tempdir()?;
    let mut node = Command::new("node");
    node.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", home.path());
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/tools/clients").join(script));
    node.args([story, &served.url, &served.token]).arg(rig.project()).kill_on_drop(true);
    let output = node.output().await.context("node is missing. Install Node 20 or later.")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

pub(super) fn read(rig: &Rig, path: &str) -> String {
    fs::read_to_string(rig.project().join(path)).unwrap_or_default()
}

/// Adds an engine that is a line of shell.
pub(super) fn add_engine(rig: &Rig, name: &str, script: &str) -> Result<()> {
    let engines = rig.home().join(".kinet/engines");
    fs::create_dir_all(&engines)?;
    let manifest = format!("command = \"sh -c '{script}'\"\nprotocol = \"plain\"");
    Ok(fs::write(engines.join(format!("{name}.toml")), manifest)?)
}

/// How often `text` is in the logs of all the sessions.
pub(super) async fn logged(served: &Served, text: &str) -> Result<usize> {
    let sessions = served.call("GET /sessions", Value::Null).await?;
    let mut count = 0;
    for session in sessions.as_array().context("no list")? {
        let line = format!("GET /sessions/{}/events?follow=false", session["id"].as_str().context("no id")?);
        let log = served.request(&line).send().await?.error_for_status()?.bytes().await?;
        count += String::from_utf8_lossy(&log).matches(text).count();
    }
    Ok(count)
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_approves_across_reloads_and_new_rules_reach_the_model() -> Result<()> {
    let servers = r#"{"mcpServers":{}}"#;
    let scenario = Scenario::new().reasoning("A small file.").text("I will add it.").write(".mcp.json", servers);
    let scenario = scenario.shell("echo waiting; until [ -e go ]; do sleep 0.1; done").text("It is added.");
    let rig = rig(scenario).await?;
    rig.write("KINET.md", "Prices are in cents.")?;
    play("turn", &rig, &[]).await?;

    assert_eq!(read(&rig, ".mcp.json"), servers);
    let requests = rig.model().requests();
    let [.., before, after] = &requests[..] else { panic!("too few requests") };
    assert_eq!(before.count("A draft"), 1, "the steered message");
    assert_eq!((before.count("Prices are in cents."), before.count("Prices are in euros.")), (1, 0));
    assert_eq!((after.count("Prices are in cents."), after.count("Prices are in euros.")), (0, 1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_queues_stops_denies_and_switches_engine() -> Result<()> {
    let scenario = Scenario::new().text("Once upon a time").pause(Duration::from_secs(300)).end_turn();
    let scenario = scenario.text("Broken off").step(Step::Disconnect).text("Whole.").end_turn();
    let rig = rig(scenario.write(".mcp.json", "{}").error(401, "Bad key")).await?;
    add_engine(&rig, "parrot", "cat > heard; echo Polly")?;
    play("control", &rig, &[]).await?;

    assert!(!rig.project().join(".mcp.json").exists());
    assert!(rig.received().contains("Leave that file alone."));
    assert!(read(&rig, "heard").contains("Over to you."));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_attaches_an_image_answers_a_question_and_forks() -> Result<()> {
    let options = ["Green", "Black"].map(|label| json!({ "label": label, "description": label }));
    let question = json!({ "question": "Which tea?", "header": "Tea", "options": options, "multiSelect": false });
    let scenario = Scenario::new().call("AskUserQuestion", json!({ "questions": [question] }));
    let rig = Rig::new(real_claude(), scenario).await?;
    rig.write("pixel.png", PNG)?;
    play("question", &rig, &[]).await?;

    let received = rig.received();
    assert!(received.contains(r#""Which tea?"="Black""#) && received.contains("Another cup."), "{received}");
    assert!(rig.model().requests()[0].body.to_string().contains("image/png"));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_editors_lose_no_text() -> Result<()> {
    let rig = rig(Scenario::new()).await?;
    rig.write("KINET.md", "The first wording.")?;
    rig.write("other/README.md", "")?;
    play("editors", &rig, &["--root", ".", "--root", "other"]).await?;

    assert_eq!(read(&rig, "KINET.md"), "Written on disk. Typed here.");
    assert_eq!(read(&rig, "other/KINET-CONTEXT.md"), "A shop for kites.");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_reviews_proposals_and_edits_memories() -> Result<()> {
    let propose =
        |scenario: Scenario, text| scenario.call("rules_propose", json!({ "file": "KINET.md", "text": text }));
    let rig = rig(["Use tabs.", "Round prices down."].into_iter().fold(Scenario::new(), propose)).await?;
    rig.write(".kinet/memory/old.md", "The tests run with make.")?;
    play("memory", &rig, &[]).await?;

    let received = rig.received();
    let counts =
        ["Round prices down.", "Use tabs.", "with just test.", "with make."].map(|text| received.matches(text).count());
    assert_eq!(counts, [1, 0, 1, 0], "{received}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_renders_markdown_and_keeps_html_as_text() -> Result<()> {
    play("text", &rig(Scenario::new().shell("echo '<img src=x onerror=alert(2)>'").text(MARKDOWN)).await?, &[]).await
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_asks_for_a_token_and_fits_a_phone() -> Result<()> {
    play("token", &rig(Scenario::new()).await?, &[]).await
}

#[tokio::test]
#[ignore = "needs Chromium and the real CLIs"]
async fn real_console_warns_when_the_allowance_runs_low() -> Result<()> {
    let rig = Rig::new(real_codex(), Scenario::new()).await?;
    let url = relay(&rig, "x-codex-primary-used-percent: 85\r\n".to_owned()).await?;
    let config = rig.home().join(".codex/config.toml");
    fs::write(&config, fs::read_to_string(&config)?.replace(rig.model().url(), &url))?;
    play("quota", &rig, &[]).await
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_shows_changes_undoes_and_redoes() -> Result<()> {
    let second = r#"echo coffee > menu.txt; echo '<b>new</b>' > 'a "thé" <i>.txt'"#;
    let scenario = Scenario::new().shell("echo tea > menu.txt").text("One.").end_turn();
    let rig = rig(scenario.shell(second).text("Two.")).await?;
    rig.write("menu.txt", "water\n")?;
    play_attempts("undo", &rig).await?;

    assert_eq!(read(&rig, "menu.txt"), "tea\n");
    assert!(!rig.project().join(r#"a "thé" <i>.txt"#).exists());
    let received = rig.received();
    let counts = ["FIRST-PROMPT", "SECOND-PROMPT", "coffee", "THIRD-PROMPT"].map(|text| received.matches(text).count());
    assert_eq!(counts, [1, 0, 0, 1], "{received}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_follows_a_fallback_without_choosing_it() -> Result<()> {
    let out_of_credit = Step::error(402, "Your credit balance is too low.").with_code("billing_error");
    let rig = rig(Scenario::new().step(out_of_credit)).await?;
    rig.write("KINET.md", "THE-RULE")?;
    add_engine(&rig, "parrot", "cat >> heard; echo Polly")?;
    fs::write(rig.home().join(".kinet/config.toml"), "fallback = ['parrot']\n")?;
    let served = play_attempts("fallback", &rig).await?;

    let heard = read(&rig, "heard");
    assert!(["THE-RULE", "THE-PROMPT", "And then?"].iter().all(|text| heard.contains(text)), "{heard}");
    assert_eq!((rig.model().requests().len(), logged(&served, "on_fallback").await?), (1, 1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_applies_a_worktree_and_asks_before_it_discards_one() -> Result<()> {
    let rig =
        rig(Scenario::new().write("tea.txt", "green\n").text("Tea.").end_turn().write("cake.txt", "plum\n")).await?;
    play_attempts("worktree", &rig).await?;

    assert_eq!(read(&rig, "tea.txt"), "green\n");
    assert!(!rig.project().join("cake.txt").exists());
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_compares_engines_and_checks_each_once_across_a_reload() -> Result<()> {
    let rig = rig(Scenario::new().write(".mcp.json", "{}").write("tea.txt", "green\n")).await?;
    add_engine(&rig, "parrot", "cat > /dev/null; echo black > tea.txt; echo Polly")?;
    add_engine(&rig, "broken", "exit 3")?;
    let served = play_attempts("compare", &rig).await?;

    assert_eq!(read(&rig, "tea.txt"), "green\n");
    assert_eq!(rig.received().matches("Make <b>tea</b>.").count(), 1);
    assert_eq!((logged(&served, "check_passed").await?, logged(&served, "check_failed").await?), (1, 1));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_shows_a_comparison_that_the_command_made() -> Result<()> {
    let rig = rig(Scenario::new().write("tea.txt", "green\n")).await?;
    add_engine(&rig, "broken", "exit 3")?;
    let mut compare = Command::new(KINET);
    compare.env_clear().envs(rig.environment()).current_dir(rig.project());
    compare.args(["compare", "--no-stdin", "-e", "direct:anthropic/scripted", "-e", "broken"]);
    let output = compare.args(["--check", "grep green tea.txt", "Make tea."]).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    play_attempts("stored", &rig).await?;

    assert_eq!(read(&rig, "tea.txt"), "green\n");
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_stops_more_attempts_than_a_browser_has_connections() -> Result<()> {
    let rig = rig(Scenario::new()).await?;
    add_engine(&rig, "parrot", "cat > /dev/null; echo Polly")?;
    (1..=7).try_for_each(|number| add_engine(&rig, &format!("slow{number}"), "sleep 600"))?;
    let served = play_attempts("stop", &rig).await?;

    assert_eq!((logged(&served, r#""outcome":"cancelled""#).await?, logged(&served, "check_failed").await?), (7, 1));
    Ok(())
}
