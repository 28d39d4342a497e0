//! One thread, across as many server processes as it takes.

use std::time::Instant;

use async_trait::async_trait;

use super::driver::Driver;
use super::dynamic_tools;
use super::guidance::{self, Prefix};
use super::launch::{Launch, Start, launch};
use super::state::State;
use super::translate::Translator;
use crate::blocks::{Blocks, Scope};
use crate::engine::executable::Executable;
use crate::engine::host_tools::HostTool;
use crate::engine::schema;
use crate::engine::{Conversation, Delivery, Finish, Setup, TurnInput, TurnIo};
use crate::{Error, ErrorKind};

pub(super) struct CodexConversation {
    executable: Executable,
    setup: Setup,
    state: State,
    /// The thread of the session that this one was forked from, which must stay as it is.
    forked_from: Option<String>,
    live: Option<Live>,
    /// The next turn's guidance, and what it takes to send it.
    prepared: Option<(Blocks, Prefix)>,
}

/// A running server.
pub(super) struct Live {
    pub launch: Launch,
    pub translator: Translator,
    pub tools: Vec<HostTool>,
    native_fingerprint: String,
}

impl CodexConversation {
    pub async fn open(executable: Executable, mut setup: Setup) -> Result<Self, Error> {
        let state = State::load(setup.state.as_ref())?;
        let blocks = std::mem::take(&mut setup.blocks);
        let forked_from = state.thread.clone().filter(|_| setup.fork || setup.state_dir.is_none());
        let mut conversation = Self { executable, setup, state, forked_from, live: None, prepared: None };
        conversation.live = Some(conversation.launch(&blocks).await?);
        Ok(conversation)
    }

    async fn launch(&mut self, blocks: &Blocks) -> Result<Live, Error> {
        let tools = dynamic_tools::specs_fingerprint(&self.setup);
        let start = match &self.state.thread {
            None => {
                self.state = State::default();
                self.state.tools = tools;
                Start::New
            }
            Some(_) if self.state.tools != tools => {
                let message = "the set of tools has changed, and Codex cannot change a thread's tools.";
                return Err(Error::new(ErrorKind::SessionNotFound, message));
            }
            Some(thread) if self.forked_from.as_ref() == Some(thread) => Start::Fork(thread),
            Some(_) if self.setup.state_dir.is_none() => {
                let message = "Codex has to restart, and an ephemeral conversation does not outlive its process.";
                return Err(Error::new(ErrorKind::SessionNotFound, message));
            }
            Some(thread) => Start::Resume(thread),
        };
        let launch = launch(&self.executable, &self.setup, start).await?;
        Ok(Live {
            translator: Translator::new(&launch.thread, launch.ready.model.clone(), &self.setup, self.state.usage),
            native_fingerprint: guidance::native_fingerprint(blocks, &launch.instruction_files),
            tools: HostTool::all(&self.setup),
            launch,
        })
    }

    /// The running server if it is up to date, or else a new one.
    async fn take_live(&mut self, blocks: &Blocks) -> Result<Live, Error> {
        if let Some(mut live) = self.live.take() {
            let fingerprint = guidance::native_fingerprint(blocks, &live.launch.instruction_files);
            if live.launch.connection.is_alive() && live.native_fingerprint == fingerprint {
                return Ok(live);
            }
            // A thread has one writer, so the old process goes first.
            live.launch.connection.close().await;
        }
        self.launch(blocks).await
    }
}

#[async_trait]
impl Conversation for CodexConversation {
    async fn prepare(&mut self, blocks: &Blocks, _input: &TurnInput) -> Result<Delivery, Error> {
        let live = self.take_live(blocks).await?;
        let blocks = guidance::reconcile(blocks, &live.launch.instruction_files);
        // Only the turn's own message reaches the first request after a compaction that opens the turn.
        let retention = live.launch.retention;
        if self.state.usage.is_some_and(|usage| retention.is_due(usage.context_tokens, usage.context_window)) {
            self.state.compact(retention.budget_tokens);
        }
        let (mut prefix, report) = Prefix::standing(&blocks, &self.state.ledger);
        prefix.push(&blocks.text_of(|piece| piece.scope != Scope::Standing));
        self.live = Some(live);
        self.prepared = Some((blocks, prefix));
        Ok(report.into())
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        let (Some(live), Some((blocks, mut prefix))) = (&mut self.live, self.prepared.take()) else {
            return Err(Error::invalid("the turn was not prepared. Call `prepare` before each turn."));
        };
        let strict_schema = input.schema.as_ref().and_then(|asked| schema::strict(asked, &[]));
        if let (Some(schema), None) = (&input.schema, &strict_schema) {
            prefix.push(&schema::in_words(schema));
        }
        io.emit(live.launch.ready.clone()).await;
        let driver = Driver::new(live, &mut self.state, &blocks, &io, strict_schema);
        let began = Instant::now();
        let finish = driver.run(prefix.before(&input.prompt), &input.images).await;
        if io.is_cancelled() {
            live.launch.connection.kill_commands_since(began);
        }
        finish
    }

    async fn close(self: Box<Self>) {
        if let Some(live) = self.live {
            live.launch.connection.close().await;
        }
    }
}
