//! Each engine is told once about the turns that it missed.

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::testing::{Cli, Rig, Scenario, Target};
use kinet::{Access, Prompt};

use crate::support::observe::{copies, error_kind, notice_codes, pick, status_of};
use crate::support::{claude_fixture, installed, on_targets, real_claude, run_turn};

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_claude_codex_direct_and_claude_again_each_hear_what_they_missed() -> Result<()> {
    let mut scenario = Scenario::new();
    for turn in 1..=6 {
        scenario = scenario.write(format!("file-{turn}.txt"), "x\n").shell(format!("true command-{turn}"));
        scenario = scenario.text(format!("ANSWER-{turn}")).end_turn();
    }
    let rig = Rig::new(real_claude(), scenario).await?;
    let codex = rig.model().connect(Cli::Codex, rig.home())?;
    let runner = rig.builder().envs(codex).engine_command("codex", [installed(Cli::Codex)]).build()?;
    let session = rig.session_on(&runner).access(Access::Full).rules("THE-RULE").open().await?;

    let route: [(&str, &[u32]); 6] = [
        ("claude", &[]),
        ("codex", &[1]),
        ("direct", &[1, 2]),
        ("claude", &[2, 3]),
        ("claude", &[]),
        ("codex", &[3, 4, 5]),
    ];
    for ((engine, missed), turn) in route.into_iter().zip(1..) {
        session.set_engine(engine)?;
        let events = run_turn(&session, &format!("PROMPT-{turn}")).await;
        assert_eq!((error_kind(&events), pick!(events, TurnStarted)[0].engine.as_str()), (None, engine));
        assert_eq!(status_of(&events, "handoff"), (!missed.is_empty()).then_some(PieceStatus::Injected));
        for earlier in 1..turn {
            let texts = [format!("PROMPT-{earlier}"), format!("ANSWER-{earlier}"), "THE-RULE".to_owned()];
            assert_eq!(texts.map(|text| copies(&rig, &text)), [1; 3], "turn {earlier} seen from turn {turn}");
        }
        for missed in missed {
            let told = format!("Commands run:\n- true command-{missed}\n\nFiles changed:\n- file-{missed}.txt");
            assert_eq!(copies(&rig, &told), 1, "turn {missed} seen from turn {turn}: {}", rig.received());
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_handoff_keeps_the_newest_turns_within_its_budget() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    let runner =
        rig.builder().env("ANTHROPIC_BASE_URL", rig.model().url()).key("anthropic", "a-key-of-kinets-own").build()?;
    let session = rig.session_on(&runner).open().await?;
    for turn in 1..=12 {
        run_turn(&session, &format!("PROMPT-{turn}. {}", "word ".repeat(2_000))).await;
    }
    session.turn(Prompt::new("Go").engine("direct").model("anthropic/scripted")).finish().await?;

    let request = &rig.model().requests()[0];
    assert_eq!(["PROMPT-12.", "PROMPT-1.", "earlier turns are left out"].map(|text| request.count(text)), [1, 0, 1]);
    let events: Vec<_> = runner.events(session.id(), 1)?.collect::<Result<_, _>>()?;
    let handoff = *crate::support::observe::pieces(&events).last().unwrap();
    assert!(handoff.status == PieceStatus::Cut && handoff.sent_chars < 24_500, "{handoff:?}");
    let launch = &rig.fixture().unwrap().launches()[0];
    assert!(!launch.environment.contains(&"ANTHROPIC_API_KEY".to_owned()), "kinet's own key reached the CLI");
    Ok(())
}

on_targets!(a_lost_conversation_is_rebuilt_aloud: direct_anthropic, real_claude, real_codex);
async fn a_lost_conversation_is_rebuilt_aloud(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().text("FIRST-ANSWER")).await?;
    let session = rig.session().rules("THE-RULE").open().await?;
    run_turn(&session, "FIRST-PROMPT").await;
    let id = session.id().to_owned();
    session.close().await;
    let own_store = match rig.target().engine() {
        "claude" => ".claude/projects".to_owned(),
        "codex" => ".codex/sessions".to_owned(),
        _ => format!(".kinet/sessions/{id}/direct"),
    };
    std::fs::remove_dir_all(rig.home().join(own_store))?;

    let session = rig.session().rules("THE-RULE").resume(id).open().await?;
    let events = run_turn(&session, "Go").await;
    assert_eq!((error_kind(&events), notice_codes(&events)), (None, vec!["conversation_rebuilt"]));
    run_turn(&session, "Go on").await;
    assert_eq!(["FIRST-PROMPT", "FIRST-ANSWER", "THE-RULE"].map(|text| copies(&rig, text)), [1; 3]);
    Ok(())
}

on_targets!(a_session_that_never_took_a_prompt_raises_no_alarm);
async fn a_session_that_never_took_a_prompt_raises_no_alarm(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let session = rig.session().open().await?;
    let resumed = rig.session().resume(session.id());
    session.close().await;
    let session = resumed.open().await?;
    rig.write("KINET.md", "A rule that forces a relaunch.")?;
    let events = run_turn(&session, "Go").await;
    assert_eq!((error_kind(&events), notice_codes(&events)), (None, vec![]));
    Ok(())
}
