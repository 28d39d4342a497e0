//! The console loses and hides nothing. Each test scripts the model for one story of `console-work.mjs` or
//! `console-access.mjs` in `fixtures/tools/clients`.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use kinet::testing::{Rig, Scenario};

use super::console::{add_engine, drive, logged, read, rig};
use crate::sessions::attachments::PNG;
use crate::support::real_claude;
use crate::support::served::Served;

fn in_repository(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn sample() -> Result<String> {
    Ok(fs::read_to_string(in_repository("fixtures/tools/clients/console-sample.txt"))?)
}

async fn play(story: &str, rig: &Rig, arguments: &[&str]) -> Result<Served> {
    let served = Served::start(rig, arguments).await?;
    drive("console-work.mjs", story, rig, &served).await.map(|()| served)
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_restores_memories_and_shows_both_texts_of_one_that_changed() -> Result<()> {
    let rig = rig(Scenario::new()).await?;
    rig.write(".kinet/memory/tests.md", "The tests run with make.")?;
    play("memories", &rig, &[]).await?;

    assert!(read(&rig, ".kinet/memory/tests.md").contains("Mine and the agent's."));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_says_what_is_on_disk_and_whom_it_reaches() -> Result<()> {
    let rig = rig(Scenario::new()).await?;
    rig.write("code/shop/AGENTS.md", "Prices are in <b>cents</b>.")?;
    rig.write("code/shop/.cursor/rules/sql.mdc", "---\nglobs: '*.sql'\n---\nKeywords are upper case.")?;
    rig.write("code/shop/KINET.md", b"\0\x01")?;
    let mut git = tokio::process::Command::new("git");
    git.env_clear().envs(rig.environment()).args(["init", "-q"]).arg(rig.project().join("code/shop"));
    ensure!(git.status().await?.success(), "git init failed");
    play("files", &rig, &["--root", "code"]).await?;

    assert_eq!(read(&rig, "code/KINET.md"), "Written on disk.");
    assert!(!rig.project().join("code/shop/KINET-CONTEXT.md").exists());
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the real CLIs"]
async fn real_console_shows_what_waits_and_withdraws_a_queued_prompt() -> Result<()> {
    let scenario = Scenario::new().write(".mcp.json", "{}").text("Left alone.").end_turn().text("Kept.");
    let rig = Rig::new(real_claude(), scenario).await?;
    let served = play("queue", &rig, &[]).await?;

    let received = rig.received();
    assert!(received.contains("Leave that file alone.") && received.contains("KEPT-PROMPT"), "{received}");
    assert!(!received.contains("WITHDRAWN-PROMPT") && !rig.project().join(".mcp.json").exists());
    assert_eq!(logged(&served, "WITHDRAWN-PROMPT").await?, 0);
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_renders_all_of_markdown_highlights_and_takes_a_pasted_image() -> Result<()> {
    let rig = rig(Scenario::new().write("price.py", "def price():\n    return \"<b>\"\n").text(sample()?)).await?;
    rig.write("pixel.png", PNG)?;
    play("markdown", &rig, &[]).await?;

    assert!(rig.model().requests()[0].body.to_string().contains("image/png"));
    Ok(())
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_loads_a_long_session_from_its_end_and_finds_it_by_its_words() -> Result<()> {
    let rig = rig(Scenario::new().text("It is so.").repeat()).await?;
    fs::create_dir_all(rig.home().join(".kinet"))?;
    let prices = "[providers.anthropic.prices.scripted]\ninput = 1000\noutput = 1000\n";
    fs::write(rig.home().join(".kinet/config.toml"), prices)?;
    play("long", &rig, &[]).await.map(drop)
}

#[tokio::test]
#[ignore = "needs Chromium and the npm packages"]
async fn real_console_passes_axe_on_every_page_in_both_themes_and_sizes() -> Result<()> {
    let scenario = Scenario::new().reasoning("A small file.").plan(["Price it", "Test it"]).shell("echo hi; exit 1");
    let scenario =
        scenario.read("price.py").write("price.py", "# In cents.\ndef price():\n    return len(\"ab\") + 1\n");
    let scenario = scenario.call("rules_propose", serde_json::json!({ "file": "KINET.md", "text": "Use tabs." }));
    let rig = rig(scenario.text(sample()?).end_turn().write(".mcp.json", "{\"mcpServers\": {}}")).await?;
    rig.write("KINET.md", "Prices are in cents.")?;
    rig.write("price.py", "# In euros.\ndef price():\n    return len(\"a\") + 2\n")?;
    for name in ["tests", "build"] {
        rig.write(format!(".kinet/memory/{name}.md"), format!("# Make\n\nThe {name} run with `make`."))?;
    }
    add_engine(&rig, "parrot", "cat > /dev/null; echo black > tea.txt; echo Polly")?;
    add_engine(&rig, "broken", "exit 3")?;
    drive("console-access.mjs", "axe", &rig, &Served::start(&rig, &[]).await?).await
}

#[test]
#[ignore = "needs the npm packages"]
fn real_console_libraries_are_those_of_the_pinned_packages() -> Result<()> {
    let fresh = tempfile::tempdir()?;
    let copied = std::process::Command::new(in_repository("scripts/vendor-console")).arg(fresh.path()).status()?;
    ensure!(copied.success(), "the packages are missing. Run `npm install --prefix fixtures/tools`.");
    for name in ["markdown-it.js", "markdown-it-footnote.js", "highlight.js", "LICENSES.txt"] {
        let kept = fs::read(in_repository("src/serve/console/vendor").join(name))?;
        assert!(kept == fs::read(fresh.path().join(name))?, "{name} differs. Run scripts/vendor-console.");
    }
    Ok(())
}
