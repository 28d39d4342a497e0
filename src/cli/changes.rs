//! `kinet diff`, `undo`, `redo` and `apply`, and the same within a chat.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use kinet::event::Reverted;
use kinet::request::{Redo, Undo};
use kinet::{Op, Runner, Session, SessionInfo, SessionSpec};

use super::options::session;
use super::output::{DIM, diff, hint, paint, print_json, printable, say, show};
use super::render::{files, reverted};
use super::status::Status;
use super::terminal::Terminal;

#[derive(clap::Args)]
pub struct Which {
    /// The session [default: this folder's latest, else this repository's]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// The folder whose latest session is meant
    #[arg(short = 'C', long, value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
}

#[derive(clap::Args)]
pub struct DiffArguments {
    #[command(flatten)]
    which: Which,
    /// Only this turn's changes
    #[arg(long, value_name = "N")]
    turn: Option<u32>,
}

#[derive(clap::Args)]
pub struct UndoArguments {
    /// Take back every turn from this one on
    #[arg(long, value_name = "N")]
    turn: Option<u32>,
    #[command(flatten)]
    common: RedoArguments,
}

#[derive(clap::Args)]
pub struct RedoArguments {
    #[command(flatten)]
    which: Which,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first at a terminal
    #[arg(short, long)]
    yes: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ApplyArguments {
    #[command(flatten)]
    which: Which,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Which {
    fn find(&self, runner: &Runner) -> Result<SessionInfo, kinet::Error> {
        self.session.as_ref().map_or_else(|| runner.latest_session(&self.cwd), |id| runner.session_info(id))
    }

    async fn open(&self) -> Result<(Session, SessionInfo)> {
        let runner = Runner::new()?;
        let info = self.find(&runner)?;
        Ok((session(&runner, SessionSpec::default()).resume(&info.id).lazy(true).open().await?, info))
    }
}

pub fn print_diff(DiffArguments { which, turn }: &DiffArguments) -> Result<Status> {
    let runner = Runner::new()?;
    print_patch(&runner.diff(&which.find(&runner)?.id, *turn)?)?;
    Ok(Status::Completed)
}

/// Anything but a terminal gets its exact bytes.
pub fn print_patch(patch: &str) -> io::Result<()> {
    match io::stdout().is_terminal() {
        true if patch.is_empty() => say(&paint(DIM, "No file has changed.")),
        true => write!(anstream::stdout(), "{}", diff(patch)),
        false => io::stdout().write_all(patch.as_bytes()),
    }
}

pub async fn undo(UndoArguments { turn, common }: UndoArguments) -> Result<Status> {
    revert_stored(common, |dry_run| Op::Undo(Undo { turn, dry_run })).await
}

pub async fn redo(arguments: RedoArguments) -> Result<Status> {
    revert_stored(arguments, |dry_run| Op::Redo(Redo { dry_run })).await
}

async fn revert_stored(
    RedoArguments { which, dry_run, yes, json }: RedoArguments,
    op: impl Fn(bool) -> Op,
) -> Result<Status> {
    let (session, _) = which.open().await?;
    let done = async {
        if json || dry_run {
            let outcome = perform(&session, op(dry_run)).await?;
            if json { print_json(&outcome) } else { say(&reverted(&outcome, session.cwd(), true)) }?;
            return Ok(true);
        }
        revert(&session, Terminal::open().filter(|_| !yes).as_ref(), op).await
    };
    let done = done.await;
    session.close().await;
    Ok(if done? { Status::Completed } else { Status::Cancelled })
}

/// Undoes or redoes, and says whether it did. A person at the `terminal` is first shown the files, and asked.
pub async fn revert(session: &Session, terminal: Option<&Terminal>, op: impl Fn(bool) -> Op) -> Result<bool> {
    let mut shown = None;
    if let Some(terminal) = terminal {
        let planned = perform(session, op(true)).await?;
        if !planned.files.changes.is_empty() {
            show(&(reverted(&planned, session.cwd(), true) + "\n"));
            let answer = terminal.ask("Go ahead? [y/N]").await.unwrap_or_default();
            if !["y", "yes"].contains(&answer.to_lowercase().as_str()) {
                return Ok(false);
            }
            shown = Some(planned.files);
        }
    }
    let mut done = perform(session, op(false)).await?;
    if shown.as_ref() == Some(&done.files) {
        done.files = Default::default();
    }
    say(&reverted(&done, session.cwd(), false))?;
    Ok(true)
}

async fn perform(session: &Session, op: Op) -> Result<Reverted, kinet::Error> {
    Ok(session.apply(op)?.split().1.await?.reverted.unwrap_or_default())
}

pub async fn apply(ApplyArguments { which, json }: ApplyArguments) -> Result<Status> {
    let (session, info) = which.open().await?;
    let applied = session.apply_worktree().await;
    session.close().await;
    match applied? {
        applied if json => print_json(&applied)?,
        applied if applied == Default::default() => say("The checkout has all of the worktree's changes already.")?,
        applied => {
            say(&format!("Applied to {}:{}", printable(&info.cwd.to_string_lossy()), files(&applied, &info.cwd)))?
        }
    }
    Ok(Status::Completed)
}

/// Says where the work is, if that is not in the checkout.
pub fn point_to_worktree(runner: &Runner, id: &str) {
    if let Some(root) = runner.session_info(id).ok().and_then(|info| info.worktree) {
        hint(&format!("The work is in {}. Bring it here with: kinet apply --session {id}", root.display()));
    }
}
