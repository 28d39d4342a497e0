//! `kinet chat`

mod editor;
mod json;
mod replies;

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use kinet::engine::Model;
use kinet::request::{Redo, Undo};
use kinet::tool::Image;
use kinet::{Op, Prompt, Runner, Session, SessionSpec};
use rustyline::error::ReadlineError;

use self::editor::Editor;
use super::changes::{point_to_worktree, print_patch, revert};
use super::context::print_report;
use super::doctor::print_engines;
use super::follow::Follower;
use super::options::{SessionOptions, session};
use super::output::{BOLD, DIM, paint, print_error, print_table, printable};
use super::signals::Signals;
use super::status::Status;
use super::terminal::Terminal;

const HELP: [(&str, &str); 13] = [
    ("/engine [NAME]", "list the engines, or switch to one"),
    ("/model [NAME]", "list the engine's models, or switch to one"),
    ("/effort [LEVEL]", "show or set how hard the model thinks; `default` unsets it"),
    ("/context", "show what the next turn will be given"),
    ("/diff [TURN]", "show what the session has changed, or one turn"),
    ("/undo [TURN]", "take back the last turn, or every turn from that one on"),
    ("/redo", "take the last undo back"),
    ("/NAME …", "invoke a skill or command; /context lists them"),
    ("/help", "show this"),
    ("/quit", "leave, as Ctrl-D does"),
    ("Enter", "during a turn: tell the agent something"),
    ("Ctrl-C", "cancel the turn; a second one quits"),
    ("\\", "at the end of a line: go on in the next"),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Start the engine with the first prompt, not at once
    #[arg(long)]
    lazy: bool,
    /// With --json, also print a reply to each line of input
    #[arg(long, requires = "json")]
    replies: bool,
    #[command(flatten)]
    options: SessionOptions,
}

pub async fn main(Arguments { lazy, replies, options }: Arguments) -> Result<Status> {
    let signals = Signals::watch()?;
    if options.json {
        return json::serve(&options, lazy, replies, signals).await;
    }
    let runner = Runner::new()?;
    let terminal = Terminal::open();
    let images = options.images()?;
    let spec = options.spec(terminal.is_some())?;
    let builder = session(&runner, spec).lazy(lazy);
    let session = tokio::select! {
        session = builder.open() => session?,
        status = signals.quit() => return Ok(status),
    };
    signals.attach(session.handle());
    let follower = Follower::live(&session, false, terminal.as_ref());
    let status = Chat { runner: &runner, session: &session, signals: &signals, terminal: terminal.as_ref() }
        .take_turns(follower, images)
        .await;
    if session.is_stored() && runner.session_info(session.id()).is_ok_and(|info| info.turns > 0) {
        hint(&format!("Go on with: kinet chat --session {}", session.id()));
        point_to_worktree(&runner, session.id());
    }
    session.close().await;
    status
}

struct Chat<'a> {
    runner: &'a Runner,
    session: &'a Session,
    signals: &'a Signals,
    terminal: Option<&'a Terminal>,
}

impl Chat<'_> {
    async fn take_turns(&self, mut follower: Follower<'_>, mut images: Vec<Image>) -> Result<Status> {
        let Self { runner, session, signals, .. } = self;
        let editor = Editor::new(session.is_stored().then(|| runner.home().join("chat-history")))?;
        follower.steerable = io::stdin().is_terminal();
        hint(&format!("{} · {} access · /help lists the commands", session.cwd().display(), session.access().name()));
        loop {
            let typed = match follower.unsent.pop_front() {
                Some(line) => Ok(line),
                None => tokio::select! {
                    biased;
                    status = signals.quit() => return Ok(status),
                    typed = editor.read(format!("{}> ", printable(&session.engine()))) => typed,
                },
            };
            let line = match typed {
                Ok(line) => line,
                Err(ReadlineError::Eof) => return Ok(Status::Completed),
                Err(ReadlineError::Interrupted) if signals.note_interrupt() => return Ok(Status::Cancelled),
                Err(ReadlineError::Interrupted) => {
                    hint("Press Ctrl-C again to quit.");
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            signals.forget_interrupt();
            let (word, argument) =
                line.trim().split_once(' ').map_or((line.trim(), ""), |(word, rest)| (word, rest.trim()));
            let done = match word {
                "" => Ok(()),
                "/quit" | "/exit" => return Ok(Status::Completed),
                "/help" => Ok(print_table(HELP.map(|(keys, what)| [paint(BOLD, keys), what.to_owned()]))?),
                "/engine" => self.engine(argument).await,
                "/model" => self.model(argument).await,
                "/effort" => self.effort(argument),
                "/context" => self.context(),
                "/diff" | "/undo" | "/redo" => self.changes(word, argument).await,
                _ => {
                    let prompt = images.drain(..).fold(session.typed_prompt(&line), Prompt::image);
                    Ok(follower.follow(session.turn(prompt)).await?)
                }
            };
            done.unwrap_or_else(|error| print_error(&error.to_string()));
        }
    }

    fn context(&self) -> Result<()> {
        Ok(print_report(&self.session.context_report()?)?)
    }

    async fn changes(&self, command: &str, turn: &str) -> Result<()> {
        let turn = (!turn.is_empty()).then(|| turn.parse()).transpose().context("give a turn's number, such as 2")?;
        let terminal = self.terminal.filter(|_| io::stdin().is_terminal());
        match command {
            "/diff" => Ok(print_patch(&self.session.diff(turn).await?)?),
            "/undo" => revert(self.session, terminal, |dry_run| Op::Undo(Undo { turn, dry_run })).await.map(drop),
            _ => revert(self.session, terminal, |dry_run| Op::Redo(Redo { dry_run })).await.map(drop),
        }
    }

    async fn engine(&self, name: &str) -> Result<()> {
        if name.is_empty() {
            return Ok(print_engines(&self.runner.engines().await)?);
        }
        self.session.set_engine(name)?;
        hint(&format!("The next turn runs on {name}, which is told what it missed."));
        Ok(())
    }

    fn effort(&self, level: &str) -> Result<()> {
        if !level.is_empty() {
            let mut change = SessionSpec::default();
            change.effort = Some(if level == "default" { "" } else { level }.to_owned());
            self.session.configure(change)?;
        }
        hint(&format!("The next turn uses {} effort.", self.session.effort().as_deref().unwrap_or("the default")));
        Ok(())
    }

    async fn model(&self, name: &str) -> Result<()> {
        if !name.is_empty() {
            self.session.set_model(name)?;
            hint(&format!("The next turn uses {name}."));
            return Ok(());
        }
        let chosen = self.session.model();
        let row = |model: &Model| {
            let in_use = chosen.as_ref().map_or(model.is_default, |chosen| *chosen == model.id);
            vec![format!("{} {}", if in_use { "*" } else { " " }, paint(BOLD, &model.id)), printable(&model.title)]
        };
        print_table(self.runner.models(&self.session.engine()).await?.iter().map(row))?;
        hint("Switch with /model NAME. A name that is not listed may work too.");
        Ok(())
    }
}

fn hint(text: &str) {
    anstream::eprintln!("{}", paint(DIM, text));
}
