//! What the model receives of memory.

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::event::ToolStatus;
use kinet::memory::{Edit, ItemDraft, MemoryDraft, MemoryName, Reference, Shelf};
use kinet::testing::{Rig, Scenario, Target};
use serde_json::json;

use crate::support::observe::{copies, notice_codes, pick, pieces, processes, status_of};
use crate::support::{self, direct_openai, ending, on_targets, run_turn};

fn fill(rig: &Rig, count: usize) -> Result<()> {
    for number in 0..count {
        let text = format!("The service{number} module keeps its settings in table{number} of the main database.");
        rig.write(format!(".kinet/memory/filler-{number}.md"), text)?;
    }
    Ok(())
}

on_targets!(a_saved_memory_reaches_the_next_turn_of_a_warm_engine);
async fn a_saved_memory_reaches_the_next_turn_of_a_warm_engine(target: Target) -> Result<()> {
    let save = json!({ "text": "Tests need TZ=UTC.", "name": "zone", "kind": "gotcha" });
    let rig = Rig::new(target, Scenario::new().call("memory_save", save).text("Saved.")).await?;
    rig.runner().memory(rig.project())?.apply(MemoryDraft::new("I read diffs first.").shelf(Shelf::Personal))?;
    let session = rig.session().open().await?;
    let first = run_turn(&session, "One").await;
    assert_eq!(pick!(first, ToolCompleted)[0].status, ToolStatus::Ok);
    let (running, system) = (processes(&rig), rig.model().requests().last().map(|request| request.system()));

    let second = run_turn(&session, "Two").await;
    assert_eq!(copies(&rig, "# Memory: zone (project gotcha)\n\nTests need TZ=UTC."), 1);
    assert_eq!(["I read diffs first.", "check them against the current code"].map(|text| copies(&rig, text)), [1, 1]);
    assert_eq!(status_of(&second, ".kinet/memory/zone.md"), Some(PieceStatus::Injected));
    assert_eq!(status_of(&second, "~/.kinet/memory/i-read-diffs-first.md"), Some(PieceStatus::Unchanged));
    assert!(processes(&rig).iter().all(|process| running.contains(process)));
    assert_eq!(rig.model().requests().last().map(|request| request.system()), system);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_teaches_real_claude_and_direct() -> Result<()> {
    let save = json!({ "text": "Deploys go through `make ship`." });
    let codex = Rig::new(support::real_codex(), Scenario::new().call("memory_save", save)).await?;
    let mut learners = Vec::new();
    for target in [support::real_claude(), support::direct_anthropic()] {
        let rig = Rig::new(target, Scenario::new()).await?;
        let session = rig.session().cwd(codex.project()).open().await?;
        run_turn(&session, "Before").await;
        learners.push((rig, session));
    }
    run_turn(&codex.session().open().await?, "Remember it").await;
    for (rig, session) in &learners {
        run_turn(session, "After").await;
        assert_eq!(copies(rig, "Deploys go through `make ship`."), 1);
    }
    Ok(())
}

#[tokio::test]
async fn files_changed_by_hand_are_picked_up_and_a_broken_one_is_reported() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    rig.write(".kinet/memory/port.md", "The port is 3000.")?;
    let session = rig.session().open().await?;
    run_turn(&session, "One").await;

    rig.write(".kinet/memory/port.md", "\u{feff}---\r\nkind: \"Fact\"\r\nby: ana\r\n---\r\nThe port is 4000.\r\n")?;
    rig.write(".kinet/memory/clash.md", "<<<<<<< HEAD\nOURS\n=======\nTHEIRS\n>>>>>>> topic\n")?;
    std::os::unix::fs::symlink(rig.write("../outside.md", "OUTSIDE")?, rig.project().join(".kinet/memory/link.md"))?;
    rig.write(".kinet/KNOWLEDGE.md", "MY-NOTES\n<!-- kinet:memory:start -->\nLISTED\n<!-- kinet:memory:end -->\n")?;
    rig.write(".malac/MALAC.md", "MALAC-NOTES")?;
    let events = run_turn(&session, "Two").await;
    let texts = ["is 3000", "is 4000", "OURS", "OUTSIDE", "MY-NOTES", "LISTED", "MALAC-NOTES"];
    assert_eq!(texts.map(|text| copies(&rig, text)), [0, 1, 0, 0, 1, 0, 1]);
    assert_eq!(notice_codes(&events), ["memory_unreadable"; 2]);
    assert_eq!(status_of(&events, ".kinet/memory/clash.md"), Some(PieceStatus::Skipped));

    rig.write(".kinet/config.toml", "[context]\nknowledge = false")?;
    run_turn(&rig.session().open().await?, "Three").await;
    assert_eq!(texts.map(|text| copies(&rig, text)), [0; 7]);
    Ok(())
}

