//! Any agent that speaks the Agent Client Protocol. What differs between agents is in their manifests.

mod calls;
mod conversation;
mod failure;
mod late_rules;
mod launch;
mod opening;
mod permission;
#[cfg(any(test, fuzzing))]
pub(crate) mod properties;
mod translate;
mod turn;
mod wire;

use async_trait::async_trait;

use self::conversation::AcpConversation;
use self::opening::Opened;
use super::executable::Executable;
use super::{Conversation, Engine, Model, Profile, Readiness, Setup};
use crate::base::off_runtime;
use crate::process::ScratchFolder;
use crate::{Access, Error};

pub(crate) struct AcpEngine {
    executable: Executable,
    profile: Profile,
}

impl AcpEngine {
    pub(crate) fn new(executable: Executable) -> Self {
        Self { profile: executable.manifest.profile(), executable }
    }

    /// Opens a session in an empty folder, which shows whether the agent has a login and which models it offers.
    async fn sound_out(&self) -> Result<Opened, Error> {
        self.executable.path().await?;
        let environment = self.executable.environment.clone();
        let empty = off_runtime(move || ScratchFolder::new(&environment)).await?;
        let setup = Setup { cwd: empty.path().to_owned(), access: Access::Full, ..Setup::default() };
        let (mut process, site) = launch::start(&self.executable, &setup, "").await?;
        let opened = opening::open(&mut process, &self.executable.manifest, &setup, &site, None).await;
        process.close().await;
        opened
    }
}

#[async_trait]
impl Engine for AcpEngine {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn open(&self, setup: Setup) -> Result<Box<dyn Conversation>, Error> {
        Ok(Box::new(AcpConversation::open(self.executable.clone(), setup)?))
    }

    fn is_installed(&self) -> bool {
        self.executable.locate().is_ok()
    }

    async fn check(&self) -> Result<Readiness, Error> {
        let version = self.sound_out().await?.ready.version;
        Ok(Readiness { path: Some(self.executable.path().await?), version, ..Readiness::default() })
    }

    async fn models(&self) -> Result<Vec<Model>, Error> {
        Ok(self.sound_out().await?.models)
    }
}
