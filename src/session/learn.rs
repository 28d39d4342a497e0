//! Asking a model, outside the conversation, what a turn taught.

use std::time::Duration;

use serde::Deserialize;

use super::grammar::Grammar;
use super::recorder::Recorder;
use super::state::SessionState;
use super::supervise::without_panic;
use crate::base::off_runtime;
use crate::base::text::summary;
use crate::blocks::{Blocks, paragraphs};
use crate::engine::io::Report;
use crate::engine::kit::Voice;
use crate::engine::{Engine, Setup, TurnInput, TurnIo};
use crate::event::{Access, AgentEvent, Decision, Notice, Usage};
use crate::guidance::Guide;
use crate::guidance::handoff::TurnDigest;
use crate::memory::{MemoryDraft, Shelf};
use crate::store::{EventLog, LogReader, Route};
use crate::workspace::Grants;
use crate::{Error, ErrorKind};

const PROMPT: &str = include_str!("../../engines/learn-prompt.md");
const MAX_FACTS: usize = 5;
const TIME: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
struct Fact {
    text: String,
    name: Option<String>,
    kind: Option<String>,
    personal: Option<bool>,
}

/// Stores what the running turn taught as proposals. A failure is a notice, since the turn's work is done.
pub(super) async fn learn(state: &mut SessionState, turn: &mut Grammar, route: &Route) {
    if let Err(error) = try_to_learn(state, turn, route).await {
        state.notices.push(Notice::warning("learn_failed", format!("`.learn()` left something out: {error}")));
    }
}

async fn try_to_learn(state: &mut SessionState, turn: &mut Grammar, route: &Route) -> Result<(), Error> {
    let (services, name) = (state.services.clone(), route.engine.clone());
    let (engine, guide, log) = (services.engines.get(&name)?, services.guide.clone(), state.recorder.log.reader());
    let (prompt, log) = off_runtime(move || Ok::<_, Error>((question(&guide, &log)?, EventLog::anonymous()?))).await?;
    let (can, project) = (engine.profile().capabilities, &services.guide.project);
    let access = if can.read_only { Access::ReadOnly } else { Access::Workspace };
    let grants = Grants { access, network: false, roots: vec![project.root.clone()], scripts: Default::default() };
    let given = services.clone();
    let setup = Setup {
        bounds: off_runtime(move || given.bounds(grants)).await,
        cwd: project.cwd.clone(),
        workspace: vec![project.root.clone()],
        model: route.model.as_ref().or(services.engines.configured_models.get(&name)).cloned(),
        access,
        max_steps: can.max_steps.then_some(1),
        ..Setup::default()
    };
    let aside = Recorder::new(String::new(), log, state.recorder.redactor.clone());
    let answered = tokio::time::timeout(TIME, without_panic(ask(&*engine, setup, prompt, aside))).await;
    let (text, usage) = answered.map_err(|_| Error::new(ErrorKind::Timeout, "the model took too long"))???;
    if let Some(usage) = usage {
        // Its cost is this turn's, but the size of its conversation is not.
        let usage = Usage { context_tokens: None, context_window: None, ..usage };
        turn.take(&mut state.recorder, None, AgentEvent::Usage(usage));
    }
    off_runtime(move || propose(&services.guide, &text)).await
}

fn question(guide: &Guide, log: &LogReader) -> Result<String, Error> {
    let turn = TurnDigest::newest_first(log.backwards(), 0, &guide.project.root).next().transpose()?;
    let turn = turn.map(|turn| turn.text).unwrap_or_default();
    let saved = guide.memory.search(&turn)?;
    let saved = saved.iter().map(|hit| format!("\n- {}: {}", hit.name, summary(&hit.text, 200)));
    Ok(paragraphs([PROMPT, &format!("Already saved:{}", saved.collect::<String>()), &turn]))
}

/// One turn in a conversation of its own, in which nothing is approved. Gives the answer and what it cost.
async fn ask(
    engine: &dyn Engine,
    setup: Setup,
    prompt: String,
    mut aside: Recorder,
) -> Result<(String, Option<Usage>), Error> {
    let input = TurnInput { prompt, ..TurnInput::default() };
    let mut conversation = engine.open(setup).await?;
    conversation.outlook("").await?;
    conversation.prepare(&Blocks::default(), &input).await?;
    let (mut grammar, (io, mut session_io)) = (Grammar::default(), TurnIo::new(false));
    let mut take = |report| match report {
        Report::Event { agent, event } => grammar.take(&mut aside, agent, event),
        Report::Deltas { id, texts, .. } => grammar.deltas(&mut aside, None, &id, texts, Voice::Text),
        Report::Ask { reply, .. } => drop(reply.send(Decision::Deny.into())),
        _ => {}
    };
    let mut work = conversation.turn(input, io);
    let finish = loop {
        tokio::select! {
            biased;
            Some(report) = session_io.reports.recv() => take(report),
            finish = &mut work => break finish,
        }
    };
    drop(work);
    std::iter::from_fn(|| session_io.reports.try_recv().ok()).for_each(take);
    conversation.close().await;
    grammar.close_all(&mut aside);
    Ok((finish?.text.filter(|text| !text.is_empty()).or(grammar.last_text).unwrap_or_default(), grammar.usage))
}

fn propose(guide: &Guide, answer: &str) -> Result<(), Error> {
    let array = answer.find('[').zip(answer.rfind(']')).and_then(|(start, end)| answer.get(start..=end));
    let facts: Vec<Fact> = array
        .and_then(|array| serde_json::from_str(array).ok())
        .ok_or_else(|| Error::new(ErrorKind::OutputSchema, "the model did not answer with a JSON array of facts"))?;
    let proposer = guide.memory.for_agent(Access::ReadOnly);
    let propose = |Fact { text, name, kind, personal }| {
        let shelf = if personal == Some(true) { Shelf::Personal } else { Shelf::Project };
        proposer
            .apply(MemoryDraft { text, name, kind: kind.and_then(|kind| kind.parse().ok()), shelf, replaces: None })
            .map(drop)
    };
    facts.into_iter().take(MAX_FACTS).map(propose).fold(Ok(()), Result::and)
}
