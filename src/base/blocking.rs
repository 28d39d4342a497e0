//! Keeping what blocks off the runtime's own threads.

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
