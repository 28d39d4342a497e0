//! The manual's table of what each engine can do is the code's.

use anyhow::Result;
use kinet::testing::{Rig, Scenario};

use crate::support::agents::kinet_as_agent;
use crate::support::in_repository;

#[tokio::test]
async fn the_table_of_engines_is_true() -> Result<()> {
    let rig = Rig::new(kinet_as_agent(""), Scenario::new()).await?;
    let page = std::fs::read_to_string(in_repository("docs/engines/README.md"))?;
    let rows: Vec<Vec<_>> = page
        .lines()
        .filter(|line| line.starts_with("| `"))
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    for (column, engine) in ["direct", "claude", "codex", "gemini", "opencode", "stranger"].into_iter().enumerate() {
        let stated = rows.iter().map(|row| (row[1].trim_matches('`').to_owned(), (row[3 + column] == "yes").into()));
        let session = rig.runner().session(engine).cwd(rig.project()).lazy(true).open().await?;
        let actual = serde_json::to_value(session.capabilities())?;
        assert_eq!(serde_json::Value::Object(stated.collect()), actual, "{engine}");
    }
    Ok(())
}
