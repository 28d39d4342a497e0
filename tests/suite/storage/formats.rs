//! What a released kinet stored still works. The samples in fixtures/formats/ never change.

pub mod samples;

use std::fs;

use anyhow::{Context, Result};
use kinet::blocks::PieceStatus;
use kinet::event::{Outcome, check_grammar};
use kinet::memory::{MemoryDraft, MemoryName};
use kinet::testing::{Cli, Fixture, Rig, Scenario, Target};
use kinet::{Event, Runner};
use serde_json::Value;

use self::samples::{FORK, SESSION};
use crate::support::observe::{copies, notice_codes, pick, status_of};
use crate::support::{KINET, ending, in_repository, run_turn};

/// Makes a test of each case for the samples of each version.
macro_rules! on_each_version {
    ($($case:ident),+ $(,)?) => {$(
        mod $case {
            #[tokio::test]
            async fn v1() -> anyhow::Result<()> {
                super::$case("v1").await
            }

            #[tokio::test]
            async fn v2() -> anyhow::Result<()> {
                super::$case("v2").await
            }
        }
    )+};
}

on_each_version!(
    a_session_is_read_and_direct_goes_on_from_its_compacted_history,
    a_fork_outlives_its_parent,
    each_cli_is_asked_for_the_conversation_that_it_had,
    trust_still_holds,
    the_index_keeps_its_notes_from_either_copy,
    memories_their_earlier_versions_and_a_proposal_are_used,
    items_are_read_and_a_sync_record_tells_what_to_drop,
    config_a_manifest_and_a_scenario_run_a_turn
);

/// A rig whose home and project are those of the samples.
async fn restored(version: &str) -> Result<(Rig, Runner)> {
    let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
    // With a window, the model reports the true size of a request.
    rig.model().set_window(1_000_000);
    samples::restore(&in_repository("fixtures/formats").join(version), &rig)?;
    let runner = rig.builder().build()?;
    Ok((rig, runner))
}

async fn a_session_is_read_and_direct_goes_on_from_its_compacted_history(version: &str) -> Result<()> {
    let (rig, runner) = restored(version).await?;
    let before: Vec<Event> = runner.events(SESSION, 1)?.collect::<Result<_, _>>()?;
    assert_eq!(check_grammar(&before), Ok(()));
    assert!(before.iter().all(|event| event.body != kinet::AgentEvent::Unknown));
    assert_eq!(pick!(before, Compacted).len(), 1);

    let session = runner.session("direct").resume(SESSION).open().await?;
    let events = run_turn(&session, "Go on.").await;
    assert_eq!((ending(&events).outcome, notice_codes(&events)), (Outcome::Completed, vec![]));
    assert_eq!(events[0].seq, Some(before.len() as u64 + 1));
    for text in [samples::SUMMARY, "A question for claude.", "Prices are in cents.", "Run the tests with just test."] {
        assert_eq!(copies(&rig, text), 1, "{text}");
    }
    assert_eq!(copies(&rig, "Long question 1."), 0, "the summary stands for it");
    Ok(())
}

async fn a_fork_outlives_its_parent(version: &str) -> Result<()> {
    let (rig, runner) = restored(version).await?;
    runner.remove_session(SESSION)?;
    assert_eq!(runner.session_info(FORK)?.forked_from.as_deref(), Some(SESSION));
    let session = runner.session("direct").resume(FORK).open().await?;
    session.turn("Go on.").finish().await?;
    assert_eq!((copies(&rig, "A question for the fork."), copies(&rig, "A question for claude.")), (1, 1));
    Ok(())
}

/// The CLI's own transcript is not kinet's to keep, so here the conversation is then rebuilt from the log.
async fn each_cli_is_asked_for_the_conversation_that_it_had(version: &str) -> Result<()> {
    for cli in [Cli::Claude, Cli::Codex] {
        let (rig, runner) = restored(version).await?;
        let stored: Vec<Event> = runner.events(SESSION, 1)?.collect::<Result<_, _>>()?;
        let mut turns = pick!(stored, TurnStarted).into_iter().zip(pick!(stored, EngineReady));
        let (_, ready) = turns.find(|(started, _)| started.engine == cli.name()).context("a turn on it")?;
        let id = ready.engine_session.as_ref().context("its id")?;

        let fixture = Fixture::new(cli, KINET, Scenario::new())?;
        let runner = rig.builder().engine_command(cli.name(), fixture.command()).build()?;
        let session = runner.session(cli.name()).resume(SESSION).open().await?;
        let events = run_turn(&session, "Go on.").await;
        assert_eq!(ending(&events).outcome, Outcome::Completed, "{events:#?}");
        let mut sent = fixture.launches().into_iter().flat_map(|launch| [launch.argv, launch.stdin].concat());
        assert!(sent.any(|text| text.contains(id)), "{cli:?}");
        assert!(fixture.received().contains("A question for claude."), "{cli:?}");
    }
    Ok(())
}

