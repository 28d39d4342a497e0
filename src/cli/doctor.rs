//! `kinet doctor`

use anyhow::Result;
use kinet::{EngineStatus, Runner};

use super::render::style::{BAD, BOLD, DIM, GOOD, paint, printable};
use super::render::{print_json, print_table};
use super::status::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the engines as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(arguments: Arguments) -> Result<Status> {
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
    Ok(if any_usable { Status::Completed } else { Status::Failed })
}

pub fn print_engines(engines: &[EngineStatus]) -> std::io::Result<()> {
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
    print_table(&engines.iter().map(row).collect::<Vec<_>>())
}
