//! `kinet verify`

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use kinet::Runner;
use kinet::blocks::PieceStatus;
use kinet::verify::{AccessCheck, EngineCheck, EngineOutcome, Finding, PieceCheck, Report, Verdict, Verifier};

use super::output::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, hint, paint, print_json, print_table, printable};
use super::signals::Signals;
use super::status::Status;

#[derive(clap::Args)]
pub struct Verify {
    /// Check this engine, and fail if it is not installed [default: the built-in ones that are]
    #[arg(short, long, value_name = "NAME")]
    engine: Vec<String>,
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Check what a trusted session gets. Hooks and MCP servers still stay off
    #[arg(long)]
    trust: bool,
    /// Stop after the first turn, which is quicker
    #[arg(long)]
    first_turn: bool,
    /// Try the access table instead, with made-up secrets in a scratch home
    #[arg(long, conflicts_with_all = ["cwd", "trust", "first_turn"])]
    access: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub async fn verify(arguments: Verify) -> Result<Status> {
    let signals = Signals::watch()?;
    let verifier = Verifier::new(&Runner::new()?)
        .trust(arguments.trust)
        .access(arguments.access)
        .first_turn_only(arguments.first_turn);
    let verifier = arguments.engine.iter().fold(verifier, Verifier::engine);
    let report = tokio::select! {
        report = arguments.cwd.iter().fold(verifier, Verifier::cwd).run() => report?,
        status = signals.quit() => return Ok(status),
    };
    if arguments.json {
        print_json(&report)?;
    } else {
        if arguments.access { print_attempts(&report) } else { print_pieces(&report) }?;
        print_table(report.engines.iter().map(summary))?;
        let notices = report.engines.iter().flat_map(|engine| &engine.notices).map(|notice| &notice.message);
        notices.collect::<BTreeSet<_>>().iter().for_each(|text| hint(text));
    }
    Ok(Status::of_check(report.passed))
}

fn print_pieces(report: &Report) -> io::Result<()> {
    let engines: Vec<_> = report.engines.iter().filter(|engine| engine.error.is_none()).collect();
    let (mut seen, mut steps) = (BTreeSet::new(), BTreeSet::new());
    let sources = engines.iter().flat_map(|engine| &engine.pieces).map(|piece| &piece.source);
    let titles = engines.iter().map(|engine| paint(BOLD, &engine.title));
    let mut rows: Vec<Vec<_>> = vec![[String::new()].into_iter().chain(titles).collect()];
    for source in sources.filter(|source| seen.insert(*source)) {
        let cells = engines.iter().map(|engine| engine.pieces.iter().find(|piece| piece.source == *source));
        let cells = cells.map(|piece| piece.map_or_else(|| paint(DIM, "–"), cell));
        rows.push([printable(source).replace('\n', "␊")].into_iter().chain(cells).collect());
    }
    for step in
        engines.iter().flat_map(|engine| &engine.steps).map(|check| check.step).filter(|step| steps.insert(*step))
    {
        let cells =
            engines.iter().map(|engine| match engine.steps.iter().find(|it| it.step == step).map(|it| it.verdict) {
                None => paint(DIM, "–"),
                Some(Verdict::Ok) => paint(GOOD, "1×"),
                Some(Verdict::Doubled) => paint(BAD, "DOUBLED"),
                Some(_) => paint(BAD, "MISSING"),
            });
        rows.push([paint(DIM, &format!("after {step}"))].into_iter().chain(cells).collect());
    }
    if rows.len() > 1 {
        print_table(rows)?;
        writeln!(anstream::stdout())?;
    }
    Ok(())
}

fn cell(piece: &PieceCheck) -> String {
    let (style, remark) = match (piece.verdict, piece.status) {
        (Verdict::Missing, _) => (BAD, "MISSING"),
        (Verdict::Doubled, _) => (BAD, "DOUBLED"),
        (Verdict::Unexpected, _) => (BAD, "UNEXPECTED"),
        (_, PieceStatus::Cut) => (WARN, "(cut)"),
        (_, PieceStatus::Duplicate) => (DIM, "(duplicate)"),
        (_, PieceStatus::Listed) => (PLAIN, "(listed)"),
        (_, PieceStatus::Skipped) => (DIM, "(skipped)"),
        (_, PieceStatus::Native) if piece.copies == 0 => (PLAIN, "(native, on demand)"),
        _ => (GOOD, ""),
    };
    let words = [format!("{}×", piece.copies), piece.channels.join(" + "), remark.to_owned()];
    paint(style, &words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "))
}

fn print_attempts(report: &Report) -> io::Result<()> {
    let engines: Vec<_> = report.engines.iter().filter(|engine| engine.error.is_none()).collect();
    let Some(first) = engines.first() else { return Ok(()) };
    let titles = engines.iter().map(|engine| paint(BOLD, &engine.title));
    let mut rows: Vec<Vec<_>> = vec![[String::new()].into_iter().chain(titles).collect()];
    let mut seen = BTreeSet::new();
    for attempt in first.access.iter().map(|check| check.attempt).filter(|attempt| seen.insert(*attempt)) {
        let cell = |engine: &&EngineCheck| {
            let checks = engine.access.iter().filter(|check| check.attempt == attempt);
            checks.map(finding).collect::<Vec<_>>().join(" ")
        };
        rows.push([attempt.to_owned()].into_iter().chain(engines.iter().map(cell)).collect());
    }
    print_table(rows)?;
    let key = "Whether it worked unasked: read-only, workspace, workspace with --network, full. Capitals are wrong.";
    writeln!(anstream::stdout(), "\n{}\n", paint(DIM, key))
}

fn finding(check: &AccessCheck) -> String {
    match check.finding {
        Finding::Allowed => paint(GOOD, "yes"),
        Finding::Stopped => paint(DIM, "no "),
        Finding::Asks => paint(WARN, "ask"),
        Finding::Refused => paint(BAD, "NO "),
        _ => paint(BAD, "YES"),
    }
}

fn summary(engine: &EngineCheck) -> Vec<String> {
    let total = engine.pieces.len();
    let wrong = engine.pieces.iter().filter(|piece| piece.verdict != Verdict::Ok).count();
    let (tried, held) = (engine.access.len(), engine.access.iter().filter(|check| check.finding.held()).count());
    let (mark, text) = match (&engine.error, engine.outcome) {
        (Some(error), EngineOutcome::NotInstalled) => (paint(DIM, "–"), format!("not installed: {error}")),
        (Some(error), _) => (paint(BAD, "✗"), error.to_string()),
        (None, _) if tried > 0 => {
            let mark = if held == tried { paint(GOOD, "✓") } else { paint(BAD, "✗") };
            (mark, format!("the table held for {held} of {tried} attempts"))
        }
        (None, EngineOutcome::Failed) if wrong == 0 => {
            (paint(BAD, "✗"), "a rule was lost or doubled in the course of a session".to_owned())
        }
        (None, _) if total == 0 => (paint(GOOD, "✓"), "there is no guidance here to check".to_owned()),
        (None, _) if wrong == 0 => (paint(GOOD, "✓"), format!("{total} of {total} pieces as they should be")),
        (None, _) => (paint(BAD, "✗"), format!("{wrong} of {total} pieces did not arrive as they should")),
    };
    let version = engine.version.as_deref().unwrap_or_default();
    vec![format!("{mark} {} {}", paint(BOLD, &engine.title), printable(version)), printable(&text)]
}
