//! How Direct picks a provider, proves who it is, and takes a provider's failures.

use anyhow::{Context, Result};
use kinet::event::Outcome;
use kinet::testing::{Rig, Scenario, ScriptedModel, Step, Target};
use kinet::{Access, AgentEvent, ErrorKind, Event, Runner};

use crate::support::{ending, kinet_run, on_targets, run_turn};

pub fn notices<'a>(events: &'a [Event], code: &str) -> Vec<&'a str> {
    let notices = events.iter().filter_map(|event| match &event.body {
        AgentEvent::Notice(notice) if notice.code == code => Some(notice.message.as_str()),
        _ => None,
    });
    notices.collect()
}

pub fn with_config(rig: &Rig, config: &str) -> Result<kinet::RunnerBuilder> {
    std::fs::create_dir_all(rig.home().join(".kinet"))?;
    std::fs::write(rig.home().join(".kinet/config.toml"), config)?;
    Ok(rig.builder())
}

#[tokio::test]
async fn a_missing_key_or_a_wrong_model_is_named_at_open() -> Result<()> {
    let home = tempfile::tempdir()?;
    let builder = Runner::builder().isolated(home.path()).env("ANTHROPIC_BASE_URL", "localhost:1");
    let runner = builder.env("OPENAI_API_KEY", " ").build()?;
    let cases = [
        (None, ErrorKind::Auth, "Set ANTHROPIC_API_KEY or OPENAI_API_KEY"),
        (Some("openai/m"), ErrorKind::Auth, "Set OPENAI_API_KEY"),
        (Some("anthropic/m"), ErrorKind::InvalidRequest, "Set ANTHROPIC_BASE_URL"),
        (Some("sonnet"), ErrorKind::InvalidRequest, "PROVIDER/NAME"),
        (Some("nobody/m"), ErrorKind::InvalidRequest, "[providers.NAME]"),
    ];
    for (model, kind, fix) in cases {
        let session = model.into_iter().fold(runner.session("direct"), |session, model| session.model(model));
        let error = session.open().await.err().context("it opened")?;
        assert_eq!((error.kind, error.message.contains(fix)), (kind, true), "{error}");
    }
    Ok(())
}

on_targets!(the_provider_with_a_key_gives_the_default_model: direct_anthropic, direct_openai, direct_responses);
async fn the_provider_with_a_key_gives_the_default_model(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    run_turn(&rig.runner().session("direct").cwd(rig.project()).open().await?, "Hi").await;
    let request = &rig.model().requests()[0];
    let (provider, header, value) = match rig.target() {
        Target::DirectAnthropic => ("anthropic", "x-api-key", ScriptedModel::KEY.to_owned()),
        _ => ("openai", "authorization", format!("Bearer {}", ScriptedModel::KEY)),
    };
    assert_eq!(request.headers[header], value);
    let defaults = rig.runner().models("direct").await?.into_iter().filter(|model| model.is_default);
    assert_eq!(defaults.map(|model| model.id).collect::<Vec<_>>(), [format!("{provider}/{}", request.model)]);
    Ok(())
}

#[tokio::test]
async fn a_configured_local_provider_gets_no_key_and_has_its_prices() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new().text("Hi.")).await?;
    let url = rig.model().url();
    let config = format!("[providers.own]\nbase_url = '{url}/v1/'\nprices.'a/b' = {{ input = 1000, output = 5000 }}");
    let session = rig.session_on(&with_config(&rig, &config)?.build()?).model("own/a/b").open().await?;
    let events = run_turn(&session, "Hi").await;
    assert_eq!(ending(&events).usage.as_ref().and_then(|usage| usage.cost_usd), Some(0.17));
    let request = &rig.model().requests()[0];
    assert_eq!((&*request.path, &*request.model), ("/v1/chat/completions", "a/b"));
    assert!(!request.headers.contains_key("authorization"));
    Ok(())
}

#[tokio::test]
async fn plain_http_needs_no_certificates_and_loopback_no_proxy() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new().text("Hi.")).await?;
    let (nothing, proxy) = (rig.write("empty/none.pem", "")?, ScriptedModel::start(Scenario::new()).await?);
    let mut command = kinet_run(&rig);
    command.env("SSL_CERT_FILE", nothing).env("SSL_CERT_DIR", rig.project().join("empty"));
    let output = command.env("HTTP_PROXY", proxy.url()).arg("Hello").output().await?;
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), "Hi.", "{output:?}");
    Ok(())
}

