//! Two views of one stream: for a person, and JSON lines.

mod changes;
mod details;
mod human;
mod markdown;
mod screen;

use std::io::{self, Write};

use kinet::Event;

pub use self::changes::{files, reverted, summary};
pub use self::human::{Human, tool_call};

pub trait Renderer {
    fn render(&mut self, event: &Event) -> io::Result<()>;

    /// No event is ready, so whatever is buffered should be seen.
    fn flush(&mut self) -> io::Result<()>;

    /// The person is about to be asked something, on a line of their own.
    fn make_way(&mut self) -> io::Result<()> {
        self.flush()
    }
}

/// Prints a whole text as an answer is printed.
pub fn print_markdown(text: &str) -> io::Result<()> {
    let mut screen = screen::Screen::new(true);
    screen.text(text)?;
    screen.end_text()
}

const BUFFER_BYTES: usize = 64 << 10;

/// One JSON object a line, on stdout.
#[derive(Default)]
pub struct JsonLines {
    buffer: Vec<u8>,
}

impl Renderer for JsonLines {
    fn render(&mut self, event: &Event) -> io::Result<()> {
        event.write_line(&mut self.buffer);
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let written = io::stdout().write_all(&self.buffer);
        self.buffer.clear();
        self.buffer.shrink_to(2 * BUFFER_BYTES);
        written
    }
}