async fn trust_still_holds(version: &str) -> Result<()> {
    let (rig, runner) = restored(version).await?;
    let is_untrusted = || -> Result<bool> {
        let report = runner.session("claude").cwd(rig.project()).context_report()?;
        Ok(report.pieces.iter().any(|piece| piece.source == "CLAUDE.md" && piece.status != PieceStatus::Native))
    };
    assert!(!is_untrusted()?);
    runner.revoke_trust(rig.project())?;
    assert!(is_untrusted()?);
    Ok(())
}

async fn the_index_keeps_its_notes_from_either_copy(version: &str) -> Result<()> {
    for lost in ["project/.kinet/index.md", "home/.kinet/index-notes"] {
        let (rig, runner) = restored(version).await?;
        fs::rename(rig.home().with_file_name(lost), rig.home().join("lost"))?;
        let markdown = runner.index(rig.project()).build()?.markdown;
        assert!(markdown.contains(samples::NOTE) && markdown.contains("total_cents"), "without {lost}: {markdown}");
    }
    Ok(())
}

async fn memories_their_earlier_versions_and_a_proposal_are_used(version: &str) -> Result<()> {
    let (rig, runner) = restored(version).await?;
    let store = runner.memory(rig.project())?;
    assert_eq!(store.search("tests")?[0].text, "Run the tests with just test.");
    assert!(store.earlier_versions(&MemoryName::new("commits"))?[0].contains("I like long commit messages."));
    assert_eq!(store.memory(&MemoryName::new("commits"))?.text, "I like short commit messages.");

    store.accept(&store.proposals().entries[0].id)?;
    assert_eq!(store.memory(&MemoryName::new("tea"))?.text, "Sencha sells best.");
    store.apply(MemoryDraft::new("Dates are in UTC.").name("dates"))?;
    let list = fs::read_to_string(rig.project().join(".kinet/KNOWLEDGE.md"))?;
    assert_eq!(["Our own words.", "[tests]", "[dates]"].map(|text| list.matches(text).count()), [1; 3], "{list}");
    Ok(())
}

async fn items_are_read_and_a_sync_record_tells_what_to_drop(version: &str) -> Result<()> {
    let (rig, runner) = restored(version).await?;
    let store = runner.memory(rig.project())?;
    assert_eq!(store.artifact("deploys", "steps.md")?.trim(), "First tag the release.");
    let template = samples::template(&rig, "2.0.0", "new.md")?;
    store.sync(&template, false)?;
    let item = store.item("para_guide")?;
    assert_eq!(item.artifacts, ["new.md"]);

    let record = item.path.join(".kinet-sync.json");
    let mut later: Value = serde_json::from_slice(&fs::read(&record)?)?;
    later["version"] = 2.into();
    fs::write(record, later.to_string())?;
    assert!(store.sync(&template, false)?.problems[0].contains("Upgrade kinet"));
    Ok(())
}

async fn config_a_manifest_and_a_scenario_run_a_turn(version: &str) -> Result<()> {
    let (rig, runner) = restored(version).await?;
    let session = runner.default_session().cwd(rig.project()).open().await?;
    let events = run_turn(&session, "Hello").await;
    assert_eq!(pick!(events, TurnStarted)[0].engine, "parrot");
    assert!(ending(&events).text.as_ref().is_some_and(|text| text.contains("Prices are in cents.")));
    assert_eq!(session.context_report()?.max_memory_chars, 6000);

    rig.model().push(Scenario::load(rig.project().join("scenario.toml"))?);
    let events = run_turn(&rig.session_on(&runner).open().await?, "Add a price.").await;
    assert_eq!(status_of(&events, "KINET.md"), Some(PieceStatus::Injected));
    assert_eq!(ending(&events).text.as_deref(), Some("Sencha is on the list."));
    Ok(())
}

/// With `KINET_WRITE_FORMATS=FOLDER` it keeps what it makes, as the samples of a new version.
#[tokio::test]
async fn stored_checkpoints_are_undone_and_a_turn_from_before_them_is_refused() -> Result<()> {
    let (rig, runner) = restored("v2").await?;
    assert!(runner.diff(SESSION, Some(1))?.contains("+sencha,450"));
    runner.default_session().resume(SESSION).lazy(true).open().await?.undo(Some(1)).await?;
    assert!(!rig.project().join("prices.csv").exists());

    let (_rig, runner) = restored("v1").await?;
    let refusal = runner.default_session().resume(SESSION).lazy(true).open().await?.undo(None).await.unwrap_err();
    assert!(refusal.message.contains("has no checkpoint"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn this_version_can_make_samples_that_name_no_real_path() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = std::env::var_os("KINET_WRITE_FORMATS").map_or_else(|| scratch.path().join("samples"), Into::into);
    assert!(!folder.exists(), "released samples must not change. Name a new folder.");
    samples::make(&folder).await?;
    for (path, bytes) in samples::files(&folder)? {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains(KINET) && !text.contains(&*std::env::temp_dir().to_string_lossy()), "{path}");
    }
    Ok(())
}
