//! `kinet demo`

use anyhow::{Context, Result};
use kinet::Approve;
use kinet::testing::{Cli, Rig, Role, Scenario, Target};

use super::follow::Follower;
use super::output::{BAD, BOLD, GOOD, paint, print_table, say};
use super::render::Human;
use super::status::Status;

const INTRODUCTION: &str = "\
The model is scripted, and fixture CLIs stand in for Claude Code and Codex. The rest is real: the processes,
the protocols, the injection and the edit, in a scratch copy of a sample project. Nothing leaves this machine.";
const SCENARIO: &str = include_str!("../../fixtures/projects/demo/scenario.toml");
const PRICES: &str = include_str!("../../fixtures/projects/demo/prices.csv");
const RULES: &str = include_str!("../../fixtures/projects/demo/KINET.md");
const CONTEXT: &str = include_str!("../../fixtures/projects/demo/KINET-CONTEXT.md");
const MEMORY: &str = "The oolong came from a new supplier last week.";
const PROMPT: &str = "Check the prices.";
const BLOCKS: [(&str, &str); 3] =
    [("rules (KINET.md)", RULES), ("context (KINET-CONTEXT.md)", CONTEXT), ("memory (--memory)", MEMORY)];

pub async fn main() -> Result<Status> {
    let this_program = std::env::current_exe().context("cannot find the kinet executable to start as a fixture CLI")?;
    say(INTRODUCTION)?;
    let engines = [
        ("Direct", Target::DirectAnthropic),
        ("Claude Code", Target::Fixture(Cli::Claude, this_program.clone())),
        ("Codex", Target::Fixture(Cli::Codex, this_program)),
    ];
    let mut table: Vec<Vec<String>> =
        std::iter::once("").chain(BLOCKS.map(|(name, _)| name)).map(|name| vec![name.into()]).collect();
    let mut all_once = true;
    for (title, target) in engines {
        say(&format!("\n{}", paint(BOLD, title)))?;
        let rig = Rig::new(target, Scenario::from_toml(SCENARIO)?).await?;
        let status = run_turn(&rig).await?;
        if status != Status::Completed {
            return Ok(status);
        }
        table[0].push(paint(BOLD, title));
        for (row, (_, text)) in table[1..].iter_mut().zip(BLOCKS) {
            let copies = rig.received().matches(text.trim()).count();
            all_once &= copies == 1;
            let count = paint(if copies == 1 { GOOD } else { BAD }, &format!("{copies}×"));
            row.push(format!("{count} {}", place(&rig, text.trim())));
        }
    }
    say("\nWhere each block landed, read from what the model received:\n")?;
    print_table(table)?;
    say("\nNext: `kinet doctor` says which real engines are ready, and `kinet run \"…\"` uses the first of them.")?;
    Ok(Status::of_check(all_once))
}

async fn run_turn(rig: &Rig) -> Result<Status> {
    for (name, text) in [("KINET.md", RULES), ("KINET-CONTEXT.md", CONTEXT), ("prices.csv", PRICES)] {
        rig.write(name, text)?;
    }
    let session = rig.session().memory(MEMORY).approve(Approve::Allow).open().await?;
    let mut follower = Follower::new(Box::new(Human::transcript()), session.handle(), None);
    let followed = follower.follow(session.turn(PROMPT)).await;
    session.close().await;
    followed?;
    Ok(follower.status(false))
}

/// Where `text` is, in the request or in what the fixture was given.
fn place(rig: &Rig, text: &str) -> &'static str {
    let launch = rig.fixture().and_then(|fixture| fixture.launches().pop());
    let request = rig.model().requests().pop();
    match (launch, request) {
        (Some(launch), _) if launch.prompts.iter().any(|prompt| prompt.contains(text)) => "prompt prefix",
        (Some(launch), _) if launch.injected.contains(text) => "--append-system-prompt",
        (None, Some(request)) if request.system().contains(text) => "system prompt",
        (None, Some(request)) if request.text_of(Role::User).contains(text) => "first user message",
        _ => "not where it belongs",
    }
}
