//! Direct in a conversation that outgrows the model's window.

use anyhow::Result;
use futures::StreamExt;
use kinet::event::Outcome;
use kinet::testing::{Call, ModelRequest, Purpose, Reply, Rig, Role, Scenario, Step, Target};
use kinet::{Access, ErrorKind, Runner, Session};

use crate::support::observe::{error_kind, eventually, notice_codes, pick};
use crate::support::{ending, kinet_run, on_targets, run_turn};

const WINDOW: u64 = 10_000;
const SUMMARY: &str = "The conversation so far.";

/// A runner that knows the window from the start.
fn configured(rig: &Rig) -> Result<Runner> {
    let config = ["anthropic", "openai"].map(|name| format!("[providers.{name}]\ncontext_window = {WINDOW}\n"));
    std::fs::create_dir_all(rig.home().join(".kinet"))?;
    std::fs::write(rig.home().join(".kinet/config.toml"), config.concat())?;
    Ok(rig.builder().build()?)
}

async fn small_model(target: Target, scenario: Scenario) -> Result<Rig> {
    let rig = Rig::new(target, scenario).await?;
    rig.model().set_window(WINDOW);
    Ok(rig)
}

fn padded(label: &str, tokens: usize) -> String {
    format!("{label} {}", "pad ".repeat(tokens))
}

/// Runs turns until one more of [`LAST_STRAW`] tokens comes near the window, but still fits.
async fn fill(rig: &Rig, session: &Session) -> Result<()> {
    session.turn(padded("FIRST", 2000).as_str()).finish().await?;
    while last(rig).tokens < WINDOW * 7 / 10 {
        session.turn(padded("FILLER", 400).as_str()).finish().await?;
    }
    session.turn("RECENT").finish().await?;
    Ok(())
}
const LAST_STRAW: usize = 1500;

fn last(rig: &Rig) -> ModelRequest {
    rig.model().requests().pop().expect("a request")
}

fn summary_requests(rig: &Rig) -> Vec<ModelRequest> {
    rig.model().all_requests().into_iter().filter(|request| request.purpose == Purpose::Compaction).collect()
}

fn assert_calls_are_answered(request: &ModelRequest) {
    let mut open = Vec::new();
    for message in request.body.get("input").unwrap_or(&request.body["messages"]).as_array().expect("messages") {
        assert!(open.is_empty() || message["role"] != "assistant", "{open:?} have no result");
        let blocks = ["content", "tool_calls"].into_iter().filter_map(|name| message[name].as_array()).flatten();
        for item in blocks.chain([message]) {
            if item["type"] == "tool_use" || item["type"] == "function" || item["type"] == "function_call" {
                open.push(item.get("call_id").unwrap_or(&item["id"]));
            } else if let Some(id) = ["tool_use_id", "tool_call_id", "call_id"].iter().find_map(|name| item.get(name)) {
                open.remove(open.iter().position(|call| *call == id).expect("a call for each result"));
            }
        }
    }
    assert!(open.is_empty(), "{open:?} have no result");
}

