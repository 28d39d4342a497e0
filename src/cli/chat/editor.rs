//! Reading prompts, with line editing and history.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use rustix::termios::{self, OptionalActions, Termios};
use rustyline::{Config, DefaultEditor};

use crate::cli::output::or_log;

pub struct Editor {
    editor: Arc<Mutex<DefaultEditor>>,
    /// `None` in an ephemeral session.
    history_file: Option<PathBuf>,
    /// The terminal as it was, since a signal may end the command in the middle of a read.
    settings: Option<Termios>,
}

impl Editor {
    pub fn new(history_file: Option<PathBuf>) -> Result<Self> {
        let mut editor = DefaultEditor::with_config(Config::builder().max_history_size(1000)?.build())?;
        // History is a convenience: a file that is missing or cannot be written must not stop the chat.
        let earlier = history_file.as_ref().filter(|path| path.exists());
        or_log(earlier.map_or(Ok(()), |path| editor.load_history(path)), "read the chat history");
        Ok(Self { editor: Arc::new(Mutex::new(editor)), history_file, settings: termios::tcgetattr(io::stdin()).ok() })
    }

    /// One entry. A line that ends with a backslash goes on in the next.
    pub async fn read(&self, prompt: String) -> rustyline::Result<String> {
        let (editor, history_file) = (self.editor.clone(), self.history_file.clone());
        let read = move || {
            let mut editor = editor.lock().unwrap_or_else(PoisonError::into_inner);
            let mut text = editor.readline(&prompt)?;
            while text.ends_with('\\') {
                text.pop();
                text = format!("{text}\n{}", editor.readline("… ")?);
            }
            editor.add_history_entry(&text)?;
            or_log(history_file.map_or(Ok(()), |path| editor.append_history(&path)), "save the chat history");
            Ok(text)
        };
        tokio::task::spawn_blocking(read).await.map_err(io::Error::other)?
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        if let Some(settings) = &self.settings {
            or_log(termios::tcsetattr(io::stdin(), OptionalActions::Now, settings), "restore the terminal");
        }
    }
}
