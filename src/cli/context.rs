//! `kinet context`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use kinet::blocks::{PieceReport, PieceStatus};
use kinet::{ContextReport, Definition, Runner, SessionSpec};

use super::options::{GuidanceOptions, session};
use super::render::style::{BOLD, DIM, GOOD, PLAIN, WARN, paint, printable};
use super::render::{count, name_of, print_json, print_table, seconds_ago};
use super::status::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// The engine to report for; it need not be installed [default: the config's, else the first installed]
    #[arg(short, long, value_name = "NAME")]
    engine: Option<String>,
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Print the text that would be sent; with --json, add it as `text`
    #[arg(long)]
    print: bool,
    #[command(flatten, next_help_heading = "Guidance")]
    guidance: GuidanceOptions,
}

pub fn main(arguments: Arguments) -> Result<Status> {
    let mut spec = SessionSpec::default();
    (spec.engine, spec.cwd) = (arguments.engine, arguments.cwd);
    arguments.guidance.add_to(&mut spec)?;
    let report = session(&Runner::new()?, spec).context_report()?;
    match (arguments.json, arguments.print) {
        (true, true) => print_json(&WithText { text: &report.text, report: &report })?,
        (true, false) => print_json(&report)?,
        (false, true) => {
            print_warnings(&mut anstream::stderr(), &report)?;
            report.text.lines().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?;
        }
        (false, false) => print_report(&report)?,
    }
    Ok(Status::Completed)
}

#[derive(serde::Serialize)]
struct WithText<'a> {
    #[serde(flatten)]
    report: &'a ContextReport,
    text: &'a str,
}

pub fn print_report(report: &ContextReport) -> io::Result<()> {
    let mut out = anstream::stdout();
    let root = report.root.display();
    let place = match (&report.part, report.in_repository) {
        (Some(part), _) => format!("{part}/ in the repository {root}"),
        (None, true) => format!("{root}, the root of its repository"),
        (None, false) => format!("{root}, outside any repository"),
    };
    let mut facts = vec![
        ["Folder", &place].map(printable),
        ["Engine", &format!("{}, by {}", report.engine, report.channel)].map(printable),
    ];
    if report.suggest_root {
        facts.push(
            ["Beside it", &format!("{}. Open the root for a task that spans them.", report.other_parts.join(", "))]
                .map(printable),
        );
    }
    let index = match (&report.index.path, report.index.age_seconds) {
        (Some(path), Some(age)) => format!("{}, written {}", path.display(), seconds_ago(age)),
        (Some(_), None) => "not built yet; a session or `kinet index` builds it".to_owned(),
        (None, _) => "none".to_owned(),
    };
    facts.push(["Index", &index].map(printable));
    print_table(&facts.into_iter().map(|[label, fact]| vec![paint(DIM, &label), fact]).collect::<Vec<_>>())?;

    let sent = count(report.pieces.iter().map(|piece| piece.sent_chars as u64).sum());
    section(&format!("Pieces: {sent} characters sent"), report.pieces.iter().map(piece_row))?;
    if report.pieces.is_empty() {
        writeln!(out, "\nNo guidance here yet. Rules in KINET.md or AGENTS.md reach every engine.")?;
    }
    let described = |name: String, words: Option<&String>| vec![name, paint(DIM, words.map_or("", String::as_str))];
    section(
        "Docs map",
        report.docs.iter().map(|doc| described(printable(&doc.path), doc.title.as_ref().or(doc.summary.as_ref()))),
    )?;
    for (title, mark, definitions) in
        [("Skills", "/", &report.skills), ("Commands", "/", &report.commands), ("Agents", "", &report.agents)]
    {
        let row = |found: &Definition| {
            [
                vec![printable(&format!("{mark}{}", found.name))],
                described(printable(&found.source), found.description.as_ref()),
            ]
            .concat()
        };
        section(title, definitions.iter().map(row))?;
    }
    section("Plugins", report.plugins.iter().map(|plugin| described(printable(&plugin.name), Some(&plugin.source))))?;
    if !report.warnings.is_empty() {
        writeln!(out)?;
    }
    print_warnings(&mut out, report)
}

fn piece_row(piece: &PieceReport) -> Vec<String> {
    let (style, size) = match piece.status {
        PieceStatus::Injected => (GOOD, count(piece.chars as u64)),
        PieceStatus::Cut => (WARN, format!("{} of {}", count(piece.sent_chars as u64), count(piece.chars as u64))),
        PieceStatus::Duplicate | PieceStatus::Skipped => (DIM, count(piece.chars as u64)),
        _ => (PLAIN, count(piece.chars as u64)),
    };
    let globs = if piece.globs.is_empty() { String::new() } else { format!(" ({})", piece.globs.join(", ")) };
    let reason = format!("{}{globs}", piece.reason.as_deref().unwrap_or_default());
    vec![
        printable(&piece.source),
        name_of(&piece.block),
        paint(style, &name_of(&piece.status)),
        size,
        paint(DIM, &reason),
    ]
}

fn section(title: &str, rows: impl Iterator<Item = Vec<String>>) -> io::Result<()> {
    let rows: Vec<_> = rows.map(|row| std::iter::once(String::new()).chain(row).collect()).collect();
    if !rows.is_empty() {
        writeln!(anstream::stdout(), "\n{}", paint(BOLD, title))?;
    }
    print_table(&rows)
}

fn print_warnings(out: &mut impl Write, report: &ContextReport) -> io::Result<()> {
    report
        .warnings
        .iter()
        .try_for_each(|notice| writeln!(out, "{} {}", paint(WARN, "warning:"), printable(&notice.message)))
}
