//! Preparing a project: `kinet index` and `kinet trust`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use kinet::{IndexReport, Runner};

use super::output::{printable, show};
use super::status::Status;

#[derive(clap::Args)]
pub struct Index {
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Read every file again, changed or not. The notes are kept
    #[arg(long)]
    rebuild: bool,
    /// Print the index
    #[arg(long)]
    print: bool,
}

pub fn index(arguments: &Index) -> Result<Status> {
    let index = Runner::new()?.index(&arguments.cwd).rebuild(arguments.rebuild);
    // The bar draws itself only if stderr is a terminal.
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("Indexing {wide_bar} {pos}/{len}")?);
    let built = index.build_with_progress(|_, total| {
        bar.set_length(total as u64);
        bar.inc(1);
    });
    bar.finish_and_clear();
    let IndexReport { path, files, files_read, symbols, files_left_out, folders_left_out, markdown, .. } = built?;
    if files_left_out > 0 {
        show(&format!("Files left out: {files_left_out}. Raise `index_max_files` in [context] to cover them.\n"));
    }
    if folders_left_out > 0 {
        let fix = "There are too many files; ignore some in .gitignore.";
        show(&format!("Folders left unopened: {folders_left_out}. {fix}\n"));
    }
    let summary = format!("Wrote {} (files: {files}, read: {files_read}, symbols: {symbols})\n", path.display());
    write!(std::io::stdout(), "{}", printable(if arguments.print { &markdown } else { &summary }))?;
    Ok(Status::Completed)
}

#[derive(clap::Args)]
pub struct Trust {
    /// The working directory
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
}

pub fn trust(arguments: &Trust) -> Result<Status> {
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
