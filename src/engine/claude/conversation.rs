//! Keeps a process that fits the next turn, and relaunches when it does not.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::control::Control;
use super::in_time::InTime;
use super::launch::{self, LaunchOptions, Resume};
use super::state::State;
use super::translate::Translator;
use super::turn::Turn;
use super::{schema, send, version};
use crate::base::error::Logged;
use crate::blocks::{Blocks, Happened, Receipt};
use crate::engine::executable::Executable;
use crate::engine::kit::{HostTool, Process, SavedState, WarmProcess, drive};
use crate::engine::{Conversation, Delivery, Finish, Outlook, Setup, TurnInput, TurnIo};
use crate::{Error, ErrorKind};

pub(super) struct ClaudeConversation {
    executable: Executable,
    setup: Arc<Setup>,
    state: State,
    /// Whether this conversation has taken a prompt since it was opened.
    has_spoken: bool,
    warm: WarmProcess<Control>,
    /// The first process, in a task that hands it the host's tools until `first_is_wanted`.
    first: JoinSet<Result<(Process, Control), Error>>,
    first_is_wanted: CancellationToken,
    /// The fingerprint of the files that the CLI loads by itself.
    native_files: String,
    /// The head of the prepared turn, and its receipt.
    prepared: (String, Receipt),
}

impl ClaudeConversation {
    pub fn open(executable: Executable, mut setup: Setup) -> Result<Self, Error> {
        let state: State = setup.state.take().map(State::load).transpose()?.unwrap_or_default();
        if setup.rewind && state.last_message.is_none() {
            return Err(Error::new(ErrorKind::SessionNotFound, "it can go back only to a turn that ran to its end."));
        }
        let (has_spoken, warm, first, first_is_wanted, native_files, prepared) = Default::default();
        Ok(Self {
            executable,
            setup: Arc::new(setup),
            state,
            has_spoken,
            warm,
            first,
            first_is_wanted,
            native_files,
            prepared,
        })
    }

    /// A process that died meanwhile is started again, and then fails in a turn that can report it.
    async fn take_back_first_process(&mut self) {
        self.first_is_wanted.cancel();
        match self.first.join_next().await.and_then(|joined| joined.or_log("start Claude Code")) {
            Some(Ok((process, control))) => self.warm.keep(process, control),
            Some(Err(error)) => tracing::debug!(kind = ?error.kind, "the first process failed"),
            None => {}
        }
    }

    fn launch_options(&self, blocks: &Blocks, schema: Option<&Value>) -> LaunchOptions {
        let taken_over =
            blocks.pieces().iter().filter(|it| it.is_taken_over).filter_map(|it| it.path.clone()).collect();
        LaunchOptions {
            guidance: blocks.standing(),
            native: self.native_files.clone(),
            taken_over,
            schema: schema.cloned(),
        }
    }

    async fn launch(&self, options: LaunchOptions) -> Result<(Process, Control), Error> {
        if self.has_spoken && self.setup.state_dir.is_none() {
            let message = "Claude Code has to start again, and an ephemeral session leaves it nothing to resume. \
                           Use a stored session to keep the whole conversation.";
            return Err(Error::new(ErrorKind::SessionNotFound, message));
        }
        let until = self.state.last_message.as_deref().filter(|_| self.setup.rewind && !self.has_spoken);
        let fork = until.is_some() || (self.setup.fork && !self.has_spoken);
        let resume = self.state.session.as_deref().map(|session| Resume { session, fork, until });
        let (cwd, tasks) = (self.setup.cwd.clone(), self.state.tasks.clone());
        let translator = Translator::new(cwd, tasks, HostTool::all(&self.setup), resume.is_some());
        let (process, confines) = launch::start(&self.executable, &self.setup, &options, resume).await?;
        Ok((process, Control::new(options, translator, self.setup.clone(), confines)))
    }
}

#[async_trait]
impl Conversation for ClaudeConversation {
    async fn outlook(&mut self, native_files: &str) -> Result<Outlook, Error> {
        native_files.clone_into(&mut self.native_files);
        Ok(Outlook::default())
    }

    /// Starts the CLI without waiting for it.
    async fn warm_up(&mut self, blocks: &Blocks, schema: Option<&Value>) -> Result<(), Error> {
        let (mut process, mut control) = self.launch(self.launch_options(blocks, schema)).await?;
        let wanted = self.first_is_wanted.clone();
        self.first.spawn(async move {
            wanted.run_until_cancelled(control.hand_over_tools(&mut process)).await.transpose()?;
            Ok((process, control))
        });
        Ok(())
    }

    async fn prepare(&mut self, blocks: &Blocks, input: &TurnInput) -> Result<Delivery, Error> {
        self.take_back_first_process().await;
        let options = self.launch_options(blocks, input.schema.as_ref());
        // One that never took a prompt has nothing to write, and need not be waited for.
        if self.warm.known().is_some_and(|kept| !kept.is_warm && kept.launched_with != options) {
            self.warm.take();
        }
        let (mut process, mut control) = match self.warm.reuse(|kept| kept.launched_with == options).await {
            Some(kept) => kept,
            None => self.launch(options).await?,
        };
        if !control.is_warm {
            let greeted = control.wait_for_greeting(&mut process).await;
            version::check(&self.executable, greeted.map(|()| control.translator.version.clone())).await?;
        }
        self.prepared = (blocks.head(), blocks.receipt());
        self.warm.keep(process, control);
        Ok(blocks.report().into())
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        let unprepared = || Error::invalid("call `prepare` before each turn");
        let (mut process, mut control) = self.warm.take().ok_or_else(unprepared)?;
        let ((head, receipt), id) = (std::mem::take(&mut self.prepared), send::new_id());
        if !head.is_empty() {
            self.state.add_prompt(id.clone(), receipt);
        }
        control.begin_turn(&io).await;
        control.translator.prompt(id, &head, &input);
        let in_time = InTime::new(&io, &self.setup.cwd);
        let mut turn = Turn { control: &mut control, state: &mut self.state, in_time, receipt };
        let ending = drive(&mut process, &mut turn, &io).await;
        // The CLI starts on a prompt before its hooks have had their say.
        if ending.outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::PromptRefused) {
            io.note(Happened::Rejected(receipt)).await;
        }
        if ending.is_settled {
            control.release_placeholders(true).await;
        }
        // A turn that was cut short may end in what the CLI stores and does not show.
        if let Some(id) =
            control.translator.last_message.take().filter(|_| ending.outcome.is_ok() && !io.is_cancelled())
        {
            self.state.last_message = Some(id);
            io.save(self.state.to_value()).await;
        }
        self.has_spoken |= control.is_warm;
        let is_spent = control.translator.fatal.is_some() || launch::budget(&self.setup).is_some();
        self.warm.keep(process, control);
        if !ending.is_settled || is_spent {
            self.warm.retire();
        }
        let mut finish = ending.outcome?;
        if let Some(asked) = &input.schema {
            finish.output = finish.output.map(|output| schema::answer(asked, output));
        }
        Ok(finish)
    }

    async fn close(mut self: Box<Self>) {
        self.take_back_first_process().await;
        self.warm.close().await;
    }
}
