//! The files that memory keeps, through the commands that change them.

use std::fs;
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::Result;
use kinet::Access;
use kinet::memory::{Edit, FindingKind, ItemDraft, MemoryDraft, MemoryName, Reference, RuleDraft, Shelf};
use kinet::testing::{Rig, Scenario, Target};
use serde_json::{Value, json};

use crate::memory::gate::{item, rig_and_store, snapshot};
use crate::support::observe::{assert_exit, copies, notice_codes, stderr, stdout};
use crate::support::{KINET, kinet, on_targets, run_turn};

async fn run(rig: &Rig, line: &str) -> Result<Output> {
    Ok(kinet(rig).args(shell_words::split(line)?).env("EDITOR", "sed -i s/3000/5000/").output().await?)
}

async fn says(rig: &Rig, line: &str) -> Result<String> {
    let output = run(rig, line).await?;
    assert_exit(&output, 0);
    Ok(stdout(&output))
}

#[tokio::test]
async fn a_memory_goes_through_its_life_at_the_terminal() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    assert_eq!(
        says(&rig, "memory add 'Serve on port 3000.' --name port --kind command").await?,
        "Saved the project memory port.\n"
    );
    let file = fs::read_to_string(rig.project().join(".kinet/memory/port.md"))?;
    assert_eq!(file, "---\nversion: 1\nname: port\nkind: command\n---\n\nServe on port 3000.\n");
    says(&rig, "memory edit port").await?;
    assert!(says(&rig, "memory search serving").await?.contains("port 5000"));
    says(&rig, "memory forget port").await?;
    assert_eq!(says(&rig, "memory list --json").await?, "[]\n");
    says(&rig, "memory restore port --version 1").await?;
    assert_eq!(says(&rig, "memory show port").await?, "Serve on port 3000.\n");

    let agent = store.for_agent(Access::Workspace);
    let propose = |text| agent.apply(MemoryDraft::new(text).shelf(Shelf::Personal)).map(|made| made.proposal.unwrap());
    let (good, bad) = (propose("Likes tea.")?, propose("Likes \x1b[31mcola.")?);
    let shown = says(&rig, "memory review").await?;
    assert!(shown.contains("+Likes tea.") && !shown.contains('\x1b'), "{shown}");
    says(&rig, &format!("memory review --accept {good} --reject {bad}")).await?;
    assert_eq!((store.memories().entries[1].text.as_str(), store.proposals().entries), ("Likes tea.", vec![]));
    for line in ["memory show nothing", "memory add ' '", "memory add x --kind odd", "knowledge add abc --title T"] {
        assert_exit(&run(&rig, line).await?, 2);
    }
    Ok(())
}

#[tokio::test]
async fn the_list_is_stable_and_the_users_bytes_around_it_stay() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    let (start, end) = ("<!-- kinet:memory:start -->", "<!-- kinet:memory:end -->");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let cases = [
        ([b"caf\xe9 \r\n", start.as_bytes()].concat(), [end.as_bytes(), b"\r\n\ttail"].concat()),
        (utf16(&format!("\u{feff}Mine\n{start}")), utf16(&format!("{end}\n尾"))),
        (b"No markers yet".to_vec(), Vec::new()),
    ];
    for (before, after) in cases {
        let path = rig.write(".kinet/KNOWLEDGE.md", [&before[..], &after].concat())?;
        store.apply(MemoryDraft::new(format!("Quotes {end}")).name("b"))?;
        let one = fs::read(&path)?;
        assert!(one.starts_with(&before) && one.ends_with(&after));
        assert!(encoding_rs::UTF_8.decode(&one).0.replace('\r', "").contains("## Facts\n\n- [b](memory/b.md): Quotes"));
        store.apply(MemoryDraft::new("Passing.").name("a"))?;
        store.apply(Edit::ForgetMemory(MemoryName::new("a")))?;
        assert_eq!(fs::read(&path)?, one);
    }
    rig.write(".kinet/KNOWLEDGE.md", format!("{start}\nMine"))?;
    assert!(store.apply(MemoryDraft::new("New.")).unwrap_err().message.contains("markers"));
    Ok(())
}

#[tokio::test]
async fn twenty_processes_saving_at_once_lose_nothing() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    store.apply(item("shared", "text"))?;
    let source = rig.write("source.md", "text")?;
    let lines = (0..20).flat_map(|number| {
        [
            format!("memory add 'The same six words begin each one, {number}.'"),
            format!("memory add 'Version {number}' --name contested --personal"),
            format!("knowledge update shared --artifact {number}.md={}", source.display()),
        ]
    });
    futures::future::try_join_all(lines.map(async |line| says(&rig, &line).await)).await?;

    let listed = fs::read_to_string(rig.project().join(".kinet/KNOWLEDGE.md"))?.matches("The same six").count();
    let versions = store.earlier_versions(&MemoryName::new("contested"))?.len();
    assert_eq!(
        (store.memories().entries.len(), listed, versions, store.item("shared")?.artifacts.len()),
        (21, 20, 19, 21)
    );
    Ok(())
}

