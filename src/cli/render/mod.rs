//! Two views of one stream: for a person, and JSON lines.

mod human;
mod json;
mod screen;
pub mod style;
mod words;

use std::io::{self, Write};

pub use human::Human;
pub use json::JsonLines;
use kinet::Event;
pub use words::{ago, count, name_of, seconds_ago};

pub trait Renderer {
    fn render(&mut self, event: &Event) -> io::Result<()>;

    /// No event is ready, so whatever is buffered should be seen.
    fn flush(&mut self) -> io::Result<()>;

    /// The person is about to be asked something, on a line of their own.
    fn make_way(&mut self) -> io::Result<()> {
        self.flush()
    }
}

pub fn for_session(is_json: bool, session: &kinet::Session) -> Box<dyn Renderer> {
    if is_json { Box::new(JsonLines::default()) } else { Box::new(Human::live(session.is_stored())) }
}

pub fn print_error(message: &str) {
    let _ = writeln!(anstream::stderr(), "{} {}", style::paint(style::BAD, "error:"), style::printable(message));
}

/// Prints a value as one line of JSON.
pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let mut line = Vec::new();
    kinet::event::write_json_line(value, &mut line);
    io::stdout().write_all(&line)
}

/// Prints rows in columns. The cells may be painted already; the last column is not padded.
pub fn print_table(rows: &[Vec<String>]) -> io::Result<()> {
    let width =
        |cell: &String| unicode_width::UnicodeWidthStr::width(anstream::adapter::strip_str(cell).to_string().as_str());
    let column_width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(column_width).collect();
    let mut out = anstream::stdout().lock();
    for row in rows {
        let padded =
            row.iter().zip(&widths).map(|(cell, room)| format!("{cell}{}", " ".repeat(room + 2 - width(cell))));
        writeln!(out, "{}", padded.collect::<String>().trim_end())?;
    }
    Ok(())
}
