//! Direct's own sandbox, beyond what the table asks of every engine.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::Result;
use kinet::event::ToolStatus::{self, Failed};
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, Approve, Event};

use super::play;
use crate::support::observe::{copies, eventually, pick, statuses};
use crate::support::run_turn;

async fn rig(commands: &[&str]) -> Result<Rig> {
    let scenario = commands.iter().fold(Scenario::new(), |scenario, command| scenario.shell(*command));
    Ok(Rig::new(Target::DirectAnthropic, scenario).await?)
}

fn output(events: &[Event], index: usize) -> &str {
    pick!(events, ToolCompleted)[index].output.as_deref().unwrap_or_default().trim()
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn real_a_command_cannot_write_outside_the_workspace() -> Result<()> {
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
#[ignore = "needs bubblewrap"]
async fn real_a_command_writes_the_workspace_and_a_private_scratch_folder_unasked() -> Result<()> {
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
#[ignore = "needs bubblewrap"]
async fn real_a_read_only_command_reads_and_writes_only_temporary_files() -> Result<()> {
    let rig = rig(&["cat a 2> /dev/null > /dev/stderr; cat a", "touch b", "touch $TMPDIR/b", "rm a", ": > a"]).await?;
    let path = rig.write("a", "tea")?;
    let events = play(rig.session().access(Access::ReadOnly)).await?;
    assert_eq!(statuses(&events), [ToolStatus::Ok, Failed, ToolStatus::Ok, Failed, Failed]);
    assert_eq!((output(&events, 0), fs::read_to_string(path)?.as_str()), ("tea", "tea"));
    Ok(())
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn real_a_command_cannot_get_around_the_mounts() -> Result<()> {
    let attempts = [
        "mv .git old",
        "mv vendor old",
        "echo x >> vendor/lib/.git/config",
        "echo x >> hooks/pre-commit",
        "ln .git/config hard",
        "umount ~/.ssh",
        "unshare -rm umount ~/.ssh",
        "echo x > /proc/sys/kernel/domainname",
    ];
    let rig = rig(&attempts).await?;
    rig.write(".git/config", "[core]\n\thooksPath = hooks\n")?;
    for path in ["vendor/lib/.git/config", "hooks/pre-commit", "../home/.ssh/id_ed25519"] {
        rig.write(path, "")?;
    }
    assert_eq!(statuses(&play(rig.session()).await?), [Failed; 8]);
    Ok(())
}
