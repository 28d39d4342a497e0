//! What Direct sends of a conversation's past.

use anyhow::Result;
use futures::StreamExt;
use kinet::blocks::PieceStatus;
use kinet::event::{Outcome, StopReason};
use kinet::testing::{Call, Reply, Rig, Role, Scenario, ScriptedModel, Step, Target};
use kinet::{Access, AgentEvent, Prompt};

use crate::support::{ending, on_targets, run_turn};

/// The last request's messages after the system prompt.
fn conversation(rig: &Rig) -> Vec<(Role, String)> {
    let requests = rig.model().requests();
    let messages = requests.last().into_iter().flat_map(|request| &request.messages()[1..]);
    messages.map(|message| (message.role, message.text.clone())).collect()
}

on_targets!(new_memory_replaces_the_old_and_leaves_the_system_prompt_alone: direct_anthropic, direct_openai, direct_responses);
async fn new_memory_replaces_the_old_and_leaves_the_system_prompt_alone(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let session = rig.session().rules("Be brief.").memory("Old fact.").open().await?;
    run_turn(&session, "One").await;
    session.close().await;
    let session = rig.session().resume_latest().rules("Be brief.").memory("New fact.").open().await?;
    let pieces = run_turn(&session, "Two").await.into_iter().flat_map(|event| match event.body {
        AgentEvent::ContextInjected(injected) => injected.pieces,
        _ => Vec::new(),
    });
    assert_eq!(pieces.map(|piece| piece.status).collect::<Vec<_>>(), [PieceStatus::Unchanged, PieceStatus::Injected]);
    let requests = rig.model().requests();
    assert_eq!(requests[0].system(), requests[1].system());
    assert_eq!((requests[1].count("Old fact."), requests[1].count("New fact.")), (0, 1));
    assert!(conversation(&rig)[0].1.ends_with("New fact.\n\nOne"));
    Ok(())
}

on_targets!(each_request_begins_with_the_one_before: direct_anthropic, direct_openai, direct_responses);
async fn each_request_begins_with_the_one_before(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().reasoning("Hm.").text("Looking.").read("KINET.md")).await?;
    rig.write("KINET.md", "Be brief.")?;
    let session = rig.session().memory("A fact.").ephemeral(true).open().await?;
    for turn in 0..10 {
        run_turn(&session, &format!("Turn {turn}")).await;
        session.close_engine();
    }
    let requests = rig.model().requests();
    assert_eq!(requests.len(), 11);
    for pair in requests.windows(2) {
        let [before, after] = [&pair[0], &pair[1]].map(|request| {
            let parts = ["tools", "system", "messages"].map(|name| request.body[name].to_string());
            parts.concat().replace(r#","cache_control":{"type":"ephemeral"}"#, "")
        });
        assert!(after.starts_with(before.trim_end_matches(']')), "{before}\n{after}");
    }
    Ok(())
}

on_targets!(a_cancelled_batch_leaves_no_call_without_a_result: direct_anthropic, direct_openai, direct_responses);
async fn a_cancelled_batch_leaves_no_call_without_a_result(target: Target) -> Result<()> {
    let calls = ["true", "echo waiting; sleep 300", "touch never"];
    let batch = Reply::new(calls.map(|command| Step::Call(Call::shell(command))));
    let rig = Rig::new(target, Scenario::new().reply(batch)).await?;
    let session = rig.session().access(Access::Full).open().await?;
    let mut turn = session.turn("One");
    while let Some(event) = turn.next().await {
        if matches!(event.body, AgentEvent::ToolOutput(_)) {
            turn.cancel();
        }
    }
    session.close().await;
    run_turn(&rig.session().resume_latest().open().await?, "Two").await;
    let request = &rig.model().requests()[1];
    assert_eq!((request.count("[no output]"), request.count("This call was interrupted")), (1, 2));
    assert_eq!(conversation(&rig).last(), Some(&(Role::User, "Two".to_owned())));
    assert!(!rig.project().join("never").exists());
    Ok(())
}

