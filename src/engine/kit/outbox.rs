//! What a protocol wants done.

use serde::Serialize;
use serde_json::Value;

use super::state::SavedState;
use crate::blocks::Happened;
use crate::engine::host_tools::HostTool;
use crate::event::{AgentEvent, ApprovalRequested};
use crate::process::{Process, write_frame};
use crate::tool::ToolResult;

/// What a [`Protocol`](super::Protocol) wants done. [`drive`](super::drive) sends the frames, saves the state, gives the
/// notes, and then does the rest in order. Each `agent` is the id of the call that started a sub-agent, or `None` for the main one.
#[derive(Default)]
pub struct Outbox {
    frames: Vec<u8>,
    pub(super) state: Option<Value>,
    pub(super) notes: Vec<Happened>,
    pub(super) actions: Vec<(Option<String>, Action)>,
    pub(super) must_stop: bool,
    pub(super) wants_late_pieces: bool,
}

/// Makes the line that answers a call of a host tool.
type Respond = Box<dyn FnOnce(Result<ToolResult, String>) -> Vec<u8> + Send + Sync>;

pub(super) enum Action {
    Emit(AgentEvent),
    Ask { key: String, request: ApprovalRequested },
    Call { tool: Box<HostTool>, id: String, input: Value, respond: Respond },
}

impl Outbox {
    /// Writes a frame to the process, as a line of JSON.
    pub fn send(&mut self, frame: &impl Serialize) {
        write_frame(frame, &mut self.frames);
    }

    /// Reports an event.
    pub fn emit(&mut self, agent: Option<String>, event: impl Into<AgentEvent>) {
        self.actions.push((agent, Action::Emit(event.into())));
    }

    /// Stores `state`, as [`TurnIo::save`](crate::engine::TurnIo::save) does.
    pub fn save(&mut self, state: &impl SavedState) {
        self.state = Some(state.to_value());
    }

    /// Says what became of the guidance, as [`TurnIo::note`](crate::engine::TurnIo::note) does.
    pub fn note(&mut self, what: Happened) {
        self.notes.push(what);
    }

    /// Asks for the pieces that the model lacks by now. They come to
    /// [`Protocol::take_late_pieces`](super::Protocol::take_late_pieces), once all else is done.
    pub fn ask_for_late_pieces(&mut self) {
        self.wants_late_pieces = true;
    }

    /// Asks for approval. The answer comes to [`Protocol::answered`](super::Protocol::answered), with `key`.
    pub fn ask(&mut self, agent: Option<String>, key: String, request: ApprovalRequested) {
        self.actions.push((agent, Action::Ask { key, request }));
    }

    /// Runs the call `id` of a host tool, after approval if it needs any, and reports its start and its end. Then it
    /// sends the frame that `respond` makes of the result. An error is in words for the model.
    pub fn call<F: Serialize>(
        &mut self,
        agent: Option<String>,
        tool: &HostTool,
        id: String,
        input: Value,
        respond: impl FnOnce(Result<ToolResult, String>) -> F + Send + Sync + 'static,
    ) {
        let respond = Box::new(|result| {
            let mut line = Vec::new();
            write_frame(&respond(result), &mut line);
            line
        });
        self.actions.push((agent, Action::Call { tool: Box::new(tool.clone()), id, input, respond }));
    }

    /// Stops the turn as a cancel would, because it cannot or may not go on.
    pub fn stop(&mut self) {
        self.must_stop = true;
    }

    /// Sends the frames now, as a handshake needs to. All else waits for the next turn.
    pub(crate) fn send_frames(&mut self, process: &Process) {
        if !self.frames.is_empty() {
            process.send_bytes(std::mem::take(&mut self.frames));
        }
    }

    /// Empties it, and gives its events with their agents. This is for testing a protocol on a transcript.
    pub fn take_events(&mut self) -> Vec<(Option<String>, AgentEvent)> {
        let event = |(agent, action)| if let Action::Emit(event) = action { Some((agent, event)) } else { None };
        std::mem::take(self).actions.into_iter().filter_map(event).collect()
    }
}

impl std::fmt::Debug for Outbox {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Outbox").field("actions", &self.actions.len()).finish_non_exhaustive()
    }
}
