//! Finding and signalling the processes that descend from a child.
//!
//! Agents run their commands in sessions of their own, so a process group does not hold them. On Linux they are found
//! by parentage, and by a mark in their environment, which also finds those whose parents have exited.

use std::time::Instant;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// A child and its descendants. The methods that kill read the whole process table, and so block.
#[derive(Debug, Clone)]
pub(super) struct Members {
    leader: Pid,
    /// When the leader started, in clock ticks. Nothing older is a member.
    born: u64,
    mark: String,
}

/// A row of the process table.
struct Row {
    id: i32,
    parent: i32,
    session: i32,
    born: u64,
    is_exiting: bool,
}

impl Members {
    pub fn new(leader: Pid, mark: String) -> Self {
        Self { leader, mark, born: table::row(leader).map_or(0, |row| row.born) }
    }

    /// Signals the leader's process group, unless a stranger now has its id.
    pub fn signal_group(&self, signal: Signal) {
        if table::row(self.leader).is_none_or(|row| row.born == self.born) {
            log_failure(kill_process_group(self.leader, signal));
        }
    }

    /// Whether the leader is dying. One with many threads can be waited for only a while after that.
    pub fn leader_is_exiting(&self) -> bool {
        table::row(self.leader).is_some_and(|row| row.is_exiting)
    }

    pub fn kill_all(&self) {
        self.kill(|_| true);
        self.signal_group(Signal::KILL);
    }

    /// Kills what the leader's commands started since `moment`, detached or not. The leader and its helpers, which stay
    /// in its session, go on.
    pub fn kill_commands_since(&self, moment: Instant) {
        let (Some(leader), Some(since)) = (table::row(self.leader), table::ticks_at(moment)) else { return };
        self.kill(|member| member.born >= since && member.session != leader.session);
    }

    fn kill(&self, is_doomed: impl Fn(&Row) -> bool) {
        // A member may fork between the scan and its death, so scan until one comes up empty.
        let mut killed = Vec::new();
        for _ in 0..20 {
            let mut members = self.scan();
            members.retain(|member| is_doomed(member) && !killed.contains(&member.id));
            if members.is_empty() {
                return;
            }
            for member in members {
                log_failure(Pid::from_raw(member.id).map_or(Ok(()), |id| kill_process(id, Signal::KILL)));
                killed.push(member.id);
            }
        }
    }

    fn scan(&self) -> Vec<Row> {
        let younger = table::rows().filter(|row| row.born >= self.born && !row.is_exiting);
        let is_leader = |row: &Row| row.id == self.leader.as_raw_nonzero().get() && row.born == self.born;
        let (mut members, mut others): (Vec<_>, Vec<_>) =
            younger.partition(|row| is_leader(row) || table::has_variable(row.id, &self.mark));
        let mut searched = 0;
        while let Some(parent) = members.get(searched).map(|member| member.id) {
            members.extend(others.extract_if(.., |row| row.parent == parent));
            searched += 1;
        }
        members
    }
}

fn log_failure(signalled: Result<(), Errno>) {
    if let Some(cause) = signalled.err().filter(|cause| *cause != Errno::SRCH) {
        tracing::warn!("cannot signal a process: {cause}");
    }
}

/// A process that cannot be read has ended, or is another user's.
#[cfg(target_os = "linux")]
mod table {
    use procfs::process::{Process, StatFlags, all_processes};
    use procfs::{Current, Uptime};

    use super::{Instant, Pid, Row};
    use crate::base::error::Logged;

    pub fn row(id: Pid) -> Option<Row> {
        read(&Process::new(id.as_raw_nonzero().get()).ok()?)
    }

    pub fn rows() -> impl Iterator<Item = Row> {
        all_processes().or_log("list the processes").into_iter().flatten().filter_map(|process| read(&process.ok()?))
    }

    pub fn has_variable(id: i32, name: &str) -> bool {
        let variables = Process::new(id).and_then(|process| process.environ());
        variables.is_ok_and(|variables| variables.contains_key(std::ffi::OsStr::new(name)))
    }

    pub fn ticks_at(moment: Instant) -> Option<u64> {
        let uptime = Uptime::current().or_log("read the uptime")?.uptime;
        Some(((uptime - moment.elapsed().as_secs_f64()) * procfs::ticks_per_second() as f64) as u64)
    }

    fn read(process: &Process) -> Option<Row> {
        let stat = process.stat().ok()?;
        let is_exiting = stat.flags & StatFlags::PF_EXITING.bits() != 0;
        Some(Row { id: stat.pid, parent: stat.ppid, session: stat.session, born: stat.starttime, is_exiting })
    }
}

/// Elsewhere only the process group is known.
#[cfg(not(target_os = "linux"))]
mod table {
    use super::{Instant, Pid, Row};

    pub fn row(_: Pid) -> Option<Row> {
        None
    }

    pub fn rows() -> impl Iterator<Item = Row> {
        std::iter::empty()
    }

    pub fn has_variable(_: i32, _: &str) -> bool {
        false
    }

    pub fn ticks_at(_: Instant) -> Option<u64> {
        None
    }
}
