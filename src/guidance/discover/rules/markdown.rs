//! Telling a file's prose from its front matter, its code and its comments.

use std::collections::BTreeMap;
use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

/// The keys with which some tool says when a rule applies.
pub(super) const CONDITION_KEYS: [&str; 5] = ["alwaysApply", "globs", "applyTo", "paths", "trigger"];

#[derive(Debug, Default)]
pub(in crate::guidance::discover) struct Document<'a> {
    fields: BTreeMap<&'a str, Vec<&'a str>>,
    /// What follows the front matter, trimmed.
    pub body: &'a str,
    /// Which `---` is missing from what looks like front matter.
    pub missing_fence: Option<&'static str>,
}

/// Much front matter, as people write it, is not valid YAML, so it is read line by line.
pub(in crate::guidance::discover) fn parse(text: &str) -> Document<'_> {
    let text = text.trim();
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    let opening = lines.clone().next().filter(|line| is_fence(line));
    let mut read = opening.and_then(|_| lines.next()).map_or(0, str::len);
    let mut document = Document { body: text, ..Document::default() };
    let (mut fields, mut current, mut is_closed) = (BTreeMap::<_, Vec<_>>::new(), None, false);
    let mut has_comment = false;
    for line in lines {
        read += line.len();
        if is_fence(line) {
            is_closed = true;
            break;
        }
        match (key_and_value(line), current) {
            (Some((key, value)), _) => {
                fields.insert(key, vec![value]);
                current = Some(key);
            }
            _ if line.trim().is_empty() => {}
            _ if line.starts_with('#') => has_comment = true,
            (None, Some(key)) => fields.entry(key).or_default().push(line.trim()),
            // Prose, so the `---` above it is a ruled line.
            (None, None) => return document,
        }
    }
    let has_condition = CONDITION_KEYS.iter().any(|key| fields.contains_key(key));
    match (opening.is_some(), is_closed) {
        // With no key, a `#` line is a heading.
        (true, true) if fields.is_empty() && has_comment => {}
        (true, true) => (document.fields, document.body) = (fields, text[read..].trim()),
        (true, false) if has_condition => document.missing_fence = Some("closing"),
        (false, true) if has_condition => document.missing_fence = Some("opening"),
        _ => {}
    }
    document
}

fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once(':')?;
    let key = key.trim_end();
    let is_key = key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    is_key.then(|| (key, value.trim()))
}

impl Document<'_> {
    /// The lines of a value, without comments or a `>` or `|` marker.
    fn lines(&self, key: &str) -> Vec<&str> {
        match self.fields.get(key).map(Vec::as_slice).unwrap_or_default() {
            [">" | ">-" | ">+" | "|" | "|-" | "|+", rest @ ..] => rest.to_vec(),
            ["null" | "~"] => Vec::new(),
            lines => lines.iter().map(|line| without_comment(line)).filter(|line| !line.is_empty()).collect(),
        }
    }

    /// A value as one line of text. `None` if it is absent or empty.
    pub(in crate::guidance::discover) fn text(&self, key: &str) -> Option<String> {
        let joined = self.lines(key).join(" ");
        let inside = |quote: char| joined.strip_prefix(quote)?.strip_suffix(quote);
        let unquoted = inside('"').map(|inner| inner.replace("\\\"", "\""));
        let text = unquoted.or_else(|| Some(inside('\'')?.replace("''", "'"))).unwrap_or(joined);
        (!text.trim().is_empty()).then(|| text.trim().to_owned())
    }

    /// Whether a value is written as a list, even an empty one.
    pub(super) fn is_list(&self, key: &str) -> bool {
        let lines = self.lines(key);
        lines.first().is_some_and(|line| line.starts_with("- ")) || flow_list(&lines.join(",")).is_some()
    }

    /// A value as patterns, from a list or from text with commas.
    pub(super) fn patterns(&self, key: &str) -> Vec<String> {
        let lines: Vec<_> = self.lines(key).iter().map(|line| line.strip_prefix("- ").unwrap_or(line)).collect();
        let joined =
            ["' and '", "' or '", "\" and \"", "\" or \""].iter().fold(lines.join(","), |all, it| all.replace(it, ","));
        let items = split_commas(flow_list(&joined).unwrap_or(&joined));
        let patterns = items.into_iter().map(|item| item.trim().trim_matches(['"', '\'']).trim());
        patterns.filter(|pattern| !pattern.is_empty()).map(str::to_owned).collect()
    }
}

