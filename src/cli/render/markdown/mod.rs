//! Markdown for a terminal, while it streams.
//!
//! A line of the source is settled once it has ended, and a table once it is whole. What is settled is printed once and
//! scrolls away like any output. The rest is a preview, which is drawn again as it grows.

mod layout;
mod row;
mod table;

use self::layout::Layout;
use self::row::{LongWords, Row};

#[derive(Default)]
pub struct Markdown {
    /// The text from the start of the first block that may still grow.
    source: String,
    /// How many of its lines have been given out as settled.
    settled: usize,
}

impl Markdown {
    pub fn push(&mut self, text: &str) {
        self.source.extend(text.chars().filter(|character| *character != '\r'));
    }

    pub fn is_empty(&self) -> bool {
        self.source.is_empty()
    }

    /// The painted rows that have become final since the last call, each with its newline.
    pub fn settle(&mut self, width: usize) -> String {
        let ended = &self.source[..self.source.rfind('\n').map_or(0, |offset| offset + 1)];
        let layout = Layout::of(ended, width, self.settled);
        let lines = layout.starts.len() - 1;
        let end = match layout.last_table {
            Some((first, last)) if last + 1 == lines => first,
            // The next line may show it to be a table's heading.
            _ if ended.lines().next_back().is_some_and(|line| line.contains('|')) => lines - 1,
            _ => lines,
        };
        let end = end.max(self.settled);
        // Whole blocks that are settled need not be parsed again.
        let kept = layout.blocks.iter().copied().rfind(|line| *line < end).unwrap_or(0);
        self.source.drain(..layout.starts[kept]);
        self.settled = end - kept;
        layout.rows.range(..end).flat_map(|(_, rows)| rows).map(|row| row.painted() + "\n").collect()
    }

    /// The last `height` painted rows of what is not settled. None is wider than `width`.
    pub fn preview(&self, width: usize, height: usize) -> Vec<String> {
        let rows: Vec<_> = self.rest(width).flat_map(|row| row.wrap(width, LongWords::Split)).collect();
        rows[rows.len().saturating_sub(height)..].iter().map(Row::painted).collect()
    }

    /// All the rows that are left, each with its newline.
    pub fn finish(self, width: usize) -> String {
        self.rest(width).map(|row| row.painted() + "\n").collect()
    }

    fn rest(&self, width: usize) -> impl Iterator<Item = Row> {
        let newline = if self.source.is_empty() || self.source.ends_with('\n') { "" } else { "\n" };
        Layout::of(&format!("{}{newline}", self.source), width, self.settled).rows.into_values().flatten()
    }
}
