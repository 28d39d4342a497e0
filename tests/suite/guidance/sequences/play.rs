//! Playing a sequence, and holding every request to the promise.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use kinet::blocks::{Channel, PieceStatus};
use kinet::event::ToolStatus;
use kinet::{AgentEvent, ErrorKind, Event, Prompt, Session, SessionBuilder};

use super::reading::{Request, mark, path};
use super::steps::{Condition, ENGINES, FILES, FOLDERS, Fate, RULES, SOURCES, Step, Turn};
use crate::support::ending;
use crate::support::observe::{error_kind, pick, read_until, statuses};

/// In a memory that never changes, and that comes after the others.
pub const LAST_MEMORY: &str = "ZZZ";
const SUBJECTS: [&str; SOURCES] = [FILES[0], FILES[1], FILES[2], "kumquat", "persimmon", "tamarind"];
/// Two memories fit this beside the last, and three do not.
const MEMORY_CHARS: usize = 900;

pub trait Engines {
    fn project(&self) -> &Path;
    fn session(&self) -> SessionBuilder;
    /// Fits the prompt to the turn, and to the engine of this number.
    fn choose(&self, engine: usize, turn: &Turn, prompt: Prompt) -> (Prompt, Channel);
    /// Arranges for the next turn to go this way.
    fn expect(&self, turn: &Turn);
    /// The main agent's requests since the last call.
    fn requests(&self) -> Vec<Request>;
}

#[derive(Debug, Default)]
pub struct Tally {
    pub turns: usize,
    pub requests: usize,
    pub compactions: usize,
    pub sub_agent_compactions: usize,
    pub rejections: usize,
    pub held_edits: usize,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.turns += other.turns;
        self.requests += other.requests;
        self.compactions += other.compactions;
        self.sub_agent_compactions += other.sub_agent_compactions;
        self.rejections += other.rejections;
        self.held_edits += other.held_edits;
    }
}

/// What is on disk, and what has happened so far.
#[derive(Default)]
struct Truth {
    wordings: [Option<u8>; SOURCES],
    conditions: Vec<Condition>,
    /// The prompts that were answered.
    answered: Vec<String>,
    conversations: BTreeMap<String, Conversation>,
    tally: Tally,
}

#[derive(Default)]
struct Conversation {
    last_request: Request,
    /// The rules whose files have come up, and that the model has not had since.
    owed: BTreeSet<usize>,
    was_compacted: bool,
}

pub async fn play(engines: &impl Engines, steps: &[Step]) -> Result<Tally> {
    let project = engines.project();
    let mut truth = Truth { conditions: vec![Condition::Glob, Condition::Glob, Condition::Always], ..Truth::default() };
    truth.wordings = [Some(0), Some(0), Some(0), Some(0), Some(0), None];
    write(project, ".kinet/config.toml", &format!("[context]\nmax_memory_chars = {MEMORY_CHARS}\nindex = false\n"))?;
    write(project, ".kinet/memory/z.md", LAST_MEMORY)?;
    SUBJECTS[..RULES].iter().try_for_each(|file| write(project, file, "data"))?;

    let (mut session, mut engine) = (engines.session().lazy(true).open().await?, 0);
    for (index, step) in steps.iter().enumerate() {
        match *step {
            Step::Edit { source, wording } => truth.wordings[source] = Some(wording),
            Step::SetCondition { rule, condition } => truth.conditions[rule] = condition,
            Step::Delete { source } => truth.wordings[source] = None,
            Step::Switch { engine: next } => engine = next % ENGINES,
            Step::Resume | Step::Fork => {
                let (id, name) = (session.id().to_owned(), session.engine());
                session.close().await;
                let again = engines.session().engine(name).resume(id).fork(matches!(step, Step::Fork));
                session = again.lazy(index % 2 == 0).open().await?;
            }
            Step::Turn(ref turn) => {
                truth.write(project)?;
                truth.take_turn(engines, &session, engine, turn).await.with_context(|| format!("at step {index}"))?;
            }
        }
    }
    session.close().await;
    Ok(truth.tally)
}

fn write(project: &Path, file: &str, text: &str) -> Result<()> {
    fs::create_dir_all(project.join(file).with_file_name(""))?;
    Ok(fs::write(project.join(file), text)?)
}

impl Truth {
    fn write(&self, project: &Path) -> Result<()> {
        for (source, wording) in self.wordings.iter().enumerate() {
            let front_matter = match self.conditions.get(source) {
                Some(Condition::Always) => "alwaysApply: true".to_owned(),
                Some(Condition::Glob) => format!("globs: *.{}", FILES[source].rsplit('.').next().unwrap()),
                Some(Condition::Described) => "description: Sometimes".to_owned(),
                Some(Condition::Manual) | None => "alwaysApply: false".to_owned(),
            };
            match wording.map(|wording| mark(source, wording)) {
                Some(mark) if source < RULES => {
                    write(project, &path(source), &format!("---\n{front_matter}\n---\n{mark}"))?
                }
                Some(mark) => {
                    write(project, &path(source), &format!("{} {mark} {}", SUBJECTS[source], "x".repeat(300)))?
                }
                None if project.join(path(source)).exists() => fs::remove_file(project.join(path(source)))?,
                None => {}
            }
        }
        Ok(())
    }

    /// The wording that may be in force.
    fn current(&self, source: usize) -> Option<u8> {
        let is_sent = matches!(self.conditions.get(source), None | Some(Condition::Always | Condition::Glob));
        self.wordings[source].filter(|_| is_sent)
    }

    fn is_glob_rule(&self, source: usize) -> bool {
        source < RULES && self.current(source).is_some() && !self.applies_always(source)
    }

