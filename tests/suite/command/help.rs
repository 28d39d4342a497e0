//! `--help`

use anyhow::Result;
use kinet::testing::{Rig, Scenario};

use super::pty::Pty;
use crate::support::observe::{assert_exit, stderr, stdout};
use crate::support::{direct_anthropic, kinet};

#[tokio::test]
async fn the_options_come_in_groups_and_examples_follow() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let pty = Pty::sized(kinet(&rig).args(["run", "--help"]), 110, 200)?;
    let text = pty.shows("kinet run --worktree").await;
    let groups = [("Engine:", "gemini, opencode"), ("Workspace:", "--add-dir"), ("Input and output:", "--no-stdin")];
    for (heading, member) in groups.into_iter().chain([("Guidance:", "--learn"), ("Examples:", "git diff | kinet run")])
    {
        let group = text.split("\n\n").find(|group| group.starts_with(heading));
        assert!(group.is_some_and(|group| group.contains(member)) && pty.cell(heading).bold(), "{heading} in {text}");
    }
    Ok(())
}

#[tokio::test]
async fn every_command_has_examples_whose_options_exist() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let overview = stdout(&kinet(&rig).arg("--help").output().await?);
    let listed = overview.split("\n\n").find(|part| part.starts_with("Commands:")).unwrap().lines().skip(1);
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|name| !["", "help", "fixture"].contains(name)).collect();
    assert!(names.len() > 20, "{names:?}");
    for name in names {
        let help = stdout(&kinet(&rig).args([name, "--help"]).output().await?);
        let (_, examples) = help.split_once("Examples:\n").unwrap_or_else(|| panic!("{name} has none"));
        for line in examples.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("  #")) {
            let words = shell_words::split(line)?.into_iter().skip_while(|word| word != "kinet").skip(1);
            // The words before `--help` are checked, and nothing runs.
            assert_exit(&kinet(&rig).args(words.take_while(|word| word != ">")).arg("--help").output().await?, 0);
        }
    }
    Ok(())
}

#[tokio::test]
async fn compare_names_the_engines_when_one_is_unknown() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let output = kinet(&rig).args(["compare", "-e", "direct", "-e", "gemni:pro", "Go"]).output().await?;
    assert_exit(&output, 2);
    assert!(stderr(&output).contains("no engine \"gemni\"") && stderr(&output).contains("gemini"), "{output:?}");
    assert_eq!(rig.runner().sessions()?.len(), 0);
    Ok(())
}
