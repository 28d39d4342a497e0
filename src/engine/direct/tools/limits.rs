//! The sizes that the tools keep to.

/// The most that the model gets of one result. Each tool says how to get the rest.
pub(super) const MAX_RESULT_CHARS: usize = 40_000;
pub(super) const MAX_FILE_BYTES: u64 = 32 << 20;
