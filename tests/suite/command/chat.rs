//! `kinet chat` at a terminal.

use anyhow::Result;
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, SessionInfo};

use super::pty::{Pty, kinet_chat};
use crate::support::observe::{UNTIL_GO, copies};
use crate::support::{direct_anthropic, kinet, on_targets, run_turn};

const CLEAR: &str = "\x15";

async fn rig_with_a_skill() -> Result<Rig> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    rig.write(".agents/skills/release/SKILL.md", "---\nname: release\ndescription: Cuts a version\n---\nSKILL-BODY")?;
    Ok(rig)
}

async fn stored(rig: &Rig, prompt: &str) -> Result<SessionInfo> {
    let session = rig.session().open().await?;
    run_turn(&session, prompt).await;
    let id = session.id().to_owned();
    session.close().await;
    Ok(rig.runner().session_info(&id)?)
}

#[tokio::test]
async fn tab_completes_commands_skills_and_paths() -> Result<()> {
    let rig = rig_with_a_skill().await?;
    for file in ["db/价格.sql", "db/deep/orders.sql", "db/ignored.log", "db/bad\x1b]0;T"] {
        rig.write(file, "")?;
    }
    rig.write(".gitignore", "*.log")?;
    let pty = Pty::start(&mut kinet_chat(&rig))?;
    pty.type_in("/re\t").await;
    let listed = pty.shows("/release  Cuts a version").await;
    assert!(listed.contains("/resume") && listed.contains("/redo") && !listed.contains("/undo"), "{listed}");
    pty.press(&format!("{CLEAR}/acc\tre\t"));
    pty.shows("> /access read-only").await;
    pty.press(&format!("{CLEAR}/rel\t@d\t\t"));
    let listed = pty.shows("价格.sql").await;
    assert!(listed.contains("deep/") && !listed.contains("ignored") && !listed.contains("bad"), "{listed}");
    pty.press("价\tand @ord\t\r");
    pty.shows("Done").await;
    assert_eq!([copies(&rig, "SKILL-BODY"), copies(&rig, "/release @db/价格.sql and @db/deep/orders.sql")], [1, 1]);
    Ok(())
}

#[tokio::test]
async fn a_mistyped_command_is_kept_for_mending_and_not_sent() -> Result<()> {
    let rig = rig_with_a_skill().await?;
    let pty = Pty::start(&mut kinet_chat(&rig))?;
    for (typed, said) in [
        ("/comapct now", "no command or skill /comapct. Did you mean /compact?"),
        ("/relase", "Did you mean /release?"),
        ("/new idea", "/new takes nothing after it."),
        ("/tmp is full", "no command or skill /tmp."),
    ] {
        pty.type_in(&format!("{typed}\r")).await;
        pty.wait(said, |text| text.contains(said) && text.ends_with(&format!("\ndirect> {typed}"))).await;
        pty.press(CLEAR);
    }
    assert_eq!(rig.model().requests().len(), 0);
    pty.send(" /tmp is full").await;
    pty.send("/etc/hosts is wrong").await;
    assert_eq!([copies(&rig, "/tmp is full"), copies(&rig, "/etc/hosts is wrong")], [1, 1]);
    Ok(())
}

#[tokio::test]
async fn a_long_prompt_is_written_in_the_users_editor_and_outlives_its_failure() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let editor = rig.write("my editor", "printf ' more\\nsecond line\\n' >> \"$1\"; ! grep -q FAIL \"$1\"")?;
    let pty = Pty::start(kinet_chat(&rig).env("EDITOR", format!("sh {editor:?}")))?;
    pty.type_in("begun\x07").await;
    pty.shows("Done").await;
    assert_eq!(copies(&rig, "begun more\nsecond line"), 1);

    pty.type_in("/edit FAIL\r").await;
    assert!(pty.shows("direct> FAIL more\nsecond line").await.contains("nothing was sent"));
    assert_eq!(rig.model().requests().len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_session_is_picked_by_arrows_or_by_words() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().text("About **apples**.")).await?;
    let apples = stored(&rig, "Count APPLES").await?;
    stored(&rig, "Count PEARS").await?;
    stored(&rig, "Count PLUMS").await?;
    let pty = Pty::start(kinet(&rig).args(["chat", "--resume"]))?;
    pty.shows("❯ Count PLUMS").await;
    pty.press("\x1b[B");
    pty.shows("❯ Count PEARS").await;
    pty.press("\r");
    pty.send("More").await;
    assert_eq!(["APPLES", "PEARS", "PLUMS"].map(|word| copies(&rig, word)), [0, 1, 0]);

    pty.type_in("/resume\r").await;
    pty.shows("2 of 2").await;
    pty.press("\x1b");
    pty.type_in("/resume\r").await;
    pty.shows("2 of 2").await;
    pty.press("apple");
    pty.shows("1 of 2").await;
    pty.press("\r");
    assert!(!pty.shows("About apples.").await.contains('❯'));
    pty.send("More").await;
    assert_eq!(["APPLES", "PEARS"].map(|word| copies(&rig, word)), [1, 0]);
    assert_eq!(rig.runner().session_info(&apples.id)?.turns, 2);
    Ok(())
}

