//! The `kinet` command.

mod chat_json;
mod completions;
mod model;
mod run;
