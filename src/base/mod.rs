//! What every other module stands on: errors, the environment, text decoding and safe file access.

pub(crate) mod environment;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod redact;
pub(crate) mod secrets;
pub(crate) mod text;

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

thread_local! {
    /// Whether this thread is doing the work of [`off_runtime`].
    static MAY_BLOCK: Cell<bool> = const { Cell::new(false) };
}

/// Locks a mutex even if a holder panicked, so that one failed task does not take the rest with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread that may block. Dropping the future leaves it to end by itself, so a cancel need not wait.
pub(crate) async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let work = move || {
        MAY_BLOCK.set(true);
        let value = work();
        MAY_BLOCK.set(false);
        value
    };
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Holds a value whose `Drop` blocks. To wait for that, drop it in [`off_runtime`].
#[derive(Debug)]
pub(crate) struct DropOffRuntime<T: Send + 'static>(pub Option<T>);

impl<T: Send + 'static> Drop for DropOffRuntime<T> {
    fn drop(&mut self) {
        // A runtime that is shutting down drops the closure instead of running it, which has the same effect.
        if let (Some(value), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
            && !MAY_BLOCK.get()
        {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_dropped_off_the_runtime_is_gone_at_once() {
        // With one thread, a second task could only run after the first.
        let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().to_owned();
        assert!(!runtime.block_on(off_runtime(move || {
            drop(DropOffRuntime(Some(folder)));
            path.exists()
        })));
    }
}
