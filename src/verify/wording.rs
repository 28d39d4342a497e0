//! Recognising a text in a request, whichever way an engine has reshaped it.

/// The lines of a text that are not blank, without the space around them.
pub(super) fn lines(text: &str) -> Vec<&str> {
    // An engine leaves a BOM in place, and its cut may fall inside a character.
    let is_noise = |character: char| character.is_whitespace() || matches!(character, '\u{feff}' | '\u{fffd}');
    text.split(['\n', '\r']).map(|line| line.trim_matches(is_noise)).filter(|line| !line.is_empty()).collect()
}

/// A text as a run of whole lines.
pub(super) struct Wording<'a>(Vec<Part<'a>>);

/// Lines that arrive as `written`, or of which only `kept` does.
struct Part<'a> {
    written: Vec<&'a str>,
    kept: Option<&'a str>,
}

impl<'a> Wording<'a> {
    /// A text that has to arrive line for line.
    pub fn exact(text: &'a str) -> Self {
        Self(lines(text).into_iter().map(|line| Part { written: vec![line], kept: Some(line) }).collect())
    }

    /// A file that may arrive without its front matter and its HTML comments.
    pub fn of_file(text: &'a str) -> Self {
        let lines = lines(text);
        let mut rest = lines.as_slice();
        let mut parts = Vec::new();
        while let Some(first) = rest.first() {
            let front_matter = || rest[1..].iter().position(|line| *line == "---").map(|end| (end + 2, ""));
            let comment = || rest.iter().enumerate().find_map(|(at, line)| Some((at + 1, line.split_once("-->")?.1)));
            let strippable = match *first {
                "---" if parts.is_empty() => front_matter(),
                _ if first.starts_with("<!--") => comment(),
                _ => None,
            };
            let (length, kept) = strippable.map_or((1, *first), |(length, after)| (length, past_comments(after)));
            parts.push(Part { written: rest[..length].to_vec(), kept: Some(kept).filter(|kept| !kept.is_empty()) });
            rest = &rest[length..];
        }
        Self(parts)
    }

    /// The lines that no engine strips.
    pub fn essence(&self) -> Vec<&'a str> {
        self.0.iter().filter_map(|part| part.kept).collect()
    }

    /// Two texts with the same words say the same.
    pub fn words(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter_map(|part| part.kept).flat_map(str::split_whitespace)
    }

    /// How many lines it takes up, if `request` starts with it. `None` stands for a line that is spoken for.
    pub fn length_at(&self, request: &[Option<&str>]) -> Option<usize> {
        let mut length = 0;
        let mut says_something = false;
        for Part { written, kept } in &self.0 {
            let rest = &request[length..];
            if rest.iter().copied().take(written.len()).eq(written.iter().copied().map(Some)) {
                length += written.len();
            } else if kept.is_some() {
                rest.first().filter(|line| *line == kept)?;
                length += 1;
            }
            says_something |= kept.is_some();
        }
        says_something.then_some(length)
    }
}

fn past_comments(mut text: &str) -> &str {
    while let Some((_, after)) = text.trim().strip_prefix("<!--").and_then(|comment| comment.split_once("-->")) {
        text = after;
    }
    text.trim()
}
