//! Sequences in which a piece could be lost or doubled.

use std::fs;

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::testing::{Call, Cli, Reply, Rig, Scenario, Step, Target};
use kinet::{Access, AgentEvent, ErrorKind, Prompt};

use crate::support::hooks::{REFUSAL_REASON, refuse_prompts_with};
use crate::support::observe::{copies, pick, status_of};
use crate::support::{direct_anthropic, on_targets, run_turn, with_clis};

const FILE: &str = ".cursor/rules/sql.mdc";
const RULE: &str = "Name every constraint.";
const WITHDRAWAL: &str = "[The earlier text of .cursor/rules/sql.mdc is withdrawn";

fn write_rule(rig: &Rig, condition: &str) -> Result<()> {
    Ok(rig.write(FILE, format!("---\n{condition}\n---\n{RULE}\n")).map(drop)?)
}

fn too_long() -> Step {
    Step::error(400, "prompt is too long").with_code("context_length_exceeded")
}

fn overflowing(step: Step) -> Reply {
    let mut reply = Reply::new([step]);
    reply.usage.input_tokens = 990_000;
    reply
}

async fn a_rule_that_headed_a_rejected_prompt_comes_with_the_next(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().step(too_long()).repeat()).await?;
    write_rule(&rig, "globs: *.sql")?;
    let session = rig.session().open().await?;
    assert_eq!(session.turn("Look at a.sql").finish().await.unwrap_err().kind, ErrorKind::InputTooLarge);
    rig.model().push(Scenario::new());
    session.turn("Go on").finish().await?;
    assert_eq!(copies(&rig, RULE), 1);
    Ok(())
}
on_targets!(a_rule_that_headed_a_rejected_prompt_comes_with_the_next: direct_anthropic, direct_openai, direct_responses, real_claude, real_codex);

#[tokio::test]
async fn a_handoff_that_headed_a_rejected_prompt_comes_with_the_next() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().step(too_long())).await?;
    let fixture = kinet::testing::Fixture::new(Cli::Claude, crate::support::KINET, Scenario::new().text("Oolong."))?;
    let runner = rig.builder().engine_command("claude", fixture.command()).build()?;
    let session = rig.session_on(&runner).open().await?;
    session.turn(Prompt::new("Which tea?").engine("claude")).finish().await?;
    session.turn(Prompt::new("Too much").engine("direct")).finish().await.unwrap_err();
    session.turn("Go on").finish().await?;
    assert_eq!((copies(&rig, "Oolong."), copies(&rig, "Too much")), (1, 0));
    Ok(())
}

async fn a_delivered_rule_follows_a_change_of_its_condition(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    write_rule(&rig, "globs: *.sql")?;
    let session = rig.session().open().await?;
    session.turn("Look at a.sql").finish().await?;

    write_rule(&rig, "alwaysApply: true")?;
    assert_eq!(status_of(&run_turn(&session, "Go on").await, FILE), Some(PieceStatus::Unchanged));
    assert_eq!((copies(&rig, RULE), copies(&rig, WITHDRAWAL)), (1, 0));

    write_rule(&rig, "alwaysApply: false")?;
    for prompt in ["And on", "And on again"] {
        session.turn(prompt).finish().await?;
        assert_eq!((copies(&rig, RULE), copies(&rig, WITHDRAWAL)), (1, 1));
    }
    Ok(())
}
on_targets!(a_delivered_rule_follows_a_change_of_its_condition);

