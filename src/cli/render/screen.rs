//! Streamed text, whole lines and a spinner, sharing one terminal.

use std::io::{self, IsTerminal, Write};
use std::mem::take;
use std::time::Duration;

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressStyle};

use super::markdown::Markdown;
use crate::cli::output::{clip, printable, say, show, terminal_size};

/// Columns kept free at the right, so that an echoed ^C cannot wrap a row that is to be erased.
const MARGIN: usize = 2;

#[derive(Default)]
pub struct Screen {
    /// Whether lines go to stdout with the text, as in a transcript, or to stderr.
    lines_on_stdout: bool,
    /// Whether lines go to a terminal.
    pub is_terminal: bool,
    pub is_animated: bool,
    spinner: Option<ProgressBar>,
    mid_line: bool,
    /// Without styles the marks are all that shows emphasis, so the text then stays as it was written.
    renders_markdown: bool,
    markdown: Markdown,
    /// The rows of the preview. The cursor is at the end of the last.
    preview: Vec<String>,
}

impl Screen {
    pub fn new(lines_on_stdout: bool) -> Self {
        let is_terminal = if lines_on_stdout { io::stdout().is_terminal() } else { io::stderr().is_terminal() };
        Self {
            lines_on_stdout,
            is_terminal,
            is_animated: !lines_on_stdout && is_terminal && AutoStream::choice(&io::stderr()) != ColorChoice::Never,
            spinner: None,
            mid_line: false,
            renders_markdown: io::stdout().is_terminal() && AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            markdown: Markdown::default(),
            preview: Vec::new(),
        }
    }

    /// More of the agent's text, on stdout.
    pub fn text(&mut self, text: &str) -> io::Result<()> {
        self.stop_spinner();
        if self.renders_markdown {
            self.markdown.push(text);
            return Ok(());
        }
        self.mid_line = if text.is_empty() { self.mid_line } else { !text.ends_with('\n') };
        io::stdout().write_all(printable(text).as_bytes())
    }

    /// The agent's text is whole, or will never be.
    pub fn end_text(&mut self) -> io::Result<()> {
        let rest = take(&mut self.markdown).finish(text_width());
        self.draw(&rest, Vec::new())?;
        self.end_line()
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

    /// Leaves the cursor at the start of an empty line. A preview makes way until the next flush.
    pub fn end_line(&mut self) -> io::Result<()> {
        self.text(if self.mid_line { "\n" } else { "" })?;
        let settled = self.markdown.settle(text_width());
        self.draw(&settled, Vec::new())
    }

    /// Shows all the text so far.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.markdown.is_empty() {
            return io::stdout().flush();
        }
        let settled = self.markdown.settle(text_width());
        // The cursor cannot go back up to a row that has left the screen.
        let preview = self.markdown.preview(text_width(), terminal_size().1.saturating_sub(2).max(1));
        self.draw(&settled, preview)
    }

    /// Shows what is going on, unless text is streaming.
    pub fn spin(&mut self, activity: &str) {
        if !self.is_animated || self.mid_line || !self.markdown.is_empty() {
            return;
        }
        let spinner = self.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner:.cyan} {msg:.dim}");
            let spinner = style.into_iter().fold(ProgressBar::new_spinner(), ProgressBar::with_style);
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        spinner.set_message(clip(&activity.replace(['\n', '\t'], " "), text_width().saturating_sub(3)));
    }

    /// Puts `settled` and a new preview in place of the old preview, in one write.
    fn draw(&mut self, settled: &str, preview: Vec<String>) -> io::Result<()> {
        // Rows that stay as they are need no drawing, which spares a slow link and the eye.
        let same = self.preview.iter().zip(&preview).take_while(|(old, new)| settled.is_empty() && old == new).count();
        if !settled.is_empty() || preview != self.preview {
            let kept = same.min(self.preview.len().min(preview.len()).saturating_sub(1));
            let mut output = match self.preview.len() - kept {
                0 => String::new(),
                1 => "\r\x1b[K".to_owned(),
                rows => format!("\r\x1b[K{}", "\x1b[A\x1b[K".repeat(rows - 1)),
            };
            output += settled;
            if !preview.is_empty() {
                // With wrapping off, each row takes one line even where the terminal measures an emoji otherwise.
                output += &format!("\x1b[?7l{}\x1b[?7h", preview[kept..].join("\n"));
            }
            self.preview = preview;
            io::stdout().write_all(output.as_bytes())?;
        }
        io::stdout().flush()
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

fn text_width() -> usize {
    terminal_size().0.saturating_sub(MARGIN)
}
