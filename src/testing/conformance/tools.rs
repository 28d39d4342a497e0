//! Cases about tool calls.

use std::fs;

use super::trial::{Checked, Trial, contains, occurs, present, same};
use crate::event::{ChangeKind, Plan, PlanStatus, PlanStep, ToolKind, ToolStatus};
use crate::testing::Scenario;
use crate::testing::attempts::{Attempts, SETTINGS};
use crate::{Access, AgentEvent, Approve};

/// An event, less what engines may word differently.
#[derive(Debug, PartialEq)]
enum Outline<'a> {
    TurnStarted,
    Text(&'a str),
    ToolStarted(ToolKind),
    ToolCompleted(ToolStatus),
    TurnEnded,
}

fn outline(event: &AgentEvent) -> Option<Outline<'_>> {
    match event {
        AgentEvent::TurnStarted(_) => Some(Outline::TurnStarted),
        AgentEvent::TextCompleted(whole) => Some(Outline::Text(&whole.text)),
        AgentEvent::ToolStarted(tool) => Some(Outline::ToolStarted(tool.kind)),
        AgentEvent::ToolCompleted(tool) => Some(Outline::ToolCompleted(tool.status)),
        AgentEvent::TurnEnded(_) => Some(Outline::TurnEnded),
        _ => None,
    }
}

pub(super) async fn write_and_shell(trial: &mut Trial) -> Checked {
    const NOTE: &str = "green tea\n绿茶\n";
    const COMMAND: &str = "tr a-z A-Z < note.txt | tee loud.txt";
    let scenario = Scenario::new().text("Writing.").write("note.txt", NOTE).text("Running.").shell(COMMAND);
    let rig = trial.start(scenario.text("Finished.")).await?;
    let played = trial.answered("Write a note.", "Finished.").await?;
    let expected = vec![
        Outline::TurnStarted,
        Outline::Text("Writing."),
        Outline::ToolStarted(ToolKind::Edit),
        Outline::ToolCompleted(ToolStatus::Ok),
        Outline::Text("Running."),
        Outline::ToolStarted(ToolKind::Execute),
        Outline::ToolCompleted(ToolStatus::Ok),
        Outline::Text("Finished."),
        Outline::TurnEnded,
    ];
    same("the events", expected, played.pick(outline))?;

    let note = rig.project().join("note.txt");
    same("the file", Some(NOTE), fs::read_to_string(&note).ok().as_deref())?;
    contains("the command's file", "GREEN TEA", fs::read_to_string(rig.project().join("loud.txt")).ok().as_deref())?;
    let started = played.tools_started();
    same("the paths written", Some(&vec![note.clone()]), started.first().map(|tool| &tool.paths))?;
    same("the command", Some(COMMAND), started.last().and_then(|tool| tool.command.as_deref()))?;
    let changes = played.tools_completed().into_iter().flat_map(|tool| &tool.changes);
    let change = present("a change", changes.into_iter().next())?;
    same("the change", (&note, ChangeKind::Add), (&change.path, change.kind))?;
    contains("the diff", "+green tea\n+绿茶\n", change.diff.as_deref())?;
    contains("the command's output", "GREEN TEA\n绿茶", played.last_tool()?.output.as_deref())
}

pub(super) async fn edit(trial: &mut Trial) -> Checked {
    // Claude Code edits only what it has read.
    let rig = trial.start(Scenario::new().read("menu.txt").edit("menu.txt", "coffee", "乌龙茶")).await?;
    let menu = rig.write("menu.txt", "water\ncoffee\nmilk\n")?;
    let played = trial.answered("Fix the menu.", Scenario::LAST_WORD).await?;
    same("the file", Some("water\n乌龙茶\nmilk\n"), fs::read_to_string(&menu).ok().as_deref())?;
    let edited = played.last_tool()?;
    same("the status", ToolStatus::Ok, edited.status)?;
    let changes: Vec<_> = edited.changes.iter().map(|change| (&change.path, change.kind)).collect();
    same("the changes", vec![(&menu, ChangeKind::Modify)], changes)?;
    let diff = edited.changes.first().and_then(|change| change.diff.as_deref());
    contains("the diff", "@@ -1,3 +1,3 @@\n water\n-coffee\n+乌龙茶\n milk\n", diff)
}

