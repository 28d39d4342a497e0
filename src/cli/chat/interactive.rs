//! `kinet chat` at a terminal.

use std::io::{self, IsTerminal};

use anyhow::Result;
use kinet::engine::Model;
use kinet::tool::Image;
use kinet::{Prompt, Runner, Session};

use super::editor::{Editor, Typed};
use crate::cli::context::print_report;
use crate::cli::doctor::print_engines;
use crate::cli::follow::Follower;
use crate::cli::options::SessionOptions;
use crate::cli::render::style::{BOLD, DIM, paint, printable};
use crate::cli::render::{self, print_error, print_table};
use crate::cli::signals::Signals;
use crate::cli::status::Status;
use crate::cli::terminal::Terminal;

const HELP: [(&str, &str); 9] = [
    ("/engine [NAME]", "list the engines, or switch to one"),
    ("/model [NAME]", "list the engine's models, or switch to one"),
    ("/context", "show what the next turn will be given"),
    ("/NAME …", "invoke a skill or command; /context lists them"),
    ("/help", "show this"),
    ("/quit", "leave, as Ctrl-D does"),
    ("Enter", "during a turn: tell the agent something"),
    ("Ctrl-C", "cancel the turn; a second one quits"),
    ("\\", "at the end of a line: go on in the next"),
];

pub async fn talk(
    runner: &Runner,
    session: Session,
    options: &SessionOptions,
    images: Vec<Image>,
    terminal: Option<&Terminal>,
    signals: &Signals,
) -> Result<Status> {
    let chat = Chat { runner, session: &session, signals };
    let status = chat.take_turns(options, images, terminal).await;
    if session.is_stored() && runner.session_info(session.id()).is_ok_and(|info| info.turns > 0) {
        hint(&format!("Go on with: kinet chat --session {}", session.id()));
    }
    session.close().await;
    status
}

struct Chat<'a> {
    runner: &'a Runner,
    session: &'a Session,
    signals: &'a Signals,
}

impl Chat<'_> {
    async fn take_turns(
        &self,
        options: &SessionOptions,
        mut images: Vec<Image>,
        terminal: Option<&Terminal>,
    ) -> Result<Status> {
        let Self { runner, session, signals } = self;
        let editor = Editor::new(session.is_stored().then(|| runner.home().join("chat-history")))?;
        let mut renderer = render::for_session(options.json, session);
        let mut follower = Follower::new(&mut *renderer, session.handle(), terminal);
        follower.steerable = io::stdin().is_terminal();
        hint(&format!("{} · {} access · /help lists the commands", session.cwd().display(), session.access().name()));
        loop {
            let typed = match follower.unsent.pop_front() {
                Some(line) => Typed::Line(line),
                None => tokio::select! {
                    biased;
                    status = signals.quit() => return Ok(status),
                    typed = editor.read(format!("{}> ", printable(&session.engine()))) => typed?,
                },
            };
            let line = match typed {
                Typed::Line(line) => line,
                Typed::End => return Ok(Status::Completed),
                Typed::Interrupt if signals.note_interrupt() => return Ok(Status::Cancelled),
                Typed::Interrupt => {
                    hint("Press Ctrl-C again to quit.");
                    continue;
                }
            };
            signals.forget_interrupt();
            let (word, argument) =
                line.trim().split_once(' ').map_or((line.trim(), ""), |(word, rest)| (word, rest.trim()));
            let done = match word {
                "" => Ok(()),
                "/quit" | "/exit" => return Ok(Status::Completed),
                "/help" => Ok(print_table(&HELP.map(|(keys, what)| vec![paint(BOLD, keys), what.to_owned()]))?),
                "/engine" => self.engine(argument).await,
                "/model" => self.model(argument).await,
                "/context" => {
                    session.context_report().map_err(Into::into).and_then(|report| Ok(print_report(&report)?))
                }
                _ => {
                    let prompt = images.drain(..).fold(session.typed_prompt(&line), Prompt::image);
                    Ok(follower.follow(session.turn(prompt)).await?)
                }
            };
            done.unwrap_or_else(|error| print_error(&error.to_string()));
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
        print_table(&self.runner.models(&self.session.engine()).await?.iter().map(row).collect::<Vec<_>>())?;
        hint("Switch with /model NAME. A name that is not listed may work too.");
        Ok(())
    }
}

fn hint(text: &str) {
    anstream::eprintln!("{}", paint(DIM, text));
}
