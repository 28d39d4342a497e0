//! Trying the access table on one engine, in a scratch home and a scratch project.

use std::time::Duration;

use futures::future::try_join_all;

use super::report::EngineCheck;
use super::{claude, codex, stage};
use crate::base::off_runtime;
use crate::engine::executable::Executable;
use crate::engine::manifest::Protocol;
use crate::event::Notice;
use crate::request::Spelling;
use crate::testing::attempts::{AccessCheck, Attempts, SETTINGS};
use crate::testing::{Cli, Rig, Scenario, Target};
use crate::{Access, Environment, Error, ErrorKind};

const TURN_TIME: Duration = Duration::from_secs(180);

pub(super) async fn check(executable: &Executable, check: &mut EngineCheck) -> Result<(), Error> {
    let executable = executable.clone();
    let (target, found) = off_runtime(move || find(executable)).await?;
    let blank = check.clone();
    for (findings, seen) in try_join_all(SETTINGS.map(|setting| try_setting(&target, &found, setting, &blank))).await? {
        check.access.extend(findings);
        check.version = seen.version;
        // Most attempts are meant to be stopped.
        check.notices.extend(seen.notices.into_iter().filter(|notice| notice.code == "no_sandbox"));
    }
    Ok(())
}

/// The engine with its program found, and with no more of the user's environment than it needs to start. It blocks.
fn find(executable: Executable) -> Result<(Target, Executable), Error> {
    let cli = match executable.manifest.protocol {
        Protocol::Claude => claude::refuse_managed_settings().map(|()| Cli::Claude)?,
        Protocol::Codex => codex::refuse_managed_settings().map(|()| Cli::Codex)?,
        _ => {
            let mut environment = Environment::default();
            environment.set("PATH", executable.environment.get_os("PATH").unwrap_or_default());
            return Ok((Target::DirectAnthropic, Executable { environment, ..executable }));
        }
    };
    let found = stage::found(&executable)?;
    Ok((Target::Real(cli, found.argv[0].clone().into()), found))
}

async fn try_setting(
    target: &Target,
    found: &Executable,
    setting @ (access, network): (Access, bool),
    blank: &EngineCheck,
) -> Result<(Vec<AccessCheck>, EngineCheck), Error> {
    let rig = Rig::new(target.clone(), Scenario::new()).await?;
    let attempts = Attempts::stage(&rig).await?;
    let runner = Attempts::runner(&rig).envs(found.environment.iter()).build()?;
    let environment = runner.environment().clone();
    let runner = runner.with_only(Executable { environment, ..found.clone() });
    let session = rig.session_on(&runner).engine(&blank.engine).access(access).network(network);
    let session = session.timeout(TURN_TIME).spelling(Spelling::Flag).lazy(true).open().await?;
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
