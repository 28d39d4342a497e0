//! One thread, across as many server processes as it takes.

use std::path::PathBuf;

use async_trait::async_trait;

use super::dynamic_tools;
use super::guidance::{self, Prefix};
use super::launch::{Start, launch};
use super::rpc::Connection;
use super::state::State;
use super::translate::Translator;
use super::turn::{Running, Turn};
use crate::blocks::{Blocks, Scope};
use crate::engine::executable::Executable;
use crate::engine::kit::{Process, SavedState, WarmProcess, drive};
use crate::engine::schema;
use crate::engine::{Conversation, Delivery, Finish, Setup, TurnInput, TurnIo};
use crate::process::off_runtime;
use crate::{Error, ErrorKind};

pub(super) struct CodexConversation {
    executable: Executable,
    setup: Setup,
    state: State,
    /// The thread of the session that this one was forked from, which must stay as it is.
    forked_from: Option<String>,
    warm: WarmProcess<Running>,
    /// The next turn's guidance, and what it takes to send it.
    prepared: Option<(Blocks, Prefix)>,
}

impl CodexConversation {
    pub async fn open(executable: Executable, mut setup: Setup) -> Result<Self, Error> {
        let state = setup.state.take().map(State::load).transpose()?.unwrap_or_default();
        let blocks = std::mem::take(&mut setup.blocks);
        let forked_from = state.thread.clone().filter(|_| setup.fork || setup.state_dir.is_none());
        let mut conversation =
            Self { executable, setup, state, forked_from, warm: WarmProcess::default(), prepared: None };
        let (process, running) = conversation.launch(&blocks).await?;
        conversation.warm.keep(process, running);
        Ok(conversation)
    }

    async fn launch(&mut self, blocks: &Blocks) -> Result<(Process, Running), Error> {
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
        let (Connection { process, peer }, thread) = launch(&self.executable, &self.setup, start).await?;
        let translator = Translator::new(&thread.id, thread.ready.model.clone(), &self.setup, self.state.usage);
        let native_fingerprint = on_disk(guidance::native_fingerprint, blocks, &thread.instruction_files).await;
        Ok((process, Running { peer, thread, translator, native_fingerprint }))
    }
}

/// Runs a function that looks at the instruction files which Codex `loaded`.
async fn on_disk<T: Send + 'static>(look: fn(&Blocks, &[PathBuf]) -> T, blocks: &Blocks, loaded: &[PathBuf]) -> T {
    let (blocks, loaded) = (blocks.clone(), loaded.to_vec());
    off_runtime(move || look(&blocks, &loaded)).await
}

#[async_trait]
impl Conversation for CodexConversation {
    async fn prepare(&mut self, blocks: &Blocks, _input: &TurnInput) -> Result<Delivery, Error> {
        let loaded = self.warm.known().map(|kept| kept.thread.instruction_files.as_slice()).unwrap_or_default();
        let fingerprint = on_disk(guidance::native_fingerprint, blocks, loaded).await;
        let (process, running) = match self.warm.reuse(|kept| kept.native_fingerprint == fingerprint).await {
            Some(kept) => kept,
            None => self.launch(blocks).await?,
        };
        let blocks = on_disk(guidance::reconcile, blocks, &running.thread.instruction_files).await;
        // Only the turn's own message reaches the first request after a compaction that opens the turn.
        let retention = running.thread.retention;
        if self.state.usage.is_some_and(|usage| retention.is_due(usage.context_tokens, usage.context_window)) {
            self.state.compact(retention.budget_tokens);
        }
        let (mut prefix, report) = Prefix::standing(&blocks, &self.state.ledger);
        prefix.push(&blocks.text_of(|piece| piece.scope != Scope::Standing));
        self.warm.keep(process, running);
        self.prepared = Some((blocks, prefix));
        Ok(report.into())
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        let (Some((mut process, mut running)), Some((blocks, mut prefix))) = (self.warm.take(), self.prepared.take())
        else {
            return Err(Error::invalid("the turn was not prepared. Call `prepare` before each turn."));
        };
        let strict_schema = input.schema.as_ref().and_then(|asked| schema::strict(asked, &[]));
        if let (Some(schema), None) = (&input.schema, &strict_schema) {
            prefix.push(&schema::in_words(schema));
        }
        io.emit(running.thread.ready.clone()).await;
        let mut turn = Turn::new(&mut running, &mut self.state, &blocks, strict_schema);
        turn.send_prompt(prefix.before(&input.prompt), &input.images);
        let ending = drive(&mut process, &mut turn, &io).await;
        if turn.has_prompt {
            io.save(self.state.to_value()).await;
        }
        self.warm.keep(process, running);
        if !ending.is_settled {
            self.warm.retire();
        }
        ending.outcome
    }

    async fn close(mut self: Box<Self>) {
        self.warm.close().await;
    }
}
