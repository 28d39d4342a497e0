//! What a document is about, from how it starts.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::base::text::summary;

const TITLE_CHARS: usize = 80;
const SENTENCE_CHARS: usize = 160;

/// The first heading, and the first sentence that is prose: not a badge, a row of links, HTML, a list or code.
pub(in crate::guidance::discover) fn title_and_first_sentence(markdown: &str) -> (Option<String>, Option<String>) {
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
        | Options::ENABLE_TABLES
        | Options::ENABLE_GFM;
    let (mut title, mut words, mut has_prose) = (None, String::new(), false);
    let (mut links, mut hidden) = (0, 0);
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Start(Tag::Image { .. } | Tag::List(_) | Tag::Table(_)) => hidden += 1,
            Event::End(TagEnd::Image | TagEnd::List(_) | TagEnd::Table) => hidden -= 1,
            _ if hidden > 0 => {}
            Event::Start(Tag::Heading { .. } | Tag::Paragraph) => (words, has_prose) = (String::new(), false),
            Event::Start(Tag::Link { .. }) => links += 1,
            Event::End(TagEnd::Link) => links -= 1,
            Event::Text(text) | Event::Code(text) => {
                has_prose |= links == 0 && text.contains(char::is_alphabetic);
                words += &text;
            }
            Event::SoftBreak | Event::HardBreak => words.push(' '),
            Event::Html(html) if title.is_none() && html.contains("<h1") => {
                title = tidy(&without_tags(&html), TITLE_CHARS)
            }
            Event::End(TagEnd::Heading(_)) if title.is_none() => title = tidy(&words, TITLE_CHARS),
            // AsciiDoc's title.
            Event::End(TagEnd::Paragraph) if title.is_none() && words.starts_with("= ") => {
                title = tidy(&words[2..], TITLE_CHARS)
            }
            Event::End(TagEnd::Paragraph) if has_prose && is_sentence(&words) => {
                return (title, tidy(first_sentence(&words), SENTENCE_CHARS));
            }
            _ => {}
        }
    }
    (title, None)
}

/// Passes over directives, and the `Date: …` and `Accepted` that a decision record opens with.
fn is_sentence(words: &str) -> bool {
    let is_markup =
        ["..", ":", "[!", "import ", "Date:", "Status:", "|"].iter().any(|start| words.trim_start().starts_with(start));
    !is_markup && (words.trim().contains(' ') || !words.is_ascii() || words.ends_with('.'))
}

fn first_sentence(words: &str) -> &str {
    let ends_sentence = |&(at, mark): &(usize, char)| match mark {
        '。' | '！' | '？' => true,
        '.' | '!' | '?' => {
            words[at + 1..].starts_with(' ')
                && !["e.g", "i.e", " vs", " etc"].iter().any(|short| words[..at].ends_with(short))
        }
        _ => false,
    };
    words.char_indices().find(ends_sentence).map_or(words, |(at, mark)| &words[..at + mark.len_utf8()])
}

fn without_tags(html: &str) -> String {
    html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect()
}

fn tidy(words: &str, chars: usize) -> Option<String> {
    Some(summary(&words.split_whitespace().collect::<Vec<_>>().join(" "), chars)).filter(|words| !words.is_empty())
}

#[cfg(test)]
mod tests {
    use super::title_and_first_sentence;

    #[test]
    fn the_first_sentence_is_prose() {
        let cases = [
            ("# Shop\n\nSells *tea*, e.g. sencha. And more.", "Shop", "Sells tea, e.g. sencha."),
            ("# Shop [![ci](a.svg)](b)\n\n[![ci](a.svg)](b) ![x](y)\n\nSells\ntea.", "Shop", "Sells tea."),
            (
                "<h1 align=center>Shop</h1>\n<p><img src=x></p>\n\n[Docs](a) | [中文](b)\n\nSells `tea`.",
                "Shop",
                "Sells tea.",
            ),
            ("---\nlayout: page\n---\n# 茶店\n\n- [目录](#a)\n\n我们卖茶。还有别的。", "茶店", "我们卖茶。"),
            ("Shop\n====\n\n.. image:: x\n\n```\ncode here\n```\n\nSells tea.", "Shop", "Sells tea."),
            (
                "# 1. Use cents\n\nDate: 2026-01-02\n\n## Status\n\nAccepted\n\nFloats round.",
                "1. Use cents",
                "Floats round.",
            ),
        ];
        for (markdown, title, sentence) in cases {
            assert_eq!(title_and_first_sentence(markdown), (Some(title.to_owned()), Some(sentence.to_owned())));
        }
    }
}
