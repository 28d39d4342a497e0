//! `kinet index`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use kinet::Runner;

use super::render::style::printable;
use super::status::Status;

#[derive(clap::Args)]
pub struct Arguments {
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

pub fn main(arguments: &Arguments) -> Result<Status> {
    let index = Runner::new()?.index(&arguments.cwd).rebuild(arguments.rebuild);
    // The bar draws itself only if stderr is a terminal.
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("Indexing {wide_bar} {pos}/{len}")?);
    let built = index.build_with_progress(|_, total| {
        bar.set_length(total as u64);
        bar.inc(1);
    });
    bar.finish_and_clear();
    let report = built?;
    if report.files_left_out > 0 {
        let left_out = report.files_left_out;
        writeln!(std::io::stderr(), "Files left out: {left_out}. Raise `index_max_files` in [context] to cover them.")?;
    }
    if report.folders_left_out > 0 {
        let left_out = report.folders_left_out;
        writeln!(
            std::io::stderr(),
            "Folders left unopened: {left_out}. There are too many files; ignore some in .gitignore."
        )?;
    }
    let text = match arguments.print {
        true => report.markdown,
        false => format!(
            "Wrote {} (files: {}, read: {}, symbols: {})\n",
            report.path.display(),
            report.files,
            report.files_read,
            report.symbols
        ),
    };
    write!(std::io::stdout(), "{}", printable(&text))?;
    Ok(Status::Completed)
}
