//! A table, fitted to a width.

use pulldown_cmark::Alignment;

use super::row::{LongWords, Row};
use crate::cli::output::{DIM, PLAIN};

const GAP: &str = " │ ";
const GAP_WIDTH: usize = 3;
/// Text in a narrower column is harder to read than a list of fields.
const LEAST_WIDTH: usize = 10;

pub struct Table {
    pub alignments: Vec<Alignment>,
    /// The heading, and then the body.
    pub records: Vec<Vec<Row>>,
}

impl Table {
    pub fn rows(&self, room: usize) -> Vec<Row> {
        let widest = |column| self.records.iter().filter_map(|cells| cells.get(column)).map(Row::width).max();
        let natural: Vec<_> = (0..self.alignments.len()).map(|column| widest(column).unwrap_or(0)).collect();
        let total = |cap: usize| natural.iter().map(|width| cap.min(*width) + GAP_WIDTH).sum::<usize>();
        let Some(cap) = (LEAST_WIDTH..=room).rev().find(|cap| total(*cap) <= room + GAP_WIDTH) else {
            return self.as_fields(room);
        };
        let widths: Vec<_> = natural.iter().map(|width| cap.min(*width)).collect();
        let rule = Row::of(DIM, &widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─"));
        let mut rows = Vec::new();
        for (index, cells) in self.records.iter().enumerate() {
            // Where cells wrap, only a rule shows where a record ends.
            if index == 1 || (index > 1 && widths != natural) {
                rows.push(rule.clone());
            }
            rows.extend(self.side_by_side(cells, &widths));
        }
        rows
    }

    fn side_by_side(&self, cells: &[Row], widths: &[usize]) -> Vec<Row> {
        let wrapped: Vec<_> =
            cells.iter().zip(widths).map(|(cell, width)| cell.wrap(*width, LongWords::Split)).collect();
        let row = |index: usize| {
            let mut row = Row::default();
            for (column, ((parts, width), alignment)) in wrapped.iter().zip(widths).zip(&self.alignments).enumerate() {
                let part = parts.get(index).cloned().unwrap_or_default();
                let spare = width.saturating_sub(part.width());
                let before = match alignment {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                row.push(DIM, if column == 0 { "" } else { GAP });
                row.push(PLAIN, &" ".repeat(before));
                row = row.join(&part);
                row.push(PLAIN, &" ".repeat(if column + 1 < widths.len() { spare - before } else { 0 }));
            }
            row
        };
        (0..wrapped.iter().map(Vec::len).max().unwrap_or(0)).map(row).collect()
    }

    /// Each record as lines of `heading: cell`.
    fn as_fields(&self, room: usize) -> Vec<Row> {
        let field = |(name, cell): (&Row, &Row)| name.clone().join(&Row::of(DIM, ": ")).join(cell);
        let fields: Vec<Vec<Row>> = match &self.records[..] {
            [heading, body @ ..] if !body.is_empty() => {
                body.iter().map(|cells| heading.iter().zip(cells).map(field).collect()).collect()
            }
            only_heading => only_heading.to_vec(),
        };
        fields.join(&Row::default()).iter().flat_map(|row| row.wrap(room, LongWords::Overflow)).collect()
    }
}
