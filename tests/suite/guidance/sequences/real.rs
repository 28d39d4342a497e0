//! Direct and the real CLIs in one session, all talking to one scripted model.

use std::cell::Cell;
use std::path::Path;

use anyhow::Result;
use kinet::blocks::Channel;
use kinet::testing::{Call, Cli, Purpose, Reply, Rig, Scenario, Step, Target};
use kinet::{Access, Prompt, Runner, SessionBuilder};

use super::play::{Engines, LAST_MEMORY};
use super::reading::Request;
use super::steps::{FILES, Fate, Moment, Turn};
use crate::support::{hooks, with_clis};

/// The CLIs have a hook that refuses a prompt with this word.
const REFUSED_WORD: &str = " FORBIDDEN";
const ENGINES: [(&str, Channel); 3] =
    [("direct", Channel::RebuiltEachRequest), ("claude", Channel::FixedAtLaunch), ("codex", Channel::AppendOnly)];

pub struct RealEngines {
    rig: Rig,
    runner: Runner,
    /// How many of the engines take part.
    count: usize,
    is_direct: Cell<bool>,
    requests_read: Cell<usize>,
}

impl RealEngines {
    pub async fn new(has_clis: bool) -> Result<Self> {
        let rig = Rig::new(Target::DirectAnthropic, Scenario::new()).await?;
        std::fs::create_dir_all(rig.home().join(".kinet"))?;
        std::fs::write(rig.home().join(".kinet/config.toml"), "[engines.direct]\nmodel = \"anthropic/scripted\"\n")?;
        let runner = if has_clis { with_clis(&rig)? } else { rig.builder() }.build()?;
        for cli in [Cli::Claude, Cli::Codex].into_iter().filter(|_| has_clis) {
            hooks::refuse_prompts_with(&rig, cli, REFUSED_WORD).await?;
        }
        Ok(Self {
            rig,
            runner,
            count: if has_clis { 3 } else { 1 },
            is_direct: Cell::default(),
            requests_read: Cell::default(),
        })
    }
}

/// A reply after which a CLI finds its context full.
fn overflowing(step: Step) -> Reply {
    let mut reply = Reply::new([step]);
    reply.usage.input_tokens = 990_000;
    reply
}

fn too_long() -> Reply {
    Reply::new([Step::error(400, "prompt is too long").with_code("context_length_exceeded")])
}

impl Engines for RealEngines {
    fn project(&self) -> &Path {
        self.rig.project()
    }

    fn session(&self) -> SessionBuilder {
        self.runner.session("direct").cwd(self.rig.project()).access(Access::Full)
    }

    fn choose(&self, engine: usize, turn: &Turn, mut prompt: Prompt) -> (Prompt, Channel) {
        let (name, channel) = ENGINES[engine % self.count];
        self.is_direct.set(name == "direct");
        if turn.fate == Fate::IsRejected && name != "direct" {
            prompt.text += REFUSED_WORD;
        }
        (prompt.engine(name), channel)
    }

    fn expect(&self, turn: &Turn) {
        let file = turn.touches.map_or("missing", |rule| FILES[rule]);
        let new_file = file.replace("a.", &format!("{}.", self.requests_read.get()));
        let call = if turn.edits { Call::write(new_file, "data\n") } else { Call::shell(format!("cat {file}")) };
        let (tool, done) = (Step::Call(call), Step::Text("Done.".into()));
        let [plain_tool, plain_done] = [&tool, &done].map(|step| Reply::new([step.clone()]));
        let replies = match (turn.fate, self.is_direct.get()) {
            (Fate::IsRejected, true) => {
                let mut refusal = too_long();
                refusal.repeat = true;
                vec![refusal]
            }
            (Fate::IsRejected, false) => Vec::new(),
            (Fate::IsCancelledHalfway, _) => {
                vec![Reply::new([Step::Text("Working on it".into()), Step::PauseMs(60_000)])]
            }
            (Fate::Compacts { .. }, true) => vec![plain_tool, too_long(), plain_done],
            (Fate::Compacts { moment: Moment::AfterTheTool, .. }, false) => vec![overflowing(tool), plain_done],
            // The next turn of this engine begins with the compaction.
            (Fate::Compacts { .. }, false) => vec![plain_tool, overflowing(done)],
            (Fate::SubAgentCompacts, false) => {
                let look = || Step::Call(Call::shell("true"));
                let helper = [Reply::new([look()]), Reply::new([look()]), overflowing(look()), plain_done.clone()];
                vec![plain_tool, Reply::new([Step::Call(Call::agent("Help out", helper))]), plain_done]
            }
            _ => vec![plain_tool, plain_done],
        };
        self.rig.model().push(replies.into_iter().fold(Scenario::new(), Scenario::reply));
    }

    fn requests(&self) -> Vec<Request> {
        let all = self.rig.model().all_requests();
        let (mut requests, mut follows_compaction) = (Vec::new(), false);
        for request in all[self.requests_read.replace(all.len())..].iter().filter(|request| request.agent.is_none()) {
            follows_compaction |= request.purpose == Purpose::Compaction;
            if request.purpose == Purpose::Conversation {
                let mut standing = request.text();
                // Direct's standing memory heads the first user message.
                let end_of_memory = standing.find(LAST_MEMORY).filter(|_| self.is_direct.get());
                let history = standing.split_off(end_of_memory.unwrap_or(request.messages()[0].text.len()));
                requests.push(Request { standing, history, follows_compaction });
            }
        }
        requests
    }
}
