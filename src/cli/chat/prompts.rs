//! One session's part of a chat: reading each line, and doing what it says.

use std::io::{self, IsTerminal};
use std::mem::take;

use anyhow::{Context, Result, ensure};
use kinet::request::{Redo, Undo};
use kinet::tool::Image;
use kinet::{Access, Op, Prompt, Session, SessionSpec};
use rustyline::error::ReadlineError;

use super::commands::{COMMANDS, Command, KEYS, Line};
use super::completion::Completion;
use super::editor::{Editor, Entry};
use super::opener::Opener;
use super::{external, picker, settings};
use crate::cli::changes::{print_patch, revert};
use crate::cli::context::print_report;
use crate::cli::follow::Follower;
use crate::cli::options::ACCESS_LEVELS;
use crate::cli::output::{BOLD, hint, paint, print_error, print_table, printable, show};
use crate::cli::status::Status;
use crate::cli::terminal::Terminal;

/// Why a session's part ends.
pub enum Next {
    Quit(Status),
    /// Another session has been opened to take its place.
    Switch(Box<Session>),
    /// It is to be closed, and then opened at this level.
    Reopen(Access),
}

pub struct Prompts<'a, 'b> {
    pub opener: &'a mut Opener<'b>,
    pub session: &'a Session,
    pub editor: &'a Editor,
    pub terminal: Option<&'a Terminal>,
    pub follower: Follower<'a>,
    /// From `--image`, for the first prompt.
    pub images: &'a mut Vec<Image>,
    pub has_turns: bool,
    /// What the next entry starts as: text that could not be sent.
    pub draft: String,
}

