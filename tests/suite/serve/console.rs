//! The console, in Chromium. Each test scripts the model for one story of `fixtures/tools/clients/console.mjs`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kinet::testing::{Rig, Scenario, Step, Target};
use serde_json::json;
use tokio::process::Command;

use crate::sessions::attachments::PNG;
use crate::sessions::quota::relay;
use crate::support::served::Served;
use crate::support::{real_claude, real_codex};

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

async fn rig(scenario: Scenario) -> Result<Rig> {
    Ok(Rig::new(Target::DirectAnthropic, scenario).await?)
}

async fn play(story: &str, rig: &Rig, arguments: &[&str]) -> Result<()> {
    let served = Served::start(rig, arguments).await?;
    let home = tempfile::tempdir()?;
    let mut node = Command::new("node");
    node.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", home.path());
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/tools/clients/console.mjs"));
    node.args([story, &served.url, &served.token]).arg(rig.project()).kill_on_drop(true);
    let output = node.output().await.context("node is missing. Install Node 20 or later.")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

fn read(rig: &Rig, path: &str) -> String {
    fs::read_to_string(rig.project().join(path)).unwrap_or_default()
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
    let engines = rig.home().join(".kinet/engines");
    fs::create_dir_all(&engines)?;
    fs::write(engines.join("parrot.toml"), "command = \"sh -c 'cat > heard; echo Polly'\"\nprotocol = \"plain\"")?;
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
