//! What the real Codex's model receives: through compactions, beside skills, and after an instruction file changes.

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::testing::{Call, Reply, Rig, Scenario, Step};
use kinet::{AgentEvent, Event};

use crate::support::{real_codex, run_turn};

const RULE: &str = "Prices are in cents.";
/// More user text than a compaction keeps.
const LONG: usize = 90_000;

/// A reply that fills the model's window, so that Codex compacts before its next request.
fn overflowing(step: Step) -> Reply {
    let mut reply = Reply::new([step]);
    reply.usage.input_tokens = 250_000;
    reply
}

fn compactions(events: &[Event]) -> usize {
    events.iter().filter(|event| matches!(event.body, AgentEvent::Compacted(_))).count()
}

fn copies(rig: &Rig, needle: &str) -> Vec<usize> {
    rig.model().requests().iter().map(|request| request.count(needle)).collect()
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_has_the_rules_once_after_a_compaction_in_mid_turn() -> Result<()> {
    let with_skill_name = format!("{RULE} Never $deploy.");
    // The sizes of the first two prompts: the rules stay, are pushed out, or head a message that is cut.
    for (rules, first, second) in [(RULE, 9, 9), (RULE, 9, LONG), (RULE, LONG, 9), (&with_skill_name, 9, LONG)] {
        let command = Step::Call(Call::shell("true"));
        let rig = Rig::new(real_codex(), Scenario::new().text("One.").reply(overflowing(command))).await?;
        rig.write("KINET.md", rules)?;
        let session = rig.session().open().await?;
        run_turn(&session, &"x".repeat(first)).await;
        assert_eq!(compactions(&run_turn(&session, &"y".repeat(second)).await), 1);
        run_turn(&session, "Again").await;
        assert_eq!(copies(&rig, RULE), [1; 4], "{rules} {first} {second}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_has_the_rules_once_after_a_compaction_between_turns() -> Result<()> {
    for (size, restart) in [(9, false), (LONG, false), (LONG, true)] {
        let rig =
            Rig::new(real_codex(), Scenario::new().text("One.").reply(overflowing(Step::Text("Two.".into())))).await?;
        rig.write("KINET.md", RULE)?;
        let mut session = rig.session().open().await?;
        run_turn(&session, "Hi").await;
        run_turn(&session, &"y".repeat(size)).await;
        if restart {
            session.close().await;
            session = rig.session().resume_latest().open().await?;
        }
        assert_eq!(compactions(&run_turn(&session, "Again").await), 1);
        run_turn(&session, "And again").await;
        assert_eq!(copies(&rig, RULE), [1; 4], "{size} {restart}");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_loads_a_skill_for_the_prompt_and_not_for_the_rules() -> Result<()> {
    let rig = Rig::new(real_codex(), Scenario::new()).await?;
    rig.write(
        ".agents/skills/deploy/SKILL.md",
        "---\nname: deploy\ndescription: Ships it\n---\nPush the red button.\n",
    )?;
    rig.write("KINET.md", "Never run $deploy on a Friday.")?;
    let session = rig.session().open().await?;
    run_turn(&session, "Hi").await;
    session.close().await;
    run_turn(&rig.session().resume_latest().open().await?, "Use $deploy").await;
    assert_eq!(copies(&rig, "Never run $deploy on a Friday."), [1, 1]);
    assert_eq!(copies(&rig, "Push the red button."), [0, 1]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_gets_an_edited_agents_file() -> Result<()> {
    for ephemeral in [false, true] {
        let rig = Rig::new(real_codex(), Scenario::new()).await?;
        rig.write("AGENTS.md", "Indent with tabs.")?;
        let session = rig.session().ephemeral(ephemeral).open().await?;
        run_turn(&session, "The first prompt").await;
        rig.write("AGENTS.md", "Indent with spaces.")?;
        run_turn(&session, "Again").await;
        assert_eq!(copies(&rig, "Indent with spaces."), [0, 1]);
        assert_eq!(copies(&rig, "The first prompt"), [1, 1]);
        assert_eq!(rig.home().join(".codex/sessions").exists(), !ephemeral);
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_has_the_agents_file_once_whatever_its_own_limit() -> Result<()> {
    let rig = Rig::new(real_codex(), Scenario::new()).await?;
    let config = rig.home().join(".codex/config.toml");
    std::fs::write(
        &config,
        std::fs::read_to_string(&config)?.replace("model = ", "project_doc_max_bytes = 0\nmodel = "),
    )?;
    rig.write("AGENTS.md", RULE)?;
    let events = run_turn(&rig.session().open().await?, "Hi").await;
    let status = events.iter().find_map(|event| match &event.body {
        AgentEvent::ContextInjected(context) => context.pieces.iter().find(|piece| piece.source == "AGENTS.md"),
        _ => None,
    });
    assert_eq!((status.map(|piece| piece.status), copies(&rig, RULE)), (Some(PieceStatus::Native), vec![1]));
    Ok(())
}
