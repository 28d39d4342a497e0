//! One turn: sends the prompt, then reads frames until the thread and its sub-agents have settled.

use std::collections::{BTreeSet, HashMap, VecDeque};

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::conversation::Live;
use super::guidance::{Outgoing, Prefix};
use super::rpc::RequestId;
use super::state::{Receipt, State};
use super::translate::Effect;
use super::wire::{Frame, Reply, ServerRequest, Subject, TurnOpened};
use super::{approval, dynamic_tools, failure};
use crate::Error;
use crate::blocks::Blocks;
use crate::engine::host_tools::HostTool;
use crate::engine::{Finish, TurnIo};
use crate::event::{AgentEvent, Answer, Decision, Steered, StopReason};
use crate::process::Output;
use crate::tool::Image;

/// The most that an image takes of what a compaction keeps.
const IMAGE_TOKENS: usize = 2500;
const RESTATED: &str =
    "[The guidance above is restated because the conversation was compacted. Carry on with the task.]";

pub(super) struct Driver<'a> {
    live: &'a mut Live,
    state: &'a mut State,
    blocks: &'a Blocks,
    io: &'a TurnIo,
    schema: Option<Value>,
    awaited: HashMap<RequestId, Awaited>,
    /// The messages that were sent and that the thread does not hold yet, oldest first.
    on_the_way: VecDeque<(RequestId, Receipt)>,
    answers: FuturesUnordered<BoxFuture<'static, Answered>>,
    /// The calls of host tools. Each gives its request's id and the result.
    calls: JoinSet<(Value, Value)>,
    /// Whether the thread holds the prompt.
    has_prompt: bool,
    /// Whether a compaction may have taken guidance that has not been sent again.
    must_restate: bool,
    /// Once the turn is being stopped, the turns of Codex's that were told to.
    interrupted: Option<BTreeSet<String>>,
    /// The threads whose commands are to be ended once they have stopped.
    to_clean: BTreeSet<String>,
}

/// What to do when a reply comes.
enum Awaited {
    /// The prefix went straight into the history, so the prompt can follow.
    Injection {
        receipt: Receipt,
        then: (Value, Receipt),
    },
    Turn,
    /// The caller's message. `None` for one of kinet's own, which is not worth a new turn.
    Steer(Option<String>),
    /// The user's words on a denial went in, so the denial can follow.
    Note {
        id: Value,
        result: Value,
    },
    Cleaning,
}

struct Answered {
    id: Value,
    thread: String,
    tool_id: String,
    subject: Subject,
    answer: Answer,
}

impl<'a> Driver<'a> {
    pub fn new(
        live: &'a mut Live,
        state: &'a mut State,
        blocks: &'a Blocks,
        io: &'a TurnIo,
        schema: Option<Value>,
    ) -> Self {
        live.translator.reset();
        Self {
            live,
            state,
            blocks,
            io,
            schema,
            awaited: HashMap::new(),
            on_the_way: VecDeque::new(),
            answers: FuturesUnordered::new(),
            calls: JoinSet::new(),
            has_prompt: false,
            must_restate: false,
            interrupted: None,
            to_clean: BTreeSet::new(),
        }
    }

    pub async fn run(mut self, prompt: Outgoing, images: &[Image]) -> Result<Finish, Error> {
        self.send_prompt(prompt, images);
        let io = self.io;
        let mut cancelled = std::pin::pin!(io.cancelled());
        let mut steer = Box::pin(io.next_steer());
        while !self.is_over() {
            let is_stopping = self.interrupted.is_some();
            let can_steer = self.has_prompt && !is_stopping;
            tokio::select! {
                biased;
                () = &mut cancelled, if !is_stopping => {
                    self.to_clean.insert(self.live.launch.thread.clone());
                    self.live.translator.stop(Ok(StopReason::EndTurn));
                }
                Some(answered) = self.answers.next(), if !self.answers.is_empty() => self.send_answer(answered),
                Some(Ok((id, result))) = self.calls.join_next() => self.live.launch.connection.respond(&id, &result),
                text = &mut steer, if can_steer => {
                    steer = Box::pin(io.next_steer());
                    self.send_steer(&text);
                    io.emit(Steered::new(text)).await;
                }
                output = self.live.launch.connection.next() => match output {
                    Output::Line(line) => self.read(&line).await,
                    Output::Skipped(notice) => io.emit(notice).await,
                    Output::Exited(_) if self.live.translator.has_result() => break,
                    Output::Exited(error) => return Err(error),
                },
            }
            self.apply_effects().await;
            // Saved as it comes, while Codex is still busy, so that the end of the turn need not wait for the disk.
            let usage = self.live.translator.reading();
            if std::mem::replace(&mut self.state.usage, usage) != usage && self.has_prompt {
                self.save().await;
            }
            self.wind_down();
        }
        if self.has_prompt {
            self.save().await;
        }
        self.live.translator.finish()
    }

