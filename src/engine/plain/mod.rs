//! Any command that reads a prompt on stdin and writes its answer to stdout. Each turn is a new process.

mod launch;

use async_trait::async_trait;

use self::launch::Channel;
use super::confines::Confines;
use super::executable::Executable;
use super::kit::Process;
use super::{Conversation, Delivery, Engine, Finish, Profile, Readiness, Setup, TurnInput, TurnIo};
use crate::base::off_runtime;
use crate::blocks::Blocks;
use crate::event::{
    Access, AgentEvent, ApprovalRequested, EngineReady, Notice, Text, ToolCompleted, ToolKind, ToolStarted, ToolStatus,
};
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
}

#[async_trait]
impl Engine for PlainEngine {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn open(&self, setup: Setup) -> Result<Box<dyn Conversation>, Error> {
        let manifest = &self.executable.manifest;
        if setup.model.is_some() {
            return Err(manifest.cannot_honour("`model` in config.toml", "Put the model in its command instead."));
        }
        let mut executable = self.executable.clone();
        manifest.check_injection_is_kept(&setup.engine_args)?;
        executable.manifest.args.extend_from_slice(&setup.engine_args);
        let loads = &self.profile.loads;
        let project_files = [&loads.files, &loads.fallback_files, &loads.rule_folders];
        if !setup.project_files && project_files.iter().any(|files| !files.is_empty()) {
            let fix = "It loads project files by itself, and its manifest has no `loads.off_variable` to stop that.";
            let variable = loads.off_variable.as_ref().ok_or_else(|| manifest.cannot_honour("`.discovery()`", fix))?;
            executable.environment.set(variable, "1");
        }
        let is_withheld = |name: &&String| setup.access != Access::Full && !manifest.needs.variables.contains(name);
        setup.bounds.key_variables.iter().filter(is_withheld).for_each(|name| executable.environment.remove(name));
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
        let confines = self.confines(&io).await?;
        let Self { executable, setup, guidance } = &*self;
        let mut process = launch::start(executable, &setup.cwd, confines.as_ref(), guidance, &input.prompt).await?;
        io.emit(EngineReady::default()).await;
        let relayed = tokio::select! {
            relayed = relay(&mut process, &io, self.executable.manifest.title()) => relayed,
            () = io.cancelled() => Ok(()),
        };
        process.stop().await;
        if let Some(error) = relayed.as_ref().err().filter(|_| confines.is_some()) {
            let fix = "What the command always needs goes under [needs] in its manifest.";
            if let Some(notice) = setup.bounds.explain(&error.message) {
                io.emit(Notice { message: format!("{} {fix}", notice.message), ..notice }).await;
            }
        }
        relayed.map(|()| Finish::default())
    }
}

impl PlainConversation {
    /// `None` only when the command is allowed to run without a sandbox.
    async fn confines(&self, io: &TurnIo) -> Result<Option<Confines>, Error> {
        let (executable, bounds) = (self.executable.clone(), self.setup.bounds.clone());
        if bounds.access == Access::Full {
            return Ok(None);
        }
        let missing = match off_runtime(move || Confines::new(&executable, &bounds)).await {
            Err(error) if error.kind == ErrorKind::Unsupported => error,
            confines => return confines.map(Some),
        };
        let line = shell_words::join(self.executable.argv.iter().map(|word| word.to_string_lossy()));
        let call = ToolStarted::new("command", &self.executable.manifest.name, ToolKind::Execute).with_command(line);
        io.emit(call.clone()).await;
        let request = ApprovalRequested { reason: Some(missing.message.clone()), ..ApprovalRequested::new(&call) };
        let is_allowed = io.ask(request).await.await.is_allowed();
        io.emit(ToolCompleted::new(call.id, if is_allowed { ToolStatus::Ok } else { ToolStatus::Denied })).await;
        let title = self.executable.manifest.title();
        let message =
            format!("{title} was not allowed to run, and {missing} Or run it unconfined, with `.access()` full.");
        is_allowed.then_some(None).ok_or_else(|| Error::new(ErrorKind::Unsupported, message))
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
