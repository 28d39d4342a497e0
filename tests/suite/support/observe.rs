//! Reading events, command output and the process table.

use std::process::Output;
use std::time::Duration;

use futures::StreamExt;
use kinet::blocks::{PieceReport, PieceStatus};
use kinet::testing::{Rig, Scenario};
use kinet::{AgentEvent, ErrorKind, Event, Turn};

use crate::support::{direct_openai, ending, run_turn};

/// The payloads of one kind of event: `pick!(events, Notice)`.
macro_rules! pick {
    ($events:expr, $variant:ident) => {
        $events
            .iter()
            .filter_map(|event| match &event.body {
                kinet::AgentEvent::$variant(payload) => Some(payload),
                _ => None,
            })
            .collect::<Vec<_>>()
    };
}
pub(crate) use pick;

pub fn statuses(events: &[Event]) -> Vec<kinet::event::ToolStatus> {
    pick!(events, ToolCompleted).iter().map(|tool| tool.status).collect()
}

pub fn notice_codes(events: &[Event]) -> Vec<&str> {
    pick!(events, Notice).iter().map(|notice| notice.code.as_str()).collect()
}

pub fn pieces(events: &[Event]) -> Vec<&PieceReport> {
    pick!(events, ContextInjected).last().map(|injected| injected.pieces.iter().collect()).unwrap_or_default()
}

pub fn status_of(events: &[Event], source: &str) -> Option<PieceStatus> {
    pieces(events).iter().find(|piece| piece.source == source).map(|piece| piece.status)
}

pub fn error_kind(events: &[Event]) -> Option<ErrorKind> {
    ending(events).error.as_ref().map(|error| error.kind)
}

/// How often `needle` is in the model's last request.
pub fn copies(rig: &Rig, needle: &str) -> usize {
    rig.received().matches(needle).count()
}

/// Reads a turn up to and including the first event that `wanted` picks.
pub async fn read_until(turn: &mut Turn, wanted: impl Fn(&AgentEvent) -> bool) -> Vec<Event> {
    let mut events = Vec::new();
    while let Some(event) = turn.next().await {
        let found = wanted(&event.body);
        events.push(event);
        if found {
            return events;
        }
    }
    panic!("the turn ended first: {events:#?}");
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The events that a command printed.
pub fn printed_events(output: &Output) -> Vec<Event> {
    let parse = |line: &str| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    stdout(output).lines().map(parse).collect()
}

#[track_caller]
pub fn assert_exit(output: &Output, code: i32) {
    assert_eq!(output.status.code(), Some(code), "stdout: {}\nstderr: {}", stdout(output), stderr(output));
}

/// The id and command line of each live process that works in the rig's project.
pub fn processes(rig: &Rig) -> Vec<(i32, String)> {
    let describe = |entry: std::fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        std::fs::read_link(entry.path().join("cwd")).ok().filter(|cwd| cwd.starts_with(rig.project()))?;
        let words = std::fs::read(entry.path().join("cmdline")).ok()?;
        Some((id, String::from_utf8_lossy(&words).replace('\0', " ").trim().to_owned()))
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(describe).collect()
}

/// Waits until `holds`. The limit is generous, since it is there to end a failing test and not to time a passing one.
pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    assert!(comes_to_hold(holds).await, "never happened: {what}");
}

pub async fn comes_to_hold(holds: impl Fn() -> bool) -> bool {
    for _ in 0..1200 {
        if holds() {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    false
}

/// A command that runs until the test writes the file `go` in the project.
pub const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.01; done";

/// Waits until a new turn on a silent model has met this idle timeout. Any that was running before would have fired.
pub async fn outlast_idle_timeout(limit: Duration) -> anyhow::Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new().pause(Duration::from_secs(600))).await?;
    let session = rig.session().idle_timeout(limit).open().await?;
    assert_eq!(error_kind(&run_turn(&session, "Go").await), Some(ErrorKind::Timeout));
    Ok(())
}

pub fn signal(id: Option<u32>, signal: rustix::process::Signal) -> anyhow::Result<()> {
    let id = id.and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()));
    Ok(rustix::process::kill_process(id.ok_or_else(|| anyhow::anyhow!("the process is gone"))?, signal)?)
}