on_targets!(reasoning_goes_back_only_to_its_provider: direct_anthropic, direct_openai, direct_responses);
async fn reasoning_goes_back_only_to_its_provider(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().reasoning("A private thought.").read("absent")).await?;
    let url = rig.model().url();
    let builder = rig.builder().env("ANTHROPIC_BASE_URL", url).env("OPENAI_BASE_URL", format!("{url}/v1"));
    let runner = builder.key("anthropic", ScriptedModel::KEY).key("openai", ScriptedModel::KEY).build()?;
    let session = rig.session_on(&runner).open().await?;
    run_turn(&session, "One").await;
    session.close().await;
    let session = rig.session_on(&runner).resume_latest().open().await?;
    for model in ["anthropic/scripted", "openai/scripted"] {
        session.turn(Prompt::new("More").model(model)).finish().await?;
        let is_origin = rig.target().model_name() == Some(model);
        assert_eq!(rig.received().matches("A private thought.").count(), usize::from(is_origin), "{model}");
        assert!(rig.received().contains("absent does not exist"));
    }
    Ok(())
}

#[tokio::test]
async fn thinking_that_the_provider_rejects_is_dropped_for_good() -> Result<()> {
    let stale = "messages.1.content.0: Invalid `signature` in `thinking` block.";
    let scenario =
        Scenario::new().reasoning("Old.").text("A.").end_turn().error(400, stale).reasoning("New.").text("B.");
    let rig = Rig::new(Target::DirectAnthropic, scenario).await?;
    let session = rig.session().open().await?;
    for prompt in ["One", "Two", "Three"] {
        session.turn(prompt).finish().await?;
        session.close_engine();
    }
    let sent: Vec<_> = rig.model().requests().iter().map(|request| request.text_of(Role::Reasoning)).collect();
    assert_eq!(sent, ["", "Old.", "", "New."]);
    Ok(())
}

#[tokio::test]
async fn a_prompt_that_does_not_fit_does_not_burden_the_next_turn() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new().error(400, "prompt is too long")).await?;
    let session = rig.session().open().await?;
    assert_eq!(ending(&run_turn(&session, "Huge").await).outcome, Outcome::Failed);
    session.close_engine();
    run_turn(&session, "Small").await;
    assert_eq!(conversation(&rig), [(Role::User, "Small".to_owned())]);
    Ok(())
}

#[tokio::test]
async fn a_call_in_a_cut_reply_is_neither_run_nor_kept() -> Result<()> {
    let write = Step::Call(Call::write("half", "x"));
    let cut = Reply::new([Step::Text("Writing.".to_owned()), write, Step::MaxTokens]);
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new().reply(cut)).await?;
    let session = rig.session().open().await?;
    assert_eq!(ending(&run_turn(&session, "One").await).stop_reason, Some(StopReason::MaxTokens));
    run_turn(&session, "Two").await;
    let roles: Vec<_> = conversation(&rig).into_iter().map(|(role, _)| role).collect();
    assert_eq!(roles, [Role::User, Role::Assistant, Role::User]);
    assert!(!rig.project().join("half").exists());
    Ok(())
}

on_targets!(a_message_in_mid_turn_follows_the_results_of_its_step: direct_anthropic, direct_openai, direct_responses);
async fn a_message_in_mid_turn_follows_the_results_of_its_step(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().shell("echo waiting; until [ -e go ]; do sleep 0.01; done")).await?;
    let session = rig.session().access(Access::Full).open().await?;
    let mut turn = session.turn("One");
    while turn.next().await.is_some_and(|event| !matches!(event.body, AgentEvent::ToolOutput(_))) {}
    let steered = session.handle().steer("Also this");
    rig.write("go", "")?;
    let (steered, end) = tokio::join!(steered, turn.finish());
    steered.and(end)?;
    let expected = [(Role::ToolResult, "waiting\n".to_owned()), (Role::User, "Also this".to_owned())];
    assert!(conversation(&rig).windows(2).any(|pair| pair == expected), "{:?}", conversation(&rig));
    Ok(())
}

#[tokio::test]
async fn a_fork_has_the_words_of_a_cancelled_answer_and_leaves_its_source_alone() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new().text("Half").step(Step::PauseMs(300_000))).await?;
    let session = rig.session().open().await?;
    let (id, mut turn) = (session.id().to_owned(), session.turn("One"));
    while let Some(event) = turn.next().await {
        if matches!(event.body, AgentEvent::TextDelta(_)) {
            turn.cancel();
        }
    }
    session.close().await;
    for (fork, prompt) in [(true, "Fork"), (false, "Source")] {
        run_turn(&rig.session().resume(&id).fork(fork).open().await?, prompt).await;
        let texts: Vec<_> = conversation(&rig).into_iter().map(|(_, text)| text).collect();
        assert_eq!(texts, ["One", "Half", prompt]);
    }
    Ok(())
}
