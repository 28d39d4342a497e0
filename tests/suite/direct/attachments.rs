//! Images and schemas in Direct's requests, and providers that cannot take them.

use anyhow::Result;
use kinet::Prompt;
use kinet::testing::{Call, Reply, Rig, Scenario, Step, Target};
use kinet::tool::Image;
use serde_json::{Value, json};

use crate::direct::providers::{notices, with_config};
use crate::sessions::attachments::PNG;
use crate::support::{ending, on_targets, run_turn};

const STRICT: &str = "[providers]\nanthropic.strict_schemas = true\nopenai.strict_schemas = true";

fn image_block(rig: &Rig, image: &Image) -> Value {
    match rig.target() {
        Target::DirectAnthropic => {
            json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image.base64()}})
        }
        Target::DirectResponses => json!({"type": "input_image", "image_url": image.data_url()}),
        _ => json!({"type": "image_url", "image_url": {"url": image.data_url()}}),
    }
}

fn last_messages(rig: &Rig) -> Vec<Value> {
    let field = if matches!(rig.target(), Target::DirectResponses) { "input" } else { "messages" };
    rig.model().requests().last().and_then(|request| request.body[field].as_array().cloned()).unwrap_or_default()
}

/// The schema that each request asked the provider to enforce.
fn enforced(rig: &Rig) -> Vec<Option<Value>> {
    let places = ["/output_config/format/schema", "/response_format/json_schema/schema", "/text/format/schema"];
    let requests = rig.model().requests();
    requests.iter().map(|request| places.iter().find_map(|place| request.body.pointer(place).cloned())).collect()
}

fn cents(property: Value) -> Value {
    json!({"type": "object", "properties": {"cents": property}, "required": ["cents"], "additionalProperties": false})
}

on_targets!(the_image_of_a_prompt_is_sent_again_after_a_resume: direct_anthropic, direct_openai, direct_responses);
async fn the_image_of_a_prompt_is_sent_again_after_a_resume(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let image = Image::from_bytes("large.png", &[PNG, &[0; 50_000]].concat())?;
    let session = rig.session().open().await?;
    session.turn(Prompt::new("Look").image(image.clone())).finish().await?;
    session.close().await;
    let events = run_turn(&rig.session().resume_latest().open().await?, "Again").await;
    assert_eq!(notices(&events, "prompt_cut").len(), 0);
    let first = last_messages(&rig).into_iter().find(|message| message["role"] == "user").unwrap_or_default();
    assert!(first["content"].as_array().is_some_and(|blocks| blocks.contains(&image_block(&rig, &image))));
    Ok(())
}

on_targets!(the_image_of_a_tool_result_does_not_split_its_batch: direct_anthropic, direct_openai, direct_responses);
async fn the_image_of_a_tool_result_does_not_split_its_batch(target: Target) -> Result<()> {
    let batch = Reply::new(["pixel.png", "absent"].map(|path| Step::Call(Call::read(path))));
    let rig = Rig::new(target, Scenario::new().reply(batch)).await?;
    let block = image_block(&rig, &Image::load(rig.write("pixel.png", PNG)?)?);
    run_turn(&rig.session().open().await?, "Look").await;
    let messages = last_messages(&rig);
    let [.., first, second, last] = &messages[..] else { panic!("{messages:?}") };
    if matches!(rig.target(), Target::DirectAnthropic) {
        assert_eq!((&last["content"][0]["content"][0], &last["content"][1]["type"]), (&block, &json!("tool_result")));
    } else if matches!(rig.target(), Target::DirectResponses) {
        assert_eq!((&second["output"][1], &last["type"]), (&block, &json!("function_call_output")));
    } else {
        assert!([first, second].iter().all(|result| result["role"] == "tool" && result["content"].is_string()));
        assert_eq!((&last["role"], &last["content"][1]), (&json!("user"), &block));
    }
    Ok(())
}

