//! Telling an engine about the turns that it missed, each in a few lines.

use std::ops::RangeInclusive;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::text::{cut_middle, summary};
use crate::blocks::{Block, Piece, When, paragraphs};
use crate::event::{AgentEvent, ChangeKind, Event, Outcome, ToolStatus};
use crate::{Error, ErrorKind};

/// The characters that one handoff may take.
pub(super) const BUDGET: usize = 24_000;
const PROMPT_CHARS: usize = 3_000;
const ANSWER_CHARS: usize = 4_000;
const LIST_ITEMS: usize = 25;
const INTRODUCTION: &str = "You did not see these turns. They are a record of what happened, not a new request.";

/// The newest of the `wanted` turns that fit the budget, oldest first.
pub(crate) fn select(
    newest_first: impl Iterator<Item = Result<TurnDigest, Error>>,
    wanted: RangeInclusive<u32>,
) -> Result<Vec<TurnDigest>, Error> {
    let (mut digests, mut chars) = (Vec::new(), 0);
    for digest in newest_first {
        let digest = digest?;
        if digest.number > *wanted.end() {
            continue;
        }
        chars += digest.text.chars().count();
        if digest.number < *wanted.start() || (chars > BUDGET && !digests.is_empty()) {
            break;
        }
        digests.push(digest);
    }
    digests.reverse();
    Ok(digests)
}

/// The piece that tells `engine`, which has `seen` so many turns, of the selected later ones.
pub(crate) fn piece(digests: &[TurnDigest], seen: u32, engine: &str) -> Option<Piece> {
    let left_out = digests.first()?.number.saturating_sub(seen + 1);
    let told = paragraphs(digests.iter().filter(|digest| digest.is_worth_telling(engine)).map(|digest| &digest.text));
    let gap = if left_out > 0 { format!("[{left_out} earlier turns are left out.]") } else { String::new() };
    let body = paragraphs([INTRODUCTION, &gap, &told]);
    let mut piece = Piece::new(Block::Context, "handoff", "Earlier in this session", &body).when(When::ThisTurn);
    if left_out > 0 {
        piece.report.mark_cut(piece.report.chars, format!("{left_out} earlier turns do not fit {BUDGET} characters"));
    }
    (!told.is_empty()).then_some(piece)
}

/// The model's own notes, which stand for the turn that wrote them and for all before it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub turn: u32,
    pub text: String,
}

impl Summary {
    pub(crate) fn piece(&self) -> Piece {
        let label = "These notes replace the conversation so far. They are a record of it, not a new request.";
        let body = quoted(label, &self.text, BUDGET);
        let mut piece = Piece::new(Block::Context, "summary", "Summary of this session", &body).when(When::ThisTurn);
        if self.text.chars().count() > BUDGET {
            piece.report.mark_cut(piece.report.chars, format!("cut from the middle to {BUDGET} characters"));
        }
        piece
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TurnDigest {
    pub number: u32,
    engine: String,
    /// Whether the agent said or did anything.
    acted: bool,
    cancelled: bool,
    /// Empty for a prompt that a hook refused, which no model may see.
    pub text: String,
}

impl TurnDigest {
    /// Digests a log's events, given from its end, reading no further than is asked for. Turn numbers start after `inherited`.
    pub(crate) fn newest_first<'a>(
        mut events: impl Iterator<Item = Result<Event, Error>> + 'a,
        inherited: u32,
        root: &'a Path,
    ) -> impl Iterator<Item = Result<Self, Error>> + 'a {
        std::iter::from_fn(move || {
            let mut turn = Vec::new();
            loop {
                let event = match events.next()? {
                    Ok(event) => event,
                    Err(error) => return Some(Err(error)),
                };
                match event.body {
                    AgentEvent::TextDelta(_) | AgentEvent::ReasoningDelta(_) | AgentEvent::ToolOutput(_) => {}
                    AgentEvent::TurnStarted(_) => {
                        let number = inherited + event.turn.unwrap_or(0);
                        turn.push(event);
                        return Some(Ok(Self::of(number, turn.iter().rev(), root)));
                    }
                    _ => turn.push(event),
                }
            }
        })
    }

