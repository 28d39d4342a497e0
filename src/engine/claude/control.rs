//! One running CLI: what it was started with, and the answers to its requests.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::access::{self, Verdict};
use super::launch::LaunchOptions;
use super::sandbox::Confines;
use super::send::{self, Behavior, Ruling};
use super::translate::{Signal, Translator};
use super::tunnel;
use super::wire::{ControlRequest, Elicitation, Permission, Request, ToolUse};
use super::{approval, calls, elicitation};
use crate::Error;
use crate::base::off_runtime;
use crate::engine::kit::rpc::{self, Empty, Failure, Message};
use crate::engine::kit::{HostTool, Process};
use crate::engine::tool_server::frames::{self, Reply};
use crate::engine::{Setup, TurnIo};
use crate::event::{Access, Answer, ToolCompleted, ToolKind, ToolStarted, ToolStatus};
use crate::process::Placeholders;
use crate::request::Spelling;

/// How many lines from before the first turn are kept for `raw` events.
const MAX_EARLY_LINES: usize = 64;

pub(super) struct Control {
    pub launched_with: LaunchOptions,
    /// Whether the CLI has taken a prompt.
    pub is_warm: bool,
    pub translator: Translator,
    setup: Arc<Setup>,
    confines: Arc<Confines>,
    /// By the id of the call that needs them.
    placeholders: HashMap<String, Placeholders>,
    early_lines: Vec<Vec<u8>>,
    /// Whether the CLI has yet to ask for the list of the host's tools.
    owes_tools: bool,
    /// The calls whose permission requests wait for the user, by the request's id.
    asked: HashMap<String, ToolStarted>,
    /// The same for MCP servers' questions, each with whether it came outside any call. One can precede the first turn.
    forms: HashMap<String, (Elicitation, bool)>,
}

