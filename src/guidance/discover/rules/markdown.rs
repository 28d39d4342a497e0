//! Telling prose from code and comments.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

use super::front_matter;

/// The text without its front matter, or the HTML comments that begin a line outside code.
pub(super) fn plain(text: &str) -> String {
    let body = front_matter::parse(text).body;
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
