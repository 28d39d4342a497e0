//! CLIs that fail, crash, hang or talk nonsense.

use std::time::Duration;

use anyhow::Result;
use kinet::event::Outcome;
use kinet::testing::{Fault, Rig, Scenario, ScriptedModel, Target};
use kinet::{Access, AgentEvent, ErrorKind, Event};

use crate::support::observe::{
    UNTIL_GO, copies, error_kind, notice_codes, outlast_idle_timeout, pick, processes, read_until,
};
use crate::support::{KINET, ending, on_targets, run_turn};

async fn turn_with(target: Target, fault: Fault) -> Result<Vec<Event>> {
    let rig = Rig::new(target, Scenario::new().text("hi")).await?.fault(fault)?;
    let session = rig.session().lazy(true).open().await?;
    let events = run_turn(&session, "Go").await;
    session.close().await;
    assert_eq!(processes(&rig), []);
    Ok(events)
}

on_targets!(a_failure_is_typed_and_its_prose_is_not_the_agents);
async fn a_failure_is_typed_and_its_prose_is_not_the_agents(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().error(401, "that key is wrong").repeat()).await?;
    let events = run_turn(&rig.session().open().await?, "Go").await;

    assert_eq!(error_kind(&events), Some(ErrorKind::Auth));
    assert_eq!((pick!(events, TextDelta).len(), &ending(&events).text), (0, &None));
    assert!(pick!(events, Notice).len() <= 6, "retries are not bounded: {events:#?}");
    Ok(())
}

on_targets!(a_retry_is_a_notice_and_the_turn_goes_on);
async fn a_retry_is_a_notice_and_the_turn_goes_on(target: Target) -> Result<()> {
    let scenario = Scenario::new().text("half").step(kinet::testing::Step::Disconnect).text("Fine.");
    let rig = Rig::new(target, scenario).await?;
    let events = run_turn(&rig.session().open().await?, "Go").await;

    assert_eq!((ending(&events).outcome, ending(&events).text.as_deref()), (Outcome::Completed, Some("Fine.")));
    assert!(notice_codes(&events).contains(&"retry"), "{events:#?}");
    Ok(())
}

on_targets!(an_exit_with_no_result_names_the_path_the_status_and_stderr: claude_fixture, codex_fixture);
async fn an_exit_with_no_result_names_the_path_the_status_and_stderr(target: Target) -> Result<()> {
    let stderr = || format!("{}last words", "noise ".repeat(5_000));
    let faults = [
        (Fault::Crash { code: 0, stderr: stderr() }, "exit status: 0"),
        (Fault::Signal { signal: 9, stderr: stderr() }, "SIGKILL"),
        (Fault::CrashAtStart { code: 7, stderr: stderr() }, "exit status: 7"),
    ];
    for (fault, status) in faults {
        let events = turn_with(target.clone(), fault).await?;
        let error = ending(&events).error.clone().unwrap();
        assert_eq!(error.kind, ErrorKind::EngineExited);
        assert!([KINET, status, "last words"].iter().all(|part| error.message.contains(part)), "{error}");
        assert!(error.message.len() < 3_000);
    }
    Ok(())
}

on_targets!(garbage_is_never_fatal: claude_fixture, codex_fixture);
async fn garbage_is_never_fatal(target: Target) -> Result<()> {
    let events = turn_with(target, Fault::Garbage).await?;
    assert_eq!((error_kind(&events), ending(&events).text.as_deref()), (None, Some("hi\u{fffd}")));
    Ok(())
}

on_targets!(a_giant_line_is_read_and_a_larger_one_skipped: claude_fixture, codex_fixture);
async fn a_giant_line_is_read_and_a_larger_one_skipped(target: Target) -> Result<()> {
    let events = turn_with(target.clone(), Fault::GiantLine { bytes: 24_000_000 }).await?;
    assert!(pick!(events, TextCompleted)[0].text.len() > 23_000_000);

    let events = turn_with(target, Fault::GiantLine { bytes: (64 << 20) + 1 }).await?;
    assert_eq!((notice_codes(&events), ending(&events).text.as_deref()), (vec!["line_too_long"], Some("hi")));
    Ok(())
}

