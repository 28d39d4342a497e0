//! The loop: ask the model, run the tools that it calls, and ask again until it calls none.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::task::JoinHandle;

use super::compaction::{self, Cut, Window, request_bytes};
use super::entry::Entry;
use super::guidance::Guidance;
use super::history::{History, Record};
use super::providers::{Client, Reply, Request, rejects_old_thinking};
use super::step::{Steps, tokens_read};
use super::tools::Toolbox;
use crate::blocks::{Blocks, Happened, Receipt};
use crate::engine::kit::SavedState;
use crate::engine::{Conversation, Delivery, Finish, Setup, TurnInput, TurnIo};
use crate::event::{Compacted, EngineReady, Notice, Steered, StopReason};
use crate::tool::Image;
use crate::{Error, ErrorKind};

pub(super) struct DirectConversation {
    /// For the first turn.
    notices: Vec<Notice>,
    id: String,
    client: Client,
    tools: Toolbox,
    history: History,
    /// A stored history, which is read while the caller thinks of a prompt.
    loading: Option<JoinHandle<Result<History, Error>>>,
    window: Window,
    /// Set when a summary fails, so that not every later step of the turn waits for another.
    summary_failed: bool,
    max_steps: Option<u32>,
    base_prompt: String,
    guidance: Guidance,
    /// Those of the messages of guidance that have followed this turn's prompt.
    late_receipts: Vec<Receipt>,
    /// What this turn's answer must fit.
    schema: Option<serde_json::Value>,
}

/// What the session keeps so that the conversation can be resumed.
#[derive(Serialize, Deserialize)]
struct State {
    id: String,
    /// The history itself, where there is no folder to keep it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    entries: Option<Vec<Entry>>,
}

impl SavedState for State {
    const ENGINE: &str = "Direct";
    const VERSION: u64 = 1;
}

#[async_trait]
impl Conversation for DirectConversation {
    async fn prepare(&mut self, blocks: &Blocks, _: &TurnInput) -> Result<Delivery, Error> {
        if let Some(loading) = self.loading.take() {
            self.history =
                loading.await.map_err(|cause| Error::new(ErrorKind::Other, cause.to_string()).caused_by(cause))??;
        }
        self.guidance = Guidance::new(&self.base_prompt, blocks);
        Ok(Delivery { pieces: blocks.report(), notices: std::mem::take(&mut self.notices) })
    }

    async fn turn(&mut self, input: TurnInput, io: TurnIo) -> Result<Finish, Error> {
        self.summary_failed = false;
        self.late_receipts.clear();
        self.history.turn_start = self.history.entries.len();
        self.add_prompt(self.guidance.message(&input), input.images, self.guidance.receipt).await?;
        self.schema = input.schema;
        self.save(&io).await;
        io.note(Happened::Accepted(self.guidance.receipt)).await;
        let (version, target) = (Some(env!("CARGO_PKG_VERSION").to_owned()), &self.client.target);
        let engine_session = Some(self.id.clone());
        io.emit(EngineReady { version, model: Some(target.id()), engine_session, auth: Some(target.auth()) }).await;

        let mut steps = Steps::new(&io);
        let stop = tokio::select! {
            biased;
            () = io.cancelled() => None,
            stop = self.work(&mut steps, &io) => Some(stop),
        };
        if stop.is_none() {
            // The user saw these words, and may refer to them.
            self.history.add_reply(self.client.target.origin(), steps.unfinished());
        }
        if !self.history.is_stored() {
            self.save(&io).await;
        }
        self.history.flush().await?;
        Ok(stop.transpose()?.unwrap_or_default().into())
    }
}

impl DirectConversation {
    async fn work(&mut self, steps: &mut Steps<'_>, io: &TurnIo) -> Result<StopReason, Error> {
        loop {
            let reply = self.ask_model(steps, io).await?;
            let calls = self.history.add_reply(self.client.target.origin(), reply.parts);
            self.history.flush().await?;
            self.tools.run_all(&calls, io, &mut self.history).await?;
            if reply.stop != StopReason::EndTurn {
                return Ok(reply.stop);
            }
            if self.max_steps.is_some_and(|max_steps| steps.taken() >= max_steps) {
                return Ok(if calls.is_empty() { StopReason::EndTurn } else { StopReason::MaxSteps });
            }
            let steered = self.take_steering(io).await;
            if calls.is_empty() && !steered {
                return Ok(StopReason::EndTurn);
            }
        }
    }

    /// A message that cannot be stored is taken back, since its guidance will not count as delivered.
    async fn add_prompt(&mut self, text: String, images: Vec<Image>, receipt: Receipt) -> Result<(), Error> {
        self.history.record(Record::Add(Entry::User { text, images, receipt: Some(receipt) }));
        self.history.flush().await.inspect_err(|_| self.history.record(Record::WithdrawLast))
    }

    /// Adds the rules that have come up, and what a compaction has just taken of those that apply.
    async fn add_late_pieces(&mut self, io: &TurnIo) -> Result<(), Error> {
        let late = io.late_pieces().await;
        if !late.pieces().is_empty() {
            self.add_prompt(late.head(), Vec::new(), late.receipt()).await?;
            self.late_receipts.push(late.receipt());
            io.note(Happened::Accepted(late.receipt())).await;
        }
        Ok(())
    }