    /// That of a turn which was undone.
    pub(crate) fn forgotten(self) -> Self {
        Self { text: String::new(), ..self }
    }

    /// A turn in which nothing happened matters only when the user took its prompt to another engine.
    fn is_worth_telling(&self, engine: &str) -> bool {
        self.acted || (self.engine != engine && !self.cancelled)
    }

    fn of<'a>(number: u32, events: impl Iterator<Item = &'a Event>, root: &Path) -> Self {
        let (mut engine, mut prompt, mut answer, mut ending) = ("", String::new(), "", String::new());
        let (mut files, mut commands) = (Vec::new(), Vec::<(&str, String)>::new());
        let (mut acted, mut cancelled, mut refused) = (false, false, false);
        for event in events {
            match &event.body {
                AgentEvent::TurnStarted(start) => (engine, prompt) = (&start.engine, start.prompt.clone()),
                AgentEvent::EngineSwitched(switch) => engine = &switch.to,
                AgentEvent::Steered(steer) => prompt = paragraphs([&prompt, &steer.text]),
                AgentEvent::TextCompleted(text) if event.agent.is_none() => (answer, acted) = (&text.text, true),
                AgentEvent::ToolStarted(tool) => {
                    acted = true;
                    commands.extend(tool.command.as_ref().map(|command| (tool.id.as_str(), summary(command, 200))));
                }
                AgentEvent::ToolCompleted(tool) => {
                    if let Some((_, command)) = commands.iter_mut().rfind(|(id, _)| *id == tool.id) {
                        command.push_str(match tool.status {
                            ToolStatus::Ok => "",
                            ToolStatus::Denied => " (denied, not run)",
                            ToolStatus::Cancelled => " (cancelled)",
                            _ => " (failed)",
                        });
                    }
                    for change in tool.changes.iter().filter(|_| tool.status == ToolStatus::Ok) {
                        let path = change.path.strip_prefix(root).unwrap_or(&change.path).display();
                        let note = if change.kind == ChangeKind::Delete { " (deleted)" } else { "" };
                        files.extend(Some(format!("{path}{note}")).filter(|file| !files.contains(file)));
                    }
                }
                AgentEvent::TurnEnded(end) => {
                    cancelled = end.outcome == Outcome::Cancelled;
                    refused = end.error.as_ref().is_some_and(|error| error.kind == ErrorKind::PromptRefused);
                    ending = match &end.error {
                        Some(error) => format!("The turn failed: {}", summary(&error.message, 200)),
                        None if cancelled => "The user cancelled the turn.".to_owned(),
                        None => end.output.as_ref().filter(|_| answer.is_empty()).map_or_else(String::new, |output| {
                            quoted("The structured answer:", &output.to_string(), ANSWER_CHARS)
                        }),
                    };
                }
                _ => {}
            }
        }
        let text = paragraphs([
            format!("## Turn {number}, on {engine}"),
            quoted("The user wrote:", &prompt, PROMPT_CHARS),
            listed("Commands run:", commands.into_iter().map(|(_, command)| command).collect()),
            listed("Files changed:", files),
            quoted("The answer:", answer, ANSWER_CHARS),
            ending,
        ]);
        let text = if refused && !acted { String::new() } else { text };
        Self { number, engine: engine.to_owned(), acted, cancelled, text }
    }
}

/// Quoted, so that a heading in an old message cannot pass for one of the handoff's own.
pub(super) fn quoted(label: &str, text: &str, chars: usize) -> String {
    if text.is_empty() {
        return String::new();
    }
    format!("{label}\n> {}", cut_middle(text, chars).as_deref().unwrap_or(text).trim_end().replace('\n', "\n> "))
}

fn listed(label: &str, mut items: Vec<String>) -> String {
    if items.len() > LIST_ITEMS {
        let earlier = items.len() - LIST_ITEMS;
        items.splice(..earlier, [format!("[{earlier} earlier ones are left out.]")]);
    }
    if items.is_empty() { String::new() } else { format!("{label}\n- {}", items.join("\n- ")) }
}
