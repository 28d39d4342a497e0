//! `kinet context --for` and `--check`.

use anyhow::Result;
use kinet::testing::{Rig, Scenario};

use crate::support::observe::{assert_exit, stdout};
use crate::support::{direct_anthropic, kinet};

async fn sound_project() -> Result<Rig> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let files = [
        ("AGENTS.md", "Root."),
        ("web/CLAUDE.md", "Web."),
        ("web/.cursor/rules/ts.mdc", "---\nglobs: src/*.ts\n---\nTypes."),
        ("api/AGENTS.md", "API."),
        (".windsurf/rules/by-hand.md", "---\ntrigger: manual\n---\nAsked for."),
        (".github/instructions/a.instructions.md", "---\napplyTo: 'spec/a.md' and 'spec/b.md'\n---\nSpecs."),
        ("docs/start.mdx", "---\ntitle: Getting started\n---\n## Install\nRun it."),
    ];
    for (path, text) in files.into_iter().chain(["web/src/a.ts", "spec/a.md", "spec/b.md"].map(|path| (path, ""))) {
        rig.write(path, text)?;
    }
    Ok(rig)
}

#[tokio::test]
async fn the_rules_for_a_file_are_named_with_their_reasons() -> Result<()> {
    let rig = sound_project().await?;
    let lines = async |arguments: &[&str]| -> Result<Vec<String>> {
        let output = kinet(&rig).args(["context", "-e", "direct"]).args(arguments).output().await?;
        Ok(stdout(&output).lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect())
    };
    let expected = [
        "AGENTS.md it always applies",
        "web/CLAUDE.md the file is in web/",
        "web/.cursor/rules/ts.mdc the file matches src/*.ts in web/",
    ];
    assert_eq!(lines(&["--for", "web/src/new.ts"]).await?, expected);
    assert_eq!(
        lines(&["--for", "spec/b.md"]).await?[1],
        ".github/instructions/a.instructions.md the file matches spec/b.md"
    );
    let report = lines(&[]).await?.join("\n");
    assert!(report.contains("api/AGENTS.md rules listed") && report.contains("start.mdx Getting started"), "{report}");
    Ok(())
}

#[tokio::test]
async fn the_check_fails_for_each_kind_of_fault() -> Result<()> {
    let rig = sound_project().await?;
    let check = async || kinet(&rig).args(["context", "-e", "direct", "--check"]).output().await;
    assert_exit(&check().await?, 0);
    let faults = [
        ("api/.cursor/rules/a.mdc", "---\nalwaysApply: false\n---\nText.".to_owned(), "can never apply"),
        ("api/.cursor/rules/b.mdc", "---\nglobs: *.ts\n---\nText.".to_owned(), "matches no file"),
        ("api/CLAUDE.md", "See @gone.md".to_owned(), "does not exist"),
        ("api/KINET.md", "Long. ".repeat(2_000), "was cut"),
    ];
    for (path, text, said) in faults {
        let file = rig.write(path, text)?;
        let output = check().await?;
        assert_exit(&output, 1);
        assert!(stdout(&output).contains(path) && stdout(&output).contains(said), "{}", stdout(&output));
        std::fs::remove_file(file)?;
    }
    Ok(())
}
