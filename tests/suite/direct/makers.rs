//! What each maker's API demands of Direct, and what it tells of its models.

use anyhow::{Context, Result};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use kinet::event::{Outcome, StopReason};
use kinet::testing::{Api, Call, Reply, Rig, Scenario, Step, Target};
use kinet::tool::{Tool, ToolContext, ToolResult, ToolSpec};
use kinet::{AgentEvent, ErrorKind, Event, Session};
use serde_json::{Value, json};

use crate::direct::providers::{notices, with_config};
use crate::direct::wire::{entries, serve};
use crate::support::{ending, on_targets, run_turn};

/// A session on `model`, whose provider is at `url` and has `settings`.
async fn session_at(rig: &Rig, url: &str, model: &str, settings: &str) -> Result<Session> {
    let provider = model.split('/').next().unwrap_or_default();
    let config = format!("[providers.{provider}]\nbase_url = '{url}'\n{settings}");
    let runner = with_config(rig, &config)?.env("ANTHROPIC_API_KEY", "key").build()?;
    Ok(rig.session_on(&runner).model(model).open().await?)
}

fn last_body(rig: &Rig) -> Value {
    rig.model().requests().pop().map(|request| request.body).unwrap_or_default()
}

fn thinks_and_reads() -> Reply {
    Reply::new([Step::Reasoning("Look first.".into()), Step::Call(Call::read("a")), Step::Call(Call::read("b"))])
}

fn window(events: &[Event]) -> Option<u64> {
    ending(events).usage.as_ref()?.context_window
}

