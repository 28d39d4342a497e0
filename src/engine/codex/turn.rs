//! One turn: sends the prompt, then reads frames until the thread and its sub-agents have settled.

use std::collections::{BTreeSet, HashMap, VecDeque};

use serde::de::IgnoredAny;
use serde_json::Value;

use super::approval::{self, Verdict};
use super::history::Message;
use super::in_time::{InTime, Rules};
use super::launch::OpenThread;
use super::prefix::{Outgoing, Parcel};
use super::send::{Call, Input};
use super::state::State;
use super::translate::{Signal, Translator};
use super::wire::{Body, Frame, Notification, ServerRequest, ToolCall, TurnOpened};
use super::{dynamic_tools, failure};
use crate::Error;
use crate::blocks::{Blocks, Happened};
use crate::engine::kit::rpc::{self, Failure, Id, Payload, Peer};
use crate::engine::kit::{HostTool, Outbox, Protocol, Voice};
use crate::engine::{Finish, prompt_hook};
use crate::event::{Answer, ApprovalRequested, Decision, StopReason};
use crate::process::Placeholders;
use crate::tool::Image;

/// The most that an image takes of what a compaction keeps.
const IMAGE_TOKENS: usize = 2500;
const RESTATED: &str =
    "[The guidance above is restated because the conversation was compacted. Carry on with the task.]";

/// What is known of a running server.
pub(super) struct Running {
    pub peer: Peer<Awaited>,
    pub thread: OpenThread,
    pub translator: Translator,
    /// The fingerprint of the instruction files, which it reads only at launch.
    pub native_files: String,
    /// Held during a turn, and for as long as a command outlives one.
    pub placeholders: Placeholders,
}

pub(super) struct Turn<'a> {
    peer: &'a mut Peer<Awaited>,
    thread: &'a mut OpenThread,
    translator: &'a mut Translator,
    placeholders: &'a mut Placeholders,
    state: &'a mut State,
    pub in_time: InTime<'a>,
    schema: Option<Value>,
    /// The messages that were sent and that the thread does not hold yet, oldest first.
    on_the_way: VecDeque<(Id, Parcel)>,
    /// The requests that wait for the user, each with what the user was shown.
    asked: HashMap<String, (Id, ServerRequest, ApprovalRequested)>,
    /// Whether the thread holds the prompt.
    pub has_prompt: bool,
    /// Whether a compaction may have taken guidance that has not been sent again.
    must_restate: bool,
    /// Whether the last step left rules in Codex's queue, which after a compaction only a steer empties.
    has_queued_rules: bool,
    /// The turns of Codex's that were told to stop.
    interrupted: BTreeSet<String>,
    /// The threads whose commands are to be ended once they have stopped.
    to_clean: BTreeSet<String>,
}

/// What to do when a reply comes.
pub(super) enum Awaited {
    /// The prefix went straight into the history, so the prompt can follow.
    Injection {
        prefix: Message,
        then: (Vec<Input>, Parcel),
    },
    Turn,
    /// The caller's message. `None` for one of kinet's own, which is not worth a new turn.
    Steer(Option<String>),
    /// The user's words on a denial went in, so the denial can follow.
    Note(Id, Verdict),
    /// Rules went in, so the call that they are for can go on.
    Rules(Box<Rules>),
    Cleaning,
}

