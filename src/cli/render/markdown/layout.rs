//! Markdown as rows for a terminal. Each row is filed under the line of the source that it comes from.

use std::collections::BTreeMap;
use std::mem::take;
use std::ops::Range;

use anstyle::{AnsiColor, Style};
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

use super::row::{LongWords, Row};
use super::table::Table;
use crate::cli::output::{BOLD, DIM, PLAIN, diff_style};

const CODE: Style = AnsiColor::Cyan.on_default();
const HEADING: Style = AnsiColor::Magenta.on_default().bold();
/// However deep a list is nested, its text keeps this many columns.
const LEAST_ROOM: usize = 10;

#[derive(Default)]
pub struct Layout {
    pub rows: BTreeMap<usize, Vec<Row>>,
    /// The line on which the last table begins, and that on which it ends.
    pub last_table: Option<(usize, usize)>,
    /// The line on which each top-level block begins.
    pub blocks: Vec<usize>,
    /// The offset of each line.
    pub starts: Vec<usize>,
}

/// What stands at the left of a quote's or an item's rows.
struct Margin {
    /// An item's bullet, until its first row has it.
    first: Option<Row>,
    later: Row,
}

#[derive(Default)]
struct Writer<'a> {
    source: &'a str,
    width: usize,
    /// The first line whose rows are wanted.
    from: usize,
    layout: Layout,
    /// The text that is not yet in a row, and its line.
    text: Row,
    line: Option<usize>,
    /// The style inside each tag that is open, and what follows its text.
    open: Vec<(Style, Option<String>)>,
    margins: Vec<Margin>,
    /// For each open list that is numbered, the next number.
    lists: Vec<Option<u64>>,
    /// The language of the open code block.
    code: Option<String>,
    table: Option<Table>,
    /// The offset at which the table's latest cell ends.
    cells_end: usize,
}

impl Layout {
    /// The rows of the lines of `source`, from the line `from` on. Its last line is ended, as all others are.
    pub fn of(source: &str, width: usize, from: usize) -> Self {
        let starts = [0].into_iter().chain(source.match_indices('\n').map(|(offset, _)| offset + 1)).collect();
        let mut writer =
            Writer { source, width, from, layout: Self { starts, ..Self::default() }, ..Writer::default() };
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
        let mut events = Parser::new_ext(source, options).into_offset_iter();
        events.by_ref().for_each(|(event, range)| writer.take(event, range));
        // A reference's URL is in no event, and may come long after its link is on the screen.
        for (_, definition) in events.reference_definitions().iter() {
            writer.put(writer.line_at(definition.span.start), [Row::of(DIM, &source[definition.span.clone()])]);
        }
        let mut layout = writer.layout;
        for (line, text) in
            source.lines().enumerate().skip(from).filter(|(_, it)| it.trim_matches(['>', ' ', '\t']).is_empty())
        {
            layout.rows.entry(line).or_insert_with(|| vec![Row::of(DIM, &text.trim_end().replace('>', "│"))]);
        }
        layout
    }
}

