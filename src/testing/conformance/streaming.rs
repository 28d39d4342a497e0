//! Cases about what the provider sends: text, reasoning, usage and errors.

use std::time::Duration;

use super::trial::{Checked, Trial, present, same};
use crate::event::{Outcome, StopReason, Usage};
use crate::testing::{Call, Reply, ReplyUsage, Scenario, Step};
use crate::{AgentEvent, ErrorKind};

pub(super) async fn text(trial: &mut Trial) -> Checked {
    const ANSWER: &str = "Hello, 世界 🌍.\nA \"second\" line.";
    trial.start(Scenario::new().text(ANSWER)).await?;
    let played = trial.answered("Say hello.", ANSWER).await?;
    same("the texts", vec![ANSWER], played.texts())?;
    let deltas = played.pick(|event| matches!(event, AgentEvent::TextDelta(_)).then_some(()));
    present("a second delta", deltas.get(1))?;
    same("the stop reason", Some(StopReason::EndTurn), played.ended.stop_reason)
}

pub(super) async fn reasoning(trial: &mut Trial) -> Checked {
    const THOUGHT: &str = "Two and two, 想一想.";
    trial.start(Scenario::new().reasoning(THOUGHT).text("Four.")).await?;
    let played = trial.answered("Add them.", "Four.").await?;
    let completed = played.pick(|event| match event {
        AgentEvent::ReasoningCompleted(whole) => Some(("reasoning", whole.text.as_str())),
        AgentEvent::TextCompleted(whole) => Some(("text", whole.text.as_str())),
        _ => None,
    });
    same("the reasoning and text", vec![("reasoning", THOUGHT), ("text", "Four.")], completed)
}

pub(super) async fn usage(trial: &mut Trial) -> Checked {
    let costing = |step, [input_tokens, cache_read_tokens, output_tokens]: [u64; 3]| Reply {
        usage: ReplyUsage { input_tokens, cache_read_tokens, output_tokens },
        ..Reply::new([step])
    };
    let scenario = Scenario::new()
        .reply(costing(Step::Call(Call::Shell { command: "true".into() }), [1000, 200, 30]))
        .reply(costing(Step::Text("One.".into()), [400, 1100, 7]))
        .reply(costing(Step::Text("Two.".into()), [50, 1500, 11]));
    trial.start(scenario).await?;
    for (answer, expected) in [("One.", [1400, 1300, 37]), ("Two.", [50, 1500, 11])] {
        let played = trial.answered("Count.", answer).await?;
        let increments = played.pick(|event| match event {
            AgentEvent::Usage(usage) => Some(usage),
            _ => None,
        });
        same("the usage events' input, cache read and output", expected, sum(increments))?;
        same("the turn's input, cache read and output", expected, sum(&played.ended.usage))?;
    }
    Ok(())
}

fn sum<'a>(usages: impl IntoIterator<Item = &'a Usage>) -> [u64; 3] {
    usages.into_iter().fold([0; 3], |[input, cache_read, output], usage| {
        let plus = |total: u64, more: Option<u64>| total.saturating_add(more.unwrap_or(0));
        [plus(input, usage.input_tokens), plus(cache_read, usage.cache_read_tokens), plus(output, usage.output_tokens)]
    })
}

pub(super) async fn broken_stream(trial: &mut Trial) -> Checked {
    const ANSWER: &str = "one two three four";
    // A client may drop what it has not yet read when the connection breaks, and would have nothing to retract.
    let broken = Scenario::new().text("one two ").pause(Duration::from_secs(1)).step(Step::Disconnect);
    trial.start(broken.text(ANSWER)).await?;
    let played = trial.answered("Count to four.", ANSWER).await?;
    same("the texts", vec![ANSWER], played.texts())?;
    let retracted = played.pick(|event| match event {
        AgentEvent::Retracted(void) => Some(&void.id),
        _ => None,
    });
    same("the number of retractions", 1, retracted.len())?;
    let standing = played.pick(|event| match event {
        AgentEvent::TextDelta(delta) if !retracted.contains(&&delta.id) => Some(delta.text.as_str()),
        _ => None,
    });
    same("the deltas that stand", ANSWER, &standing.concat())
}

pub(super) async fn bad_key(trial: &mut Trial) -> Checked {
    fails(trial, Scenario::new().error(401, "invalid x-api-key"), ErrorKind::Auth, false).await
}

pub(super) async fn rate_limit(trial: &mut Trial) -> Checked {
    fails(
        trial,
        Scenario::new().step(Step::error(429, "Too many requests").with_retry_after(1)),
        ErrorKind::RateLimited,
        true,
    )
    .await
}

pub(super) async fn too_long(trial: &mut Trial) -> Checked {
    // Anthropic says so in the message, and OpenAI in the code.
    let message = "prompt is too long: 250000 tokens > 200000 maximum";
    let error = Step::error(400, message).with_code("context_length_exceeded");
    fails(trial, Scenario::new().step(error), ErrorKind::InputTooLarge, false).await
}

async fn fails(trial: &mut Trial, scenario: Scenario, kind: ErrorKind, retryable: bool) -> Checked {
    trial.start(scenario.repeat()).await?;
    let played = trial.turn("Say hello.").await?;
    same("the outcome", Outcome::Failed, played.ended.outcome)?;
    let error = played.ended.error.as_ref().map(|error| (error.kind, error.retryable));
    same("the error's kind and whether it is retryable", Some((kind, retryable)), error)?;
    same("the agent's texts", Vec::new(), played.texts())?;
    same("the answer", None, played.ended.text.as_deref())
}
