//! The translator on transcripts recorded from Codex 0.177.3.

use std::path::Path;

use super::super::wire::{Frame, ThreadOpened};
use super::*;
use crate::event::{ApprovalRequested, ChangeKind, Decision, ToolStatus, Usage};

#[derive(Default)]
struct Played {
    events: Vec<(Option<String>, AgentEvent)>,
    approvals: Vec<ApprovalRequested>,
    finish: Option<Result<Finish, Error>>,
}

fn transcript(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/transcripts/codex");
    std::fs::read_to_string(folder.join(format!("{name}.jsonl"))).unwrap()
}

/// Plays lines until the turn has settled, denying every request.
fn play(lines: impl AsRef<[u8]>, max_steps: Option<u32>) -> Played {
    let frames = || lines.as_ref().split(|byte| *byte == b'\n').map(Frame::parse);
    let opened = frames().find_map(|frame| match frame {
        Frame::Reply(_, Ok(reply)) => reply.parse::<ThreadOpened>().ok(),
        _ => None,
    });
    let setup = Setup { cwd: "/project".into(), max_steps, ..Setup::default() };
    let mut translator = Translator::new(&opened.unwrap().thread.id, None, &setup, None);
    let mut played = Played::default();
    for frame in frames() {
        match frame {
            Frame::Notification(notification) => drop(translator.take(notification)),
            Frame::Approval(_, request) => {
                let (_, approval) = translator.ask(&request, String::new()).unwrap();
                translator.answered(&approval.tool_id, &Decision::Deny.into());
                played.approvals.push(approval);
            }
            Frame::Unknown(_, method) => panic!("{method} is not known"),
            Frame::Reply(..) | Frame::ToolCall(..) | Frame::Other => {}
        }
        played.events.extend(translator.threads.out.take_events());
        if translator.is_settled() {
            played.finish = translator.finish();
            break;
        }
    }
    played
}

impl Played {
    /// A line for each event but usage, indented if it is a sub-agent's.
    fn outline(&self) -> Vec<String> {
        let line = |(agent, event): &(Option<String>, AgentEvent)| {
            let words = match event {
                AgentEvent::Usage(_) => return None,
                AgentEvent::TextDelta(text) | AgentEvent::ReasoningDelta(text) => format!("+{}", text.text),
                AgentEvent::TextCompleted(text) => format!("text {}", text.text),
                AgentEvent::ReasoningCompleted(text) => format!("reasoning {}", text.text),
                AgentEvent::ToolStarted(tool) => format!("{:?} {}", tool.kind, tool.title),
                AgentEvent::ToolOutput(text) => format!("output {}", text.text),
                AgentEvent::ToolCompleted(done) => {
                    format!("{:?} {:?} {}", done.status, done.exit_code, done.output.as_deref().unwrap_or("-"))
                }
                AgentEvent::PlanUpdated(plan) => format!("plan {} {:?}", plan.steps[0].text, plan.steps[0].status),
                AgentEvent::Retracted(_) => "retracted".to_owned(),
                AgentEvent::Notice(notice) => format!("notice {}", notice.code),
                AgentEvent::Compacted(sizes) => format!("compacted from {:?}", sizes.before_tokens),
                other => format!("{other:?}"),
            };
            Some(format!("{}{}", if agent.is_some() { "  " } else { "" }, words.trim_end_matches('\n')))
        };
        self.events.iter().filter_map(line).collect()
    }

    fn tokens(&self) -> [Option<u64>; 4] {
        let mut sum = Usage::default();
        for (_, event) in &self.events {
            if let AgentEvent::Usage(usage) = event {
                sum += usage;
            }
        }
        [sum.input_tokens, sum.cache_read_tokens, sum.cache_write_tokens, sum.output_tokens]
    }
}

