//! Steering, queueing and limits.

use anyhow::Result;
use futures::StreamExt;
use kinet::event::{Outcome, StopReason, check_grammar};
use kinet::testing::{Fixture, Rig, Scenario, Target};
use kinet::{Access, AgentEvent, ErrorKind, Prompt};

use crate::support::observe::{UNTIL_GO, copies, error_kind, eventually, pick, read_until};
use crate::support::{direct_anthropic, ending, on_targets, run_turn};

on_targets!(a_steer_joins_the_running_turn);
async fn a_steer_joins_the_running_turn(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().shell(UNTIL_GO)).await?;
    let session = rig.session().access(Access::Full).open().await?;
    let mut turn = session.turn("Go");
    let mut events = read_until(&mut turn, |event| matches!(event, AgentEvent::ToolStarted(_))).await;
    let release = async {
        let is_read = |fixture: &Fixture| fixture.launches()[0].stdin.concat().contains("CHANGE-COURSE");
        eventually("the CLI has the steer", || rig.fixture().is_none_or(is_read)).await;
        rig.write("go", "")
    };
    let (steered, released, rest) =
        tokio::join!(session.handle().steer("CHANGE-COURSE"), release, turn.collect::<Vec<_>>());
    steered.and(released)?;
    events.extend(rest);

    check_grammar(&events)?;
    assert_eq!((pick!(events, Steered).len(), copies(&rig, "CHANGE-COURSE"), error_kind(&events)), (1, 1, None));
    assert!(session.handle().steer("too late").await.is_err());
    Ok(())
}

on_targets!(queued_turns_run_in_order);
async fn queued_turns_run_in_order(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().text("one").end_turn().text("two")).await?;
    let session = rig.session().open().await?;
    let turns = ["FIRST-PROMPT", "NEVER-SENT", "", "LAST"].map(|text| session.turn(Prompt::new(text).request_id(text)));
    turns[1].cancel();
    let events: Vec<_> = futures::stream::iter(turns).flatten().collect().await;

    check_grammar(&events)?;
    let ends: Vec<_> = pick!(events, TurnEnded).iter().map(|end| (end.outcome, end.text.as_deref())).collect();
    let completed = |text| (Outcome::Completed, Some(text));
    assert_eq!(ends, [completed("one"), (Outcome::Cancelled, None), (Outcome::Failed, None), completed("two")]);
    assert_eq!(pick!(events, TurnStarted)[3].request_id.as_deref(), Some("LAST"));
    assert_eq!((copies(&rig, "FIRST-PROMPT"), copies(&rig, "NEVER-SENT")), (1, 0));
    Ok(())
}

/// After `quick` steps the command never ends, so a CLI cannot run on while kinet is stopping it.
async fn endless(target: Target, quick: usize) -> Result<Rig> {
    let scenario = (0..quick).fold(Scenario::new(), |scenario, _| scenario.shell("true"));
    Ok(Rig::new(target, scenario.shell(UNTIL_GO).repeat()).await?)
}

on_targets!(limits_on_steps_and_tokens_stop_an_endless_turn);
async fn limits_on_steps_and_tokens_stop_an_endless_turn(target: Target) -> Result<()> {
    let rig = endless(target.clone(), 2).await?;
    let events = run_turn(&rig.session().access(Access::Full).max_steps(2).open().await?, "Go").await;
    assert_eq!(
        (error_kind(&events), ending(&events).stop_reason),
        (Some(ErrorKind::LimitReached), Some(StopReason::MaxSteps))
    );
    assert!((2..=3).contains(&pick!(events, ToolStarted).len()));

    let rig = endless(target, 3).await?;
    let events = run_turn(&rig.session().access(Access::Full).max_tokens(300).open().await?, "Go").await;
    assert_eq!(error_kind(&events), Some(ErrorKind::LimitReached));
    assert!((300..=520).contains(&ending(&events).usage.as_ref().unwrap().total_tokens()));
    Ok(())
}

on_targets!(a_limit_on_cost_holds_for_each_turn: claude_fixture, real_claude);
async fn a_limit_on_cost_holds_for_each_turn(target: Target) -> Result<()> {
    let rig = endless(target, 20).await?;
    let session = rig.session().access(Access::Full).max_cost(0.002).open().await?;
    for _ in 0..2 {
        let events = run_turn(&session, "Go").await;
        let cost = ending(&events).usage.as_ref().and_then(|usage| usage.cost_usd).unwrap();
        assert_eq!(error_kind(&events), Some(ErrorKind::LimitReached));
        assert!((0.002..0.004).contains(&cost), "{cost}");
    }
    Ok(())
}

#[tokio::test]
async fn a_limit_on_cost_is_refused_where_no_price_is_known() -> Result<()> {
    let rig = endless(direct_anthropic(), 0).await?;
    let error = rig.session().max_cost(1.0).open().await.unwrap_err();
    assert!(error.kind == ErrorKind::Unsupported && error.message.contains("`.max_cost()`"), "{error}");
    Ok(())
}

on_targets!(kinet_checks_a_structured_answer_itself: codex_fixture, real_codex);
async fn kinet_checks_a_structured_answer_itself(target: Target) -> Result<()> {
    let schema = serde_json::json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": { "pair": { "type": "array", "prefixItems": [{ "type": "string" }, { "type": "integer" }] } },
        "required": ["pair"],
    });
    let answers = [r#"{"pair":["a",1]}"#, r#"{"pair":["a","b"]}"#, "Prose."];
    let rig = Rig::new(target, answers.iter().fold(Scenario::new(), |scenario, text| scenario.text(*text).end_turn()))
        .await?;
    let session = rig.session().schema(schema).open().await?;
    assert_eq!(session.turn("Go").finish().await?.output, Some(serde_json::json!({ "pair": ["a", 1] })));
    for problem in ["at /pair/1", "not JSON"] {
        let error = session.turn("Go").finish().await.unwrap_err();
        assert!(error.kind == ErrorKind::OutputSchema && error.message.contains(problem), "{error}");
    }
    Ok(())
}