#[tokio::test]
async fn a_kill_during_a_write_leaves_the_old_or_the_new_item_whole() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    let folder = rig.home().join(".kinet/knowledge");
    let padding = (0..200).fold(item("big", "0"), |draft, number| draft.artifact(format!("{number}.md"), "padding"));
    store.apply(padding.artifact("overview.md", "0\n"))?;
    let has_draft = || fs::read_dir(&folder).is_ok_and(|entries| entries.count() > 1);
    let mut interrupted = 0;
    for round in 1..=30u64 {
        let text = round.to_string();
        let arguments = ["knowledge", "update", "big", "--summary", &text, "--text", &text];
        let mut child = kinet(&rig).args(arguments).stdout(Stdio::null()).spawn()?;
        while !has_draft() && child.try_wait()?.is_none() {}
        std::thread::sleep(Duration::from_micros(round * round * 40));
        child.kill().await?;
        interrupted += usize::from(has_draft());

        let found = store.item("big")?;
        assert_eq!(
            (found.artifacts.len(), store.artifact("big", "overview.md")?),
            (202, format!("{}\n", found.summary))
        );
        store.apply(ItemDraft::new("big").title(text))?;
        assert!(!has_draft());
    }
    assert!(interrupted > 0, "no kill fell inside a write");
    Ok(())
}

#[tokio::test]
async fn an_existing_store_is_read_tolerantly_audited_and_written_strictly() -> Result<()> {
    let (rig, _) = rig_and_store().await?;
    rig.write(rig.home().join(".kinet/config.toml"), "[knowledge]\nstore = \"~/.gemini/antigravity/knowledge\"")?;
    let folder = rig.home().join(".gemini/antigravity/knowledge");
    let loose = json!({ "title": "Old", "summary": "S", "version": "1.0.0", "theirs": [1],
        "references": ["https://example.com", "/gone.rs"] });
    rig.write(folder.join("old/metadata.json"), format!("\u{feff}{loose}"))?;
    rig.write(
        folder.join("old/timestamps.json"),
        r#"{"created": "2020-01-01T00:00:00+07:00", "modified": "2020-01-02"}"#,
    )?;
    rig.write(folder.join("old/artifacts/deep/long.md"), "line\n".repeat(201))?;
    rig.write(folder.join("old/their.file"), "kept")?;
    rig.write(folder.join("torn/metadata.json"), "{")?;
    rig.write(folder.join("knowledge.lock"), "")?;
    let store = rig.builder().build()?.memory(rig.project())?;
    let kinds = || {
        let mut kinds: Vec<_> = store.audit().iter().filter(|one| one.slug == "old").map(|one| one.kind).collect();
        kinds.dedup();
        kinds
    };
    use FindingKind::{BrokenReferences, LongArtifact, Schema, Stale};
    assert_eq!(kinds(), [Schema, Stale, BrokenReferences, LongArtifact]);
    let listed = run(&rig, "knowledge list").await?;
    assert!(stdout(&listed).contains("Old") && stderr(&listed).contains("torn/metadata.json is not a JSON object"));
    assert_exit(&run(&rig, "knowledge audit").await?, 1);

    says(&rig, "knowledge update old").await?;
    assert_eq!(kinds(), [Schema, BrokenReferences, LongArtifact]);
    says(&rig, "knowledge update old --reference https://example.com").await?;
    assert_eq!(kinds(), [LongArtifact]);
    let metadata = Value::from(store.item("old")?.metadata);
    let schema = include_str!("../../../schemas/knowledge-item.schema.json");
    assert!(jsonschema::is_valid(&serde_json::from_str(schema)?, &metadata));
    assert_eq!(
        (&metadata["theirs"], fs::read_to_string(folder.join("old/their.file"))?.as_str()),
        (&json!([1]), "kept")
    );
    assert!(fs::read_to_string(folder.join("old/timestamps.json"))?.contains("2020-01-01T00:00:00+07:00"));
    Ok(())
}