impl Prompts<'_, '_> {
    pub async fn take(&mut self) -> Result<Next> {
        let signals = self.opener.signals;
        loop {
            let completion = self.completion();
            let typed = match self.follower.unsent.pop_front() {
                Some(line) => {
                    self.editor.remember(&line);
                    Ok(Entry::Whole(line))
                }
                None => tokio::select! {
                    biased;
                    status = signals.quit() => return Ok(Next::Quit(status)),
                    typed = self.editor.read(self.session.engine(), take(&mut self.draft), completion) => typed,
                },
            };
            let entry = match typed {
                Ok(entry) => entry,
                Err(ReadlineError::Eof) => return Ok(Next::Quit(Status::Completed)),
                Err(ReadlineError::Interrupted) if signals.note_interrupt() => {
                    return Ok(Next::Quit(Status::Cancelled));
                }
                Err(ReadlineError::Interrupted) => {
                    hint("Press Ctrl-C again to quit.");
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            signals.forget_interrupt();
            let done = match entry {
                Entry::Whole(line) => self.obey(&line).await,
                Entry::Begun(text) => self.edit(text).await.map(|()| None),
            };
            match done {
                Ok(Some(next)) => return Ok(next),
                Ok(None) => {}
                Err(error) => print_error(&error.to_string()),
            }
        }
    }

    fn completion(&self) -> Completion {
        Completion {
            runner: self.opener.runner.clone(),
            engine: self.session.engine(),
            cwd: self.session.cwd().to_owned(),
        }
    }

    async fn obey(&mut self, line: &str) -> Result<Option<Next>> {
        match Line::parse(line, || self.completion().skills()) {
            Line::Blank => {}
            Line::Prompt => self.send(line).await?,
            Line::Command(command, argument) => return self.command(command, argument).await,
            Line::Mistyped(problem) => {
                print_error(&problem);
                line.clone_into(&mut self.draft);
            }
        }
        Ok(None)
    }

    async fn command(&mut self, command: Command, argument: &str) -> Result<Option<Next>> {
        let (runner, session) = (self.opener.runner, self.session);
        match command {
            Command::Quit => return Ok(Some(Next::Quit(Status::Completed))),
            Command::New => return self.switch(self.opener.anew(session, session.access())).await,
            Command::Resume => return self.resume(argument).await,
            Command::Access => return self.access(argument).await,
            Command::Compact => self.compact(argument).await?,
            Command::Edit => self.edit(argument.to_owned()).await?,
            Command::Engine => settings::engine(runner, session, argument).await?,
            Command::Model => settings::model(runner, session, argument).await?,
            Command::Effort => settings::effort(session, argument)?,
            Command::Context => print_report(&session.context_report()?)?,
            Command::Diff | Command::Undo | Command::Redo => self.changes(command, argument).await?,
            Command::Help => {
                let commands = COMMANDS.map(|(_, name, argument, what)| (format!("/{name} {argument}"), what));
                let rows = commands.into_iter().chain(KEYS.map(|(keys, what)| (keys.to_owned(), what)));
                print_table(rows.map(|(keys, what)| [paint(BOLD, keys.trim_end()), what.to_owned()]))?;
            }
        }
        Ok(None)
    }

    async fn send(&mut self, text: &str) -> Result<()> {
        let prompt = self.images.drain(..).fold(self.session.typed_prompt(text), Prompt::image);
        (self.has_turns, self.follower.steerable) = (true, io::stdin().is_terminal());
        Ok(self.follower.follow(self.session.turn(prompt)).await?)
    }

    async fn edit(&mut self, mut text: String) -> Result<()> {
        let edited = tokio::select! {
            edited = external::edit(&mut text) => edited,
            _ = self.opener.signals.quit() => return Ok(()),
        };
        self.editor.remember(&text);
        if edited.is_err() {
            self.draft = text;
            return edited;
        } else if text.is_empty() {
            hint("The prompt is empty, so nothing was sent.");
            return Ok(());
        }
        if let Line::Mistyped(problem) = Line::parse(&text, || self.completion().skills()) {
            print_error(&problem);
            self.draft = text;
            return Ok(());
        }
        show(&format!("> {}\n", printable(&text).replace('\n', "\n> ")));
        self.send(&text).await
    }

    async fn compact(&mut self, focus: &str) -> Result<()> {
        ensure!(self.has_turns, "there is nothing to compact yet. Send a prompt first.");
        // The answer to a message would be taken for the summary. What is typed meanwhile waits for the next prompt.
        self.follower.steerable = false;
        Ok(self.follower.follow(self.session.compact(focus)).await?)
    }

    async fn changes(&self, command: Command, turn: &str) -> Result<()> {
        let turn = (!turn.is_empty()).then(|| turn.parse()).transpose().context("give a turn's number, such as 2")?;
        let terminal = self.terminal.filter(|_| io::stdin().is_terminal());
        match command {
            Command::Diff => Ok(print_patch(&self.session.diff(turn).await?)?),
            Command::Undo => revert(self.session, terminal, |dry_run| Op::Undo(Undo { turn, dry_run })).await.map(drop),
            _ => revert(self.session, terminal, |dry_run| Op::Redo(Redo { dry_run })).await.map(drop),
        }
    }

    async fn resume(&mut self, id: &str) -> Result<Option<Next>> {
        let here = self.opener.checkout(self.session);
        let picked = match id {
            "" => tokio::select! {
                picked = picker::pick(self.opener.runner, &here, Some(self.session.id())) => picked?,
                _ = self.opener.signals.quit() => None,
            },
            id => Some(id.to_owned()),
        };
        let Some(spec) = picked.map(|id| self.opener.stored(&id)).transpose()? else { return Ok(None) };
        ensure!(spec.session.as_deref() != Some(self.session.id()), "that is this session. /resume lists the others.");
        self.switch(spec).await
    }

    async fn access(&mut self, level: &str) -> Result<Option<Next>> {
        let (session, choices) = (self.session, ACCESS_LEVELS.join(", "));
        if level.is_empty() || level == session.access().name() {
            hint(&format!("The agent has {} access. The levels are {choices}.", session.access().name()));
            return Ok(None);
        }
        let unknown = || format!("there is no access level {level:?}. Choose from {choices}.");
        let access = serde_json::from_value(level.into()).with_context(unknown)?;
        if session.is_stored() {
            return Ok(Some(Next::Reopen(access)));
        }
        ensure!(!self.has_turns, "an ephemeral session would lose its turns. Type /new, and then /access {level}.");
        let next = self.switch(self.opener.anew(session, access)).await?;
        self.opener.given.access = Some(access);
        Ok(next)
    }

    /// The new session opens before the old one closes, so that a failure leaves the chat where it was.
    async fn switch(&mut self, spec: SessionSpec) -> Result<Option<Next>> {
        Ok(self.opener.open(spec).await?.map(Box::new).map(Next::Switch))
    }
}
