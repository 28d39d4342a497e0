//! The log, and what can be done with it.

use std::path::PathBuf;

use anyhow::Result;
use kinet::event::check_grammar;
use kinet::testing::{Rig, Scenario, ScriptedModel, Target};
use kinet::{Access, ErrorKind, Event};

use crate::support::observe::{assert_exit, copies, error_kind, pick, printed_events, stderr, stdout};
use crate::support::{KINET, direct_anthropic, kinet, kinet_run, on_targets, run_turn};

fn log_path(rig: &Rig, id: &str) -> PathBuf {
    rig.home().join(".kinet/sessions").join(id).join("events.jsonl")
}

fn logged(rig: &Rig, id: &str) -> Result<Vec<Event>> {
    Ok(rig.runner().events(id, 1)?.collect::<Result<_, _>>()?)
}

on_targets!(a_fork_goes_its_own_way);
async fn a_fork_goes_its_own_way(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let parent = rig.session().rules("THE-RULE").open().await?;
    run_turn(&parent, "SHARED").await;
    let fork = || rig.session().rules("THE-RULE").resume(parent.id()).fork(true);
    let seen = || ["SHARED", "THE-RULE", "IN-FORK", "IN-PARENT"].map(|text| copies(&rig, text));

    let (at_once, later) = (fork().open().await?, fork().lazy(true).open().await?);
    let events = run_turn(&at_once, "IN-FORK").await;
    assert_eq!((events[0].seq, pick!(events, TurnStarted)[0].forked_from.as_deref()), (Some(1), Some(parent.id())));
    assert_eq!(seen(), [1, 1, 1, 0]);
    run_turn(&parent, "IN-PARENT").await;
    assert_eq!(seen(), [1, 1, 0, 1]);
    run_turn(&later, "Go").await;
    assert_eq!(seen(), [1, 1, 0, 0]);
    Ok(())
}

on_targets!(an_ephemeral_session_remembers_and_stores_nothing: direct_openai, real_claude, real_codex);
async fn an_ephemeral_session_remembers_and_stores_nothing(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    let session = rig.session().ephemeral(true).open().await?;
    run_turn(&session, "PRIVATE-PROMPT").await;
    session.close_engine();
    assert_eq!((error_kind(&run_turn(&session, "Go").await), copies(&rig, "PRIVATE-PROMPT")), (None, 1));
    session.close().await;

    assert_eq!(rig.runner().sessions()?, []);
    let found = std::process::Command::new("grep").args(["-rl", "PRIVATE-PROMPT"]).arg(rig.home()).output()?;
    assert_eq!(stdout(&found), "");
    Ok(())
}

#[tokio::test]
async fn a_second_writer_is_refused_and_a_reader_is_not() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let session = rig.session().open().await?;
    let events = run_turn(&session, "Go").await;

    let output = kinet(&rig).args(["run", "--continue", "Go"]).output().await?;
    assert_exit(&output, 1);
    assert!(stderr(&output).contains("is open elsewhere"));
    assert_eq!(rig.runner().remove_session(session.id()).unwrap_err().kind, ErrorKind::SessionBusy);
    assert_eq!(rig.runner().events(session.id(), 3)?.collect::<Result<Vec<_>, _>>()?, events[2..]);
    Ok(())
}

#[tokio::test]
async fn sessions_are_listed_replayed_exported_and_removed() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().write("a.txt", "x\n").text("THE-ANSWER")).await?;
    let run = kinet_run(&rig).args(["--json", "THE-PROMPT"]).output().await?;
    let id = printed_events(&run)[0].session.clone();
    let sessions = async |arguments: &[&str]| kinet(&rig).arg("sessions").args(arguments).output().await;

    let listed = stdout(&sessions(&["list"]).await?);
    assert!(listed.contains(&id) && listed.contains("THE-PROMPT"), "{listed}");
    let shown = stdout(&sessions(&["show", &id[..8]]).await?);
    assert!(
        ["> THE-PROMPT", "✓ Edit a.txt (+1 -0)", "THE-ANSWER\nDone"].iter().all(|text| shown.contains(text)),
        "{shown}"
    );
    assert_eq!(sessions(&["export", &id]).await?.stdout, run.stdout);
    assert_exit(&sessions(&["remove", ".."]).await?, 1);
    assert_exit(&sessions(&["remove", &id]).await?, 0);
    assert_eq!(stdout(&sessions(&["list", "--json"]).await?), "[]\n");
    assert!(stderr(&kinet(&rig).args(["run", "--continue", "Go"]).output().await?).contains("no session to continue"));
    Ok(())
}

#[tokio::test]
async fn continue_prefers_this_folder_and_then_this_repository() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let session_in = async |folder: &str, flag: &str| -> Result<String> {
        std::fs::create_dir_all(rig.project().join(folder))?;
        let output = kinet_run(&rig).args(["--json", "-C", folder, flag, "Go"]).output().await?;
        Ok(printed_events(&output)[0].session.clone())
    };
    let first = session_in("a", "--no-stdin").await?;
    session_in("b", "--no-stdin").await?;
    assert_eq!(session_in("a", "--continue").await?, first);
    assert_eq!(session_in("c", "--continue").await?, first);
    Ok(())
}

