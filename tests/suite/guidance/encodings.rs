//! A file that is not valid text is still sent, and nothing writes it back changed.

use std::fs;

use anyhow::Result;
use kinet::AgentEvent;
use kinet::blocks::Block;
use kinet::memory::{ItemDraft, MemoryDraft, MemoryName, RuleDraft};
use kinet::testing::{Rig, Scenario, Target};
use serde_json::json;

use super::discovery::{assert_copies, rig_with, turn_in};
use crate::support::observe::{assert_exit, stderr};
use crate::support::{direct_openai, kinet, on_targets};

const LATIN_1: &[u8] = b"Caf\xe9 THE-RULE\n";

on_targets!(a_rule_that_is_not_valid_text_arrives_once_with_one_warning);
async fn a_rule_that_is_not_valid_text_arrives_once_with_one_warning(target: Target) -> Result<()> {
    for discovery in ["all", "minimal"] {
        let config = format!("[context]\ndiscovery = '{discovery}'");
        let rig = rig_with(target.clone(), &[(".kinet/config.toml", &config)]).await?;
        rig.write("AGENTS.md", LATIN_1)?;
        let events = turn_in(&rig, "").await?;
        assert_copies(&rig, 1, &["Caf\u{fffd} THE-RULE"]);
        let warnings = events.iter().filter(|event| {
            matches!(&event.body, AgentEvent::Notice(notice) if notice.message.contains("AGENTS.md") && notice.message.contains("UTF-8"))
        });
        assert_eq!(warnings.count(), 1, "{discovery}");
    }
    Ok(())
}

#[tokio::test]
async fn the_command_sends_such_a_rule_file_and_stores_no_such_text() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new().text("Done.")).await?;
    let path = rig.write("rules.txt", LATIN_1)?;
    let output = kinet(&rig).args(["run", "Go", "--rules-file"]).arg(&path).output().await?;
    assert_exit(&output, 0);
    assert!(stderr(&output).contains("rules.txt is not valid text") && rig.received().contains("THE-RULE"));
    let output = kinet(&rig).args(["memory", "add", "-"]).stdin(fs::File::open(path)?).output().await?;
    assert_exit(&output, 2);
    Ok(())
}

#[tokio::test]
async fn directs_tools_leave_such_a_file_alone() -> Result<()> {
    let scenario = Scenario::new().read("AGENTS.md").edit("AGENTS.md", "THE-RULE", "New").write("AGENTS.md", "New");
    let rig = Rig::new(direct_openai(), scenario.call("project_index", json!({"note": "New"}))).await?;
    let paths = [rig.write("AGENTS.md", LATIN_1)?, rig.write(".kinet/index.md", LATIN_1)?];
    rig.session().open().await?.turn("Go").finish().await?;
    for refusal in ["edit would damage it", "write would damage it", "index.md is not valid text"] {
        assert!(rig.received().contains(refusal), "{refusal}");
    }
    assert_eq!([fs::read(&paths[0])?, fs::read(&paths[1])?], [LATIN_1; 2]);
    Ok(())
}

#[tokio::test]
async fn every_editor_refuses_such_a_file() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let (runner, project) = (rig.runner(), rig.project());
    let store = runner.memory(project)?;
    store.apply(ItemDraft::new("tea").title("T").summary("S").artifact("a.md", "A"))?;
    let item = store.item("tea")?.path;
    let files = [
        (project.join("KINET.md"), LATIN_1),
        (project.join(".kinet/memory/cafe.md"), LATIN_1),
        (item.join("artifacts/a.md"), LATIN_1),
        (item.join("metadata.json"), b"{\"title\": \"Caf\xe9\", \"summary\": \"S\"}"),
    ];
    for (path, bytes) in &files {
        rig.write(path, bytes)?;
    }
    assert_eq!(store.memory(&MemoryName::new("cafe"))?.text, "Caf\u{fffd} THE-RULE");
    let shown = runner.guidance_file(project, Block::Rules)?;
    let refusals = [
        ("KINET.md", runner.save_guidance_file(project, Block::Rules, &shown.text, &shown.revision).unwrap_err()),
        ("KINET.md", store.apply(RuleDraft::new("KINET.md", "New")).unwrap_err()),
        ("cafe.md", store.apply(MemoryDraft::new("New").name("cafe")).unwrap_err()),
        ("a.md", store.apply(ItemDraft::new("tea").artifact("a.md", "New")).unwrap_err()),
        ("metadata.json", store.apply(ItemDraft::new("tea").summary("New")).unwrap_err()),
    ];
    for (name, error) in refusals {
        assert!(error.message.contains(name) && error.message.contains("Save it as UTF-8"), "{error}");
    }
    for (path, bytes) in files {
        assert_eq!(fs::read(path)?, bytes);
    }
    Ok(())
}

#[tokio::test]
async fn an_edit_keeps_utf16() -> Result<()> {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>();
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let (runner, project) = (rig.runner(), rig.project());
    let [rules, memory] = ["KINET.md", ".kinet/memory/a.md"].map(|name| rig.write(name, utf16("旧\r\n")).unwrap());
    runner.save_guidance_file(
        project,
        Block::Rules,
        "Café\n",
        &runner.guidance_file(project, Block::Rules)?.revision,
    )?;
    runner.memory(project)?.apply(RuleDraft::new("KINET.md", "新"))?;
    runner.memory(project)?.apply(MemoryDraft::new("新").name("a"))?;
    assert_eq!(fs::read(rules)?, utf16("Café\r\n\r\n新\r\n"));
    assert_eq!(fs::read(memory)?, utf16("---\r\nversion: 1\r\nname: a\r\nkind: fact\r\n---\r\n\r\n新\r\n"));
    Ok(())
}
