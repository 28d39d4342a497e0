//! Codex, driven over `codex app-server`.

mod approval;
mod conversation;
mod dynamic_tools;
mod failure;
mod history;
mod hook;
mod in_time;
mod launch;
mod options;
mod policy;
mod prefix;
#[cfg(any(test, fuzzing))]
pub(crate) mod properties;
mod rpc;
mod send;
mod state;
mod translate;
mod turn;
mod wire;

use std::path::Path;

use async_trait::async_trait;

use super::{Conversation, Engine, Model, Profile, Readiness, Setup};
use crate::Error;
use crate::engine::executable::Executable;
use conversation::CodexConversation;
use launch::Handshake;
use rpc::Connection;
use send::Call;
use wire::ModelPage;

pub(crate) struct CodexEngine {
    executable: Executable,
    profile: Profile,
}

impl CodexEngine {
    pub(crate) fn new(executable: Executable) -> Self {
        Self { profile: executable.manifest.profile(), executable }
    }

    /// A server with no thread, outside any project.
    async fn connect(&self) -> Result<(Connection, Handshake), Error> {
        launch::connect(&self.executable, Path::new("/"), &[], Default::default(), &[]).await
    }
}

#[async_trait]
impl Engine for CodexEngine {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn open(&self, setup: Setup) -> Result<Box<dyn Conversation>, Error> {
        options::check(&setup.engine_args)?;
        Ok(Box::new(CodexConversation::open(self.executable.clone(), setup)?))
    }

    fn is_installed(&self) -> bool {
        self.executable.locate().is_ok()
    }

    async fn check(&self) -> Result<Readiness, Error> {
        let (mut connection, handshake) = self.connect().await?;
        let server = handshake.finish(&mut connection).await?;
        connection.process.close().await;
        self.executable.manifest.check_version(server.version.as_deref())?;
        let auth = server.auth(&self.executable.environment)?;
        Ok(Readiness { path: Some(self.executable.path().await?), version: server.version, auth, advice: None })
    }

    async fn models(&self) -> Result<Vec<Model>, Error> {
        let (mut connection, handshake) = self.connect().await?;
        let configured = handshake.finish(&mut connection).await?.config.model;
        let mut models = Vec::new();
        let mut cursor = None;
        loop {
            let listing = connection.request(Call::ListModels { cursor: cursor.clone() });
            let page: ModelPage = connection.reply(&listing).await??;
            models.extend(page.data.into_iter().map(|entry| Model {
                is_default: configured.as_ref().map_or(entry.is_default, |configured| *configured == entry.model),
                title: entry.display_name.unwrap_or_else(|| entry.model.clone()),
                id: entry.model,
            }));
            if page.next_cursor.is_none() || page.next_cursor == cursor {
                break;
            }
            cursor = page.next_cursor;
        }
        connection.process.close().await;
        if let Some(id) = configured.filter(|_| !models.iter().any(|model| model.is_default)) {
            models.insert(0, Model { title: id.clone(), id, is_default: true });
        }
        Ok(models)
    }
}