on_targets!(two_hundred_steps_finish_in_a_small_window: direct_anthropic, direct_openai, direct_responses);
async fn two_hundred_steps_finish_in_a_small_window(target: Target) -> Result<()> {
    let step = |number| {
        let read = |path: &str| Step::Call(Call::read(path));
        let said = Step::Text(format!("Step {number}."));
        Reply::new([Step::Reasoning("Hm.".to_owned()), said, read("a"), read(&format!("b{number}"))])
    };
    let rig = small_model(target, (0..200).map(step).fold(Scenario::new(), Scenario::reply)).await?;
    rig.write("a", padded("a", 150))?;
    let runner = configured(&rig)?;
    let session = rig.session_on(&runner).rules("THE RULE").memory("THE FACT").open().await?;
    let events = run_turn(&session, "THE TASK").await;
    assert_eq!(ending(&events).outcome, Outcome::Completed, "{:?}", ending(&events));

    let (requests, summaries) = (rig.model().requests(), summary_requests(&rig));
    assert_eq!(requests.len(), 201);
    assert!(requests.iter().chain(&summaries).all(|request| request.tokens <= WINDOW));
    for (number, pair) in requests.windows(2).enumerate() {
        let request = &pair[1];
        assert_calls_are_answered(request);
        let once = ["THE RULE", "THE FACT", "THE TASK", &format!("Step {number}.")].map(|text| request.count(text));
        assert_eq!(once, [1; 4]);
        if request.tokens < pair[0].tokens {
            assert_eq!(request.count(SUMMARY), 1);
            assert_eq!(request.count("Hm.") == 0, matches!(rig.target(), Target::DirectAnthropic));
        }
    }
    let compactions = pick!(events, Compacted);
    assert!(compactions.len() > 5 && compactions.iter().all(|sizes| sizes.after_tokens < sizes.before_tokens));
    let usages = pick!(events, Usage);
    assert_eq!(usages.len(), requests.len() + summaries.len());
    assert!(usages.iter().all(|usage| usage.context_window == Some(WINDOW)));
    assert!(pick!(events, TextCompleted).iter().all(|said| !said.text.contains(SUMMARY)));
    assert!(summaries.iter().all(|request| request.count("THE RULE") + request.count("THE FACT") == 0));
    Ok(())
}