on_targets!(past_the_budget_what_fits_the_prompt_comes_once);
async fn past_the_budget_what_fits_the_prompt_comes_once(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let store = rig.runner().memory(rig.project())?;
    store.apply(MemoryDraft::new("EARLY-FACT"))?;
    let session = rig.session().open().await?;
    run_turn(&session, "Hello").await;
    fill(&rig, 150)?;
    store.apply(MemoryDraft::new("Invoices round half to even.").name("invoices"))?;

    let events = run_turn(&session, "Why is the invoice rounding off?").await;
    assert_eq!(status_of(&events, ".kinet/memory/invoices.md"), Some(PieceStatus::Injected));
    session.close().await;
    let session = rig.session().resume_latest().open().await?;
    let events = run_turn(&session, "More on invoice rounding").await;
    assert_eq!(status_of(&events, ".kinet/memory/invoices.md"), Some(PieceStatus::Unchanged));
    let texts = ["half to even", "EARLY-FACT", "main database", "is withdrawn"];
    assert_eq!(texts.map(|text| copies(&rig, text)), [1, 1, 0, 0]);

    store.apply(MemoryDraft::new("Invoices round down.").name("invoices"))?;
    run_turn(&session, "Thanks").await;
    store.apply(Edit::ForgetMemory(MemoryName::new("invoices")))?;
    run_turn(&session, "Bye").await;
    assert_eq!(["round down", ".kinet/memory/invoices.md is withdrawn"].map(|text| copies(&rig, text)), [1, 1]);
    Ok(())
}

#[tokio::test]
async fn among_ten_thousand_the_right_one_is_delivered_in_any_script_and_with_any_cache() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new()).await?;
    fill(&rig, 10_000)?;
    let cases = [
        ("Where are the \"service7342\" settings (AND NOT*)?", "service7342 module"),
        ("支付网关为什么超时？", "支付网关的超时时间是三十秒"),
        ("デプロイの手順を教えて", "本番へのデプロイは金曜日に行わない"),
    ];
    let cache = rig.home().join(".kinet/cache/recall");
    for (number, (prompt, memory)) in cases.into_iter().enumerate() {
        if number > 0 {
            rig.write(format!(".kinet/memory/new-{number}.md"), memory)?;
        }
        if number == 2 {
            std::fs::write(std::fs::read_dir(&cache)?.next().expect("a cache")?.path(), "not a database")?;
        }
        let events = run_turn(&rig.session().open().await?, prompt).await;
        assert_eq!((copies(&rig, memory), copies(&rig, "# Memory: ")), (1, 1), "{prompt}");
        assert_eq!((pieces(&events).len(), notice_codes(&events)), (3, vec![]));
    }
    Ok(())
}

