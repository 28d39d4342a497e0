//! An engine for each channel, whose history is a list of strings and whose model only listens.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;
use kinet::blocks::{Blocks, Channel, Happened, Receipt, Survivors};
use kinet::engine::{Conversation, Delivery, Engine, Finish, Outlook, Profile, Setup, TurnInput, TurnIo};
use kinet::event::{Compacted, Text, ToolCompleted, ToolKind, ToolStarted, ToolStatus};
use kinet::{AgentEvent, Error, ErrorKind, Prompt, Runner, SessionBuilder};
use serde_json::json;
use tempfile::TempDir;

use super::play::Engines;
use super::reading::Request;
use super::steps::{FILES, Fate, Moment, Turn};

const CHANNELS: [Channel; 3] = [Channel::RebuiltEachRequest, Channel::FixedAtLaunch, Channel::AppendOnly];

#[derive(Default)]
struct Shared {
    turn: Turn,
    requests: Vec<Request>,
}

pub struct Simulation {
    runner: Runner,
    shared: Arc<Mutex<Shared>>,
    project: PathBuf,
    _home: TempDir,
}

impl Simulation {
    pub fn new() -> Result<Self> {
        let (home, shared) = (tempfile::tempdir()?, Arc::<Mutex<Shared>>::default());
        let project = home.path().canonicalize()?.join("project");
        std::fs::create_dir_all(project.join(".git"))?;
        let runner = CHANNELS.into_iter().fold(Runner::builder().isolated(home.path()), |runner, channel| {
            let mut profile = Profile::new(format!("{channel:?}"), "simulated");
            profile.channel_kind = channel;
            runner.engine(SimulatedEngine { profile, shared: shared.clone() })
        });
        Ok(Self { runner: runner.build()?, shared, project, _home: home })
    }
}

impl Engines for Simulation {
    fn project(&self) -> &Path {
        &self.project
    }

    fn session(&self) -> SessionBuilder {
        self.runner.session(format!("{:?}", CHANNELS[0])).cwd(&self.project).checkpoints(false)
    }

    fn choose(&self, engine: usize, _: &Turn, prompt: Prompt) -> (Prompt, Channel) {
        (prompt.engine(format!("{:?}", CHANNELS[engine])), CHANNELS[engine])
    }

    fn expect(&self, turn: &Turn) {
        self.shared.lock().unwrap().turn = turn.clone();
    }

    fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut *self.shared.lock().unwrap()).requests
    }
}

struct SimulatedEngine {
    profile: Profile,
    shared: Arc<Mutex<Shared>>,
}

#[async_trait]
impl Engine for SimulatedEngine {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    async fn open(&self, setup: Setup) -> Result<Box<dyn Conversation>, Error> {
        let messages = setup.state.map(|state| serde_json::from_value(state).unwrap()).unwrap_or_default();
        let (channel, shared) = (self.profile.channel_kind, self.shared.clone());
        Ok(Box::new(Simulated {
            channel,
            shared,
            cwd: setup.cwd,
            messages,
            blocks: Blocks::default(),
            has_compacted: false,
        }))
    }
}

struct Simulated {
    channel: Channel,
    shared: Arc<Mutex<Shared>>,
    cwd: PathBuf,
    messages: Vec<(Receipt, String)>,
    blocks: Blocks,
    has_compacted: bool,
}

impl Simulated {
    /// The messages that are left, and what the engine says of them, if the turn compacts at this moment.
    fn compaction(&self, now: Moment) -> Option<(Vec<(Receipt, String)>, Survivors)> {
        let Fate::Compacts { moment, kept_messages, cuts_oldest } = self.shared.lock().unwrap().turn.fate else {
            return None;
        };
        let mut kept = self.messages[self.messages.len().saturating_sub(kept_messages)..].to_vec();
        let survivors = kept.first_mut().map_or_else(Survivors::none, |(receipt, text)| {
            let start = text.find("MARK").filter(|_| cuts_oldest && !text.contains('\0'));
            let cut = start.map_or(0..0, |start| start..start + 4);
            text.replace_range(cut.clone(), &"\0".repeat(cut.len()));
            Survivors::since(*receipt).without_bytes(cut)
        });
        (moment == now).then_some((kept, survivors))
    }

