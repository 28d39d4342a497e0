//! One session, across as many processes as it takes.

use std::time::Instant;

use async_trait::async_trait;
use serde_json::Value;

use super::launch::{self, Site, is_trusted};
use super::opening::{self, Opened};
use super::translate::{State, Translator};
use super::turn::Turn;
use crate::blocks::{Blocks, Survivors};
use crate::engine::executable::Executable;
use crate::engine::kit::{SavedState, WarmProcess, drive};
use crate::engine::manifest::dialect::When;
use crate::engine::manifest::{PREFIX, SERVER_INSTRUCTIONS};
use crate::engine::{Conversation, Delivery, Finish, Outlook, Setup, TurnInput, TurnIo};
use crate::event::Notice;
use crate::{Access, Error, ErrorKind};

/// An agent that never tells its conversation's size is taken to have compacted it after this much output.
const MAX_UNMEASURED_BYTES: usize = 400_000;
const TRUST_IT: &str = "It takes no tools in a folder that is not trusted. Run `kinet trust` or pass `.trust()`.";
const CONFINED_WHOLE: &str = "Its manifest does not say that this agent asks, so all of it runs in the sandbox. The \
                              commands that it runs unasked have its network, its keys and its own folders.";

pub(super) struct AcpConversation {
    executable: Executable,
    setup: Setup,
    state: State,
    /// With the text and the files that it reads only at launch.
    warm: WarmProcess<(Site, Opened, [String; 2])>,
    native_files: String,
    only_prefix: bool,
    notices: Vec<Notice>,
    blocks: Blocks,
}

impl AcpConversation {
    pub fn open(executable: Executable, mut setup: Setup) -> Result<Self, Error> {
        let (manifest, dialect) = (&executable.manifest, &executable.manifest.acp);
        let state: State = setup.state.take().map(State::load).transpose()?.unwrap_or_default();
        let has_no_servers = dialect.servers_need_trust && !is_trusted(&setup);
        if setup.state_dir.is_none() && dialect.launch.iter().all(|launch| launch.when != When::Ephemeral) {
            return Err(
                manifest.cannot_honour("`.ephemeral()`", "It stores each conversation by itself. Leave that out.")
            );
        } else if has_no_servers && (setup.needs_tools || !setup.mcp_servers.is_empty()) {
            return Err(manifest.cannot_honour("the host's tools or `.mcp_server()` here", TRUST_IT));
        } else if state.session.is_some() && (setup.fork || setup.state_dir.is_none()) {
            return Err(Error::new(ErrorKind::SessionNotFound, "it cannot copy a conversation."));
        }
        let mut notices = Vec::new();
        if has_no_servers && !setup.tools.is_empty() {
            notices.push(Notice::warning("untrusted", format!("{} lacks kinet's tools. {TRUST_IT}", manifest.title())));
        }
        if !dialect.asks && setup.access != Access::Full {
            notices.push(Notice::warning("confined_whole", CONFINED_WHOLE));
        }
        let only_prefix = has_no_servers && manifest.injection.channel == SERVER_INSTRUCTIONS;
        let (warm, native_files, blocks) = Default::default();
        Ok(Self { executable, setup, state, warm, native_files, only_prefix, notices, blocks })
    }
}

#[async_trait]
impl Conversation for AcpConversation {
    async fn outlook(&mut self, native_files: &str) -> Result<Outlook, Error> {
        native_files.clone_into(&mut self.native_files);
        let compaction = (self.state.unmeasured_bytes > MAX_UNMEASURED_BYTES).then(Survivors::none);
        Ok(Outlook { compaction, only_prefix: self.only_prefix, loaded_files: None })
    }

    async fn warm_up(&mut self, blocks: &Blocks, _: Option<&Value>) -> Result<(), Error> {
        let manifest = &self.executable.manifest;
        let standing =
            if manifest.injection.channel == SERVER_INSTRUCTIONS { blocks.standing() } else { String::new() };
        let fixed = [standing, self.native_files.clone()];
        if let Some((process, known)) = self.warm.reuse(|(.., launched_with)| *launched_with == fixed).await {
            self.warm.keep(process, known);
            return Ok(());
        }
        let (mut process, site) = launch::start(&self.executable, &self.setup, &fixed[0]).await?;
        let opened = opening::open(&mut process, manifest, &self.setup, &site, self.state.session.as_deref()).await?;
        self.state.counted = Default::default();
        self.warm.keep(process, (site, opened, fixed));
        Ok(())
    }

    async fn prepare(&mut self, blocks: &Blocks, input: &TurnInput) -> Result<Delivery, Error> {
        self.warm_up(blocks, None).await?;
        if !input.images.is_empty() && self.warm.known().is_some_and(|(_, opened, _)| !opened.takes_images) {
            return Err(self.executable.manifest.cannot_honour("`.image()`", "Leave it out, or use another engine."));
        }
        self.blocks = blocks.clone();
        let (notices, detour) = (std::mem::take(&mut self.notices), self.only_prefix.then_some(PREFIX));
        Ok(Delivery { pieces: blocks.report(), notices, detour })
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        let Some((mut process, (site, mut opened, fixed))) = self.warm.take() else {
            return Err(Error::invalid("the turn was not prepared. Call `outlook` and `prepare` before each turn."));
        };
        io.emit(opened.ready.clone()).await;
        if self.state.unmeasured_bytes > MAX_UNMEASURED_BYTES {
            self.state.unmeasured_bytes = 0;
        }
        let began = Instant::now();
        let (manifest, setup) = (&self.executable.manifest, &self.setup);
        let translator = Translator::new(&manifest.acp, setup, &site.tools, &mut self.state);
        let mut turn = Turn::new(manifest, setup, &site, &mut opened, &io, translator);
        turn.begin(&self.blocks, &input).await?;
        let ending = drive(&mut process, &mut turn, &io).await;
        // The guard on files that do not exist yet ends with the turn, so no confined command may outlast it.
        if turn.gate.has_confined_commands() {
            process.kill_commands_since(began).await;
        }
        turn.end(ending.outcome.is_ok() && !io.is_cancelled()).await;
        self.warm.keep(process, (site, opened, fixed));
        if !ending.is_settled {
            self.warm.retire();
        }
        ending.outcome
    }

    async fn close(mut self: Box<Self>) {
        // Some agents do not exit while a server of theirs runs.
        if let Some((process, mut known)) = self.warm.take() {
            known.0.server = None;
            self.warm.keep(process, known);
        }
        self.warm.close().await;
    }
}
