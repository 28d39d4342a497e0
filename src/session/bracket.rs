//! What is noted on either side of one turn, so that it can be undone.

use std::sync::Arc;

use super::keeping::Keeping;
use crate::base::error::Logged;
use crate::base::redact::Redactor;
use crate::event::{Change, Notice};
use crate::store::{Engines, Mark, Marks};
use crate::workspace::Checkpoint;

/// Its methods block.
#[derive(Clone)]
pub(super) struct Bracket {
    pub keeping: Keeping,
    pub marks: Marks,
    pub redactor: Arc<Redactor>,
    pub turn: u32,
}

/// How far a turn has come.
pub(super) enum Stage {
    /// No engine has had it, so it has changed no file. These are the conversations before it.
    Waiting(Engines),
    /// With the checkpoint before it, if there is one.
    Begun(Option<Checkpoint>),
}

impl Bracket {
    /// Notes how things stand before an engine gets the turn. If the turn is given up meanwhile, this may come after
    /// its close, which then still holds.
    pub(super) fn open(&self, engines: Engines) -> Option<Checkpoint> {
        let before = self.keeping.take();
        self.note(Mark { engines: Some(engines), before: before.clone(), after: None });
        before
    }

    /// Gives what the turn changed, if that is known.
    pub(super) fn close(&self, stage: Stage) -> (Option<Vec<Change>>, Vec<Notice>) {
        match stage {
            Stage::Waiting(engines) => {
                self.note(Mark {
                    engines: Some(engines),
                    before: Some(Checkpoint::new()),
                    after: Some(Checkpoint::new()),
                });
                (Some(Vec::new()), Vec::new())
            }
            Stage::Begun(before) => {
                let (after, changes) = before.and_then(|before| self.keeping.compare(&before, &self.redactor)).unzip();
                self.note(Mark { after, ..Mark::default() });
                (changes, self.keeping.take_notices())
            }
        }
    }

    /// The same for a turn that died with kinet, unless it had been closed by then.
    pub(super) fn close_interrupted(&self) -> Option<Vec<Change>> {
        let mark = self.marks.read().or_log("read a session's checkpoints")?.remove(&self.turn)?;
        mark.after.is_none().then(|| self.close(Stage::Begun(mark.before)).0).flatten()
    }

    fn note(&self, mark: Mark) {
        self.marks.add(self.turn, mark, &self.redactor).or_log("note a turn's checkpoint");
    }
}
