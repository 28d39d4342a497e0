//! A `request_id` names a turn: to repeat its prompt safely, or to cancel it.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use kinet::Prompt;
use kinet::event::Outcome;
use kinet::testing::{Rig, Scenario};
use serde_json::{Value, json};

use crate::support::direct_anthropic;
use crate::support::served::Served;

#[tokio::test]
async fn a_repeated_prompt_starts_nothing_and_gives_the_same_events() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().text("Once.")).await?;
    let (session, prompt) = (rig.session().open().await?, Prompt::new("Go").request_id("r1"));
    let (first, while_queued) = (session.turn(prompt.clone()), session.turn(prompt.clone().model("anthropic/other")));
    let first: Vec<_> = first.collect().await;
    assert_eq!(
        (while_queued.collect::<Vec<_>>().await, session.model()),
        (first.clone(), Some("anthropic/scripted".into()))
    );
    let id = session.id().to_owned();
    session.close().await;
    assert_eq!(rig.session().resume(id).open().await?.turn(prompt).collect::<Vec<_>>().await, first);
    assert_eq!(rig.model().requests().len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_server_answers_a_repeat_as_it_did_the_first_time_even_after_a_kill() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().text("Hm").pause(Duration::from_secs(600))).await?;
    let mut served = Served::start(&rig, &[]).await?;
    served.call("POST /sessions", json!({ "id": "tea" })).await?;
    let (route, prompt) = ("POST /sessions/tea/turns", json!({ "text": "Go", "request_id": "r1" }));
    let first = served.try_call(route, prompt.clone()).await?;
    served.follow("tea", 0).await?.until(|event| matches!(event, kinet::AgentEvent::TextDelta(_))).await?;
    assert_eq!(served.try_call(route, prompt.clone()).await?, first);
    served.process.kill().await?;
    let served = Served::start(&rig, &[]).await?;
    assert_eq!(served.try_call(route, prompt).await?, first);
    let info = served.call("GET /sessions/tea", Value::Null).await?;
    assert_eq!((&info["turns"], &info["in_turn"], rig.model().requests().len()), (&json!(1), &json!(false), 1));
    Ok(())
}

#[tokio::test]
async fn a_cancel_can_name_a_queued_turn() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let session = rig.session().open().await?;
    let [kept, withdrawn] = ["kept", "withdrawn"].map(|id| session.turn(Prompt::new(id).request_id(id)));
    assert_eq!(["withdrawn", "unknown"].map(|id| session.handle().cancel_request(id)), [true, false]);
    assert_eq!(
        [kept.finish().await?.outcome, withdrawn.finish().await?.outcome],
        [Outcome::Completed, Outcome::Cancelled]
    );
    assert_eq!(rig.model().requests().len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_withdrawn_prompt_frees_its_id_and_its_model_stays_chosen() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let session = rig.session().open().await?;
    let _running = session.turn("Go");
    for model in ["anthropic/first", "anthropic/second"] {
        let _queued = session.turn(Prompt::new("Later").request_id("r1").model(model));
        assert!(session.withdraw("r1"));
    }
    let id = session.id().to_owned();
    session.close().await;
    let resumed = rig.runner().default_session().resume(id).lazy(true).open().await?;
    assert_eq!(resumed.model().as_deref(), Some("anthropic/second"));
    Ok(())
}
