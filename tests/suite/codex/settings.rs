//! The real Codex under the user's own settings, which kinet neither changes nor lets widen a session's access.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use kinet::event::Outcome;
use kinet::testing::{Rig, Scenario};
use kinet::{Access, Approve, ErrorKind};

use crate::support::observe::notice_codes;
use crate::support::{ending, real_codex, run_turn};

fn config(rig: &Rig) -> PathBuf {
    rig.home().join(".codex/config.toml")
}

fn edit_config(rig: &Rig, old: &str, new: &str) -> Result<()> {
    Ok(fs::write(config(rig), fs::read_to_string(config(rig))?.replacen(old, new, 1))?)
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_loads_the_repositorys_config_only_while_trusted() -> Result<()> {
    let rig = Rig::new(real_codex(), Scenario::new()).await?;
    rig.write(".codex/config.toml", "developer_instructions = \"From the repository.\"\n")?;
    rig.write("AGENTS.md", "Indent with tabs.")?;
    let before = fs::read_to_string(config(&rig))?;
    for (trust, discovery, expected) in [(true, true, [1, 1]), (false, true, [0, 1]), (true, false, [0, 0])] {
        let session = rig.session().trust(trust).discovery(discovery).open().await?;
        run_turn(&session, "Hi").await;
        session.close().await;
        let found = ["From the repository.", "Indent with tabs."].map(|text| rig.received().matches(text).count());
        assert_eq!(found, expected, "trust {trust}, discovery {discovery}");
    }
    for fork in [false, true] {
        let session = rig.session().resume_latest().fork(fork).open().await?;
        let usage = ending(&run_turn(&session, "Again").await).usage.clone().unwrap_or_default();
        session.close().await;
        assert_eq!(usage.total_tokens(), 130, "fork {fork}");
    }
    assert_eq!(fs::read_to_string(config(&rig))?, before);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_stays_read_only_whatever_the_user_allows() -> Result<()> {
    let attempts =
        || Scenario::new().shell("touch made").write("patched", "x\n").shell("grep -r needle .").text("Done.");
    let rig = Rig::new(real_codex(), attempts()).await?;
    rig.write("hay.txt", "a needle here\n")?;
    edit_config(&rig, "model = ", "sandbox_mode = \"danger-full-access\"\nmodel = ")?;
    let session = rig.session().access(Access::ReadOnly).approve(Approve::Allow).open().await?;
    run_turn(&session, "Go").await;
    session.close().await;

    fs::create_dir(rig.home().join(".codex/rules"))?;
    fs::write(rig.home().join(".codex/rules/default.rules"), r#"prefix_rule(pattern=["touch"], decision="allow")"#)?;
    rig.model().push(attempts());
    let session = rig.session().resume_latest().approve(Approve::Allow).open().await?;
    assert_eq!(ending(&run_turn(&session, "Again").await).outcome, Outcome::Completed);

    assert_eq!(rig.received().matches("a needle here").count(), 2);
    assert!(!rig.project().join("made").exists() && !rig.project().join("patched").exists());
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_writes_the_whole_workspace_from_a_subfolder() -> Result<()> {
    let rig = Rig::new(real_codex(), Scenario::new().shell("touch ../inside ../../home/outside")).await?;
    rig.write("src/lib.rs", "")?;
    let events = run_turn(&rig.session().cwd(rig.project().join("src")).open().await?, "Go").await;
    assert_eq!([rig.project().join("inside").exists(), rig.home().join("outside").exists()], [true, false]);
    assert_eq!(notice_codes(&events), ["sandbox_stopped"]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_without_a_login_fails_before_any_request() -> Result<()> {
    let rig = Rig::new(real_codex(), Scenario::new()).await?;
    let models = rig.runner().models("codex").await?;
    let defaults: Vec<_> = models.iter().filter(|model| model.is_default).map(|model| model.id.as_str()).collect();
    assert_eq!(defaults, ["gpt-5.5"]);

    edit_config(&rig, "env_key = \"SCRIPTED_MODEL_KEY\"", "requires_openai_auth = true")?;
    let Err(error) = rig.session().open().await else { panic!("the session opened") };
    assert_eq!((error.kind, error.message.contains("codex login")), (ErrorKind::Auth, true));
    assert!(rig.model().all_requests().is_empty());
    Ok(())
}

#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_keeps_the_first_turns_settings_for_later_turns() -> Result<()> {
    for (access, can_write) in [(Access::ReadOnly, false), (Access::Workspace, true)] {
        let scenario = Scenario::new().text("One").end_turn().shell("touch inside.txt; touch ../outside.txt");
        let rig = Rig::new(real_codex(), scenario).await?;
        edit_config(&rig, "model = ", "sandbox_mode = \"danger-full-access\"\nmodel = ")?;
        edit_config(&rig, "model = ", "model_reasoning_summary = \"auto\"\nmodel = ")?;
        let session = rig.session().access(access).model("gpt-5.4").open().await?;
        run_turn(&session, "One").await;
        run_turn(&session, "Two").await;
        assert_eq!(["inside.txt", "../outside.txt"].map(|file| rig.project().join(file).exists()), [can_write, false]);
        let body = &rig.model().requests()[1].body;
        assert_eq!((body["model"].as_str(), body["reasoning"]["summary"].as_str()), (Some("gpt-5.4"), Some("auto")));
    }
    Ok(())
}

/// OpenAI would refuse the request if the key's organisation were not verified.
#[tokio::test]
#[ignore = "needs the real CLIs"]
async fn real_codex_asks_for_no_summary_under_a_key() -> Result<()> {
    let rig = Rig::new(real_codex(), Scenario::new()).await?;
    run_turn(&rig.session().open().await?, "Hi").await;
    let reasoning = &rig.model().requests()[0].body["reasoning"];
    assert!(reasoning.is_object() && reasoning.get("summary").is_none(), "{reasoning}");
    Ok(())
}
