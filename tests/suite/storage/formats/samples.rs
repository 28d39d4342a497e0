//! Making the samples with the real code, and moving them between a rig and `/sample`, where they claim to lie.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use kinet::memory::{ItemDraft, Kind, MemoryDraft, Shelf};
use kinet::testing::{Cli, Fixture, Rig, Scenario, Target};
use kinet::{Access, Prompt, Runner};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::observe::pick;
use crate::support::{KINET, run_turn};

pub const SESSION: &str = "00000000-0000-4000-8000-000000000001";
pub const FORK: &str = "00000000-0000-4000-8000-000000000002";
/// What the scripted model says when it is asked for a summary.
pub const SUMMARY: &str = "The conversation so far.";
pub const NOTE: &str = "Totals are rounded down.";
const NOWHERE: &str = "/sample";
const MCP_JSON: &str = "{\"mcpServers\": {}}\n";

/// The files that people write, by path from the project.
const WRITTEN: [(&str, &str); 9] = [
    ("KINET.md", "Prices are in cents.\n"),
    ("CLAUDE.md", "Answer briefly.\n"),
    ("prices.go", "package shop\n\nfunc total_cents() int { return 450 }\n"),
    (".mcp.json", MCP_JSON),
    (".kinet/KNOWLEDGE.md", "Our own words.\n"),
    (".kinet/config.toml", "version = 1\n\n[context]\nmax_memory_chars = 6000\n"),
    (
        "../home/.kinet/config.toml",
        "version = 1\nengine = \"parrot\"\n\n[context]\nmax_memory_chars = 7000\n\n[engines.claude]\ninline_limit = 0\n\n\
         [providers.local]\nbase_url = \"http://localhost:8080/v1\"\n",
    ),
    (
        "../home/.kinet/engines/parrot.toml",
        "version = 1\ncommand = \"cat\"\nprotocol = \"plain\"\n\n[injection]\nchannel = \"prefix\"\n",
    ),
    (
        "scenario.toml",
        "version = 1\n\n[[reply]]\nsteps = [{ reasoning = \"One line will do.\" }, { call.plan.steps = [\"Add it\"] }]\n\n\
         [[reply]]\nsteps = [{ call.write = { path = \"prices.csv\", content = \"sencha,450\" } }]\n\n\
         [[reply]]\nsteps = [{ text = \"Sencha is on the list.\" }]\nusage = { input_tokens = 900 }\n",
    ),
];

pub async fn make(folder: &Path) -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    for (path, text) in WRITTEN {
        rig.write(path, text)?;
    }
    let runner = rig.builder().build()?;
    runner.trust(rig.project())?;
    make_memory(&rig, &runner)?;
    let index = runner.index(rig.project()).build()?;
    fs::write(&index.path, format!("{}\n{NOTE}\n", fs::read_to_string(&index.path)?))?;
    runner.index(rig.project()).build()?;
    make_sessions(&rig).await?;
    copy(base(&rig)?, folder, base(&rig)?, Path::new(NOWHERE))
}

pub fn restore(folder: &Path, rig: &Rig) -> Result<()> {
    copy(folder, base(rig)?, Path::new(NOWHERE), base(rig)?)
}

/// Writes a system item's template, and returns the folder to sync from.
pub fn template(rig: &Rig, version: &str, artifact: &str) -> Result<PathBuf> {
    let metadata = json!({ "title": "Guide", "summary": "How we work.", "para_version": version });
    rig.write("../templates/para_guide/metadata.json", metadata.to_string())?;
    rig.write(format!("../templates/para_guide/artifacts/{artifact}"), "Work in small steps.\n")?;
    Ok(base(rig)?.join("templates"))
}

fn make_memory(rig: &Rig, runner: &Runner) -> Result<()> {
    let store = runner.memory(rig.project())?;
    store.apply(MemoryDraft::new("Run the tests with just test.").name("tests").kind(Kind::Command))?;
    for length in ["long", "short"] {
        let draft = MemoryDraft::new(format!("I like {length} commit messages."));
        store.apply(draft.name("commits").shelf(Shelf::Personal))?;
    }
    store.for_agent(Access::ReadOnly).apply(MemoryDraft::new("Sencha sells best.").name("tea"))?;
    let item = ItemDraft::new("deploys").title("Deploys").summary("Ship with make ship.");
    store.apply(item.artifact("steps.md", "First tag the release."))?;
    store.sync(template(rig, "1.0.0", "old.md")?, false)?;
    Ok(())
}

