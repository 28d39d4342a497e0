//! Keeps a process that fits the next turn, and relaunches when it does not.

use std::time::Instant;

use async_trait::async_trait;
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::launch::{self, Fixed, Resume};
use super::schema;
use super::state::{Head, State};
use super::translate::Translator;
use super::turn::{Driver, Ending, Live};
use crate::blocks::Blocks;
use crate::engine::executable::Executable;
use crate::engine::host_tools::HostTool;
use crate::engine::{Conversation, Delivery, Finish, Setup, TurnInput, TurnIo};
use crate::{Error, ErrorKind};

/// A process, and what it was started with.
type Launched = (Fixed, Live);

pub(super) struct ClaudeConversation {
    executable: Executable,
    setup: Setup,
    state: State,
    /// Whether this conversation has taken a prompt since it was opened.
    has_spoken: bool,
    live: Option<Launched>,
    /// The first process, in a task that hands it the host's tools until the token asks for it back.
    starting: Option<(CancellationToken, JoinHandle<Result<Launched, Error>>)>,
    /// A process on its way out. It must have written its transcript before another resumes it.
    closing: Option<JoinHandle<()>>,
    head: Head,
}

impl ClaudeConversation {
    /// Starts the CLI without waiting for it.
    pub fn open(executable: Executable, mut setup: Setup) -> Result<Self, Error> {
        let blocks = std::mem::take(&mut setup.blocks);
        let state = setup.state.take().map_or_else(|| Ok(State::new(&blocks)), |saved| State::load(&saved))?;
        let (live, starting, closing, head) = Default::default();
        let mut conversation = Self { executable, setup, state, has_spoken: false, live, starting, closing, head };
        let fixed = conversation.fixed(&blocks, conversation.setup.schema.as_ref());
        let (fixed, mut live) = conversation.launch(fixed)?;
        let wanted = CancellationToken::new();
        let until_wanted = wanted.clone();
        let task = tokio::spawn(async move {
            until_wanted.run_until_cancelled(live.hand_over_tools()).await.transpose()?;
            Ok((fixed, live))
        });
        conversation.starting = Some((wanted, task));
        Ok(conversation)
    }

    /// A process that died meanwhile is started again, and then fails in a turn that can report it.
    async fn take_back_first_process(&mut self) {
        if let Some((wanted, task)) = &mut self.starting {
            wanted.cancel();
            self.live = task.await.ok().and_then(Result::ok);
            self.starting = None;
        }
    }

    fn fixed(&self, blocks: &Blocks, schema: Option<&Value>) -> Fixed {
        Fixed { guidance: self.state.guidance(blocks), native: blocks.native_fingerprint(), schema: schema.cloned() }
    }

    fn launch(&self, fixed: Fixed) -> Result<Launched, Error> {
        if self.has_spoken && self.setup.state_dir.is_none() {
            let message = "Claude Code has to start again, and an ephemeral session leaves it nothing to resume. \
                           Use a stored session to keep the whole conversation.";
            return Err(Error::new(ErrorKind::SessionNotFound, message));
        }
        let fork = self.setup.fork && !self.has_spoken;
        let resume = self.state.session.as_deref().map(|session| Resume { session, fork });
        let translator = Translator::new(self.setup.cwd.clone(), self.state.tasks.clone(), resume.is_some());
        let process = launch::start(&self.executable, &self.setup, &fixed, resume)?;
        Ok((fixed, Live::new(process, translator, HostTool::all(&self.setup))))
    }

    fn retire(&mut self) {
        if let Some((_, live)) = self.live.take() {
            self.closing = Some(tokio::spawn(live.process.close()));
        }
    }

    async fn wait_until_closed(&mut self) {
        if let Some(closing) = &mut self.closing {
            let _ = closing.await;
            self.closing = None;
        }
    }
}

#[async_trait]
impl Conversation for ClaudeConversation {
    async fn prepare(&mut self, blocks: &Blocks, input: &TurnInput) -> Result<Delivery, Error> {
        self.take_back_first_process().await;
        let mut fixed = self.fixed(blocks, input.schema.as_ref());
        // New memory alone is not worth a relaunch, even before the first prompt.
        if self.state.session.is_none() && self.live.as_ref().is_none_or(|(launched, _)| *launched != fixed) {
            self.state = State::new(blocks);
            fixed = self.fixed(blocks, input.schema.as_ref());
        }
        self.live.take_if(|(launched, live)| !live.is_warm && *launched != fixed);
        if self.live.as_mut().is_some_and(|(launched, live)| *launched != fixed || !live.process.is_alive()) {
            self.retire();
        }
        self.wait_until_closed().await;
        let live = match self.live.take() {
            Some(live) => live,
            None => self.launch(fixed)?,
        };
        let (_, live) = self.live.insert(live);
        let is_warm = live.is_warm;
        // Only a resume can fail in a way that the runner mends, so only a resume is waited for.
        if self.state.session.is_some()
            && !is_warm
            && let Err(error) = live.wait_for_greeting().await
        {
            self.live = None;
            return Err(error);
        }
        let (head, report) = self.state.deliver(blocks, is_warm);
        self.head = head;
        Ok(report.into())
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        // Held here, the process dies with a turn that is dropped halfway.
        let (fixed, mut live) = self.live.take().ok_or_else(|| Error::invalid("call `prepare` before each turn"))?;
        let head = std::mem::take(&mut self.head);
        live.send_prompt(&head.text, &input);
        let driver = Driver::new(&mut live, &self.setup, &mut self.state, head.known, &io);
        let began = Instant::now();
        let Ending { outcome, is_settled } = driver.run().await;
        if io.is_cancelled() {
            live.process.kill_commands_since(began);
        }
        self.has_spoken |= live.is_warm;
        self.live = Some((fixed, live));
        if !is_settled || launch::budget(&self.setup).is_some() {
            self.retire();
        }
        let mut finish = outcome?;
        if let Some(asked) = &input.schema {
            finish.output = finish.output.map(|output| schema::answer(asked, output));
        }
        Ok(finish)
    }

    async fn close(mut self: Box<Self>) {
        self.take_back_first_process().await;
        self.retire();
        self.wait_until_closed().await;
    }
}

impl Drop for ClaudeConversation {
    fn drop(&mut self) {
        self.closing.iter().for_each(JoinHandle::abort);
        self.starting.iter().for_each(|(_, task)| task.abort());
    }
}