impl Protocol for Turn<'_> {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.translator.threads.out
    }

    async fn take_line(&mut self, line: &[u8]) {
        match Frame::parse(line) {
            Frame::Notification(notification) => self.take_notification(notification).await,
            Frame::Reply(id, reply) => self.take_reply(&id, reply).await,
            Frame::Approval(id, request) => self.ask(id, request),
            Frame::ToolCall(id, call) => self.call_host_tool(id, call),
            Frame::Unknown(id, method) => {
                tracing::debug!(method, "refused an unknown request");
                self.outbox().send(&rpc::refusal(id, Failure::no_method(&method)));
            }
            Frame::Other => {}
        }
        // Saved as it comes, while Codex is still busy, so that the end of the turn need not wait for the disk.
        let usage = self.translator.threads.main_reading();
        if std::mem::replace(&mut self.state.usage, usage) != usage {
            self.save();
        }
        self.wind_down();
    }

    fn outcome(&mut self) -> Option<Result<Finish, Error>> {
        let is_quiet = self.translator.is_stopped() && self.translator.threads.running().next().is_none();
        let is_over = !self.peer.is_waiting() && (is_quiet || self.translator.is_settled());
        is_over.then(|| self.translator.finish()).flatten()
    }

    fn outcome_so_far(&mut self) -> Option<Result<Finish, Error>> {
        self.translator.finish()
    }

    fn interrupt(&mut self) {
        if !self.translator.is_stopped() {
            self.to_clean.insert(self.thread.id.clone());
            self.translator.stop(Ok(StopReason::EndTurn));
            self.wind_down();
        }
    }

    fn answered(&mut self, key: &str, answer: Answer) {
        let Some((id, request, shown)) = self.asked.remove(key) else { return };
        self.translator.answered(&shown.tool_id, &answer);
        self.placeholders.give_way(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_named = shown.command.as_ref().is_some_and(|line| line.contains(&*name));
            answer.is_allowed() && (is_named || shown.changes.iter().any(|change| change.path == path))
        });
        let verdict = approval::result(&request.subject, &answer);
        match answer.message.filter(|message| !message.trim().is_empty()) {
            // A decision has no room for words.
            Some(message) => {
                let thread = request.origin.thread_id.unwrap_or_else(|| self.thread.id.clone());
                if thread == self.thread.id {
                    self.state.history.push(Message::new(&message, None));
                }
                self.request(Call::inject(&thread, message), Some(Awaited::Note(id, verdict)));
            }
            None => self.outbox().send(&rpc::response(id, verdict)),
        }
    }

    /// Sends again what a compaction takes, while Codex is still writing the summary. It has to be a steer, because
    /// injected text alone would wait until after the next request.
    fn take_late_pieces(&mut self, blocks: Blocks) {
        if blocks.pieces().is_empty() && !std::mem::take(&mut self.has_queued_rules) {
            return;
        }
        let Outgoing { ahead, text, mut parcel } = Outgoing::new(&blocks, "", RESTATED);
        if let Some((text, prefix)) = ahead {
            // The text only waits in Codex's queue, so it counts once the steer behind it has arrived.
            self.request(Call::inject(&self.thread.id, text), None);
            parcel.message = prefix.plus_tokens(RESTATED.len());
        }
        self.send_steer(&text, parcel, None);
    }

    fn extend_text(&mut self, id: &str, voice: Voice, more: &str) -> bool {
        !self.translator.is_stopped() && self.translator.threads.extend_text(id, voice, more)
    }

    fn can_steer(&self) -> bool {
        self.has_prompt
    }

    fn steer(&mut self, text: &str) {
        match self.translator.threads.main_turn() {
            Some(_) => self.send_steer(text, Parcel::plain(text), Some(text.to_owned())),
            None => self.start_turn(text_input(text), Parcel::plain(text)),
        }
    }
}

impl<'a> Turn<'a> {
    pub fn new(running: &'a mut Running, state: &'a mut State, in_time: InTime<'a>, schema: Option<Value>) -> Self {
        let Running { peer, thread, translator, placeholders, .. } = running;
        translator.reset();
        Self {
            peer,
            thread,
            translator,
            placeholders,
            state,
            in_time,
            schema,
            on_the_way: VecDeque::new(),
            asked: HashMap::new(),
            has_prompt: false,
            must_restate: false,
            has_queued_rules: false,
            interrupted: BTreeSet::new(),
            to_clean: BTreeSet::new(),
        }
    }