on_targets!(a_rejected_image_draws_a_warning_and_does_not_fail_later_turns: direct_anthropic, direct_openai, direct_responses);
async fn a_rejected_image_draws_a_warning_and_does_not_fail_later_turns(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().error(500, "image input is not supported")).await?;
    let (session, image) = (rig.session().open().await?, Image::from_bytes("pixel.png", PNG)?);
    let events: Vec<_> = futures::StreamExt::collect(session.turn(Prompt::new("Look").image(image.clone()))).await;
    assert_eq!((notices(&events, "images_dropped").len(), &ending(&events).error), (1, &None));
    session.turn("Again").finish().await?;
    let requests = rig.model().requests();
    let sent: Vec<_> = requests.iter().map(|request| request.body.to_string().contains(image.base64())).collect();
    assert_eq!((sent, requests[2].count("pixel.png could not be shown")), (vec![true, false, false], 1));
    Ok(())
}

on_targets!(only_the_image_that_was_too_large_is_dropped: direct_anthropic, direct_openai, direct_responses);
async fn only_the_image_that_was_too_large_is_dropped(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().error(400, "image exceeds 5 MB maximum")).await?;
    let image = |name, fill, size| Image::from_bytes(name, &[PNG, &vec![fill; size]].concat());
    let [large, small, later] = [image("large.png", 1, 9000)?, image("small.png", 2, 90)?, image("later.png", 3, 90)?];
    let session = rig.session().open().await?;
    session.turn(Prompt::new("Look").image(large.clone()).image(small.clone())).finish().await?;
    session.turn(Prompt::new("And").image(later.clone())).finish().await?;
    let sent = json!(last_messages(&rig)).to_string();
    assert_eq!([large, small, later].map(|image| sent.contains(image.base64())), [false, true, true]);
    Ok(())
}

on_targets!(a_schema_is_enforced_beside_the_tools_and_for_its_turn_alone: direct_anthropic, direct_openai, direct_responses);
async fn a_schema_is_enforced_beside_the_tools_and_for_its_turn_alone(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().read("absent").text(r#"{"cents":5}"#)).await?;
    let session = rig.session_on(&with_config(&rig, STRICT)?.build()?).open().await?;
    let schema = cents(json!({"type": "integer"}));
    assert_eq!(
        session.turn(Prompt::new("Go").schema(schema.clone())).finish().await?.output,
        Some(json!({"cents": 5}))
    );
    session.turn("Thanks").finish().await?;
    assert_eq!(enforced(&rig), [Some(schema.clone()), Some(schema), None]);
    assert!(rig.model().requests()[0].tools().contains(&"read".to_owned()));
    Ok(())
}

on_targets!(a_schema_that_the_provider_cannot_enforce_is_asked_for_in_words: direct_anthropic, direct_openai, direct_responses);
async fn a_schema_that_the_provider_cannot_enforce_is_asked_for_in_words(target: Target) -> Result<()> {
    let (plain, bounded) = (cents(json!({"type": "integer"})), cents(json!({"type": "integer", "minimum": 1})));
    let takes_bounds = !matches!(target, Target::DirectAnthropic);
    let cases = [
        ("", Scenario::new(), plain.clone(), vec![false]),
        (STRICT, Scenario::new(), cents(json!({"not": {"type": "string"}})), vec![false]),
        (STRICT, Scenario::new(), bounded, vec![takes_bounds]),
        (STRICT, Scenario::new().error(400, "Schema is too complex"), plain, vec![true, false]),
    ];
    for (config, scenario, schema, expected) in cases {
        let rig = Rig::new(target.clone(), scenario.text(r#"{"cents":5}"#)).await?;
        let session = rig.session_on(&with_config(&rig, config)?.build()?).open().await?;
        let end = session.turn(Prompt::new("Go").schema(schema.clone())).finish().await?;
        assert_eq!((end.output, rig.received().matches(&schema.to_string()).count()), (Some(json!({"cents": 5})), 1));
        assert_eq!(enforced(&rig).iter().map(Option::is_some).collect::<Vec<_>>(), expected, "{schema}");
    }
    Ok(())
}
