//! Claude Code, over bidirectional stream-json.

mod access;
mod approval;
mod calls;
mod control;
mod conversation;
mod elicitation;
mod in_time;
mod launch;
mod meter;
mod options;
mod outcome;
mod plan;
#[cfg(any(test, fuzzing))]
pub(crate) mod properties;
mod sandbox;
mod schema;
mod send;
mod settings;
mod state;
mod translate;
mod tunnel;
mod turn;
mod version;
mod wire;

use std::time::Duration;

use async_trait::async_trait;

use self::conversation::ClaudeConversation;
use self::wire::{Frame, Reply};
use super::{Conversation, Engine, Model, Profile, Readiness, Setup};
use crate::base::off_runtime;
use crate::engine::executable::Executable;
use crate::{Error, ErrorKind};

const GREETING_TIME: Duration = Duration::from_secs(20);

pub(crate) struct ClaudeEngine {
    executable: Executable,
    profile: Profile,
}

impl ClaudeEngine {
    pub(crate) fn new(executable: Executable) -> Self {
        Self { profile: executable.manifest.profile(), executable }
    }

    /// Asks the CLI for its version, account and models. That takes no model request.
    async fn greeting(&self) -> Result<Reply, Error> {
        let mut process = launch::start_idle(&self.executable).await?;
        let listen = async {
            loop {
                if let Some(Frame::Response(answer)) = Frame::parse(&process.next_line().await?) {
                    return Ok(answer.response);
                }
            }
        };
        let greeting = tokio::time::timeout(GREETING_TIME, listen).await;
        process.close().await;
        greeting.map_err(|_| {
            let (title, seconds) = (&self.profile.title, GREETING_TIME.as_secs());
            Error::new(
                ErrorKind::Timeout,
                format!("{title} gave no answer in {seconds} s. Check that it runs by itself."),
            )
        })?
    }
}

#[async_trait]
impl Engine for ClaudeEngine {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn open(&self, setup: Setup) -> Result<Box<dyn Conversation>, Error> {
        options::check(&setup, &self.executable.manifest)?;
        Ok(Box::new(ClaudeConversation::open(self.executable.clone(), setup)?))
    }

    fn is_installed(&self) -> bool {
        self.executable.locate().is_ok()
    }

    async fn check(&self) -> Result<Readiness, Error> {
        let greeting = self.greeting().await;
        let stated = greeting.as_ref().map(|reply| reply.claude_code_version.clone()).map_err(Error::clone);
        let (version, account) = (version::check(&self.executable, stated).await?, greeting?.account);
        if account.is_logged_out() {
            let message = format!("{} is not logged in. {}", self.profile.title, outcome::LOGIN_FIX);
            return Err(Error::new(ErrorKind::Auth, message));
        }
        let environment = self.executable.environment.clone();
        let advice = off_runtime(move || sandbox::lacks(&environment)).await.map(|it| format!("commands ask, as {it}"));
        Ok(Readiness { path: Some(self.executable.path().await?), version, auth: account.source(), advice })
    }

    async fn models(&self) -> Result<Vec<Model>, Error> {
        let models = self.greeting().await?.models.into_iter().map(|model| Model {
            is_default: model.value == "default",
            title: model.display_name.unwrap_or_else(|| model.value.clone()),
            id: model.value,
        });
        Ok(models.collect())
    }
}
