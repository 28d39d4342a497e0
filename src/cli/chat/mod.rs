//! `kinet chat`

mod commands;
mod completion;
mod editor;
mod external;
mod json;
mod opener;
mod picker;
mod prompts;
mod replies;
mod settings;

use std::collections::VecDeque;
use std::io::{self, IsTerminal};

use anyhow::Result;
use kinet::{Access, AgentEvent, Runner, Session, SessionInfo};

use self::editor::Editor;
use self::opener::Opener;
use self::prompts::{Next, Prompts};
use super::changes::point_to_worktree;
use super::follow::Follower;
use super::options::SessionOptions;
use super::output::{hint, print_error};
use super::render::print_markdown;
use super::signals::Signals;
use super::status::Status;
use super::terminal::Terminal;

/// How many of a log's last events are searched for the last answer.
const RECAP_EVENTS: u64 = 50;

#[derive(clap::Args)]
pub struct Arguments {
    /// Pick a stored session to go on with
    #[arg(long, conflicts_with_all = ["session", "latest", "json"], help_heading = "Chat")]
    resume: bool,
    /// Start the engine with the first prompt, not at once
    #[arg(long, help_heading = "Chat")]
    lazy: bool,
    /// With --json, also print a reply to each line of input
    #[arg(long, requires = "json", help_heading = "Chat")]
    replies: bool,
    #[command(flatten)]
    options: SessionOptions,
}

pub async fn main(Arguments { resume, lazy, replies, options }: Arguments) -> Result<Status> {
    let signals = Signals::watch()?;
    if options.json {
        return json::serve(&options, lazy, replies, signals).await;
    }
    let (runner, terminal) = (Runner::new()?, Terminal::open());
    let (mut images, mut spec) = (options.images()?, options.spec(terminal.is_some())?);
    let editor = Editor::new((spec.ephemeral != Some(true)).then(|| runner.home().join("chat-history")))?;
    if resume {
        let here = spec.cwd.as_deref().unwrap_or(".".as_ref()).canonicalize().unwrap_or_default();
        spec.session = tokio::select! {
            picked = picker::pick(&runner, &here, None) => picked?,
            _ = signals.quit() => None,
        };
        if spec.session.is_none() {
            return Ok(signals.status().unwrap_or(Status::Cancelled));
        }
    }
    let mut has_turns = spec.session.is_some() || spec.latest == Some(true) || spec.fork.is_some();
    let mut opener = Opener { runner: &runner, signals: &signals, given: spec.clone(), lazy, meant_for: None };
    let mut opened = opener.open(spec).await?;
    let (mut is_same, mut unsent) = (false, VecDeque::new());
    while let Some(session) = opened {
        hint(&format!("{} · {} access · /help lists the commands", session.cwd().display(), session.access().name()));
        let info = runner.session_info(session.id()).ok();
        if let Some(info) = info.as_ref().filter(|_| !is_same && io::stdout().is_terminal()) {
            recap(&runner, info)?;
        }
        has_turns = info.map_or(has_turns, |info| info.turns > 0 || info.forked_from.is_some());
        let next = {
            let (opener, session, editor, terminal) = (&mut opener, &session, &editor, terminal.as_ref());
            let (follower, images, draft) = (Follower::live(session, false, terminal), &mut images, String::new());
            let mut prompts = Prompts { opener, session, editor, terminal, follower, images, has_turns, draft };
            prompts.follower.unsent = unsent;
            let next = prompts.take().await;
            unsent = prompts.follower.unsent;
            next
        };
        (is_same, has_turns) = (matches!(next, Ok(Next::Reopen(_))), false);
        opened = match next {
            Ok(Next::Reopen(access)) => reopen(&mut opener, session, access).await?,
            Ok(Next::Switch(next)) => {
                leave(&runner, session).await;
                Some(*next)
            }
            Ok(Next::Quit(status)) => {
                leave(&runner, session).await;
                return Ok(status);
            }
            Err(error) => {
                leave(&runner, session).await;
                return Err(error);
            }
        };
    }
    Ok(signals.status().unwrap_or(Status::Cancelled))
}

/// Shows where a stored session left off.
fn recap(runner: &Runner, info: &SessionInfo) -> io::Result<()> {
    if info.turns == 0 {
        return Ok(());
    }
    hint(&format!("Going on with “{}” after turn {}.", info.title, info.turns));
    let events = runner.events(&info.id, info.last_seq.saturating_sub(RECAP_EVENTS)).into_iter().flatten().flatten();
    let answer = events.fold(None, |answer, event| match event.body {
        AgentEvent::TurnEnded(end) => end.text,
        AgentEvent::Reverted(_) => None,
        _ => answer,
    });
    answer.map_or(Ok(()), |answer| print_markdown(&answer))
}

/// An engine's sandbox is fixed when it starts. If the new level cannot be had, the chat goes on at the old one.
async fn reopen(opener: &mut Opener<'_>, session: Session, access: Access) -> Result<Option<Session>> {
    let [wanted, before] = [access, session.access()].map(|access| opener.again(&session, access));
    session.close().await;
    match opener.open(wanted).await {
        Ok(opened) => {
            opener.given.access = Some(access);
            Ok(opened)
        }
        Err(error) => {
            print_error(&error.to_string());
            opener.open(before).await
        }
    }
}

async fn leave(runner: &Runner, session: Session) {
    if session.is_stored() && runner.session_info(session.id()).is_ok_and(|info| info.turns > 0) {
        hint(&format!("Go on with: kinet chat --session {}", session.id()));
        point_to_worktree(runner, session.id());
    }
    session.close().await;
}