async fn make_sessions(rig: &Rig) -> Result<()> {
    let mut builder = rig.builder();
    let mut fixtures = Vec::new();
    for cli in [Cli::Claude, Cli::Codex] {
        let fixture = Fixture::new(cli, KINET, Scenario::new().shell("echo tea").text("There is tea."))?;
        builder = builder.engine_command(cli.name(), fixture.command());
        fixtures.push(fixture);
    }
    let runner = builder.build()?;
    let session = rig.session_on(&runner).id(SESSION).access(Access::Full).open().await?;
    rig.model().push(Scenario::load(rig.project().join("scenario.toml"))?);
    session.turn("Add sencha.").finish().await?;

    rig.model().set_window(10_000);
    for number in 1.. {
        ensure!(number < 20, "there was no compaction");
        let events = run_turn(&session, &format!("Long question {number}. {}", "tea ".repeat(1200))).await;
        if !pick!(events, Compacted).is_empty() {
            break;
        }
    }
    rig.model().set_window(1_000_000);
    for engine in ["claude", "codex"] {
        session.turn(Prompt::new(format!("A question for {engine}.")).engine(engine)).finish().await?;
    }
    session.close().await;

    let fork = runner.session("direct").resume(SESSION).fork(true).open().await?;
    fork.turn("A question for the fork.").finish().await?;
    let id = fork.id().to_owned();
    fork.close().await;
    let sessions = runner.home().join("sessions");
    let log = sessions.join(&id).join("events.jsonl");
    fs::write(&log, fs::read_to_string(&log)?.replace(&id, FORK))?;
    Ok(fs::rename(sessions.join(id), sessions.join(FORK))?)
}

fn base(rig: &Rig) -> Result<&Path> {
    rig.home().parent().context("the rig's folder")
}

/// What stored files hold, or are named by, that depends on where they lie. These recipes are part of the format.
fn marks_of(base: &Path) -> [String; 6] {
    let hash = |text: &str| Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let identity = fs::metadata(base.join("project")).and_then(|folder| {
        Ok(format!(
            "{:x}-{:x}",
            folder.ino(),
            folder.created()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
        ))
    });
    let base = base.display();
    let trusted = format!("{base}/project/.mcp.json");
    [
        base.to_string(),
        hash(&format!("{base}/project")),
        hash(&trusted),
        hash(&format!("{trusted:?} {}", hash(MCP_JSON))),
        identity.unwrap_or_else(|_| "inode-and-birth".to_owned()),
        // Claude Code's name for the project.
        format!("{base}/project").replace(|c: char| !c.is_ascii_alphanumeric(), "-"),
    ]
}

/// The samples under `folder`, by path from it. Locks are left out, and so is what would hide a sample from git.
pub fn files(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut found = Vec::new();
    for top in ["home/.kinet", "home/.claude/projects", "home/.codex/sessions", "project"].map(|top| folder.join(top)) {
        if !top.exists() {
            continue;
        }
        let mut walk = ignore::WalkBuilder::new(top);
        walk.standard_filters(false).filter_entry(|entry| {
            let name = entry.file_name().to_string_lossy();
            !name.starts_with(".git") && !name.ends_with("lock") && name != "locks"
        });
        for entry in walk.build() {
            let path = entry?.into_path();
            if path.is_file() {
                found.push((path.strip_prefix(folder)?.display().to_string(), fs::read(&path)?));
            }
        }
    }
    Ok(found)
}

fn copy(from: &Path, to: &Path, old_base: &Path, new_base: &Path) -> Result<()> {
    let (old, new) = (marks_of(old_base), marks_of(new_base));
    let moved = |text: String| old.iter().zip(&new).fold(text, |text, (old, new)| text.replace(old, new));
    for (name, bytes) in files(from)? {
        let path = to.join(moved(name));
        fs::create_dir_all(path.parent().context("a folder")?)?;
        // Git's packs are not text, and name no path.
        fs::write(path, String::from_utf8(bytes).map_or_else(|it| it.into_bytes(), |text| moved(text).into_bytes()))?;
    }
    Ok(())
}
