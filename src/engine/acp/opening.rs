//! The requests that open a session, before any turn.

use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::failure::failed;
use super::launch::Site;
use super::wire::{Call, ConfigOption, Initialized, Offer, Place, Server, Session};
use crate::engine::kit::Process;
use crate::engine::kit::rpc::{self, Empty, Failure, Message, Peer};
use crate::engine::manifest::Manifest;
use crate::engine::tool_server::frames::SERVER;
use crate::engine::{Model, Setup};
use crate::event::EngineReady;
use crate::{Error, ErrorKind};

/// How long an agent may take over a request that involves no model.
const REPLY_TIME: Duration = Duration::from_secs(90);

pub(super) struct Opened {
    pub id: String,
    pub peer: Peer<()>,
    pub ready: EngineReady,
    pub models: Vec<Model>,
    pub takes_images: bool,
}

#[derive(derive_new::new)]
struct Asker<'a> {
    process: &'a mut Process,
    manifest: &'a Manifest,
    #[new(default)]
    peer: Peer<()>,
}

impl Asker<'_> {
    /// Updates are passed over, since a load replays the whole history as such.
    async fn ask<R: DeserializeOwned + Default>(&mut self, call: Call<'_>) -> Result<R, Error> {
        let (wanted, frame) = self.peer.request(call, None);
        self.process.send(&frame);
        let reply = async {
            loop {
                match Message::parse(&self.process.next_line().await?) {
                    Message::Response(id, reply) if id == wanted => {
                        break reply.map_err(|it| failed(self.manifest, &it));
                    }
                    Message::Request(id, method, _) => {
                        self.process.send(&rpc::refusal(id, Failure::no_method(&method)))
                    }
                    _ => {}
                }
            }
        };
        let reply = tokio::time::timeout(REPLY_TIME, reply).await.map_err(|_| {
            let (title, seconds) = (self.manifest.title(), REPLY_TIME.as_secs());
            Error::new(ErrorKind::Timeout, format!("{title} did not answer in {seconds} s. Check that it speaks ACP."))
        })??;
        Ok(reply.parse().unwrap_or_default())
    }
}

pub(super) async fn open(
    process: &mut Process,
    manifest: &Manifest,
    setup: &Setup,
    site: &Site,
    earlier: Option<&str>,
) -> Result<Opened, Error> {
    let mut agent = Asker::new(process, manifest);
    let Initialized { agent_info, agent_capabilities: can } = agent
        .ask(Call::Initialize { protocol_version: 1, client_capabilities: Offer::Session { notices: Empty {} } })
        .await?;
    manifest.check_version(agent_info.version.as_deref())?;
    let servers = setup.mcp_servers.iter().map(|(name, server)| Server::new(name, server));
    let mcp_servers = servers.chain(site.server.iter().map(|own| Server::new(SERVER, &own.relay))).collect();
    let place = Place { session_id: earlier, cwd: setup.cwd.to_string_lossy().into_owned(), mcp_servers };
    let lost = |error: Error| Error::new(ErrorKind::SessionNotFound, error.message);
    let mut session: Session = match earlier {
        None => agent.ask(Call::New(place)).await?,
        Some(_) if can.session_capabilities.resume.is_some() => agent.ask(Call::Resume(place)).await.map_err(lost)?,
        Some(_) if can.load_session => agent.ask(Call::Load(place)).await.map_err(lost)?,
        Some(_) => return Err(Error::new(ErrorKind::SessionNotFound, "it cannot load a session.")),
    };
    let id = earlier.map(str::to_owned).or(session.session_id.take());
    let id = id.ok_or_else(|| failed(manifest, &Failure::new(0, "it gave its session no id")))?;
    let session_id = id.as_str();
    if let Some(mode_id) = &manifest.acp.mode {
        agent.ask::<IgnoredAny>(Call::SetMode { session_id, mode_id }).await?;
    }
    let find = |options: &[ConfigOption], category| options.iter().find(|it| it.category == category).cloned();
    let listed = find(&session.config_options, "model");
    match (setup.model.as_deref(), &listed) {
        (Some(value), Some(option)) => {
            let set: Session = agent.ask(Call::SetOption { session_id, config_id: &option.id, value }).await?;
            session.config_options = set.config_options;
        }
        (Some(model_id), None) if session.models.current_model_id.is_some() => {
            agent.ask::<IgnoredAny>(Call::SetModel { session_id, model_id }).await?;
        }
        (Some(_), None) => return Err(manifest.cannot_honour("`.model()`", "Put the model in its command instead.")),
        (None, _) => {}
    }
    if let Some(value) = &setup.effort {
        let option = find(&session.config_options, "thought_level");
        let option = option.ok_or_else(|| manifest.cannot_honour("`.effort()` with this model", "Leave it out."))?;
        agent.ask::<IgnoredAny>(Call::SetOption { session_id, config_id: &option.id, value }).await?;
    }
    let by_models = (session.models.current_model_id, session.models.available_models);
    let (default, offered) = listed.map_or(by_models, |option| (option.current_value, option.options));
    let models = offered.into_iter().map(|it| Model {
        is_default: default.as_ref() == Some(&it.value),
        id: it.value,
        title: it.name,
    });
    let (models, model) = (models.collect(), setup.model.clone().or(default));
    let ready = EngineReady { version: agent_info.version, model, engine_session: Some(id.clone()), auth: None };
    Ok(Opened { id, peer: agent.peer, ready, models, takes_images: can.prompt_capabilities.image })
}