#[test]
fn reasoning_a_plan_commands_and_a_patch() {
    let played = play(transcript("tools"), None);
    let expected = [
        "+First.",
        "+",
        "+Second.",
        "reasoning First.\n\nSecond.",
        "plan Look InProgress",
        "Read a.txt",
        "Ok Some(0) one",
        "Execute sleep 0.4; echo \"it's out\"; sleep 0.2; exit 3",
        "output it's out",
        "Failed Some(3) it's out",
        "Edit a.txt, b.txt, d.txt, n.txt",
        "Ok None -",
        "+All ",
        "+done.",
        "text All done.",
    ];
    assert_eq!(played.outline(), expected);
    assert_eq!(played.tokens(), [Some(400), Some(100), None, Some(50)]);

    let changes = played.events.iter().flat_map(|(_, event)| match event {
        AgentEvent::ToolCompleted(done) => done.changes.as_slice(),
        _ => &[],
    });
    let expected = [
        (ChangeKind::Move, "--- /project/b.txt\n+++ /project/b.txt\n@@ -1 +1 @@\n-one\n+two\n"),
        (ChangeKind::Delete, "--- /project/d.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n"),
        (ChangeKind::Add, "--- /dev/null\n+++ /project/n.txt\n@@ -0,0 +1 @@\n+new\n"),
    ];
    assert_eq!(changes.map(|change| (change.kind, change.diff.as_deref().unwrap())).collect::<Vec<_>>(), expected);
}

#[test]
fn approvals_show_the_diff_or_the_command_and_a_denial_is_no_failure() {
    let played = play(transcript("declined"), None);
    let [patch, command] = played.approvals.as_slice() else { panic!("{:?}", played.approvals) };
    assert!(patch.changes[0].diff.as_ref().unwrap().ends_with("+x\n"));
    assert_eq!(command.command.as_deref(), Some("touch ../out.txt"));
    assert_eq!(command.reason.as_deref(), Some("It is outside."));
    let ends = played.events.iter().filter_map(|(_, event)| match event {
        AgentEvent::ToolCompleted(done) => Some((done.status, done.changes.len())),
        _ => None,
    });
    assert_eq!(ends.collect::<Vec<_>>(), [(ToolStatus::Denied, 0); 2]);
}

#[test]
fn a_retry_retracts_the_text_that_it_cut() {
    let played = play(transcript("retry"), None);
    assert_eq!(played.outline(), ["+Half ", "+of", "retracted", "notice retry", "+Whole.", "text Whole."]);
}

#[test]
fn a_bad_key_is_not_retried() {
    let played = play(transcript("bad_key"), None);
    assert_eq!(played.outline(), [""; 0]);
    let error = played.finish.unwrap().unwrap_err();
    assert_eq!((error.kind, error.message.contains("codex login")), (ErrorKind::Auth, true));
}

#[test]
fn a_compaction_costs_tokens_and_is_no_step() {
    let played = play(transcript("compaction"), Some(2));
    assert_eq!(played.outline()[2..], ["compacted from Some(60010)", "+Done ", "+now.", "text Done now."]);
    assert_eq!(played.tokens(), [Some(60_140), Some(60), None, Some(30)]);
    assert_eq!(played.finish.unwrap().unwrap().stop_reason, StopReason::EndTurn);
}

#[test]
fn the_step_limit_stops_a_turn_that_would_go_on() {
    let played = play(transcript("tools"), Some(2));
    assert!(!played.outline().contains(&"text All done.".to_owned()));
    assert_eq!(played.finish.unwrap().unwrap().stop_reason, StopReason::MaxSteps);
}

#[test]
fn a_sub_agent_is_one_call_that_ends_with_its_answer() {
    let played = play(transcript("sub_agent"), None);
    let expected = ["Agent Count them", "  +Two.", "  text Two.", "Ok None Two.", "+Done ", "+now.", "text Done now."];
    assert_eq!(played.outline(), expected);
    assert_eq!(played.tokens(), [Some(320), Some(80), None, Some(40)]);
}

#[test]
fn the_turn_waits_for_a_sub_agent_that_outlasts_it() {
    let played = play(transcript("late_sub_agent"), None);
    let expected = ["Agent count", "+Started.", "text Started.", "  +Two.", "  text Two.", "Ok None Two."];
    assert_eq!(played.outline(), expected);
    assert_eq!(played.finish.unwrap().unwrap().text.as_deref(), Some("Started."));
}

#[test]
fn noise_and_broken_characters_cost_nothing_else() {
    let noise =
        b"\nUpdate available!\n[1]\n{\"method\":\"new/thing\"}\n{\"method\":\"item/started\",\"params\":7}\n\xff\n";
    let recorded = transcript("retry").replace(r#""delta":"of""#, r#""new":{},"delta":"of\ud83d""#);
    let lines: Vec<_> = recorded.lines().map(str::as_bytes).collect();
    let played = play(lines.join(&noise[..]), None);
    assert_eq!(played.outline(), ["+Half ", "+of\u{fffd}", "retracted", "notice retry", "+Whole.", "text Whole."]);
}
