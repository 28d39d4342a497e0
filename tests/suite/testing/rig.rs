//! What the rig promises to the tests that use it.

use anyhow::{Context, Result};
use kinet::ErrorKind;
use kinet::testing::{Fault, Rig, Scenario, Target};

use crate::support::{claude_fixture, ending, kinet_run, on_targets, run_turn};

#[tokio::test]
async fn git_takes_the_project_as_a_repository_s_root() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    let mut git = tokio::process::Command::new(which::which("git")?);
    git.args(["rev-parse", "--show-toplevel"]).env_clear().envs(rig.environment()).current_dir(rig.project());
    assert_eq!(Some(String::from_utf8(git.output().await?.stdout)?.trim_end()), rig.project().to_str());
    Ok(())
}

#[tokio::test]
async fn a_cli_that_is_not_the_target_is_not_installed() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    let error = rig.session().engine("claude").open().await.err().context("it opened")?;
    assert_eq!(error.kind, ErrorKind::NotInstalled);
    Ok(())
}

#[tokio::test]
async fn a_fault_reaches_a_fixture_and_is_refused_elsewhere() -> Result<()> {
    let crash = Fault::Crash { code: 7, stderr: "out of tea".into() };
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?.fault(crash.clone())?;
    let events = run_turn(&rig.session().open().await?, "Hi").await;
    assert_eq!(ending(&events).error.as_ref().map(|error| error.kind), Some(ErrorKind::EngineExited));
    assert!(Rig::new(Target::DirectAnthropic, Scenario::new()).await?.fault(crash).is_err());
    Ok(())
}

async fn its_environment_is_enough_for_the_command(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().text("Hello.")).await?;
    rig.write("KINET.md", "Prices are in cents.")?;
    let output = kinet_run(&rig).arg("Hi").output().await?;
    assert_eq!(String::from_utf8(output.stdout)?, "Hello.\n", "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(rig.received().matches("Prices are in cents.").count(), 1);
    Ok(())
}
on_targets!(its_environment_is_enough_for_the_command);
