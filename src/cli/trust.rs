//! `kinet trust`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use kinet::Runner;

use super::render::style::printable;
use super::status::Status;

#[derive(clap::Args)]
pub struct Arguments {
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
}

pub fn main(arguments: &Arguments) -> Result<Status> {
    let runner = Runner::new()?;
    let paths = if arguments.revoke { runner.revoke_trust(&arguments.cwd)? } else { runner.trust(&arguments.cwd)? };
    let heading = match (arguments.revoke, paths.is_empty()) {
        (false, false) => "Trusted, until they change:",
        (false, true) => "This folder brings no hooks, MCP servers or settings, so it needs no trust.",
        (true, false) => "No longer trusted:",
        (true, true) => "Nothing here was trusted.",
    };
    let listed: String = paths.iter().map(|path| format!("\n  {}", printable(&path.to_string_lossy()))).collect();
    writeln!(std::io::stdout(), "{heading}{listed}")?;
    Ok(Status::Completed)
}
