//! Front matter as people write it. Much of it is not valid YAML, so it is read line by line.

use std::collections::BTreeMap;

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
        let text = match unquoted(&joined) {
            Some(inner) if joined.starts_with('"') => inner.replace("\\\"", "\""),
            Some(inner) => inner.replace("''", "'"),
            None => joined,
        };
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
        let joined = lines.join(",");
        let items = split_commas(flow_list(&joined).unwrap_or(&joined));
        let patterns = items.into_iter().map(|item| item.trim().trim_matches(['"', '\'']).trim());
        patterns.filter(|pattern| !pattern.is_empty()).map(str::to_owned).collect()
    }
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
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
