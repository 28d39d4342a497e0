//! Changes to files, for a person.

use std::path::Path;

use kinet::event::{Change, ChangeKind, Restored, Reverted};

use crate::cli::output::{BAD, DIM, GOOD, PLAIN, counted, paint, warning};

/// `+3 -1`
pub fn line_counts(changes: &[Change]) -> String {
    let count = |sign| {
        let diffs = changes.iter().filter_map(|change| change.diff.as_deref());
        let lines = diffs.flat_map(|diff| diff.lines().skip_while(|line| !line.starts_with("@@")));
        lines.filter(|line| line.starts_with(sign)).count()
    };
    format!("+{} -{}", count('+'), count('-'))
}

/// `2 files +3 -1`
pub fn summary(changes: &[Change]) -> String {
    format!("{} {}", counted(changes.len(), "file"), line_counts(changes))
}

/// What an undo or a redo did or, if it `is_planned`, would do.
pub fn reverted(Reverted { turns, redo, files: restored, .. }: &Reverted, cwd: &Path, is_planned: bool) -> String {
    let numbers: Vec<_> = turns.iter().map(u32::to_string).collect();
    let verb = match (is_planned, redo) {
        (true, false) => "This would undo",
        (true, true) => "This would redo",
        (false, false) => "Undid",
        (false, true) => "Redid",
    };
    format!("{verb} turn{} {}.{}", if turns.len() == 1 { "" } else { "s" }, numbers.join(", "), files(restored, cwd))
}

/// A line for each file, each after a newline.
pub fn files(Restored { changes, left, .. }: &Restored, cwd: &Path) -> String {
    let name = |path: &Path| path.strip_prefix(cwd).unwrap_or(path).to_string_lossy().replace('\n', "\u{240a}");
    let line = |change: &Change| {
        let (style, verb) = match change.kind {
            ChangeKind::Add => (GOOD, "add   "),
            ChangeKind::Delete => (BAD, "delete"),
            ChangeKind::Move => (PLAIN, "move  "),
            _ => (PLAIN, "change"),
        };
        let from = change.from.as_deref().map(|from| format!("{} → ", name(from))).unwrap_or_default();
        let counts =
            change.diff.as_ref().map(|_| paint(DIM, &format!("  {}", line_counts(std::slice::from_ref(change)))));
        format!("\n  {}{}", paint(style, &format!("{verb} {from}{}", name(&change.path))), counts.unwrap_or_default())
    };
    let stays =
        |path| warning(&format!("{} stays as it is, since it is too large, ignored or not writable.", name(path)));
    changes.iter().map(line).chain(left.iter().map(|path| format!("\n{}", stays(path)))).collect()
}
