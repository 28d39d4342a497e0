//! Updates as events. It does no I/O.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::calls::ToolCall;
use super::wire::{Content, Counts, Step, Update};
use crate::engine::Setup;
use crate::engine::kit::{HostTool, OpenTexts, Outbox, SavedState, Voice};
use crate::engine::manifest::dialect::{Dialect, Tokens};
use crate::event::{AgentEvent, Compacted, Notice, Plan, PlanStatus, PlanStep, Text, ToolCompleted, ToolStatus, Usage};

/// Gemini puts each thought's subject in bold, even an empty one.
const EMPTY_SUBJECT: &str = "****\n";

/// What it takes to resume a conversation.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// Set once the session has taken a prompt, since most agents store none before that.
    pub session: Option<String>,
    /// How much it has written since it last told its conversation's size.
    pub unmeasured_bytes: usize,
    context_tokens: u64,
    cost: f64,
    /// The running total of a process that reports one.
    #[serde(skip)]
    pub counted: Counts,
}

impl SavedState for State {
    const ENGINE: &str = "the ACP agent";
    const VERSION: u64 = 1;
}

/// What an update means for the turn.
pub(super) enum Signal {
    /// The model has read all that was sent before its last request.
    Answered,
    Retrying(String),
    Compacted,
    /// An update of this call, which may have ended it.
    Call(String, Option<ToolStatus>),
}

#[derive(derive_new::new)]
pub(super) struct Translator<'a> {
    dialect: &'a Dialect,
    setup: &'a Setup,
    hosted: &'a [HostTool],
    pub state: &'a mut State,
    #[new(default)]
    pub out: Outbox,
    #[new(default)]
    pub calls: HashMap<String, ToolCall>,
    /// Whether the model has produced anything since this was last cleared.
    #[new(default)]
    pub has_spoken: bool,
    /// The provider's status, if it failed.
    #[new(default)]
    pub status: Option<i64>,
    #[new(default)]
    pub texts: OpenTexts<String>,
    #[new(default)]
    text_count: u32,
    /// The messages that hold a compaction's summary. One's text may come after the next is announced.
    #[new(default)]
    summaries: HashSet<String>,
}