/// What is inside `[…]`, unless the first bracket opens a character class, as in `[0-9]*.[ch]`.
fn flow_list(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('[')?.strip_suffix(']')?;
    inner.matches(['[', ']']).next().is_none_or(|first| first == "[").then_some(inner)
}

fn without_comment(line: &str) -> &str {
    let (mut quote, mut previous) = (None, ' ');
    for (at, c) in line.char_indices() {
        match (c, quote) {
            ('"' | '\'', None) if " [,".contains(previous) => quote = Some(c),
            (_, Some(open)) if c == open && previous != '\\' => quote = None,
            ('#', None) if previous.is_whitespace() => return line[..at].trim_end(),
            _ => {}
        }
        previous = c;
    }
    line
}

/// Splits at the commas that are outside braces.
fn split_commas(text: &str) -> Vec<&str> {
    let mut depth = 0_usize;
    let is_separator = |c| {
        match c {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        c == ',' && depth == 0
    };
    text.split(is_separator).collect()
}

/// The text without its front matter, or the HTML comments that begin a line outside code.
pub(super) fn plain(text: &str) -> String {
    let body = parse(text).body;
    let blocks = Parser::new(body).into_offset_iter().filter(|(event, _)| *event == Event::Start(Tag::HtmlBlock));
    let leading_comments = blocks.filter_map(|(_, block)| {
        let comment = comments(body, block.clone()).next()?;
        let line_start = body[..comment.start].rfind('\n').map_or(0, |end| end + 1);
        let rest = body[comment.end..block.end].trim_start();
        body[line_start..comment.start].trim().is_empty().then(|| line_start..block.end - rest.len())
    });
    replace(body, leading_comments, "").trim().to_owned()
}

/// The text outside code and comments, as it was written.
pub(super) fn prose(text: &str) -> String {
    let hidden = Parser::new(text).into_offset_iter().flat_map(|(event, range)| match event {
        Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => vec![range],
        Event::InlineHtml(_) | Event::Start(Tag::HtmlBlock) => comments(text, range).collect(),
        _ => Vec::new(),
    });
    replace(text, hidden, " ")
}

/// The comments in a stretch of HTML. One that never ends is not one.
fn comments(text: &str, mut html: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = html.start + text[html.clone()].find("<!--")?;
        html.start = start + text[start..html.end].find("-->")? + "-->".len();
        Some(start..html.start)
    })
}

/// `text` with `filler` in place of each of `ranges`, which are in order.
fn replace(text: &str, ranges: impl Iterator<Item = Range<usize>>, filler: &str) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for range in ranges {
        kept.extend([&text[from..range.start.max(from)], filler]);
        from = range.end.max(from);
    }
    kept + &text[from..]
}

/// What must hold of a rule's front matter, for the property tests and the fuzzer.
#[cfg(any(test, fuzzing))]
pub(crate) fn check_properties(bytes: &[u8]) {
    let Some(text) = crate::base::text::decode(bytes) else { return };
    assert!(plain(&text).len().max(prose(&text).len()) <= text.len());
    let document = parse(&text);
    let taken = text.trim().strip_suffix(document.body).expect("the body is the end of the file").trim_end();
    let fences = taken.lines().filter(|line| line.trim_end() == "---").count();
    let is_fenced = fences == 2 && taken.starts_with("---") && taken.ends_with("---");
    assert!(taken.is_empty() || is_fenced, "{taken:?} was taken for front matter");

    let values = |document: &Document<'_>| {
        let keys = CONDITION_KEYS.into_iter().chain(["description"]);
        keys.map(|key| (document.text(key), document.is_list(key), document.patterns(key))).collect::<Vec<_>>()
    };
    for (value, _, patterns) in values(&document) {
        assert!(value.iter().chain(&patterns).all(|value| !value.trim().is_empty() && !value.contains('\n')));
        assert!(!taken.is_empty() || value.is_none() && patterns.is_empty(), "a value came from the body");
    }
    assert_eq!(values(&parse(&text.replace('\n', "\r\n"))), values(&document), "line ends change a value");
}

#[cfg(test)]
mod tests {
    use super::plain;

    #[test]
    fn only_a_finished_comment_that_begins_a_line_is_dropped() {
        assert_eq!(plain("One\n<!-- a\n\nb --> Two\n  <!-- c -->\nThree"), "One\nTwo\nThree");
        for kept in ["One <!-- a -->", "```\n<!-- a -->\n```", "One\n\n    <!-- a -->", "> <!-- a -->", "<!-- a\nOne"] {
            assert_eq!(plain(kept), kept);
        }
    }
}
