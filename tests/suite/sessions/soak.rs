//! A thousand turns through `kinet serve`, many of them broken off, after which the server holds no more than before.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use kinet::AgentEvent;
use kinet::event::{Outcome, check_grammar};
use kinet::testing::{Rig, Scenario, Target};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::guidance::rule_forms::samples;
use crate::support::observe::{comes_to_hold, processes, signal};
use crate::support::served::Served;
use crate::support::{KINET, claude_fixture, codex_fixture, direct_anthropic, direct_openai, ending};

/// For each of the five targets.
const TURNS: usize = 200;
/// The allocator and the runtime's pools fill up over these.
const WARM_UP_TURNS: usize = 75;
const MEMORY_SLACK_KIB: usize = 2048;

#[tokio::test]
#[ignore = "takes a minute"]
async fn soak_of_a_thousand_turns_leaks_nothing() -> Result<()> {
    let targets = [direct_anthropic(), direct_openai(), claude_fixture(), codex_fixture()];
    let soaks = targets.into_iter().map(|target| soak(target, None)).chain([soak(direct_openai(), Some("agent"))]);
    futures::future::try_join_all(soaks).await.map(drop)
}

/// `agent` names an ACP engine that runs the turns, which is another kinet on the target.
async fn soak(target: Target, agent: Option<&'static str>) -> Result<()> {
    let round = |scenario: Scenario, _| {
        let scenario =
            scenario.text("Starting.").shell("date +%N >made; sleep 300 >/dev/null 2>&1 & sleep 0.03; echo over");
        scenario.text("Some words, ").pause(Duration::from_millis(20)).text("and more. ".repeat(20)).end_turn()
    };
    let rig = Rig::new(target, (0..2 * TURNS).fold(Scenario::new(), round)).await?;
    // Large enough that Claude Code gets it in a temporary file.
    rig.write(".cursorrules", "A rule. ".repeat(4_500))?;
    let inner = format!("{KINET} acp -e direct -m openai/scripted --access full --no-discovery");
    // Its sessions go elsewhere, since nobody deletes them.
    let own = rig.home().join("inner");
    std::fs::create_dir(&own)?;
    let manifest = format!("protocol = 'acp'\ncommand = 'env KINET_HOME={own:?} {inner}'\nneeds.folders = [{own:?}]");
    rig.write("../home/.kinet/engines/agent.toml", manifest)?;
    rig.write("../home/.kinet/engines/missing.toml", "protocol = 'acp'\ncommand = '/no/such/agent'")?;
    let mut served = Served::start(&rig, &["--access", "full"]).await?;
    served.client = reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build()?;
    let mut soak = Soak { rig, served, agent, outcomes: Vec::new(), kills: 0 };

    let plan = samples((0..10_u8, 1..9_usize), TURNS);
    soak.play(&plan[..WARM_UP_TURNS]).await?;
    comes_to_hold(|| soak.held().is_ok_and(|held| held.is_at_rest())).await;
    let before = soak.held()?;
    assert!(before.is_at_rest(), "{}: {before:?}", soak.rig.target().engine());
    soak.play(&plan[WARM_UP_TURNS..]).await?;
    // The runtime keeps an idle thread for ten seconds.
    let settled = comes_to_hold(|| soak.held().is_ok_and(|held| held.is_within(&before))).await;
    let after = soak.held()?;

    let count = |outcome| soak.outcomes.iter().filter(|seen| **seen == outcome).count();
    let [completed, cancelled, failed] = [Outcome::Completed, Outcome::Cancelled, Outcome::Failed].map(count);
    let (engine, kills) = (agent.unwrap_or(soak.rig.target().engine()), soak.kills);
    let story = format!(
        "{engine}: {completed} completed, {cancelled} cancelled, {failed} failed, {kills} kills\n{before:?}\n{after:?}"
    );
    println!("{story}");
    assert!(settled, "{story}");
    assert!(completed > TURNS / 3 && cancelled > 0 && kills > 0 && failed <= kills, "{story}");
    Ok(())
}

struct Soak {
    rig: Rig,
    served: Served,
    agent: Option<&'static str>,
    outcomes: Vec<Outcome>,
    kills: usize,
}

/// What the server holds while it has no session.
#[derive(Debug)]
struct Held {
    processes: Vec<String>,
    temporary_files: Vec<PathBuf>,
    stored_files: usize,
    descriptors: usize,
    threads: usize,
    memory_kib: usize,
}

