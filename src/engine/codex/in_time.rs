//! Giving the model its rules in mid-turn, and holding the edits that come before them.
//!
//! The main agent's rules are injected as a message of the user's, which outlives a compaction. Codex allows that for few
//! sub-agents, so theirs go in the hook's answer.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::hook::{Input, Run};
use super::translate::{Translator, started};
use super::wire::{Item, ItemKind, patched_files};
use crate::blocks::{Blocks, Happened, Receipt};
use crate::engine::TurnIo;
use crate::event::{ToolCompleted, ToolKind, ToolStarted, ToolStatus};

pub(super) struct InTime<'a> {
    io: &'a TurnIo,
    cwd: &'a Path,
    /// The runs for sub-agents that no call has named yet.
    early: Vec<Run>,
    /// The calls that started a sub-agent with a copy of the history.
    forks: HashSet<String>,
    /// The rules that each agent reads with its next request.
    unread: Vec<(Option<String>, Receipt)>,
    /// The files of each patch that was held.
    held: HashSet<Vec<PathBuf>>,
}

/// What to put into the main thread's history before a call goes on.
pub(super) struct Rules {
    pub blocks: Blocks,
    /// The hook that waits meanwhile, and whether it is to stop its call.
    run: Option<(Run, bool)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    command: String,
    path: Option<PathBuf>,
    fork_context: bool,
    task_name: Option<String>,
    fork_turns: Option<String>,
}

impl<'a> InTime<'a> {
    pub fn new(io: &'a TurnIo, cwd: &'a Path) -> Self {
        let (early, forks, unread, held) = Default::default();
        Self { io, cwd, early, forks, unread, held }
    }

    pub async fn take_run(&mut self, run: Run, translator: &Translator) -> Option<Rules> {
        if run.input.hook_event_name == "SubagentStart" {
            self.early.push(run);
            return None;
        }
        let agent = run.input.agent_id.as_ref().and_then(|thread| translator.threads.agent_of(thread));
        let Some(call) = self.describe(&run.input).filter(|_| agent.is_some() || run.input.agent_id.is_none()) else {
            run.end(false, String::new());
            return None;
        };
        // A provider that reports no usage gives no other sign that the model has been asked again.
        if call.kind == ToolKind::Edit && self.held.contains(&call.paths) {
            self.end_step(agent.clone()).await;
        }
        let io = self.io.of(agent.clone());
        let holds = io.holds(&call).await;
        if holds {
            self.held.insert(call.paths.clone());
            let end = ToolCompleted::new(&call.id, ToolStatus::Held);
            io.emit(call).await;
            io.emit(ToolCompleted { output: Some(TurnIo::HELD.to_owned()), ..end }).await;
        }
        match self.queue(agent.clone()).await {
            Some(blocks) if agent.is_none() => return Some(Rules { blocks, run: Some((run, holds)) }),
            Some(blocks) => {
                self.unread.push((agent, blocks.receipt()));
                run.end(holds, blocks.head());
            }
            None => run.end(holds, String::new()),
        }
        None
    }

    /// Takes a call of the main agent's that has begun, if the hook did not see all that it touches. The hook is not told
    /// a command's folder.
    pub async fn take_item(&mut self, item: &Item, has_hook: bool) -> Option<Rules> {
        let is_elsewhere = matches!(&item.kind, ItemKind::CommandExecution(it) if it.cwd.as_deref() != Some(self.cwd));
        self.io.holds(&started(item, self.cwd).filter(|_| is_elsewhere || !has_hook)?).await;
        Some(Rules { blocks: self.queue(None).await?, run: None })
    }

    /// Lets the call go on, now that the thread has taken the rules or refused them.
    pub async fn settle(&mut self, Rules { blocks, run }: Rules, is_taken: bool) {
        match is_taken {
            true => self.unread.push((None, blocks.receipt())),
            false => self.io.note(Happened::Rejected(blocks.receipt())).await,
        }
        run.into_iter().for_each(|(run, holds)| run.end(holds && is_taken, String::new()));
    }

    /// Notes that an agent's next request is about to go out, and says whether that brings any rules.
    pub async fn end_step(&mut self, agent: Option<String>) -> bool {
        let read: Vec<_> = self.unread.extract_if(.., |(reader, _)| *reader == agent).collect();
        for (agent, receipt) in &read {
            self.io.of(agent.clone()).note(Happened::Accepted(*receipt)).await;
        }
        !read.is_empty()
    }

    /// Gives each new sub-agent the guidance that it has not inherited, once its call is known.
    pub async fn brief_sub_agents(&mut self, translator: &Translator) {
        let agent_of = |run: &Run| translator.threads.agent_of(run.input.agent_id.as_ref()?);
        for run in self.early.extract_if(.., |run| agent_of(run).is_some()).collect::<Vec<_>>() {
            let io = self.io.of(agent_of(&run));
            if agent_of(&run).is_some_and(|call| self.forks.contains(&call)) {
                io.note(Happened::Inherited).await;
            }
            let blocks = io.late_pieces().await;
            io.note(Happened::Accepted(blocks.receipt())).await;
            run.end(false, blocks.head());
        }
    }

    /// What a stopped turn left in Codex's queue may be lost, so it counts as not sent.
    pub async fn end_turn(self) {
        self.early.into_iter().for_each(|run| run.end(false, String::new()));
        for (agent, receipt) in self.unread.into_iter().rev() {
            self.io.of(agent).note(Happened::Rejected(receipt)).await;
        }
    }

    /// What an agent lacks, which from now on counts as on its way.
    async fn queue(&self, agent: Option<String>) -> Option<Blocks> {
        let io = self.io.of(agent);
        let blocks = Some(io.late_pieces().await).filter(|blocks| !blocks.pieces().is_empty())?;
        io.note(Happened::Queued(blocks.receipt())).await;
        Some(blocks)
    }

    /// The call, if it can touch a file.
    fn describe(&mut self, input: &Input) -> Option<ToolStarted> {
        let arguments = Arguments::deserialize(&input.tool_input).unwrap_or_default();
        let call = |name, kind| ToolStarted::new(&input.tool_use_id, name, kind);
        // The newer models' sub-agents have a name, and inherit unless they are told otherwise.
        let inherits_all = arguments.task_name.is_some() && arguments.fork_turns.is_none_or(|turns| turns == "all");
        self.forks.extend((arguments.fork_context || inherits_all).then(|| input.tool_use_id.clone()));
        match input.tool_name.as_str() {
            "apply_patch" => {
                Some(call("apply_patch", ToolKind::Edit).with_paths(self.cwd, patched_files(&arguments.command)))
            }
            "Bash" => Some(call("exec_command", ToolKind::Execute).with_command(arguments.command)),
            "view_image" => Some(call("view_image", ToolKind::Read).with_paths(self.cwd, arguments.path)),
            _ => None,
        }
    }
}
