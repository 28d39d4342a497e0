//! `kinet context`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use kinet::blocks::{PieceReport, PieceStatus};
use kinet::{ContextReport, Definition, Runner, SessionSpec};

use super::options::{GuidanceOptions, session};
use super::output::{
    BOLD, DIM, GOOD, PLAIN, WARN, count, name_of, paint, print_json, print_table, print_warning, printable, say,
    seconds_ago, warning,
};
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
    /// Say only which rules apply to this file, and why
    #[arg(long = "for", value_name = "PATH", conflicts_with_all = ["print", "check"])]
    file: Option<PathBuf>,
    /// Exit with 1 if a rule can never apply, a pattern matches no file, an import is broken or a rule is cut
    #[arg(long, conflicts_with = "print")]
    check: bool,
    #[command(flatten, next_help_heading = "Guidance")]
    guidance: GuidanceOptions,
}

pub fn main(arguments: Arguments) -> Result<Status> {
    let mut spec = SessionSpec::default();
    (spec.engine, spec.cwd) = (arguments.engine, arguments.cwd);
    arguments.guidance.add_to(&mut spec)?;
    let report = session(&Runner::new()?, spec).context_report()?;
    if let Some(file) = &arguments.file {
        print_rules_for(&report, file, arguments.json)?;
        return Ok(Status::Completed);
    } else if arguments.check {
        return check(&report, arguments.json);
    }
    match (arguments.json, arguments.print) {
        (true, true) => print_json(&WithText { text: &report.text, report: &report })?,
        (true, false) => print_json(&report)?,
        (false, true) => {
            report.warnings.iter().for_each(|notice| print_warning(&notice.message));
            report.text.lines().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?;
        }
        (false, false) => print_report(&report)?,
    }
    Ok(Status::Completed)
}

fn print_rules_for(report: &ContextReport, file: &Path, as_json: bool) -> io::Result<()> {
    let rules = report.rules_for(file);
    match rules.is_empty() {
        _ if as_json => print_json(&serde_json::json!({ "rules": rules })),
        true => say(&printable(&format!("No rule applies to {}.", file.display()))),
        false => print_table(rules.iter().map(|rule| [printable(&rule.source), paint(DIM, &rule.reason)])),
    }
}

fn check(report: &ContextReport, as_json: bool) -> Result<Status> {
    let problems = report.problems();
    match problems.is_empty() {
        _ if as_json => print_json(&serde_json::json!({ "problems": problems }))?,
        true => say(&format!("{} Nothing is wrong with the rules.", paint(GOOD, "✓")))?,
        false => problems.iter().try_for_each(|problem| say(&warning(problem)))?,
    }
    Ok(Status::of_check(problems.is_empty()))
}

#[derive(serde::Serialize)]
struct WithText<'a> {
    #[serde(flatten)]
    report: &'a ContextReport,
    text: &'a str,
}

pub fn print_report(report: &ContextReport) -> io::Result<()> {
    let root = report.root.display();
    let place = match (&report.part, report.in_repository) {
        (Some(part), _) => format!("{part}/ in the repository {root}"),
        (None, true) => format!("{root}, the root of its repository"),
        (None, false) => format!("{root}, outside any repository"),
    };
    let index = match (&report.index.path, report.index.age_seconds) {
        (Some(path), Some(age)) => format!("{}, written {}", path.display(), seconds_ago(age)),
        (Some(_), None) => "not built yet; a session or `kinet index` builds it".to_owned(),
        (None, _) => "none".to_owned(),
    };
    let beside = || format!("{}. Open the root for a task that spans them.", report.other_parts.join(", "));
    let facts = [("Folder", place), ("Engine", format!("{}, by {}", report.engine, report.channel))].into_iter();
    let facts = facts.chain(report.suggest_root.then(|| ("Beside it", beside()))).chain([("Index", index)]);
    print_table(facts.map(|(label, fact)| [paint(DIM, label), printable(&fact)]))?;

    let sent = count(report.pieces.iter().map(|piece| piece.sent_chars as u64).sum());
    section(&format!("Pieces: {sent} characters sent"), report.pieces.iter().map(piece_row))?;
    if report.pieces.is_empty() {
        say("\nNo guidance here yet. Rules in KINET.md or AGENTS.md reach every engine.")?;
    }
    let dim = |words: Option<&String>| paint(DIM, words.map_or("", String::as_str));
    let docs = report.docs.iter();
    section("Docs map", docs.map(|doc| [printable(&doc.path), dim(doc.title.as_ref().or(doc.summary.as_ref()))]))?;
    let kinds = [("Skills", "/", &report.skills), ("Commands", "/", &report.commands), ("Agents", "", &report.agents)];
    for (title, mark, definitions) in kinds {
        let row = |found: &Definition| {
            [printable(&format!("{mark}{}", found.name)), printable(&found.source), dim(found.description.as_ref())]
        };
        section(title, definitions.iter().map(row))?;
    }
    section("Plugins", report.plugins.iter().map(|plugin| [printable(&plugin.name), paint(DIM, &plugin.source)]))?;
    if !report.warnings.is_empty() {
        say("")?;
    }
    report.warnings.iter().try_for_each(|notice| say(&warning(&notice.message)))
}

fn piece_row(piece: &PieceReport) -> [String; 5] {
    let (style, size) = match piece.status {
        PieceStatus::Injected => (GOOD, count(piece.chars as u64)),
        PieceStatus::Cut => (WARN, format!("{} of {}", count(piece.sent_chars as u64), count(piece.chars as u64))),
        PieceStatus::Duplicate | PieceStatus::Skipped => (DIM, count(piece.chars as u64)),
        _ => (PLAIN, count(piece.chars as u64)),
    };
    let globs = if piece.globs.is_empty() { String::new() } else { format!(" ({})", piece.globs.join(", ")) };
    let reason = format!("{}{globs}", piece.reason.as_deref().unwrap_or_default());
    [printable(&piece.source), name_of(&piece.block), paint(style, &name_of(&piece.status)), size, paint(DIM, &reason)]
}

fn section<const COLUMNS: usize>(
    title: &str,
    rows: impl ExactSizeIterator<Item = [String; COLUMNS]>,
) -> io::Result<()> {
    if rows.len() > 0 {
        say(&format!("\n{}", paint(BOLD, title)))?;
    }
    print_table(rows.map(|row| [vec![String::new()], row.into()].concat()))
}
