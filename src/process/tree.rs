//! A child and everything that it starts.
//!
//! Agents run their commands in sessions of their own, so a process group does not hold them. On Linux they are found
//! by parentage, and by a mark in their environment, which also finds those whose parents have exited.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};

/// Set for everything that an engine starts, so that a `kinet` among them knows that no person typed its command.
pub(crate) const AGENT_VARIABLE: &str = "KINET_AGENT";
const WATCHDOG: &str = include_str!("watchdog.sh");
/// The unit of times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;
/// The kernel's `PF_EXITING`.
const EXITING_FLAG: u64 = 4;

/// Kills a child and all its descendants when dropped, or soon after this process dies.
#[derive(Debug)]
pub(crate) struct Tree {
    leader: Pid,
    /// When the leader started, in clock ticks. Nothing older belongs to the tree.
    born: u64,
    mark: String,
    _watchdog: Watchdog,
}

#[derive(Debug)]
pub(super) struct Watchdog(std::process::Child);

impl Watchdog {
    /// If this process dies, ends the processes that carry `mark` and removes the `scratch` paths.
    pub(super) fn start(mark: &str, scratch: &[&Path]) -> io::Result<Self> {
        std::process::Command::new("/bin/sh")
            .args(["-c", WATCHDOG, "kinet-watchdog", mark])
            .args(scratch)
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
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Tree {
    /// Starts `command` in a process group of its own. If this process dies, `scratch` paths are removed too.
    pub(crate) fn spawn(command: &mut Command, scratch: &[&Path]) -> io::Result<(Child, Self)> {
        Self::spawn_by(command, scratch, Command::spawn)
    }

    /// Like [`spawn`](Self::spawn), with `start` to start the child. What it does to the child spares the watchdog.
    pub(crate) fn spawn_by(
        command: &mut Command,
        scratch: &[&Path],
        start: impl FnOnce(&mut Command) -> io::Result<Child>,
    ) -> io::Result<(Child, Self)> {
        let mark = new_mark();
        // The watchdog goes first, so that there is no moment at which the child is unwatched.
        let mut watchdog = Watchdog::start(&mark, scratch)?;
        let child = start(command.env(&mark, "1").env(AGENT_VARIABLE, "1").process_group(0).kill_on_drop(true))?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound)?;
        if let Some(stdin) = &mut watchdog.0.stdin {
            writeln!(stdin, "{}", leader.as_raw_nonzero())?;
        }
        let born = Stat::read(leader).map_or(0, |stat| stat.born);
        Ok((child, Self { leader, born, mark, _watchdog: watchdog }))
    }

    /// Asks the child's process group to end. Both CLIs end their own tools on this signal.
    pub(crate) fn terminate(&self) {
        self.signal_group(Signal::TERM);
    }

    /// Kills every process of the tree.
    pub(crate) fn kill(&self) {
        self.kill_members(|_| true);
        self.signal_group(Signal::KILL);
    }

    /// Kills what the child's commands started since `moment`, detached or not. The child and its helpers, which stay
    /// in its session, go on.
    pub(crate) fn kill_commands_since(&self, moment: Instant) {
        let uptime = std::fs::read_to_string("/proc/uptime").unwrap_or_default();
        let uptime = uptime.split(' ').next().and_then(|seconds| seconds.parse::<f64>().ok());
        let (Some(uptime), Some(leader)) = (uptime, Stat::read(self.leader)) else { return };
        let since = ((uptime - moment.elapsed().as_secs_f64()) * TICKS_PER_SECOND) as u64;
        self.kill_members(|member| member.born >= since && member.session != leader.session);
    }

    /// Whether the child is dying. A child with many threads can be waited for only a while after that.
    pub(crate) fn leader_is_exiting(&self) -> bool {
        Stat::read(self.leader).is_some_and(|stat| stat.is_exiting)
    }

    fn kill_members(&self, doomed: impl Fn(&Stat) -> bool) {
        // A member may fork between the scan and its death, so scan until one comes up empty.
        let mut killed = Vec::new();
        for _ in 0..20 {
            let mut members = self.members();
            members.retain(|member| doomed(member) && !killed.contains(&member.id));
            if members.is_empty() {
                return;
            }
            for member in members {
                let _ = kill_process(member.id, Signal::KILL);
                killed.push(member.id);
            }
        }
    }

    fn signal_group(&self, signal: Signal) {
        if !self.leader_id_is_reused() {
            let _ = kill_process_group(self.leader, signal);
        }
    }

    fn leader_id_is_reused(&self) -> bool {
        Stat::read(self.leader).is_some_and(|stat| stat.born != self.born)
    }

    fn members(&self) -> Vec<Stat> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        let younger = ids.filter_map(Stat::read).filter(|stat| stat.born >= self.born && !stat.is_exiting);
        let is_leader = |stat: &Stat| stat.id == self.leader && stat.born == self.born;
        let (mut members, mut others): (Vec<_>, Vec<_>) =
            younger.partition(|stat| is_leader(stat) || self.marks(stat.id));
        let mut searched = 0;
        while let Some(parent) = members.get(searched).map(|member| member.id) {
            members.extend(others.extract_if(.., |stat| stat.parent == Some(parent)));
            searched += 1;
        }
        members
    }

    fn marks(&self, id: Pid) -> bool {
        let environ = std::fs::read(format!("/proc/{}/environ", id.as_raw_nonzero())).unwrap_or_default();
        memchr::memmem::find(&environ, self.mark.as_bytes()).is_some()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The fields of `/proc/ID/stat` that place a process.
struct Stat {
    id: Pid,
    parent: Option<Pid>,
    session: u64,
    born: u64,
    is_exiting: bool,
}

impl Stat {
    fn read(id: Pid) -> Option<Self> {
        // Every process on the machine is looked at, so each gets a single read.
        let mut buffer = [0; 1024];
        let length = std::fs::File::open(format!("/proc/{}/stat", id.as_raw_nonzero())).ok()?.read(&mut buffer).ok()?;
        let bytes = &buffer[..length];
        // The process's name comes first, in brackets, and may hold anything.
        let after_name = std::str::from_utf8(&bytes[memchr::memrchr(b')', bytes)? + 1..]).ok()?;
        let fields: Vec<&str> = after_name.split_whitespace().take(20).collect();
        let number = |index: usize| fields.get(index)?.parse::<u64>().ok();
        let parent = Pid::from_raw(number(1)?.try_into().ok()?);
        Some(Self { id, parent, session: number(3)?, is_exiting: number(6)? & EXITING_FLAG != 0, born: number(19)? })
    }
}
