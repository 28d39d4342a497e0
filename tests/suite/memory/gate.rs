//! Who may change what in memory, and that nothing else changes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kinet::memory::{Edit, ItemDraft, ItemName, MemoryDraft, MemoryName, RuleDraft, Shelf, Store};
use kinet::testing::{Rig, Scenario, ScriptedModel, Target};
use kinet::{Access, Approve};
use serde_json::json;

use crate::support::observe::notice_codes;
use crate::support::{KINET, direct_openai, on_targets, run_turn};

pub async fn rig_and_store() -> Result<(Rig, Store)> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    let store = rig.runner().memory(rig.project())?;
    Ok((rig, store))
}

pub fn item(slug: &str, text: &str) -> ItemDraft {
    ItemDraft::new(slug).title("Title").summary(text).artifact("notes.md", text)
}

/// Every file and link under `folder`, with its bytes.
pub fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let read = |entry: fs::DirEntry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => snapshot(&entry.path()),
        _ => BTreeMap::from([(entry.path(), fs::read(entry.path()).unwrap_or_default())]),
    };
    entries.flat_map(read).collect()
}

/// Create, update and archive, with what can be read after each.
fn life_of(subject: &str) -> [(Edit, Option<&'static str>); 3] {
    let shelf = if subject == "personal" { Shelf::Personal } else { Shelf::Project };
    let save = |text| match subject {
        "item" => item("thing", text).into(),
        _ => MemoryDraft::new(text).name("thing").shelf(shelf).into(),
    };
    let archive = match subject {
        "item" => Edit::ArchiveItem(ItemName::new("thing")),
        _ => Edit::ForgetMemory(MemoryName::new("thing")),
    };
    [(save("first"), Some("first")), (save("second"), Some("second")), (archive, None)]
}

#[tokio::test]
async fn each_change_is_made_or_proposed_as_the_table_says_and_none_deletes() -> Result<()> {
    for subject in ["project", "personal", "item"] {
        for access in [None, Some(Access::Full), Some(Access::Workspace), Some(Access::ReadOnly)] {
            let (_rig, user) = rig_and_store().await?;
            let author = access.map_or_else(|| user.clone(), |access| user.for_agent(access));
            let read = || {
                let memory = author.memory(&MemoryName::new("thing")).map(|memory| memory.text);
                memory.or_else(|_| author.artifact("thing", "notes.md")).ok()
            };
            let is_automatic = access.is_none_or(|access| subject == "project" && access != Access::ReadOnly);
            for (edit, expected) in life_of(subject) {
                let before = read();
                let receipt = author.apply(edit.clone())?;
                assert_eq!(receipt.proposal.is_none(), is_automatic, "{subject} {access:?} {edit:?}");
                if let Some(id) = &receipt.proposal {
                    assert_eq!((read(), author.apply(edit.clone())?.proposal.as_ref()), (before, Some(id)));
                    assert!(author.accept(id).is_err() && author.reject(id).is_err());
                    assert_eq!(user.proposals().entries[0].changes, receipt.changes);
                    user.accept(id)?;
                }
                assert_eq!(read().as_deref(), expected);
                assert_eq!((author.apply(edit)?.changes, user.proposals().entries), (vec![], vec![]));
            }
            let restore = |version| match subject {
                "item" => Edit::RestoreItem(ItemName::new("thing")),
                _ => serde_json::from_value(json!({ "type": "restore_memory", "name": "thing", "version": version }))
                    .unwrap(),
            };
            for (version, text) in [(None, "second"), (Some(1), "first")] {
                user.apply(restore(version))?;
                assert_eq!(read().as_deref(), Some(text));
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_system_item_is_read_freely_and_changed_by_sync_alone() -> Result<()> {
    let (rig, user) = rig_and_store().await?;
    let metadata = json!({ "title": "T", "summary": "S", "para_version": "1.7.0" }).to_string();
    for slug in ["para_one", "para_two"] {
        rig.write(format!("templates/{slug}/metadata.json"), &metadata)?;
        rig.write(format!("templates/{slug}/artifacts/a.md"), "SYSTEM")?;
    }
    let (agent, templates) = (user.for_agent(Access::Full), rig.project().join("templates"));
    assert!(agent.sync(&templates, false).is_err());
    user.sync(&templates, false)?;
    let before = snapshot(rig.home());
    for store in [&user, &agent] {
        assert_eq!(store.artifact("para_one", "a.md")?, "SYSTEM");
        let name = ItemName::new("para_one");
        let by_name = [Edit::ArchiveItem, Edit::ConfirmItem, Edit::RestoreItem].map(|edit| edit(name.clone()));
        for edit in by_name.into_iter().chain([item("para_new", "x").into(), item("para_one", "x").into()]) {
            assert!(store.apply(edit).unwrap_err().message.contains("system item"));
        }
    }
    assert_eq!(snapshot(rig.home()), before);

    fs::remove_dir_all(templates.join("para_two"))?;
    user.sync(&templates, false)?;
    assert_eq!(user.items().entries.len(), 2);
    user.sync(&templates, true)?;
    assert_eq!((user.items().entries.len(), user.archived_items().entries[0].slug.as_str()), (1, "para_two"));
    Ok(())
}

#[tokio::test]
async fn nothing_beside_the_store_is_read_or_changed_whatever_the_name_or_link() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    let knowledge = rig.home().join(".kinet/knowledge");
    let beside = rig.home().join(".kinet/beside");
    for file in ["metadata.json", "artifacts/notes.md", "notes.md"] {
        rig.write(beside.join(file), r#"{"title": "BESIDE"}"#)?;
    }
    store.apply(item("sound", "text"))?;
    symlink(&beside, knowledge.join("linked"))?;
    symlink(&beside, knowledge.join(".archived"))?;
    symlink(&beside, knowledge.join("sound/artifacts/out"))?;
    symlink(beside.join("notes.md"), knowledge.join("sound/artifacts/link.md"))?;
    fs::create_dir(rig.project().join(".kinet"))?;
    symlink(&beside, rig.project().join(".kinet/memory"))?;
    symlink(beside.join("notes.md"), rig.project().join("KINET.md"))?;
    let before = snapshot(&rig.project().join(".."));

    let absolute = beside.display().to_string();
    let mut edits = vec![Edit::ArchiveItem(ItemName::new("sound")), MemoryDraft::new("x").name("notes").into()];
    edits.extend(["KINET.md", "../AGENTS.md"].map(|file| RuleDraft::new(file, "x").into()));
    for slug in ["../beside", &absolute, "linked", ".archived", "ab", "Upper", "with\0nul", &"a".repeat(61)] {
        assert!(store.item(slug).is_err() && store.artifact(slug, "notes.md").is_err());
        edits.extend([
            item(slug, "x").into(),
            Edit::ArchiveItem(ItemName::new(slug)),
            Edit::RestoreItem(ItemName::new(slug)),
        ]);
    }
    for name in ["../../../beside/notes.md", "../metadata.json", &absolute, "out/notes.md", "link.md", "a\\b", ""] {
        assert!(store.artifact("sound", name).is_err());
        edits.push(item("sound", "x").artifact(name, "x").into());
    }
    for name in ["../beside/notes", &absolute, "..", ""] {
        assert!(store.memory(&MemoryName::new(name).shelf(Shelf::Personal)).is_err());
        edits.push(MemoryDraft::new("x").name(name).shelf(Shelf::Personal).into());
        edits.push(Edit::ForgetMemory(MemoryName::new(name).shelf(Shelf::Personal)));
    }
    for edit in edits {
        assert!(
            store.apply(edit.clone()).is_err() && store.for_agent(Access::Full).apply(edit.clone()).is_err(),
            "{edit:?}"
        );
    }
    assert_eq!((store.search("BESIDE")?, snapshot(&rig.project().join(".."))), (vec![], before));

    let before = snapshot(&beside);
    store.apply(item("sound", "new text"))?;
    assert_eq!((snapshot(&beside), knowledge.join("sound/artifacts/link.md").is_symlink()), (before, true));
    Ok(())
}

#[tokio::test]
async fn a_key_is_refused_from_what_will_be_committed() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    for key in [format!("ghp_{}", "x1Y2".repeat(9)), ScriptedModel::KEY.to_owned()] {
        let refusal = store.apply(MemoryDraft::new(format!("Use {key}."))).unwrap_err().message;
        assert!(refusal.contains("looks like a key") && !refusal.contains(&key));
        assert!(store.apply(RuleDraft::new("KINET.md", key)).is_err());
    }
    assert!(!rig.project().join(".kinet").exists());
    Ok(())
}

on_targets!(an_agent_only_proposes_what_needs_the_users_say_even_if_all_is_allowed);
async fn an_agent_only_proposes_what_needs_the_users_say_even_if_all_is_allowed(target: Target) -> Result<()> {
    let scenario = Scenario::new()
        .call("memory_save", json!({ "text": "Likes tabs.", "personal": true, "name": "" }))
        .call("knowledge_propose", json!({ "slug": "deploys", "title": "T", "summary": "S", "content": "C" }))
        .call("rules_propose", json!({ "file": "AGENTS.md", "text": "Use cents." }))
        .shell(format!("{KINET} memory add --personal 'From the shell.'"))
        .text("Over.")
        .end_turn()
        .call("memory_save", json!({ "text": "Read-only fact." }));
    let rig = Rig::new(target, scenario).await?;
    rig.write("AGENTS.md", "\u{feff}Be brief.\r\n")?;
    let before = snapshot(rig.project());
    let session = rig.session().access(Access::Full).approve(Approve::Allow).open().await?;
    assert!(notice_codes(&run_turn(&session, "One").await).contains(&"memory_proposed"));
    session.close().await;
    run_turn(&rig.session().resume_latest().access(Access::ReadOnly).open().await?, "Two").await;

    let store = rig.runner().memory(rig.project())?;
    // Claude Code's sandbox leaves empty files there.
    let mut after = snapshot(rig.project());
    after.retain(|path, bytes| !(bytes.is_empty() && path.starts_with(rig.project().join(".git"))));
    assert_eq!((after, store.memories().entries, store.items().entries), (before, vec![], vec![]));
    let proposals = store.proposals().entries;
    assert_eq!(proposals.len(), 5, "{proposals:#?}");
    proposals.iter().try_for_each(|proposal| store.accept(&proposal.id).map(drop))?;
    assert_eq!((store.memories().entries.len(), store.artifact("deploys", "overview.md")?.as_str()), (3, "C"));
    assert_eq!(fs::read_to_string(rig.project().join("AGENTS.md"))?, "\u{feff}Be brief.\r\n\r\nUse cents.\r\n");
    Ok(())
}