    async fn compact(&mut self, now: Moment, io: &TurnIo) {
        if let Some((kept, survivors)) = self.compaction(now) {
            (self.messages, self.has_compacted) = (kept, true);
            io.note(Happened::Compacted(survivors)).await;
            io.emit(Compacted::default()).await;
        }
    }

    async fn add(&mut self, blocks: &Blocks, prompt: &str, io: &TurnIo) {
        self.messages.push((blocks.receipt(), format!("{}\n\n{prompt}\n", blocks.head())));
        io.note(Happened::Accepted(blocks.receipt())).await;
    }

    async fn add_late_pieces(&mut self, io: &TurnIo) {
        let late = io.late_pieces().await;
        if !late.head().is_empty() {
            self.add(&late, "", io).await;
        }
    }

    async fn ask_model(&mut self, io: &TurnIo) {
        if self.channel != Channel::FixedAtLaunch {
            self.add_late_pieces(io).await;
        }
        io.save(json!(self.messages)).await;
        let history = self.messages.iter().map(|(_, text)| text.as_str()).collect();
        let request = Request { standing: self.blocks.standing(), history, follows_compaction: self.has_compacted };
        self.shared.lock().unwrap().requests.push(request);
    }
}

#[async_trait]
impl Conversation for Simulated {
    async fn outlook(&mut self, _: &str) -> Result<Outlook, Error> {
        let mut outlook = Outlook::default();
        outlook.compaction = self.compaction(Moment::ForeseenAtTheStart).map(|(_, survivors)| survivors);
        Ok(outlook)
    }

    async fn prepare(&mut self, blocks: &Blocks, _: &TurnInput) -> Result<Delivery, Error> {
        assert!(self.channel != Channel::AppendOnly || blocks.standing().is_empty());
        (self.blocks, self.has_compacted) = (blocks.clone(), false);
        Ok(blocks.report().into())
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        let (turn, blocks) = (self.shared.lock().unwrap().turn.clone(), self.blocks.clone());
        if turn.fate == Fate::IsRejected {
            // Some learn of a rejection only after they have taken the prompt.
            if self.channel == Channel::RebuiltEachRequest {
                io.note(Happened::Accepted(blocks.receipt())).await;
                io.note(Happened::Rejected(blocks.receipt())).await;
            }
            return Err(Error::new(ErrorKind::PromptRefused, "refused"));
        }
        self.compact(Moment::ForeseenAtTheStart, &io).await;
        self.compact(Moment::UnforeseenAtTheStart, &io).await;
        self.add(&blocks, &input.prompt, &io).await;
        self.ask_model(&io).await;
        if turn.fate == Fate::IsCancelledHalfway {
            io.emit(AgentEvent::TextDelta(Text::new("answer", "Working"))).await;
            io.cancelled().await;
            return Ok(Finish::default());
        }
        let kind = if turn.edits { ToolKind::Edit } else { ToolKind::Read };
        let tool = ToolStarted::new("tool", "tool", kind).with_paths(&self.cwd, turn.touches.map(|rule| FILES[rule]));
        io.emit(tool.clone()).await;
        let status = if io.holds(&tool).await { ToolStatus::Held } else { ToolStatus::Ok };
        io.emit(ToolCompleted::new("tool", status)).await;
        self.add_late_pieces(&io).await;
        assert!(!io.holds(&tool).await, "the edit is held a second time");
        if turn.fate == Fate::SubAgentCompacts {
            io.sub_agent("helper").emit(Compacted::default()).await;
        }
        self.compact(Moment::AfterTheTool, &io).await;
        self.ask_model(&io).await;
        Ok(Finish::default())
    }
}
