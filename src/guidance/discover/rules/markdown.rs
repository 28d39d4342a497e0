//! Telling prose from code and comments.

use super::front_matter;

/// Each line with its line end, and whether it belongs to a fenced block of code.
fn lines(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let mut open: Option<&str> = None;
    text.split_inclusive('\n').map(move |line| {
        let start = line.trim_start_matches([' ', '\t', '>']);
        let start = start.strip_prefix("- ").filter(|_| open.is_none()).unwrap_or(start);
        let mark = if start.starts_with('~') { '~' } else { '`' };
        let (fence, rest) = start.split_at(start.len() - start.trim_start_matches(mark).len());
        let was_open = open.is_some();
        match open {
            Some(opening) if fence.starts_with(opening) && rest.trim().is_empty() => open = None,
            None if fence.len() >= 3 && !rest.contains('`') => open = Some(fence),
            _ => {}
        }
        (line, was_open || open.is_some())
    })
}

/// The text without its front matter, or the HTML comments that begin a line outside code.
pub(super) fn plain(text: &str) -> String {
    let (mut kept, mut comment) = (String::new(), String::new());
    for (line, is_code) in lines(front_matter::parse(text).body) {
        if comment.is_empty() && (is_code || line.starts_with("    ") || !line.trim_start().starts_with("<!--")) {
            kept.push_str(line);
        } else if let Some((_, after)) = line.split_once("-->") {
            comment.clear();
            kept.push_str(after.trim_start());
        } else {
            comment.push_str(line);
        }
    }
    // A comment that never ends is not one.
    (kept + &comment).trim().to_owned()
}

/// The text outside code and comments.
pub(super) fn prose(text: &str) -> String {
    let mut outside_blocks = String::new();
    let (mut may_start_code, mut in_list) = (true, false);
    for (line, is_fenced) in lines(text) {
        let (is_blank, is_indented) = (line.trim().is_empty(), line.starts_with("    ") || line.starts_with('\t'));
        if !is_blank && !line.starts_with([' ', '\t']) {
            let marker = line.trim_start_matches(|c: char| c.is_ascii_digit());
            in_list = ["- ", "* ", "+ ", ". ", ") "].iter().any(|start| marker.starts_with(start));
        }
        let is_code = is_fenced || (is_indented && may_start_code && !in_list);
        may_start_code = is_blank || is_code || line.starts_with('#');
        outside_blocks.push_str(if is_code || is_blank { "\n" } else { line });
    }
    let paragraphs: Vec<_> = outside_blocks.split("\n\n").map(without_code_spans).collect();
    let text = paragraphs.join("\n");
    let mut parts = text.split("<!--");
    let first = parts.next();
    let rest = parts.map(|part| part.split_once("-->").map_or(part, |(_, after)| after));
    first.into_iter().chain(rest).collect::<Vec<_>>().join(" ")
}

fn without_code_spans(paragraph: &str) -> String {
    let (mut kept, mut rest) = (String::new(), paragraph);
    while let Some(start) = rest.find('`') {
        let inside = rest[start..].trim_start_matches('`');
        let ticks = &rest[start..rest.len() - inside.len()];
        kept.push_str(&rest[..start]);
        kept.push(' ');
        rest = inside.split_once(ticks).map_or(inside, |(_, after)| after);
    }
    kept + rest
}