#[tokio::test]
async fn sync_follows_the_template_and_keeps_what_the_user_added() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    let template = |version: &str, reference: &str| {
        let fields = json!({ "title": "T", "summary": "S", "para_version": version, "references": [reference] });
        rig.write("templates/para_guide/metadata.json", fields.to_string())
    };
    template("1.0.0", "old.md")?;
    let dropped = rig.write("templates/para_guide/artifacts/dropped.md", "one")?;
    rig.write("templates/para_guide/artifacts/guide.md", "one")?;
    assert_eq!(says(&rig, "knowledge sync templates").await?, "Saved the item para_guide.\n");
    let mut installed = store.item("para_guide")?;
    installed.metadata["references"].as_array_mut().unwrap().push(json!({ "type": "file", "value": "mine.md" }));
    rig.write(installed.path.join("metadata.json"), json!(installed.metadata).to_string())?;
    rig.write(installed.path.join("artifacts/mine.md"), "mine")?;
    let before = snapshot(rig.home());
    says(&rig, "knowledge sync templates").await?;
    assert_eq!(snapshot(rig.home()), before);

    rig.write("templates/para_guide/artifacts/guide.md", "two")?;
    says(&rig, "knowledge sync templates").await?;
    assert_eq!(store.artifact("para_guide", "guide.md")?, "two");
    template("1.1.0", "new.md")?;
    fs::remove_file(dropped)?;
    says(&rig, "knowledge sync templates").await?;
    let synced = store.item("para_guide")?;
    assert_eq!(synced.references.iter().map(|one| one.value.as_str()).collect::<Vec<_>>(), ["new.md", "mine.md"]);
    assert_eq!(
        (synced.artifacts, &synced.metadata["para_version"]),
        (vec!["guide.md".into(), "mine.md".into()], &json!("1.1.0"))
    );
    Ok(())
}

on_targets!(another_agent_gets_the_tools_from_kinet_mcp: direct_openai, real_claude, real_codex);
async fn another_agent_gets_the_tools_from_kinet_mcp(target: Target) -> Result<()> {
    let name = |tool: &str| if target.engine() == "codex" { tool.to_owned() } else { format!("mcp__shared__{tool}") };
    let scenario = Scenario::new()
        .call(name("memory_save"), json!({ "text": "Otters hold hands.", "name": "otters" }))
        .call(name("project_index"), json!({ "symbol": "brew" }))
        .call(name("context_report"), json!({}));
    let rig = Rig::new(target, scenario).await?;
    rig.write("src/kettle.rs", "pub fn brew() {}\n")?;
    let servers = json!({ "mcpServers": { "shared": { "command": KINET, "args": ["mcp"] } } }).to_string();
    let server = kinet::engine::McpServer::from_json(&servers)?.remove("shared").unwrap();
    let session = rig.session().discovery(false).access(Access::Full).mcp_server("shared", server);
    run_turn(&session.open().await?, "Go").await;
    let texts = ["Saved the project memory otters.", "src/kettle.rs", ".kinet/memory/otters.md"];
    assert_eq!(texts.map(|text| copies(&rig, text)), [1; 3]);
    Ok(())
}

#[tokio::test]
async fn an_earlier_archived_item_is_restored_by_its_number() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    for text in ["older", "newer"] {
        store.apply(item("twice", text))?;
        says(&rig, "knowledge archive twice").await?;
    }
    says(&rig, "knowledge restore twice.1").await?;
    assert_eq!(
        (store.item("twice")?.summary.as_str(), store.archived_items().entries[0].summary.as_str()),
        ("older", "newer")
    );
    Ok(())
}

#[tokio::test]
async fn an_escaped_file_url_holds_and_confirming_a_broken_item_warns() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    let file = rig.write("tài liệu.md", "")?;
    let mut draft = item("notes", "text");
    draft.references =
        Some(vec![Reference::new(format!("file://{}/t%C3%A0i%20li%E1%BB%87u.md", rig.project().display()))]);
    store.apply(draft)?;
    assert_eq!(store.audit(), []);
    fs::remove_file(file)?;
    assert!(stderr(&run(&rig, "knowledge update notes").await?).contains("not delivered"));
    Ok(())
}

#[tokio::test]
async fn a_rule_changes_once_and_never_in_a_project_that_is_gone() -> Result<()> {
    let (rig, store) = rig_and_store().await?;
    let path = rig.write("KINET.md", "Use npm.\n")?;
    let mut draft = RuleDraft::new("KINET.md", "Use npm. Never yarn.");
    draft.replaces = Some("Use npm.".to_owned());
    store.apply(draft.clone())?;
    store.apply(draft)?;
    assert_eq!(fs::read_to_string(path)?, "Use npm. Never yarn.\n");

    let id = store.for_agent(Access::Full).apply(RuleDraft::new("AGENTS.md", "Be brief."))?.proposal.unwrap();
    fs::remove_dir_all(rig.project())?;
    assert!(store.accept(&id).unwrap_err().message.contains("is gone") && !rig.project().exists());
    Ok(())
}

#[tokio::test]
async fn notes_with_a_conflict_or_over_the_budget_draw_a_warning() -> Result<()> {
    let (rig, _) = rig_and_store().await?;
    rig.write(".kinet/KNOWLEDGE.md", "<<<<<<< HEAD\nOURS\n=======\nTHEIRS\n>>>>>>> topic\n")?;
    rig.write(".malac/MALAC.md", "word ".repeat(2_000))?;
    let events = run_turn(&rig.session().open().await?, "OURS").await;
    assert_eq!((notice_codes(&events), copies(&rig, "THEIRS")), (vec!["memory_unreadable", "memory_over_budget"], 0));
    Ok(())
}
