//! The ops that wait in line with the turns, and then give a result.

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::handle::Control;
use super::link::Link;
use super::recorder::Outlet;
use super::state::SessionState;
use super::{changes, check, revert};
use crate::base::error::Logged;
use crate::request::{OpResult, Redo, Undo};
use crate::{Error, ErrorKind};

pub(super) enum Errand {
    Undo(Undo),
    Redo(Redo),
    Diff(Option<u32>),
    Apply,
    Check(String),
}

pub(super) struct ErrandJob {
    pub errand: Errand,
    pub cancel: CancellationToken,
    pub controls: mpsc::UnboundedReceiver<Control>,
    pub outlet: Outlet,
    pub result: oneshot::Sender<Result<OpResult, Error>>,
}

impl ErrandJob {
    pub(super) async fn run(mut self, state: &mut SessionState, link: &mut Link) {
        let result = perform(self.errand, state, link, self.cancel).await;
        state.retire(&mut self.controls);
        state.recorder.flush().or_log("log what an op did");
        self.outlet.finish(&mut state.recorder);
        let _ = self.result.send(result.map_err(|error| state.services.for_caller(error)));
    }
}

async fn perform(
    errand: Errand,
    state: &mut SessionState,
    link: &mut Link,
    cancel: CancellationToken,
) -> Result<OpResult, Error> {
    let goes_back = matches!(errand, Errand::Undo(Undo { dry_run: false, .. }) | Errand::Redo(Redo { dry_run: false }));
    // Once it has begun, a change of the files is not broken off.
    if (goes_back || matches!(errand, Errand::Apply)) && cancel.is_cancelled() {
        return Err(Error::new(ErrorKind::Interrupted, "it was cancelled while it waited, so nothing was changed"));
    }
    // Its conversation is about to be replaced, and its background commands must not write meanwhile.
    if goes_back {
        link.close().await;
    }
    revert::finish(state).await?;
    let mut result = OpResult::default();
    match errand {
        Errand::Undo(undo) => result.reverted = Some(revert::undo(state, undo).await?),
        Errand::Redo(redo) => result.reverted = Some(revert::redo(state, redo).await?),
        Errand::Apply => result.applied = Some(revert::apply(state).await?),
        Errand::Check(command) => result.checked = Some(check::check(state, &command, cancel).await?),
        Errand::Diff(turn) => {
            let (record, marks) = (state.record.clone(), state.files.marks());
            result.patch =
                Some(state.services.keeping.with(move |it| changes::patch(it, &record, &marks, turn)).await?);
        }
    }
    Ok(result)
}
