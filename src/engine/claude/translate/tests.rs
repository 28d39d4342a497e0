//! The translator on transcripts recorded from the real CLI.

use serde_json::json;

use super::*;
use crate::event::{AgentEvent, StopReason, ToolCompleted, ToolStatus, Usage};

macro_rules! transcript {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/transcripts/claude/", $name, ".jsonl"))
    };
}

#[derive(Default)]
struct Played {
    events: Vec<(Option<String>, AgentEvent)>,
    outcomes: Vec<Result<Finish, Error>>,
}

fn play(transcript: &str) -> Played {
    let mut translator = Translator::new("/project".into(), Tasks::default(), Vec::new(), false);
    let mut played = Played::default();
    for line in transcript.lines() {
        translator.take(line.as_bytes());
        played.events.extend(translator.out.take_events());
        played.outcomes.extend(translator.fatal.take().map(Err));
        played.outcomes.extend(translator.finish());
    }
    played
}

impl Played {
    /// A line for each event, but for deltas and usage.
    fn outline(&self) -> Vec<String> {
        let line = |(agent, event): &(Option<String>, AgentEvent)| {
            let line = match event {
                AgentEvent::EngineReady(_) => "ready".to_owned(),
                AgentEvent::TextCompleted(whole) => format!("text {}", whole.text),
                AgentEvent::ReasoningCompleted(whole) => format!("reasoning {}", whole.text),
                AgentEvent::Retracted(void) => format!("retracted {}", self.streamed(&void.id)),
                AgentEvent::ToolStarted(call) => format!("{:?} {}", call.kind, call.title),
                AgentEvent::ToolCompleted(end) => format!("{:?}", end.status),
                AgentEvent::Notice(notice) => notice.code.clone(),
                AgentEvent::PlanUpdated(plan) => {
                    let steps = plan.steps.iter().map(|step| format!("{} {:?}", step.text, step.status));
                    steps.collect::<Vec<_>>().join(", ")
                }
                _ => return None,
            };
            Some(agent.as_ref().map_or(line.clone(), |agent| format!("{agent}: {line}")))
        };
        self.events.iter().filter_map(line).collect()
    }

    fn streamed(&self, id: &str) -> String {
        let deltas = self.events.iter().filter_map(|(_, event)| match event {
            AgentEvent::TextDelta(delta) if delta.id == id => Some(delta.text.as_str()),
            _ => None,
        });
        deltas.collect()
    }

    fn tool_ends(&self) -> Vec<&ToolCompleted> {
        let ends = self.events.iter().filter_map(|(_, event)| match event {
            AgentEvent::ToolCompleted(end) => Some(end),
            _ => None,
        });
        ends.collect()
    }

    fn usage(&self) -> Usage {
        let mut sum = Usage::default();
        for (_, event) in &self.events {
            if let AgentEvent::Usage(usage) = event {
                sum += usage;
            }
        }
        sum
    }
}

#[test]
fn tool_calls_carry_their_diffs_and_exit_codes() {
    let played = play(transcript!("tools"));
    let command = r#"Execute sh -c "echo oops; exit 3""#;
    let expected = ["ready", "reasoning Think first.", "text Working.", "Edit a.txt", "Ok", "Edit a.txt", "Ok"];
    assert_eq!(played.outline(), [&expected[..], &[command, "Failed", "text All done."]].concat());
    assert_eq!(played.outcomes, [Ok(Finish::default())]);

    let [write, edit, shell] = played.tool_ends()[..] else { panic!("three calls should end") };
    assert_eq!(write.changes[0].diff.as_deref(), Some("--- /dev/null\n+++ /project/a.txt\n@@ -0,0 +1 @@\n+one\n"));
    let diff = "--- /project/a.txt\n+++ /project/a.txt\n@@ -1,1 +1,1 @@\n-one\n+two\n";
    assert_eq!(edit.changes[0].diff.as_deref(), Some(diff));
    assert_eq!((shell.exit_code, shell.output.as_deref()), (Some(3), Some("oops")));
}

#[test]
fn usage_over_two_turns_counts_each_request_once() {
    // The second form is that of a CLI that gives running totals only.
    let totals_only = transcript!("plan").replace("model_usage_since_last_result", "unknown_field");
    for transcript in [transcript!("plan"), &totals_only] {
        let usage = play(transcript).usage();
        assert_eq!(
            (usage.input_tokens, usage.cache_read_tokens, usage.output_tokens),
            (Some(500), Some(100), Some(50))
        );
        assert_eq!(usage.context_tokens, Some(130));
        assert!((usage.cost_usd.unwrap() - 5.0 * 0.000_604).abs() < 1e-9, "{usage:?}");
    }
}

#[test]
fn task_tools_add_up_to_a_plan_across_turns() {
    let first = ["ready", "Build Pending", "Build Pending, Ship Pending", "Build Completed, Ship Pending"];
    let rest = ["text Built.", "ready", "Build Completed", "text Done."];
    assert_eq!(play(transcript!("plan")).outline(), [first, rest].concat());
}

#[test]
fn a_broken_stream_retracts_only_what_is_void() {
    let expected = ["ready", "retracted Void words~", "retry", "text Kept.", "retracted Lost~", "text The end."];
    assert_eq!(play(transcript!("broken-stream")).outline(), expected);
}

