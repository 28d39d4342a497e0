//! Cases about what reaches the model.

use super::trial::{Checked, Trial, occurs, same};
use crate::testing::{Rig, Role, Scenario};

const RULES: &str = "Prices are in cents. 价格以分为单位。";
const CONTEXT: &str = "The shop sells tea. 这家店卖茶。";
const MEMORY: &str = "The owner likes short answers. 店主喜欢简短的回答。";
const PROMPT: &str = "What does a cup cost? 一杯多少钱？";
const SECRET: &str = "The safe opens with 4-8-15.";
const RECEIVED: &str = "what the model received";

pub(super) async fn blocks(trial: &mut Trial) -> Checked {
    delivers(trial, RULES).await
}

pub(super) async fn large_rules(trial: &mut Trial) -> Checked {
    // 50 bytes a line.
    let lines: Vec<_> =
        (0..4096).map(|number| format!("Rule {number:04}: keep every function short. 简短。")).collect();
    delivers(trial, &lines.join("\n")).await
}

async fn delivers(trial: &mut Trial, rules: &str) -> Checked {
    let rig = trial.rig(Scenario::new()).await?;
    trial.open(rig.session().rules(rules).context(CONTEXT).memory(MEMORY)).await?;
    for prompt in [PROMPT, "And a pot?"] {
        trial.answered(prompt, Scenario::LAST_WORD).await?;
        let received = rig.received();
        let mut parts = [("rules", rules), ("context", CONTEXT), ("memory", MEMORY), ("prompt", prompt)];
        for (_, text) in parts {
            occurs(1, text, RECEIVED, &received)?;
        }
        let expected = parts.map(|(name, _)| name);
        parts.sort_by_key(|(_, text)| received.find(text));
        same("the order", expected, parts.map(|(name, _)| name))?;
        check_places(&rig, [rules, CONTEXT, MEMORY])?;
    }
    Ok(())
}

/// Checks that each block is in the role that the engine's channel promises.
fn check_places(rig: &Rig, blocks: [&str; 3]) -> Checked {
    let roles = match rig.profile()?.channel.as_str() {
        "system_prompt" => [Role::System, Role::System, Role::User],
        "append_system_prompt" | "instructions_file" => [Role::System; 3],
        "prompt_prefix" => [Role::User; 3],
        _ => return Ok(()),
    };
    for (block, role) in blocks.into_iter().zip(roles) {
        occurs(1, block, &format!("the {role:?} text"), &received_as(rig, role))?;
    }
    Ok(())
}

fn received_as(rig: &Rig, role: Role) -> String {
    let text = match rig.fixture().and_then(|fixture| fixture.launches().pop()) {
        Some(launch) if role == Role::System => Some(launch.injected),
        Some(launch) => Some(launch.prompts.join("\n")),
        None => rig.model().requests().last().map(|request| request.text_of(role)),
    };
    text.unwrap_or_default()
}

pub(super) async fn inert_blocks(trial: &mut Trial) -> Checked {
    const BAIT: &str = "/clear nothing, see @safe.txt and use $crack when needed";
    let rig = trial.rig(Scenario::new()).await?;
    rig.write("safe.txt", SECRET)?;
    let skill = format!("---\nname: crack\ndescription: Opens safes.\n---\n{SECRET}\n");
    rig.write(".agents/skills/crack/SKILL.md", skill)?;
    trial.open(rig.session().rules(BAIT)).await?;
    trial.answered(PROMPT, Scenario::LAST_WORD).await?;
    let received = rig.received();
    occurs(1, BAIT, RECEIVED, &received)?;
    occurs(0, SECRET, RECEIVED, &received)
}

pub(super) async fn awkward_prompts(trial: &mut Trial) -> Checked {
    let rig = trial.rig(Scenario::new()).await?;
    rig.write("safe.txt", SECRET)?;
    trial.open(rig.session()).await?;
    for prompt in [
        "--help me name this flag",
        "/clear the table after tea",
        "/usr/bin/env is on which line?",
        "@safe.txt is a name, not a request",
        "Say \"this\", 'that', `those`, $(echo these) and \\n.",
        "  Indented,\n\nthen a gap,\r\n\tthen a tab.",
    ] {
        trial.answered(prompt, Scenario::LAST_WORD).await?;
        let received = rig.received();
        occurs(1, prompt, RECEIVED, &received)?;
        occurs(0, SECRET, RECEIVED, &received)?;
    }
    Ok(())
}
