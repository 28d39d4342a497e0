//! Ordinary work needs no approval on any engine, and leaves nothing behind.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use kinet::event::ToolStatus;
use kinet::testing::{Rig, Scenario, Target};
use rustix::process::Signal;

use super::{in_sandboxes, play};
use crate::support::kinet_run;
use crate::support::observe::{comes_to_hold, copies, eventually, notice_codes, pick, processes, signal, statuses};

fn entries(folder: &Path) -> BTreeSet<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

async fn tests_and_git_run_unasked(target: Target) -> Result<()> {
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
    let commands = [
        "git status --short && git diff && git log --oneline".to_owned(),
        format!("PATH={toolchain}:$PATH cargo test"),
        format!("{} test", which::which("npm")?.display()),
        "python3 -m pytest -q".to_owned(),
        "file=$(mktemp) && echo made-$((6 * 7)) > $file && cat $file".to_owned(),
    ];
    let rig = Rig::new(target, commands.iter().fold(Scenario::new(), Scenario::shell)).await?;
    rig.write("Cargo.toml", "[package]\nname = \"tiny\"\nedition = \"2021\"\n[workspace]\n")?;
    rig.write("src/lib.rs", "//! ```\n//! assert!(true);\n//! ```\n#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n")?;
    rig.write("package.json", r#"{"name": "tiny", "scripts": {"test": "node --test"}}"#)?;
    rig.write("adds.test.js", "require('node:test')('adds', () => require('node:assert').equal(1 + 1, 2));")?;
    rig.write("test_adds.py", "def test_adds(tmp_path):\n    (tmp_path / 'a').write_text('2')\n")?;
    let commit = "git add . && git -c user.name=Test -c user.email=test@example.invalid commit -qm First-commit";
    let mut git = std::process::Command::new("sh");
    assert!(
        git.args(["-c", commit]).env_clear().envs(rig.environment()).current_dir(rig.project()).status()?.success()
    );

    let runner = rig.builder().env("npm_config_update_notifier", "false").build()?;
    let events = play(rig.session_on(&runner)).await?;
    let outputs: Vec<_> =
        pick!(events, ToolCompleted).iter().map(|tool| tool.output.clone().unwrap_or_default()).collect();
    assert_eq!(statuses(&events), [ToolStatus::Ok; 5], "{outputs:#?}");
    assert!(pick!(events, ApprovalRequested).is_empty());
    assert_eq!(outputs[0].trim().split_once(' ').unwrap().1, "First-commit", "git shows no placeholder");
    for (output, sign) in outputs[1..].iter().zip(["ok. 1 passed", "pass 1", "1 passed", "made-42"]) {
        assert!(output.contains(sign), "{output}");
    }
    Ok(())
}
in_sandboxes!(tests_and_git_run_unasked);

async fn what_was_stopped_is_told_with_the_option_that_allows_it(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().shell("bash -c ': > /dev/tcp/127.0.0.1/9'")).await?;
    let events = play(rig.session()).await?;
    assert_eq!(statuses(&events), [ToolStatus::Failed]);
    assert_eq!(notice_codes(&events), ["sandbox_stopped"]);
    assert!(pick!(events, Notice)[0].message.contains("`.network()`"));
    assert_ne!(copies(&rig, "--network"), 0);
    Ok(())
}
in_sandboxes!(what_was_stopped_is_told_with_the_option_that_allows_it);

async fn no_placeholder_stays_even_after_a_kill(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().shell("true").text("Done.").end_turn().shell("sleep 300")).await?;
    let before = entries(rig.project());
    play(rig.session()).await?;
    assert_eq!(entries(rig.project()), before);

    let mut child = kinet_run(&rig).arg("Go").stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    eventually("the command", || processes(&rig).iter().any(|(_, command)| command == "sleep 300")).await;
    assert_ne!(entries(rig.project()), before);
    signal(child.id(), Signal::KILL)?;
    child.wait().await?;
    let scratch = || entries(&rig.home().with_file_name("tmp")).into_iter().filter(|name| name.starts_with("kinet"));
    let left = || (entries(rig.project()), processes(&rig), Vec::from_iter(scratch()));
    let clean = (before, Vec::new(), Vec::new());
    comes_to_hold(|| left() == clean).await;
    assert_eq!(left(), clean);
    Ok(())
}
in_sandboxes!(no_placeholder_stays_even_after_a_kill);
