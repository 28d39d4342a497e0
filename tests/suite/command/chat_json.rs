//! `kinet chat --json`, driven as a UI would.

use std::process::Stdio;

use anyhow::Result;
use kinet::event::{DecidedBy, Outcome, check_grammar};
use kinet::testing::{Rig, Scenario, Target};
use kinet::{AgentEvent, Event};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::support::observe::{copies, notice_codes, pick};
use crate::support::{claude_fixture, kinet, on_targets};

struct Chat {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    events: Vec<Event>,
}

impl Chat {
    fn start(rig: &Rig) -> Result<Self> {
        let mut command = kinet(rig);
        command.args(["chat", "--json", "-e", rig.target().engine()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        Ok(Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child, events: Vec::new() })
    }

    async fn send(&mut self, command: Value) -> Result<()> {
        Ok(self.child.stdin.as_mut().unwrap().write_all(format!("{command}\r\n").as_bytes()).await?)
    }

    async fn read_until(&mut self, wanted: impl Fn(&AgentEvent) -> bool) -> Result<()> {
        while let Some(line) = self.lines.next_line().await? {
            self.events.push(serde_json::from_str(&line)?);
            if wanted(&self.events.last().unwrap().body) {
                break;
            }
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<(Vec<Event>, Option<i32>)> {
        drop(self.child.stdin.take());
        self.read_until(|_| false).await?;
        check_grammar(&self.events)?;
        Ok((self.events, self.child.wait().await?.code()))
    }
}

on_targets!(a_ui_answers_cancels_and_queues);
async fn a_ui_answers_cancels_and_queues(target: Target) -> Result<()> {
    let scenario = Scenario::new().write("../allowed.txt", "x\n").write("../cancelled.txt", "x\n");
    let rig = Rig::new(target, scenario.write("../unanswered.txt", "x\n")).await?;
    let is_request = |event: &AgentEvent| matches!(event, AgentEvent::ApprovalRequested(_));
    let mut chat = Chat::start(&rig)?;

    chat.send(json!({ "type": "prompt", "text": "First", "request_id": "r1" })).await?;
    chat.read_until(is_request).await?;
    let id = pick!(chat.events, ApprovalRequested)[0].id.clone();
    chat.send(json!({ "type": "answer", "id": id, "decision": "allow" })).await?;
    chat.read_until(is_request).await?;
    chat.send(json!({ "type": "prompt", "text": "QUEUED" })).await?;
    chat.send(json!({ "type": "cancel" })).await?;
    let (events, code) = chat.finish().await?;

    let outcomes: Vec<_> = pick!(events, TurnEnded).iter().map(|end| end.outcome).collect();
    assert_eq!((outcomes, code), (vec![Outcome::Cancelled, Outcome::Completed], Some(3)));
    let deciders: Vec<_> = pick!(events, ApprovalResolved).iter().map(|resolved| resolved.by).collect();
    assert_eq!(deciders, [DecidedBy::User, DecidedBy::Cancel, DecidedBy::Policy]);
    assert_eq!(pick!(events, ApprovalRequested).iter().map(|it| it.settled).collect::<Vec<_>>(), [false, false, true]);
    let exists = |name: &str| rig.project().join(format!("../{name}.txt")).exists();
    assert_eq!((["allowed", "cancelled", "unanswered"].map(exists), copies(&rig, "QUEUED")), ([true, false, false], 1));
    Ok(())
}

#[tokio::test]
async fn a_bad_command_draws_a_notice_and_the_chat_goes_on() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    let mut chat = Chat::start(&rig)?;
    let bad_commands = [
        json!("prose"),
        json!({ "type": "dance" }),
        json!({ "type": "prompt", "text": "Go", "modle": "typo" }),
        json!({ "type": "prompt", "text": "Go", "images": ["absent.png"] }),
        json!({ "type": "answer", "id": "none", "decision": "allow" }),
        json!({ "type": "steer", "text": "Nothing runs" }),
    ];
    for command in bad_commands {
        chat.send(command).await?;
        chat.read_until(|_| true).await?;
    }
    chat.send(json!({ "type": "prompt", "text": "Go" })).await?;
    let (events, code) = chat.finish().await?;

    assert_eq!((notice_codes(&events), events[0].turn, code), (vec!["bad_command"; 6], None, Some(0)));
    assert_eq!(pick!(events, TurnEnded).len(), 1);
    Ok(())
}

/// Everything that `kinet chat --json` prints for this input.
async fn printed(rig: &Rig, flags: &[&str], input: &[Value]) -> Result<Vec<Value>> {
    let mut child =
        kinet(rig).args(["chat", "--json"]).args(flags).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let lines: String = input.iter().map(|line| format!("{line}\n\n")).collect();
    child.stdin.take().unwrap().write_all(lines.as_bytes()).await?;
    Ok(serde_json::Deserializer::from_slice(&child.wait_with_output().await?.stdout)
        .into_iter()
        .collect::<Result<_, _>>()?)
}

fn of_type<'a>(lines: &'a [Value], name: &str) -> Vec<&'a Value> {
    lines.iter().filter(|line| line["type"] == name).collect()
}

#[tokio::test]
async fn each_line_gets_a_reply_if_that_is_asked_for() -> Result<()> {
    let rig = Rig::new(claude_fixture(), Scenario::new()).await?;
    let (flags, prompt) = (["--replies", "--spec", "-"], json!({ "type": "prompt", "text": "Go", "request_id": "r1" }));
    let input = [
        json!({ "engine": "claude", "id": "tea" }),
        prompt.clone(),
        json!({ "type": "configure", "max_steps": 0 }),
        prompt,
    ];
    let lines = printed(&rig, &flags, &input).await?;
    let mut replies = of_type(&lines, "reply");
    replies.sort_by_key(|reply| reply["op"].as_u64());
    let results = [
        json!({ "session": "tea", "last_seq": 0 }),
        json!({ "request_id": "r1" }),
        Value::Null,
        json!({ "request_id": "r1" }),
    ];
    assert_eq!(replies.iter().map(|reply| reply["result"].clone()).collect::<Vec<_>>(), results);
    assert!(replies[2]["error"]["message"].to_string().contains("`max_steps`"));
    let ends = of_type(&lines, "turn_ended");
    assert_eq!((ends.len(), ends[0]), (2, ends[1]));

    for (spec, kind) in [(json!({ "modle": "x" }), "invalid_request"), (json!({ "engine": "codex" }), "not_installed")]
    {
        let lines = printed(&rig, &flags, &[spec]).await?;
        assert_eq!((lines.len(), &lines[0]["op"], &lines[0]["error"]["kind"]), (1, &json!(0), &json!(kind)));
    }
    let lines = printed(&rig, &["--session", "tea"], &input[1..2]).await?;
    assert_eq!((lines.len(), &lines[0]["code"]), (1, &json!("repeated_request")));
    Ok(())
}
