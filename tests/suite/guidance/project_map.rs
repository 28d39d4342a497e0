//! The docs map, the layout, skills and `kinet context`.

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::testing::{Rig, Scenario, Target};
use kinet::{ErrorKind, Prompt};
use serde_json::{Value, json};

use crate::support::observe::{assert_exit, copies, pieces, status_of, stdout};
use crate::support::{direct_anthropic, kinet, kinet_run, on_targets, run_turn};

#[tokio::test]
async fn the_docs_map_is_bounded_and_fixed_for_the_session() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new()).await?;
    rig.write("README.md", "# Shop\n\n[![ci](a.svg)](b)\n\nSells tea. UNMAPPED")?;
    rig.write("docs/adr/0001-cents.md", "# Use cents\n\nFloats round.")?;
    std::os::unix::fs::symlink(
        rig.write(rig.home().join("notes.md"), "# UNMAPPED")?,
        rig.project().join("docs/out.md"),
    )?;
    let session = rig.session().open().await?;
    rig.write("docs/later.md", "# UNMAPPED")?;
    run_turn(&session, "Go").await;
    let map = "- README.md: Shop — Sells tea.\n- docs/adr/0001-cents.md: Use cents — Floats round.";
    assert_eq!((copies(&rig, map), copies(&rig, "UNMAPPED")), (1, 0));

    for number in 0..300 {
        rig.write(format!("docs/page-{number}.md"), format!("# Page\n\n{}", "word ".repeat(500)))?;
    }
    let events = run_turn(&rig.session().open().await?, "Go").await;
    assert!(pieces(&events)[0].status == PieceStatus::Cut && pieces(&events)[0].sent_chars < 6_500);

    rig.write(".kinet/config.toml", "[context]\ndocs = false")?;
    assert_eq!(status_of(&run_turn(&rig.session().open().await?, "Go").await, "docs-map"), None);
    Ok(())
}

on_targets!(one_part_knows_the_others_and_may_change_them);
async fn one_part_knows_the_others_and_may_change_them(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().write("../api/new.txt", "x\n")).await?;
    for path in ["apps/web/a", "apps/api/a", "packages/ui/a", "node_modules/left-pad/a"] {
        rig.write(path, "")?;
    }
    rig.write("KINET.md", "ROOT-RULE")?;
    assert_exit(&kinet_run(&rig).args(["-C", "apps/web", "Go"]).output().await?, 0);

    let told = ["You are working in apps/web/", "\n\n- apps/api/\n- packages/ui/\n\n", "open its root", "ROOT-RULE"];
    assert_eq!(told.map(|text| copies(&rig, text)), [1; 4]);
    assert!(rig.project().join("apps/api/new.txt").exists());
    Ok(())
}

on_targets!(a_skill_is_delivered_for_its_turn_on_any_engine);
async fn a_skill_is_delivered_for_its_turn_on_any_engine(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    rig.write(
        ".agents/skills/ship/SKILL.md",
        "---\nname: ship\ndescription: Ships\n---\nSHIP $1 for $5.00: $ARGUMENTS",
    )?;
    rig.write(rig.home().join(".claude/commands/git/tidy.md"), "# Tidies\n\nTIDY-BODY")?;
    assert_exit(&kinet_run(&rig).arg("/ship 1.4 $2").output().await?, 0);
    assert_eq!((copies(&rig, "SHIP 1.4 for $5.00: 1.4 $2"), copies(&rig, "description: Ships")), (1, 0));
    assert_exit(&kinet_run(&rig).arg("/shipping costs").output().await?, 0);
    assert_eq!((copies(&rig, "/shipping costs"), copies(&rig, "SHIP ")), (1, 0));

    let session = rig.session().open().await?;
    run_turn(&session, "/git:tidy").await;
    assert_eq!(copies(&rig, "TIDY-BODY"), 0, "the library expanded a prompt");
    session.turn(Prompt::new("").skill("git:tidy")).finish().await?;
    assert_eq!(copies(&rig, "TIDY-BODY"), 1);
    let error = session.turn(Prompt::new("Go").skill("absent")).finish().await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::InvalidRequest);
    Ok(())
}

#[tokio::test]
async fn the_report_needs_no_engine_and_matches_the_injection() -> Result<()> {
    let rig = Rig::new(direct_anthropic(), Scenario::new().call("context_report", json!({}))).await?;
    let files = [
        ("AGENTS.md", "AGENTS-RULE"),
        ("web/KINET.md", "WEB-RULE"),
        ("api/README.md", ""),
        (".claude/settings.json", r#"{"enabledPlugins": {"lint@market": true, "off@market": false}}"#),
        (".claude/agents/critic.md", "---\ndescription: Finds faults\n---\nBe strict."),
        (".codex/skills/build/SKILL.md", "# Builds it"),
    ];
    files.iter().try_for_each(|(path, text)| rig.write(path, text).map(drop))?;
    let context =
        async |arguments: &[&str]| kinet(&rig).args(["context", "--cwd", "web"]).args(arguments).output().await;

    let report: Value = serde_json::from_slice(&context(&["-e", "claude", "--json"]).await?.stdout)?;
    assert_eq!(
        [&report["part"], &report["other_parts"], &report["suggest_root"]],
        [&json!("web"), &json!(["api"]), &json!(true)]
    );
    assert_eq!(report["plugins"], json!([{ "name": "lint@market", "source": ".claude/settings.json" }]));
    assert_eq!(
        report["agents"],
        json!([{ "name": "critic", "source": ".claude/agents/critic.md", "description": "Finds faults" }])
    );
    assert_eq!([&report["skills"][0]["name"], &report["warnings"][0]["code"]], ["build", "untrusted"]);
    assert!(stdout(&context(&[]).await?).contains("web/KINET.md"));

    let printed = stdout(&context(&["-e", "direct", "--print"]).await?);
    let session = rig.session().cwd(rig.project().join("web")).open().await?;
    let events = run_turn(&session, "Go").await;
    assert!(printed.contains("WEB-RULE") && rig.model().requests()[0].system().ends_with(printed.trim_end()));
    assert_eq!(pieces(&events), session.context_report()?.pieces.iter().collect::<Vec<_>>());
    assert_eq!(copies(&rig, "\"suggest_root\":true"), 1);
    Ok(())
}
