//! Any command that reads a prompt on stdin and writes its answer to stdout. Each turn is a new process.

mod launch;

use async_trait::async_trait;

use self::launch::Channel;
use super::executable::Executable;
use super::kit::Process;
use super::{Conversation, Delivery, Engine, Finish, Profile, Readiness, Setup, TurnInput, TurnIo};
use crate::blocks::Blocks;
use crate::event::{AgentEvent, EngineReady, Text};
use crate::process::Utf8Stream;
use crate::{Error, ErrorKind};

/// The runner holds an answer whole, so a command that never stops writing has to be stopped.
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub(crate) struct PlainEngine {
    executable: Executable,
    profile: Profile,
}

impl PlainEngine {
    pub(crate) fn new(executable: Executable) -> Self {
        Self { profile: executable.manifest.profile(), executable }
    }

    fn cannot_honour(&self, option: &str, fix: &str) -> Error {
        Error::new(ErrorKind::Unsupported, format!("{} cannot honour {option}. {fix}", self.profile.title))
    }
}

#[async_trait]
impl Engine for PlainEngine {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn open(&self, setup: Setup) -> Result<Box<dyn Conversation>, Error> {
        if setup.model.is_some() {
            return Err(self.cannot_honour("`model` in config.toml", "Put the model in its command instead."));
        }
        let mut executable = self.executable.clone();
        let loads = &self.profile.loads;
        let project_files = [&loads.files, &loads.fallback_files, &loads.rule_folders];
        if !setup.project_files && project_files.iter().any(|files| !files.is_empty()) {
            let fix = "It loads project files by itself, and its manifest has no `loads.off_variable` to stop that.";
            let variable = loads.off_variable.as_ref().ok_or_else(|| self.cannot_honour("`.discovery()`", fix))?;
            executable.environment.set(variable, "1");
        }
        executable.path().await?;
        Ok(Box::new(PlainConversation { executable, setup, guidance: String::new() }))
    }

    fn is_installed(&self) -> bool {
        self.executable.locate().is_ok()
    }

    /// It only looks for the program, since running it could start a paid turn.
    async fn check(&self) -> Result<Readiness, Error> {
        Ok(Readiness { path: Some(self.executable.path().await?), ..Readiness::default() })
    }
}

struct PlainConversation {
    executable: Executable,
    setup: Setup,
    /// Every piece of the prepared turn.
    guidance: String,
}

#[async_trait]
impl Conversation for PlainConversation {
    async fn prepare(&mut self, blocks: &Blocks, _: &TurnInput) -> Result<Delivery, Error> {
        self.guidance = blocks.text();
        let mut delivery = Delivery::from(blocks.report());
        delivery.notices.extend(Channel::detour(&self.executable.manifest, &self.guidance));
        Ok(delivery)
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        let mut process = launch::start(&self.executable, &self.setup.cwd, &self.guidance, &input.prompt).await?;
        io.emit(EngineReady::default()).await;
        let relayed = tokio::select! {
            relayed = relay(&mut process, &io, self.executable.manifest.title()) => relayed,
            () = io.cancelled() => Ok(()),
        };
        process.stop().await;
        relayed.map(|()| Finish::default())
    }
}

/// Passes stdout on as it arrives, until the process ends.
async fn relay(process: &mut Process, io: &TurnIo, title: &str) -> Result<(), Error> {
    let mut decoder = Utf8Stream::default();
    let mut total_bytes = 0;
    loop {
        let chunk = process.next_chunk().await;
        total_bytes += chunk.as_ref().map_or(0, |chunk| chunk.len());
        if total_bytes > MAX_ANSWER_BYTES {
            let limit = MAX_ANSWER_BYTES >> 20;
            let message =
                format!("{title} wrote more than {limit} MiB and was stopped. Have it print only its answer.");
            return Err(Error::new(ErrorKind::LimitReached, message));
        }
        let text = decoder.decode(chunk.as_deref());
        io.emit(AgentEvent::TextDelta(Text::new("answer", text))).await;
        if chunk.is_none() {
            return process.success().await;
        }
    }
}