#[tokio::test]
async fn openais_newest_models_get_their_tools_on_responses_and_nothing_is_stored() -> Result<()> {
    let rig = Rig::new(Target::DirectResponses, Scenario::new().reply(thinks_and_reads()).text("Two.")).await?;
    let events = run_turn(&rig.session().model("openai/gpt-6").open().await?, "Go").await;
    assert_eq!((ending(&events).text.as_deref(), window(&events)), (Some("Two."), Some(272_000)));
    let body = last_body(&rig);
    let kinds: Vec<_> = body["input"].as_array().context("no input")?.iter().map(|item| &item["type"]).collect();
    let call = ["function_call", "function_call_output"];
    assert_eq!(kinds, ["message", "reasoning", call[0], call[0], call[1], call[1]]);
    assert!(body["input"][1]["encrypted_content"].is_string() && body["store"] == false, "{body}");

    let runner = with_config(&rig, "providers.openai.api = 'openai'")?.build()?;
    let events = run_turn(&rig.session_on(&runner).model("openai/gpt-6").open().await?, "Go").await;
    assert!(ending(&events).error.as_ref().is_some_and(|error| error.message.contains(r#"api = "responses""#)));
    Ok(())
}

#[tokio::test]
async fn a_stored_session_moves_between_all_three_wires() -> Result<()> {
    let script = (0..4).fold(Scenario::new(), |script, _| script.reply(thinks_and_reads()).text("Read.").end_turn());
    let rig = Rig::new(Target::DirectResponses, script).await?;
    let url = rig.model().url();
    let config = format!("[providers]\nanthropic.base_url = '{url}'\nown.base_url = '{url}/v1'");
    let runner = with_config(&rig, &config)?.build()?;
    let stops = [("openai", Api::Responses), ("anthropic", Api::Messages), ("own", Api::ChatCompletions)];
    for (turn, (provider, api)) in stops.into_iter().cycle().take(4).enumerate() {
        let builder = rig.session_on(&runner).model(format!("{provider}/m"));
        let session = if turn == 0 { builder } else { builder.resume_latest() }.open().await?;
        session.turn("Go on").finish().await?;
        session.close().await;
        let request = rig.model().requests().pop().context("no request")?;
        let counts = ["Go on", "Read.", "Look first."].map(|text| request.count(text));
        assert_eq!((request.api, counts), (api, [turn + 1, turn, 1 + turn / 3]));
    }
    Ok(())
}

#[tokio::test]
async fn a_server_that_refuses_summaries_or_reasoning_is_asked_without_them() -> Result<()> {
    let script = Scenario::new()
        .error(400, "Your organization must be verified to generate reasoning summaries.")
        .error(400, "Encrypted content is not supported with this model.");
    let rig = Rig::new(Target::DirectResponses, script).await?;
    rig.session().open().await?.turn("Go").finish().await?;
    let asked = |body: &Value| (body.get("reasoning").is_some(), body.get("include").is_some());
    let all: Vec<_> = rig.model().requests().iter().map(|request| asked(&request.body)).collect();
    assert_eq!(all, [(true, true), (false, true), (false, false)]);
    Ok(())
}

struct Either;

#[async_trait::async_trait]
impl Tool for Either {
    fn spec(&self) -> ToolSpec {
        let by = |name: &str| json!({"properties": {name: {"type": "string"}}, "required": [name]});
        ToolSpec::new("find", "Finds.", json!({"type": "object", "oneOf": [by("id"), by("title")]}))
    }

    async fn call(&self, _: Value, _: &ToolContext) -> Result<ToolResult, kinet::Error> {
        Ok("Found.".into())
    }
}

on_targets!(a_choice_at_the_root_of_a_tools_schema_is_flattened: direct_anthropic, direct_openai, direct_responses);
async fn a_choice_at_the_root_of_a_tools_schema_is_flattened(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    rig.session_on(&rig.builder().tool(Either).build()?).open().await?.turn("Go").finish().await?;
    let tools = last_body(&rig)["tools"].to_string();
    assert!(tools.contains(r#""properties":{"id":{"type":"string"},"title":{"type":"string"}}"#), "{tools}");
    assert!(tools.contains("must fit exactly one of these schemas") && !tools.contains(r#""oneOf""#), "{tools}");
    Ok(())
}

#[tokio::test]
async fn a_model_with_updates_is_asked_for_them_and_they_are_passed_on() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new().reply(thinks_and_reads()).text("Two.")).await?;
    let events = run_turn(&rig.session().model("anthropic/claude-opus-5-6").open().await?, "Go").await;
    assert!(
        events
            .iter()
            .any(|event| matches!(&event.body, AgentEvent::ReasoningCompleted(it) if it.text == "Look first."))
    );
    let request = rig.model().requests().pop().context("no request")?;
    assert!(request.headers["anthropic-beta"].starts_with("thinking-display-updates"));
    assert_eq!(
        (&request.body["thinking"]["display"], &request.body["max_tokens"]),
        (&json!("updates"), &json!(128_000))
    );
    assert_eq!(
        (&request.body["messages"][1]["content"][0]["type"], window(&events)),
        (&json!("thinking"), Some(1_000_000))
    );

    rig.session().model("anthropic/claude-opus-4-8").open().await?.turn("Go").finish().await?;
    assert_eq!(last_body(&rig).get("thinking"), None);
    Ok(())
}

on_targets!(effort_goes_where_the_api_takes_it: direct_anthropic, direct_openai, direct_responses);
async fn effort_goes_where_the_api_takes_it(target: Target) -> Result<()> {
    let place = match target {
        Target::DirectAnthropic => "/output_config/effort",
        Target::DirectOpenAi => "/reasoning_effort",
        _ => "/reasoning/effort",
    };
    let rig = Rig::new(target, Scenario::new()).await?;
    let config = "[providers]\nanthropic.reasoning_effort = 'low'\nopenai.reasoning_effort = 'low'";
    rig.session_on(&with_config(&rig, config)?.build()?).open().await?.turn("Go").finish().await?;
    assert_eq!(last_body(&rig).pointer(place), Some(&json!("low")));
    Ok(())
}

#[tokio::test]
async fn limits_come_from_the_provider_that_states_them() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new()).await?;
    let message = json!({"type": "message", "content": [], "stop_reason": "end_turn", "usage": {"input_tokens": 1}});
    let completion = json!({"choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 1}});
    let cases = [
        ("anthropic/claude-x", json!({"id": "claude-x", "max_input_tokens": 70_000, "max_tokens": 900}), &message),
        ("openrouter/a/b", json!({"data": [{"id": "a/c"}, {"id": "a/b", "context_length": 70_000}]}), &completion),
        ("mistral/m", json!({"data": [{"id": "m", "max_context_length": 70_000}]}), &completion),
        ("llamacpp/m", json!({"default_generation_settings": {"n_ctx": 70_000}}), &completion),
    ];
    for (model, stated, answer) in cases {
        let (url, bodies) = serve([&stated, answer].map(|body| body.to_string().into_response()).into()).await?;
        let events = run_turn(&session_at(&rig, &url, model, "").await?, "Hi").await;
        assert_eq!(window(&events), Some(70_000), "{model}");
        assert_eq!(entries(&bodies)[1].contains(r#""max_tokens":900"#), model.starts_with("anthropic"));
    }
    Ok(())
}

/// Runs a turn with a call on Messages, which leaves a rule after the result, and then one on `model`.
async fn after_another_provider(model: &str) -> Result<(Rig, Vec<Value>)> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new().read("src/a.txt").text("Read.")).await?;
    rig.write("src/a.txt", "A")?;
    rig.write("src/KINET.md", "Keep it short.")?;
    let provider = model.split('/').next().unwrap_or_default();
    let runner = with_config(&rig, &format!("providers.{provider}.base_url = '{}/v1'", rig.model().url()))?.build()?;
    let session = rig.session_on(&runner).open().await?;
    session.turn("Go").finish().await?;
    session.close().await;
    rig.session_on(&runner).model(model).resume_latest().open().await?.turn("Again").finish().await?;
    let messages = last_body(&rig)["messages"].as_array().context("no messages")?.clone();
    Ok((rig, messages))
}

#[tokio::test]
async fn deepseek_gets_reasoning_on_replies_that_it_did_not_write() -> Result<()> {
    // A gateway's name does not tell, so it learns from one refusal.
    for (model, requests) in [("deepseek/deepseek-v4", 3), ("gateway/deepseek-v4", 4)] {
        assert_eq!(after_another_provider(model).await?.0.model().requests().len(), requests);
    }
    Ok(())
}

#[tokio::test]
async fn mistral_and_gemini_get_another_providers_calls_in_their_own_form() -> Result<()> {
    let (_, messages) = after_another_provider("mistral/m").await?;
    let roles: Vec<_> = messages.iter().map(|message| &message["role"]).collect();
    assert_eq!(roles[2..6], ["assistant", "tool", "assistant", "user"]);
    let id = &messages[2]["tool_calls"][0]["id"];
    assert_eq!((id.as_str().map(str::len), id), (Some(9), &messages[3]["tool_call_id"]));

    let (_, messages) = after_another_provider("gemini/m").await?;
    assert!(messages[2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"].is_string());
    Ok(())
}

#[tokio::test]
async fn azure_is_reached_by_its_resources_address() -> Result<()> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let builder = rig.builder().env("AZURE_OPENAI_ENDPOINT", format!("http://{}/", listener.local_addr()?));
    let echo = |headers: axum::http::HeaderMap| async move {
        let text = json!({"type": "output_text", "text": headers["authorization"].to_str().ok()});
        axum::Json(json!({"output": [{"type": "message", "content": [text]}]}))
    };
    let router = axum::Router::new().route("/openai/v1/responses", axum::routing::post(echo));
    tokio::spawn(async { axum::serve(listener, router).await });
    let runner = builder.env("AZURE_OPENAI_API_KEY", "own").build()?;
    let end = rig.session_on(&runner).model("azure/mine").open().await?.turn("Go").finish().await?;
    assert_eq!(end.text.as_deref(), Some("Bearer own"));
    Ok(())
}

#[tokio::test]
async fn the_output_limit_has_the_name_that_the_server_takes() -> Result<()> {
    let wrong = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
    let cases = [
        ("own/gpt-5.5", Scenario::new(), "max_completion_tokens"),
        ("own/m", Scenario::new(), "max_tokens"),
        ("own/m", Scenario::new().error(400, wrong), "max_completion_tokens"),
    ];
    for (model, script, name) in cases {
        let rig = Rig::new(Target::DirectOpenAi, script).await?;
        let session = session_at(&rig, &format!("{}/v1", rig.model().url()), model, "max_output_tokens = 9").await?;
        session.turn("Go").finish().await?;
        assert_eq!(last_body(&rig)[name], 9);
    }
    Ok(())
}

#[tokio::test]
async fn a_spend_limit_is_a_quota_and_geminis_overflow_is_too_large() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new()).await?;
    let enforced = json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}});
    let too_many = "The input token count (9) exceeds the maximum number of tokens allowed (8).";
    let cases = [
        (400, json!({"error": {"message": "You have reached your specified API usage limits."}}), ErrorKind::Quota),
        (429, json!({"error": enforced}), ErrorKind::Quota),
        (400, json!([{"error": {"code": 400, "message": too_many}}]), ErrorKind::InputTooLarge),
    ];
    for (status, body, kind) in cases {
        let refusal = || (StatusCode::from_u16(status).unwrap_or_default(), body.to_string()).into_response();
        let (url, _) = serve(vec![refusal(), refusal()]).await?;
        let events = run_turn(&session_at(&rig, &url, "own/m", "").await?, "Hi").await;
        assert_eq!(
            (ending(&events).error.as_ref().map(|error| error.kind), notices(&events, "retry").len()),
            (Some(kind), 0)
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_unchecked_reply_runs_no_call_and_a_refusal_gives_its_reason() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new()).await?;
    let call = json!({"type": "tool_use", "id": "1", "name": "write", "input": {"path": "made", "content": ""}});
    let replies = [
        json!({"type": "message", "content": [call], "stop_reason": "schema_enforcement_failed"}),
        json!({"type": "message", "stop_reason": "refusal", "stop_details": {"explanation": "It could do harm."}}),
    ];
    let (url, _) = serve(replies.map(|body| body.to_string().into_response()).into()).await?;
    let events = run_turn(&session_at(&rig, &url, "anthropic/m", "").await?, "Hi").await;
    assert_eq!((ending(&events).outcome, ending(&events).stop_reason), (Outcome::Completed, Some(StopReason::Refusal)));
    assert_eq!(notices(&events, "refusal"), ["the model refused: It could do harm."]);
    assert!(notices(&events, "retry").len() == 1 && !rig.project().join("made").exists());
    Ok(())
}
