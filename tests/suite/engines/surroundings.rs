//! CLIs whose user's hooks refuse a message, or whose folder goes away.

use anyhow::Result;
use futures::StreamExt;
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, AgentEvent, ErrorKind};

use crate::support::hooks::{REFUSAL_REASON, refuse_prompts_with};
use crate::support::observe::{copies, error_kind, notice_codes, read_until};
use crate::support::{ending, on_targets, run_turn};

on_targets!(a_refused_prompt_fails_its_turn_and_the_session_goes_on: real_claude, real_codex);
async fn a_refused_prompt_fails_its_turn_and_the_session_goes_on(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().text("Fine.").repeat()).await?;
    refuse_prompts_with(&rig, cli_of(rig.target()), "FORBIDDEN").await?;
    let session = rig.session().open().await?;
    for _ in ["the first turn", "a later one"] {
        let events = run_turn(&session, "Say FORBIDDEN").await;
        assert_eq!(error_kind(&events), Some(ErrorKind::PromptRefused), "{events:#?}");
        let error = ending(&events).error.as_ref().unwrap();
        assert!(error.message.contains(REFUSAL_REASON), "{error}");
        let echoes = events.iter().filter(|event| format!("{event:?}").contains("FORBIDDEN"));
        assert_eq!(echoes.count(), 1, "only `turn_started` holds the prompt: {events:#?}");

        assert_eq!(ending(&run_turn(&session, "Say more").await).text.as_deref(), Some("Fine."));
    }
    Ok(())
}

on_targets!(a_refused_steer_is_a_warning: real_claude, real_codex);
async fn a_refused_steer_is_a_warning(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().shell("until [ -e go ]; do sleep 0.1; done").text("Fine.")).await?;
    refuse_prompts_with(&rig, cli_of(rig.target()), "FORBIDDEN").await?;
    let session = rig.session().access(Access::Full).open().await?;
    let mut turn = session.turn("Wait");
    read_until(&mut turn, |event| matches!(event, AgentEvent::ToolStarted(_))).await;
    session.handle().steer("Say FORBIDDEN").await?;
    rig.write("go", "")?;
    let events: Vec<_> = turn.collect().await;

    assert_eq!((error_kind(&events), notice_codes(&events)), (None, vec!["steer_refused"]), "{events:#?}");
    assert_eq!(copies(&rig, "FORBIDDEN"), 0);
    Ok(())
}

on_targets!(a_missing_working_folder_is_named: claude_fixture, codex_fixture, real_claude, real_codex);
async fn a_missing_working_folder_is_named(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().text("Fine.").repeat()).await?;
    let folder = rig.project().join("work");
    std::fs::create_dir(&folder)?;
    let session = rig.session().cwd(&folder).open().await?;
    assert_eq!(error_kind(&run_turn(&session, "Go").await), None);
    std::fs::remove_dir_all(&folder)?;

    let error = ending(&run_turn(&session, "Again").await).error.clone().unwrap();
    assert_eq!(error.kind, ErrorKind::InvalidRequest);
    assert!(error.message.contains(&format!("{} is gone", folder.display())), "{error}");
    Ok(())
}

fn cli_of(target: &Target) -> kinet::testing::Cli {
    let Target::Real(cli, _) = target else { panic!("only a real CLI runs hooks") };
    *cli
}
