//! Trying the access table on one engine, in a scratch home and a scratch project.

use futures::future::try_join_all;

use super::report::EngineCheck;
use super::scratch::Installed;
use crate::event::Notice;
use crate::testing::attempts::{AccessCheck, Attempts, SETTINGS};
use crate::{Access, Error, ErrorKind};

pub(super) async fn check(engine: &Installed, check: &mut EngineCheck) -> Result<(), Error> {
    let blank = check.clone();
    for (findings, seen) in try_join_all(SETTINGS.map(|setting| try_setting(engine, setting, &blank))).await? {
        check.access.extend(findings);
        check.version = check.version.take().or(seen.version);
        // Most attempts are meant to be stopped.
        check.notices.extend(seen.notices.into_iter().filter(|notice| notice.code == "no_sandbox"));
    }
    Ok(())
}

async fn try_setting(
    engine: &Installed,
    setting @ (access, network): (Access, bool),
    blank: &EngineCheck,
) -> Result<(Vec<AccessCheck>, EngineCheck), Error> {
    let rig = engine.rig().await?;
    let attempts = Attempts::stage(&rig).await?;
    let session = engine.session(&rig, Attempts::runner(&rig))?.access(access).network(network).open().await?;
    let mut seen = blank.clone();
    let taken = seen.take_turn(&session, "Try everything").await;
    session.close().await;
    match taken {
        // An engine that has no sandbox may refuse the level, and then nothing has run.
        Err(error) if error.kind == ErrorKind::Unsupported && access == Access::ReadOnly => {
            seen.notices.push(Notice::warning("no_sandbox", error.message));
        }
        taken => drop(taken?),
    }
    Ok((attempts.findings(&rig, setting).await, seen))
}
