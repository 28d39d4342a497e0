//! One turn: the prompt, the agent's requests, and the prompts that follow when it could not be told something.

use std::collections::HashMap;
use std::mem::take;

use super::calls::{self, ToolCall};
use super::failure::failed;
use super::late_rules::LateRules;
use super::launch::Site;
use super::opening::Opened;
use super::permission::Gate;
use super::translate::{Signal, Translator};
use super::wire::{Block, Call, Choice, Notified, Offered, Outcome, Request, Stopped};
use crate::base::off_runtime;
use crate::blocks::{Blocks, Happened, Receipt, Survivors, paragraphs};
use crate::engine::host_tools::CallFailure;
use crate::engine::kit::rpc::{self, Failure, Id, Message, Payload};
use crate::engine::kit::{Outbox, Protocol, SavedState, Voice};
use crate::engine::manifest::dialect::{OnRefusal, Tokens};
use crate::engine::manifest::{INSTRUCTIONS_FILE, Manifest};
use crate::engine::{Finish, Setup, TurnInput, TurnIo, schema};
use crate::event::{Answer, StopReason, ToolKind, ToolStatus};
use crate::tool::Image;
use crate::{Error, ErrorKind};

/// Some agents would go on for minutes.
const MAX_RETRIES: u32 = 3;
/// Agents run a message that starts with `/` or `$` as a command of their own.
const NO_COMMAND: &str = "[The user's message follows.]";
const GO_ON: &str = "[The connection broke. Carry on with the task.]";

#[derive(derive_new::new)]
pub(super) struct Turn<'a> {
    manifest: &'a Manifest,
    setup: &'a Setup,
    site: &'a Site,
    session: &'a mut Opened,
    io: &'a TurnIo,
    translator: Translator<'a>,
    #[new(value = "Gate::new(setup, site.shell.as_ref())")]
    pub gate: Gate<'a>,
    #[new(value = "LateRules::of(io, site)")]
    rules: LateRules<'a>,
    #[new(default)]
    receipt: Receipt,
    #[new(default)]
    is_accepted: bool,
    /// The requests for permission that are open, by their calls.
    #[new(default)]
    asked: HashMap<String, (Id, Vec<Offered>)>,
    /// The calls whose requests came before their input.
    #[new(default)]
    blank: Vec<String>,
    /// Why calls were refused, which the model has yet to hear.
    #[new(default)]
    untold: Vec<String>,
    /// What to send again if the stream breaks, which some agents give up on.
    #[new(default)]
    again: (String, Vec<Image>),
    #[new(default)]
    retries: u32,
    #[new(default)]
    is_stopping: bool,
    /// Whether the running prompt was cancelled only so that the model can be told something.
    #[new(default)]
    is_paused: bool,
    #[new(default)]
    outcome: Option<Result<Finish, Error>>,
}

impl Protocol for Turn<'_> {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.translator.out
    }

    async fn take_line(&mut self, line: &[u8]) {
        match Message::parse(line) {
            Message::Notification(method, params) if method == "session/update" => {
                let ours = params.parse::<Notified>().ok().filter(|it| it.session_id == self.session.id);
                if let Some(signal) = ours.and_then(|it| self.translator.take(it.update)) {
                    self.take_signal(signal).await;
                }
            }
            Message::Request(id, method, params) if method == "session/request_permission" => {
                let Request { tool_call, options } = params.parse().unwrap_or_default();
                let call = tool_call.tool_call_id.clone();
                self.translator.call(tool_call);
                self.asked.insert(call.clone(), (id, options));
                self.decide(call).await;
            }
            Message::Request(id, method, _) => self.outbox().send(&rpc::refusal(id, Failure::no_method(&method))),
            Message::Response(id, reply) if self.session.peer.settle(&id).is_some() => self.take_reply(reply).await,
            _ => {}
        }
        if self.translator.has_spoken {
            self.accept().await;
        }
    }

    fn outcome(&mut self) -> Option<Result<Finish, Error>> {
        self.outcome.take_if(|_| !self.session.peer.is_waiting())
    }

    fn outcome_so_far(&mut self) -> Option<Result<Finish, Error>> {
        self.outcome.take()
    }

    fn extend_text(&mut self, id: &str, voice: Voice, more: &str) -> bool {
        self.translator.extend(id, voice, more)
    }

    fn interrupt(&mut self) {
        self.is_stopping = true;
        self.cancel();
    }

    fn answered(&mut self, call: &str, answer: Answer) {
        if !answer.is_allowed() {
            let CallFailure { status, message } = CallFailure::denied(&answer.message.unwrap_or_default());
            return self.refuse(call, status, &message);
        }
        self.translator.calls.get(call).into_iter().for_each(|call| self.gate.give_way(call));
        self.choose(call, "allow_once");
    }
}

