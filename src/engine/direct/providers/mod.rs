//! Talking to a model's API. There is one module for each wire API, whichever vendor serves it.

mod anthropic;
mod catalog;
mod client;
mod discovery;
mod exchange;
mod failure;
mod lessons;
mod models;
mod ollama;
mod openai;
mod presets;
#[cfg(any(test, fuzzing))]
pub(crate) mod properties;
mod provider;
mod recovery;
mod response;
mod responses;
mod target;
#[cfg(test)]
mod tests;
mod tool_schema;
mod wire;

pub(super) use catalog::Providers;
pub(super) use client::Client;
pub(super) use discovery::{connect, models};
pub(super) use exchange::{Delta, Reply, Request};
pub(super) use failure::{explain, rejects_old_thinking};
pub(super) use recovery::recover;
