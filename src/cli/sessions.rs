//! `kinet sessions`

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use kinet::{Runner, SessionInfo, StoredEvents};

use super::output::{ago, print_list, print_warning};
use super::render::{Human, Renderer};
use super::status::Status;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them, the most recently used first
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Replay one
    Show {
        /// Its id, or the start of it
        id: String,
        /// Print its events as JSON lines, as `export` does
        #[arg(long)]
        json: bool,
    },
    /// Print one's events as JSON lines
    Export {
        /// Its id, or the start of it
        id: String,
    },
    /// Delete some
    Remove {
        /// Their ids, or the start of each
        #[arg(required = true)]
        ids: Vec<String>,
        /// Even one whose worktree has changes that were never applied
        #[arg(long)]
        force: bool,
    },
}

pub fn main(command: Command) -> Result<Status> {
    let runner = Runner::new()?;
    match command {
        Command::List { json } => {
            let empty = "No sessions yet. `kinet run` and `kinet chat` store one each.";
            print_list(&runner.sessions()?, json, empty, ["ID", "USED", "ENGINE", "TURNS", "FOLDER", "TITLE"], row)?;
        }
        Command::Show { id, json: false } => {
            let (mut events, mut renderer) = (runner.events(&id, 1)?, Human::transcript());
            for event in &mut events {
                renderer.render(&event?)?;
            }
            renderer.finish()?;
            warn_of_damage(&events);
        }
        Command::Export { id } | Command::Show { id, json: true } => {
            let (mut events, mut out) = (runner.events(&id, 1)?, BufWriter::new(io::stdout().lock()));
            while let Some(line) = events.next_line() {
                writeln!(out, "{}", line?.1)?;
            }
            out.flush()?;
            warn_of_damage(&events);
        }
        Command::Remove { ids, force: true } => ids.iter().try_for_each(|id| runner.discard_session(id))?,
        Command::Remove { ids, .. } => ids.iter().try_for_each(|id| runner.remove_session(id))?,
    }
    Ok(Status::Completed)
}

fn warn_of_damage(events: &StoredEvents) {
    match events.damaged_lines() {
        0 => {}
        1 => print_warning("1 line of this session's log is damaged, and was left out"),
        lines => print_warning(&format!("{lines} lines of this session's log are damaged, and were left out")),
    }
}

fn row(SessionInfo { id, updated, engine, turns, cwd, title, damaged, .. }: &SessionInfo) -> [String; 6] {
    let folder = cwd.file_name().unwrap_or(cwd.as_os_str()).to_string_lossy();
    let title = if damaged.is_some() { format!("(damaged) {title}") } else { title.clone() };
    [id.clone(), ago(*updated), engine.clone(), turns.to_string(), folder.into(), title]
}
