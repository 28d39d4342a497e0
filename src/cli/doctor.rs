//! `kinet doctor`

use std::io;

use anyhow::Result;
use kinet::request::Spelling;
use kinet::{EngineStatus, Runner};

use super::output::{BAD, BOLD, GOOD, WARN, hint, paint, print_json, print_table, printable};
use super::status::Status;

#[derive(clap::Args)]
pub struct Doctor {
    /// Print the engines as JSON
    #[arg(long)]
    json: bool,
}

pub async fn doctor(arguments: Doctor) -> Result<Status> {
    let runner = Runner::new()?;
    let (engines, sandbox) = (runner.engines().await, runner.sandbox());
    let any_usable = engines.iter().any(|engine| engine.usable);
    if arguments.json {
        let sandbox = serde_json::json!({ "path": sandbox.as_ref().ok(), "error": sandbox.as_ref().err() });
        print_json(&serde_json::json!({ "engines": engines, "sandbox": sandbox }))?;
    } else {
        let (mark, details) = match sandbox {
            Ok(path) => (paint(GOOD, "✓"), path.display().to_string()),
            Err(error) => (paint(WARN, "!"), format!("commands need approval, as {}", error.message)),
        };
        let sandbox = vec![format!("{mark} {}", paint(BOLD, "sandbox")), printable(&details)];
        print_table(engines.iter().map(row).chain([sandbox]))?;
        if !any_usable {
            hint("\nNo engine is usable yet. `kinet demo` needs none.");
        }
    }
    Ok(Status::of_check(any_usable))
}

pub fn print_engines(engines: &[EngineStatus]) -> io::Result<()> {
    print_table(engines.iter().map(row))
}

fn row(engine: &EngineStatus) -> Vec<String> {
    let found = &engine.readiness;
    let (mark, details) = match &engine.error {
        Some(error) => (paint(BAD, "✗"), format!("not usable: {}", Spelling::Flag.text(&error.message))),
        None => {
            let path = found.path.as_ref().map(|path| path.display().to_string());
            let auth = found.auth.as_ref().map(|auth| format!("auth: {auth}"));
            let parts = [Some("usable".to_owned()), found.version.clone(), auth, path, found.advice.clone()];
            (paint(GOOD, "✓"), parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
        }
    };
    vec![format!("{mark} {}", paint(BOLD, &engine.name)), printable(&details)]
}