    pub fn send_prompt(&mut self, Outgoing { ahead, text, mut parcel }: Outgoing, images: &[Image]) {
        let mut input = text_input(&text);
        input.extend(images.iter().map(|image| Input::Image { url: image.data_url() }));
        parcel.message = parcel.message.plus_tokens(images.len() * IMAGE_TOKENS);
        match ahead {
            Some((text, prefix)) => {
                let awaited = Awaited::Injection { prefix, then: (input, parcel) };
                self.request(Call::inject(&self.thread.id, text), Some(awaited));
            }
            None => self.start_turn(input, parcel),
        }
    }

    async fn take_notification(&mut self, notification: Notification) {
        let thread = notification.origin.thread_id.as_ref().unwrap_or(&self.thread.id);
        let (is_main, agent) = (*thread == self.thread.id, self.translator.threads.agent_of(thread));
        let rules = match (&notification.body, &mut self.thread.hook) {
            (Body::HookStarted, Some(hook)) => match hook.next_run().await {
                Some(run) => self.in_time.take_run(run, self.translator).await,
                None => None,
            },
            (Body::ItemStarted(item), hook) if is_main => self.in_time.take_item(item, hook.is_some()).await,
            (Body::TokenUsage(_), _) if is_main || agent.is_some() => {
                let brings_rules = self.in_time.end_step(agent).await;
                self.has_queued_rules = if is_main { brings_rules } else { self.has_queued_rules };
                None
            }
            _ => None,
        };
        if let Some(rules) = rules {
            self.request(Call::inject(&self.thread.id, rules.blocks.head()), Some(Awaited::Rules(Box::new(rules))));
        }
        if let Some(signal) = self.translator.take(notification) {
            self.take_signal(signal);
        }
        self.in_time.brief_sub_agents(self.translator).await;
    }

    fn take_signal(&mut self, signal: Signal) {
        match signal {
            Signal::MessageTaken => {
                let Some((_, Parcel { message, receipt })) = self.on_the_way.pop_front() else { return };
                self.state.history.push(message);
                receipt.into_iter().for_each(|receipt| self.outbox().note(Happened::Accepted(receipt)));
                self.state.thread = Some(self.thread.id.clone());
                self.state.last_turn = self.translator.threads.main_turn().map(str::to_owned);
                self.has_prompt = true;
                self.thread.turn_settings = None;
            }
            Signal::MessageRefused(reason) => {
                self.on_the_way.pop_front();
                if self.has_prompt {
                    return self.outbox().emit(None, prompt_hook::refused_steer(&reason));
                }
                return self.translator.fail_when_complete(prompt_hook::refused_prompt(&reason));
            }
            Signal::CompactionStarted => {
                let survivors = self.state.history.compact(self.thread.retention.budget_tokens);
                self.outbox().note(Happened::Compacted(survivors));
                self.must_restate = true;
            }
        }
        let guidance_is_on_the_way = self.on_the_way.iter().any(|(_, parcel)| parcel.receipt.is_some());
        if self.has_prompt && !guidance_is_on_the_way && std::mem::take(&mut self.must_restate) {
            self.outbox().ask_for_late_pieces();
        }
        self.save();
    }

    /// Codex stores no thread before it holds a prompt.
    fn save(&mut self) {
        if self.has_prompt {
            self.translator.threads.out.save(self.state);
        }
    }

    fn call_host_tool(&mut self, id: Id, call: ToolCall) {
        let Translator { threads, calls, .. } = &mut *self.translator;
        let respond = |result| rpc::response(id, dynamic_tools::result(result));
        match HostTool::find(&calls.hosted, &call.tool) {
            Some(tool) => {
                let agent = threads.agent_of(&call.thread_id);
                threads.out.call(agent, tool, call.call_id, call.arguments, respond);
            }
            None => threads.out.send(&respond(Err(format!("The tool {} is not available.", call.tool)))),
        }
    }

    fn start_turn(&mut self, input: Vec<Input>, parcel: Parcel) {
        let (thread_id, settings) = (self.thread.id.clone(), self.thread.turn_settings.clone());
        let call = Call::StartTurn { thread_id, input, output_schema: self.schema.clone(), settings };
        let id = self.request(call, Some(Awaited::Turn));
        self.on_the_way.push_back((id, parcel));
    }