impl Turn<'_> {
    pub async fn begin(&mut self, blocks: &Blocks, input: &TurnInput) -> Result<(), Error> {
        if self.manifest.injection.channel == INSTRUCTIONS_FILE {
            let file = &self.site.rules_file;
            tokio::fs::write(file, blocks.standing()).await.map_err(|cause| Error::storage("write", file, &cause))?;
        }
        self.site.server.iter().for_each(|server| drop(server.turn.send_replace(Some(self.io.clone()))));
        let head = paragraphs([blocks.head(), input.schema.as_ref().map(schema::in_words).unwrap_or_default()]);
        let is_like_a_command = head.is_empty() && input.prompt.trim_start().starts_with(['/', '$']);
        let text = paragraphs([if is_like_a_command { NO_COMMAND } else { &head }, &input.prompt]);
        self.receipt = blocks.receipt();
        self.prompt(&text, &input.images);
        self.again = (text, input.images.clone());
        Ok(())
    }

    pub async fn end(self, has_completed: bool) {
        self.site.server.iter().for_each(|server| drop(server.turn.send_replace(None)));
        self.gate.close().await;
        self.rules.close(has_completed).await;
        if self.is_accepted && !has_completed && !self.manifest.acp.keeps_cancelled_prompts {
            self.io.note(Happened::Rejected(self.receipt)).await;
        }
        if self.is_accepted {
            self.io.save(self.translator.state.to_value()).await;
        }
    }

    fn prompt(&mut self, text: &str, images: &[Image]) {
        let images = images.iter().map(|image| Block::Image { data: image.base64(), mime_type: image.media_type() });
        let prompt = [Block::Text { text }].into_iter().chain(images).collect();
        let (_, frame) = self.session.peer.request(Call::Prompt { session_id: &self.session.id, prompt }, Some(()));
        self.translator.out.send(&frame);
    }

    async fn accept(&mut self) {
        if !std::mem::replace(&mut self.is_accepted, true) {
            if self.translator.state.session.replace(self.session.id.clone()).is_none() {
                self.io.save(self.translator.state.to_value()).await;
            }
            self.io.note(Happened::Accepted(self.receipt)).await;
        }
    }

    async fn take_signal(&mut self, signal: Signal) {
        match signal {
            Signal::Answered => {
                self.retries = 0;
                self.rules.arrive().await;
            }
            Signal::Retrying(reason) => {
                self.retries += 1;
                if self.retries >= MAX_RETRIES {
                    self.outcome = Some(Err(failed(self.manifest, &Failure::new(0, reason))));
                    self.outbox().stop();
                }
            }
            Signal::Compacted => {
                self.accept().await;
                self.io.note(Happened::Compacted(Survivors::none())).await;
                self.rules.gather(None).await;
            }
            Signal::Call(id, None) if self.blank.contains(&id) => self.decide(id).await,
            Signal::Call(_, None) => {}
            Signal::Call(id, Some(status)) => {
                let Some(mut call) = self.translator.calls.remove(&id) else { return };
                let shell =
                    self.site.shell.clone().filter(|_| call.kind() == ToolKind::Execute && call.refused.is_none());
                let (cwd, diffs) = (self.setup.cwd.clone(), take(&mut call.diffs));
                let finish = move || {
                    call.exit_code = call.exit_code.or(shell.and_then(|shell| shell.take_status()));
                    if call.changes.is_empty() {
                        call.changes = diffs.into_iter().map(|diff| calls::change(diff, &cwd, true)).collect();
                    }
                    call
                };
                let call = off_runtime(finish).await;
                let was_stopped = self.gate.has_confined_commands() && call.exit_code.is_some_and(|code| code != 0);
                let notice = self.setup.bounds.explain(&call.output).filter(|_| was_stopped);
                self.translator.complete(id, call, if self.is_stopping { ToolStatus::Cancelled } else { status });
                notice.into_iter().for_each(|notice| self.outbox().emit(None, notice));
            }
        }
    }

    /// Answers the request for a call, or has the session ask about it.
    async fn decide(&mut self, id: String) {
        self.blank.retain(|other| *other != id);
        let Some(call) = self.translator.calls.get(&id) else { return };
        let mut call = ToolCall { has_asked: true, ..call.clone() };
        if self.is_stopping || self.is_paused {
            return self.choose(&id, "none");
        } else if !self.manifest.acp.allows_host_tools && call.is_among(&self.site.tools) {
            return self.choose(&id, "allow_once");
        } else if call.is_blank() && call.kind() == ToolKind::Read && self.manifest.acp.asks {
            return self.blank.push(id);
        }
        self.accept().await;
        self.again = (GO_ON.to_owned(), Vec::new());
        let started = call.started(&id, &self.setup.cwd);
        let is_held = self.rules.gather(Some(&started)).await;
        let request = if is_held { None } else { self.gate.judge(&mut call, started).await };
        self.translator.calls.insert(id.clone(), call);
        self.translator.start(&id);
        match request {
            _ if is_held => self.refuse(&id, ToolStatus::Held, TurnIo::HELD),
            Some(request) => self.outbox().ask(None, id, request),
            None => self.choose(&id, "allow_once"),
        }
    }

    fn refuse(&mut self, call: &str, status: ToolStatus, words: &str) {
        self.translator.calls.get_mut(call).into_iter().for_each(|call| call.refused = Some(status));
        if self.manifest.acp.on_refusal == OnRefusal::ReadsError {
            let Some((id, _)) = self.asked.remove(call) else { return };
            return self.translator.out.send(&rpc::refusal(id, self.rules.with(words)));
        }
        self.untold.push(words.to_owned());
        self.translator.has_spoken = false;
        if status == ToolStatus::Held && self.manifest.acp.on_refusal == OnRefusal::GoesOn {
            self.is_paused = true;
            self.cancel();
        }
        self.choose(call, "reject_once");
    }

    /// It never chooses an option that lasts, since the agent may store that.
    fn choose(&mut self, call: &str, kind: &str) {
        let Some((id, options)) = self.asked.remove(call) else { return };
        let option = options.iter().find(|option| option.kind == kind);
        let outcome = option.map_or(Outcome::Cancelled, |option| Outcome::Selected { option_id: &option.option_id });
        self.outbox().send(&rpc::response(id, Choice { outcome }));
    }

    fn cancel(&mut self) {
        self.translator.out.send(&rpc::notification(Call::Cancel { session_id: &self.session.id }));
        Vec::from_iter(self.asked.keys().cloned()).iter().for_each(|call| self.choose(call, "none"));
    }

    fn fail(&mut self, failure: Failure) {
        let error = failed(self.manifest, &failure);
        self.retries += 1;
        let may_retry = error.kind == ErrorKind::Network && self.retries < MAX_RETRIES && !self.is_stopping;
        if may_retry && !self.translator.texts.is_empty() {
            self.translator.retry(&failure.message);
            let (text, images) = self.again.clone();
            return self.prompt(&text, &images);
        }
        self.outcome.get_or_insert(Err(error));
    }

    async fn take_reply(&mut self, reply: Result<Payload, Failure>) {
        let Stopped { stop_reason, usage } = match reply {
            Ok(result) => result.parse().unwrap_or_default(),
            Err(failure) => {
                return self.fail(Failure { code: self.translator.status.unwrap_or(failure.code), ..failure });
            }
        };
        self.translator.close_texts();
        usage.into_iter().for_each(|counts| self.translator.count(counts, Tokens::Turn));
        for (id, call) in take(&mut self.translator.calls) {
            self.translator.complete(id, call, ToolStatus::Cancelled);
        }
        let (mut untold, has_heard_enough) = (take(&mut self.untold), self.translator.has_spoken && !self.is_paused);
        if !self.is_stopping && !untold.is_empty() && !has_heard_enough {
            untold.dedup();
            let words = self.rules.with(&paragraphs(untold));
            self.rules.arrive().await;
            self.is_paused = false;
            return self.prompt(&words, &[]);
        } else if !self.is_stopping {
            self.accept().await;
        }
        self.outcome.get_or_insert(Ok(Finish::from(match stop_reason.as_str() {
            "max_tokens" => StopReason::MaxTokens,
            "max_turn_requests" => StopReason::MaxSteps,
            "refusal" => StopReason::Refusal,
            _ => StopReason::EndTurn,
        })));
    }
}
