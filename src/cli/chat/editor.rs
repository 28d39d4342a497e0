//! Reading prompts, with line editing, history and completion.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use rustix::termios::{self, OptionalActions, Termios};
use rustyline::history::DefaultHistory;
use rustyline::{Cmd, CompletionType, ConditionalEventHandler, Config, EventContext, EventHandler, KeyEvent};

use super::completion::Completion;
use crate::cli::output::{ASK, or_log, paint, printable};

type Lines = rustyline::Editor<Completion, DefaultHistory>;

pub struct Editor {
    lines: Arc<Mutex<Lines>>,
    /// `None` in an ephemeral session.
    history_file: Option<PathBuf>,
    wants_external: Arc<AtomicBool>,
    /// The terminal as it was, since a signal may end the command in the middle of a read.
    settings: Option<Termios>,
}

pub enum Entry {
    Whole(String),
    /// The start of a prompt, to be finished in the user's own editor.
    Begun(String),
}

/// Ends the line, and notes that this key did.
struct Marking(Arc<AtomicBool>);

impl ConditionalEventHandler for Marking {
    fn handle(&self, _: &rustyline::Event, _: rustyline::RepeatCount, _: bool, _: &EventContext) -> Option<Cmd> {
        self.0.store(true, Ordering::Relaxed);
        Some(Cmd::AcceptLine)
    }
}

impl Editor {
    pub fn new(history_file: Option<PathBuf>) -> Result<Self> {
        let config = Config::builder().max_history_size(1000)?.completion_type(CompletionType::List);
        let mut lines = Lines::with_config(config.completion_show_all_if_ambiguous(true).build())?;
        let wants_external = Arc::<AtomicBool>::default();
        lines.bind_sequence(KeyEvent::ctrl('G'), EventHandler::Conditional(Box::new(Marking(wants_external.clone()))));
        // History is a convenience: a file that is missing or cannot be written must not stop the chat.
        let earlier = history_file.as_ref().filter(|path| path.exists());
        or_log(earlier.map_or(Ok(()), |path| lines.load_history(path)), "read the chat history");
        let settings = termios::tcgetattr(io::stdin()).ok();
        Ok(Self { lines: Arc::new(Mutex::new(lines)), history_file, wants_external, settings })
    }

    /// One entry, which starts as `draft`. A line that ends with a backslash goes on in the next.
    pub async fn read(&self, label: String, draft: String, completion: Completion) -> rustyline::Result<Entry> {
        let (lines, wants_external) = (self.lines.clone(), self.wants_external.clone());
        let read = move || {
            let mut lines = lines.lock().unwrap_or_else(PoisonError::into_inner);
            lines.set_helper(Some(completion));
            let prompt = (format!("{}> ", printable(&label)), format!("{} ", paint(ASK, &format!("{label}>"))));
            let mut text = lines.readline_with_initial(&prompt, (&printable(&draft), ""))?;
            loop {
                if wants_external.swap(false, Ordering::Relaxed) {
                    return rustyline::Result::Ok(Entry::Begun(text));
                }
                let Some(start) = text.strip_suffix('\\') else { return Ok(Entry::Whole(text)) };
                text = format!("{start}\n{}", lines.readline("… ")?);
            }
        };
        let entry = tokio::task::spawn_blocking(read).await.map_err(io::Error::other)??;
        let (Entry::Whole(text) | Entry::Begun(text)) = &entry;
        self.remember(text);
        Ok(entry)
    }

    /// Adds to the history.
    pub fn remember(&self, text: &str) {
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        or_log(lines.add_history_entry(text), "add to the chat history");
        or_log(self.history_file.as_ref().map_or(Ok(()), |path| lines.append_history(path)), "save the chat history");
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        if let Some(settings) = &self.settings {
            or_log(termios::tcsetattr(io::stdin(), OptionalActions::Now, settings), "restore the terminal");
        }
    }
}