    async fn ask_model(&mut self, steps: &mut Steps<'_>, io: &TurnIo) -> Result<Reply, Error> {
        self.compact_if_due(steps, io).await;
        self.add_late_pieces(io).await?;
        let mut reply = self.send(steps).await;
        if reply.as_ref().is_err_and(rejects_old_thinking) {
            let message = "the guidance changed, so the model goes on without its earlier reasoning";
            io.emit(Notice::info("reasoning_dropped", message)).await;
            self.history.record(Record::ForgetNative);
            reply = self.send(steps).await;
        }
        if is_too_long(&reply) {
            // Whatever the window, there is less room than the request took.
            let room = self.request_bytes().min(self.window.bytes().unwrap_or(usize::MAX));
            if let Some(cut) = self.choose_cut(room) {
                self.compact(&cut, room, steps, io).await?;
                self.add_late_pieces(io).await?;
                reply = self.send(steps).await;
            }
        }
        if is_too_long(&reply) && steps.taken() == 0 {
            // Left in the history, a prompt that does not fit would burden every later turn too.
            for receipt in self.late_receipts.drain(..).rev().chain([self.guidance.receipt]) {
                io.note(Happened::Rejected(receipt)).await;
                self.history.record(Record::WithdrawLast);
            }
        }
        reply
    }

    async fn send(&mut self, steps: &mut Steps<'_>) -> Result<Reply, Error> {
        self.history.flush().await?;
        let messages = self.messages();
        let request = self.request(&messages);
        steps.window = self.window.tokens;
        let (bytes, reply) = (request_bytes(&request), steps.take(&self.client, &request).await);
        match &reply {
            Ok(Reply { usage: Some(usage), .. }) => self.window.calibrate(bytes, tokens_read(usage)),
            Err(error) if is_too_long(&reply) => self.window.learn(&error.message, bytes),
            _ => {}
        }
        reply
    }

    fn messages(&self) -> Vec<Entry> {
        self.history.to_send(&self.guidance.memory, &self.client.target.origin())
    }

    fn request<'a>(&'a self, messages: &'a [Entry]) -> Request<'a> {
        Request { system: &self.guidance.system, messages, tools: &self.tools.specs, schema: self.schema.as_ref() }
    }

    fn request_bytes(&self) -> usize {
        request_bytes(&self.request(&self.messages()))
    }

    /// A failure is only a warning, since the request may still fit.
    async fn compact_if_due(&mut self, steps: &mut Steps<'_>, io: &TurnIo) {
        if let Some(room) = self.window.bytes()
            && !self.summary_failed
            // So near the window, the answer might not fit.
            && self.request_bytes() > room / 5 * 4
            // Where the guidance and the prompt fill the window, a summary at every step would gain nothing.
            && let Some(cut) = self.choose_cut(room).filter(|cut| cut.freed_bytes > room / 8)
            && let Err(error) = self.compact(&cut, room, steps, io).await
        {
            self.summary_failed = true;
            io.emit(Notice::warning("compaction_failed", format!("the history was left whole: {error}"))).await;
        }
    }

    /// Gives `None` also if no cut could make the request fit, so that a hopeless prompt costs no history.
    fn choose_cut(&self, room: usize) -> Option<Cut> {
        let bytes = self.request_bytes();
        let can_fit = |cut: &Cut| self.window.bytes().is_none_or(|most| bytes.saturating_sub(cut.freed_bytes) < most);
        Cut::choose(&self.history, bytes, room).filter(can_fit)
    }

    async fn compact(&mut self, cut: &Cut, room: usize, steps: &mut Steps<'_>, io: &TurnIo) -> Result<(), Error> {
        let before_tokens = Some(self.window.tokens_in(self.request_bytes()));
        steps.window = self.window.tokens;
        let summary = compaction::summarise(&self.history.entries[..cut.index], room, &self.client, steps).await?;
        io.note(Happened::Compacted(self.history.survivors(cut.index))).await;
        self.history.record(Record::Compact { summary, turn_start: self.history.turn_start, cut: cut.index });
        io.emit(Compacted { before_tokens, after_tokens: Some(self.window.tokens_in(self.request_bytes())) }).await;
        Ok(())
    }

    async fn take_steering(&mut self, io: &TurnIo) -> bool {
        let mut steered = false;
        while let Some(text) = io.try_steer() {
            self.history.record(Record::Add(Entry::user(&text)));
            io.emit(Steered::new(text)).await;
            steered = true;
        }
        steered
    }

    pub(super) fn open(
        mut setup: Setup,
        client: Client,
        tools: Toolbox,
        base_prompt: String,
        notices: Vec<Notice>,
    ) -> Result<Self, Error> {
        let (folder, redactor, mut loading) = (setup.state_dir.clone(), setup.redactor.clone(), None);
        let (id, history) = match setup.state.take().map(State::load).transpose()? {
            None => (None, History::start(folder, Vec::new(), redactor)),
            Some(State { id, entries: Some(entries) }) => (Some(id), History::start(folder, entries, redactor)),
            Some(State { id, entries: None }) => {
                loading = Some(tokio::task::spawn_blocking(|| History::load(folder, redactor)));
                (Some(id), History::default())
            }
        };
        Ok(Self {
            notices,
            id: id.filter(|_| !setup.fork).unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
            window: Window::new(client.target.context_window()),
            client,
            tools,
            history,
            loading,
            summary_failed: false,
            max_steps: setup.max_steps,
            base_prompt,
            guidance: Guidance::default(),
            late_receipts: Vec::new(),
            schema: None,
        })
    }

    async fn save(&self, io: &TurnIo) {
        let entries = (!self.history.is_stored()).then(|| self.history.entries.clone());
        io.save(State { id: self.id.clone(), entries }.to_value()).await;
    }
}

fn is_too_long(reply: &Result<Reply, Error>) -> bool {
    reply.as_ref().is_err_and(|error| error.kind == ErrorKind::InputTooLarge)
}
