//! One thread, across as many server processes as it takes.

use std::path::PathBuf;

use async_trait::async_trait;

use super::in_time::InTime;
use super::launch::{Start, launch};
use super::policy::MAX_INSTRUCTION_BYTES;
use super::prefix::Outgoing;
use super::rpc::Connection;
use super::state::{ANY_TOOLS, State};
use super::translate::Translator;
use super::turn::{Running, Turn};
use super::{dynamic_tools, policy};
use crate::base::{files, off_runtime, text};
use crate::blocks::Blocks;
use crate::engine::executable::Executable;
use crate::engine::kit::{Process, SavedState, WarmProcess, drive};
use crate::engine::schema;
use crate::engine::{Conversation, Delivery, Finish, Outlook, Setup, TurnInput, TurnIo};
use crate::process::Placeholders;
use crate::{Error, ErrorKind};

pub(super) struct CodexConversation {
    executable: Executable,
    setup: Setup,
    state: State,
    /// A thread that must stay as it is: that of the session which this one was forked from, or one with undone turns.
    forked_from: Option<String>,
    warm: WarmProcess<Running>,
    prepared: Option<Blocks>,
}

impl CodexConversation {
    pub fn open(executable: Executable, mut setup: Setup) -> Result<Self, Error> {
        let state: State = setup.state.take().map(State::load).transpose()?.unwrap_or_default();
        if setup.rewind && state.last_turn.is_none() {
            return Err(Error::new(ErrorKind::SessionNotFound, "the turn to go back to is not known."));
        }
        // A resumed thread keeps its last effort, unless its model is named.
        setup.model = setup.model.or_else(|| state.model_with_effort.clone());
        let forked_from = state.thread.clone().filter(|_| setup.fork || setup.rewind || setup.state_dir.is_none());
        Ok(Self { executable, setup, state, forked_from, warm: WarmProcess::default(), prepared: None })
    }

    async fn launch(&mut self, expected_files: &str) -> Result<(Process, Running), Error> {
        let tools = dynamic_tools::specs_fingerprint(&self.setup);
        if tools.is_some() && self.state.tools.as_deref() == Some(ANY_TOOLS) {
            self.state.tools.clone_from(&tools);
        }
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
            Some(thread) if self.forked_from.as_ref() == Some(thread) => {
                Start::Fork(thread, self.state.last_turn.as_deref().filter(|_| self.setup.rewind))
            }
            Some(_) if self.setup.state_dir.is_none() => {
                let message = "Codex has to restart, and an ephemeral conversation does not outlive its process.";
                return Err(Error::new(ErrorKind::SessionNotFound, message));
            }
            Some(thread) => Start::Resume(thread),
        };
        let (Connection { process, peer }, thread) = launch(&self.executable, &self.setup, start).await?;
        let translator = Translator::new(&thread.id, thread.ready.model.clone(), &self.setup, self.state.usage);
        let native_files = fingerprint(expected_files, &thread.instruction_files).await;
        Ok((process, Running { peer, thread, translator, native_files, placeholders: Placeholders::default() }))
    }
}

/// Changes with the files that Codex is expected to load, and with those that it has `loaded`.
async fn fingerprint(expected: &str, loaded: &[PathBuf]) -> String {
    let read = |path: PathBuf| text::fingerprint(files::read_bytes(&path, MAX_INSTRUCTION_BYTES).unwrap_or_default());
    let (expected, loaded) = (expected.to_owned(), loaded.to_vec());
    if loaded.is_empty() {
        expected
    } else {
        off_runtime(move || loaded.into_iter().map(read).chain([expected]).collect()).await
    }
}

#[async_trait]
impl Conversation for CodexConversation {
    async fn outlook(&mut self, native_files: &str) -> Result<Outlook, Error> {
        let loaded = self.warm.known().map(|kept| kept.thread.instruction_files.as_slice()).unwrap_or_default();
        let now = fingerprint(native_files, loaded).await;
        let (process, running) = match self.warm.reuse(|kept| kept.native_files == now).await {
            Some(kept) => kept,
            None => self.launch(native_files).await?,
        };
        // Only the turn's own message reaches the first request after a compaction that opens the turn.
        let (retention, loaded_files) = (running.thread.retention, Some(running.thread.instruction_files.clone()));
        let is_due = self.state.usage.is_some_and(|usage| retention.is_due(usage.context_tokens, usage.context_window));
        self.warm.keep(process, running);
        Ok(Outlook {
            loaded_files,
            compaction: is_due.then(|| self.state.history.clone().compact(retention.budget_tokens)),
            ..Outlook::default()
        })
    }

    async fn prepare(&mut self, blocks: &Blocks, _input: &TurnInput) -> Result<Delivery, Error> {
        Ok(self.prepared.insert(blocks.clone()).report().into())
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        let (Some((mut process, mut running)), Some(blocks)) = (self.warm.take(), self.prepared.take()) else {
            return Err(Error::invalid("the turn was not prepared. Call `outlook` and `prepare` before each turn."));
        };
        let strict_schema = input.schema.as_ref().and_then(|asked| schema::strict(asked, &[]));
        let format =
            input.schema.as_ref().filter(|_| strict_schema.is_none()).map(schema::in_words).unwrap_or_default();
        io.emit(running.thread.ready.clone()).await;
        for notice in std::mem::take(&mut running.thread.notices) {
            io.emit(notice).await;
        }
        // The new ones come first, since a command from an earlier turn may still need the old.
        let (guarded, earlier) = (policy::guarded(&self.setup), std::mem::take(&mut running.placeholders));
        if !guarded.is_empty() {
            running.placeholders = off_runtime(move || (Placeholders::hold(&guarded), earlier).0).await;
        }
        self.state.model_with_effort = self.setup.effort.as_ref().and(running.thread.ready.model.clone());
        let mut turn = Turn::new(&mut running, &mut self.state, InTime::new(&io, &self.setup.cwd), strict_schema);
        turn.send_prompt(Outgoing::new(&blocks, &format, &input.prompt), &input.images);
        let ending = drive(&mut process, &mut turn, &io).await;
        let Turn { has_prompt, in_time, .. } = turn;
        in_time.end_turn().await;
        if has_prompt {
            io.save(self.state.to_value()).await;
        }
        if ending.is_settled && running.translator.calls.live_commands.is_empty() {
            let spent = std::mem::take(&mut running.placeholders);
            off_runtime(|| drop(spent)).await;
        }
        self.warm.keep(process, running);
        // A thread that has taken no prompt may still hold a prefix, which the next turn sends again.
        if !ending.is_settled || self.state.thread.is_none() {
            self.warm.retire();
        }
        ending.outcome
    }

    async fn close(mut self: Box<Self>) {
        self.warm.close().await;
    }
}