impl Control {
    pub fn new(launched_with: LaunchOptions, translator: Translator, setup: Arc<Setup>, confines: Confines) -> Self {
        let (confines, owes_tools) = (Arc::new(confines), !setup.tools.is_empty());
        let (is_warm, placeholders, early_lines, asked, forms) = Default::default();
        Self {
            launched_with,
            is_warm,
            translator,
            setup,
            confines,
            placeholders,
            early_lines,
            owes_tools,
            asked,
            forms,
        }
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
            Request::HookCallback { input: ToolUse { error: Some(output), tool_name, tool_input, .. }, .. } => {
                self.explain(
                    request_id,
                    &calls::started(&self.setup.cwd, String::new(), tool_name, tool_input),
                    &output,
                );
            }
            Request::HookCallback { input, .. } => self.screen(request_id, input).await,
            Request::CanUseTool(permission) => self.permit(request_id, permission).await,
            Request::Elicitation(asked) => self.elicit(request_id, asked),
            Request::McpMessage { message } => self.answer_tunnel(request_id, &message),
            Request::Unsupported => self.translator.out.send(&send::unsupported(request_id)),
        }
    }

    pub fn withdraw(&mut self, request_id: &str) {
        self.asked.remove(request_id);
        if let Some((_, true)) = self.forms.remove(request_id) {
            self.translator.out.emit(None, ToolCompleted::new(request_id, ToolStatus::Cancelled));
        }
    }

    pub fn pass_on_answer(&mut self, request_id: &str, answer: Answer) {
        if let Some(call) = self.asked.remove(request_id) {
            self.decide(request_id.to_owned(), &call.id, approval::behavior(&call, answer));
        } else if let Some((asked, stands_alone)) = self.forms.remove(request_id) {
            self.translator.out.send(&send::success(request_id.to_owned(), elicitation::reply(&asked, &answer)));
            if stands_alone {
                let status = if answer.is_allowed() { ToolStatus::Ok } else { ToolStatus::Denied };
                self.translator.out.emit(None, ToolCompleted::new(request_id, status));
            }
        }
    }

    /// The request names only its server. If none of that server's calls is running, it counts as a call of its own.
    fn elicit(&mut self, request_id: String, asked: Elicitation) {
        let Translator { calls, out, .. } = &mut self.translator;
        let running = calls.running_on(&asked.mcp_server_name);
        let (agent, stands_alone) = (running.as_ref().and_then(|call| calls.show(out, call, None)), running.is_none());
        let alone = || ToolStarted::new(&request_id, format!("mcp__{}", asked.mcp_server_name), ToolKind::Other);
        out.ask(agent, request_id.clone(), elicitation::request(&asked, &running.unwrap_or_else(alone)));
        self.forms.insert(request_id, (asked, stands_alone));
    }

    /// Lets go of what the calls that have ended needed, or of `all`. A command in the background outlives its call.
    pub async fn release_placeholders(&mut self, all: bool) {
        let calls = &self.translator.calls;
        if !self.placeholders.is_empty() && !calls.has_background_command {
            let spent: Vec<_> = self.placeholders.extract_if(|id, _| all || calls.has_ended(id)).collect();
            if !spent.is_empty() {
                off_runtime(|| drop(spent)).await;
            }
        }
    }

    /// Why commands have no sandbox, if they have none. The machine's managed settings can turn it off.
    fn no_sandbox(&self) -> Option<String> {
        let turned_off = || "Claude Code has not turned its sandbox on, or is too old to say so".to_owned();
        self.confines.missing.clone().or_else(|| (!self.translator.has_sandbox).then(turned_off))
    }

    fn is_confined(&self, call: &ToolStarted) -> bool {
        self.setup.access != Access::Full && !access::leaves_sandbox(call) && self.no_sandbox().is_none()
    }

    /// Tells the user and the model what may have stopped a command that failed with `output`.
    fn explain(&mut self, request_id: String, call: &ToolStarted, output: &str) {
        let notice = self.setup.bounds.explain(output).filter(|_| self.is_confined(call));
        let out = &mut self.translator.out;
        let Some(notice) = notice else { return out.send(&send::success(request_id, Empty {})) };
        out.send(&send::hook_remark(request_id, Spelling::Flag.text(&notice.message)));
        out.emit(None, notice);
    }

    fn answer_tunnel(&mut self, request_id: String, message: &Value) {
        let Translator { calls, out, .. } = &mut self.translator;
        let Message::Request(id, method, params) = Message::parse(message.to_string().as_bytes()) else {
            // Even a notification has to be answered here.
            return out.send(&send::tunnelled(request_id, rpc::response(0.into(), Reply::Done {})));
        };
        let Ok::<frames::Params, _>(params) = params.parse() else {
            return out.send(&send::tunnelled(request_id, rpc::refusal(id, Failure::invalid("unreadable params"))));
        };
        let reply = match (method.as_str(), HostTool::find(&calls.hosted, &params.name).cloned()) {
            ("initialize", _) => frames::greeting(params.protocol_version, String::new()),
            ("ping", _) => Reply::Done {},
            ("tools/list", _) => {
                self.owes_tools = false;
                frames::listing(&calls.hosted)
            }
            ("tools/call", Some(tool)) => {
                let call_id = params.meta.tool_use_id.unwrap_or_else(send::new_id);
                let name = tunnel::full_name(&params.name);
                let call = calls::started(&self.setup.cwd, call_id, name, params.arguments.into());
                let agent = calls.show(out, &call, None);
                let respond = |result| send::tunnelled(request_id, rpc::response(id, frames::called(result)));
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
        let (is_hosted, is_confined, no_sandbox) = (self.is_hosted(&call), self.is_confined(&call), self.no_sandbox());
        let Translator { calls, out, .. } = &mut self.translator;
        let needs_diff = call.kind == ToolKind::Edit && calls.show(out, &call, tool.agent_id.as_deref()).is_some();
        let (id, setup, confines) = (call.id.clone(), self.setup.clone(), self.confines.clone());
        let look = move || {
            let ruling = access::screen(&setup, no_sandbox.as_deref(), &call);
            let change = needs_diff.then(|| approval::proposed_change(&call, &setup.bounds));
            let names = match call.kind {
                _ if no_sandbox.is_some() || matches!(ruling, Some((Ruling::Deny, _))) => &[],
                ToolKind::Execute if is_confined => confines.guarded.as_slice(),
                ToolKind::Execute | ToolKind::Edit => &confines.staging,
                _ => &[],
            };
            (ruling, change, Placeholders::hold(names))
        };
        let (ruling, change, placeholders) = off_runtime(look).await;
        self.placeholders.insert(id.clone(), placeholders);
        calls.expect_change(&id, change.flatten());
        match ruling.filter(|_| !is_hosted) {
            Some((ruling, reason)) => {
                if ruling == Ruling::Deny {
                    calls.stopped(&id, ToolStatus::Denied);
                }
                out.send(&send::hook_ruling(request_id, ruling, reason));
            }
            None => out.send(&send::success(request_id, Empty {})),
        }
    }

    async fn permit(&mut self, request_id: String, mut permission: Permission) {
        let (id, name) = (permission.tool_use_id.clone(), permission.tool_name.clone());
        let call = calls::started(&self.setup.cwd, id, name, permission.input.take());
        let (is_hosted, no_sandbox) = (self.is_hosted(&call), self.no_sandbox());
        let (setup, has_exclusions, judged) = (self.setup.clone(), self.confines.has_exclusions, call.clone());
        let agent_id = permission.agent_id.clone();
        let judge = move || match access::judge(&setup, no_sandbox.as_deref(), has_exclusions, &judged, &permission) {
            _ if is_hosted => Err(Behavior::Allow { updated_input: judged.input }),
            Verdict::Allow => Err(Behavior::Allow { updated_input: judged.input }),
            Verdict::Deny(message) => Err(Behavior::Deny { message }),
            Verdict::Ask(reason) => Ok(approval::request(&judged, &permission, reason, &setup.bounds)),
        };
        match off_runtime(judge).await {
            Err(settled) => self.decide(request_id, &call.id, settled),
            Ok(request) => {
                let Translator { calls, out, .. } = &mut self.translator;
                let agent = calls.show(out, &call, agent_id.as_deref());
                self.asked.insert(request_id.clone(), call);
                out.ask(agent, request_id, request);
            }
        }
    }

    fn decide(&mut self, request_id: String, call_id: &str, behavior: Behavior) {
        if matches!(behavior, Behavior::Deny { .. }) {
            self.translator.calls.stopped(call_id, ToolStatus::Denied);
        }
        self.translator.out.send(&send::success(request_id, behavior));
    }
}