#[test]
fn a_background_agent_gives_two_results_and_one_ending() {
    let played = play(transcript!("background-agent"));
    let expected = ["ready", "Agent Look", "Ok", "text One.", "toolu_1_0: text Two.", "text Three."];
    assert_eq!(played.outline(), expected);
    assert_eq!(played.outcomes, [Ok(Finish::default())]);
    assert_eq!(played.usage().output_tokens, Some(40));
}

#[test]
fn a_denial_counts_wherever_it_is_shown() {
    let recorded = transcript!("denied");
    let without = |marks: &[&str]| {
        let kept = recorded.lines().filter(|line| !marks.iter().any(|mark| line.contains(mark)));
        kept.collect::<Vec<_>>().join("\n")
    };
    let only_in_meta = without(&[r#""permission_denied""#]);
    let only_in_system_frame = recorded.replace("tool_result_meta", "unknown_field");
    let only_in_result = without(&[r#""permission_denied""#, r#""tool_result""#, r#""tool_use""#]);
    for transcript in [recorded, &only_in_meta, &only_in_system_frame, &only_in_result] {
        let statuses: Vec<_> = play(transcript).tool_ends().iter().map(|end| end.status).collect();
        assert_eq!(statuses, [ToolStatus::Denied]);
    }
}

#[test]
fn a_successful_error_fails_and_its_prose_is_not_text() {
    let played = play(transcript!("bad-key"));
    assert_eq!(played.outline(), ["ready", "retry", "retry"]);
    let [Err(error)] = &played.outcomes[..] else { panic!("{:?}", played.outcomes) };
    assert_eq!(error.kind, ErrorKind::Auth);
    assert!(error.message.contains("scripted failure") && error.message.ends_with(LOGIN_FIX), "{error}");
}

#[test]
fn a_bad_key_is_not_retried_for_long() {
    let retry = json!({ "type": "system", "subtype": "api_retry", "attempt": 4, "error": "authentication_failed" });
    assert_eq!(play(&retry.to_string()).outcomes[0].as_ref().unwrap_err().kind, ErrorKind::Auth);
}

#[test]
fn failures_get_their_kinds() {
    let cases = [
        ("rate_limit", json!(429), Err(ErrorKind::RateLimited)),
        ("billing_error", json!(400), Err(ErrorKind::Quota)),
        ("server_error", json!(529), Err(ErrorKind::Overloaded)),
        ("server_error", json!(null), Err(ErrorKind::Network)),
        ("model_not_found", json!(404), Err(ErrorKind::InvalidRequest)),
        ("authentication_failed", json!(null), Err(ErrorKind::Auth)),
        ("max_output_tokens", json!(null), Ok(StopReason::MaxTokens)),
    ];
    for (error, status, expected) in cases {
        let prose = json!({ "type": "assistant", "is_api_error_message": true, "error": error });
        let result = json!({ "type": "result", "subtype": "success", "is_error": true, "api_error_status": status });
        let outcome = play(&format!("{prose}\n{result}")).outcomes.remove(0);
        assert_eq!(outcome.map(|finish| finish.stop_reason).map_err(|error| error.kind), expected, "{error}");
    }
}

#[test]
fn a_failure_of_the_account_names_its_own_fix() {
    for (error, status, fix) in [
        ("oauth_org_not_allowed", json!(403), "administrator"),
        ("account_on_hold", json!(400), "on hold"),
        ("verification_required", json!(403), "verified"),
        ("cloud_credential_error", json!(null), "aws sso login"),
    ] {
        let prose = json!({ "type": "assistant", "is_api_error_message": true, "error": error });
        let result = json!({ "type": "result", "subtype": "success", "is_error": true, "api_error_status": status });
        let failure = play(&format!("{prose}\n{result}")).outcomes.remove(0).unwrap_err();
        assert!(failure.kind == ErrorKind::Auth && failure.message.contains(fix), "{failure}");
        assert!(!failure.message.contains(LOGIN_FIX), "{failure}");
    }
}

#[test]
fn what_is_not_understood_costs_only_itself() {
    let played = play(concat!(
        "Welcome to the banner\n[1, 2]\n{\"type\":\"from_the_future\"}\n{\"type\":\"assistant\",\"message\":7}\n",
        r#"{"type":"assistant","new":{},"message":{"content":[{"type":"new"},{"type":"text","text":"a\ud83d"}]}}"#,
        "\n",
        r#"{"subtype":"success","usage":"new","errors":{},"result":null,"type":"result"}"#,
    ));
    assert_eq!(played.outline(), ["text a\u{fffd}"]);
    assert_eq!(played.outcomes, [Ok(Finish::default())]);
}

#[test]
fn a_late_steer_keeps_the_turn_open_for_its_round() {
    let result = |id: &str| json!({ "type": "result", "subtype": "success", "user_message_uuids": [id] }).to_string();
    let mut translator = Translator::default();
    translator.steer("steer".to_owned(), "Also this");
    translator.take(result("prompt").as_bytes());
    assert_eq!(translator.finish(), None);
    translator.take(result("steer").as_bytes());
    assert_eq!(translator.finish(), Some(Ok(Finish::default())));
}

#[test]
fn a_prompt_cancelled_in_the_queue_ends_the_turn() {
    let mut translator = Translator::default();
    translator.prompt("new".to_owned(), "", &TurnInput::default());
    for (id, state, ends) in [("old", "cancelled", false), ("new", "queued", false), ("new", "cancelled", true)] {
        let frame = json!({ "type": "command_lifecycle", "command_uuid": id, "state": state });
        translator.take(frame.to_string().as_bytes());
        assert_eq!(translator.finish().is_some(), ends, "{id} {state}");
    }
}
