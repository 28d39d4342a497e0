//! Keeping a process between turns.

use tokio::task::JoinSet;

use crate::base::error::Logged;
use crate::base::off_runtime;
use crate::process::Process;

/// Keeps a conversation's process between turns, with an `S`: what it was launched with, and what is known of it.
///
/// [`take`](Self::take) the process out for a turn, so that it dies with a turn that is dropped halfway.
#[derive(Debug)]
pub struct WarmProcess<S> {
    kept: Option<(Process, S)>,
    closing: JoinSet<()>,
}

impl<S> Default for WarmProcess<S> {
    fn default() -> Self {
        Self { kept: None, closing: JoinSet::new() }
    }
}

impl<S: Send + 'static> WarmProcess<S> {
    /// Keeps a process for later.
    pub fn keep(&mut self, process: Process, known: S) {
        self.kept = Some((process, known));
    }

    /// What is known of the kept process.
    pub fn known(&self) -> Option<&S> {
        self.kept.as_ref().map(|(_, known)| known)
    }

    /// Takes the kept process out, whatever its shape.
    pub fn take(&mut self) -> Option<(Process, S)> {
        self.kept.take()
    }

    /// Takes the kept process out if it [is usable](Process::is_usable) and its launch `fits` the next turn. `None` says
    /// to start another. Every earlier one has then ended, and so has finished writing what the new one resumes.
    pub async fn reuse(&mut self, fits: impl FnOnce(&S) -> bool) -> Option<(Process, S)> {
        if let Some((process, known)) = &mut self.kept {
            let (fits, is_usable) = (fits(known), process.is_usable().await);
            if fits && is_usable {
                return self.take();
            }
            tracing::debug!(?process, fits, is_usable, "relaunching");
        }
        self.close().await;
        None
    }

    /// Begins to close the kept process, without waiting for it. What is known of it is dropped once it has ended.
    pub fn retire(&mut self) {
        if let Some((process, known)) = self.take() {
            self.closing.spawn(async {
                process.close().await;
                off_runtime(|| drop(known)).await;
            });
        }
    }

    /// Closes the kept process, and waits for it and for those that were retired.
    pub async fn close(&mut self) {
        self.retire();
        while let Some(closed) = self.closing.join_next().await {
            closed.or_log("close a process");
        }
    }
}
