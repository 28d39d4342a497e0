//! However a turn is stopped in the middle of a command, no process is left.

use std::process::Stdio;

use anyhow::Result;
use futures::StreamExt;
use kinet::event::{Outcome, ToolStatus, check_grammar};
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, AgentEvent, ErrorKind};
use rustix::process::Signal;
use tokio::process::Child;

use crate::support::observe::{
    assert_exit, copies, error_kind, eventually, pick, printed_events, processes, read_until, signal, stderr,
};
use crate::support::{ending, kinet, kinet_run, on_targets, run_turn};

/// One sleep is in a session of its own, out of reach of any signal to a process group.
async fn sleeping_rig(target: Target) -> Result<Rig> {
    Ok(Rig::new(target, Scenario::new().shell("setsid sleep 300 & sleep 300; echo woke")).await?)
}

fn sleeps(rig: &Rig) -> usize {
    processes(rig).iter().filter(|(_, command)| command == "sleep 300").count()
}

async fn asleep(rig: &Rig) {
    eventually("the command runs", || sleeps(rig) == 2).await;
}

async fn all_gone(rig: &Rig) {
    eventually("no process is left", || processes(rig).is_empty()).await;
}

async fn sleeping_kinet(rig: &Rig) -> Result<Child> {
    let mut command = kinet_run(rig);
    let child = command
        .args(["--json", "--access", "full", "FIRST-PROMPT"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    asleep(rig).await;
    Ok(child)
}

on_targets!(a_cancel_ends_the_command_and_the_session_goes_on);
async fn a_cancel_ends_the_command_and_the_session_goes_on(target: Target) -> Result<()> {
    let rig = sleeping_rig(target).await?;
    let session = rig.session().access(Access::Full).open().await?;
    let mut turn = session.turn("FIRST-PROMPT");
    let mut events = read_until(&mut turn, |event| matches!(event, AgentEvent::ToolStarted(_))).await;
    asleep(&rig).await;
    assert!(session.handle().cancel());
    events.extend(turn.collect::<Vec<_>>().await);

    check_grammar(&events)?;
    assert_eq!(
        (ending(&events).outcome, pick!(events, ToolCompleted)[0].status),
        (Outcome::Cancelled, ToolStatus::Cancelled)
    );
    eventually("the command is gone", || sleeps(&rig) == 0).await;
    assert_eq!((error_kind(&run_turn(&session, "Go on").await), copies(&rig, "FIRST-PROMPT")), (None, 1));
    Ok(())
}

on_targets!(dropping_the_turn_cancels_and_dropping_the_session_ends_all);
async fn dropping_the_turn_cancels_and_dropping_the_session_ends_all(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().shell("setsid sleep 300 & sleep 300; echo woke").repeat()).await?;
    let session = rig.session().access(Access::Full).open().await?;
    let mut turn = session.turn("Go");
    tokio::select! { () = asleep(&rig) => {}, _ = turn.by_ref().count() => panic!("the turn ended") }
    drop(turn);
    eventually("the command is gone", || sleeps(&rig) == 0).await;

    let turn = tokio::spawn(session.turn("Again").collect::<Vec<_>>());
    asleep(&rig).await;
    drop(session);
    assert_eq!(ending(&turn.await?).outcome, Outcome::Cancelled);
    all_gone(&rig).await;
    Ok(())
}

on_targets!(a_timeout_exits_124);
async fn a_timeout_exits_124(target: Target) -> Result<()> {
    let rig = sleeping_rig(target).await?;
    let output = kinet_run(&rig).args(["--json", "--access", "full", "--timeout", "6", "Go"]).output().await?;
    assert_exit(&output, 124);
    let events = printed_events(&output);
    assert_eq!((error_kind(&events), pick!(events, ToolStarted).len()), (Some(ErrorKind::Timeout), 1));
    all_gone(&rig).await;
    Ok(())
}

on_targets!(a_signal_ends_the_turn_properly);
async fn a_signal_ends_the_turn_properly(target: Target) -> Result<()> {
    for (sent, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let rig = sleeping_rig(target.clone()).await?;
        let child = sleeping_kinet(&rig).await?;
        signal(child.id(), sent)?;
        let output = child.wait_with_output().await?;
        assert_exit(&output, code);
        assert_eq!(ending(&printed_events(&output)).outcome, Outcome::Cancelled);
        all_gone(&rig).await;
    }
    Ok(())
}

on_targets!(a_killed_kinet_leaves_nothing_and_its_session_goes_on);
async fn a_killed_kinet_leaves_nothing_and_its_session_goes_on(target: Target) -> Result<()> {
    let rig = sleeping_rig(target).await?;
    sleeping_kinet(&rig).await?.kill().await?;
    all_gone(&rig).await;

    assert_exit(&kinet(&rig).args(["run", "--continue", "Go on"]).output().await?, 0);
    assert_eq!(copies(&rig, "FIRST-PROMPT"), 1);
    let id = &rig.runner().sessions()?[0].id;
    let events: Vec<_> = rig.runner().events(id, 1)?.collect::<Result<_, _>>()?;
    check_grammar(&events)?;
    let errors: Vec<_> =
        pick!(events, TurnEnded).iter().map(|end| end.error.as_ref().map(|error| error.kind)).collect();
    assert_eq!(errors, [Some(ErrorKind::Interrupted), None]);
    Ok(())
}

on_targets!(a_reader_who_leaves_cancels_the_turn: direct_anthropic, claude_fixture, real_codex);
async fn a_reader_who_leaves_cancels_the_turn(target: Target) -> Result<()> {
    let rig = sleeping_rig(target).await?;
    let mut child = sleeping_kinet(&rig).await?;
    drop(child.stdout.take());
    let output = child.wait_with_output().await?;
    assert_exit(&output, 130);
    assert_eq!(stderr(&output), "");
    all_gone(&rig).await;
    Ok(())
}
