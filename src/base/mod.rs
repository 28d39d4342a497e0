//! What every other module stands on: errors, the environment, text decoding and safe file access.

pub(crate) mod environment;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod redact;
pub(crate) mod secrets;
pub(crate) mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a holder panicked, so that one failed task does not take the rest with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread that may block. Dropping the future leaves it to end by itself, so a cancel need not wait.
pub(crate) async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Holds a value whose `Drop` blocks.
#[derive(Debug)]
pub(crate) struct DropOffRuntime<T: Send + 'static>(pub Option<T>);

impl<T: Send + 'static> Drop for DropOffRuntime<T> {
    fn drop(&mut self) {
        // A runtime that is shutting down drops the closure instead of running it, which has the same effect.
        if let (Some(value), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn_blocking(move || drop(value));
        }
    }
}

/// Maps `items` in order, on several threads if they are many. It is for work that mostly asks the file system.
pub(crate) fn on_all_cores<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    const ITEMS_FOR_A_THREAD: usize = 500;
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    let mut shares = items.chunks(items.len().div_ceil(cores).max(ITEMS_FOR_A_THREAD));
    let map = |share: &[T]| share.iter().map(&work).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let first = shares.next().unwrap_or_default();
        let others: Vec<_> =
            shares.map(|share| (share, std::thread::Builder::new().spawn_scoped(scope, move || map(share)))).collect();
        let mut mapped = map(first);
        for (share, thread) in others {
            mapped.extend(thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| map(share)));
        }
        mapped
    })
}
