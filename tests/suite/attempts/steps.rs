//! The steps that these tests share.

use anyhow::Result;
use kinet::Session;
use kinet::event::Change;
use kinet::testing::{Rig, Scenario};

/// Takes a turn in which the model runs `command`, and gives its changes.
pub async fn turn_running(rig: &Rig, session: &Session, command: &str) -> Result<Vec<Change>> {
    rig.model().push(Scenario::new().shell(format!("set -e; {command}")).text("Done."));
    let events = crate::support::run_turn(session, "Go").await;
    assert_eq!(crate::support::observe::statuses(&events), [kinet::event::ToolStatus::Ok], "{events:#?}");
    crate::support::ending(&events).changes.clone().ok_or_else(|| anyhow::anyhow!("no checkpoint: {events:#?}"))
}

/// Direct with full access, so that its commands need no sandbox.
pub async fn open() -> Result<(Rig, Session)> {
    let rig = Rig::new(crate::support::direct_anthropic(), Scenario::new()).await?;
    let session = rig.session().access(kinet::Access::Full).lazy(true).open().await?;
    Ok((rig, session))
}
