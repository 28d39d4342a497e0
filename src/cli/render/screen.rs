//! Streamed text, whole lines and a spinner, sharing one terminal.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::output::{printable, say, show};

#[derive(Default)]
pub struct Screen {
    /// Whether lines go to stdout with the text, as in a transcript, or to stderr.
    lines_on_stdout: bool,
    pub is_animated: bool,
    spinner: Option<ProgressBar>,
    mid_line: bool,
}

impl Screen {
    pub fn new(lines_on_stdout: bool) -> Self {
        let has_colour = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
        let is_animated = !lines_on_stdout && has_colour && io::stderr().is_terminal();
        Self { lines_on_stdout, is_animated, spinner: None, mid_line: false }
    }

    /// More of the agent's text, on stdout.
    pub fn text(&mut self, text: &str) -> io::Result<()> {
        self.stop_spinner();
        self.mid_line = if text.is_empty() { self.mid_line } else { !text.ends_with('\n') };
        io::stdout().write_all(printable(text).as_bytes())
    }

    /// A line that is painted already.
    pub fn line(&mut self, line: &str) -> io::Result<()> {
        self.end_line()?;
        if self.lines_on_stdout {
            return say(line);
        }
        show(&format!("{line}\n"));
        Ok(())
    }

    /// Leaves the cursor at the start of an empty line.
    pub fn end_line(&mut self) -> io::Result<()> {
        self.text(if self.mid_line { "\n" } else { "" })?;
        io::stdout().flush()
    }

    /// Shows what is going on, unless text is streaming.
    pub fn spin(&mut self, activity: &str) {
        if !self.is_animated || self.mid_line {
            return;
        }
        let spinner = self.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner:.cyan} {msg:.dim}");
            let spinner = style.into_iter().fold(ProgressBar::new_spinner(), ProgressBar::with_style);
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        // Short, so that an echoed ^C cannot wrap the line and leave it behind.
        spinner.set_message(printable(activity).replace(['\n', '\t'], " ").chars().take(64).collect::<String>());
    }

    fn stop_spinner(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.stop_spinner();
    }
}
