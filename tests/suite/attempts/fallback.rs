//! A turn that goes on elsewhere when its engine cannot.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kinet::event::Outcome;
use kinet::testing::{Rig, Scenario, Step, Target};
use kinet::{Access, AgentEvent, ErrorKind, Event};

use crate::support::files::{brief, sh};
use crate::support::observe::{copies, error_kind, eventually, notice_codes, pick, read_until};
use crate::support::{direct_anthropic, ending, on_targets, run_turn, with_clis};

fn out_of_credit() -> Step {
    Step::error(402, "Your credit balance is too low.").with_code("billing_error")
}

fn engines(events: &[Event]) -> Vec<String> {
    let switches = pick!(events, EngineSwitched).into_iter().map(|switch| switch.to.clone());
    pick!(events, TurnStarted).iter().map(|start| start.engine.clone()).chain(switches).collect()
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_claude_runs_out_in_mid_turn_and_codex_completes_it() -> Result<()> {
    let scenario =
        Scenario::new().read("db/a.sql").shell("echo ran >> log; echo OUTPUT-$((6*7))").step(out_of_credit());
    let rig = Rig::new(direct_anthropic(), scenario.write("rest", "x\n").text("CODEX-ANSWER")).await?;
    sh(
        rig.project(),
        "mkdir db; touch db/a.sql; echo FOLDER-RULE > db/KINET.md; echo RULE-A > AGENTS.md; echo RULE-C > CLAUDE.md",
    );
    let runner = with_clis(&rig)?.build()?;
    let session = runner.session("claude").cwd(rig.project()).fallback("codex").rules("RULE-K").open().await?;
    let (first, queued) = (session.turn("THE-PROMPT"), session.turn("QUEUED-PROMPT"));
    let events: Vec<_> = first.collect().await;
    kinet::event::check_grammar(&events)?;
    let (end, switch) = (ending(&events), pick!(events, EngineSwitched)[0]);
    assert_eq!((end.outcome, end.text.as_deref()), (Outcome::Completed, Some("CODEX-ANSWER")));
    assert_eq!((&*switch.from, &*switch.to, switch.error.kind), ("claude", "codex", ErrorKind::Quota));
    assert_eq!(brief(rig.project(), end.changes.as_deref().unwrap_or_default()), ["+ log", "+ rest"]);
    assert_eq!(engines(&queued.collect::<Vec<_>>().await), ["codex"]);
    let once = ["THE-PROMPT", "QUEUED-PROMPT", "RULE-A", "RULE-C", "RULE-K", "FOLDER-RULE", "OUTPUT-42"];
    assert_eq!(once.map(|text| copies(&rig, text)), [1; 7]);

    session.set_engine("claude")?;
    assert_eq!(engines(&run_turn(&session, "Back").await), ["claude"]);
    assert_eq!((once.map(|text| copies(&rig, text)), copies(&rig, "CODEX-ANSWER")), ([1; 7], 1));
    session.undo(Some(1)).await?;
    assert_eq!(sh(rig.project(), "ls"), "AGENTS.md\nCLAUDE.md\ndb\n");
    Ok(())
}

on_targets!(another_model_of_the_same_engine_gets_the_prompt_once: direct_anthropic, real_claude, real_codex);
async fn another_model_of_the_same_engine_gets_the_prompt_once(target: Target) -> Result<()> {
    let (fallback, failure) = match target.engine() {
        "direct" => ("direct:anthropic/spare", out_of_credit()),
        "claude" => ("claude:spare", out_of_credit()),
        _ => ("codex:spare", Step::error(429, "You exceeded your current quota.").with_code("insufficient_quota")),
    };
    let rig = Rig::new(target, Scenario::new().shell("echo OUTPUT-$((6*7))").step(failure)).await?;
    let session = rig.session().access(Access::Full).rules("THE-RULE").fallback(fallback).open().await?;
    assert_eq!(error_kind(&run_turn(&session, "THE-PROMPT").await), None);
    assert_eq!(["THE-PROMPT", "THE-RULE", "OUTPUT-42"].map(|text| copies(&rig, text)), [1; 3]);
    session.set_engine(rig.target().engine())?;
    run_turn(&session, "Back").await;
    let models: Vec<_> = rig.model().requests().into_iter().map(|request| request.model).collect();
    assert_eq!(models[2..], ["spare", &models[0]]);
    Ok(())
}

#[tokio::test]
async fn the_configs_fallback_stands_in_until_the_quota_resets() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().step(out_of_credit().with_retry_after(3))).await?;
    rig.write("../home/.kinet/config.toml", "fallback = ['codex', 'direct:anthropic/spare']\n")?;
    let runner = rig.builder().build()?;
    let session = rig.session_on(&runner).open().await?;
    let events = run_turn(&session, "One").await;
    let switches = pick!(events, EngineSwitched);
    assert_eq!(
        switches.iter().map(|it| it.error.kind).collect::<Vec<_>>(),
        [ErrorKind::Quota, ErrorKind::NotInstalled]
    );
    let resets_at = Duration::from_millis(switches[0].error.retry_at.unwrap_or_default());
    let has_reset = || std::time::UNIX_EPOCH.elapsed().is_ok_and(|now| now > resets_at);
    let events = run_turn(&session, "Two").await;
    assert!(notice_codes(&events) == ["on_fallback"] || has_reset(), "{events:#?}");
    eventually("the quota resets", has_reset).await;
    run_turn(&session, "Three").await;
    let models: Vec<_> = rig.model().requests().into_iter().map(|request| request.model).collect();
    assert_eq!([&*models[0], &*models[1], &*models[3]], ["scripted", "spare", "scripted"]);
    Ok(())
}

#[tokio::test]
async fn it_never_follows_a_refusal_a_denial_a_cancel_or_a_bad_request() -> Result<()> {
    let scenario = Scenario::new().step(Step::Refusal).write("../outside", "x").text("No.").end_turn();
    let rig = Rig::new(
        direct_anthropic(),
        scenario.step(Step::error(400, "Bad.")).text("Hm").pause(Duration::from_secs(600)),
    )
    .await?;
    let session = rig.session().fallback("direct:anthropic/spare").open().await?;
    let mut events = Vec::new();
    for prompt in ["Refuse", "Be denied", "Fail"] {
        events.extend(run_turn(&session, prompt).await);
    }
    let mut turn = session.turn("Be cancelled");
    read_until(&mut turn, |event| matches!(event, AgentEvent::TextDelta(_))).await;
    turn.cancel();
    events.extend(turn.collect::<Vec<_>>().await);
    assert!(
        pick!(events, EngineSwitched).is_empty()
            && rig.model().requests().iter().all(|request| request.model == "scripted")
    );

    let unknown = rig.session().fallback("codx").open().await.unwrap_err();
    assert!(unknown.message.contains("the fallback codx cannot be used"), "{unknown}");
    assert_eq!(rig.session().fallback("codex").max_cost(1.0).open().await.unwrap_err().kind, ErrorKind::Unsupported);
    Ok(())
}

#[tokio::test]
async fn a_session_opens_though_its_engine_is_logged_out() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let session = rig.session().model("openai/gpt-5.5").fallback("direct:anthropic/spare").open().await?;
    let events = run_turn(&session, "THE-PROMPT").await;
    assert_eq!(
        (pick!(events, EngineSwitched)[0].error.kind, error_kind(&events), copies(&rig, "THE-PROMPT")),
        (ErrorKind::Auth, None, 1)
    );
    Ok(())
}
