//! What guidance costs in tokens: the size of kinet's own tools, and the provider's cache.

use anyhow::Result;
use kinet::Access;
use kinet::testing::{Rig, Scenario, Target};
use serde_json::Value;

use crate::support::observe::copies;
use crate::support::{direct_anthropic, on_targets, run_turn};

#[tokio::test]
async fn kinets_own_tools_take_two_kilobytes_and_tell_the_rest_when_asked() -> Result<()> {
    let scenario =
        Scenario::new().text("Hi.").end_turn().call("knowledge_propose", serde_json::json!({ "slug": "tea" }));
    let rig = Rig::new(direct_anthropic(), scenario).await?;
    for discovers in [false, true] {
        run_turn(&rig.session().discovery(discovers).open().await?, "Go").await;
    }
    let sizes: Vec<_> = rig.model().requests().iter().map(|request| request.body["tools"].to_string().len()).collect();
    assert!((1000..=2048).contains(&(sizes[1] - sizes[0])), "{sizes:?}");
    assert_eq!(copies(&rig, "`references`"), 1);
    Ok(())
}

on_targets!(
    each_request_repeats_the_one_before: direct_anthropic, direct_openai, direct_responses, real_claude, real_codex,
    real_gemini, real_opencode
);
async fn each_request_repeats_the_one_before(target: Target) -> Result<()> {
    let turn = |script: Scenario, number| script.read(format!("part{}/a.txt", number % 5)).text("Read.").end_turn();
    let rig = Rig::new(target, (0..20).fold(Scenario::new(), turn)).await?;
    rig.write("KINET.md", "Prices are in cents.")?;
    for number in 0..20 {
        rig.write(format!("part{number}/a.txt"), "A part.")?;
        rig.write(
            format!(".cursor/rules/{number}.mdc"),
            format!("---\nglobs: part{number}/*\n---\nGLOB-RULE-{number}."),
        )?;
        rig.write(
            format!(".kinet/memory/note-{number}.md"),
            format!("MEMORY about topic{number}. {}", "Filler. ".repeat(70)),
        )?;
    }
    let session = rig.session().access(Access::Full).open().await?;
    for number in 0..20 {
        run_turn(&session, &format!("What of topic{number}?")).await;
    }
    assert_eq!(["GLOB-RULE-4.", "MEMORY about topic19."].map(|text| copies(&rig, text)), [1, 1]);
    let requests = rig.model().requests();
    assert_eq!(requests.len(), 40);
    for (number, pair) in requests.windows(2).enumerate() {
        assert!(pair[1].text().starts_with(&pair[0].text()), "request {number} is not repeated");
        assert_eq!(without_marks(&pair[0].body["tools"]), without_marks(&pair[1].body["tools"]));
    }
    Ok(())
}

/// The marks that ask for caching move on with each request, and are no part of what is cached.
fn without_marks(tools: &Value) -> Vec<Value> {
    let mut tools = tools.as_array().cloned().unwrap_or_default();
    tools.iter_mut().filter_map(Value::as_object_mut).for_each(|tool| drop(tool.remove("cache_control")));
    tools
}