on_targets!(silence_ends_the_turn_and_the_next_one_works: claude_fixture, codex_fixture);
async fn silence_ends_the_turn_and_the_next_one_works(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?.fault(Fault::Hang)?.fault(Fault::IgnoreSigterm)?;
    let session = rig.session().idle_timeout(Duration::from_secs(2)).open().await?;
    assert_eq!(error_kind(&run_turn(&session, "Go").await), Some(ErrorKind::Timeout));
    crate::support::observe::eventually("the hung CLI ends", || processes(&rig).is_empty()).await;
    assert_eq!(error_kind(&run_turn(&session, "Again").await), None);
    Ok(())
}

on_targets!(a_running_tool_is_not_silence: direct_anthropic, claude_fixture, codex_fixture);
async fn a_running_tool_is_not_silence(target: Target) -> Result<()> {
    let (rig, limit) = (Rig::new(target, Scenario::new().shell(UNTIL_GO)).await?, Duration::from_secs(2));
    let session = rig.session().access(Access::Full).idle_timeout(limit).open().await?;
    let mut turn = session.turn("Go");
    read_until(&mut turn, |event| matches!(event, AgentEvent::ToolStarted(_))).await;
    outlast_idle_timeout(limit).await?;
    rig.write("go", "")?;
    assert_eq!(turn.finish().await?.outcome, Outcome::Completed);
    Ok(())
}

on_targets!(a_cli_that_lingers_is_ended_with_its_children: claude_fixture, codex_fixture);
async fn a_cli_that_lingers_is_ended_with_its_children(target: Target) -> Result<()> {
    assert_eq!(error_kind(&turn_with(target, Fault::Linger).await?), None);
    Ok(())
}

on_targets!(full_pipes_cause_no_deadlock: claude_fixture, codex_fixture);
async fn full_pipes_cause_no_deadlock(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let rig = rig.fault(Fault::StderrFlood { bytes: 50 << 20 })?.fault(Fault::WriteBeforeReading { bytes: 1 << 20 })?;
    let prompt = "long ".repeat(150_000);
    assert_eq!(error_kind(&run_turn(&rig.session().open().await?, &prompt).await), None);
    assert_eq!(copies(&rig, &prompt), 1);
    Ok(())
}

on_targets!(a_background_agent_settles_within_its_turn: claude_fixture, real_claude);
async fn a_background_agent_settles_within_its_turn(target: Target) -> Result<()> {
    let errand = Scenario::new().pause(Duration::from_secs(1)).write("../late.txt", "x\n").text("Written.");
    let rig = Rig::new(target, Scenario::new().agent("Write it", errand).text("Started.").end_turn().text("Settled."))
        .await?;
    let runner = rig.builder().env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "0").build()?;
    let events = run_turn(&rig.session_on(&runner).approve(kinet::Approve::Allow).open().await?, "Go").await;

    assert_eq!((pick!(events, ApprovalRequested).len(), ending(&events).text.as_deref()), (1, Some("Settled.")));
    assert!(rig.project().join("../late.txt").exists());
    Ok(())
}

on_targets!(a_refused_connection_is_retried_a_few_times: direct_anthropic, real_claude);
async fn a_refused_connection_is_retried_a_few_times(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    // Bound and not listening, so the port refuses and nobody else can take it.
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let runner = rig.builder().env("ANTHROPIC_BASE_URL", format!("http://{}", socket.local_addr()?)).build()?;
    let events = run_turn(&rig.session_on(&runner).open().await?, "Go").await;

    assert_eq!(error_kind(&events), Some(ErrorKind::Network));
    assert!((1..=6).contains(&notice_codes(&events).iter().filter(|code| **code == "retry").count()));
    Ok(())
}

on_targets!(a_flood_arrives_delta_for_delta_as_it_is_logged: claude_fixture, real_claude);
async fn a_flood_arrives_delta_for_delta_as_it_is_logged(target: Target) -> Result<()> {
    let words: Vec<String> =
        (0..5_000).map(|number| format!("w{number}{} ", ["", "\"", "語", "\\"][number % 4])).collect();
    let text = format!("{}{} end", words.concat(), ScriptedModel::KEY);
    let rig = Rig::new(target, Scenario::new().text(text)).await?;
    let session = rig.session().redact(ScriptedModel::KEY).open().await?;
    let events = run_turn(&session, "Go").await;
    let deltas: Vec<_> = pick!(events, TextDelta).iter().map(|delta| delta.text.clone()).collect();
    assert_eq!((&deltas[..5_000], deltas[5_000..].concat().as_str()), (&words[..], "[redacted] end"));
    assert_eq!(rig.runner().events(session.id(), 1)?.collect::<Result<Vec<_>, _>>()?, events);
    Ok(())
}
