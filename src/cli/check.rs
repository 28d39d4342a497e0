//! Checking the engines: `kinet doctor` and `kinet verify`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use kinet::blocks::PieceStatus;
use kinet::verify::{EngineCheck, EngineOutcome, PieceCheck, Report, Verdict, Verifier};
use kinet::{EngineStatus, Runner};

use super::output::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint, print_json, print_table, printable, show};
use super::signals::Signals;
use super::status::Status;

#[derive(clap::Args)]
pub struct Doctor {
    /// Print the engines as JSON
    #[arg(long)]
    json: bool,
}

pub async fn doctor(arguments: Doctor) -> Result<Status> {
    let engines = Runner::new()?.engines().await;
    let any_usable = engines.iter().any(|engine| engine.usable);
    if arguments.json {
        print_json(&serde_json::json!({ "engines": engines }))?;
    } else {
        print_engines(&engines)?;
        if !any_usable {
            anstream::eprintln!("\n{}", paint(DIM, "No engine is usable yet. `kinet demo` needs none."));
        }
    }
    Ok(Status::of_check(any_usable))
}

pub fn print_engines(engines: &[EngineStatus]) -> io::Result<()> {
    let row = |engine: &EngineStatus| {
        let found = &engine.readiness;
        let (mark, details) = match &engine.error {
            Some(error) => (paint(BAD, "✗"), format!("not usable: {}", error.message)),
            None => {
                let path = found.path.as_ref().map(|path| path.display().to_string());
                let auth = found.auth.as_ref().map(|auth| format!("auth: {auth}"));
                let parts = [Some("usable".to_owned()), found.version.clone(), auth, path];
                (paint(GOOD, "✓"), parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
            }
        };
        vec![format!("{mark} {}", paint(BOLD, &engine.name)), printable(&details)]
    };
    print_table(engines.iter().map(row))
}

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
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

pub async fn verify(arguments: Verify) -> Result<Status> {
    let signals = Signals::watch()?;
    let verifier = Verifier::new(&Runner::new()?).trust(arguments.trust);
    let verifier = arguments.engine.iter().fold(verifier, Verifier::engine);
    let report = tokio::select! {
        report = arguments.cwd.iter().fold(verifier, Verifier::cwd).run() => report?,
        status = signals.quit() => return Ok(status),
    };
    if arguments.json {
        print_json(&report)?;
    } else {
        print_pieces(&report)?;
        print_table(report.engines.iter().map(summary))?;
        let notices = report.engines.iter().flat_map(|engine| &engine.notices).map(|notice| &notice.message);
        notices.collect::<BTreeSet<_>>().iter().for_each(|text| show(&(paint(DIM, text) + "\n")));
    }
    Ok(Status::of_check(report.passed))
}

fn print_pieces(report: &Report) -> io::Result<()> {
    let engines: Vec<_> = report.engines.iter().filter(|engine| engine.error.is_none()).collect();
    let mut seen = BTreeSet::new();
    let sources = engines.iter().flat_map(|engine| &engine.pieces).map(|piece| &piece.source);
    let titles = engines.iter().map(|engine| paint(BOLD, &engine.title));
    let mut rows: Vec<Vec<_>> = vec![[String::new()].into_iter().chain(titles).collect()];
    for source in sources.filter(|source| seen.insert(*source)) {
        let cells = engines.iter().map(|engine| engine.pieces.iter().find(|piece| piece.source == *source));
        let cells = cells.map(|piece| piece.map_or_else(|| paint(DIM, "–"), cell));
        rows.push([printable(source).replace('\n', "␊")].into_iter().chain(cells).collect());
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

fn summary(engine: &EngineCheck) -> Vec<String> {
    let total = engine.pieces.len();
    let wrong = engine.pieces.iter().filter(|piece| piece.verdict != Verdict::Ok).count();
    let (mark, text) = match (&engine.error, engine.outcome) {
        (Some(error), EngineOutcome::NotInstalled) => (paint(DIM, "–"), format!("not installed: {error}")),
        (Some(error), _) => (paint(BAD, "✗"), error.to_string()),
        (None, _) if total == 0 => (paint(GOOD, "✓"), "there is no guidance here to check".to_owned()),
        (None, _) if wrong == 0 => (paint(GOOD, "✓"), format!("{total} of {total} pieces as they should be")),
        (None, _) => (paint(BAD, "✗"), format!("{wrong} of {total} pieces did not arrive as they should")),
    };
    let version = engine.version.as_deref().unwrap_or_default();
    vec![format!("{mark} {} {}", paint(BOLD, &engine.title), printable(version)), printable(&text)]
}