    fn applies_always(&self, source: usize) -> bool {
        let all_fit = self.wordings[RULES..].iter().flatten().count() <= 2;
        self.conditions
            .get(source)
            .map_or(all_fit, |condition| *condition == Condition::Always && FOLDERS[source].is_empty())
    }

    async fn take_turn(&mut self, engines: &impl Engines, session: &Session, engine: usize, turn: &Turn) -> Result<()> {
        self.tally.turns += 1;
        let name = format!("PROMPT{}END", self.tally.turns);
        let subjects = turn.about.iter().map(|source| SUBJECTS[*source]);
        let words = [name.as_str()].into_iter().chain(subjects);
        let (prompt, channel) = engines.choose(engine, turn, Prompt::new(words.collect::<Vec<_>>().join(" ")));
        if turn.fate != Fate::IsCancelledInTheQueue {
            engines.expect(turn);
        }
        let (mut stream, mut events) = (session.turn(prompt), Vec::new());
        if turn.fate == Fate::IsCancelledHalfway {
            events = read_until(&mut stream, |event| matches!(event, AgentEvent::TextDelta(_))).await;
        }
        if let Fate::IsCancelledInTheQueue | Fate::IsCancelledHalfway = turn.fate {
            stream.cancel();
        }
        events.extend(stream.collect::<Vec<_>>().await);

        let is_rejection = matches!(error_kind(&events), Some(ErrorKind::PromptRefused | ErrorKind::InputTooLarge));
        ensure!(
            is_rejection == (turn.fate == Fate::IsRejected) && ending(&events).error.is_some() == is_rejection,
            "{:?}",
            ending(&events)
        );
        let compactions = events.iter().filter(|event| matches!(event.body, AgentEvent::Compacted(_)));
        let (own, others): (Vec<_>, Vec<_>) = compactions.partition(|event| event.agent.is_none());
        let (requests, was_held) = (engines.requests(), statuses(&events).contains(&ToolStatus::Held));
        self.tally += Tally {
            turns: 0,
            requests: requests.len(),
            compactions: own.len(),
            sub_agent_compactions: others.len(),
            rejections: is_rejection.into(),
            held_edits: usize::from(was_held),
        };

        let mut conversation = self.conversations.remove(&session.engine()).unwrap_or_default();
        conversation.was_compacted |= !own.is_empty();
        conversation.owed.retain(|rule| turn.fate == Fate::IsCancelledInTheQueue || self.is_glob_rule(*rule));
        let touched = turn.touches.filter(|rule| self.is_glob_rule(*rule) && !pick!(events, ToolStarted).is_empty());
        if let Some(first) = requests.first().filter(|_| turn.edits && !pick!(events, ToolStarted).is_empty()) {
            let lacked_its_rule = touched.is_some_and(|rule| first.in_force(rule).is_empty());
            // A folder's list of rules that the agent may choose to read counts as a rule.
            let has_list =
                turn.touches.is_some_and(|it| !FOLDERS[it].is_empty() && self.conditions[it] == Condition::Described);
            ensure!(has_list || was_held == lacked_its_rule, "held: {was_held}, after {first:#?}");
        }
        for (number, request) in requests.iter().enumerate() {
            conversation.owed.extend(touched.filter(|_| number == 1));
            // A channel that is fixed at launch cannot be told more until after its next tool call.
            if !(request.follows_compaction && channel == Channel::FixedAtLaunch) {
                let checked = self.check(request, turn, &conversation).and_then(|()| match number {
                    0 if !request.follows_compaction => check_report(&events, request, &conversation.last_request),
                    _ => Ok(()),
                });
                checked.with_context(|| format!("in request {number} on {}: {request:#?}", session.engine()))?;
            }
            if !is_rejection {
                conversation.owed.retain(|rule| request.in_force(*rule).is_empty());
                conversation.last_request = request.clone();
            }
        }
        // What a compaction took at once is sent again when it next comes up.
        conversation.owed.retain(|rule| Some(*rule) != touched || own.is_empty());
        self.conversations.insert(session.engine(), conversation);
        self.answered.extend((!is_rejection && !requests.is_empty()).then_some(name));
        Ok(())
    }

    fn check(&self, request: &Request, turn: &Turn, conversation: &Conversation) -> Result<()> {
        for source in 0..SOURCES {
            let (in_force, current) = (request.in_force(source), Vec::from_iter(self.current(source)));
            let is_needed =
                self.applies_always(source) || turn.about.contains(&source) || conversation.owed.contains(&source);
            ensure!(
                in_force == current || (in_force.is_empty() && !is_needed),
                "{} has {in_force:?} in force, not {current:?}",
                path(source)
            );
        }
        for prompt in &self.answered {
            let copies = request.history.matches(prompt).count();
            ensure!(copies == 1 || (copies == 0 && conversation.was_compacted), "{prompt} is there {copies} times");
        }
        Ok(())
    }
}

fn check_report(events: &[Event], request: &Request, before: &Request) -> Result<()> {
    let report = &pick!(events, ContextInjected)[0].pieces;
    for source in 0..SOURCES {
        let (now, before) = (request.in_force(source), before.in_force(source));
        let status = report.iter().find(|row| row.source == path(source)).map(|row| row.status);
        let is_true = match status {
            Some(PieceStatus::Injected) => !now.is_empty(),
            Some(PieceStatus::Unchanged) => {
                !now.is_empty() && (now == before || before.is_empty() && !request.standing.is_empty())
            }
            _ => now.is_empty(),
        };
        ensure!(is_true, "{} is reported as {status:?}, with {now:?} in force after {before:?}", path(source));
    }
    Ok(())
}