on_targets!(a_refusal_teaches_the_window_and_is_retried: direct_anthropic, direct_openai, direct_responses);
async fn a_refusal_teaches_the_window_and_is_retried(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let session = rig.session().open().await?;
    run_turn(&session, &format!("{} END", padded("START", 30_000))).await;
    rig.model().set_window(WINDOW);
    let events = run_turn(&session, "Go on").await;
    assert_eq!((ending(&events).outcome, pick!(events, Compacted).len()), (Outcome::Completed, 1));
    assert_eq!(pick!(events, Usage).last().and_then(|usage| usage.context_window), Some(WINDOW));
    assert_eq!((rig.model().requests().len(), last(&rig).count(SUMMARY), last(&rig).count("Go on")), (3, 1, 1));
    let pieces = summary_requests(&rig);
    assert!(pieces.iter().all(|piece| piece.tokens <= WINDOW));
    assert!(pieces[1..].iter().all(|piece| piece.count(SUMMARY) == 1));
    assert_eq!((pieces[0].count("START"), pieces.iter().map(|piece| piece.count(" END")).sum()), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_second_refusal_ends_the_turn() -> Result<()> {
    let scenario = Scenario::new().text("Hello.").end_turn().error(400, "prompt is too long").repeat();
    let rig = Rig::new(Target::DirectAnthropic, scenario).await?;
    let session = rig.session().open().await?;
    run_turn(&session, "One").await;
    assert_eq!(error_kind(&run_turn(&session, "Two").await), Some(ErrorKind::InputTooLarge));
    assert_eq!((rig.model().requests().len(), summary_requests(&rig).len()), (3, 1));
    Ok(())
}

on_targets!(a_result_larger_than_the_window_is_summarised: direct_anthropic, direct_openai, direct_responses);
async fn a_result_larger_than_the_window_is_summarised(target: Target) -> Result<()> {
    let rig = small_model(target, Scenario::new().read("big").read("big")).await?;
    rig.write("big", format!("{}\n", padded("line", 20)).repeat(1000))?;
    rig.session().open().await?.turn("THE TASK").finish().await?;
    assert_eq!((last(&rig).count("THE TASK"), last(&rig).count(SUMMARY)), (1, 1));
    assert_calls_are_answered(&last(&rig));
    Ok(())
}

on_targets!(a_compaction_keeps_recent_turns_and_survives_a_resume: direct_anthropic, direct_openai, direct_responses);
async fn a_compaction_keeps_recent_turns_and_survives_a_resume(target: Target) -> Result<()> {
    let rig = small_model(target, Scenario::new()).await?;
    let runner = configured(&rig)?;
    let session = rig.session_on(&runner).memory("THE FACT").open().await?;
    fill(&rig, &session).await?;
    assert_eq!(pick!(run_turn(&session, &padded("LAST", LAST_STRAW)).await, Compacted).len(), 1);
    let before = last(&rig);
    assert_eq!(["FIRST", SUMMARY, "RECENT", "LAST", "THE FACT"].map(|text| before.count(text)), [0, 1, 1, 1, 1]);
    session.close().await;
    run_turn(&rig.session_on(&runner).resume_latest().memory("THE FACT").open().await?, "Again").await;
    assert!(last(&rig).messages().starts_with(before.messages()));
    Ok(())
}

on_targets!(a_failed_or_cancelled_summary_loses_nothing: direct_anthropic, direct_openai, direct_responses);
async fn a_failed_or_cancelled_summary_loses_nothing(target: Target) -> Result<()> {
    let rig = small_model(target, Scenario::new()).await?;
    let stalled = Reply::new([Step::Text("Half".to_owned()), Step::PauseMs(300_000)]);
    let cut_short = Reply::new([Step::Text("Half".to_owned()), Step::MaxTokens]);
    rig.model().push_summaries(Scenario::new().reply(stalled).reply(cut_short).error(400, "no"));
    let runner = configured(&rig)?;
    let session = rig.session_on(&runner).open().await?;
    fill(&rig, &session).await?;
    let turn = session.turn(padded("LAST", LAST_STRAW).as_str());
    let cancel = async {
        eventually("a summary is asked for", || !summary_requests(&rig).is_empty()).await;
        session.handle().cancel();
    };
    let (events, ()) = tokio::join!(turn.collect::<Vec<_>>(), cancel);
    assert_eq!(ending(&events).outcome, Outcome::Cancelled);
    for _ in 0..2 {
        let events = run_turn(&session, "Go on").await;
        assert_eq!((ending(&events).outcome, notice_codes(&events)), (Outcome::Completed, vec!["compaction_failed"]));
        assert_eq!(["FIRST", "LAST", "Half"].map(|text| last(&rig).count(text)), [1, 1, 0]);
    }
    Ok(())
}

on_targets!(a_prompt_that_can_never_fit_costs_no_history: direct_anthropic, direct_openai, direct_responses);
async fn a_prompt_that_can_never_fit_costs_no_history(target: Target) -> Result<()> {
    let rig = small_model(target, Scenario::new()).await?;
    let session = rig.session().open().await?;
    run_turn(&session, "FIRST").await;
    assert_eq!(error_kind(&run_turn(&session, &padded("HUGE", 20_000)).await), Some(ErrorKind::InputTooLarge));
    session.turn("Small").finish().await?;
    assert_eq!(["FIRST", "HUGE", SUMMARY].map(|text| last(&rig).count(text)), [1, 0, 0]);
    Ok(())
}

on_targets!(a_crash_in_a_batch_leaves_no_call_without_a_result: direct_anthropic, direct_openai, direct_responses);
async fn a_crash_in_a_batch_leaves_no_call_without_a_result(target: Target) -> Result<()> {
    let commands = ["echo first", "touch started; sleep 300", "touch never"];
    let batch = Reply::new(commands.map(|command| Step::Call(Call::shell(command))));
    let rig = Rig::new(target, Scenario::new().reply(batch)).await?;
    let mut command = kinet_run(&rig);
    let quiet = std::process::Stdio::null;
    let mut child = command.args(["--access", "full", "One"]).stdout(quiet()).stderr(quiet()).spawn()?;
    eventually("the second call starts", || rig.project().join("started").exists()).await;
    child.kill().await?;
    rig.session().resume_latest().access(Access::Full).open().await?.turn("Two").finish().await?;
    assert_calls_are_answered(&last(&rig));
    let results = last(&rig).text_of(Role::ToolResult);
    assert_eq!((results.matches("first").count(), results.matches("was interrupted").count()), (1, 2));
    Ok(())
}
