//! A unified diff as the pairs of old and new text that the protocol wants.

use agent_client_protocol_schema::v1 as acp;

use super::markdown::literal;
use crate::event::{Change, ChangeKind};

#[derive(Debug, Default, PartialEq)]
struct Hunk {
    line: Option<u32>,
    old: String,
    new: String,
}

/// One pair for each hunk. The file is not read: by now, or in a replay, it may hold something else.
pub(super) fn content(change: &Change) -> Vec<acp::ToolCallContent> {
    let pair = |hunk: Hunk| {
        let old = (change.kind != ChangeKind::Add).then_some(hunk.old);
        acp::Diff::new(change.path.to_string_lossy().into_owned(), hunk.new).old_text(old).into()
    };
    let mut content: Vec<acp::ToolCallContent> = hunks(change).into_iter().map(pair).collect();
    let path = change.path.display();
    let remark = match (&change.from, change.kind) {
        (Some(from), _) => Some(format!("Move {} to {path}", from.display())),
        (_, ChangeKind::Delete) => Some(format!("Delete {path}")),
        _ => content.is_empty().then(|| format!("Write {path}")),
    };
    let cut = change.truncated.then(|| format!("The diff of {path} is too long to show in full."));
    content.extend(remark.into_iter().chain(cut).map(|remark| literal(&remark).into()));
    content
}

pub(super) fn location(change: &Change) -> acp::ToolCallLocation {
    let line = hunks(change).first().and_then(|hunk| hunk.line);
    acp::ToolCallLocation::new(change.path.to_string_lossy().into_owned()).line(line)
}

fn hunks(change: &Change) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let mut lines = change.diff.as_deref().unwrap_or_default().split_inclusive('\n').peekable();
    while let Some(mut line) = lines.next() {
        if line.starts_with("@@") {
            let start = line.split_once('+').and_then(|(_, rest)| rest.split([',', ' ']).next()?.parse().ok());
            hunks.push(Hunk { line: start, ..Hunk::default() });
            continue;
        }
        // "\ No newline at end of file"
        if lines.next_if(|next| next.starts_with('\\')).is_some() {
            line = line.strip_suffix('\n').unwrap_or(line);
        }
        let (Some(hunk), Some((sign, text))) = (hunks.last_mut(), line.split_at_checked(1)) else { continue };
        if matches!(sign, " " | "-") {
            hunk.old += text;
        }
        if matches!(sign, " " | "+") {
            hunk.new += text;
        }
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hunk_gives_back_both_texts() {
        for (old, new) in [("a\nb\n", "a\nc\n"), ("-- a\n@@ b", "++ a\n@@ b\n"), ("é\r\n\n", "\\\r\n\nè")] {
            let expected = Hunk { line: Some(1), old: old.to_owned(), new: new.to_owned() };
            assert_eq!(hunks(&Change::between("/file", Some(old), Some(new))), [expected]);
        }
    }
}
