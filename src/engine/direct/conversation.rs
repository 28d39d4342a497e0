//! The loop: ask the model, run the tools that it calls, and ask again until it calls none.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::agent::Agent;
use super::compaction::Window;
use super::entry::Entry;
use super::guidance::{self, Guidance};
use super::history::History;
use super::providers::Client;
use super::tools::{Repeats, SubAgents, Toolbox};
use crate::base::off_runtime;
use crate::blocks::{Blocks, Happened};
use crate::engine::kit::SavedState;
use crate::engine::{Conversation, Delivery, Finish, Setup, TurnInput, TurnIo};
use crate::event::{EngineReady, Notice, StopReason};
use crate::{Error, ErrorKind};

/// What the main agent and its sub-agents share in one turn.
#[derive(derive_new::new)]
struct Turn<'a> {
    client: &'a Client,
    guidance: &'a Guidance,
    tools: &'a Toolbox,
    max_steps: u64,
    #[new(default)]
    steps: AtomicU64,
}

impl Turn<'_> {
    async fn work(&self, agent: &mut Agent<'_>) -> Result<StopReason, Error> {
        let mut repeats = Repeats::default();
        while self.steps.fetch_add(1, Ordering::Relaxed) < self.max_steps {
            let reply = agent.ask_model().await?;
            let calls = agent.add_reply(reply.parts).await?;
            agent.tools.run_all(&calls, agent.io, self, agent.history, &mut repeats).await?;
            if reply.stop != StopReason::EndTurn {
                return Ok(reply.stop);
            }
            repeats.end_step()?;
            let steered = self.steps.load(Ordering::Relaxed) < self.max_steps && agent.take_steering().await;
            if calls.is_empty() && !steered {
                return Ok(StopReason::EndTurn);
            }
        }
        Ok(StopReason::MaxSteps)
    }
}

#[async_trait]
impl SubAgents for Turn<'_> {
    async fn run(&self, task: &str, io: TurnIo) -> Result<(StopReason, String), Error> {
        let mut history = History::start(None, vec![Entry::user(guidance::sub_agents_task(task))], Arc::default());
        let (tools, mut window) = (self.tools.for_sub_agent(), Window::new(self.client.target.context_window()));
        let stop =
            self.work(&mut Agent::new(self.client, self.guidance, &tools, &mut history, &mut window, &io)).await?;
        Ok((stop, history.last_words()))
    }
}

pub(super) struct DirectConversation {
    /// For the first turn.
    notices: Vec<Notice>,
    id: String,
    client: Client,
    tools: Toolbox,
    history: History,
    /// The name of its file.
    file: String,
    /// A stored history, which is read while the caller thinks of a prompt.
    loading: Option<JoinHandle<Result<History, Error>>>,
    window: Window,
    max_steps: u64,
    base_prompt: String,
    guidance: Guidance,
}

#[async_trait]
impl Conversation for DirectConversation {
    async fn prepare(&mut self, blocks: &Blocks, _: &TurnInput) -> Result<Delivery, Error> {
        if let Some(loading) = self.loading.take() {
            self.history =
                loading.await.map_err(|cause| Error::new(ErrorKind::Other, cause.to_string()).caused_by(cause))??;
        }
        self.guidance = Guidance::new(&self.base_prompt, blocks);
        Ok(Delivery { notices: std::mem::take(&mut self.notices), ..blocks.report().into() })
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        self.history.turn_start = self.history.entries.len();
        self.history.add_prompt(self.guidance.message(&input), input.images, self.guidance.receipt).await?;
        self.save(&io, None).await;
        io.note(Happened::Accepted(self.guidance.receipt)).await;
        let (version, target) = (Some(env!("CARGO_PKG_VERSION").to_owned()), &self.client.target);
        let engine_session = Some(self.id.clone());
        io.emit(EngineReady { version, model: Some(target.id()), engine_session, auth: Some(target.auth()) }).await;

        let Self { client, guidance, tools, history, window, .. } = self;
        let turn = Turn::new(client, guidance, tools, self.max_steps);
        let mut agent = Agent::new(client, guidance, tools, history, window, &io).leading(input.schema);
        let stop = tokio::select! {
            biased;
            () = io.cancelled() => None,
            stop = turn.work(&mut agent) => Some(stop),
        };
        if stop.is_none() {
            agent.keep_unfinished();
        }
        self.history.flush().await?;
        self.save(&io, self.history.stored_length().await).await;
        Ok(stop.transpose()?.unwrap_or_default().into())
    }

    async fn close(self: Box<Self>) {
        self.tools.stop_jobs().await;
    }
}

/// What the session keeps so that the conversation can be resumed.
#[derive(Serialize, Deserialize)]
struct State {
    id: String,
    /// The history itself, where there is no folder to keep it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    entries: Option<Vec<Entry>>,
    #[serde(default = "usual_file")]
    file: String,
    /// The bytes of that file when its last turn ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    length: Option<usize>,
}

fn usual_file() -> String {
    "history.jsonl".to_owned()
}

/// The name for a new history. An earlier one stays, since a redo may return to it.
async fn free_file(folder: Option<PathBuf>) -> String {
    let is_taken = match folder {
        Some(folder) => tokio::fs::try_exists(folder.join(usual_file())).await.unwrap_or(true),
        None => false,
    };
    if is_taken { format!("history-{}.jsonl", uuid::Uuid::new_v4().simple()) } else { usual_file() }
}

impl SavedState for State {
    const ENGINE: &str = "Direct";
    const VERSION: u64 = 1;
}

impl DirectConversation {
    pub(super) async fn open(
        mut setup: Setup,
        client: Client,
        tools: Toolbox,
        base_prompt: String,
        notices: Vec<Notice>,
    ) -> Result<Self, Error> {
        let (folder, redactor, mut loading) = (setup.state_dir.clone(), setup.redactor.clone(), None);
        let saved = setup.state.take().map(State::load).transpose()?;
        let file = match saved.as_ref().filter(|saved| saved.entries.is_none() && !setup.rewind) {
            Some(saved) => saved.file.clone(),
            None => free_file(folder.clone()).await,
        };
        let in_folder = |name: &str| folder.as_ref().map(|folder| folder.join(name));
        let (id, path) = (saved.as_ref().map(|saved| saved.id.clone()), in_folder(&file));
        let history = match saved {
            None => History::start(path, Vec::new(), redactor),
            Some(State { entries: Some(entries), .. }) => History::start(path, entries, redactor),
            Some(State { file, length, .. }) if setup.rewind => {
                let unended =
                    || Error::new(ErrorKind::SessionNotFound, "it can go back only to a turn that has ended.");
                let (earlier, end, given) = (in_folder(&file), length.ok_or_else(unended)?, redactor.clone());
                History::start(
                    path,
                    off_runtime(move || History::load(earlier, Some(end), given)).await?.entries,
                    redactor,
                )
            }
            Some(_) => {
                loading = Some(tokio::task::spawn_blocking(|| History::load(path, None, redactor)));
                History::default()
            }
        };
        Ok(Self {
            notices,
            id: id.filter(|_| !setup.fork).unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
            window: Window::new(client.target.context_window()),
            client,
            tools,
            history,
            file,
            loading,
            max_steps: setup.max_steps.map_or(u64::MAX, u64::from),
            base_prompt,
            guidance: Guidance::default(),
        })
    }

    async fn save(&self, io: &TurnIo, length: Option<usize>) {
        let entries = (!self.history.is_stored()).then(|| self.history.entries.clone());
        io.save(State { id: self.id.clone(), entries, file: self.file.clone(), length }.to_value()).await;
    }
}
