//! The engine and the model, as a session's config options.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use agent_client_protocol_schema::v1 as acp;

use super::client::{failure, invalid};
use super::thread::Thread;
use crate::engine::Model;
use crate::serve::lock;
use crate::{Runner, Session};

/// A session opens without the list of models rather than wait longer for it.
const LISTING_TIME: Duration = Duration::from_secs(3);
/// Stands for the model of an engine that does not say which one it uses.
const UNNAMED: &str = "(default)";

pub(super) struct Choices {
    runner: Runner,
    models: Mutex<HashMap<String, Vec<Model>>>,
}

impl Choices {
    pub(super) fn new(runner: Runner) -> Self {
        Self { runner, models: Mutex::default() }
    }

    pub(super) async fn of(&self, thread: &Thread) -> Result<Vec<acp::SessionConfigOption>, acp::Error> {
        let (engine, model) = thread.with_session(|session| (session.engine(), session.model()))?;
        let option = |id: &str, title: &str| acp::SessionConfigSelectOption::new(id.to_owned(), title);
        let engines: Vec<_> = self.runner.engine_names().into_iter().map(|name| option(name, name)).collect();
        let models = self.models(&engine).await;
        let mut choices = vec![acp::SessionConfigOption::select("engine", "Engine", engine, engines)];
        if model.is_some() || !models.is_empty() {
            let default = models.iter().find(|model| model.is_default).map_or(UNNAMED, |model| &model.id);
            let current = model.unwrap_or_else(|| default.to_owned());
            let unlisted = models.iter().all(|model| model.id != current).then(|| option(&current, &current));
            let listed = models.iter().map(|model| option(&model.id, &model.title));
            let options: Vec<_> = unlisted.into_iter().chain(listed).collect();
            let choice = acp::SessionConfigOption::select("model", "Model", current, options);
            choices.push(choice.category(acp::SessionConfigOptionCategory::Model));
        }
        Ok(choices)
    }

    pub(super) fn set(session: &Session, request: &acp::SetSessionConfigOptionRequest) -> Result<(), acp::Error> {
        let acp::SessionConfigOptionValue::ValueId { value } = &request.value else {
            return Err(invalid("the value must be the name of an engine or a model"));
        };
        match (&*request.config_id.0, &*value.0) {
            ("engine", name) => session.set_engine(name).map_err(failure),
            ("model", UNNAMED) if session.model().is_none() => Ok(()),
            ("model", name) => session.set_model(name).map_err(failure),
            (other, _) => Err(invalid(format!("there is no option {other:?}. Choose from engine, model."))),
        }
    }

    async fn models(&self, engine: &str) -> Vec<Model> {
        if let Some(known) = lock(&self.models).get(engine) {
            return known.clone();
        }
        let Ok(Ok(models)) = tokio::time::timeout(LISTING_TIME, self.runner.models(engine)).await else {
            tracing::warn!(engine, "cannot list the models");
            return Vec::new();
        };
        lock(&self.models).insert(engine.to_owned(), models.clone());
        models
    }
}