impl Translator<'_> {
    pub fn take(&mut self, update: Update) -> Option<Signal> {
        match update.session_update.as_str() {
            "agent_message_chunk" => self.chunk(update, Voice::Text),
            "agent_thought_chunk" => self.chunk(update, Voice::Reasoning),
            "tool_call" | "tool_call_update" => Some(self.call(update)),
            "usage_update" => self.measure(update),
            "plan" => {
                self.plan(update.entries);
                None
            }
            "notice" => {
                let notice = if update.severity == "info" { Notice::info } else { Notice::warning };
                self.out.emit(None, notice("engine", update.title?));
                None
            }
            _ => None,
        }
    }

    fn chunk(&mut self, Update { content, meta, message_id, .. }: Update, voice: Voice) -> Option<Signal> {
        let text = if let Some(Content::One(part)) = content { part.text } else { String::new() };
        let is_sign = |sign: &String| voice == Voice::Reasoning && text.starts_with(sign);
        self.status = meta.status.or(self.status);
        if let Some(counts) = meta.usage {
            self.count(counts, Tokens::EachRequest);
            return Some(Signal::Answered);
        } else if let Some(summary) = meta.summary {
            return self.summaries.insert(summary).then(|| self.compacted(None));
        } else if meta.retry && !meta.reset || self.dialect.retry_sign.iter().any(is_sign) {
            let reason = meta.reason.unwrap_or(text);
            self.retry(&reason);
            return Some(Signal::Retrying(reason));
        } else if text.is_empty() || message_id.as_ref().is_some_and(|id| self.summaries.contains(id)) {
            return None;
        }
        let key = message_id.unwrap_or_default();
        if self.texts.iter().any(|open| open.voice != voice || open.key != key) {
            self.close_texts();
        }
        let text =
            text.strip_prefix(EMPTY_SUBJECT).filter(|_| voice == Voice::Reasoning).map(str::to_owned).unwrap_or(text);
        let open = self.texts.get_or_open(&key, voice, || (self.text_count.to_string(), ()));
        self.text_count += 1;
        self.has_spoken = true;
        self.out.emit(None, open.push(text));
        None
    }

    /// Adds to an open text, unless the words are among those that `chunk` has to read.
    pub fn extend(&mut self, id: &str, voice: Voice, more: &str) -> bool {
        let mut signs = self.dialect.retry_sign.as_deref().into_iter().chain([EMPTY_SUBJECT]);
        (voice == Voice::Text || !signs.any(|sign| more.starts_with(sign))) && self.texts.extend(id, voice, more)
    }

    pub fn retry(&mut self, reason: &str) {
        self.texts.close_all().iter().for_each(|void| self.out.emit(None, void.retracted()));
        self.out.emit(None, Notice::warning("retry", format!("The agent tries again: {}", reason.trim())));
    }

    pub fn close_texts(&mut self) {
        for text in self.texts.close_all() {
            self.state.unmeasured_bytes += text.so_far.len();
            self.out.emit(None, text.completed());
        }
    }

    /// Takes what an update or a request tells of a call.
    pub fn call(&mut self, update: Update) -> Signal {
        let (id, status) = (update.tool_call_id.clone(), update.status.clone().unwrap_or_default());
        if !self.calls.contains_key(&id) {
            self.close_texts();
            self.has_spoken = true;
        }
        let call = self.calls.entry(id.clone()).or_default();
        let earlier = call.output.clone();
        call.merge(update, &self.setup.cwd);
        let end = match status.as_str() {
            "completed" => Some(ToolStatus::Ok),
            "failed" if self.dialect.refusal_signs.iter().any(|it| call.output.contains(it)) => {
                Some(ToolStatus::Denied)
            }
            "failed" => Some(ToolStatus::Failed),
            _ => None,
        };
        let more = call.output.strip_prefix(&earlier).filter(|_| call.has_started && end.is_none()).map(str::to_owned);
        if let Some(steps) = call.input.todos.clone().filter(|_| end == Some(ToolStatus::Ok)) {
            self.plan(steps);
        } else if end.is_some() || status == "in_progress" && !call.is_blank() {
            self.start(&id);
        }
        more.into_iter().for_each(|more| self.out.emit(None, AgentEvent::ToolOutput(Text::new(&id, more))));
        Signal::Call(id, end)
    }

    pub fn start(&mut self, id: &str) {
        // A plan and a call of the host's have events of their own.
        let is_shown = |call: &ToolCall| call.has_asked || call.input.todos.is_none() && !call.is_among(self.hosted);
        if let Some(call) = self.calls.get_mut(id).filter(|call| is_shown(call) && !call.has_started) {
            call.has_started = true;
            self.out.emit(None, call.started(id, &self.setup.cwd));
        }
    }

    pub fn complete(&mut self, id: String, call: ToolCall, status: ToolStatus) {
        let ToolCall { output, exit_code, changes, refused, .. } = call;
        let status =
            refused.unwrap_or(if exit_code.is_some_and(|code| code != 0) { ToolStatus::Failed } else { status });
        self.state.unmeasured_bytes += output.len();
        let changes = if status == ToolStatus::Ok { changes } else { Vec::new() };
        self.out.emit(None, ToolCompleted { id, status, output: Some(output), truncated: false, exit_code, changes });
    }

    fn plan(&mut self, steps: Vec<Step>) {
        let step = |it: Step| PlanStep::new(it.content, it.status.unwrap_or(PlanStatus::Pending));
        self.out.emit(None, Plan::new(steps.into_iter().map(step)));
    }

    /// Reports counts that came as those of a turn or of each request, if that is how this agent counts.
    pub fn count(&mut self, now: Counts, came_as: Tokens) {
        if (came_as == Tokens::EachRequest) != (self.dialect.tokens == Tokens::EachRequest) {
            return;
        }
        let is_total = self.dialect.tokens == Tokens::RunningTotal;
        let before = if is_total { std::mem::replace(&mut self.state.counted, now.clone()) } else { Counts::default() };
        let more = |field: fn(&Counts) -> u64| field(&now).saturating_sub(field(&before));
        let (read, written) = (more(|it| it.cached_read_tokens), more(|it| it.cached_write_tokens));
        let usage = Usage {
            input_tokens: Some(more(|it| it.input_tokens).saturating_sub(read).saturating_sub(written)),
            cache_read_tokens: Some(read),
            cache_write_tokens: Some(written),
            output_tokens: Some(more(|it| it.output_tokens)),
            cost_usd: now.cost,
            ..Usage::default()
        };
        self.out.emit(None, usage);
    }

    fn measure(&mut self, Update { used, size, cost, .. }: Update) -> Option<Signal> {
        let (used, state) = (used.filter(|used| *used > 0)?, &mut *self.state);
        let total = cost.amount.filter(|_| cost.currency == "USD" && self.dialect.tokens != Tokens::EachRequest);
        let cost_usd = total.map(|total| (total - std::mem::replace(&mut state.cost, total)).max(0.0));
        let before = std::mem::replace(&mut state.context_tokens, used);
        state.unmeasured_bytes = 0;
        self.out.emit(None, Usage { context_tokens: Some(used), context_window: size, cost_usd, ..Usage::default() });
        // The protocol has no word for a compaction, but a conversation shrinks for no other reason.
        let has_shrunk = used < before - before / 4 && self.summaries.is_empty();
        Some(if has_shrunk { self.compacted(Some((before, used))) } else { Signal::Answered })
    }

    fn compacted(&mut self, sizes: Option<(u64, u64)>) -> Signal {
        let (before_tokens, after_tokens) = sizes.unzip();
        self.out.emit(None, Compacted { before_tokens, after_tokens });
        Signal::Compacted
    }
}
