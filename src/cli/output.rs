//! What the commands print with: colours, tables and numbers. Other people's text never acts on the terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use anstyle::{AnsiColor, Style};
use rustix::termios::tcgetwinsize;
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const ASK: Style = AnsiColor::Cyan.on_default().bold();

/// `text` with control characters shown as symbols, so that it can neither move the cursor nor reorder a command.
pub fn printable(text: &str) -> String {
    let shown = |character: char| match character {
        '\n' | '\t' => character,
        '\0'..='\u{1f}' => char::from_u32(0x2400 + u32::from(character)).unwrap_or(char::REPLACEMENT_CHARACTER),
        '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.replace("\r\n", "\n").chars().map(shown).collect()
}

/// Inert `text` in a style. The stream that it is written to drops the style where colour is off.
pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

/// Inert `text`, cut to at most `width` columns.
pub fn clip(text: &str, width: usize) -> String {
    let (text, mut used) = (printable(text), 0);
    if text.width() <= width {
        return text;
    }
    let fits = |character: &char| {
        used += character.width().unwrap_or(1);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// The terminal's columns and rows as they are now, or the usual ones.
pub fn terminal_size() -> (usize, usize) {
    let size = tcgetwinsize(io::stdout()).or_else(|_| tcgetwinsize(io::stderr())).ok();
    size.filter(|size| size.ws_col > 0 && size.ws_row > 0)
        .map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
}

/// The style of a line in a hunk.
pub fn diff_style(line: &str) -> Style {
    match line.as_bytes() {
        [b'@' | b'\\', ..] => DIM,
        [b'+', ..] => GOOD,
        [b'-', ..] => BAD,
        _ => PLAIN,
    }
}

/// A unified diff, coloured.
pub fn diff(diff: &str) -> String {
    // Within a hunk, `--- x` is a line that was removed, and not the name of a file.
    let mut in_hunk = false;
    let painted = |line: &str| {
        in_hunk = line.starts_with("@@") || (in_hunk && !line.starts_with("diff "));
        format!("  {}\n", paint(if in_hunk { diff_style(line) } else { DIM }, line))
    };
    diff.lines().map(painted).collect()
}

/// `12,345`
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 file`, `2 files`
pub fn counted(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The name that an enum's value has in JSON.
pub fn name_of(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

/// How long ago a time in Unix milliseconds was.
pub fn ago(millis: u64) -> String {
    seconds_ago(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(millis / 1000))
}

pub fn seconds_ago(seconds: u64) -> String {
    match seconds {
        0..60 => "just now".to_owned(),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

/// For a failure that is no reason to stop.
pub fn or_log<T>(result: Result<T, impl Display>, action: &str) {
    if let Err(error) = result {
        tracing::warn!("cannot {action}: {error}");
    }
}

/// Writes painted text to stderr. What cannot be shown there is no reason to stop a turn.
pub fn show(text: &str) {
    or_log(anstream::stderr().write_all(text.as_bytes()), "write to stderr");
}

/// Writes a quiet line to stderr.
pub fn hint(text: &str) {
    show(&format!("{}\n", paint(DIM, text)));
}

/// Writes a line to stdout.
pub fn say(line: &str) -> io::Result<()> {
    writeln!(anstream::stdout(), "{line}")
}

pub fn warning(message: &str) -> String {
    format!("{} {}", paint(WARN, "warning:"), printable(message))
}

pub fn print_warning(message: &str) {
    show(&(warning(message) + "\n"));
}

pub fn print_error(message: &str) {
    show(&format!("{} {}\n", paint(BAD, "error:"), printable(message)));
}

/// Prints a value as one line of JSON.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut line = Vec::new();
    kinet::event::write_json_line(value, &mut line);
    io::stdout().write_all(&line)
}

/// Prints rows in columns. The cells may be painted already; the last column is not padded.
pub fn print_table(rows: impl IntoIterator<Item = impl Into<Vec<String>>>) -> io::Result<()> {
    let rows: Vec<Vec<String>> = rows.into_iter().map(Into::into).collect();
    let width = |cell: &String| anstream::adapter::strip_str(cell).map(str::width).sum::<usize>();
    let column_width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(column_width).collect();
    let pad = |(cell, room): (&String, &usize)| format!("{cell}{}", " ".repeat(room + 2 - width(cell)));
    let line = |row: &Vec<String>| row.iter().zip(&widths).map(pad).collect::<String>().trim_end().to_owned() + "\n";
    anstream::stdout().write_all(rows.iter().map(line).collect::<String>().as_bytes())
}

/// Prints entries as a JSON array, or as a table with a heading.
pub fn print_list<T: Serialize, const COLUMNS: usize>(
    entries: &[T],
    json: bool,
    if_empty: &str,
    heading: [&str; COLUMNS],
    row: impl Fn(&T) -> [String; COLUMNS],
) -> io::Result<()> {
    let rows = entries.iter().map(|entry| row(entry).map(|cell| printable(&cell)));
    match entries {
        _ if json => print_json(&entries),
        [] => writeln!(io::stderr(), "{if_empty}"),
        _ => print_table([heading.map(|title| paint(DIM, title))].into_iter().chain(rows)),
    }
}