impl Soak {
    /// Each turn of the plan is a mishap, and the number of events after which it strikes.
    async fn play(&mut self, plan: &[(u8, usize)]) -> Result<()> {
        for (number, turns) in plan.split_inclusive(|(mishap, _)| *mishap == 0).enumerate() {
            let own = self.rig.target().model_name().map_or(String::new(), |model| format!(":{model}"));
            let own = self.agent.map_or(format!("{}{own}", self.rig.target().engine()), str::to_owned);
            let mut spec = json!({ "worktree": number % 3 == 1, "fallback": [own] });
            // Every turn of such a session starts with a fallback, or is on one already.
            spec["engine"] = json!(if number % 3 == 2 { Some("missing") } else { self.agent });
            let made = self.served.call("POST /sessions", spec).await?;
            let id = made["id"].as_str().context("no id")?;
            let mut seq = 0;
            for (mishap, delay) in turns {
                let turn = tokio::time::timeout(Duration::from_secs(60), self.turn(id, seq, *mishap, *delay));
                seq = turn.await.with_context(|| format!("a turn hangs after mishap {mishap}"))??;
            }
            self.served.call(&format!("DELETE /sessions/{id}?force=true"), Value::Null).await?;
        }
        Ok(())
    }

    /// Gives the last `seq`.
    async fn turn(&mut self, id: &str, after: u64, mishap: u8, delay: usize) -> Result<u64> {
        self.served.call(&format!("POST /sessions/{id}/turns"), json!({ "text": "Go" })).await?;
        let mut reader = self.served.follow(id, after).await?;
        let (mut events, mut is_over) = (Vec::new(), false);
        while events.len() < delay && !is_over {
            events.push(reader.next().await?);
            is_over = matches!(events[events.len() - 1].body, AgentEvent::TurnEnded(_));
        }
        let seq = |events: &[kinet::Event]| events.last().and_then(|event| event.seq).context("no seq");
        match mishap {
            // The session is deleted in mid-turn.
            0 => return seq(&events),
            1 | 2 => drop(self.served.try_call(&format!("POST /sessions/{id}/cancel"), Value::Null).await?),
            3 => self.kill_engine(),
            4 => reader = self.served.follow(id, seq(&events)?).await?,
            _ => {}
        }
        if !is_over {
            events.extend(reader.rest_of_turn().await?);
        }
        check_grammar(&events)?;
        let end = ending(&events);
        anyhow::ensure!(end.outcome != Outcome::Failed || self.kills > 0, "a turn failed by itself: {:?}", end.error);
        self.outcomes.push(end.outcome);
        if mishap == 5 {
            self.served.call(&format!("POST /sessions/{id}/ops"), json!({ "type": "undo" })).await?;
            events.extend(reader.until(|event| matches!(event, AgentEvent::Reverted(_))).await?);
        }
        seq(&events)
    }

    /// Kills the agent or the fixture CLI, or else the command that it runs.
    fn kill_engine(&mut self) {
        let start = match (self.agent, self.rig.fixture()) {
            (Some(_), _) => format!("{KINET} acp "),
            (None, Some(_)) => format!("{KINET} fixture "),
            (None, None) => "echo over".to_owned(),
        };
        for (id, _) in processes(&self.rig).into_iter().filter(|(_, command)| command.contains(&start)) {
            self.kills += usize::from(signal(Some(id.cast_unsigned()), Signal::KILL).is_ok());
        }
    }

    fn held(&self) -> Result<Held> {
        let server = self.served.process.id().context("the server is gone")?;
        let own = PathBuf::from(format!("/proc/{server}"));
        let status = std::fs::read_to_string(own.join("status"))?;
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        let in_project = processes(&self.rig).into_iter().filter(|(id, _)| id.cast_unsigned() != server);
        // A zombie has no working directory, and a watchdog may work elsewhere.
        let states =
            entries("/proc".into()).into_iter().filter_map(|path| std::fs::read_to_string(path.join("stat")).ok());
        let is_child = |stat: &String| {
            stat.rsplit(") ").next().and_then(|rest| rest.split(' ').nth(1)) == Some(&server.to_string())
        };
        Ok(Held {
            processes: in_project.map(|(_, command)| command).chain(states.filter(is_child)).collect(),
            temporary_files: entries(self.rig.home().with_file_name("tmp")),
            stored_files: count_below(self.rig.home().join(".kinet")),
            descriptors: entries(own.join("fd")).len(),
            threads: entries(own.join("task")).len(),
            memory_kib: memory.context("no RssAnon")?.parse()?,
        })
    }
}

impl Held {
    fn is_at_rest(&self) -> bool {
        self.processes.is_empty() && self.temporary_files.is_empty()
    }

    fn is_within(&self, before: &Self) -> bool {
        self.is_at_rest()
            && self.stored_files <= before.stored_files
            && self.descriptors <= before.descriptors
            && self.threads <= before.threads
            && self.memory_kib <= before.memory_kib + MEMORY_SLACK_KIB
    }
}

fn entries(folder: PathBuf) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn count_below(folder: PathBuf) -> usize {
    entries(folder).into_iter().map(|path| 1 + count_below(path)).sum()
}
