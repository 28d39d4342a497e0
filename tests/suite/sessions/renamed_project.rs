//! A repository whose folder is renamed.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::memory::{Edit, MemoryDraft, MemoryName};
use kinet::testing::{Rig, Scenario, Target};
use kinet::{Access, ErrorKind};

use crate::support::observe::{assert_exit, copies, stderr};
use crate::support::{direct_anthropic, kinet_run, on_targets};

fn rename(rig: &Rig) -> Result<PathBuf> {
    let renamed = rig.project().with_file_name("renamed");
    Ok(fs::rename(rig.project(), &renamed).map(|()| renamed)?)
}

async fn a_session_follows_its_repository(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().text("Oolong.")).await?;
    rig.write("AGENTS.md", "Answer briefly.")?;
    rig.write("KINET.md", "Prices are in cents.")?;
    let session = rig.session().open().await?;
    session.turn("Which tea?").finish().await?;
    let (id, renamed) = (session.id().to_owned(), rename(&rig)?);

    let gone = session.turn("Still there?").finish().await.unwrap_err();
    assert_eq!(gone.kind, ErrorKind::InvalidRequest);
    assert!(gone.message.contains(&format!("{} is gone", rig.project().display())), "{gone}");
    session.close().await;

    let session = rig.session().resume(id).cwd(renamed).open().await?;
    for prompt in ["Go on", "And on"] {
        session.turn(prompt).finish().await?;
        assert_eq!(["Answer briefly.", "Prices are in cents.", "Oolong."].map(|text| copies(&rig, text)), [1; 3]);
    }
    Ok(())
}
on_targets!(a_session_follows_its_repository);

#[tokio::test]
async fn the_command_finds_the_session_from_the_renamed_folder_and_names_the_old_one_elsewhere() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().text("Oolong.")).await?;
    assert_exit(&kinet_run(&rig).arg("Which tea?").output().await?, 0);
    let (id, renamed) = (rig.runner().sessions()?.remove(0).id, rename(&rig)?);

    let elsewhere = kinet_run(&rig).current_dir(rig.home()).args(["--session", &id, "Go on"]).output().await?;
    assert_exit(&elsewhere, 2);
    assert!(stderr(&elsewhere).contains(&format!("{} does not exist. Give --cwd", rig.project().display())));
    assert_exit(&kinet_run(&rig).current_dir(renamed).args(["--continue", "Go on"]).output().await?, 0);
    assert_eq!(copies(&rig, "Oolong."), 1);
    Ok(())
}

#[tokio::test]
async fn memory_trust_and_index_notes_follow_their_repository() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    rig.write("CLAUDE.md", "Answer briefly.")?;
    rig.write(".mcp.json", "{}")?;
    let (runner, name) = (rig.runner(), MemoryName::new("tea"));
    runner.trust(rig.project())?;
    let store = runner.memory(rig.project())?;
    store.apply(MemoryDraft::new("Sencha sells best.").name("tea"))?;
    store.apply(Edit::ForgetMemory(name.clone()))?;
    store.for_agent(Access::ReadOnly).apply(MemoryDraft::new("Dates are in UTC.").name("dates"))?;
    let index = runner.index(rig.project()).build()?.path;
    fs::write(&index, fs::read_to_string(&index)? + "\nTotals are rounded down.\n")?;
    fs::remove_file(runner.index(rig.project()).build()?.path)?;
    let (slug, renamed) = (store.project_slug(), rename(&rig)?);

    let store = runner.memory(&renamed)?;
    assert!(store.earlier_versions(&name)?[0].contains("Sencha sells best."));
    assert_eq!(store.project_slug(), slug);
    store.accept(&store.proposals().entries[0].id)?;
    assert!(renamed.join(".kinet/memory/dates.md").exists());
    assert!(runner.index(&renamed).build()?.markdown.contains("Totals are rounded down."));
    let report = runner.session("claude").cwd(&renamed).context_report()?;
    assert!(report.pieces.iter().any(|piece| piece.source == "CLAUDE.md" && piece.status == PieceStatus::Native));
    Ok(())
}
