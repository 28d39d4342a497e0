//! A row of styled text, and wrapping it to a width.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::cli::output::{paint, printable};

/// Chinese and Japanese break between any two characters, but no row starts with one of these.
const CLOSERS: &str = "，。、；：？！）」』】》";

#[derive(Clone, Default)]
pub struct Row(Vec<(char, Style)>);

/// What becomes of a word that is wider than the row.
#[derive(Clone, Copy, PartialEq)]
pub enum LongWords {
    /// The terminal wraps it, so that a URL or a path can still be clicked or copied.
    Overflow,
    Split,
}

impl Row {
    pub fn of(style: Style, text: &str) -> Self {
        let mut row = Self::default();
        row.push(style, text);
        row
    }

    /// The text is made inert here, after parsing, since an entity such as `&#27;` stands for a control character.
    pub fn push(&mut self, style: Style, text: &str) {
        self.0
            .extend(printable(text).chars().map(|character| (if character == '\n' { ' ' } else { character }, style)));
    }

    pub fn join(mut self, more: &Self) -> Self {
        self.0.extend(&more.0);
        self
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(character, _)| character).collect::<String>().width()
    }

    pub fn painted(&self) -> String {
        let runs = self.0.chunk_by(|one, next| one.1 == next.1);
        runs.map(|run| paint(run[0].1, &run.iter().map(|(character, _)| character).collect::<String>())).collect()
    }

    /// One row or more. A tab counts, and comes out, as a space.
    pub fn wrap(&self, width: usize, long_words: LongWords) -> Vec<Self> {
        let cells: Vec<_> = self.0.iter().map(|&(it, style)| (if it == '\t' { ' ' } else { it }, style)).collect();
        let columns = |index: usize| cells[index].0.width().unwrap_or(0);
        let may_start_row = |index: usize| {
            let (before, own) = (cells[index - 1].0, cells[index].0);
            let is_gap = before == ' ' || columns(index - 1) > 1 || columns(index) > 1;
            is_gap && own != ' ' && columns(index) > 0 && !CLOSERS.contains(own)
        };
        let (mut rows, mut start, mut last_gap, mut used) = (Vec::new(), 0, 0, 0);
        for index in 0..cells.len() {
            if index > start && may_start_row(index) {
                last_gap = index;
            }
            let is_full = used + columns(index) > width && cells[index].0 != ' ' && index > start;
            if is_full && (last_gap > start || long_words == LongWords::Split) {
                let end = if last_gap > start { last_gap } else { index };
                rows.push(Self::trimmed(&cells[start..end]));
                (start, used) = (end, (end..index).map(columns).sum());
            }
            used += columns(index);
        }
        rows.push(Self::trimmed(&cells[start..]));
        rows
    }

    fn trimmed(cells: &[(char, Style)]) -> Self {
        Self(cells[..cells.iter().rposition(|(character, _)| *character != ' ').map_or(0, |last| last + 1)].to_vec())
    }
}