#[tokio::test]
async fn a_log_cut_at_any_point_opens_and_takes_another_turn() -> Result<()> {
    let scenario = Scenario::new().reasoning("Let me see").text("Two words").shell("echo hi").text("The end");
    let rig = Rig::new(direct_anthropic(), scenario).await?;
    let session = rig.session().approve(kinet::Approve::Allow).open().await?;
    run_turn(&session, "Go").await;
    let id = session.id().to_owned();
    session.close().await;

    let whole = std::fs::read(log_path(&rig, &id))?;
    for length in (0..whole.len()).step_by(61) {
        std::fs::write(log_path(&rig, &id), &whole[..length])?;
        let session = rig.session().resume(&id).open().await?;
        assert_eq!(error_kind(&run_turn(&session, "Again").await), None);
        session.close().await;

        let (events, kept) = (logged(&rig, &id)?, whole[..length].iter().filter(|byte| **byte == b'\n').count());
        check_grammar(&events)?;
        let first_end = pick!(events, TurnEnded)[0].error.as_ref().map(|error| error.kind);
        assert_eq!((events[0].seq, first_end), (Some(1), (kept > 0).then_some(ErrorKind::Interrupted)));
    }
    Ok(())
}

/// A limit on file size makes writes fail partway, as a full disk does, and needs no privilege.
#[tokio::test]
async fn a_full_disk_is_a_storage_error_that_damages_nothing() -> Result<()> {
    let rig =
        Rig::new(direct_anthropic(), Scenario::new().text("Short.").end_turn().text("word ".repeat(2_000))).await?;
    let id = printed_events(&kinet_run(&rig).args(["--json", "FIRST-PROMPT"]).output().await?)[0].session.clone();
    let before = std::fs::read(log_path(&rig, &id))?;

    let mut limited = tokio::process::Command::new("/bin/sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 64; exec \"$@\"",
        "sh",
        KINET,
        "run",
        "--json",
        "--no-stdin",
        "--continue",
        "Go",
    ]);
    let output = limited.env_clear().envs(rig.environment()).current_dir(rig.project()).output().await?;
    assert_exit(&output, 1);
    check_grammar(&printed_events(&output))?;
    assert_eq!(error_kind(&printed_events(&output)), Some(ErrorKind::Storage));

    assert_exit(&kinet(&rig).args(["run", "--continue", "Go"]).output().await?, 0);
    check_grammar(&logged(&rig, &id)?)?;
    assert!(std::fs::read(log_path(&rig, &id))?.starts_with(&before));
    assert_eq!(copies(&rig, "FIRST-PROMPT"), 1);
    Ok(())
}

on_targets!(the_auth_source_is_named_and_the_key_is_never_logged: direct_anthropic, real_claude);
async fn the_auth_source_is_named_and_the_key_is_never_logged(target: Target) -> Result<()> {
    let key = ScriptedModel::KEY;
    let rig = Rig::new(target, Scenario::new().shell(format!("echo {key}")).text(format!("It is {key}."))).await?;
    let session = rig.session().access(Access::Full).open().await?;
    let events = run_turn(&session, &format!("Is it {key}?")).await;

    assert!(pick!(events, EngineReady)[0].auth.as_ref().unwrap().contains("ANTHROPIC_API_KEY"));
    let log = std::fs::read_to_string(log_path(&rig, session.id()))?;
    assert!(!log.contains(key) && log.contains("It is [redacted]."), "{log}");
    assert!(
        !format!("{:?} {:?} {session:?} {:?}", rig.runner(), rig.builder(), rig.runner().sessions()?).contains(key)
    );
    Ok(())
}

#[tokio::test]
async fn damage_to_a_record_or_a_log_is_named() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    kinet_run(&rig).arg("OLDER").output().await?;
    let id = printed_events(&kinet_run(&rig).args(["--json", "NEWEST"]).output().await?)[0].session.clone();
    std::fs::write(log_path(&rig, &id).with_file_name("session.json"), "{\"format\": 2, \"id")?;
    let listed = stdout(&kinet(&rig).args(["sessions", "list"]).output().await?);
    assert!(listed.contains("(damaged) NEWEST") && listed.contains("OLDER"), "{listed}");
    let resumed = kinet(&rig).args(["run", "--continue", "Go"]).output().await?;
    assert_exit(&resumed, 1);
    assert!(stderr(&resumed).contains(&id), "{}", stderr(&resumed));

    let log = std::fs::read_to_string(log_path(&rig, &id))?;
    std::fs::write(log_path(&rig, &id), log.replacen("\n{", "\n\0", 1))?;
    let exported = kinet(&rig).args(["sessions", "export", &id]).output().await?;
    assert_eq!(stdout(&exported).lines().count(), log.lines().count() - 1);
    assert!(stderr(&exported).contains("1 line of this session's log is damaged"), "{}", stderr(&exported));
    Ok(())
}

#[tokio::test]
#[ignore = "needs strace"]
async fn real_disk_has_a_turn_before_its_end_is_printed() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let mut traced = tokio::process::Command::new("strace");
    traced.args(["-fy", "-s", "99999", "-e", "trace=write,fdatasync", KINET, "run", "--json", "--no-stdin"]);
    traced.args(["-e", "direct", "-m", "anthropic/scripted", "Go"]).env_clear().envs(rig.environment());
    let trace = stderr(&traced.current_dir(rig.project()).output().await?);
    let place = |signs: [&str; 2]| trace.lines().position(|line| signs.iter().all(|sign| line.contains(sign))).unwrap();
    let steps = [["events.jsonl>", "turn_ended"], ["fdatasync(", "events.jsonl>"], ["write(1<", "turn_ended"]];
    assert!(steps.map(place).is_sorted(), "{trace}");
    Ok(())
}

#[tokio::test]
async fn a_fork_that_cannot_be_made_leaves_no_folder() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    let (session, sessions) = (rig.session().open().await?, rig.runner().home().join("sessions"));
    run_turn(&session, "Go").await;
    std::os::unix::fs::symlink("nowhere", sessions.join(session.id()).join("direct/broken"))?;
    assert!(rig.session().resume(session.id()).fork(true).open().await.is_err());
    assert_eq!(sessions.read_dir()?.count(), 1);
    Ok(())
}
