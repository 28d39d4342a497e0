//! The models to offer: those in the presets and the config, and those that local servers say they have.

use std::time::Duration;

use serde::Deserialize;

use super::catalog::{Providers, Target};
use super::client::Client;
use crate::Environment;
use crate::engine::Model;

const LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// Both APIs list their models in this shape.
#[derive(Deserialize)]
struct List {
    data: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    id: String,
}

pub(crate) async fn models(catalog: &Providers, environment: &Environment) -> Vec<Model> {
    let lists: Vec<_> = catalog.usable().map(|target| model_ids(target, environment)).collect();
    let mut ids = futures::future::join_all(lists).await.concat();
    let default = catalog.select(None).ok().map(|target| target.id());
    ids.splice(0..0, default.clone().filter(|default| !ids.contains(default)));
    ids.into_iter().map(|id| Model { is_default: Some(&id) == default.as_ref(), title: id.clone(), id }).collect()
}

/// A server that is down or has no list leaves the known models, so that the other providers are still offered.
async fn model_ids(target: Target, environment: &Environment) -> Vec<String> {
    let known = target.provider.model_ids().collect();
    if !target.lists_own_models() {
        return known;
    }
    let client = Client::new(target, environment);
    let listed = tokio::time::timeout(LIST_TIMEOUT, ask(&client)).await.ok().flatten();
    listed.unwrap_or_else(|| {
        tracing::debug!("{} gave no list of its models", client.target().provider.name);
        known
    })
}

async fn ask(client: &Client) -> Option<Vec<String>> {
    let List { data } = serde_json::from_slice(&client.fetch_models().await.ok()?).ok()?;
    Some(data.into_iter().map(|model| format!("{}/{}", client.target().provider.name, model.id)).collect())
}
