//! The manual's links lead somewhere, and its commands and files work.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use kinet::testing::{Cli, Rig, Scenario};
use pulldown_cmark::{Event, Parser, Tag};

use crate::support::files::sh;
use crate::support::observe::stderr;
use crate::support::{KINET, direct_anthropic, in_repository, kinet};

/// How the lines start that install, log in or need a server. `.ci/run` runs those that belong to this repository.
const NOT_RUN_HERE: [&str; 14] = [
    "cargo ",
    "npm ",
    "npx ",
    "pip ",
    "sudo ",
    "scripts/",
    ".ci/",
    "codex login",
    "kinet-fleet ",
    "KINET_BINARY=",
    "KINET_WRITE_FORMATS=",
    "kinet run -e direct -m ollama/",
    "kinet serve --root",
    "kinet chat",
];

fn pages(folder: &str) -> Vec<(PathBuf, String)> {
    let paths = ignore::Walk::new(in_repository(folder)).map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|found| found == "md"));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The anchors that a page's headings get on a code host.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let keeps = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(keeps).collect()).collect()
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let mut broken = Vec::new();
    for (path, page) in ["README.md", "AGENTS.md", "CHANGELOG.md", "docs", "examples"].into_iter().flat_map(pages) {
        for event in Parser::new(&page) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else { continue };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|known| known == anchor);
            let works = file.contains("://") || (target.exists() && (anchor.is_empty() || has_anchor()));
            if !works {
                broken.push(format!("{}: {dest_url}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// Each page's fenced blocks in one language.
fn blocks(language: &str) -> Vec<(PathBuf, Vec<String>)> {
    let fence = format!("\n```{language}\n");
    let of = |page: String| {
        page.split(&fence).skip(1).filter_map(|rest| Some(rest.split_once("```")?.0.to_owned())).collect()
    };
    ["README.md", "docs"].into_iter().flat_map(pages).map(|(path, page)| (path, of(page))).collect()
}

#[tokio::test]
#[ignore = "needs bubblewrap, curl and jq"]
async fn real_commands_of_each_page_run_in_order() -> Result<()> {
    for (path, blocks) in blocks("sh") {
        let lines = blocks.iter().flat_map(|block| block.lines());
        let lines: Vec<_> = lines.filter(|line| !NOT_RUN_HERE.iter().any(|start| line.starts_with(start))).collect();
        let turn = |script: Scenario, number| script.write(format!("note-{number}"), "x\n").text("Done.").end_turn();
        let rig = Rig::new(direct_anthropic(), (0..20).fold(Scenario::new(), turn)).await?;
        rig.write("../home/.kinet/config.toml", "engine = 'direct'")?;
        rig.write(".kinet/skills/release/SKILL.md", "Release $1.")?;
        let scenarios = in_repository("fixtures/scenarios");
        sh(rig.project(), &format!("mkdir fixtures; cp -r {scenarios:?} fixtures; ln -s {KINET:?} ../bin/kinet"));
        sh(rig.project(), "git add . && git -c user.name=a -c user.email=a@example.com commit -qm Start");
        // A stream of events has no end.
        let script =
            lines.join("\n").replace("curl -sN", "curl -sNm 2").replace("/events\"", "/events\" | grep -q turn_ended");
        let mut shell = tokio::process::Command::new("bash");
        shell
            .args(["-ec", &format!("trap 'jobs -p | xargs -r kill' EXIT\n{script}")])
            .env_clear()
            .envs(rig.environment());
        for cli in [Cli::Claude.name(), Cli::Codex.name()] {
            shell.env(format!("KINET_{}_COMMAND", cli.to_uppercase()), format!("kinet fixture {cli}"));
        }
        let output = shell.current_dir(rig.project()).stdin(std::process::Stdio::null()).output().await?;
        assert!(output.status.success(), "{}:\n{script}\n{}", path.display(), stderr(&output));
    }
    Ok(())
}

#[tokio::test]
async fn the_files_in_the_docs_are_read_as_they_stand() -> Result<()> {
    let each = |language| blocks(language).into_iter().flat_map(|(_, blocks)| blocks);
    for block in each("json") {
        serde_json::from_str::<serde_json::Value>(&block).map_err(|error| anyhow::anyhow!("{error}: {block}"))?;
    }
    for block in each("toml") {
        let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
        let engine = if block.contains("[[reply]]") {
            Scenario::from_toml(&block)?;
            continue;
        } else if block.contains("protocol =") || block.starts_with("[needs]") {
            let head = if block.starts_with("[needs]") { "protocol = 'plain'\ncommand = 'cat'\n" } else { "" };
            rig.write("../home/.kinet/engines/shown.toml", format!("{head}{block}")).map(|_| "shown")?
        } else {
            rig.write("../home/.kinet/config.toml", &block).map(|_| "direct")?
        };
        let output = kinet(&rig).args(["context", "-e", engine]).output().await?;
        assert!(output.status.success(), "{block}\n{}", stderr(&output));
    }
    Ok(())
}
