//! One agent's side of a turn: its requests to the model, with the rules that are due and within the model's window.

use super::compaction::{self, Cut, Window, request_bytes};
use super::entry::{Call, Entry, Part};
use super::guidance::Guidance;
use super::history::{History, Record};
use super::providers::{Client, Reply, Request, rejects_old_thinking};
use super::step::{Steps, tokens_read};
use super::tools::Toolbox;
use crate::blocks::{Happened, Receipt};
use crate::engine::TurnIo;
use crate::event::{Compacted, Notice, Steered};
use crate::{Error, ErrorKind};

/// The main agent or a sub-agent, for the length of one turn.
#[derive(derive_new::new)]
pub(super) struct Agent<'a> {
    client: &'a Client,
    guidance: &'a Guidance,
    pub tools: &'a Toolbox,
    pub history: &'a mut History,
    window: &'a mut Window,
    pub io: &'a TurnIo,
    #[new(value = "Steps::new(io)")]
    steps: Steps<'a>,
    #[new(default)]
    is_main: bool,
    /// What its answer must fit.
    #[new(default)]
    schema: Option<serde_json::Value>,
    /// Those of this turn's prompt, and of the messages of guidance that have followed it.
    #[new(default)]
    receipts: Vec<Receipt>,
    /// Set when a summary fails, so that not every later step of the turn waits for another.
    #[new(default)]
    summary_failed: bool,
}

impl Agent<'_> {
    /// Makes it the agent that answers the user.
    pub(super) fn leading(self, schema: Option<serde_json::Value>) -> Self {
        Self { is_main: true, schema, receipts: vec![self.guidance.receipt], ..self }
    }

    pub(super) async fn ask_model(&mut self) -> Result<Reply, Error> {
        self.compact_if_due().await;
        self.add_late_pieces().await?;
        let mut reply = self.send().await;
        if reply.as_ref().is_err_and(rejects_old_thinking) {
            let message = "the guidance changed, so the model goes on without its earlier reasoning";
            self.io.emit(Notice::info("reasoning_dropped", message)).await;
            self.history.record(Record::ForgetNative);
            reply = self.send().await;
        }
        if is_too_long(&reply) {
            // Whatever the window, there is less room than the request took.
            let room = self.request_bytes().min(self.window.bytes().unwrap_or(usize::MAX));
            if let Some(cut) = self.choose_cut(room) {
                self.compact(&cut, room).await?;
                self.add_late_pieces().await?;
                reply = self.send().await;
            }
        }
        if is_too_long(&reply) && self.steps.taken() == 0 {
            // Left in the history, a prompt that does not fit would burden every later turn too.
            for receipt in self.receipts.drain(..).rev() {
                self.io.note(Happened::Rejected(receipt)).await;
                self.history.record(Record::WithdrawLast);
            }
        }
        reply
    }

    /// Stores a reply, and returns its calls.
    pub(super) async fn add_reply(&mut self, parts: Vec<Part>) -> Result<Vec<Call>, Error> {
        let calls = self.history.add_reply(self.client.target.origin(), parts);
        self.history.flush().await.map(|()| calls)
    }

    /// Keeps the words of a reply that was cancelled, since the user saw them and may refer to them.
    pub(super) fn keep_unfinished(self) {
        self.history.add_reply(self.client.target.origin(), self.steps.unfinished());
    }

    /// Adds the messages that the user has sent in mid-turn, and says whether there were any.
    pub(super) async fn take_steering(&mut self) -> bool {
        let mut steered = false;
        while self.is_main
            && let Some(text) = self.io.try_steer()
        {
            self.history.record(Record::Add(Entry::user(&text)));
            self.io.emit(Steered::new(text)).await;
            steered = true;
        }
        steered
    }

    /// Adds the rules that have come up, and what a compaction has just taken of those that apply.
    async fn add_late_pieces(&mut self) -> Result<(), Error> {
        let late = self.io.late_pieces().await;
        if !late.pieces().is_empty() {
            self.history.add_prompt(late.head(), Vec::new(), late.receipt()).await?;
            self.receipts.push(late.receipt());
            self.io.note(Happened::Accepted(late.receipt())).await;
        }
        Ok(())
    }

    async fn send(&mut self) -> Result<Reply, Error> {
        self.history.flush().await?;
        let messages = self.messages();
        let request = request(self.guidance, self.tools, self.schema.as_ref(), &messages);
        self.steps.window = self.window.tokens;
        let (bytes, reply) = (request_bytes(&request), self.steps.take(self.client, &request).await);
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

    fn request_bytes(&self) -> usize {
        request_bytes(&request(self.guidance, self.tools, self.schema.as_ref(), &self.messages()))
    }

    /// A failure is only a warning, since the request may still fit.
    async fn compact_if_due(&mut self) {
        if let Some(room) = self.window.bytes()
            && !self.summary_failed
            // So near the window, the answer might not fit.
            && self.request_bytes() > room / 5 * 4
            // Where the guidance and the prompt fill the window, a summary at every step would gain nothing.
            && let Some(cut) = self.choose_cut(room).filter(|cut| cut.freed_bytes > room / 8)
            && let Err(error) = self.compact(&cut, room).await
        {
            self.summary_failed = true;
            self.io.emit(Notice::warning("compaction_failed", format!("the history was left whole: {error}"))).await;
        }
    }

    /// Gives `None` also if no cut could make the request fit, so that a hopeless prompt costs no history.
    fn choose_cut(&self, room: usize) -> Option<Cut> {
        let bytes = self.request_bytes();
        let can_fit = |cut: &Cut| self.window.bytes().is_none_or(|most| bytes.saturating_sub(cut.freed_bytes) < most);
        Cut::choose(self.history, bytes, room).filter(can_fit)
    }

    async fn compact(&mut self, cut: &Cut, room: usize) -> Result<(), Error> {
        let before_tokens = Some(self.window.tokens_in(self.request_bytes()));
        self.steps.window = self.window.tokens;
        let summary = compaction::summarise(&self.history.entries[..cut.index], room, self.client, &self.steps).await?;
        self.io.note(Happened::Compacted(self.history.survivors(cut.index))).await;
        self.history.record(Record::Compact { summary, turn_start: self.history.turn_start, cut: cut.index });
        if !self.is_main {
            // The session sends all of a sub-agent's rules again after a compaction.
            self.history.entries.retain(|entry| !matches!(entry, Entry::User { receipt: Some(_), .. }));
        }
        let after_tokens = Some(self.window.tokens_in(self.request_bytes()));
        self.io.emit(Compacted { before_tokens, after_tokens }).await;
        Ok(())
    }
}

fn request<'a>(
    guidance: &'a Guidance,
    tools: &'a Toolbox,
    schema: Option<&'a serde_json::Value>,
    messages: &'a [Entry],
) -> Request<'a> {
    Request { system: &guidance.system, messages, tools: &tools.specs, schema }
}

fn is_too_long(reply: &Result<Reply, Error>) -> bool {
    reply.as_ref().is_err_and(|error| error.kind == ErrorKind::InputTooLarge)
}