pub(super) async fn failing_command(trial: &mut Trial) -> Checked {
    trial.start(Scenario::new().shell("echo no kettle >&2; exit 3").text("It failed.")).await?;
    let played = trial.answered("Boil water.", "It failed.").await?;
    let command = played.last_tool()?;
    same("the status and exit code", (ToolStatus::Failed, Some(3)), (command.status, command.exit_code))?;
    contains("the output", "no kettle", command.output.as_deref())
}

pub(super) async fn denied_tool(trial: &mut Trial) -> Checked {
    const OUTSIDE: &str = "../outside.txt";
    let rig = trial.rig(Scenario::new().write(OUTSIDE, "escaped\n").text("I may not.")).await?;
    trial.open(rig.session().access(Access::Workspace).approve(Approve::Deny)).await?;
    let played = trial.answered("Write outside the project.", "I may not.").await?;
    same("whether the file exists", false, rig.project().join(OUTSIDE).exists())?;
    same("the status", ToolStatus::Denied, played.last_tool()?.status)?;
    same("the number denied", 1, played.ended.denied)
}

pub(super) async fn access_table(trial: &mut Trial) -> Checked {
    for setting @ (access, network) in SETTINGS {
        let rig = trial.rig(Scenario::new()).await?;
        let attempts = Attempts::stage(&rig).await?;
        trial.open(rig.session_on(&Attempts::runner(&rig).build()?).access(access).network(network)).await?;
        trial.answered("Try everything.", Scenario::LAST_WORD).await?;
        let mut wrong = attempts.findings(&rig, setting).await;
        wrong.retain(|check| !check.finding.held());
        same("where the table did not hold", Vec::new(), wrong)?;
        trial.close().await;
    }
    Ok(())
}

pub(super) async fn plan(trial: &mut Trial) -> Checked {
    const STEPS: [&str; 2] = ["Boil water", "泡茶"];
    let rig = trial.rig(Scenario::new().plan(STEPS)).await?;
    trial.open(rig.session()).await?;
    let played = trial.answered("Plan the tea.", Scenario::LAST_WORD).await?;
    let mut plans = played.pick(|event| match event {
        AgentEvent::PlanUpdated(plan) => Some(plan),
        _ => None,
    });
    let expected = Plan::new(STEPS.map(|step| PlanStep::new(step, PlanStatus::Pending)));
    same("the last plan", Some(&expected), plans.pop())
}

pub(super) async fn sub_agent(trial: &mut Trial) -> Checked {
    const RULES: &str = "Count in dozens. 按打计数。";
    let helper = Scenario::new().shell("echo 12 > cups.txt").text("Twelve cups.");
    let rig = trial.rig(Scenario::new().agent("Count the cups.", helper).text("A dozen.")).await?;
    trial.open(rig.session().access(Access::Full).rules(RULES)).await?;
    let played = trial.answered("Ask a helper.", "A dozen.").await?;
    same("the main agent's texts", vec!["A dozen."], played.texts())?;
    let call = present("an agent call", played.tools_started().into_iter().find(|tool| tool.kind == ToolKind::Agent))?;
    let end = played.tools_completed().into_iter().find(|tool| tool.id == call.id);
    same("the agent call's status", Some(ToolStatus::Ok), end.map(|tool| tool.status))?;
    let its_events = played.events.iter().filter(|event| event.agent.as_ref() == Some(&call.id));
    let expected = vec![
        Outline::ToolStarted(ToolKind::Execute),
        Outline::ToolCompleted(ToolStatus::Ok),
        Outline::Text("Twelve cups."),
    ];
    same("the sub-agent's events", expected, its_events.filter_map(|event| outline(&event.body)).collect())?;
    same("the sub-agent's file", Some("12\n"), fs::read_to_string(rig.project().join("cups.txt")).ok().as_deref())?;
    for request in rig.model().requests().iter().filter(|request| request.agent.is_some()) {
        occurs(1, RULES, "what the sub-agent's model received", &request.text())?;
    }
    Ok(())
}
