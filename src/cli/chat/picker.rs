//! Picking a stored session: words narrow the list, and the arrows move through it.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use kinet::{Runner, SessionInfo};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::{Hint, Hinter};
use rustyline::history::DefaultHistory;
use rustyline::validate::Validator;
use rustyline::{
    Cmd, ConditionalEventHandler, Config, Event, EventContext, EventHandler, KeyCode, KeyEvent, Modifiers,
};

use crate::cli::output::{ago, clip, counted, terminal_size};

const MOST_ROWS: usize = 10;
/// How long the rest of an arrow's sequence may take to follow its Escape.
const ESCAPE_MS: u16 = 50;

/// The id that the user picks, if any. The sessions of `cwd` come first, and `current` is left out.
pub async fn pick(runner: &Runner, cwd: &Path, current: Option<&str>) -> Result<Option<String>> {
    let is_capable = io::stdin().is_terminal() && io::stdout().is_terminal();
    let is_capable = is_capable && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    ensure!(is_capable, "picking a session needs a terminal. Give the id that `kinet sessions list` shows.");
    let mut sessions = runner.sessions()?;
    sessions.retain(|info| info.turns > 0 && info.damaged.is_none() && Some(&*info.id) != current);
    ensure!(!sessions.is_empty(), "there is no earlier session to go on with. Each chat with a prompt stores one.");
    sessions.sort_by_key(|info| !info.cwd.starts_with(cwd));
    let choices = sessions.into_iter().map(|info| Choice { label: label(&info, cwd), id: info.id }).collect();
    let picker = Picker(Arc::new(Mutex::new(List { choices, ..List::default() })));
    tokio::task::spawn_blocking(move || picker.ask()).await?
}

fn label(SessionInfo { updated, engine, turns, cwd, title, .. }: &SessionInfo, here: &Path) -> [String; 2] {
    let folder = cwd.file_name().filter(|_| cwd != here).map(|name| format!(" · in {}", name.to_string_lossy()));
    let turns = counted(turns, "turn");
    [title.clone(), format!(" · {} · {engine} · {turns}{}", ago(*updated), folder.unwrap_or_default())]
}

struct Choice {
    id: String,
    /// The title, and the facts that follow it.
    label: [String; 2],
}

#[derive(Default)]
struct List {
    choices: Vec<Choice>,
    words: String,
    /// Counted among the choices that match.
    selected: usize,
    is_given_up: bool,
}

impl List {
    fn matching(&self) -> Vec<&Choice> {
        let words = self.words.to_lowercase();
        let matches = |choice: &&Choice| {
            let label = choice.label.concat().to_lowercase();
            words.split_whitespace().all(|word| label.contains(word))
                || (words.len() > 3 && choice.id.starts_with(&words))
        };
        self.choices.iter().filter(matches).collect()
    }

    fn narrow(&mut self, words: &str) {
        if self.words != words {
            (self.words, self.selected) = (words.to_owned(), 0);
        }
        self.selected = self.selected.min(self.matching().len().saturating_sub(1));
    }

    fn rows(&self) -> String {
        let (matching, (columns, lines)) = (self.matching(), terminal_size());
        let (room, height) = (columns.saturating_sub(3), lines.saturating_sub(3).clamp(1, MOST_ROWS));
        let row = |(index, Choice { label: [title, facts], .. }): (usize, &&Choice)| {
            let title = clip(title, room.saturating_sub(facts.chars().count()).max(room * 2 / 3));
            let text = clip(&format!("{title}{facts}").replace(['\n', '\t'], " "), room);
            format!("\n{} {text}", if index == self.selected { '❯' } else { ' ' })
        };
        let shown = matching.iter().enumerate().skip((self.selected + 1).saturating_sub(height)).take(height);
        let footer = format!("{} of {} · type to search · ↑ ↓ Enter · Esc leaves", matching.len(), self.choices.len());
        format!("{}\n  {}", shown.map(row).collect::<String>(), clip(&footer, room))
    }
}

/// The list is the line editor's hint, which it draws below the words and takes away at the end.
#[derive(Clone)]
struct Picker(Arc<Mutex<List>>);

impl Picker {
    fn list(&self) -> MutexGuard<'_, List> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask(self) -> Result<Option<String>> {
        let config = Config::builder().keyseq_timeout(Some(ESCAPE_MS)).build();
        let mut editor = rustyline::Editor::<Self, DefaultHistory>::with_config(config)?;
        editor.set_helper(Some(self.clone()));
        editor.bind_sequence(Event::Any, EventHandler::Conditional(Box::new(self.clone())));
        match editor.readline("Session: ") {
            Ok(words) => self.list().narrow(&words),
            Err(ReadlineError::Eof | ReadlineError::Interrupted) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        let list = self.list();
        Ok(list.matching().get(list.selected).filter(|_| !list.is_given_up).map(|choice| choice.id.clone()))
    }
}

impl ConditionalEventHandler for Picker {
    fn handle(&self, event: &Event, _: rustyline::RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let mut list = self.list();
        list.narrow(context.line());
        match *event.get(0)? {
            KeyEvent(KeyCode::Up, _) => list.selected = list.selected.saturating_sub(1),
            KeyEvent(KeyCode::Down | KeyCode::Tab, _) => list.selected += 1,
            KeyEvent(KeyCode::Enter, _) if list.matching().is_empty() => {}
            KeyEvent(KeyCode::Esc, _) | KeyEvent(KeyCode::Char('C' | 'c'), Modifiers::CTRL) => {
                list.is_given_up = true;
                return Some(Cmd::AcceptLine);
            }
            _ => return None,
        }
        Some(Cmd::Repaint)
    }
}

struct Rows(String);

impl Hint for Rows {
    fn display(&self) -> &str {
        &self.0
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Picker {
    type Hint = Rows;

    fn hint(&self, words: &str, _: usize, _: &rustyline::Context) -> Option<Rows> {
        let mut list = self.list();
        list.narrow(words);
        Some(Rows(list.rows()))
    }
}

impl Completer for Picker {
    type Candidate = String;
}

impl Highlighter for Picker {}

impl Validator for Picker {}

impl rustyline::Helper for Picker {}