    fn is_over(&self) -> bool {
        let translator = &self.live.translator;
        let is_quiet = || self.interrupted.is_some() && translator.running().next().is_none();
        self.awaited.is_empty() && (translator.is_settled() || is_quiet())
    }

    async fn read(&mut self, line: &[u8]) {
        self.io.raw(line).await;
        match Frame::parse(line) {
            Frame::Notification(notification) => self.live.translator.take(notification),
            Frame::Reply { id, reply } => self.take_reply(id, reply),
            Frame::Request { id, request: Some(request), .. } => self.ask(id, request).await,
            Frame::Request { id, method, request: None } => self.live.launch.connection.refuse(&id, &method),
            Frame::ToolCall { id, call } => self.serve(id, call),
            Frame::Other => {}
        }
    }

    fn serve(&mut self, id: Value, call: dynamic_tools::Call) {
        let Some(tool) = HostTool::find(&self.live.tools, &call.tool).filter(|_| self.interrupted.is_none()).cloned()
        else {
            let refusal = Err(format!("The tool {} is not available.", call.tool));
            return self.live.launch.connection.respond(&id, &dynamic_tools::result(refusal));
        };
        let agent = self.live.translator.agent_of(&call.thread_id);
        let io = agent.map_or_else(|| self.io.clone(), |agent| self.io.sub_agent(agent));
        self.calls
            .spawn(async move { (id, dynamic_tools::result(tool.serve(call.call_id, call.arguments, io).await)) });
    }

    async fn apply_effects(&mut self) {
        while let Some(mut effect) = self.live.translator.next_effect() {
            if let Effect::Event { event: AgentEvent::ToolStarted(call), .. } = &mut effect
                && let Some(tool) = HostTool::find(&self.live.tools, &call.name)
            {
                call.kind = tool.spec.kind;
            }
            match effect {
                Effect::Event { agent: None, event } => self.io.emit(event).await,
                Effect::Event { agent: Some(agent), event } => self.io.sub_agent(agent).emit(event).await,
                Effect::MessageTaken => {
                    if let Some((_, receipt)) = self.on_the_way.pop_front() {
                        self.state.commit(receipt);
                        self.state.thread = Some(self.live.launch.thread.clone());
                        self.has_prompt = true;
                        self.live.launch.turn_params = json!({});
                        self.restate();
                        self.save().await;
                    }
                }
                Effect::CompactionStarted => {
                    self.state.compact(self.live.launch.retention.budget_tokens);
                    self.must_restate = true;
                    self.restate();
                    if self.has_prompt {
                        self.save().await;
                    }
                }
                Effect::Stop => {
                    self.calls.abort_all();
                    self.interrupted = Some(BTreeSet::new());
                }
            }
        }
    }

    async fn save(&mut self) {
        self.io.save(self.state.to_value()).await;
    }

    fn send_prompt(&mut self, Outgoing { ahead, text, mut receipt }: Outgoing, images: &[Image]) {
        let images_input = images.iter().map(|image| json!({ "type": "image", "url": image.data_url() }));
        let input = [text_input(&text)].into_iter().chain(images_input).collect();
        receipt.message = receipt.message.plus_tokens(images.len() * IMAGE_TOKENS);
        match ahead {
            Some((text, ahead)) => {
                let params = injection(&self.live.launch.thread, &text);
                self.request(
                    "thread/inject_items",
                    params,
                    Awaited::Injection { receipt: ahead, then: (input, receipt) },
                );
            }
            None => self.start_turn(input, receipt),
        }
    }

    fn start_turn(&mut self, input: Value, receipt: Receipt) {
        let mut params = self.live.launch.turn_params.clone();
        params["threadId"] = self.live.launch.thread.as_str().into();
        params["input"] = input;
        if let Some(schema) = &self.schema {
            params["outputSchema"] = schema.clone();
        }
        let id = self.request("turn/start", params, Awaited::Turn);
        self.on_the_way.push_back((id, receipt));
    }

    fn send_steer(&mut self, text: &str) {
        match self.live.translator.turn_id() {
            Some(_) => self.steer(text, Receipt::plain(text), Some(text.to_owned())),
            None => self.start_turn(json!([text_input(text)]), Receipt::plain(text)),
        }
    }

    fn steer(&mut self, text: &str, receipt: Receipt, from_caller: Option<String>) {
        let (thread, turn) = (&self.live.launch.thread, self.live.translator.turn_id());
        let params = json!({ "threadId": thread, "expectedTurnId": turn, "input": [text_input(text)] });
        let id = self.request("turn/steer", params, Awaited::Steer(from_caller));
        self.on_the_way.push_back((id, receipt));
    }

