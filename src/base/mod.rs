//! What every other module stands on: errors, the environment, text decoding and safe file access.

mod blocking;
pub(crate) mod environment;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod redact;
pub(crate) mod secrets;
pub(crate) mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use blocking::{DropOffRuntime, off_runtime};

/// Locks a mutex even if a holder panicked, so that one failed task does not take the rest with it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