    fn send_steer(&mut self, text: &str, parcel: Parcel, from_caller: Option<String>) {
        let expected_turn_id = self.translator.threads.main_turn().map(str::to_owned);
        let call = Call::Steer { thread_id: self.thread.id.clone(), expected_turn_id, input: text_input(text) };
        let id = self.request(call, Some(Awaited::Steer(from_caller)));
        self.on_the_way.push_back((id, parcel));
    }

    fn request(&mut self, call: Call, awaited: Option<Awaited>) -> Id {
        let (id, frame) = self.peer.request(call, awaited);
        self.outbox().send(&frame);
        id
    }

    async fn take_reply(&mut self, id: &Id, reply: Result<Payload, Failure>) {
        let Some(awaited) = self.peer.settle(id) else { return };
        let is_stopping = self.translator.is_stopped();
        let outcome = match awaited {
            Awaited::Injection { prefix, then } => failure::read_reply(reply).map(|IgnoredAny| {
                self.state.history.push(prefix);
                // It stays even if the prompt does not follow, unless the thread is new and so is never stored.
                if let Some(receipt) = then.1.receipt.filter(|_| self.state.thread.is_some()) {
                    self.translator.threads.out.save(self.state);
                    self.outbox().note(Happened::Accepted(receipt));
                }
                if !is_stopping {
                    self.start_turn(then.0, then.1);
                }
            }),
            Awaited::Turn => {
                failure::read_reply(reply).map(|TurnOpened { turn }| self.translator.turn_accepted(turn.id))
            }
            Awaited::Steer(from_caller) if reply.is_err() => {
                self.on_the_way.retain(|(sent, _)| sent != id);
                // Codex's turn ended first. Kinet's goes on with another.
                if let Some(text) = from_caller.filter(|_| !is_stopping) {
                    self.start_turn(text_input(&text), Parcel::plain(&text));
                }
                Ok(())
            }
            Awaited::Rules(rules) => {
                if reply.is_ok() {
                    self.state.history.push(Message::new(&rules.blocks.head(), Some(rules.blocks.receipt())));
                    self.save();
                }
                return self.in_time.settle(*rules, reply.is_ok()).await;
            }
            Awaited::Note(id, verdict) => return self.outbox().send(&rpc::response(id, verdict)),
            Awaited::Steer(_) | Awaited::Cleaning => Ok(()),
        };
        if let Err(refusal) = outcome {
            self.translator.stop(Err(refusal));
        }
    }

    fn ask(&mut self, id: Id, request: ServerRequest) {
        let key = format!("request-{id}");
        let Some((agent, approval)) = self.translator.ask(&request, key.clone()) else {
            return self.outbox().send(&rpc::response(id, approval::result(&request.subject, &Decision::Deny.into())));
        };
        self.asked.insert(key.clone(), (id, request, approval.clone()));
        self.outbox().ask(agent, key, approval);
    }

    /// While stopping, interrupts each thread that runs, and then ends its commands, which outlive an interrupt.
    fn wind_down(&mut self) {
        if !self.translator.is_stopped() {
            return;
        }
        let running: Vec<_> = self.translator.threads.running().map(|(id, turn)| (id.clone(), turn.clone())).collect();
        if running.is_empty() {
            for thread_id in std::mem::take(&mut self.to_clean) {
                self.request(Call::EndCommands { thread_id }, Some(Awaited::Cleaning));
            }
        }
        for (thread_id, turn_id) in running {
            if self.interrupted.insert(turn_id.clone()) {
                self.to_clean.insert(thread_id.clone());
                self.request(Call::Interrupt { thread_id, turn_id }, None);
            }
        }
    }
}

fn text_input(text: &str) -> Vec<Input> {
    vec![Input::Text { text: text.to_owned() }]
}
