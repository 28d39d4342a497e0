//! Direct's sub-agents: a context of their own, under the session's access, rules and limits.

use anyhow::Result;
use kinet::event::ToolStatus::{Denied, Failed, Ok as Done};
use kinet::event::{Outcome, StopReason};
use kinet::testing::{Call, ModelRequest, Reply, Rig, Role, Scenario, Step};
use kinet::{Access, AgentEvent, ErrorKind};
use serde_json::json;

use crate::support::observe::{UNTIL_GO, copies, error_kind, read_until, statuses};
use crate::support::{direct_anthropic, direct_openai, ending, run_turn};

fn its_requests(rig: &Rig) -> Vec<ModelRequest> {
    rig.model().requests().into_iter().filter(|request| request.agent.is_some()).collect()
}

#[tokio::test]
async fn only_the_task_goes_in_and_only_the_report_comes_out() -> Result<()> {
    let helper = Scenario::new().write("a", "blind").read("b").write("../home/c", "x");
    let helper = helper.call("agent", json!({"prompt": "Deeper."})).text("THE-REPORT");
    let rig = Rig::new(direct_openai(), Scenario::new().read("a").agent("THE-TASK", helper).text("Over.")).await?;
    rig.write("a", "MAINS-FILE")?;
    rig.write("b", "HELPERS-FILE")?;
    let events = run_turn(&rig.session().memory("THE-FACT").open().await?, "THE-PROMPT").await;
    assert_eq!(statuses(&events), [Done, Failed, Done, Denied, Failed, Done]);
    assert_eq!(ending(&events).text.as_deref(), Some("Over."));

    let last = its_requests(&rig).pop().unwrap();
    let words = ["THE-TASK", "THE-FACT", "HELPERS-FILE", "THE-PROMPT", "MAINS-FILE"];
    assert_eq!(words.map(|word| last.count(word)), [1, 1, 1, 0, 0]);
    assert!(!last.tools().iter().any(|tool| tool == "agent" || tool == "ask_user"));
    assert_eq!([copies(&rig, "THE-REPORT"), copies(&rig, "HELPERS-FILE")], [1, 0]);
    Ok(())
}

#[tokio::test]
async fn its_requests_count_towards_the_turns_limits() -> Result<()> {
    for is_steps in [true, false] {
        let helper = (0..200).fold(Scenario::new(), |all, step| all.read(step.to_string()));
        let rig = Rig::new(direct_anthropic(), Scenario::new().agent("Help.", helper)).await?;
        let session = if is_steps { rig.session().max_steps(4) } else { rig.session().max_tokens(1_000) };
        let events = run_turn(&session.open().await?, "Go").await;
        assert_eq!(error_kind(&events), Some(ErrorKind::LimitReached));
        assert!((1..100).contains(&its_requests(&rig).len()));
        if is_steps {
            assert_eq!((rig.model().requests().len(), ending(&events).stop_reason), (4, Some(StopReason::MaxSteps)));
        }
    }
    Ok(())
}

#[tokio::test]
async fn neighbours_work_at_once_and_a_failure_is_a_result() -> Result<()> {
    let agent = |task, script: Scenario| Step::Call(Call::agent(task, script.replies().to_vec()));
    let waits = agent("Wait.", Scenario::new().shell(UNTIL_GO).text("Waited."));
    let fails = agent("Signal.", Scenario::new().write("go", "").error(400, "THE-CAUSE"));
    let rig = Rig::new(direct_anthropic(), Scenario::new().reply(Reply::new([waits, fails]))).await?;
    let events = run_turn(&rig.session().access(Access::Full).open().await?, "Go").await;
    let reports = rig.model().requests().pop().unwrap().text_of(Role::ToolResult);
    assert!(reports.starts_with("Waited.\nThe sub-agent failed") && reports.contains("THE-CAUSE"), "{reports}");
    assert_eq!(ending(&events).outcome, Outcome::Completed);
    Ok(())
}

#[tokio::test]
async fn a_cancel_stops_it_and_the_session_goes_on() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().agent("Help.", Scenario::new().shell(UNTIL_GO))).await?;
    let session = rig.session().access(Access::Full).open().await?;
    let mut turn = session.turn("Go");
    read_until(&mut turn, |event| matches!(event, AgentEvent::ToolStarted(call) if call.name == "shell")).await;
    session.handle().cancel();
    let rest = read_until(&mut turn, |event| matches!(event, AgentEvent::TurnEnded(_))).await;
    assert_eq!(ending(&rest).outcome, Outcome::Cancelled);
    run_turn(&session, "Go on").await;
    assert_eq!((copies(&rig, "was interrupted"), its_requests(&rig).len()), (1, 1));
    Ok(())
}

#[tokio::test]
async fn it_keeps_its_task_and_one_copy_of_its_rules_through_compactions() -> Result<()> {
    let helper = (0..30).fold(Scenario::new(), |all, step| all.read(format!("db/{step}")));
    let rig = Rig::new(direct_anthropic(), Scenario::new().agent("THE-TASK", helper.text("THE-REPORT"))).await?;
    rig.model().set_window(10_000);
    rig.write("db/AGENTS.md", "DB-RULE")?;
    (0..30).try_for_each(|step| rig.write(format!("db/{step}"), "row ".repeat(800)).map(drop))?;
    let events = run_turn(&rig.session().open().await?, "Go").await;
    let compactions: Vec<_> = events.iter().filter(|event| matches!(event.body, AgentEvent::Compacted(_))).collect();
    assert!(compactions.len() > 1 && compactions.iter().all(|event| event.agent.is_some()));
    assert!(
        its_requests(&rig)[1..].iter().all(|request| [request.count("THE-TASK"), request.count("DB-RULE")] == [1, 1])
    );
    assert_eq!(copies(&rig, "THE-REPORT"), 1);
    Ok(())
}

#[tokio::test]
async fn the_size_of_its_context_is_not_the_sessions() -> Result<()> {
    let mut look = Reply::new([Step::Call(Call::read("a"))]);
    look.usage.input_tokens = 5_000;
    let rig = Rig::new(direct_anthropic(), Scenario::new().agent("Help.", Scenario::new().reply(look))).await?;
    // The limit makes the sub-agent's request the turn's last.
    let session = rig.session().max_steps(2).open().await?;
    let events = run_turn(&session, "Go").await;
    assert_eq!(its_requests(&rig).len(), 1);
    assert_eq!(Some(rig.runner().totals(session.id(), None)?.usage), ending(&events).usage);
    Ok(())
}
