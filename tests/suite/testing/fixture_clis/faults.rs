//! Each fault really happens.

use std::os::unix::process::ExitStatusExt;

use anyhow::{Context, Result};
use kinet::testing::{Cli, Fault, Fixture, Scenario};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tempfile::tempdir;
use tokio::io::AsyncReadExt;

use super::client::{BOTH, Client, fixture, server};

fn faulty(cli: Cli, fault: Fault) -> Result<Fixture> {
    Ok(fixture(cli, Scenario::new().text("Hello"))?.fault(fault))
}

fn pid(id: u32) -> Result<Pid> {
    Pid::from_raw(id.try_into()?).context("no pid")
}

#[tokio::test]
async fn a_crash_replaces_the_result_once() -> Result<()> {
    let project = tempdir()?;
    for cli in BOTH {
        let crashes = [
            (Fault::Crash { code: 7, stderr: "Ouch".into() }, (Some(7), None)),
            (Fault::Signal { signal: 9, stderr: "Ouch".into() }, (None, Some(9))),
            (Fault::Signal { signal: 15, stderr: "Ouch".into() }, (None, Some(15))),
        ];
        for (fault, ending) in crashes {
            let fixture = faulty(cli, fault)?;
            let mut client = Client::of(cli, &fixture, project.path()).await?;
            assert!(client.turn("Go").await.is_err());
            assert_eq!(client.deltas(), ["Hello"]);
            let (status, stderr) = client.close().await?;
            assert_eq!(((status.code(), status.signal()), &*stderr), (ending, "Ouch\n"));
            Client::of(cli, &fixture, project.path()).await?.turn("Again").await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_crash_at_start_comes_before_any_output() -> Result<()> {
    let project = tempdir()?;
    let fixture = faulty(Cli::Codex, Fault::CrashAtStart { code: 3, stderr: "No".into() })?;
    let output = server(Cli::Codex, &fixture.command(), project.path()).output().await?;
    assert_eq!((output.status.code(), &*output.stdout, &*output.stderr), (Some(3), &b""[..], &b"No\n"[..]));
    Ok(())
}

#[tokio::test]
async fn a_hang_gives_no_result_and_ends_on_sigterm() -> Result<()> {
    let project = tempdir()?;
    for (cli, code) in [(Cli::Claude, 143), (Cli::Codex, 0)] {
        let fixture = faulty(cli, Fault::Hang)?;
        let mut client = Client::of(cli, &fixture, project.path()).await?;
        client.prompt("Go").await?;
        client.first_delta().await?;
        kill_process(pid(fixture.launches()[0].pid)?, Signal::TERM)?;
        assert!(client.result().await.is_err());
        assert_eq!(client.close().await?.0.code(), Some(code));
    }
    Ok(())
}

#[tokio::test]
async fn it_can_ignore_sigterm_and_leave_a_child_behind() -> Result<()> {
    let project = tempdir()?;
    let fixture = faulty(Cli::Claude, Fault::IgnoreSigterm)?.fault(Fault::Linger);
    let mut client = Client::of(Cli::Claude, &fixture, project.path()).await?;
    kill_process(pid(fixture.launches()[0].pid)?, Signal::TERM)?;
    client.turn("Go").await?;
    client.child.kill().await?;
    let child = pid(fixture.launches()[0].children[0])?;
    assert!(test_kill_process(child).is_ok());
    kill_process(child, Signal::KILL)?;
    assert_eq!(client.close().await?.0.signal(), Some(9));
    Ok(())
}

#[tokio::test]
async fn garbage_shows_on_both_pipes() -> Result<()> {
    let project = tempdir()?;
    for cli in BOTH {
        let fixture = faulty(cli, Fault::Garbage)?;
        let mut client = Client::of(cli, &fixture, project.path()).await?;
        client.prompt("Go").await?;
        client.until(|frame| frame["event"]["type"] == "message_stop" || frame["method"] == "turn/completed").await?;
        assert!(client.lines[0].starts_with(b"Welcome") && client.lines.iter().all(|line| line.ends_with(b"\r\n")));
        let stdout = String::from_utf8_lossy(&client.lines.concat()).into_owned();
        for mark in ["\u{fffd}", r#""Hello\ud83d""#, "not_yet_invented"] {
            assert!(stdout.contains(mark), "no {mark} in {stdout}");
        }
        assert!(client.close().await?.1.contains('\u{fffd}'));
    }
    Ok(())
}

#[tokio::test]
async fn floods_and_giant_lines_have_the_size_that_was_ordered() -> Result<()> {
    const BYTES: usize = 1_000_000;
    let project = tempdir()?;
    for cli in BOTH {
        let fixture = faulty(cli, Fault::GiantLine { bytes: BYTES })?
            .fault(Fault::StderrFlood { bytes: BYTES })
            .fault(Fault::WriteBeforeReading { bytes: BYTES });
        let mut client = Client::of(cli, &fixture, project.path()).await?;
        assert!(client.lines.concat().len() > BYTES);
        let mut stderr = client.child.stderr.take().context("no stderr")?;
        let flood = tokio::spawn(async move { stderr.read_to_end(&mut Vec::new()).await });
        client.turn("Go").await?;
        let giant = client.lines.iter().find(|line| line.len() == BYTES + 1).context("no giant line")?;
        serde_json::from_slice::<serde_json::Value>(giant)?;
        client.close().await?;
        assert_eq!(flood.await??, BYTES);
    }
    Ok(())
}
