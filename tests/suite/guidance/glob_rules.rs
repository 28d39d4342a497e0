//! A glob rule's text arrives once, when a file that it covers comes up.

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::testing::{Rig, Scenario, Target};

use crate::support::observe::{assert_exit, copies, status_of};
use crate::support::{kinet, on_targets, run_turn};

const RULE: &str = ".cursor/rules/sql.mdc";

fn write_rule(rig: &Rig, body: &str) -> Result<()> {
    rig.write(RULE, format!("---\nglobs: *.sql\n---\n{body}"))?;
    Ok(())
}

on_targets!(a_prompt_that_names_a_match_brings_the_rule_once);
async fn a_prompt_that_names_a_match_brings_the_rule_once(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new()).await?;
    write_rule(&rig, "FIRST-WORDING")?;
    let session = rig.session().open().await?;
    let steps = [
        ("Look at main.rs, and at sql.", PieceStatus::Listed, 0),
        ("请修改db/new.sql文件", PieceStatus::Injected, 1),
        ("Again: `db/new.sql:12`.", PieceStatus::Unchanged, 1),
    ];
    for (prompt, status, expected) in steps {
        let events = run_turn(&session, prompt).await;
        assert_eq!((status_of(&events, RULE), copies(&rig, "FIRST-WORDING")), (Some(status), expected), "{prompt}");
    }
    session.close().await;

    write_rule(&rig, "SECOND-WORDING")?;
    for _ in 0..2 {
        assert_exit(&kinet(&rig).args(["run", "--continue", "Go on with a.sql"]).output().await?, 0);
        assert_eq!(copies(&rig, "SECOND-WORDING"), 1);
    }
    Ok(())
}

on_targets!(a_tool_that_touches_a_match_brings_the_rule_once);
async fn a_tool_that_touches_a_match_brings_the_rule_once(target: Target) -> Result<()> {
    let rig = Rig::new(target, Scenario::new().read("db/a.sql").write("db/b.sql", "x\n")).await?;
    write_rule(&rig, "SQL-RULE")?;
    rig.write("db/a.sql", "select 1;\n")?;
    let session = rig.session().open().await?;
    run_turn(&session, "Go").await;
    assert_eq!(copies(&rig, "SQL-RULE"), 1);
    for _ in 0..2 {
        run_turn(&session, "Go on").await;
        assert_eq!(copies(&rig, "SQL-RULE"), 1);
    }
    Ok(())
}
