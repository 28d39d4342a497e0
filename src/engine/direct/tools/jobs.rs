//! The commands that run in the background. They outlive their turn, and end with the conversation.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use super::scratch::Scratch;
use crate::base::lock;
use crate::process::{End, Running};

const MAX_RUNNING: usize = 16;

/// A job's id is its place here, from 1.
#[derive(Default)]
pub(super) struct Jobs(Mutex<Vec<Arc<Job>>>);

pub(super) struct Job {
    pub is_confined: bool,
    /// The output that no agent has read yet, and the end once all output is in.
    unread: tokio::sync::Mutex<(Capture, Option<End>)>,
    stop: CancellationToken,
    ended: CancellationToken,
}

impl Jobs {
    pub(super) fn check_room(&self) -> Result<(), String> {
        let running = lock(&self.0).iter().filter(|job| !job.ended.is_cancelled()).count();
        if running < MAX_RUNNING { Ok(()) } else { Err(format!("{running} jobs are running. Stop one first.")) }
    }

    /// Keeps reading a command's output, so that it never waits on a full pipe. Gives its id.
    pub(super) fn adopt(&self, mut running: Running, is_confined: bool, scratch: Arc<Scratch>) -> usize {
        let (stop, ended) = (running.stop.clone(), CancellationToken::new());
        let job = Arc::new(Job { is_confined, unread: Default::default(), stop, ended });
        let mut jobs = lock(&self.0);
        jobs.push(job.clone());
        tokio::spawn(async move {
            let _ends = job.ended.clone().drop_guard();
            while let Some(piece) = running.next().await {
                let (capture, end) = &mut *job.unread.lock().await;
                capture.keep(piece, &scratch).await;
                *end = running.end;
            }
        });
        jobs.len()
    }

    pub(super) fn find(&self, id: usize) -> Result<Arc<Job>, String> {
        let job = id.checked_sub(1).and_then(|index| lock(&self.0).get(index).cloned());
        job.ok_or_else(|| format!("There is no job {id}. Jobs end when the session is closed or its settings change."))
    }

    pub(super) async fn stop_all(&self) {
        let jobs = lock(&self.0).clone();
        futures::future::join_all(jobs.iter().map(|job| job.stop())).await;
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        lock(&self.0).iter().for_each(|job| job.stop.cancel());
    }
}

impl Job {
    pub(super) async fn stop(&self) {
        self.stop.cancel();
        self.ended.cancelled().await;
    }

    /// What is new, once the job has ended or `wait` has passed.
    pub(super) async fn take_output(&self, wait: Duration) -> (Capture, Option<End>) {
        let _ = tokio::time::timeout(wait, self.ended.cancelled()).await;
        let (capture, end) = &mut *self.unread.lock().await;
        (std::mem::take(capture), *end)
    }
}
