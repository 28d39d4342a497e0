//! One running CLI: what it was started with, and the answers to its requests.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::access::{self, Verdict};
use super::launch::LaunchOptions;
use super::send::{self, Behavior, Ruling};
use super::translate::{Signal, Translator};
use super::tunnel::{self, Reply};
use super::wire::{ControlRequest, Permission, Request, ToolUse};
use super::{approval, calls};
use crate::Error;
use crate::base::off_runtime;
use crate::engine::kit::rpc::{self, Empty, Failure, Message};
use crate::engine::kit::{HostTool, Process};
use crate::engine::{Setup, TurnIo};
use crate::event::{Answer, ToolKind, ToolStarted};

/// How many lines from before the first turn are kept for `raw` events.
const MAX_EARLY_LINES: usize = 64;

pub(super) struct Control {
    pub launched_with: LaunchOptions,
    /// Whether the CLI has taken a prompt.
    pub is_warm: bool,
    pub translator: Translator,
    setup: Arc<Setup>,
    early_lines: Vec<Vec<u8>>,
    /// Whether the CLI has yet to ask for the list of the host's tools.
    owes_tools: bool,
    /// The calls whose permission requests wait for the user, by the request's id.
    asked: HashMap<String, ToolStarted>,
}

impl Control {
    pub fn new(launched_with: LaunchOptions, translator: Translator, setup: Arc<Setup>) -> Self {
        let (early_lines, asked, owes_tools) = (Vec::new(), HashMap::new(), !setup.tools.is_empty());
        Self { launched_with, is_warm: false, translator, setup, early_lines, owes_tools, asked }
    }

    /// Waits until the CLI has loaded its conversation, or has failed to.
    pub async fn wait_for_greeting(&mut self, process: &mut Process) -> Result<(), Error> {
        while !self.translator.is_greeted() {
            self.read_early(process).await?;
        }
        Ok(())
    }

    /// Answers the CLI if it asks for the host's tools. Left until the first turn, its request could time out.
    pub async fn hand_over_tools(&mut self, process: &mut Process) -> Result<(), Error> {
        while self.owes_tools {
            self.read_early(process).await?;
        }
        Ok(())
    }

    async fn read_early(&mut self, process: &mut Process) -> Result<(), Error> {
        let line = process.next_line().await?;
        if let Some(Signal::Request(request)) = self.translator.take(&line) {
            self.answer(*request).await;
        }
        self.translator.out.send_frames(process);
        self.early_lines.push(line);
        self.early_lines.truncate(MAX_EARLY_LINES);
        self.translator.finish().transpose().map(drop)
    }

    /// Forgets the turn before, and reports the lines that came ahead of the first.
    pub async fn begin_turn(&mut self, io: &TurnIo) {
        self.asked.clear();
        for line in std::mem::take(&mut self.early_lines) {
            io.raw(&line).await;
        }
    }

    pub async fn answer(&mut self, ControlRequest { request_id, request }: ControlRequest) {
        match request {
            Request::HookCallback { input } => self.screen(request_id, input).await,
            Request::CanUseTool(permission) => self.permit(request_id, permission).await,
            Request::McpMessage { message } => self.answer_tunnel(request_id, &message),
            Request::Unsupported => self.translator.out.send(&send::unsupported(request_id)),
        }
    }

    pub fn withdraw(&mut self, request_id: &str) {
        self.asked.remove(request_id);
    }

    pub fn pass_on_answer(&mut self, request_id: &str, answer: Answer) {
        if let Some(call) = self.asked.remove(request_id) {
            self.decide(request_id.to_owned(), &call.id, approval::behavior(&call, answer));
        }
    }

    fn answer_tunnel(&mut self, request_id: String, message: &Value) {
        let Translator { calls, out, .. } = &mut self.translator;
        let Message::Request(id, method, params) = Message::parse(message.to_string().as_bytes()) else {
            // Even a notification has to be answered here.
            return out.send(&send::tunnelled(request_id, rpc::response(0.into(), Reply::Done {})));
        };
        let Ok::<tunnel::Params, _>(params) = params.parse() else {
            return out.send(&send::tunnelled(request_id, rpc::refusal(id, Failure::invalid("unreadable params"))));
        };
        let reply = match (method.as_str(), HostTool::find(&calls.hosted, &params.name).cloned()) {
            ("initialize", _) => tunnel::greeting(params.protocol_version),
            ("ping", _) => Reply::Done {},
            ("tools/list", _) => {
                self.owes_tools = false;
                tunnel::listing(&calls.hosted)
            }
            ("tools/call", Some(tool)) => {
                let call_id = params.meta.tool_use_id.unwrap_or_else(send::new_id);
                let name = tunnel::full_name(&params.name);
                let call = calls::started(&self.setup.cwd, call_id, name, params.arguments.into());
                let agent = calls.show(out, &call, None);
                let respond = |result| send::tunnelled(request_id, rpc::response(id, tunnel::called(result)));
                return out.call(agent, &tool, call.id, call.input, respond);
            }
            _ => return out.send(&send::tunnelled(request_id, rpc::refusal(id, Failure::no_method(&method)))),
        };
        out.send(&send::tunnelled(request_id, rpc::response(id, reply)));
    }

    /// A host tool applies the access level itself, when it is called.
    fn is_hosted(&self, call: &ToolStarted) -> bool {
        tunnel::find(&self.translator.calls.hosted, &call.name).is_some()
    }

    async fn screen(&mut self, request_id: String, tool: ToolUse) {
        let call = calls::started(&self.setup.cwd, tool.tool_use_id, tool.tool_name, tool.tool_input);
        let is_hosted = self.is_hosted(&call);
        let Translator { calls, out, .. } = &mut self.translator;
        let needs_diff = call.kind == ToolKind::Edit && calls.show(out, &call, tool.agent_id.as_deref()).is_some();
        let (id, setup) = (call.id.clone(), self.setup.clone());
        let look = move || (access::screen(&setup, &call), needs_diff.then(|| approval::proposed_change(&call)));
        let (ruling, change) = off_runtime(look).await;
        calls.expect_change(&id, change.flatten());
        match ruling.filter(|_| !is_hosted) {
            Some((ruling, reason)) => {
                if ruling == Ruling::Deny {
                    calls.denied(&id);
                }
                out.send(&send::hook_ruling(request_id, ruling, reason));
            }
            None => out.send(&send::success(request_id, Empty {})),
        }
    }

    async fn permit(&mut self, request_id: String, mut permission: Permission) {
        let (id, name) = (permission.tool_use_id.clone(), permission.tool_name.clone());
        let call = calls::started(&self.setup.cwd, id, name, permission.input.take());
        let verdict =
            if self.is_hosted(&call) { Verdict::Allow } else { access::judge(self.setup.access, &call, &permission) };
        match verdict {
            Verdict::Allow => self.decide(request_id, &call.id, Behavior::Allow { updated_input: call.input }),
            Verdict::Deny(reason) => self.decide(request_id, &call.id, Behavior::Deny { message: reason.to_owned() }),
            Verdict::Ask => {
                let Translator { calls, out, .. } = &mut self.translator;
                let agent = calls.show(out, &call, permission.agent_id.as_deref());
                self.asked.insert(request_id.clone(), call.clone());
                out.ask(agent, request_id, off_runtime(move || approval::request(&call, &permission)).await);
            }
        }
    }

    fn decide(&mut self, request_id: String, call_id: &str, behavior: Behavior) {
        if matches!(behavior, Behavior::Deny { .. }) {
            self.translator.calls.denied(call_id);
        }
        self.translator.out.send(&send::success(request_id, behavior));
    }
}