impl Writer<'_> {
    fn take(&mut self, event: Event, range: Range<usize>) {
        let (line, last) = (self.line_at(range.start), self.line_at(range.end.saturating_sub(1)));
        if self.open.is_empty() {
            self.layout.blocks.push(line);
        }
        match event {
            Event::Start(tag) => self.start(tag, range),
            Event::End(tag) => self.end(tag, range),
            Event::Text(text) if self.code.is_some() => self.code_lines(line, &text),
            Event::Html(text) => self.code_lines(line, &text),
            Event::Text(text) | Event::InlineHtml(text) => self.write(last, self.style(), &text),
            Event::Code(text) => self.write(last, CODE.effects(self.style().get_effects()), &text),
            Event::SoftBreak | Event::HardBreak => self.end_text(),
            Event::TaskListMarker(is_done) => self.write(line, DIM, if is_done { "[x] " } else { "[ ] " }),
            Event::Rule => self.put(line, [Row::of(DIM, &"─".repeat(self.room()))]),
            _ => self.write(line, self.style(), &self.source[range]),
        }
    }

    fn start(&mut self, tag: Tag, range: Range<usize>) {
        let (line, outer, mut after) = (self.line_at(range.start), self.style(), None);
        let style = match &tag {
            Tag::Emphasis => outer.italic(),
            Tag::Strong => outer.bold(),
            Tag::Strikethrough => outer.strikethrough(),
            Tag::Link { .. } | Tag::Image { .. } => outer.underline(),
            Tag::TableCell => outer,
            block => {
                self.end_text();
                match block {
                    Tag::Heading { level: HeadingLevel::H1, .. } => HEADING.underline(),
                    Tag::Heading { level: HeadingLevel::H2, .. } => HEADING,
                    Tag::Heading { .. } | Tag::TableHead => BOLD,
                    _ => outer,
                }
            }
        };
        match tag {
            // Its brackets stay, so that it reads the same whether or not its definition has come yet.
            Tag::Link { link_type: LinkType::Reference | LinkType::Collapsed | LinkType::Shortcut, .. } => {
                self.write(line, DIM, "[");
                let written = &self.source[range];
                after = Some(written.rfind("][").map_or("]", |label| &written[label..]).to_owned());
            }
            Tag::Link { link_type: LinkType::Inline, dest_url, .. } | Tag::Image { dest_url, .. } => {
                after = (!self.source[range].starts_with(&format!("[{dest_url}]"))).then(|| format!(" ({dest_url})"));
            }
            Tag::BlockQuote(_) => self.margins.push(Margin { first: None, later: Row::of(DIM, "│ ") }),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                let bullet = Row::of(DIM, &number.map_or_else(|| "• ".to_owned(), |number| format!("{number}. ")));
                self.margins.push(Margin { later: Row::of(PLAIN, &" ".repeat(bullet.width())), first: Some(bullet) });
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(language)) => {
                self.put(line, [Row::of(DIM, &format!("```{language}"))]);
                self.code = Some(language.into_string());
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(String::new()),
            Tag::Table(alignments) => self.table = Some(Table { alignments, records: Vec::new() }),
            Tag::TableHead | Tag::TableRow => self.table.iter_mut().for_each(|table| table.records.push(Vec::new())),
            _ => {}
        }
        self.open.push((style, after));
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        let (first, last) = (self.line_at(range.start), self.line_at(range.end.saturating_sub(1)));
        if let Some((_, Some(after))) = self.open.pop() {
            self.write(last, DIM, &after);
        }
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image => {}
            TagEnd::TableCell => {
                self.cells_end = range.end;
                let (cell, _) = (take(&mut self.text), self.line.take());
                self.table.iter_mut().filter_map(|it| it.records.last_mut()).for_each(|cells| cells.push(cell.clone()));
            }
            TagEnd::TableRow => {
                // The parser drops the cells that the heading has no column for, as after a `|` in a span of code.
                let excess = self.source.get(self.cells_end..range.end).unwrap_or_default().trim();
                let excess = excess.strip_suffix('|').unwrap_or(excess).trim_end();
                let cell = self.table.as_mut().and_then(|table| table.records.last_mut()?.last_mut());
                cell.into_iter().for_each(|cell| cell.push(PLAIN, excess));
            }
            TagEnd::Table => {
                self.layout.last_table = Some((first, last));
                let rows = self.table.take().map(|table| table.rows(self.room()));
                self.put(first, rows.unwrap_or_default());
            }
            TagEnd::CodeBlock => {
                self.code = None;
                // The only line of a block that has no row by now is its closing fence.
                if !self.layout.rows.contains_key(&last) {
                    self.put(last, [Row::of(DIM, "```")]);
                }
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_text();
                if self.margins.last().is_some_and(|margin| margin.first.is_some()) {
                    self.put(first, [Row::default()]);
                }
                self.margins.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            _ => self.end_text(),
        }
    }

    fn write(&mut self, line: usize, style: Style, text: &str) {
        // Filed under its last line, so that a span of code which ends on a later line is not taken for shown.
        self.line = Some(line);
        self.text.push(style, text);
    }

    fn end_text(&mut self) {
        let text = take(&mut self.text);
        if let Some(line) = self.line.take() {
            self.put(line, text.wrap(self.room(), LongWords::Overflow));
        }
    }

    /// Code is left for the terminal to wrap, so that a copy of it is exact.
    fn code_lines(&mut self, first: usize, code: &str) {
        let is_diff = matches!(self.code.as_deref(), Some("diff" | "patch"));
        for (line, text) in (first..).zip(code.split_inclusive('\n')) {
            if line >= self.from {
                let style = if is_diff { diff_style(text) } else { PLAIN };
                self.text.push(style, text.trim_end_matches('\n'));
            }
            // A line may come in parts, as it does after half a tab.
            if text.ends_with('\n') {
                let row = take(&mut self.text);
                self.put(line, [row]);
            }
        }
    }

    fn put(&mut self, line: usize, rows: impl IntoIterator<Item = Row>) {
        for row in rows {
            let add = |left: Row, margin: &mut Margin| left.join(margin.first.take().as_ref().unwrap_or(&margin.later));
            let left = self.margins.iter_mut().fold(Row::default(), add);
            if line >= self.from {
                self.layout.rows.entry(line).or_default().push(left.join(&row));
            }
        }
    }

    fn style(&self) -> Style {
        self.open.last().map_or(PLAIN, |(style, _)| *style)
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.margins.iter().map(|margin| margin.later.width()).sum()).max(LEAST_ROOM)
    }

    fn line_at(&self, offset: usize) -> usize {
        self.layout.starts.partition_point(|start| *start <= offset).saturating_sub(1)
    }
}
