//! A child and everything that it starts.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use rustix::process::{Pid, Signal};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use super::members::Members;
use super::sandbox::Placeholders;
use crate::base::DropOffRuntime;
use crate::base::error::Logged;

/// Set for everything that an engine starts, so that a `kinet` among them knows that no person typed its command.
pub(crate) const AGENT_VARIABLE: &str = "KINET_AGENT";
const WATCHDOG: &str = include_str!("watchdog.sh");

/// Kills a child and all its descendants when dropped, or soon after this process dies.
#[derive(Debug)]
pub(crate) struct Tree {
    pub(super) members: Members,
    reaper: DropOffRuntime<Reaper>,
    killing: Option<JoinHandle<()>>,
}

/// Does the killing as it is dropped. The watchdog stands by until that is done.
#[derive(Debug)]
struct Reaper {
    members: Members,
    placeholders: Placeholders,
    _watchdog: Watchdog,
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.members.kill_all();
    }
}

#[derive(Debug)]
pub(super) struct Watchdog(std::process::Child);

impl Watchdog {
    /// If this process dies, ends the processes that carry `mark` and removes the `scratch` paths, and whichever of
    /// the `guarded` ones are placeholders.
    pub(super) fn start(mark: &str, scratch: &[&Path], guarded: &[PathBuf]) -> io::Result<Self> {
        std::process::Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "kinet-watchdog", mark])
            .args(scratch)
            .arg("--")
            .args(guarded.iter().rev())
            .env_clear()
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin")
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }
}

pub(super) fn new_mark() -> String {
    format!("KINET_TREE_{}", uuid::Uuid::new_v4().simple())
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).or_log("end a watchdog");
    }
}

impl Tree {
    /// Starts `command` in a process group of its own. If this process dies, the watchdog clears the paths away too.
    pub(crate) fn spawn(command: &mut Command, scratch: &[&Path], guarded: &[PathBuf]) -> io::Result<(Child, Self)> {
        let mark = new_mark();
        // The watchdog goes first, so that there is no moment at which the child is unwatched.
        let mut watchdog = Watchdog::start(&mark, scratch, guarded)?;
        let child = command.env(&mark, "1").env(AGENT_VARIABLE, "1").process_group(0).spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound)?;
        tracing::debug!(program = ?command.as_std().get_program(), id = child.id(), "started a process");
        let told = watchdog.0.stdin.as_mut().map_or(Ok(()), |stdin| writeln!(stdin, "{}", leader.as_raw_nonzero()));
        let members = Members::new(leader, mark);
        let reaper = DropOffRuntime(Some(Reaper {
            members: members.clone(),
            placeholders: Placeholders::default(),
            _watchdog: watchdog,
        }));
        let tree = Self { members, reaper, killing: None };
        told.map(|()| (child, tree))
    }

    pub(crate) fn keep_until_dead(&mut self, placeholders: Placeholders) {
        if let Some(reaper) = &mut self.reaper.0 {
            reaper.placeholders = placeholders;
        }
    }

    /// Has every process killed, without waiting for that.
    pub(super) fn begin_kill(&mut self) {
        if let Some(reaper) = self.reaper.0.take() {
            self.killing = Some(tokio::task::spawn_blocking(|| drop(reaper)));
        }
    }

    /// Kills every process, and waits until that is done.
    pub(crate) async fn kill(&mut self) {
        self.begin_kill();
        if let Some(killing) = self.killing.take() {
            killing.await.or_log("kill a process's descendants");
        }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // Frozen, the child cannot exit and orphan its descendants before the scan has found them.
        if self.reaper.0.is_some() {
            self.members.signal_group(Signal::STOP);
        }
    }
}