#[tokio::test]
async fn retries_are_bounded_and_a_long_wait_is_left_to_the_caller() -> Result<()> {
    let limited = |wait| Step::error(429, "Slow down").with_retry_after(wait);
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new().step(limited(3600)).step(limited(0)).repeat()).await?;
    let session = rig.session_on(&with_config(&rig, "providers.anthropic.max_retries = 2")?.build()?).open().await?;
    for (retries, requests) in [(0, 1), (2, 4)] {
        let events = run_turn(&session, "Hi").await;
        let error = ending(&events).error.as_ref().context("it did not fail")?;
        assert_eq!((error.kind, error.retry_at.is_some()), (ErrorKind::RateLimited, true));
        assert_eq!((notices(&events, "retry").len(), rig.model().requests().len()), (retries, requests));
    }
    Ok(())
}

#[tokio::test]
async fn a_server_that_reads_only_part_of_the_prompt_draws_one_warning() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new().text("Short.").end_turn().read("absent")).await?;
    let session = rig.session().open().await?;
    assert_eq!(notices(&run_turn(&session, "Hi").await, "prompt_cut").len(), 0);
    let events = run_turn(&session, &"word ".repeat(10_000)).await;
    assert_eq!((notices(&events, "prompt_cut").len(), ending(&events).outcome), (1, Outcome::Completed));
    Ok(())
}

on_targets!(extra_headers_reach_the_provider_and_nothing_else: direct_anthropic, direct_openai, direct_responses);
async fn extra_headers_reach_the_provider_and_nothing_else(target: Target) -> Result<()> {
    let (literal, variable) = ("literal-0123456789", "variable-0123456789");
    let rig = Rig::new(target, Scenario::new().shell("env").error(400, format!("Bad {literal}, {variable}"))).await?;
    let headers = format!("headers = {{ X-Team = 'Bearer {literal}', X-Pass = {{ env = 'PASS' }} }}");
    let builder = with_config(&rig, &format!("[providers]\nanthropic.{headers}\nopenai.{headers}"))?;
    let runner = builder.env("PASS", variable).build()?;
    let events = run_turn(&rig.session_on(&runner).access(Access::Full).open().await?, "Hi").await;
    let sent = &rig.model().requests()[0].headers;
    assert_eq!((&*sent["x-team"], &*sent["x-pass"]), (&*format!("Bearer {literal}"), variable));
    assert!(ending(&events).error.as_ref().is_some_and(|error| error.message.contains("Bad [key], [key]")));
    assert!(rig.received().contains("PATH="));
    assert!(!format!("{events:?}{runner:?}{}", rig.received()).contains("-0123456789"));
    Ok(())
}

#[tokio::test]
async fn a_bad_header_is_named_without_its_value() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new()).await?;
    let cases =
        [("X = { env = 'PASS' }", "Set PASS"), ("'X Y' = 'hush'", "bad name"), (r#"X = "hush\nY: z""#, "bad value")];
    for (header, problem) in cases {
        let runner = with_config(&rig, &format!("providers.openai.headers.{header}"))?.build()?;
        let message = rig.session_on(&runner).open().await.err().context("it opened")?.message;
        assert!(message.contains(problem) && !message.contains("hush"), "{message}");
    }
    Ok(())
}

#[tokio::test]
async fn each_preset_speaks_chat_completions_with_its_own_key_or_none() -> Result<()> {
    let rig = Rig::new(Target::DirectOpenAi, Scenario::new()).await?;
    let presets = [
        ("openrouter", "anthropic/m", Some("OPENROUTER_API_KEY"), true),
        ("openrouter", "other/m", Some("OPENROUTER_API_KEY"), false),
        ("deepseek", "m", Some("DEEPSEEK_API_KEY"), false),
        ("gemini", "m", Some("GEMINI_API_KEY"), false),
        ("mistral", "m", Some("MISTRAL_API_KEY"), false),
        ("ollama", "m", None, false),
        ("llamacpp", "m", None, false),
    ];
    for (name, model, variable, asks_for_cache) in presets {
        let builder = with_config(&rig, &format!("providers.{name}.base_url = '{}/v1'", rig.model().url()))?;
        let runner = variable.into_iter().fold(builder, |builder, name| builder.env(name, "own-key")).build()?;
        rig.session_on(&runner).model(format!("{name}/{model}")).open().await?.turn("Hi").finish().await?;
        let request = rig.model().requests().pop().context("no request")?;
        assert_eq!((&*request.path, &*request.model), ("/v1/chat/completions", model));
        assert_eq!(request.headers.get("authorization").map(String::as_str), variable.map(|_| "Bearer own-key"));
        assert_eq!(request.body.get("cache_control").is_some(), asks_for_cache);
    }
    Ok(())
}