async fn what_a_compaction_kept_is_withdrawn_when_its_file_goes(target: Target) -> Result<()> {
    let (is_direct, tool) = (target.engine() == "direct", || Step::Call(Call::shell("true")));
    let scenario = Scenario::new().text("One.").end_turn();
    let scenario = if is_direct { scenario.step(tool()).step(too_long()) } else { scenario.reply(overflowing(tool())) };
    let rig = Rig::new(target, scenario).await?;
    write_rule(&rig, "globs: *.sql")?;
    rig.write(".kinet/config.toml", "[context]\nmax_memory_chars = 300\n")?;
    for tea in ["sencha", "oolong"] {
        rig.write(format!(".kinet/memory/{tea}.md"), format!("The {tea} is on the top shelf. {}", "Yes. ".repeat(30)))?;
    }
    let session = rig.session().access(Access::Full).open().await?;
    session.turn("Words. ".repeat(500)).finish().await?;
    assert_eq!(pick!(run_turn(&session, "Is sencha in a.sql?").await, Compacted).len(), 1);

    fs::remove_file(rig.project().join(FILE))?;
    fs::remove_file(rig.project().join(".kinet/memory/sencha.md"))?;
    session.turn("Go on").finish().await?;
    assert_eq!([WITHDRAWAL, "sencha.md is withdrawn"].map(|text| copies(&rig, text)), [1, 1]);
    Ok(())
}
on_targets!(what_a_compaction_kept_is_withdrawn_when_its_file_goes: direct_anthropic, direct_openai, direct_responses, real_claude, real_codex);

async fn a_rule_that_a_compaction_at_the_start_of_a_turn_took_comes_again(target: Target) -> Result<()> {
    let full = overflowing(Step::Text("Two.".into()));
    let rig = Rig::new(target, Scenario::new().text("One.").reply(full)).await?;
    write_rule(&rig, "globs: *.sql")?;
    let session = rig.session().open().await?;
    session.turn("Look at a.sql").finish().await?;
    session.turn("y".repeat(100_000)).finish().await?;
    assert_eq!((pick!(run_turn(&session, "Go on").await, Compacted).len(), copies(&rig, RULE)), (1, 0));
    for prompt in ["Look at b.sql", "Look at c.sql"] {
        session.turn(prompt).finish().await?;
        assert_eq!(copies(&rig, RULE), 1);
    }
    Ok(())
}
on_targets!(a_rule_that_a_compaction_at_the_start_of_a_turn_took_comes_again: real_claude, real_codex);

async fn a_sub_agents_compaction_takes_nothing_from_the_main_agent(target: Target) -> Result<()> {
    let tool = || Step::Call(Call::shell("true"));
    let helper = Scenario::new().step(tool()).step(tool()).reply(overflowing(tool())).text("Helped.");
    let rig = Rig::new(target, Scenario::new().agent("Help out", helper)).await?;
    write_rule(&rig, "globs: *.sql")?;
    let session = rig.session().access(Access::Full).open().await?;
    let events = run_turn(&session, "Look at a.sql").await;
    assert!(rig.model().all_requests().iter().any(|request| request.purpose == kinet::testing::Purpose::Compaction));
    assert!(events.iter().all(|event| event.agent.is_some() || !matches!(event.body, AgentEvent::Compacted(_))));
    assert_eq!(status_of(&run_turn(&session, "Look at b.sql").await, FILE), Some(PieceStatus::Unchanged));
    assert_eq!(copies(&rig, RULE), 1);
    Ok(())
}
on_targets!(a_sub_agents_compaction_takes_nothing_from_the_main_agent: real_claude, real_codex);

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_guidance_outlives_a_prompt_that_a_hook_refused_and_the_prompt_does_not() -> Result<()> {
    for cli in [Cli::Claude, Cli::Codex] {
        let rig = Rig::new(direct_anthropic(), Scenario::new().text("Oolong.")).await?;
        let runner = with_clis(&rig)?.build()?;
        refuse_prompts_with(&rig, cli, "PASSWORD").await?;
        rig.write("KINET.md", RULE)?;
        let session = rig.session_on(&runner).open().await?;
        session.turn("Which tea?").finish().await?;
        let refusal = session.turn(Prompt::new("My PASSWORD is 1234").engine(cli.name())).finish().await.unwrap_err();
        assert!(refusal.kind == ErrorKind::PromptRefused && refusal.message.contains(REFUSAL_REASON), "{refusal:?}");

        session.turn("Go on").finish().await?;
        assert_eq!((copies(&rig, "Oolong."), copies(&rig, RULE)), (1, 1), "{cli:?}");
        session.turn(Prompt::new("And you").engine("direct")).finish().await?;
        let fork = runner.session("direct").resume(session.id()).ephemeral(true).open().await?;
        fork.turn("And in a fork").finish().await?;
        assert!(rig.model().all_requests().iter().all(|request| request.count("PASSWORD") == 0), "{cli:?}");
    }
    Ok(())
}
