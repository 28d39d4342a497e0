//! Skills are offered to the model, and take their arguments as their own tool would give them.

use anyhow::Result;
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Approve, Prompt};

use crate::support::observe::{copies, notice_codes};
use crate::support::{direct_anthropic, on_targets, run_turn};

on_targets!(each_skill_is_offered_once_and_can_be_read: direct_openai, real_claude, real_codex);
async fn each_skill_is_offered_once_and_can_be_read(target: Target) -> Result<()> {
    let homes =
        [".kinet", ".claude", ".codex", ".agents"].into_iter().flat_map(|it| [it.to_owned(), format!("../home/{it}")]);
    let files: Vec<_> = homes.zip(0..).map(|(home, number)| format!("{home}/skills/brew-{number}/SKILL.md")).collect();
    let read = || Scenario::new().shell(format!("tail -qn 1 {}", files.join(" "))).text("Done.").end_turn();
    let rig = Rig::new(target, Scenario::new()).await?;
    for (file, number) in files.iter().zip(0..) {
        rig.write(file, format!("---\nname: brew-{number}\ndescription: ABOUT-{number}\n---\nTHE-BODY\n"))?;
    }
    rig.write(".kinet/skills/manual/SKILL.md", "---\ndescription: BY-HAND\ndisable-model-invocation: true\n---\nText")?;
    for is_trusted in [false, true] {
        rig.model().push(read());
        let session = rig.session().trust(is_trusted).approve(Approve::Deny).open().await?;
        run_turn(&session, "Go").await;
        assert_eq!(copies(&rig, "THE-BODY"), files.len());
        let first = rig.model().requests().into_iter().nth_back(1).unwrap();
        for (number, file) in files.iter().enumerate() {
            let counts = [format!("ABOUT-{number}"), format!("brew-{number}/SKILL.md")].map(|text| first.count(&text));
            assert_eq!(counts, [1, 1], "{file}, trusted: {is_trusted}");
        }
        assert_eq!(first.count("BY-HAND") + first.count("THE-BODY"), 0);
    }
    Ok(())
}

#[tokio::test]
async fn arguments_follow_the_convention_of_the_skills_folder() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let body = "<$0|$1|$ARGUMENTS[0]|$ARGUMENTS|${CLAUDE_SKILL_DIR}|$1.50>";
    let folder = rig.write(".claude/skills/mv/SKILL.md", body)?.with_file_name("");
    rig.write(".codex/prompts/cp.md", body)?;
    let session = rig.session().open().await?;
    let folder = folder.to_string_lossy();
    let filled = [
        ("mv", format!("<old|new|old|old new|{}|$1.50>", folder.trim_end_matches('/'))),
        ("cp", "<$0|old|old new[0]|old new|${CLAUDE_SKILL_DIR}|$1.50>".to_owned()),
    ];
    for (name, expected) in filled {
        session.turn(Prompt::new("old new").skill(name)).finish().await?;
        assert_eq!(copies(&rig, &expected), 1, "{}", rig.received());
    }
    Ok(())
}

#[tokio::test]
async fn skills_past_the_budget_are_counted_and_can_still_be_invoked() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    for number in 0..501 {
        rig.write(format!(".kinet/skills/s{number:03}/SKILL.md"), format!("About.\nBODY-{number}"))?;
    }
    rig.model().set_window(100_000);
    assert_eq!(rig.session().context_report()?.skills.len(), 501);
    let session = rig.session().open().await?;
    assert_eq!(notice_codes(&run_turn(&session, "Go").await), ["guidance_cut"]);
    assert_eq!(copies(&rig, "more skills are not listed"), 1);
    session.turn(Prompt::new("").skill("s500")).finish().await?;
    assert_eq!(copies(&rig, "BODY-500"), 1);
    Ok(())
}
