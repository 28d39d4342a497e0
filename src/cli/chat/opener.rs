//! The sessions that one chat opens, one after another.

use std::path::PathBuf;

use anyhow::Result;
use kinet::{Access, Runner, Session, SessionSpec};

use crate::cli::options::session;
use crate::cli::signals::Signals;

pub struct Opener<'a> {
    pub runner: &'a Runner,
    pub signals: &'a Signals,
    /// What the command line asked for, with the access level as it was last set.
    pub given: SessionSpec,
    pub lazy: bool,
    /// The first session's engine and folder, for which the engine's arguments and the trust were meant.
    pub meant_for: Option<(String, PathBuf)>,
}

impl Opener<'_> {
    /// Gives `None` if the command is to quit.
    pub async fn open(&mut self, spec: SessionSpec) -> Result<Option<Session>> {
        let session = tokio::select! {
            session = session(self.runner, spec).lazy(self.lazy).open() => session?,
            _ = self.signals.quit() => return Ok(None),
        };
        self.signals.attach(session.handle());
        if self.meant_for.is_none() {
            self.meant_for = Some((session.engine(), self.checkout(&session)));
        }
        Ok(Some(session))
    }

    /// An empty session with the settings that `current` has now.
    pub fn anew(&self, current: &Session, access: Access) -> SessionSpec {
        let mut spec = self.carried_over(current.engine(), self.checkout(current));
        (spec.model, spec.effort, spec.access) = (current.model(), current.effort(), Some(access));
        spec.worktree = self.runner.session_info(current.id()).ok().map(|info| info.worktree.is_some());
        spec
    }

    /// `current` itself at another level, for when it has been closed.
    pub fn again(&self, current: &Session, access: Access) -> SessionSpec {
        let mut spec = self.anew(current, access);
        spec.session = Some(current.id().to_owned());
        spec
    }

    /// A stored session, on its own engine and model and in its own folder.
    pub fn stored(&self, id: &str) -> Result<SessionSpec> {
        let info = self.runner.session_info(id)?;
        let mut spec = self.carried_over(info.engine, info.cwd);
        // A folder that is not named follows its repository through a rename.
        (spec.session, spec.cwd) = (Some(info.id), None);
        Ok(spec)
    }

    /// The command line's settings, without those that picked or named its own session.
    fn carried_over(&self, engine: String, cwd: PathBuf) -> SessionSpec {
        let (mut spec, meant_for) = (self.given.clone(), self.meant_for.as_ref());
        (spec.session, spec.latest, spec.fork, spec.id, spec.title, spec.comparison) = Default::default();
        (spec.model, spec.effort, spec.worktree) = Default::default();
        spec.engine_args.take_if(|_| meant_for.is_none_or(|(first, _)| *first != engine));
        spec.trust.take_if(|_| meant_for.is_none_or(|(_, first)| *first != cwd));
        (spec.engine, spec.cwd) = (Some(engine), Some(cwd));
        spec
    }

    /// A session's folder in the checkout, even if it works in a worktree.
    pub fn checkout(&self, session: &Session) -> PathBuf {
        self.runner.session_info(session.id()).map_or_else(|_| session.cwd().to_owned(), |info| info.cwd)
    }
}
