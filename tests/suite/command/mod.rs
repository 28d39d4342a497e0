//! The `kinet` command.

mod chat;
mod chat_json;
mod compact;
mod completions;
mod help;
mod model;
mod pty;
mod rendering;
mod run;
