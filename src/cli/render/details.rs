//! What a terminal shows below a tool call: an edit's diff, or the end of a command's output.

use std::path::Path;

use kinet::event::Change;

use crate::cli::output::{BOLD, DIM, clip, counted, diff_style, paint, terminal_size};

const DIFF_LINES: usize = 40;
const TAIL_LINES: usize = 5;
const INDENT: &str = "  ";

/// The hunks of each change, as painted lines.
pub fn diffs(changes: &[Change], cwd: &Path) -> Vec<String> {
    let mut lines = Vec::new();
    for change in changes {
        if changes.len() > 1 {
            let name = change.path.strip_prefix(cwd).unwrap_or(&change.path).to_string_lossy();
            lines.push(format!("{INDENT}{}", paint(BOLD, &name)));
        }
        let diff = change.diff.as_deref().unwrap_or_default();
        let mut hunks = diff.lines().skip_while(|line| !line.starts_with("@@"));
        let shown = hunks.by_ref().take(DIFF_LINES);
        lines.extend(shown.map(|line| format!("{INDENT}{}", paint(diff_style(line), &clip(line, 3 * room())))));
        match hunks.count() {
            _ if change.truncated => lines.push(note("… the diff is longer than this")),
            0 => {}
            more => lines.push(note(&format!("… {}", counted(more, "more line")))),
        }
    }
    lines
}

/// The last lines of a command's output, painted.
pub fn tail(output: &str) -> Vec<String> {
    let all: Vec<_> = output.trim_end().lines().collect();
    let (earlier, last) = all.split_at(all.len().saturating_sub(TAIL_LINES));
    let gap = (!earlier.is_empty()).then(|| format!("… {}", counted(earlier.len(), "earlier line")));
    gap.into_iter().chain(last.iter().map(|line| as_seen(line))).map(|line| note(&format!("│ {line}"))).collect()
}

/// The last line of some output that says anything.
pub fn last_line(output: &str) -> Option<String> {
    output.lines().rev().map(as_seen).find(|line| !line.trim().is_empty())
}

/// A line of output without its colours, and as its last carriage return left it.
fn as_seen(line: &str) -> String {
    anstream::adapter::strip_str(line.trim_end().rsplit('\r').next().unwrap_or_default()).to_string()
}

fn note(text: &str) -> String {
    format!("{INDENT}{}", paint(DIM, &clip(&text.replace('\t', "    "), room())))
}

fn room() -> usize {
    terminal_size().0.saturating_sub(INDENT.len())
}