#[tokio::test]
async fn an_item_is_delivered_where_it_belongs_while_its_references_hold() -> Result<()> {
    let rig = Rig::new(direct_openai(), Scenario::new().call("knowledge_read", json!({ "slug": "general" }))).await?;
    rig.write("../My-App/.git/worktrees/topic/commondir", "../..\n")?;
    rig.write("../topic/.git", "gitdir: ../My-App/.git/worktrees/topic\n")?;
    let worktree = rig.project().join("../topic");
    let store = rig.runner().memory(&worktree)?;
    let present = rig.write("here.rs", "")?.display().to_string();
    let items: [(&str, &[&str]); 5] = [
        ("general", &["unknown/base.rs"]),
        ("project_my_app", &[&present, "/gone"]),
        ("project_other", &[]),
        ("rotten", &[&present, "/gone", "~/gone", "https://example.com"]),
        ("shelved", &[]),
    ];
    for (slug, references) in items {
        let mut draft = ItemDraft::new(slug).title("T").summary(format!("SUMMARY-{slug}")).artifact("a.md", "BODY");
        draft.references = Some(references.iter().copied().map(Reference::new).collect());
        store.apply(draft)?;
    }
    store.apply(Edit::ArchiveItem(kinet::memory::ItemName::new("shelved")))?;
    let events = run_turn(&rig.session().cwd(worktree).open().await?, "Go").await;

    assert_eq!(items.map(|(slug, _)| copies(&rig, &format!("SUMMARY-{slug}"))), [1, 1, 0, 0, 0]);
    assert_eq!(
        (status_of(&events, "~/.kinet/knowledge/rotten"), copies(&rig, "BODY")),
        (Some(PieceStatus::Skipped), 1)
    );
    Ok(())
}

on_targets!(learning_proposes_and_stays_out_of_the_conversation: direct_openai, real_claude, real_codex);
async fn learning_proposes_and_stays_out_of_the_conversation(target: Target) -> Result<()> {
    let facts = r#"Here: [{"text": "LEARNT-FACT", "name": "learnt", "kind": "gotcha"}]"#;
    let rig = Rig::new(target, Scenario::new().text("THE-ANSWER").end_turn().text(facts)).await?;
    let session = rig.session().learn(true).open().await?;
    let events = run_turn(&session, "THE-PROMPT").await;
    session.close().await;
    assert_eq!((rig.model().requests().len(), copies(&rig, "THE-PROMPT"), copies(&rig, "THE-ANSWER")), (2, 1, 1));
    assert_eq!(ending(&events).text.as_deref(), Some("THE-ANSWER"));
    assert!(notice_codes(&events).contains(&"memory_proposed"));

    let store = rig.runner().memory(rig.project())?;
    assert_eq!(store.proposals().entries[0].title, "Save the project memory learnt");
    run_turn(&rig.session().resume_latest().open().await?, "Next").await;
    assert_eq!((rig.model().requests().len(), copies(&rig, "LEARNT-FACT"), rig.runner().sessions()?.len()), (3, 0, 1));
    Ok(())
}

#[tokio::test]
async fn a_live_session_with_many_memories_sees_each_hand_edit() -> Result<()> {
    let rig = Rig::new(crate::support::direct_openai(), Scenario::new()).await?;
    for number in 0..1_200 {
        rig.write(format!(".kinet/memory/note-{number}.md"), format!("Every note is about topic{number}."))?;
    }
    let (session, folder) = (rig.session().open().await?, rig.project().join(".kinet/memory"));
    let edits: [(&str, &dyn Fn() -> std::io::Result<()>); 4] = [
        ("EDITED", &|| std::fs::write(folder.join("note-7.md"), "The kettle is EDITED.")),
        ("ADDED", &|| std::fs::write(folder.join("new.md"), "The kettle is ADDED.")),
        ("PERSONAL", &|| {
            std::fs::create_dir_all(rig.home().join(".kinet/memory"))?;
            std::fs::write(rig.home().join(".kinet/memory/mine.md"), "The kettle is PERSONAL.")
        }),
        ("withdrawn", &|| std::fs::remove_file(folder.join("new.md"))),
    ];
    for (sign, edit) in edits {
        for _ in 0..3 {
            run_turn(&session, "Every note on the kettle, and topic9?").await;
        }
        assert!(!rig.received().contains(sign));
        edit()?;
        run_turn(&session, "Every note on the kettle, and topic9?").await;
        assert!(rig.received().contains(sign), "{sign}");
    }
    assert_eq!(rig.received().matches("Every note is about").count(), 1);
    Ok(())
}