#[tokio::test]
async fn new_forgets_the_conversation_and_keeps_the_settings() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let pty = Pty::start(kinet_chat(&rig).args(["--rules", "THE-RULE", "--access", "full"]))?;
    for line in ["PROMPT-1", "/model anthropic/other", "/new", "PROMPT-2"] {
        pty.send(line).await;
    }
    assert_eq!(["PROMPT-1", "PROMPT-2", "THE-RULE"].map(|word| copies(&rig, word)), [0, 1, 1]);
    assert_eq!(rig.model().requests()[1].model, "other");
    let sessions = rig.runner().sessions()?;
    assert_eq!(sessions.iter().map(|info| (info.turns, info.access)).collect::<Vec<_>>(), [(1, Access::Full); 2]);
    assert!(pty.text().contains(&format!("kinet chat --session {}", sessions[1].id)));

    // Ctrl-C now belongs to the new session.
    rig.model().push(Scenario::new().shell(UNTIL_GO));
    pty.type_in("Wait\r").await;
    pty.shows("Run until").await;
    pty.press("\x03");
    pty.shows("Cancelled").await;
    pty.type_in("\x04").await;
    assert_eq!(pty.status().await?, Some(0));
    Ok(())
}

on_targets!(access_changes_and_the_conversation_stays: direct_anthropic, real_claude, real_codex);
async fn access_changes_and_the_conversation_stays(target: Target) -> Result<()> {
    let tries = Scenario::new().write("early", "x\n").text("No.").end_turn().write("late", "x\n").text("Yes.");
    let rig = Rig::new(target, tries).await?;
    let pty = Pty::start(kinet_chat(&rig).args(["--approve", "deny", "--rules", "THE-RULE"]))?;
    for line in ["/access read-only", "PROMPT-1", "/access root", "/access workspace", "PROMPT-2"] {
        pty.send(line).await;
    }
    assert_eq!(["early", "late"].map(|file| rig.project().join(file).exists()), [false, true], "{}", pty.text());
    assert_eq!(["PROMPT-1", "PROMPT-2", "THE-RULE"].map(|word| copies(&rig, word)), [1; 3]);
    assert!(pty.text().contains("Choose from read-only, workspace, full."));
    assert_eq!(rig.runner().sessions()?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn an_ephemeral_chat_keeps_its_turns_rather_than_change_access() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let pty = Pty::start(kinet_chat(&rig).arg("--ephemeral"))?;
    for line in ["/access read-only", "PROMPT-1", "/access full", "/access", "PROMPT-2"] {
        pty.send(line).await;
    }
    assert!(pty.text().contains("Type /new") && pty.text().contains("has read-only access"), "{}", pty.text());
    assert_eq!((copies(&rig, "PROMPT-1"), rig.runner().sessions()?.len()), (1, 0));
    Ok(())
}

#[tokio::test]
async fn compact_goes_on_from_a_summary() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().text("Ok.").end_turn().text("THE-NOTES")).await?;
    let pty = Pty::start(kinet_chat(&rig).args(["--rules", "THE-RULE"]))?;
    for line in ["/compact", "PROMPT-1", "/compact THE-FOCUS"] {
        pty.send(line).await;
    }
    assert_eq!(["PROMPT-1", "THE-FOCUS"].map(|word| copies(&rig, word)), [1, 1]);
    pty.send("PROMPT-2").await;
    assert_eq!(["PROMPT-1", "THE-NOTES", "THE-RULE"].map(|word| copies(&rig, word)), [0, 1, 1]);
    let text = pty.text();
    assert!(
        text.contains("nothing to compact") && text.contains("THE-NOTES\nThe conversation was compacted."),
        "{text}"
    );
    Ok(())
}

#[tokio::test]
async fn a_command_that_is_typed_during_a_turn_waits_and_a_message_steers() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().shell(UNTIL_GO).text("Ok.")).await?;
    let pty = Pty::start(kinet_chat(&rig).args(["--access", "full"]))?;
    pty.type_in("Wait\r").await;
    pty.shows("Run until").await;
    pty.press("STEERING\r/access workspace\r/comapct\r");
    pty.wait("both commands", |text| text.matches("waits for the end of the turn").count() == 2).await;
    rig.write("go", "")?;
    assert!(pty.shows("Did you mean /compact?").await.contains("· workspace access"));
    assert_eq!(["STEERING", "/access", "/comapct"].map(|word| copies(&rig, word)), [1, 0, 0]);
    Ok(())
}
