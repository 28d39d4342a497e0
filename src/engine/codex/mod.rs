//! Codex, driven over `codex app-server`.

mod approval;
mod conversation;
mod driver;
mod dynamic_tools;
mod failure;
mod guidance;
mod history;
mod launch;
mod policy;
#[cfg(any(test, fuzzing))]
pub(crate) mod properties;
mod rpc;
mod state;
mod translate;
mod wire;

use std::path::Path;

use async_trait::async_trait;
use serde_json::json;

use super::{Conversation, Engine, Model, Profile, Readiness, Setup};
use crate::Error;
use crate::engine::executable::Executable;
use conversation::CodexConversation;
use launch::Handshake;
use rpc::Connection;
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
    fn connect(&self) -> Result<(Connection, Handshake), Error> {
        launch::connect(&self.executable, Path::new("/"), &[])
    }
}

#[async_trait]
impl Engine for CodexEngine {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn open(&self, setup: Setup) -> Result<Box<dyn Conversation>, Error> {
        Ok(Box::new(CodexConversation::open(self.executable.clone(), setup).await?))
    }

    fn is_installed(&self) -> bool {
        self.executable.locate().is_ok()
    }

    async fn check(&self) -> Result<Readiness, Error> {
        let (mut connection, handshake) = self.connect()?;
        let server = handshake.finish(&mut connection).await?;
        connection.close().await;
        let auth = server.auth(&self.executable.environment)?;
        Ok(Readiness { path: Some(self.executable.locate()?), version: server.version, auth })
    }

    async fn models(&self) -> Result<Vec<Model>, Error> {
        let (mut connection, handshake) = self.connect()?;
        let configured = handshake.finish(&mut connection).await?.config.model;
        let mut models = Vec::new();
        let mut cursor = None;
        loop {
            let page: ModelPage = connection.call("model/list", json!({ "cursor": cursor })).await?;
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
        connection.close().await;
        if let Some(id) = configured.filter(|_| !models.iter().any(|model| model.is_default)) {
            models.insert(0, Model { title: id.clone(), id, is_default: true });
        }
        Ok(models)
    }
}
