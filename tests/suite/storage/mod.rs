//! What is kept on disk.

mod formats;
mod sessions;
mod upgrade;
