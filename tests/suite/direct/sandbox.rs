//! Where Direct's commands can write, with Landlock and without it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Result;
use kinet::event::ToolStatus::{self, Denied, Failed};
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, Approve, Event, SessionBuilder};
use landlock::{AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use rustix::process::Signal;
use serde_json::json;

use crate::support::observe::{copies, eventually, pick, printed_events, processes, signal};
use crate::support::{kinet_run, run_turn};

async fn rig(commands: &[&str]) -> Result<Rig> {
    let scenario = commands.iter().fold(Scenario::new(), |scenario, command| scenario.shell(*command));
    Ok(Rig::new(Target::DirectAnthropic, scenario).await?)
}

async fn play(session: SessionBuilder) -> Result<Vec<Event>> {
    Ok(run_turn(&session.open().await?, "Go").await)
}

fn statuses(events: &[Event]) -> Vec<ToolStatus> {
    pick!(events, ToolCompleted).iter().map(|tool| tool.status).collect()
}

fn output(events: &[Event], index: usize) -> &str {
    pick!(events, ToolCompleted)[index].output.as_deref().unwrap_or_default().trim()
}

#[tokio::test]
async fn a_command_cannot_write_outside_the_workspace() -> Result<()> {
    let attempts = [
        "touch ~/new",
        "touch link/new",
        "touch $TMPDIR/../new",
        "echo x >> ~/kept",
        "perl -e 'truncate \"link/kept\", 0 or die $!'",
        "rm ~/kept",
        "mv ~/kept .",
        "ln ~/kept hard && echo x > hard",
    ];
    let rig = rig(&attempts).await?;
    let kept = rig.write(rig.home().join("kept"), "mine")?;
    symlink(rig.home(), rig.project().join("link"))?;
    let events = play(rig.session().approve(Approve::Allow)).await?;
    assert_eq!(statuses(&events), [Failed; 8]);
    assert_eq!(copies(&rig, "`outside_sandbox` asks for more"), 8);
    assert_eq!(fs::read_to_string(kept)?, "mine");
    assert!(!rig.home().join("new").exists());
    Ok(())
}

#[tokio::test]
async fn a_command_writes_the_workspace_and_a_private_scratch_folder_unasked() -> Result<()> {
    let rig = rig(&["echo x > $TMPDIR/a; echo $TMPDIR", "mkdir d && mv $TMPDIR/a d && cp d/a ~ > /dev/null"]).await?;
    let session = rig.session().add_dir(rig.home()).open().await?;
    let events = run_turn(&session, "Go").await;
    assert_eq!(statuses(&events), [ToolStatus::Ok; 2]);
    assert!(pick!(events, ApprovalRequested).is_empty());
    assert_eq!(fs::read_to_string(rig.home().join("a"))?, "x\n");

    let scratch = Path::new(output(&events, 0));
    assert_eq!(fs::metadata(scratch)?.permissions().mode() & 0o777, 0o700);
    session.close().await;
    eventually("the scratch folder is gone", || !scratch.exists()).await;
    Ok(())
}

#[tokio::test]
async fn a_read_only_command_reads_and_writes_nothing() -> Result<()> {
    let rig = rig(&["cat a 2> /dev/null > /dev/stderr; cat a", "touch b", "touch $TMPDIR/b", "rm a", ": > a"]).await?;
    let path = rig.write("a", "tea")?;
    let events = play(rig.session().access(Access::ReadOnly)).await?;
    assert_eq!(statuses(&events), [ToolStatus::Ok, Failed, Failed, Failed, Failed]);
    assert_eq!((output(&events, 0), fs::read_to_string(path)?.as_str()), ("tea", "tea"));
    Ok(())
}

#[tokio::test]
async fn leaving_the_sandbox_needs_approval_and_is_never_read_only() -> Result<()> {
    for (access, approve, status) in [
        (Access::Workspace, Approve::Deny, Denied),
        (Access::ReadOnly, Approve::Allow, Denied),
        (Access::Workspace, Approve::Allow, ToolStatus::Ok),
    ] {
        let scenario = Scenario::new().call("shell", json!({"command": "touch ~/a", "outside_sandbox": true}));
        let rig = Rig::new(Target::DirectAnthropic, scenario.shell("touch ~/b")).await?;
        let events = play(rig.session().access(access).approve(approve)).await?;
        assert_eq!((statuses(&events), pick!(events, ApprovalRequested).len()), (vec![status, Failed], 1));
        assert_eq!(rig.home().join("a").exists(), status == ToolStatus::Ok);
    }
    Ok(())
}

#[tokio::test]
async fn killing_kinet_removes_the_scratch_folder_and_the_command() -> Result<()> {
    let record = Scenario::new().shell("touch $TMPDIR/a; echo -n $TMPDIR > where");
    let (in_a_command, between_commands) =
        (record.clone().shell("sleep 300"), record.pause(std::time::Duration::from_secs(300)));
    for (scenario, sleeps) in [(in_a_command, true), (between_commands, false)] {
        let rig = Rig::new(Target::DirectAnthropic, scenario).await?;
        let mut child = kinet_run(&rig).arg("Go").stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let is_sleeping = || processes(&rig).iter().any(|(_, command)| command == "sleep 300");
        eventually("the second step", || rig.model().requests().len() == 2 && is_sleeping() == sleeps).await;
        let scratch = PathBuf::from(fs::read_to_string(rig.project().join("where"))?);
        assert!(scratch.join("a").exists());
        signal(child.id(), Signal::KILL)?;
        child.wait().await?;
        eventually("nothing is left", || !scratch.exists() && processes(&rig).is_empty()).await;
    }
    Ok(())
}

/// The kernel stacks only so many rulesets. With harmless ones up to that limit, this thread's children have no Landlock.
fn use_up_landlock() {
    let add_layer = || {
        let rules = Ruleset::default().handle_access(AccessFs::Refer)?.create()?;
        rules.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?.restrict_self()
    };
    assert!((0..1000).any(|_| add_layer().is_err()), "the kernel took every ruleset");
}

#[tokio::test]
async fn without_a_sandbox_each_command_asks() -> Result<()> {
    for (access, approve, status) in
        [("workspace", "deny", Denied), ("read-only", "allow", Denied), ("workspace", "allow", ToolStatus::Ok)]
    {
        let rig = rig(&["touch made"]).await?;
        let mut command = kinet_run(&rig);
        command.args(["--json", "--access", access, "--approve", approve, "Go"]);
        let run = tokio::task::spawn_blocking(move || {
            let on_its_own_thread = std::thread::spawn(move || {
                use_up_landlock();
                command.as_std_mut().output()
            });
            on_its_own_thread.join().unwrap()
        });
        let events = printed_events(&run.await??);
        assert_eq!((statuses(&events), pick!(events, ApprovalRequested).len()), (vec![status], 1));
        assert_eq!(rig.project().join("made").exists(), status == ToolStatus::Ok);
        assert_eq!(copies(&rig, "Commands run in a sandbox") + copies(&rig, "search and run commands"), 0);
    }
    Ok(())
}

#[tokio::test]
async fn cargo_test_works_in_the_sandbox() -> Result<()> {
    let rig = rig(&["cargo test"]).await?;
    rig.write("Cargo.toml", "[package]\nname = \"tiny\"\nedition = \"2021\"\n[workspace]\n")?;
    rig.write("src/lib.rs", "//! ```\n//! assert!(true);\n//! ```\n#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n")?;
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    let runner = rig.builder().env("PATH", format!("{}:/usr/bin:/bin", toolchain.display())).build()?;
    let events = play(rig.session_on(&runner)).await?;
    assert_eq!(output(&events, 0).matches("ok. 1 passed").count(), 2, "{}", output(&events, 0));
    assert_eq!(statuses(&events), [ToolStatus::Ok]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs npm"]
async fn real_npm_test_works_in_the_sandbox() -> Result<()> {
    let npm = which::which("npm")?;
    let rig = rig(&[&shell_words::join([&npm.to_string_lossy(), "test"])]).await?;
    rig.write("package.json", r#"{"name": "tiny", "scripts": {"test": "node --test"}}"#)?;
    rig.write("adds.test.js", "require('node:test')('adds', () => require('node:assert').equal(1 + 1, 2));")?;
    let runner = rig.builder().env("npm_config_update_notifier", "false").build()?;
    let events = play(rig.session_on(&runner)).await?;
    assert!(output(&events, 0).contains("pass 1"), "{}", output(&events, 0));
    assert_eq!(statuses(&events), [ToolStatus::Ok]);
    Ok(())
}