    /// Sends again what a compaction takes, while Codex is still writing the summary. It has to be a steer, because
    /// injected text alone would wait until after the next request.
    fn restate(&mut self) {
        let guidance_is_on_the_way = self.on_the_way.iter().any(|(_, receipt)| receipt.ledger.is_some());
        if !self.has_prompt || guidance_is_on_the_way || !std::mem::take(&mut self.must_restate) {
            return;
        }
        let (prefix, _) = Prefix::standing(self.blocks, &self.state.ledger);
        if prefix.is_empty() || self.interrupted.is_some() {
            return;
        }
        let Outgoing { ahead, text, mut receipt } = prefix.before(RESTATED);
        if let Some((text, ahead)) = ahead {
            // The text only waits in Codex's queue, so it counts once the steer behind it has arrived.
            self.live.launch.connection.request("thread/inject_items", injection(&self.live.launch.thread, &text));
            receipt = Receipt { message: ahead.message.plus_tokens(RESTATED.len()), ..ahead };
        }
        self.steer(&text, receipt, None);
    }

    fn request(&mut self, method: &str, params: Value, awaited: Awaited) -> RequestId {
        let id = self.live.launch.connection.request(method, params);
        self.awaited.insert(id, awaited);
        id
    }

    fn take_reply(&mut self, id: RequestId, reply: Reply) {
        let Some(awaited) = self.awaited.remove(&id) else { return };
        let is_stopping = self.interrupted.is_some();
        let outcome = match awaited {
            Awaited::Injection { receipt, then } => reply.check().map(|()| {
                self.state.commit(receipt);
                if !is_stopping {
                    self.start_turn(then.0, then.1);
                }
            }),
            Awaited::Turn => reply.parse().map(|TurnOpened { turn }| self.live.translator.turn_accepted(turn.id)),
            Awaited::Steer(from_caller) => {
                if reply.check().is_err() {
                    self.on_the_way.retain(|(sent, _)| *sent != id);
                    // Codex's turn ended first. Kinet's goes on with another.
                    if let Some(text) = from_caller.filter(|_| !is_stopping) {
                        self.start_turn(json!([text_input(&text)]), Receipt::plain(&text));
                    }
                }
                Ok(())
            }
            Awaited::Note { id, result } => {
                self.live.launch.connection.respond(&id, &result);
                Ok(())
            }
            Awaited::Cleaning => Ok(()),
        };
        if let Err(refusal) = outcome {
            self.live.translator.stop(Err(failure::refused(&refusal)));
        }
    }

    async fn ask(&mut self, id: Value, request: ServerRequest) {
        let Some((agent, approval)) = self.live.translator.ask(&request, format!("request-{id}")) else {
            return self
                .live
                .launch
                .connection
                .respond(&id, &approval::result(&request.subject, &Decision::Deny.into()));
        };
        self.apply_effects().await;
        let tool_id = approval.tool_id.clone();
        let pending = agent.map_or_else(|| self.io.clone(), |agent| self.io.sub_agent(agent)).ask(approval).await;
        let thread = request.origin.thread_id.unwrap_or_else(|| self.live.launch.thread.clone());
        let subject = request.subject;
        self.answers.push(Box::pin(async move { Answered { id, thread, tool_id, subject, answer: pending.await } }));
    }

    fn send_answer(&mut self, Answered { id, thread, tool_id, subject, answer }: Answered) {
        // Codex drops the request when it is interrupted. A denial now would only send the model on.
        if self.interrupted.is_some() {
            return;
        }
        self.live.translator.answered(&tool_id, &answer);
        let result = approval::result(&subject, &answer);
        match answer.message.filter(|message| !message.trim().is_empty()) {
            // A decision has no room for words.
            Some(message) => {
                if thread == self.live.launch.thread {
                    self.state.commit(Receipt::plain(&message));
                }
                self.request("thread/inject_items", injection(&thread, &message), Awaited::Note { id, result });
            }
            None => self.live.launch.connection.respond(&id, &result),
        }
    }

    /// While stopping, interrupts each thread that runs, and then ends its commands, which outlive an interrupt.
    fn wind_down(&mut self) {
        let Some(interrupted) = &mut self.interrupted else { return };
        let Live { launch, translator, .. } = &mut *self.live;
        for (thread, turn) in translator.running() {
            if interrupted.insert(turn.to_owned()) {
                launch.connection.request("turn/interrupt", json!({ "threadId": thread, "turnId": turn }));
                self.to_clean.insert(thread.to_owned());
            }
        }
        if translator.running().next().is_none() {
            for thread in std::mem::take(&mut self.to_clean) {
                self.request("thread/backgroundTerminals/clean", json!({ "threadId": thread }), Awaited::Cleaning);
            }
        }
    }
}

fn text_input(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn injection(thread: &str, text: &str) -> Value {
    let message = json!({ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": text }] });
    json!({ "threadId": thread, "items": [message] })
}
