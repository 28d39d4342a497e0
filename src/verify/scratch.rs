//! An installed engine in a scratch home and a scratch project.

use std::time::Duration;

use super::{acp, claude, codex, stage};
use crate::base::off_runtime;
use crate::engine::executable::Executable;
use crate::engine::manifest::Protocol;
use crate::request::Spelling;
use crate::testing::{Cli, Rig, Scenario, Target};
use crate::{Environment, Error, RunnerBuilder, SessionBuilder};

const TURN_TIME: Duration = Duration::from_secs(180);

/// The engine with its program found, and with no more of the user's environment than it needs to start.
pub(super) struct Installed {
    target: Target,
    found: Executable,
}

impl Installed {
    pub async fn find(executable: &Executable) -> Result<Self, Error> {
        let executable = executable.clone();
        off_runtime(move || {
            let cli = match executable.manifest.protocol {
                Protocol::Acp => acp::cli(&executable.manifest)?,
                Protocol::Claude => claude::refuse_managed_settings().map(|()| Cli::Claude)?,
                Protocol::Codex => codex::refuse_managed_settings().map(|()| Cli::Codex)?,
                _ => {
                    let mut environment = Environment::default();
                    environment.set("PATH", executable.environment.get_os("PATH").unwrap_or_default());
                    return Ok(Self {
                        target: Target::DirectAnthropic,
                        found: Executable { environment, ..executable },
                    });
                }
            };
            let found = stage::found(&executable)?;
            Ok(Self { target: Target::Real(cli, found.argv[0].clone().into()), found })
        })
        .await
    }

    pub async fn rig(&self) -> Result<Rig, Error> {
        Rig::new(self.target.clone(), Scenario::new()).await
    }

    /// A session of this engine in the rig's project. `runner` is the rig's.
    pub fn session(&self, rig: &Rig, runner: RunnerBuilder) -> Result<SessionBuilder, Error> {
        let runner = runner.envs(self.found.environment.iter()).build()?;
        let runner = runner.with_only(Executable { environment: runner.environment().clone(), ..self.found.clone() });
        let session = rig.session_on(&runner).engine(&self.found.manifest.name);
        Ok(session.timeout(TURN_TIME).spelling(Spelling::Flag).lazy(true))
    }
}
