//! kinet behind the protocols that other programs speak. Everything here uses only the public API.
//!
//! ```
//! # #[tokio::main] async fn main() -> anyhow::Result<()> {
//! # let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let runner = kinet::Runner::builder().isolated(home.path()).build()?;
//! # let stop = async {};
//! let server = kinet::serve::Server::builder(runner).root(project.path()).bind().await?;
//! assert!(server.url().starts_with("http://127.0.0.1:"));
//! server.run(stop).await?;
//! # Ok(()) }
//! ```

mod acp;
mod console;
mod http;
mod hub;
mod mcp;

pub use acp::acp;
pub use http::{Server, ServerBuilder};
pub use mcp::mcp;

/// Locks a mutex even if a holder panicked. The one in `base` is not public, and so not for this module.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs `work` on a thread that may block, so that file work never holds up the events.
async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
